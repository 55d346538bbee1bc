"""Hyperparameter search for your own code, or for a NumPy neural network on a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpsearch._version import __version__ as __version__
from hpsearch.exceptions import HpsearchError, InputError

if TYPE_CHECKING:
    from hpsearch.api import refit, tune
    from hpsearch.network_objective import Objective
    from hpsearch.problems.tabular.model import load_model

__all__ = ["HpsearchError", "InputError", "Objective", "load_model", "refit", "tune"]

# Loaded on first use, so that workers and `--help` do not import Optuna and pandas.
_LAZY_MODULES = {
    "tune": "api",
    "refit": "api",
    "load_model": "problems.tabular.model",
    "Objective": "network_objective",
}


def __getattr__(name: str) -> Any:
    if name in ("pruners", "samplers"):
        return import_module(f"hpsearch.{name}")
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
    return getattr(import_module(f"hpsearch.{_LAZY_MODULES[name]}"), name)
