"""The JSON records that hpsearch stores in addition to Optuna's values.

The table `hpsearch_records` holds a run's manifest, a `StoredStudy` for each study, a
`StoredReevaluation` for each winner, and the evaluation. Each trial has two system attributes,
which the dashboard cannot edit and preserves when it renames a study: a `StoredTrial`, and after
the trial has finished, its `Result`.
"""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Self

import msgspec

from hpsearch.search.records import Study
from hpsearch.search.space import Params
from hpsearch.search.trial import Result, StudyKey, TrialId

MANIFEST, EVALUATION = "manifest", "evaluation"
STUDY_PREFIX, REEVALUATION_PREFIX = "study/", "new-seeds/"
TRIAL_KEY, RESULT_KEY = "hpsearch:trial", "hpsearch:result"


@dataclass(frozen=True)
class StoredStudy:
    key: StudyKey
    parameters: dict[str, Any]
    refines: int
    size: int | None = None
    first_number: int = 0

    @classmethod
    def from_study(cls, study: Study) -> Self:
        return cls(study.key, study.space.to_table(), study.refines, study.size, study.first_number)

    @property
    def record_key(self) -> str:
        return STUDY_PREFIX + "/".join(map(str, self.key))


@dataclass(frozen=True)
class StoredReevaluation:
    trial: TrialId
    scores: list[float]

    @property
    def record_key(self) -> str:
        return REEVALUATION_PREFIX + "/".join(map(str, [*self.trial.study, self.trial.number]))


@dataclass(frozen=True)
class StoredTrial:
    run: str
    id: TrialId  # Optuna's number is higher if trials were added to the study externally
    params: Params


@dataclass
class TrialRow:
    study_id: int
    trial_id: int
    trial: Any  # a StoredTrial and a Result, as JSON values
    result: Any = None


@dataclass
class RunContents:
    """All stored records of one run, as JSON values."""

    records: dict[str, Any]
    trials: list[TrialRow] = field(default_factory=list)


def encode_result(result: Result) -> dict[str, Any]:
    """The stored key `value` is null, a number, or a list for several objectives."""
    record = {field.name: getattr(result, field.name) for field in fields(result)}
    values = record.pop("values")
    return record | {"value": values if len(values) > 1 else result.value}


def decode_result(record: dict[str, Any]) -> Result:
    value = record["value"]
    values = value if isinstance(value, list) else [] if value is None else [value]
    return msgspec.convert(record | {"values": values}, Result)


def to_json(record: Any) -> str:
    # msgspec's JSON encoder would convert infinities to null.
    return json.dumps(msgspec.to_builtins(record, enc_hook=lambda scalar: scalar.item()))
