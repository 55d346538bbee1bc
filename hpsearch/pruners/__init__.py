"""The pruners that `--pruner` can name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpsearch.pruners.predictive import PredictivePruner as PredictivePruner

# Subclasses of `Pruner`, as MODULE:NAME, so that `--help` does not import them
PRUNERS = {
    "none": "hpsearch.pruners.rules:NopPruner",
    "median": "hpsearch.pruners.rules:MedianPruner",
    "halving": "hpsearch.pruners.rules:HalvingPruner",
    "predictive": "hpsearch.pruners.predictive:ForecastPruner",
}


def __getattr__(name: str) -> Any:
    """`PredictivePruner`, imported on first use."""
    if name != "PredictivePruner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name("hpsearch.pruners.predictive:PredictivePruner")
