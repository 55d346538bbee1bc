"""Scores of different code are never ranked together."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpsearch import HpsearchError, InputError
from hpsearch.problems.user_code.source_files import SourceFinder
from tests.support import read_files, read_leaderboard, run_hpsearch
from tests.user_code.support import PYTHON, tune_command, tune_objective, write_file

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0"
IMPORTS = {
    "top level": ("import helper", "helper"),
    "lazy": ("lazy import helper", "helper"),
    "computed": ("", "__import__('hel' + 'per')"),
}


@pytest.mark.parametrize("style", IMPORTS)
def test_an_edited_module_is_refused_until_its_scores_are_kept(style):
    if style == "lazy" and sys.version_info < (3, 15):
        pytest.skip("lazy import needs Python 3.15")
    statement, module = IMPORTS[style]
    source = f"def objective(trial): return trial.suggest_float('x', 0, 1) + {module}.OFFSET"
    write_file("train.py", f"{statement}\n{source}")
    write_file("helper.py", "OFFSET = 1")
    tune_objective(trials=2)
    write_file("helper.py", '"""A docstring."""\n\nOFFSET = (\n  1  # a comment\n)')
    tune_objective(trials=3)
    write_file("helper.py", "OFFSET = 20")
    before = read_files("out")
    with pytest.raises(InputError, match=r"ran: helper.py. .*--keep-scores.*another --out"):
        tune_objective(trials=4)
    assert read_files("out") == before
    tune_objective(trials=4, keep_scores=True)
    assert [int(value) for value in tune_objective(trials=5).leaderboard.value] == [1, 1, 1, 20, 20]


def test_a_commands_scripts_modules_and_configuration_are_found_but_not_its_outputs():
    files = {
        "run.sh": 'python "$(dirname "$0")/src/train.py" --config=base.json "$@" > last.yaml',
        "src/train.py": "import sys\nsys.path.append('lib')\ndef f():\n  from net import layers",
        "lib/net/__init__.py": "",
        "lib/net/layers.py": "from . import ops",
        "lib/net/ops.py": "import numpy",
        "base.json": "",
        "models/a.yaml": "",
    }
    for name, source in (files | dict.fromkeys(["last.yaml", "r.toml", "d.csv"], "")).items():
        write_file(name, source)
    finder = SourceFinder(Path.cwd())
    finder.add_command(["sh", "run.sh", "models/{name}.yaml", "--out", "r.toml", "d.csv"])
    assert {os.path.relpath(path) for path in finder.files} == set(files)


def test_scripts_with_the_same_name_get_distinct_default_directories():
    for project, offset in (("a", 1), ("b", 2)):
        write_file(f"{project}/train.py", f"def objective(t): return {offset}")
    results = [tune_objective(f"{project}/train.py:objective", out=None) for project in "abab"]
    assert [tuned.summary["best"]["value"] for tuned in results] == [1, 2, 1, 2]
    assert results[0].folder == results[2].folder == Path("studies/train-objective")
    assert results[1].folder == results[3].folder != results[0].folder


def test_an_edit_during_a_trial_stops_the_search_and_withholds_that_score():
    write_file("helper.py", "OFFSET = 1")
    write_file(
        "train.py",
        """
        import os
        if os.environ["HPSEARCH_TRIAL"] == "2":
            open("helper.py", "w").write("OFFSET = 0.5")
        import helper
        print(f"loss={helper.OFFSET}")
        """,
    )
    with pytest.raises(InputError, match=r"helper\.py changed during the search"):
        tune_command(f"{PYTHON} train.py", trials=5)
    run_hpsearch("report", "out")
    assert [row["state"] for row in read_leaderboard("out")] == ["complete", "complete", "failed"]
    rows = tune_command(f"{PYTHON} train.py", trials=4, keep_scores=True).leaderboard
    assert list(rows.sort_values("trial").value) == [1, 1, 0.5, 0.5]
    assert not list(Path("out").rglob("*attempt*"))


def test_with_no_complete_trial_an_edited_source_resumes():
    write_file("train.py", "import optuna\ndef objective(t): raise optuna.TrialPruned")
    with pytest.raises(HpsearchError, match="all were pruned"):
        tune_objective(trials=2)
    write_file("train.py", "def objective(t): return t.suggest_float('x', 0, 1)")
    assert list(tune_objective(trials=2).leaderboard.state) == ["complete"] * 2


def test_a_class_attribute_in_main_is_part_of_the_source():
    source = """
        import argparse, hpsearch
        args = argparse.Namespace(trials={trials}, name="sgd")
        class Config:
            offset = {offset}
            def get(self): return self.offset + SCALE
        SCALE = {scale}
        def objective(trial):{comment}
            return Config().get() + (args.name in {{"adam", "sgd", "muon", "lion"}}) + get(trial)
        def get(trial): return trial.suggest_float("x", 0, 1)
        hpsearch.tune(objective=objective, trials=args.trials, out="out", report=False, quiet=True)
    """
    errors = []
    for changes in ({}, {"comment": "\n\n  # a note", "trials": 2}, {"offset": 2}, {"scale": 2}):
        defaults = {"offset": 1, "scale": 1, "comment": "", "trials": 1}
        write_file(
            "main.py", source.format(**defaults | changes).replace("  # a", " " * 12 + "# a")
        )
        errors.append(subprocess.run([sys.executable, "main.py"], capture_output=True).stderr)
    assert errors[:2] == [b"", b""] and len(read_leaderboard("out")) == 2
    assert all(b"objective in main.py" in error for error in errors[2:])


@pytest.mark.parametrize(
    ("name", "arguments", "file"),
    [
        ("function", ["--objective", "objective.py:objective"], "objective.py"),
        ("script", ["train.toml"], "train.py"),
    ],
)
def test_a_released_study_resumes_unless_its_source_was_edited(name, arguments, file):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    arguments = ["run", *arguments, "--trials", 27, "--out", name, "--no-report"]
    source, stored_rows = Path(file).read_text(), read_leaderboard(name)
    Path(file).write_text(f"{source}\nEDITED = True")
    assert file in run_hpsearch(*arguments, status=2, env=os.environ | {"PATH": path}).stderr
    Path(file).write_text(source)
    run_hpsearch(*arguments, env=os.environ | {"PATH": path})
    rows = [row | {"rank": ""} for row in read_leaderboard(name)]
    assert {row["sampler"] for row in rows} == {"tpe"}
    assert len(rows) == 27 and all(row | {"rank": ""} in rows for row in stored_rows)
