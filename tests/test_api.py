import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hpsearch
from hpsearch.config.registry import KEYS


def test_tune_names_types_and_documents_every_key_of_a_study_file():
    arguments = dict(inspect.signature(hpsearch.tune).parameters)
    del arguments["unknown"]
    assert set(arguments) == {*KEYS, "study", "quiet"}
    reference = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")
    for name, argument in arguments.items():
        assert argument.annotation is not argument.empty
        assert name == "quiet" or argument.default is None  # or it would override the study
        assert len(re.findall(rf"^ +{name}: \S", hpsearch.tune.__doc__, re.MULTILINE)) == 1, name
        assert f"`{name}`" in reference, name


def test_a_misspelt_argument_gets_a_suggestion():
    with pytest.raises(hpsearch.InputError, match='did you mean "trials"'):
        hpsearch.tune("sales.csv", trails=3)


def test_the_sampler_and_the_pruner_need_only_the_top_level_import():
    code = "import hpsearch; hpsearch.samplers.GPSampler(); hpsearch.pruners.PredictivePruner()"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
