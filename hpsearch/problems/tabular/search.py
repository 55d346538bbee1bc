"""The tabular steps of a search: storing candidates, then selecting, saving and testing a model."""

import math
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hpsearch._utils import output_files
from hpsearch._utils.files import compute_checksum
from hpsearch.exceptions import HpsearchError
from hpsearch.nn.architecture import Architecture
from hpsearch.nn.folds import Folds
from hpsearch.nn.predictor import Predictor, State
from hpsearch.problems.tabular.candidates import Candidates
from hpsearch.problems.tabular.ensemble import (
    MAX_MEMBERS,
    MAX_SELECTION_ROWS,
    Member,
    build_ensemble,
    select_weights,
)
from hpsearch.problems.tabular.evaluation import evaluate_model
from hpsearch.problems.tabular.importance import compute_permutation_importance, get_sample_size
from hpsearch.problems.tabular.model import Model
from hpsearch.problems.tabular.parameters import resolve_space
from hpsearch.problems.tabular.prediction_table import write_test_predictions
from hpsearch.problems.tabular.records import Evaluation, MemberWeight
from hpsearch.problems.tabular.setup import TableSetup
from hpsearch.search.pool import Pool, get_outcome
from hpsearch.search.problem import MIN_SCORE_KEY, Job, Outcome
from hpsearch.search.space import Params, Space
from hpsearch.search.trial import Trial, TrialId, derive_trial_seed
from hpsearch.storage.run_store import RunStore

LINEAR_WEIGHT_DECAYS = (1e-5, 1e-3, 1e-1)
LINEAR_EPOCHS, MIN_LINEAR_STEPS, MAX_LINEAR_STEPS = 5, 400, 3000


class ModelSelection(NamedTuple):
    members: dict[TrialId | None, Member]  # by descending weight
    winner: Member  # the best trial
    linear: Member | None


