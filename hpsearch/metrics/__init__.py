"""The metrics, each with its score, per-row loss, confidence interval and paired test."""

from hpsearch.metrics import classification, ranking, regression
from hpsearch.metrics.decision import Decision
from hpsearch.metrics.metric import Metric

__all__ = ["ALL_METRICS", "METRICS", "Decision", "Metric"]

METRICS: dict[str, Metric] = {  # valid search objectives
    "accuracy": classification.Accuracy(),
    "balanced_accuracy": classification.BalancedAccuracy(),
    "f1": classification.F1(),
    "roc_auc": ranking.RocAuc(),
    "average_precision": ranking.AveragePrecision(),
    "log_loss": classification.LogLoss(),
    "r2": regression.R2(),
    "rmse": regression.RMSE(),
    "mae": regression.MAE(),
    "rmsle": regression.RMSLE(),
}
# A degenerate model can maximize precision or recall alone, so they are only reported.
ALL_METRICS = METRICS | {"precision": classification.Precision(), "recall": classification.Recall()}
