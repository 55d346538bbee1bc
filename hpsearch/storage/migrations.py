"""Conversion of runs that were stored in an older format.

Format 1 supported only the network on a table. It identified studies by their names and by a system
attribute, both of which the dashboard loses when it renames a study.

Format 2 stored secrets, and numbered each study's trials from 0.
"""

import json
import re
from typing import Any

import sqlalchemy as sa

from hpsearch._utils.redaction import redact_command, redact_options
from hpsearch.config.search_options import MAX_TRIALS
from hpsearch.search.manifest import FORMAT, NOT_RECORDED
from hpsearch.search.trial import StudyKey, TrialId
from hpsearch.storage import optuna_tables
from hpsearch.storage.json_records import (
    EVALUATION,
    MANIFEST,
    STUDY_PREFIX,
    RunContents,
    StoredReevaluation,
    StoredStudy,
    TrialRow,
)
from hpsearch.storage.optuna_tables import PARAMS, STUDIES, STUDY_ATTRS, TRIALS

PARAMS_KEY, STUDY_KEY = "hpsearch:params", "hpsearch:study"
STUDY_NAME_PATTERN = r"(\w+), repeat (\d+)(?:, round (\d+))?"
FORMAT_1_CLOSED_REASON = (
    "hpsearch 0.1.0 made it, with different preprocessing, so it can take no more trials. "
    "`hpsearch predict` and `hpsearch report` still work on it; a new search needs another --out"
)
FORMAT_1_LIMITS = {
    "lr": (0, 1e12),
    "weight_decay": (0, 1e6),
    "depth": (1, 100),
    "width": (1, 4096),
    "batch_size": (2, 1_000_000),
    "init_std": (0, 1e6),
    "dropout": (0, 0.99),
    "momentum": (0, 0.999),
    "ramps": (0, 64),
}


def read_format_1(connection: sa.Connection, run_name: str, records: dict[str, Any]) -> RunContents:
    legacy = records[MANIFEST]
    contents = RunContents({MANIFEST: _convert_manifest(legacy)})
    for name, scores in records.items():
        if name.startswith("new seeds: "):
            reevaluation = StoredReevaluation(
                _parse_trial_id(name.removeprefix("new seeds: ")), scores
            )
            contents.records[reevaluation.record_key] = vars(reevaluation)
    if evaluation := records.get(EVALUATION):
        contents.records[EVALUATION] = _convert_evaluation(evaluation, legacy["metric"])

    expected = _list_expected_studies(legacy, records)
    study_ids = _find_studies(connection, run_name, expected)
    for key in sorted({*expected, *study_ids}, key=lambda key: (key.round, key)):
        rows = (
            optuna_tables.read_trials(connection, study_ids[key], PARAMS_KEY)
            if key in study_ids
            else []
        )
        if key in study_ids and not rows:
            continue  # created, but interrupted before its first trial
        study = _read_study(connection, key, study_ids.get(key), legacy, len(contents.trials))
        contents.records[study.record_key] = vars(study)
        numbers = dict(
            _select_column_pair(connection, TRIALS.c.trial_id, TRIALS.c.number, study_ids.get(key))
        )
        for row in rows:
            trial = {"run": run_name, "id": (key, numbers[row.trial_id]), "params": row.trial}
            result = row.result and _convert_result(row.result)
            contents.trials.append(TrialRow(row.study_id, row.trial_id, trial, result))
    return contents


def _convert_manifest(legacy: dict[str, Any]) -> dict[str, Any]:
    data, metric = legacy["data"], legacy["metric"]
    is_grouped = data["split"].startswith("by group:")
    # Format 1 stored only the options that were given explicitly.
    options = legacy["given"] | ({"split": data["split"].removeprefix("by ")} if is_grouped else {})
    identity = {key: data[key] for key in ("target", "task", "classes", "features", "kinds")}
    identity |= {
        "metric": metric,
        "epochs": legacy["epochs"],
        "data": f"{data['rows']:,} rows with fingerprint {data['fingerprint']}",
        "split": data["split"],
        "folds": data["folds"],
        "held-out rows": data["split_fingerprint"],
        "training rows": data["train_rows"],
        "positive class": NOT_RECORDED,
        "the way the file is read": NOT_RECORDED,
    }
    problem = {
        "kind": "table",
        "value_name": f"val_{metric}",
        "direction": "minimize" if metric in ("log_loss", "rmse") else "maximize",
        "identity": identity,
        "steps": legacy["epochs"],
        "coarse": metric in ("accuracy", "balanced_accuracy"),
        "trivial": legacy["trivial_validation"],
        "limits": FORMAT_1_LIMITS,
        # Only single-fold image runs are still preprocessed and trained as in format 1.
        "closed": None
        if data["kinds"] == ["pixels"] and data["folds"] == 1
        else FORMAT_1_CLOSED_REASON,
        "facts": {"metric": metric, "data": data | {"options": options}},
    }
    return {
        "format": FORMAT,
        "problem": problem,
        "search": legacy["plan"] | {key: legacy[key] for key in ("seed", "pruner", "lookahead")},
        "invocation": {"study": legacy["study"], "options": legacy["given"]},
        **{key: legacy[key] for key in ("parameters", "try_first", "versions")},
    }


