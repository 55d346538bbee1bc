"""The only object that modifies a run, in memory and in its database together."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import sqlalchemy as sa

from hpsearch.config.search_options import MAX_TRIALS
from hpsearch.search.manifest import Manifest
from hpsearch.search.records import Study
from hpsearch.search.space import Params
from hpsearch.search.trial import StudyKey, Trial, TrialId, TrialState
from hpsearch.storage import json_records, migrations
from hpsearch.storage.database import RETRY_TIMEOUT_SECONDS, Database
from hpsearch.storage.json_records import RunContents, StoredReevaluation, StoredStudy, StoredTrial
from hpsearch.storage.loading import LoadedRun
from hpsearch.storage.optuna_tables import TableWriter
from hpsearch.storage.schema import RECORDS

CLEANUP_TIMEOUT_SECONDS = 0.3  # long enough to reconnect, short enough not to delay Ctrl-C


class RunStore:
    """Started and finished trials are buffered until the next `commit`."""

    def __init__(
        self, database: Database, name: str, loaded: LoadedRun, manifest: Manifest
    ) -> None:
        """Take ownership of a loaded or empty run, and store the current `manifest`."""
        self.database, self.name, self.run = database, name, loaded.run
        self.study_ids, self.trial_ids = loaded.study_ids, loaded.trial_ids
        self.started: list[TrialId] = []
        self.finished: list[Trial] = []
        self.best_trials: dict[StudyKey, Trial] = {}
        self.run.manifest = manifest

        def write(writer: TableWriter) -> None:
            if loaded.migrated:
                self._write_migrated(writer, loaded.migrated)
            writer.save_record(json_records.MANIFEST, manifest)

        self._write(write)
        for key, study in self.run.studies.items():
            for best in self.run.rank_trials(study.finished.values())[:1]:
                self.best_trials[key] = best

    def open_study(self, study: Study) -> Study:
        """Return the run's study with `study.key`. A new one is stored with its first trial."""
        if study.key not in self.run.studies:
            ends = (other.first_number + MAX_TRIALS for other in self.run.studies.values())
            self.run.studies[study.key] = replace(study, first_number=max(ends, default=0))
        return self.run.studies[study.key]

    def start_trial(self, trial_id: TrialId, params: Params) -> None:
        study = self.run.studies[trial_id.study]
        study.proposed[trial_id.number] = params
        study.finished.pop(trial_id.number, None)  # a failed trial that is retried
        self.started.append(trial_id)

    def finish_trial(self, trial: Trial) -> None:
        self.run.studies[trial.study].finished[trial.number] = trial
        self.finished.append(trial)

    def commit(self) -> None:
        if not self.started and not self.finished:
            return
        study_ids, trial_ids, best_trials = self._write(self._write_trials)
        self.study_ids |= study_ids
        self.trial_ids |= trial_ids
        self.best_trials |= best_trials
        self.started, self.finished = [], []

    def mark_trials_waiting(self) -> None:
        """Change this run's RUNNING trials to WAITING. Call when no worker is running them."""
        self._write(TableWriter.mark_trials_waiting, CLEANUP_TIMEOUT_SECONDS)

    def reopen_trials(self, *states: TrialState) -> None:
        """Mark the trials in `states` for retry. Each is overwritten when it restarts."""
        for trial in self.run.list_trials():
            if trial.result.state in states:
                reopened = replace(trial, result=replace(trial.result, retry=True))
                self.run.studies[trial.study].finished[trial.number] = reopened

    def save_study_size(self, study: Study, size: int) -> None:
        record = StoredStudy.from_study(replace(study, size=size))
        self._write(lambda writer: writer.save_record(record.record_key, record))
        study.size = size

    def save_reevaluation(self, trial_id: TrialId, scores: list[float]) -> None:
        record = StoredReevaluation(trial_id, scores)
        self._write(lambda writer: writer.save_record(record.record_key, record))
        self.run.new_seeds[trial_id] = scores

    def save_evaluation(self, evaluation: Any) -> None:
        self._write(lambda writer: writer.save_record(json_records.EVALUATION, evaluation))
        self.run.evaluation = msgspec.to_builtins(evaluation)

    def _write[T](
        self, operation: Callable[[TableWriter], T], timeout: float = RETRY_TIMEOUT_SECONDS
    ) -> T:
        """Run one transaction. It may be retried, so `operation` must not modify `self`."""

        def write_and_flush(connection: sa.Connection) -> T:
            writer = TableWriter(connection, self.name)
            result = operation(writer)
            writer.flush()
            return result

        return self.database.run_transaction(write_and_flush, timeout)

    def _write_trials(
        self, writer: TableWriter
    ) -> tuple[dict[StudyKey, int], dict[TrialId, int], dict[StudyKey, Trial]]:
        """Return the row ids of new studies and trials, and the updated best trials."""
        study_ids: dict[StudyKey, int] = {}
        trial_ids: dict[TrialId, int] = {}
        best_trials: dict[StudyKey, Trial] = {}
        for trial_id in self.started:
            key, study = trial_id.study, self.run.studies[trial_id.study]
            if trial_id in self.trial_ids:
                writer.restart_trial(self.trial_ids[trial_id])
                continue
            if key not in self.study_ids and key not in study_ids:
                study_ids[key] = self._add_study(writer, study)
            stored_trial = StoredTrial(self.name, trial_id, study.proposed[trial_id.number])
            study_id = study_ids[key] if key in study_ids else self.study_ids[key]
            space = None if self.run.manifest.problem.open_space else study.space
            trial_ids[trial_id] = writer.add_trial(study_id, stored_trial, space)
        for trial in self.finished:
            writer.finish_trial(self.trial_ids[trial.id], trial.result)
            best = best_trials.get(trial.study) or self.best_trials.get(trial.study)
            if trial.result.is_rankable:
                best_trials[trial.study] = self._break_tie(writer, best or trial, trial)
        return study_ids, trial_ids, best_trials

    def _add_study(self, writer: TableWriter, study: Study) -> int:
        record = StoredStudy.from_study(study)
        writer.save_record(record.record_key, record)
        return writer.add_study(f"{self.name}: {study.key}", self.run.manifest.problem)

    def _break_tie(self, writer: TableWriter, best: Trial, trial: Trial) -> Trial:
        """Return the better trial.

        Optuna has no tie-break, so in its tables the loser of a tie gets the next worse
        floating-point number.
        """
        winner, loser = self.run.rank_trials([best, trial])
        if winner is not loser and winner.result.score == loser.result.score:
            next_worse = math.nextafter(loser.result.score, -self.run.sign * math.inf)
            writer.set_value(self.trial_ids[loser.id], next_worse)
        return winner

    def _write_migrated(self, writer: TableWriter, contents: RunContents) -> None:
        writer.connection.execute(RECORDS.delete().filter_by(run=self.name))
        for key in contents.records.keys() - {json_records.MANIFEST}:
            writer.save_record(key, contents.records[key])
        writer.replace_attributes(contents.trials, migrations.PARAMS_KEY)
        for study in self.run.studies.values():
            ranked = self.run.rank_trials(study.finished.values())
            for trial in ranked[1:]:
                self._break_tie(writer, ranked[0], trial)
