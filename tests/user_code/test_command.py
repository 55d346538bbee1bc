"""Searches on a command."""

import os
import sys
from pathlib import Path

import pytest

import hpsearch
from hpsearch import InputError
from hpsearch.problems.user_code.command import render_command, split_command
from tests.support import read_leaderboard, read_summary, run_hpsearch
from tests.user_code.support import tune_command

EXAMPLES = Path(__file__).parents[2] / "studies"


def tune_script(script, parameters, arguments="", **options):
    Path("train.sh").write_text(script)
    return tune_command(f"sh train.sh {arguments}", parameters=parameters, **options)


def test_parameters_are_passed_as_options_flags_or_placeholders():
    params = {"learning-rate": 1e-5, "n_layers": 2, "fast": True, "slow": False, "aug": False}
    words = split_command("run 'a b' model.aug={aug} {n_layers} {print}", params)
    assert render_command(words, params, {}) == [
        *("run", "a b", "model.aug=false", "2", "{print}", "--learning-rate=1e-05", "--fast")
    ]


def test_no_shell_interprets_a_value():
    shell_syntax = "a b; touch hacked $(touch hacked) '"
    script = 'printf %s "$1" > "$HPSEARCH_TRIAL_DIR/received"; echo loss=1'
    tune_script(script, {"name": shell_syntax})
    assert Path("out/trials/gp-1/0/received").read_text() == f"--name={shell_syntax}"
    options = {
        "metric": "loss",
        "parameters": {"name": shell_syntax},
        "report": False,
        "quiet": True,
    }
    with pytest.raises(InputError, match="as code"):
        hpsearch.tune(command="""env sh -c 'echo "{name}"; echo loss=1'""", **options)
    assert not Path("hacked").exists()


def test_a_pruned_command_is_stopped_but_none_is_pruned_at_its_last_score():
    script = 'for i in 1 2 3; do echo "loss: $1"; done; [ $1 = 9 ] && sleep 60; echo "loss: $1$2"'
    try_first = [{"x": x} for x in (1, 2, 3, 4, 5, 9, 0)]
    rows = tune_script(
        script,
        {"x": list(range(10)), "zeros": "99"},
        "{x} {zeros}",
        try_first=try_first,
        trials=7,
        pruner="median",
    )
    rows = rows.leaderboard.set_index("x")
    assert (rows.state[9], rows.steps[9], rows.value[9]) == ("pruned", 3, 9)
    assert (rows.state[0], rows.steps[0], rows.value[0]) == ("complete", 4, 99)
    single_step = tune_script(
        "echo loss=$1", {"x": {"low": 1, "high": 12}}, "{x}", pruner="halving", out="single_step"
    )
    assert list(single_step.leaderboard.value) == list(range(1, 13))


def test_each_failure_reports_its_cause():
    script = """case $1 in
        fine) sleep 600 & echo loss=1;; exit) echo loss=1; echo oh no >&2; exit 4;;
        silent) echo done;; nan) echo loss=1; echo loss=nan;; hang) sleep 600;; esac"""
    tune_script(
        script, {"outcome": ["fine", "exit", "silent", "nan", "hang"]}, "{outcome}", trial_timeout=2
    )
    assert {row["outcome"]: row["error"] for row in read_leaderboard("out")} == {
        "fine": "",
        "exit": "the command ended with exit 4: oh no",
        "silent": "the command printed no loss=NUMBER",
        "nan": "loss ended as NaN",
        "hang": "timeout: it took over 2 s",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": "sh a.sh | tee log"}, "no shell"),
        ({"command": "sh a.sh {rates}"}, "did you mean {rate}"),
        ({"command": "no-such-program"}, "not a program"),
        ({"command": "sh -c 'echo ${rate}'"}, "does not receive rate"),
        ({"metric": None}, "needs metric"),
        ({"parameters": None}, "needs ranges"),
        ({"epochs": 3}, "cannot be combined with"),
        ({"objective": "a.py:f"}, "not both"),
    ],
)
def test_invalid_options_are_named_in_the_error(options, message):
    defaults = {"command": "sh a.sh", "metric": "loss", "parameters": {"rate": [1, 2]}}
    with pytest.raises(InputError, match=message):
        hpsearch.tune(**defaults | options)
    assert not list(Path().iterdir())


def test_the_example_study_runs_unmodified():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run_hpsearch("run", EXAMPLES / "train.toml", "--out", "out", env=os.environ | {"PATH": path})
    best = read_summary("out")["best"]
    assert best["value"] < 0.15 and best["params"]["epochs"] == 10  # the noise alone gives 0.09
    assert {row["state"] for row in read_leaderboard("out")} == {"complete", "pruned"}
