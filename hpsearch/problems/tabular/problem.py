"""The network on a table as a `Problem`. This is the only tabular module that a worker imports."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from hpsearch.metrics import Metric
from hpsearch.nn.diagnosis import Diagnosis, diagnose
from hpsearch.nn.folds import Folds
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.training import FitResult, fit
from hpsearch.pruners.rules import Reports
from hpsearch.search.problem import Job, Outcome, ProblemSpec
from hpsearch.search.space import Params
from hpsearch.search.trial import Result, TrialState


@dataclass(frozen=True)
class TrainingDetails:
    """A trial's `Result.details`."""

    diagnosis: Diagnosis = Diagnosis.FAILED
    train: float | None = None  # the training rows' score in inference mode
    train_curve: list[float] = field(default_factory=list)

    @classmethod
    def from_result(cls, result: Result) -> TrainingDetails:
        return msgspec.convert(result.details, cls)


@dataclass(frozen=True)
class TableProblem:
    description: ProblemSpec
    folds: Folds
    metric_name: str
    metric: Metric
    epochs: int

    def evaluate(self, job: Job, checkpoint: Callable[[], None]) -> Outcome:
        def should_prune(curve: list[float]) -> bool:
            checkpoint()
            return job.pruning_rule.should_prune(Reports.from_mapping(dict(enumerate(curve))))

        result, fit_result = self.train(job.params, job.seed, should_prune)
        sign = self.description.direction.sign
        if (
            result.is_complete
            and job.min_score_key_for_arrays
            and result.get_score_key(sign) >= job.min_score_key_for_arrays
        ):
            return Outcome(result, fit_result.learner.predictor.get_state())
        return Outcome(result)

    def close(self) -> None:
        pass

    def parse_params(self, params: Params) -> tuple[Hyperparameters, int]:
        """Return the hyperparameters and the epoch count, which the linear baseline overrides."""
        values: Params = {"epochs": self.epochs} | params
        epochs = values.pop("epochs")
        return Hyperparameters(**values), epochs

    def train(
        self, params: Params, seed: tuple[int, ...], should_prune: Callable[[list[float]], bool]
    ) -> tuple[Result, FitResult]:
        """`should_prune` receives the validation curve after every epoch except the last."""
        start = time.perf_counter()
        hyperparameters, epochs = self.parse_params(params)
        fit_result = fit(
            self.folds,
            hyperparameters,
            epochs=epochs,
            metric=self.metric,
            seed=seed,
            should_stop=lambda progress: should_prune([s.score for s in progress.validation]),
        )
        return self._build_result(fit_result, start), fit_result

    def _build_result(self, fit_result: FitResult, start: float) -> Result:
        state = TrialState(fit_result.status)
        best_scores = None if state is TrialState.DIVERGED else fit_result.result
        training = TrainingDetails(
            diagnose(fit_result),
            fit_result.final_train_scores.score if state is TrialState.COMPLETE else None,
            [round(scores.score, 6) for scores in fit_result.train],
        )
        attributes = {
            "val_loss": best_scores and best_scores.loss,
            f"train_{self.metric_name}": training.train,
            "diagnosis": training.diagnosis.value,
        }
        learner = fit_result.learner
        products = (
            len(self.folds)
            * learner.epoch_rows
            * learner.predictor.architecture.count_multiplications()
        )
        return Result(
            state,
            values=(best_scores.score,) if best_scores else (),
            curve=[scores.score for scores in fit_result.validation],
            tie_break=best_scores.loss if best_scores else None,
            seconds=time.perf_counter() - start,
            work=6.0 * products * len(fit_result.validation),
            attributes={name: value for name, value in attributes.items() if value is not None},
            details=vars(training),
        )
