"""The network's search space and initial configurations, scaled to the size of the data.

docs/model.md gives the rules.
"""

import math
import tomllib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hpsearch._utils import limits
from hpsearch._utils.validation import Number
from hpsearch.exceptions import InputError
from hpsearch.nn.architecture import Architecture
from hpsearch.nn.embeddings import InputRole
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import HYPERPARAMETER_CHECKS, Hyperparameters
from hpsearch.search.space import Dimension, Params, Space

MIN_SUGGESTED = {"depth": 1, "batch_size": 2, "steps": 1}  # lower is a different model type

DEFAULT_EPOCHS = 10  # a step budget is divided into this many epochs
MAX_EMBEDDED_COLUMNS = 200  # numeric columns; more would make the first layer too slow

# A parameter has an effect only if some input has one of these roles.
REQUIRED_ROLES = {
    **dict.fromkeys(
        ("embedding_size", "embedding_rate", "pieces", "frequency"), (InputRole.NUMBER,)
    ),
    **dict.fromkeys(("category_rate", "category_dropout"), (InputRole.CATEGORY, InputRole.VALUE)),
    "category_size": (InputRole.CATEGORY,),
    "value_vectors": (InputRole.VALUE,),
}

INITIAL_CONFIGS_PATH = Path(__file__).with_name("initial_configs.toml")


def parse_network_space(table: Any) -> Space:
    space = Space.parse(table, HYPERPARAMETER_CHECKS)
    for name, values in space.searched.items():
        if name != "init" and isinstance(values, tuple) and "auto" in values:
            raise InputError(f'{name} = "auto" cannot be one of several choices.')
    if True in get_extremes(space, "batch_norm") and 1 in get_extremes(space, "batch_size"):
        raise InputError("batch_size must be at least 2 with batch_norm = true, not 1.")
    return space


def get_extremes(space: Space, name: str) -> tuple[Any, ...]:
    """A parameter's choices, or the bounds of its range."""
    if name not in space.searched:
        return (space.fixed.get(name, getattr(Hyperparameters, name)),)
    values = space.searched[name]
    return values if isinstance(values, tuple) else (values.low, values.high)


def get_range_limits() -> dict[str, tuple[float, float]]:
    """The bounds up to which each range may be widened."""
    return {
        name: (MIN_SUGGESTED.get(name, check.low), check.high)
        for name, check in HYPERPARAMETER_CHECKS.items()
        if isinstance(check, Number)
    }


@dataclass(frozen=True)
class DefaultSizes:
    """The default sizes for a table. Ranges and initial configurations are multiples of these."""

    steps: int
    batch_size: int
    width: int

    @classmethod
    def from_folds(cls, folds: Folds) -> DefaultSizes:
        rows = folds.n_train
        is_large = rows >= 40_000 and len(folds) == 1  # one fold gets the budget of five
        return cls(
            steps=round(300 * (rows / 1000) ** 0.3 * (2 if is_large else 1)),
            batch_size=min(512 if is_large else 256, max(32, 16 * round(math.sqrt(rows) / 8))),
            width=256 if _is_image_like(folds) else 128 if is_large else 64,
        )


def resolve_space(space: Space, folds: Folds, *, explicit_epochs: bool = False) -> Space:
    """Resolve each "auto", and reject a network that is too large for this data.

    With `explicit_epochs`, the user's epoch count is the budget instead of `steps`.
    """
    table = space.to_table()
    auto_values = _get_auto_values(folds) | ({"steps": 0} if explicit_epochs else {})
    space = parse_network_space(
        table | {k: v for k, v in auto_values.items() if table.get(k) == "auto"}
    )
    sizes = ("depth", "width", "ramps", "embedding_size", "pieces", "category_size")
    largest = Hyperparameters(**{name: max(get_extremes(space, name)) for name in sizes})
    weights = max(
        Architecture(replace(largest, embedding=kind), folds.layout, folds.outputs).count_weights()
        for kind in get_extremes(space, "embedding")
    )
    limits.check_limit(
        limits.MAX_WEIGHTS, weights, "weights", "The largest network", "lower width or depth"
    )
    return space


def get_default_epochs(space: Space, folds: Folds) -> int:
    if any(get_extremes(space, "steps")):
        return DEFAULT_EPOCHS
    max_epochs = 24 if len(folds) == 1 else 16
    return min(max_epochs, max(5, 1_200_000 // folds.n_train))


def drop_inactive_parameters(space: Space, folds: Folds) -> Space:
    """Remove parameters that have no effect on this table, so that no trials are spent on them."""
    roles = {entry.role for entry in folds.layout.inputs}
    if get_extremes(space, "embedding") == ("none",):
        roles.discard(InputRole.NUMBER)
    inactive = {name for name, required in REQUIRED_ROLES.items() if roles.isdisjoint(required)}
    return Space(space.fixed, {k: v for k, v in space.searched.items() if k not in inactive})


def _get_auto_values(folds: Folds) -> dict[str, Any]:
    defaults, rows, inputs = DefaultSizes.from_folds(folds), folds.n_train, folds.x.shape[1]
    numeric_count = len(folds.layout.get_columns(InputRole.NUMBER))
    embeddings = ["piecewise_linear", "periodic", "none"]
    return {
        "width": _make_log_range(defaults.width // 2, defaults.width * 2),
        "batch_size": _make_log_range(defaults.batch_size // 2, defaults.batch_size * 3),
        "steps": _make_log_range(defaults.steps // 2, defaults.steps * (4 if rows < 10_000 else 3)),
        "input_dropout": {"low": 0.0, "high": 0.3} if _is_image_like(folds) else 0.0,
        "embedding": embeddings if 0 < numeric_count <= MAX_EMBEDDED_COLUMNS else "none",
        "embedding_size": min(6, max(2, 200 // max(1, numeric_count))),
        "pieces": _make_log_range(8, min(128, max(16, 3000 // max(1, numeric_count)))),
        # Ramps multiply the inputs, and help only where rows far outnumber them.
        "ramps": 8 if rows >= 1500 and inputs <= min(100, rows / 50) else 0,
    }


def _is_image_like(folds: Folds) -> bool:
    """Many weakly informative inputs, and enough rows to learn from all of them."""
    return folds.x.shape[1] > 256 and folds.n_train >= 10_000


def _make_log_range(low: int, high: int) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


def load_initial_configs(space: Space, folds: Folds) -> tuple[Params, ...]:
    """Each is clipped to `space`. There are none without `scaled_rates`, because their learning
    rates assume it."""
    if True not in get_extremes(space, "scaled_rates"):
        return ()
    document = tomllib.loads(INITIAL_CONFIGS_PATH.read_text("utf-8"))
    defaults = asdict(DefaultSizes.from_folds(folds))
    configs = []
    for entry in document["configurations"]:
        config = document["shared"] | entry
        config |= {name: round(config[name] * value) for name, value in defaults.items()}
        searched = space.searched.items()
        configs.append(
            {n: _get_nearest_value(config[n], values) for n, values in searched if n in config}
        )
    return tuple(config for index, config in enumerate(configs) if config not in configs[:index])


def _get_nearest_value(value: Any, values: Dimension) -> Any:
    if not isinstance(values, tuple):
        return min(max(value, values.low), values.high)
    if isinstance(value, str):
        return value if value in values else values[0]
    return min(values, key=lambda choice: abs(choice - value))