def _convert_evaluation(legacy: dict[str, Any], metric: str) -> dict[str, Any]:
    winner = _parse_trial_id(legacy["trial"])
    return legacy | {
        "trial": winner,
        "members": [{"trial": winner, "weight": 1.0}],
        "scores": {metric: {"value": legacy["test"], "interval": legacy["test_interval"]}},
    }


def _convert_result(legacy: dict[str, Any]) -> dict[str, Any]:
    curve, error = legacy["validation_curve"], legacy["error"]
    return {
        "state": legacy["state"],
        "value": curve[-1] if legacy["state"] in ("complete", "pruned") else None,
        "curve": curve,
        "tie_break": legacy["validation_loss"],
        "seconds": legacy["seconds"],
        "work": legacy["flops"],
        "error": error,
        "retry": error is not None,
        "details": {key: legacy[key] for key in ("diagnosis", "train", "train_curve")},
    }


def _parse_study_key(name: str) -> StudyKey | None:
    match = re.fullmatch(STUDY_NAME_PATTERN, name)
    return StudyKey(match[1], int(match[2]), int(match[3] or 1)) if match else None


def _parse_trial_id(name: str) -> TrialId:
    study, _, number = name.rpartition(", trial ")
    if not (key := _parse_study_key(study)):
        raise ValueError(f"{name} is not a trial name")
    return TrialId(key, int(number))


def _list_expected_studies(legacy: dict[str, Any], records: dict[str, Any]) -> set[StudyKey]:
    """The studies that a finished run must have. The plan stored only its maximum values."""
    if EVALUATION not in records:
        return set()
    plan, winner = legacy["plan"], _parse_trial_id(records[EVALUATION]["trial"])
    keys = {winner.study, *(StudyKey(sampler, 1) for sampler in plan["samplers"])}
    reevaluation_keys = [key for key in records if key.startswith("new seeds: ")]
    return keys | {
        _parse_trial_id(key.removeprefix("new seeds: ")).study for key in reevaluation_keys
    }


def _find_studies(
    connection: sa.Connection, run_name: str, expected: set[StudyKey]
) -> dict[StudyKey, int]:
    """Find study ids by name. A single renamed study is matched to a single missing one."""
    study_ids, renamed_ids = {}, []
    with_trials = optuna_tables.read_first_attributes(connection, PARAMS_KEY)
    for study_id, name in connection.execute(sa.select(STUDIES.c.study_id, STUDIES.c.study_name)):
        owner, _, suffix = name.rpartition(": ")
        key = _parse_study_key(suffix)
        if key and owner == run_name:
            study_ids[key] = study_id
        elif not key and study_id in with_trials:
            renamed_ids.append(study_id)
    missing = expected - study_ids.keys()
    if len(missing) == len(renamed_ids) == 1:
        study_ids[missing.pop()] = renamed_ids[0]
    return study_ids


def _read_study(
    connection: sa.Connection,
    key: StudyKey,
    study_id: int | None,
    legacy: dict[str, Any],
    earlier_trial_count: int,
) -> StoredStudy:
    query = sa.select(STUDY_ATTRS.c.value_json).filter_by(study_id=study_id, key=STUDY_KEY)
    if text := connection.scalar(query):
        stored = json.loads(text)
        return StoredStudy(key, stored["parameters"], stored["refines"])
    # After a rename, a later round's ranges survive only in the trials' distributions.
    parameters = dict(legacy["parameters"])
    for name, text in _select_column_pair(
        connection, PARAMS.c.param_name, PARAMS.c.distribution_json, study_id
    ):
        if isinstance(parameters.get(name), dict):
            bounds = json.loads(text)["attributes"]
            parameters[name] = {part: bounds[part] for part in ("low", "high", "log")}
    return StoredStudy(key, parameters, earlier_trial_count if key.round > 1 else 0)


def _select_column_pair(
    connection: sa.Connection, first: Any, second: Any, study_id: int | None
) -> list[Any]:
    """Select the distinct values of two columns of a table, for the trials of one study."""
    trials = sa.select(TRIALS.c.trial_id).filter_by(study_id=study_id)
    query = sa.select(first, second).where(first.table.c.trial_id.in_(trials)).distinct()
    return [tuple(row) for row in connection.execute(query)]


def upgrade_format_2(contents: RunContents) -> None:
    records = contents.records
    studies = [records[key] for key in sorted(records) if key.startswith(STUDY_PREFIX)]
    if len(studies) > 1:  # new trials must not reuse the number of any stored trial
        for index, study in enumerate(studies, 1):
            study["first_number"] = index * MAX_TRIALS
    manifest = records[MANIFEST]
    problem, invocation = manifest["problem"], manifest["invocation"]
    if problem["kind"] == "command":
        problem["facts"]["name"] = redact_command(problem["facts"]["name"])
        problem["identity"] = redact_options(problem["identity"])
        invocation["options"] = redact_options(invocation["options"])
        for record in (manifest, *studies):
            record |= redact_options(record)
