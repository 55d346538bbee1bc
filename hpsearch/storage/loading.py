"""Loading a run from a database, independently of its studies' current names."""

from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from hpsearch.exceptions import InputError
from hpsearch.search.manifest import FORMAT, Manifest
from hpsearch.search.records import Run, Study
from hpsearch.search.space import Space
from hpsearch.search.trial import StudyKey, Trial, TrialId
from hpsearch.storage import json_records, migrations, optuna_tables
from hpsearch.storage.database import Database
from hpsearch.storage.json_records import RunContents, StoredReevaluation, StoredStudy, StoredTrial
from hpsearch.storage.schema import RECORDS


@dataclass
class LoadedRun:
    """A run, and the ids of its rows in Optuna's tables."""

    run: Run
    study_ids: dict[StudyKey, int] = field(default_factory=dict)
    trial_ids: dict[TrialId, int] = field(default_factory=dict)
    migrated: RunContents | None = None  # the records to write back, if the format was older


def list_run_names(database: Database) -> list[str]:
    query = sa.select(RECORDS.c.run).filter_by(key=json_records.MANIFEST).order_by(RECORDS.c.run)
    return database.run_transaction(lambda connection: list(connection.scalars(query)))


def load_run(database: Database, name: str) -> LoadedRun | None:
    try:
        return database.run_transaction(
            lambda connection: _read_run(connection, name, database.label)
        )
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, msgspec.ValidationError) as error:
        raise database.create_corruption_error(f"a record is unreadable: {error}") from None


def _read_run(connection: sa.Connection, name: str, label: str) -> LoadedRun | None:
    records = optuna_tables.read_records(connection, name)
    if json_records.MANIFEST not in records:
        return None
    stored_format = records[json_records.MANIFEST]["format"]
    if stored_format > FORMAT:
        raise InputError(f"{label} has the newer format {stored_format}; upgrade hpsearch.")
    read = migrations.read_format_1 if stored_format == 1 else _read_contents
    contents = read(connection, name, records)
    if stored_format < 3:
        migrations.upgrade_format_2(contents)
    loaded = _decode_contents(contents)
    if stored_format < FORMAT:
        loaded.migrated = contents
    if missing := sorted(loaded.run.studies.keys() - loaded.study_ids.keys()):
        raise InputError(
            f'The study "{name}: {missing[0]}" is missing from {label}. No result file was '
            "modified. Restore the study under that name, or search again with another --out."
        )
    return loaded


def _read_contents(connection: sa.Connection, name: str, records: dict[str, object]) -> RunContents:
    """Find studies by their trials' run name. Of a study and its copies, use the oldest."""
    contents, seen_studies = RunContents(records), set()
    for study_id, first_trial in optuna_tables.read_first_attributes(
        connection, json_records.TRIAL_KEY
    ).items():
        trial = msgspec.convert(first_trial, StoredTrial)
        if trial.run == name and trial.id.study not in seen_studies:
            seen_studies.add(trial.id.study)
            rows = optuna_tables.read_trials(connection, study_id, json_records.TRIAL_KEY)
            contents.trials += [row for row in rows if _is_same_study(row.trial, first_trial)]
    # A concurrent search may have added a study since `records` was read.
    contents.records = records | {
        key: record
        for key, record in optuna_tables.read_records(connection, name).items()
        if key.startswith(json_records.STUDY_PREFIX) and StudyKey(*record["key"]) in seen_studies
    }
    return contents


def _is_same_study(trial: dict[str, list[object]], other: dict[str, list[object]]) -> bool:
    return (trial["run"], trial["id"][0]) == (other["run"], other["id"][0])


def _decode_contents(contents: RunContents) -> LoadedRun:
    manifest = msgspec.convert(contents.records[json_records.MANIFEST], Manifest)
    run = Run(manifest, evaluation=contents.records.get(json_records.EVALUATION))
    for key, record in contents.records.items():
        if key.startswith(json_records.STUDY_PREFIX):
            study = msgspec.convert(record, StoredStudy)
            space = Space.from_table(study.parameters)
            run.studies[study.key] = Study(
                study.key, space, study.refines, study.size, study.first_number
            )
        elif key.startswith(json_records.REEVALUATION_PREFIX):
            reevaluation = msgspec.convert(record, StoredReevaluation)
            run.new_seeds[reevaluation.trial] = reevaluation.scores
    loaded = LoadedRun(run)
    for row in contents.trials:
        trial = msgspec.convert(row.trial, StoredTrial)
        if trial.id in loaded.trial_ids:
            continue  # a copy that was added through Optuna
        study_key, number = trial.id
        loaded.study_ids[study_key], loaded.trial_ids[trial.id] = row.study_id, row.trial_id
        run.studies[study_key].proposed[number] = trial.params
        if row.result:
            result = json_records.decode_result(row.result)
            run.studies[study_key].finished[number] = Trial.from_result(
                trial.id, trial.params, result
            )
    return loaded
