"""The record of what a run is, and the check that a resumed run is the same one."""

import hashlib
import json
import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from hpsearch._utils.options import get_identity_values
from hpsearch._version import __version__
from hpsearch.config.search_options import Invocation, SearchOptions
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.space import Params, Space
from hpsearch.search.trial import StudyKey

FORMAT = 3
NOT_RECORDED = "not recorded"  # an identity's value that an older format did not store


@dataclass(frozen=True, kw_only=True)
class Manifest:
    problem: ProblemSpec
    parameters: dict[str, Any]  # the first round's space, as a table
    try_first: tuple[Params, ...]
    search: SearchOptions  # the latest command's, which is the plan
    invocation: Invocation
    versions: dict[str, str]  # with which the run began
    format: int = FORMAT

    @property
    def space(self) -> Space:
        return Space.from_table(self.parameters)

    def list_planned_studies(self) -> list[StudyKey]:
        repeats = range(1, self.search.repeats + 1)
        return [StudyKey(sampler, repeat) for repeat in repeats for sampler in self.search.samplers]

    def count_planned_trials(self, space: Space) -> int:
        """`trials`, or the number of configurations if that is lower."""
        trials = self.search.trials
        return trials if self.problem.open_space else int(min(trials, space.count_configurations()))

    def build_identity(self) -> dict[str, str]:
        """What determines a result. As JSON, since 1, 1.0 and True are equal in Python."""
        values = get_identity_values(self.search) | self.problem.identity
        values |= {"problem": self.problem.kind, "direction": self.problem.direction}
        values |= {"try_first": self.try_first}
        values |= {f"parameter {name}": value for name, value in self.parameters.items()}
        return {key: _to_json(value) for key, value in values.items()}

    def hash_identity(self) -> str:
        return hashlib.sha256(_to_json(self.build_identity()).encode()).hexdigest()[:6]

    def list_differences(self, requested: Manifest) -> list[str]:
        """Why the run that is `requested` is not this one."""
        if self.problem.closed:
            return [self.problem.closed]
        old, new = self.build_identity(), requested.build_identity()
        changed = [
            key for key in old | new if old.get(key) not in (new.get(key), _to_json(NOT_RECORDED))
        ]
        if "problem" in changed:  # every other difference follows from that
            changed = ["problem"]
        return [
            f"{key} was {_abbreviate(old.get(key))} and is now {_abbreviate(new.get(key))}"
            for key in changed
        ]


def get_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "optuna")}
    return {"hpsearch": __version__, "python": platform.python_version(), **libraries}


def _to_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _abbreviate(text: str | None, max_length: int = 120) -> str:
    if text is None:
        return "not set"
    return text.strip('"') if len(text) <= max_length else f"{text[:max_length]}…"