class TableSearch:
    def __init__(
        self, setup: TableSetup, store: RunStore, pool: Pool, output_directory: Path
    ) -> None:
        self.dataset, self.problem, self.ensemble = setup.dataset, setup.problem, setup.ensemble
        self.store, self.run, self.pool = store, store.run, pool
        self.output_directory = output_directory
        self.artifact_store = Candidates(self.run, output_directory, ensemble=self.ensemble)

    @property
    def is_winner_final(self) -> bool:
        return not self.ensemble

    def check_space(self, space: Space) -> None:
        resolve_space(space, self.dataset.folds, explicit_epochs=True)

    def estimate_finalize_seconds(self, best: Trial) -> float:
        """The linear models take about a fifth of a trial. The rest is inference, estimated from
        the throughput of the best trial."""
        data, folds = self.dataset, self.dataset.folds
        candidate_count = len(self.artifact_store.get_ranked_trials())
        member_count = min(MAX_MEMBERS, candidate_count + 1) if self.ensemble else 1
        row_count = member_count * (
            len(folds.validation_rows) + get_sample_size(data) * len(data.schema.features)
        )
        row_count += (member_count + 1) * len(folds) * len(data.test_y)
        row_count += candidate_count * min(
            len(folds.validation_rows), MAX_SELECTION_ROWS * len(folds)
        )
        hyperparameters, _ = self.problem.parse_params(self.run.get_all_params(best))
        work = (
            2
            * row_count
            * Architecture(hyperparameters, folds.layout, folds.outputs).count_multiplications()
        )
        return best.result.seconds * (0.2 + work / (best.result.work or math.inf))

    def finalize_run(self) -> None:
        """Select, save and test the model, unless the stored evaluation is current."""
        trials = self.artifact_store.get_ranked_trials()
        model_file = self.output_directory / output_files.MODEL
        candidate_ids = [trial.id for trial in trials] if self.ensemble else []
        stored = Evaluation.from_run(self.run)
        expected = (trials[0].id, candidate_ids, compute_checksum(model_file))
        if stored and (stored.trial, stored.candidates, stored.model) == expected:
            return
        data, folds = self.dataset, self.dataset.folds
        members, winner, linear = self.select_model()
        ensemble = build_ensemble(list(members.values()), folds)
        out_of_fold = ensemble.predict_out_of_fold(folds)
        model = Model.from_ensemble(ensemble, out_of_fold, data)

        output_files.remove_model_reports(self.output_directory)
        model.save(model_file)
        model_checksum, test_outputs = (
            compute_checksum(model_file),
            model.compute_outputs(data.test_values),
        )
        assert model_checksum
        path = self.output_directory / output_files.TEST_PREDICTIONS
        write_test_predictions(path, test_outputs, data, model.get_decision())
        evaluation = replace(
            evaluate_model(
                model,
                test_outputs,
                data,
                winner=winner,
                linear=linear,
                trial=expected[0],
                checksum=model_checksum,
            ),
            members=[MemberWeight(trial_id, member.weight) for trial_id, member in members.items()],
            candidates=candidate_ids,
            out_of_fold=folds.compute_scores(
                out_of_fold, folds.validation_rows, self.problem.metric
            ).score,
            importance=compute_permutation_importance(ensemble, data),
        )
        self.store.save_evaluation(evaluation)
        if not self.ensemble:  # the model file has the winner's weights
            self.artifact_store.delete_files()

    def select_model(self) -> ModelSelection:
        trials, seed = self.artifact_store.get_ranked_trials(), (self.run.manifest.search.seed,)
        linear_jobs = [
            (params, self._submit_job(params, seed))
            for params in build_linear_configs(self.dataset.folds)
        ]
        self._retrain_missing(trials)
        winner, linear = self._load_member(trials[0]), self._select_linear_member(linear_jobs)
        if not self.ensemble:
            return ModelSelection({trials[0].id: winner}, winner, linear)
        return ModelSelection(self._select_members(trials, linear), winner, linear)

    def _select_members(
        self, trials: list[Trial], linear: Member | None
    ) -> dict[TrialId | None, Member]:
        """By descending weight. The key None is the linear model."""

        def get_member(trial: Trial | None) -> Member:
            member = self._load_member(trial) if trial else linear
            assert member
            return member

        candidates = [*trials, None] if linear else trials
        weights = select_weights(
            (get_member(trial).predictor for trial in candidates), self.dataset.folds
        )
        ranked = sorted(zip(weights.tolist(), candidates), key=lambda pair: -pair[0])
        return {
            trial.id if trial else None: replace(get_member(trial), weight=weight)
            for weight, trial in ranked
            if weight
        }

    def _retrain_missing(self, trials: list[Trial]) -> None:
        """Training is deterministic, so missing weight files can be reproduced."""
        seed = self.run.manifest.search.seed
        jobs = [
            (
                trial,
                self._submit_job(self.run.get_all_params(trial), derive_trial_seed(seed, trial.id)),
            )
            for trial in trials
            if self.artifact_store.load_weights(trial) is None
        ]
        for trial, future in jobs:
            if state := get_outcome(future).arrays:
                self.artifact_store.save_weights(trial, state)

    def _load_member(self, trial: Trial) -> Member:
        if (state := self.artifact_store.load_weights(trial)) is None:
            raise HpsearchError(f"Failed to retrain trial {trial.id}, whose weights are missing.")
        return self._build_member(self.run.get_all_params(trial), state)

    def _select_linear_member(self, jobs: list[tuple[Params, Future[Outcome]]]) -> Member | None:
        """The one with the best validation result."""
        outcomes = [(params, get_outcome(future)) for params, future in jobs]
        trained = [(params, outcome) for params, outcome in outcomes if outcome.arrays]
        if not trained:
            return None
        params, outcome = max(
            trained, key=lambda entry: entry[1].result.get_score_key(self.run.sign)
        )
        return self._build_member(params, outcome.arrays)

    def _submit_job(self, params: Params, seed: tuple[int, ...]) -> Future[Outcome]:
        return self.pool.submit(
            Job(params=params, seed=seed, min_score_key_for_arrays=MIN_SCORE_KEY)
        )

    def _build_member(self, params: Params, state: State) -> Member:
        (hyperparameters, epochs), folds = self.problem.parse_params(params), self.dataset.folds
        architecture = Architecture(hyperparameters, folds.layout, folds.outputs, len(folds))
        return Member(self.dataset.encoding, Predictor.from_state(architecture, state), epochs)


def build_linear_configs(folds: Folds) -> list[Params]:
    """Logistic or least-squares regression: the same network with no hidden layer."""
    batch_size = min(512, max(128, folds.n_train // 16))
    shared = {
        "lr": min(0.1, 0.5 / math.sqrt(folds.x.shape[1])),
        "depth": 0,
        "batch_size": batch_size,
        "steps": min(
            MAX_LINEAR_STEPS, max(MIN_LINEAR_STEPS, LINEAR_EPOCHS * folds.n_train // batch_size)
        ),
        "epochs": 1,
        "zero_output": True,
        "category_size": min(8, folds.outputs),
        "category_rate": 1.0,
        "optimizer": "adam",
        "schedule": "warm_cosine",
    }
    return [shared | {"weight_decay": decay} for decay in LINEAR_WEIGHT_DECAYS]
