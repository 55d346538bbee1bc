"""The samplers that `--samplers` can name. Any Optuna `BaseSampler` can be registered here."""

from dataclasses import dataclass
from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

    from hpsearch.samplers.gp_sampler import GPSampler as GPSampler


@dataclass(frozen=True)
class SamplerSpec:
    display_name: str
    reference: str  # the class, as MODULE:NAME, so that `--help` does not import it
    uses_history: bool = True  # if not, its trials never wait for earlier results
    models_conditions: bool = False  # it takes all parameters at once, and starts at their center

    def create_sampler(self, **options: object) -> BaseSampler:
        """Instantiate the class with those of `options` that it accepts, such as `seed`."""
        sampler_class = resolve_name(self.reference)
        accepted = signature(sampler_class).parameters
        return sampler_class(**{key: value for key, value in options.items() if key in accepted})


# In the order of the report's columns and colours
SAMPLERS = {
    "random": SamplerSpec("random search", "optuna.samplers:RandomSampler", uses_history=False),
    "tpe": SamplerSpec("TPE", "optuna.samplers:TPESampler"),
    "gp": SamplerSpec("GP", "hpsearch.samplers.gp_sampler:GPSampler", models_conditions=True),
}


def __getattr__(name: str) -> Any:
    """`GPSampler`, imported on first use."""
    if name != "GPSampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(SAMPLERS["gp"].reference)
