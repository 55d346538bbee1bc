"""Sentences, labels and figures, without a browser."""

import pickle
import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest

import hpsearch
from hpsearch.cli.arguments import parse_arguments
from hpsearch.config.registry import OPTIONS
from hpsearch.config.search_options import Invocation
from hpsearch.metrics import METRICS
from hpsearch.problems import create_report
from hpsearch.problems.tabular.records import MemberWeight
from hpsearch.problems.tabular.report import model_text
from hpsearch.reporting import search_figures, search_text
from hpsearch.reporting.canvas import compute_score_limits
from hpsearch.reporting.commands import CommandFormatter
from hpsearch.reporting.formats import truncate_labels
from hpsearch.reporting.run_report import RunReport
from hpsearch.storage.output_directory import read_run
from tests.support import make_customers, make_synthetic_run


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A refined search on 25 columns, split by time."""
    frame = make_customers(200).assign(day=pd.date_range("2024-01-01", periods=200))
    extra = np.random.default_rng(0).normal(size=(20, 200))
    frame = frame.assign(**{f"extra_{i}": column for i, column in enumerate(extra)})
    out = tmp_path_factory.mktemp("parts") / "out"
    options = {"trials": 3, "folds": 1, "refine": True, "report": False, "workers": 1}
    hpsearch.tune(frame, target="churned", split="time", out=out, quiet=True, **options)
    return create_report(read_run(out, None), out)


def test_the_page_names_every_column_and_the_dates(report):
    assert "extra_19" not in " ".join(model_text.describe_data(report.data))
    assert "extra_19" in " ".join(model_text.describe_data(report.data, list_all=True))
    assert "test rows from 2024-06-09 to 2024-07-18" in report.text.describe_test_rows()


def test_the_ensemble_is_compared_with_the_best_trial(report, monkeypatch):
    members = [MemberWeight(report.best.id, 0.6), MemberWeight(None, 0.4)]
    numbers = {"test": 0.41, "single_test": 0.43, "out_of_fold": 0.38}
    evaluation = replace(report.evaluation, members=members, **numbers)
    monkeypatch.setattr(report, "evaluation", evaluation)
    text = report.text.describe_ensemble()
    assert "1 trial and the linear model. Its test log loss is 0.410, against 0.430" in text
    assert f"0.380 and {report.best.result.value:.3f}, which is optimistic" in text


def test_progress_includes_the_refined_round(report, monkeypatch):
    figures = []
    monkeypatch.setattr(
        matplotlib.figure.Figure,
        "savefig",
        lambda f, path, **_: (figures.append(f), Path(path).touch()),
    )
    search_figures.draw_progress(report, Path("progress.png"), by_work=False)
    (line,) = [line for line in figures[0].axes[0].lines if line.get_label() == "refined"]
    assert line.get_xydata()[-1].tolist() == [6, report.best.result.value]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Customer support: billing", "Customer support: account"], ["… billing", "… account"]),
        (["cat", "a very long name indeed"], ["cat", "a very …e indeed"]),
        (["x" * 20 + c + "x" * 20 for c in "ab"], [f"{'x' * 7}…{'x' * 8} [{n}]" for n in (1, 2)]),
    ],
)
def test_shortened_labels_still_differ(labels, expected):
    assert truncate_labels(labels, 16) == expected


def test_accuracy_curves_fill_their_axis():
    low, high = compute_score_limits([np.linspace(0.96, 0.98, 20)], is_share=True)
    assert 0.95 < low < 0.965 and 0.98 <= high < 0.99
    assert compute_score_limits([np.linspace(0.1, 0.99, 20)], is_share=True) == (0, 1)


def create_command_formatter(run, output_directory):
    report = SimpleNamespace(run=run, output_directory=output_directory, runs_user_code=False)
    return RunReport.create_command_formatter(report, portable=False)


def test_commands_for_another_directory_name_the_same_files(tmp_path, monkeypatch):
    Path("sales.csv").touch()
    Path("out").mkdir()
    run = make_synthetic_run({}, {("tpe", 1): []})
    invocation = Invocation(None, {"data": "sales.csv"}, str(tmp_path))
    run.manifest = replace(run.manifest, invocation=invocation)
    assert (
        create_command_formatter(run, Path("out")).format_search().endswith("sales.csv --out out")
    )
    monkeypatch.chdir("out")
    argv = shlex.split(create_command_formatter(run, Path()).format_search())
    assert argv[3:] == ["--data", str(tmp_path / "sales.csv"), "--out", str(tmp_path / "out")]


def test_list_options_round_trip_through_a_printed_command():
    given = {"missing": ("ND", "-200"), "drop": ("a", "b,c"), "gpus": ("0", "1")}
    run = make_synthetic_run({}, {("tpe", 1): []})
    run.manifest = replace(run.manifest, invocation=Invocation(None, given))
    parsed = parse_arguments(
        ["run", *shlex.split(CommandFormatter(run, Path("out")).format_search())[3:]]
    )
    assert {name: OPTIONS[name].check(name, parsed[name]) for name in given} == given


def test_try_first_configurations_alone_give_no_verdict():
    options = {"trials": 2, "samplers": "random,tpe", "folds": 1, "workers": 1, "report": False}
    hpsearch.tune(make_customers(), target="churned", out="out", quiet=True, **options)
    assert "none has proposed a trial" in search_text.describe_verdict(
        create_report(read_run(Path("out"), None), Path("out"))
    )


def test_a_pickled_report_gives_the_baseline_accuracy_once(report):
    text = pickle.loads(pickle.dumps(replace(report.text, metric=METRICS["accuracy"])))
    assert text.describe_baselines().partition(",")[0].count("accuracy") == 1


def test_the_test_accuracy_has_a_baseline(report):
    actual = [true for true, _, rows in report.evaluation.confusion for _ in range(rows)]
    assert report.evaluation.trivial_accuracy in (np.mean(actual), 1 - np.mean(actual))
    assert "ignores the input has accuracy 0." in report.text.describe_baselines()
