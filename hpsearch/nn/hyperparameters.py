"""Every hyperparameter that a study can fix or search, with its default and bounds."""

from dataclasses import dataclass, field, fields
from typing import Any

from hpsearch._utils.options import Validator
from hpsearch._utils.validation import Number, OneOf, create_integer_validator, validate_boolean
from hpsearch.nn.activations import ACTIVATIONS
from hpsearch.nn.dense import INITIALIZERS
from hpsearch.nn.optimizers import OPTIMIZERS, SCHEDULES


def define_field(default: Any, check: Validator) -> Any:
    return field(default=default, metadata={"check": check})


@dataclass(frozen=True)
class Hyperparameters:
    """The defaults are the network of the reference study."""

    lr: float = define_field(0.01, Number(0, 1e12))
    weight_decay: float = define_field(0.0, Number(0, 1e6))
    depth: int = define_field(6, create_integer_validator(0, 100))
    width: int = define_field(100, create_integer_validator(1, 4096, allow_auto=True))
    batch_size: int = define_field(100, create_integer_validator(1, 1_000_000, allow_auto=True))
    activation: str = define_field("relu", OneOf(tuple(ACTIVATIONS)))
    init: str = define_field("auto", OneOf(("auto", *INITIALIZERS)))
    init_std: float = define_field(0.01, Number(0, 1e6))
    batch_norm: bool = define_field(False, validate_boolean)
    dropout: float = define_field(0.0, Number(0, 0.99))
    optimizer: str = define_field("sgd", OneOf(tuple(OPTIMIZERS)))
    momentum: float = define_field(0.9, Number(0, 0.999))
    schedule: str = define_field("constant", OneOf(tuple(SCHEDULES)))
    ramps: int = define_field(0, create_integer_validator(0, 64, allow_auto=True))

    # Training length and weight selection
    steps: int = define_field(
        0, create_integer_validator(0, 10**8, allow_auto=True)
    )  # 0: one pass per epoch
    best_epoch: bool = define_field(False, validate_boolean)  # restore the best epoch, not the last
    averaging: float = define_field(0.0, Number(0, 1))  # weight-averaging span / total steps

    # The dense layers
    beta2: float = define_field(0.999, Number(0, 0.99999))
    scaled_rates: bool = define_field(False, validate_boolean)  # divide each layer's lr by √fan-in
    zero_output: bool = define_field(False, validate_boolean)  # start at the constant baseline
    input_scale: bool = define_field(False, validate_boolean)  # learn a scale per input
    input_dropout: float = define_field(0.0, Number(0, 0.99, allow_auto=True))
    l1: float = define_field(0.0, Number(0, 1e6))  # L1 penalty on the first layer's weights

    # Numeric columns
    embedding: str = define_field("none", OneOf(("auto", "none", "piecewise_linear", "periodic")))
    embedding_size: int = define_field(4, create_integer_validator(1, 64, allow_auto=True))
    embedding_rate: float = define_field(0.3, Number(0, 1e6))  # a factor on lr
    pieces: int = define_field(48, create_integer_validator(1, 1024, allow_auto=True))
    frequency: float = define_field(0.5, Number(0, 1e3))  # std of the initial frequencies
    value_vectors: bool = define_field(
        False, validate_boolean
    )  # also embed recurring numbers by value

    # High-cardinality categorical columns
    category_size: int = define_field(8, create_integer_validator(1, 256))
    category_rate: float = define_field(0.3, Number(0, 1e6))  # a factor on lr
    category_dropout: float = define_field(0.1, Number(0, 0.99))


HYPERPARAMETER_CHECKS: dict[str, Validator] = {
    spec.name: spec.metadata["check"] for spec in fields(Hyperparameters)
}
