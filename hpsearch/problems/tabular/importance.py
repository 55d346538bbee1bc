"""Permutation importance: the increase in loss when one column is shuffled.

It uses out-of-fold predictions on validation rows, so dropping a column because of it leaks no
information from the test rows.
"""

import numpy as np

from hpsearch.data.dataset import Dataset
from hpsearch.metrics import METRICS
from hpsearch.nn.folds import Folds
from hpsearch.problems.tabular.ensemble import Ensemble

SHUFFLED_CELLS = 20_000  # rows × columns, which bounds the time
MIN_ROWS, MAX_ROWS = 100, 2000
MAX_COLUMNS = 1000


def get_sample_size(dataset: Dataset) -> int:
    """Rows to sample per column. 0 for images, which are one column, and above `MAX_COLUMNS`."""
    features = dataset.schema.features
    if features[0].pixels or len(features) > MAX_COLUMNS:
        return 0
    return min(MAX_ROWS, max(MIN_ROWS, SHUFFLED_CELLS // len(features)))


def compute_permutation_importance(ensemble: Ensemble, dataset: Dataset) -> dict[str, float]:
    """The increase in log loss, or in RMSE in the target's units, in descending order."""
    folds, rng = dataset.folds, np.random.default_rng(0)
    if not (rows_per_fold := get_sample_size(dataset) // len(folds)):
        return {}
    rows, weights = _sample_rows(folds, rows_per_fold, rng)
    replacement_rows = np.concatenate(
        [rng.choice(indices, rows_per_fold) for indices in folds.validation]
    )
    x, y = folds.x[rows], folds.to_original_units(folds.y[rows])
    fold_rows = np.split(np.arange(len(rows)), len(folds))
    metric = METRICS["log_loss" if dataset.classes else "rmse"]

    def compute_loss() -> float:
        return metric.score(
            ensemble.postprocess(ensemble.predict_by_fold(x, fold_rows)), y, weights
        )

    base_loss, increases = compute_loss(), {}
    for feature, span in zip(dataset.schema.features, dataset.encoding.spans):
        x[:, span] = folds.x[replacement_rows, span]
        increases[feature.name] = compute_loss() - base_loss
        x[:, span] = folds.x[rows, span]
    return dict(sorted(increases.items(), key=lambda entry: -entry[1]))


def _sample_rows(
    folds: Folds, rows_per_fold: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return sampled row indices and their weights. Rare classes are oversampled and downweighted,
    because a uniform sample might contain almost none of their rows."""
    oversampling = np.ones(len(folds.y))
    if folds.outputs > 1:
        oversampling = np.bincount(folds.y)[folds.y] ** -0.5
    sampling_weights = oversampling if folds.weights is None else oversampling * folds.weights
    samples = []
    for indices in map(rng.permutation, folds.validation):
        cumulative = np.cumsum(sampling_weights[indices])
        samples.append(
            indices[
                cumulative.searchsorted(
                    (np.arange(rows_per_fold) + 0.5) / rows_per_fold * cumulative[-1]
                )
            ]
        )
    rows = np.concatenate(samples)
    return rows, 1 / oversampling[rows]
