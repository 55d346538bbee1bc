"""Helpers that write and tune small objectives and scripts."""

import shlex
import sys
import textwrap
from pathlib import Path

import psutil

import hpsearch

PYTHON = shlex.quote(sys.executable)
DEFAULTS = {"report": False, "quiet": True, "out": "out"}


def write_file(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(source))


def tune_objective(objective="train.py:objective", **options):
    return hpsearch.tune(objective=objective, **DEFAULTS | options)


def tune_command(command, **options):
    defaults = DEFAULTS | {"metric": "loss", "parameters": {"x": {"low": 0.0, "high": 1.0}}}
    return hpsearch.tune(command=command, **defaults | options)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
