"""Reading and writing Optuna's tables. Only this package depends on their layout.

Optuna's storage API uses one transaction for each value, which costs as much as a fast trial. Here
one transaction stores a batch of trials atomically.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from optuna.distributions import distribution_to_json

from hpsearch.search.distributions import get_constraint_attributes, to_distribution
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.space import Dimension, Params, Space
from hpsearch.search.trial import Result, TrialState
from hpsearch.storage.json_records import (
    RESULT_KEY,
    TRIAL_KEY,
    StoredTrial,
    TrialRow,
    encode_result,
    to_json,
)
from hpsearch.storage.schema import (
    DIRECTIONS,
    PARAMS,
    RECORDS,
    STEPS,
    STUDIES,
    STUDY_ATTRS,
    TRIAL_ATTRS,
    TRIALS,
    USER_ATTRS,
    VALUES,
)

OPTUNA_STATES = {
    TrialState.COMPLETE: "COMPLETE",
    TrialState.PRUNED: "PRUNED",
    TrialState.DIVERGED: "FAIL",
    TrialState.FAILED: "FAIL",
}

_ID: sa.BindParameter[int] = sa.bindparam("id")
_INSERT_TRIAL = TRIALS.insert()
_UPDATE_TRIAL = TRIALS.update().where(TRIALS.c.trial_id == _ID)
_COUNT_TRIALS = sa.select(sa.func.count()).where(TRIALS.c.study_id == _ID)
_NOT_RUNNING = sa.select(TRIALS.c.trial_id).where(
    TRIALS.c.trial_id == _ID, TRIALS.c.state != "RUNNING"
)
_CLEAR_USER_ATTRS = USER_ATTRS.delete().where(USER_ATTRS.c.trial_id == _ID)
_CLEAR_PARAMS = PARAMS.delete().where(PARAMS.c.trial_id == _ID)
_CLEAR_OUTCOME = [
    *(table.delete().where(table.c.trial_id == _ID) for table in (VALUES, USER_ATTRS, STEPS)),
    TRIAL_ATTRS.delete().where(
        TRIAL_ATTRS.c.trial_id == _ID,
        (TRIAL_ATTRS.c.key == RESULT_KEY) | TRIAL_ATTRS.c.key.startswith("constraints:"),
    ),
]


def read_records(connection: sa.Connection, run_name: str) -> dict[str, Any]:
    query = sa.select(RECORDS.c.key, RECORDS.c.value_json).filter_by(run=run_name)
    return {key: json.loads(text) for key, text in connection.execute(query)}


def read_trials(connection: sa.Connection, study_id: int, trial_key: str) -> list[TrialRow]:
    """Read the trials that have the system attribute `trial_key`, oldest first."""
    query = (
        sa.select(TRIALS.c.trial_id, TRIAL_ATTRS.c.key, TRIAL_ATTRS.c.value_json)
        .join(TRIAL_ATTRS)
        .where(TRIALS.c.study_id == study_id, TRIAL_ATTRS.c.key.in_([trial_key, RESULT_KEY]))
    )
    attributes: dict[int, dict[str, Any]] = defaultdict(dict)
    for trial_id, key, text in connection.execute(query):
        attributes[trial_id][key] = json.loads(text)
    return [
        TrialRow(study_id, trial_id, values[trial_key], values.get(RESULT_KEY))
        for trial_id, values in sorted(attributes.items())
        if trial_key in values
    ]


def read_first_attributes(connection: sa.Connection, trial_key: str) -> dict[int, Any]:
    """Map each study id to the attribute `trial_key` of its first trial that has one."""
    has_key = TRIAL_ATTRS.c.key == trial_key
    first_ids = sa.select(sa.func.min(TRIALS.c.trial_id)).join(TRIAL_ATTRS).where(has_key)
    query = (
        sa.select(TRIALS.c.study_id, TRIAL_ATTRS.c.value_json)
        .join(TRIAL_ATTRS)
        .where(has_key, TRIALS.c.trial_id.in_(first_ids.group_by(TRIALS.c.study_id)))
        .order_by(TRIALS.c.study_id)
    )
    return {study_id: json.loads(text) for study_id, text in connection.execute(query)}


class TableWriter:
    """The writes of one transaction. New rows are buffered until `flush`."""

    def __init__(self, connection: sa.Connection, run_name: str) -> None:
        self.connection, self.run_name = connection, run_name
        self.rows: dict[sa.Table, list[dict[str, Any]]] = defaultdict(list)

    def flush(self) -> None:
        for table, rows in self.rows.items():
            if rows:
                self.connection.execute(table.insert(), rows)
        self.rows.clear()

    def save_record(self, key: str, record: Any) -> None:
        self.connection.execute(RECORDS.delete().filter_by(run=self.run_name, key=key))
        self.rows[RECORDS].append({"run": self.run_name, "key": key, "value_json": to_json(record)})

    def add_study(self, name: str, problem: ProblemSpec) -> int:
        existing_names = set(self.connection.scalars(sa.select(STUDIES.c.study_name)))
        while name in existing_names:
            name += "'"
        study_id = self._insert(STUDIES.insert(), {"study_name": name})
        foreign_key = {"study_id": study_id}
        direction = {"objective": 0, "direction": problem.direction.upper()}
        self.rows[DIRECTIONS].append(foreign_key | direction)
        self.rows[STUDY_ATTRS] += _make_attribute_rows(
            foreign_key, {"study:metric_names": [problem.value_name]}
        )
        return study_id

    def add_trial(self, study_id: int, trial: StoredTrial, space: Space | None) -> int:
        """`space` is None if the trial's parameters are unknown until it has finished."""
        number = self.connection.scalar(_COUNT_TRIALS, {"id": study_id})
        identity = {"study_id": study_id, "number": number}
        trial_id = self._insert(_INSERT_TRIAL, identity | _make_running_columns())
        self.rows[TRIAL_ATTRS] += _make_attribute_rows({"trial_id": trial_id}, {TRIAL_KEY: trial})
        if space:
            self._add_params(trial_id, trial.params, space.searched)
        return trial_id

    def restart_trial(self, trial_id: int) -> None:
        self._clear_outcome(trial_id)
        self.connection.execute(_UPDATE_TRIAL, {"id": trial_id, **_make_running_columns()})

    def finish_trial(self, trial_id: int, result: Result) -> None:
        if self.connection.scalar(_NOT_RUNNING, {"id": trial_id}):  # e.g. by the dashboard
            self._clear_outcome(trial_id)
        now, foreign_key = _get_utc_now(), {"trial_id": trial_id}
        final_columns = {
            "state": OPTUNA_STATES[result.state],
            "datetime_start": now - timedelta(seconds=result.seconds),
            "datetime_complete": now,
        }
        self.connection.execute(_UPDATE_TRIAL, {"id": trial_id, **final_columns})
        self.connection.execute(_CLEAR_USER_ATTRS, {"id": trial_id})
        self.rows[TRIAL_ATTRS] += _make_attribute_rows(
            foreign_key, {RESULT_KEY: encode_result(result)}
        )
        self.rows[TRIAL_ATTRS] += _make_attribute_rows(
            foreign_key, get_constraint_attributes(result)
        )
        if result.params:
            self.connection.execute(_CLEAR_PARAMS, {"id": trial_id})  # of an earlier attempt
            self._add_params(trial_id, result.params, result.get_dimensions())
        error = {"error": result.error} if result.error else {}
        self.rows[USER_ATTRS] += _make_attribute_rows(foreign_key, error | result.attributes)
        self.rows[STEPS] += [
            {**foreign_key, "step": step, **_encode_number("intermediate_value", value)}
            for step, value in result.get_reports().items()
        ]
        self.rows[VALUES] += [
            {**foreign_key, "objective": index, **_encode_number("value", value)}
            for index, value in enumerate(result.values)
        ]

    def set_value(self, trial_id: int, value: float) -> None:
        self.flush()
        statement = VALUES.update().filter_by(trial_id=trial_id)
        self.connection.execute(statement, _encode_number("value", value))

    def mark_trials_waiting(self) -> None:
        """Uses the stored states, since an interrupt may have directly followed a commit."""
        running = sa.select(TRIALS.c.trial_id, TRIAL_ATTRS.c.value_json).join(TRIAL_ATTRS)
        running = running.where(TRIALS.c.state == "RUNNING", TRIAL_ATTRS.c.key == TRIAL_KEY)
        for trial_id, trial_json in self.connection.execute(running).all():
            if json.loads(trial_json)["run"] == self.run_name:
                self.connection.execute(_UPDATE_TRIAL, {"id": trial_id, "state": "WAITING"})

    def replace_attributes(self, rows: Sequence[TrialRow], old_key: str) -> None:
        """Rewrite the system attributes of `rows` after a migration."""
        has_managed_key = TRIAL_ATTRS.c.key.in_([old_key, TRIAL_KEY, RESULT_KEY])
        for row in rows:
            self.connection.execute(
                TRIAL_ATTRS.delete().filter_by(trial_id=row.trial_id).where(has_managed_key)
            )
            values = {TRIAL_KEY: row.trial} | ({RESULT_KEY: row.result} if row.result else {})
            self.rows[TRIAL_ATTRS] += _make_attribute_rows({"trial_id": row.trial_id}, values)

    def _add_params(self, trial_id: int, params: Params, dimensions: dict[str, Dimension]) -> None:
        for name, value in params.items():
            distribution = to_distribution(dimensions[name])
            self.rows[PARAMS].append(
                {
                    "trial_id": trial_id,
                    "param_name": name,
                    "param_value": distribution.to_internal_repr(value),
                    "distribution_json": distribution_to_json(distribution),
                }
            )

    def _clear_outcome(self, trial_id: int) -> None:
        for statement in _CLEAR_OUTCOME:
            self.connection.execute(statement, {"id": trial_id})

    def _insert(self, statement: sa.Insert, row: dict[str, Any]) -> int:
        key = self.connection.execute(statement, row).inserted_primary_key
        assert key
        return int(key[0])


def _get_utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _make_running_columns() -> dict[str, Any]:
    return {"state": "RUNNING", "datetime_start": _get_utc_now(), "datetime_complete": None}


def _encode_number(column: str, value: float) -> dict[str, Any]:
    """Optuna encodes a non-finite value in a second column, `<column>_type`."""
    if math.isfinite(value):
        return {column: value, f"{column}_type": "FINITE"}
    kind = "NAN" if math.isnan(value) else "INF_POS" if value > 0 else "INF_NEG"
    return {column: None, f"{column}_type": kind}


def _make_attribute_rows(
    foreign_key: dict[str, int], values: dict[str, Any]
) -> list[dict[str, Any]]:
    return [{**foreign_key, "key": key, "value_json": to_json(v)} for key, v in values.items()]
