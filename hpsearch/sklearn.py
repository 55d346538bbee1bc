"""The search as scikit-learn estimators."""

from importlib.util import find_spec
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from hpsearch._utils.text import format_list
from hpsearch.config.settings import make_settings
from hpsearch.data.read.table import make_column_names
from hpsearch.exceptions import InputError, create_missing_extra_error
from hpsearch.problems.tabular.records import TableFacts
from hpsearch.runner.transient_run import search_all_rows

if not find_spec("sklearn"):
    raise ImportError(create_missing_extra_error("hpsearch.sklearn", "sklearn"))

from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

# Options that the estimator sets itself, or that do not apply to it
RESERVED_OPTIONS = {"data", "target", "test", "task", "seed", "workers", "objective", "command"}
RESERVED_OPTIONS |= {"out", "storage", "dask", "report", "refine", "rows"}


class _TunedEstimator(BaseEstimator):
    _task: ClassVar[str]

    def __init__(
        self,
        *,
        trials: int | None = None,
        metric: str | None = None,
        timeout: float | None = None,
        options: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.trials, self.metric, self.timeout, self.options = trials, metric, timeout, options
        self.random_state, self.n_jobs = random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _run_search(self, X: Any, y: np.ndarray, sample_weight: Any, **overrides: Any) -> Self:
        options = dict(self.options or {}) | overrides
        if reserved := sorted(options.keys() & RESERVED_OPTIONS):
            raise InputError(
                f"{type(self).__name__} does not accept {format_list(reserved)} in options."
            )
        frame = self._to_frame(X, reset=True)
        check_consistent_length(frame, y, sample_weight)
        if not isinstance(X, pd.DataFrame):  # ID columns cannot be detected without names
            options.setdefault("keep", list(frame))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, dtype=float)
            if not weights.any():
                raise InputError(
                    "sample_weight is zero for every row; at least one weight must be nonzero."
                )
            options["weight"] = make_column_names([*map(str, frame), "sample_weight"])[-1]
            frame = frame.assign(**{options["weight"]: weights})
        seed = self.random_state
        estimator_options = {
            "data": (frame, y),
            "task": self._task,
            "trials": self.trials,
            "metric": self.metric,
            "timeout": self.timeout,
            "seed": seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31),
        }
        options |= {key: value for key, value in estimator_options.items() if value is not None}
        settings = make_settings(options.pop("study", None), options)
        self.model_, run = search_all_rows(settings, effective_n_jobs(self.n_jobs))
        best = run.rank_trials()[0]
        self.best_params_, self.best_score_ = run.get_all_params(best), best.result.value
        facts = TableFacts.from_run(run).data
        self.dropped_, self.notes_ = facts.dropped, facts.notes
        return self

    def _to_frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A DataFrame keeps its text and date columns. Any other input must be numeric."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X.reset_index(drop=True)
        else:
            X = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                ensure_all_finite="allow-nan",
                ensure_min_samples=2 if reset else 1,
            )
            frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
        default_names = [f"x{i}" for i in range(frame.shape[1])]
        return frame.set_axis(getattr(self, "feature_names_in_", default_names), axis=1)

    def _validate_rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._to_frame(X, reset=False)

    def _validate_targets(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)


class TunedClassifier(ClassifierMixin, _TunedEstimator):
    """A classifier whose `fit` searches on all rows and stores the ensemble as `model_`.

    Args:
        trials: the number of configurations to evaluate (default: as in `hpsearch.tune`)
        metric: the metric that ranks trials (default: log_loss)
        timeout: the approximate time limit of `fit`, in seconds (default: none)
        options: further arguments of `hpsearch.tune`, such as `parameters` or `positive`
        random_state: the seed of the folds, the sampler and the weights (default: 0)
        n_jobs: worker processes; -1 is one per core (default: run in the calling process)

    Raises:
        InputError: from `fit`, for invalid data or options
        HpsearchError: from `fit`, if no trial completes
    """

    _task = "classification"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = self._validate_targets(y, None)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        overrides = {}
        if (positive := (self.options or {}).get("positive")) is not None:
            if positive not in self.classes_.tolist():
                raise InputError(
                    f"positive must be one of {format_list(self.classes_)}, not {positive!r}."
                )
            overrides["positive"] = self.classes_.tolist().index(positive)
        return self._run_search(X, class_indices, sample_weight, **overrides)

    def predict(self, X: Any) -> np.ndarray:
        rows = self._validate_rows(X)
        return self.classes_[self.model_.predict(rows)]

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._validate_rows(X)
        return self.model_.predict_proba(rows)


class TunedRegressor(RegressorMixin, _TunedEstimator):
    """A regressor with the arguments and exceptions of `TunedClassifier` (default metric: r2)."""

    _task = "regression"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._run_search(X, self._validate_targets(y, float), sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        rows = self._validate_rows(X)
        return self.model_.predict(rows)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Predict bounds (rows, 2) with expected coverage `level` (default: 0.9)."""
        rows = self._validate_rows(X)
        return self.model_.predict_interval(rows, level)
