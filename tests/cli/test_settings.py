from pathlib import Path

import pytest

import hpsearch
from hpsearch.cli.main import main
from hpsearch.config.settings import make_settings
from hpsearch.config.study_file import PRESETS
from hpsearch.problems.tabular.parameters import parse_network_space
from hpsearch.search.space import Range
from tests.support import make_customers

STUDIES = Path(__file__).parents[2] / "studies"
EXAMPLES = [STUDIES / "my-table.toml", STUDIES / "techniques.toml"]


def test_the_default_is_the_reference_study():
    settings = make_settings(None, {})
    search, space = settings.search, parse_network_space(settings.parameters)
    assert (search.samplers, search.trials, search.pruner) == (("random", "tpe"), 100, "none")
    ranges = {"lr": Range(1e-6, 1e-2, True), "weight_decay": Range(1e-8, 1e-4, True)}
    assert (space.searched, settings.training.epochs) == (ranges, 50)
    assert make_settings("reference", {"data": "t.csv"}).parameters == settings.parameters
    assert make_settings("compare", {}).search.repeats == 10


def test_try_first_may_name_a_parameter_whose_range_depends_on_the_data():
    options = {"try_first": [{"width": 77}], "trials": 1, "epochs": 1, "report": False}
    tuned = hpsearch.tune(make_customers(), quiet=True, **options)
    assert tuned.summary["best"]["params"]["width"] == 77


def test_options_override_the_file_whose_paths_are_relative_to_itself():
    Path("in").mkdir()
    Path("in/s.toml").write_text('data = "t.csv"\ntrials = 7\nseed = 3')
    settings = make_settings("in/s.toml", {"trials": 9})
    assert (settings.data.data, settings.search.trials, settings.data.seed) == ("in/t.csv", 9, 3)
    assert settings.search.samplers == ("tpe",)


@pytest.mark.parametrize(
    "study", [*sorted(PRESETS.keys() - {"own-code"}), *EXAMPLES], ids=lambda study: Path(study).name
)
def test_presets_and_examples_are_valid(study):
    assert parse_network_space(make_settings(study, {}).parameters).searched


@pytest.mark.parametrize(
    ("toml", "options", "expected"),
    [
        ("trails = 5", [], '"trails" in s.toml; did you mean "trials"'),
        ("trials = 0", [], "trials must"),
        ("trials = 2.5", [], "trials must"),
        ("trials = ", [], "line 1|end of document"),
        ("[parameters]\nlearning_rate = 1", [], "learning_rate"),
        ("[parameters]\nlr = {low = 1, high = 0.1}", [], "lr.low"),
        ("[parameters]\nlr = {low = 0, high = 1, log = true}", [], "lr.low"),
        ("[parameters]\nlr = {low = 0, hi = 1}", [], '"hi"'),
        ("[parameters]\nlr = nan", [], "lr must"),
        ("[parameters]\ndropout = 1.0", [], "dropout must"),
        ("[parameters]\nactivation = ['relu', 'tan']", [], 'did you mean "tanh"'),
        ("[parameters]\nbatch_size = 1\nbatch_norm = true", [], "batch_size"),
        ("[parameters]\nwidth = 4000\ndepth = 50", [], "the limit is"),
        ("[[try_first]]\nlr = 5.0", [], "try_first.lr"),
        ("", ["--trials", "0"], "trials must"),
        ("", ["--trials", "many"], "trials must"),
        ("", ["--trails", "5"], 'did you mean "--trials"'),
        ("", ["--samplers", "grid"], "samplers cannot"),
        ("", ["--target", "y"], "--data"),
        ("", ["--data", "nowhere.csv"], "nowhere.csv"),
        ("", ["--metric", "r2", "--task", "classification"], "metric"),
        ("", ["--encoding", "klingon"], "encoding"),
        ("", ["--storage", "mysql://me:secret@host/db"], "storage must"),
    ],
)
def test_invalid_settings_exit_with_2_and_one_message(toml, options, expected, capsys):
    Path("s.toml").write_text(toml)
    assert main(["run", "s.toml", *options]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert any(part in message for part in expected.split("|")) and "secret" not in message
    assert [path.name for path in Path().iterdir()] == ["s.toml"]
