"""Validation of study files and options for user code."""

import re
from pathlib import Path

import pytest

from hpsearch import InputError
from hpsearch.config.settings import make_settings
from hpsearch.problems.user_code.command import (
    build_parameter_checks,
    check_shell_script,
    split_command,
)
from hpsearch.search.space import Range, Space

COMMAND = 'command = "python train.py"\nmetric = "loss"\n'
OBJECTIVE = 'objective = "train.py:objective"\n'
PARAMETERS = "[parameters]\nlr = [0.1, 0.2]\n"
TRY_FIRST = "[[try_first]]\nlr = 0.1\n"


def load_settings(text, **options):
    Path("study.toml").write_text(text)
    return make_settings("study.toml", options)


def check_command(command, parameters):
    space = Space.parse(parameters, build_parameter_checks(parameters))
    check_shell_script(split_command(command, parameters), space)
    return space


@pytest.mark.parametrize(
    "line",
    [
        'direction = "maximize"',
        'direction = "max"',
        "trials = 30",
        'samplers = ["random"]',
        'pruner = "none"',
        "trial-timeout = 60",
    ],
)
@pytest.mark.parametrize(
    ("text", "header"),
    [
        (COMMAND + PARAMETERS, "[parameters]"),
        (COMMAND + PARAMETERS + TRY_FIRST, "[[try_first]]"),
        (COMMAND + "[parameters.lr]\nlow = 1\nhigh = 2\n", "[parameters.lr]"),
        (OBJECTIVE + TRY_FIRST, "[[try_first]]"),
        (PARAMETERS, "[parameters]"),
        (TRY_FIRST, "[[try_first]]"),
    ],
)
def test_option_below_a_table_header_is_refused(text, header, line):
    expected = re.escape(f"{line.split()[0]} in study.toml is below {header}") + ".*top of the file"
    with pytest.raises(InputError, match=expected):
        load_settings(text + line)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('command = "train"\n' + PARAMETERS + 'metric = "loss"', "metric"),
        (PARAMETERS + COMMAND, "command"),
        (PARAMETERS + "epochs = 3", "epochs"),
        (COMMAND + PARAMETERS + TRY_FIRST + "seed = 3", "seed"),
    ],
)
def test_option_that_cannot_be_a_parameter_there_is_refused(text, key):
    with pytest.raises(InputError, match=f"{key} in study.toml is below"):
        load_settings(text)


@pytest.mark.parametrize(
    "line",
    [
        "epochs = 10",
        "seed = 1",
        "workers = 4",
        'data = "a.csv"',
        'metric = "cosine"',
        'objective = "huber"',
        'direction = "forward"',
        'pruner = "magnitude"',
    ],
)
def test_script_parameter_named_like_an_option_is_kept(line):
    settings = load_settings(f"{COMMAND}{PARAMETERS}{line}\n{TRY_FIRST}{line}")
    assert list(settings.parameters) == ["lr", line.split()[0]]


def test_placeholder_makes_an_option_name_a_parameter():
    settings = load_settings(COMMAND + PARAMETERS + "trials = 3", command="train -n {trials}")
    assert (settings.parameters["trials"], settings.search.trials) == (3, 100)


def test_integer_range_from_zero_to_one_is_refused():
    with pytest.raises(InputError, match=r"dropout = .* ambiguous.*0\.0.*\[0, 1\]"):
        build_parameter_checks({"dropout": {"low": 0, "high": 1}})
    parameters = {"a": {"low": 0.0, "high": 1}, "b": [0, 1], "c": {"low": 0, "high": 2}}
    searched = check_command("train", parameters).searched
    assert searched == {"a": Range(0.0, 1.0), "b": (0, 1), "c": Range(0, 2)}
    assert (searched["a"].is_integer, searched["c"].is_integer) == (False, True)


HIGHER_METRICS = """val_accuracy val_acc valAcc valacc mAP val_mAP50-95 map@10 eval/f1_macro F1
validation_1-auc valid_1's_auc roc_auc r2 R² valR2 mean_reward mIoU acc1 rougeL neg_log_loss
neg_mean_squared_error log_likelihood accuracy_at_min_loss"""
OTHER_METRICS = """loss val_loss accuracy_loss error_rate 1-auc val/1-f1 one_minus_auc neg_accuracy
dice_loss top1_err mape rmse neg_log_likelihood loss_at_best_acc layer2 accumulated value score"""


@pytest.mark.parametrize("code", [{"command": "train"}, {"objective": "train.py:objective"}])
@pytest.mark.parametrize("metric", HIGHER_METRICS.split())
def test_higher_is_better_metric_needs_a_direction(code, metric):
    with pytest.raises(InputError, match=r"higher is better.*--direction maximize"):
        make_settings(None, code | {"metric": metric})
    for direction in ("minimize", "maximize"):
        settings = make_settings(None, code | {"metric": metric, "direction": direction})
        assert settings.code.direction == direction


@pytest.mark.parametrize("metric", OTHER_METRICS.split())
def test_other_metrics_are_minimized(metric):
    assert make_settings(None, {"command": "train", "metric": metric}).code.direction == "minimize"


def test_direction_in_the_study_file_counts_as_explicit():
    settings = load_settings('direction = "maximize"\n' + COMMAND, metric="auc")
    assert settings.code.direction == "maximize"


@pytest.mark.parametrize(
    "command", ["bash train.sh -c config", "sh -e train.sh -c config", "bash -o errexit a -c b"]
)
def test_option_of_a_script_file_is_not_the_shell_option(command):
    assert check_command(command, {"name": ["a b", "c"]}).searched == {"name": ("a b", "c")}


@pytest.mark.parametrize(
    "shell",
    ["sh -c", "bash -ce", "bash -c -e", "bash -euo pipefail -c", "bash --norc -c --", "sh a sh -c"],
)
def test_inline_shell_script_is_checked(shell):
    with pytest.raises(InputError, match="would interpret name = 'a b' as code"):
        check_command(f"{shell} 'train {{name}}'", {"name": ["a b", "c"]})


def test_invocation_contains_no_secret():
    parameters = {"api_key": "fake-b", "db": "db://u:fake-c@db.invalid", "pad_token": ["a", "b"]}
    options = {"command": "train --hub-token fake-a", "metric": "loss", "parameters": parameters}
    settings = make_settings(None, options | {"try_first": [{"api_key": "fake-b"}]})
    assert settings.invocation.options == {
        "command": "train --hub-token ***",
        "metric": "loss",
        "parameters": {"api_key": "***", "db": "db://u:***@db.invalid", "pad_token": ["a", "b"]},
        "try_first": [{"api_key": "***"}],
    }
    assert settings.code.command == "train --hub-token fake-a"
    assert settings.parameters["api_key"] == "fake-b"


@pytest.mark.parametrize(
    "call",
    [
        lambda: make_settings("train --token fake-a", {}),
        lambda: make_settings(None, {"command": ["train", "--token", "fake-a"]}),
        lambda: make_settings(None, {"objective": "train --token fake-a"}),
        lambda: check_command("sh -c 'train {password}'", {"password": "fake-a;"}),
        lambda: check_command("train", {"password": "fake-a\0"}),
    ],
)
def test_error_messages_contain_no_secret(call):
    with pytest.raises(InputError) as error:
        call()
    assert "fake-a" not in str(error.value)
