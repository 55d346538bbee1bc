"""A run never returns a stale model, and never overwrites or deletes a user's file."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import optuna
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import hpsearch
from hpsearch._utils import output_files
from hpsearch.cli.main import main
from hpsearch.problems.tabular.search import TableSearch
from hpsearch.storage.run_store import RunStore
from tests.support import COMMAND, make_customers, read_files, read_leaderboard, read_summary

pytestmark = pytest.mark.slow

QUICK_OPTIONS = {"trials": 2, "epochs": 2, "folds": 1, "report": False, "workers": 1, "quiet": True}
PARAMETERS = {"depth": 1, "width": 8, "optimizer": "adam", "lr": [1e-7, 0.03]}


def test_changed_labels_or_columns_make_a_different_study():
    frame = make_customers().assign(churned=lambda frame: (frame.churned == "yes") + 1)
    first = hpsearch.tune(frame, **QUICK_OPTIONS)
    recoded = hpsearch.tune(frame.assign(churned=frame.churned - 1), **QUICK_OPTIONS)
    assert (first.model.classes, recoded.model.classes) == ([1, 2], [0, 1])
    for other, expected in [
        (frame.assign(churned=frame.churned == 2), r"classes was \[0, 1\] and is now \[false"),
        (frame.assign(churned=frame.churned - 1, constant=1), "the way the file is read"),
    ]:
        with pytest.raises(hpsearch.InputError, match=expected):
            hpsearch.tune(other, "churned", out=recoded.folder, **QUICK_OPTIONS)


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "patch_target", [(TableSearch, "finalize_run"), (RunStore, "save_evaluation")]
)
def test_the_files_agree_on_the_saved_model_after_an_interrupted_extension(
    patch_target, monkeypatch
):
    options = QUICK_OPTIONS | {"parameters": PARAMETERS, "try_first": [{"lr": 1e-7}], "out": "out"}
    old = hpsearch.tune(make_customers(), **options | {"trials": 1}).summary["best"]
    old_model = Path("out", output_files.MODEL).read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*patch_target, raise_interrupt)
        hpsearch.tune(make_customers(), **options)
    is_model_unchanged = Path("out", output_files.MODEL).read_bytes() == old_model
    assert (
        is_model_unchanged
        == (patch_target[0] is TableSearch)
        == Path("out", output_files.SUMMARY).exists()
    )

    assert main(["report", "out"]) == 0
    run_summary = read_summary("out")
    assert read_leaderboard("out")[0]["trial"] == "1"
    if is_model_unchanged:
        assert run_summary["best"] == old and "unsaved_winner" in str(run_summary["warnings"])
    else:
        assert (run_summary["best"]["trial"], run_summary["best"]["test"]) == (1, None)
    finished = hpsearch.tune(make_customers(), **options).summary
    assert finished["best"]["trial"] == 1 and finished["best"]["test"] != old["test"]


def test_the_best_params_train_the_same_network_when_passed_back():
    first = hpsearch.tune(make_customers(), "income", **QUICK_OPTIONS | {"trials": 1}).summary[
        "best"
    ]
    repeated = hpsearch.tune(
        make_customers(), "income", parameters=first["params"], **QUICK_OPTIONS
    ).summary
    assert first["params"]["optimizer"] == "muon"
    assert repeated["best"]["validation"] == first["validation"]


@pytest.mark.parametrize(
    "name", ["out/study.db", "out/best_model.npz", "out/Leaderboard.csv", "link", "other.db"]
)
def test_predict_replaces_no_file_of_a_search(baseline_directory, customers_csv, name, capsys):
    shutil.copytree(baseline_directory, "out")
    shutil.copy("out/study.db", "other.db")
    Path("link").symlink_to("out/summary.json")
    before = read_files(".")
    assert main(["predict", "out", str(customers_csv), "--out", name]) == 2
    assert "Nothing was changed" in capsys.readouterr().err and read_files(".") == before
    for _ in range(2):
        assert main(["predict", "out", str(customers_csv), "--out", "out/mine.csv"]) == 0


@pytest.mark.parametrize("name", ["leaderboard.csv", "summary.json", "figures/luck.png"])
def test_a_new_search_replaces_no_user_file(name):
    Path("out/figures").mkdir(parents=True)
    make_customers().to_csv(f"out/{name}", index=False)
    before = read_files("out")
    with pytest.raises(hpsearch.InputError, match=f"contains {name}"):
        hpsearch.tune(
            f"out/{name}" if "csv" in name else make_customers(), out="out", **QUICK_OPTIONS
        )
    assert read_files("out") == before


def test_a_search_deletes_only_its_temporary_files():
    Path("out").mkdir()
    user_files = {Path("out", name) for name in (".thesis.partial.docx", ".draft.7.partial")}
    temporary_file = Path("out/.summary.json.77.hpsearch-partial")
    for path in (*user_files, temporary_file):
        path.touch()
    hpsearch.tune(make_customers(), out="out", **QUICK_OPTIONS)
    assert set(Path("out").glob(".*")) == user_files


def test_a_closed_pipe_and_a_hangup_do_not_end_the_search(search_arguments, baseline_directory):
    command = [*COMMAND, *map(str, search_arguments), "--out", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 0 and read_summary("out") == read_summary(baseline_directory)


def test_predict_exits_with_141_on_a_closed_pipe(baseline_directory, customers_csv):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "predict", baseline_directory, customers_csv]
    completed = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (completed.returncode, completed.stderr) == (141, b"")


def test_calls_from_several_threads_leave_the_process_state_unchanged():
    def get_process_state():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return set(blas), optuna.logging.get_verbosity(), handlers, dict(os.environ), sys.path[:]

    objective = hpsearch.Objective(make_customers(), epochs=2)
    hpsearch.tune(make_customers(), **QUICK_OPTIONS)  # so that every library is loaded
    with threadpool_limits(2), ThreadPoolExecutor() as threads:
        before = get_process_state()
        optuna.create_study().optimize(objective, n_trials=8, n_jobs=2)
        list(
            threads.map(
                lambda seed: hpsearch.tune(make_customers(), seed=seed, **QUICK_OPTIONS), [1, 2]
            )
        )
        assert get_process_state() == before


def test_the_default_directory_name_fits_the_file_system():
    name = "표" * 70
    make_customers().rename(columns={"churned": name}).to_csv(f"{name}.csv", index=False)
    assert hpsearch.tune(f"{name}.csv", **QUICK_OPTIONS).folder.name.startswith("표")
