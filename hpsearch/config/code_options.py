"""The options of a search on user code: an objective or a command."""

import re
from dataclasses import dataclass
from typing import Any

from hpsearch._utils.options import Effect, declare_option
from hpsearch._utils.redaction import redact_command
from hpsearch._utils.validation import (
    Number,
    OneOf,
    validate_boolean,
    validate_string,
    validate_strings,
)
from hpsearch.exceptions import InputError

PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")  # ${name} is a shell variable
METRIC_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
SPLIT_PREFIX = r"(?:train|val|valid|eval|test|dev)?"
HIGHER_IS_BETTER = re.compile(
    SPLIT_PREFIX + r"(?:b?acc|accuracy|(?:roc|pr)?auc(?:pr|roc)?|auroc|aupr|auprc|f1|f2|fbeta"
    r"|fscore|fmeasure|r2|rsquared|rewards?|returns?|precision|recall|sensitivity|specificity"
    r"|m?ap|m?iou|dice|jaccard|ndcg|mrr|hitrate|bleu|sacrebleu|rouge(?:l|lsum)?|meteor|chrf|cider"
    r"|bertscore|psnr|ssim|mcc|matthews|kappa|pearsonr?|spearmanr?|corr|correlation|silhouette"
    r"|exactmatch|explainedvariance|top1|top5|(?:log)?likelihood|loglik|elbo|sharpe|profit"
    r"|fitness|throughput|winrate|success|cindex|concordance)"
)
LOWER_IS_BETTER = re.compile(
    SPLIT_PREFIX + r"(?:(?:m?log)?loss|errors?|err|cost|r?mse|mae|mape|nll|deviance|brier|regret"
    r"|perplexity|penalty|distance|latency|gap|drop|std)"
)
# In XGBoost's validation_1-auc, the 1 is the index of a data set.
NEGATION = re.compile(r"(?i)^-|(?<![a-z\d])(?<!validation_)(?:1|100) ?- ?(?=[a-z])")


def is_higher_better(metric: str) -> bool:
    """Infer it from the name: true for `val_acc` and `neg_log_loss`, not `dice_loss` or `1-auc`."""
    words = [word.lower() for word in METRIC_WORD.findall(metric.replace("²", "2"))]
    if "at" in words:  # accuracy_at_min_loss is an accuracy
        words = words[: words.index("at")]
    # Adjacent words are also joined, since f1, mAP and mIoU are split at case and digits.
    terms = {"".join(words[i : i + count]) for i in range(len(words)) for count in (1, 2, 3)}
    is_negated = bool(NEGATION.search(metric) or terms & {"neg", "negative", "minus"})
    if any(map(LOWER_IS_BETTER.fullmatch, terms)):
        return is_negated
    return any(map(HIGHER_IS_BETTER.fullmatch, terms)) and not is_negated


def _check_command(key: str, value: Any) -> str:
    if isinstance(value, list | tuple | dict | bytes):  # its repr may hold a secret
        raise InputError(f"{key} must be a string, not a {type(value).__name__}.")
    return validate_string(key, value)


def _check_objective(key: str, value: Any) -> Any:
    if callable(value):
        return value
    location, _, name = validate_string(key, value).rpartition(":")
    if not location or not name.isidentifier():
        redacted = redact_command(str(value))
        raise InputError(f'{key} must be FILE.py:NAME or MODULE:NAME, not "{redacted}".')
    return value


def _check_direction(key: str, value: Any) -> str:
    if isinstance(value, list | tuple) or "," in str(value):
        raise InputError(
            f"{key} takes one value, not {value!r}: multiple objectives are not supported."
        )
    return OneOf(("minimize", "maximize"))(key, value)


def _check_devices(key: str, value: Any) -> tuple[str, ...]:
    devices = tuple(
        device.strip() for part in validate_strings(key, value) for device in part.split(",")
    )
    if not devices or not all(devices):
        raise InputError(f"{key} must list devices, as in 0,1, not {value!r}.")
    return devices


@dataclass(frozen=True, kw_only=True)
class CodeOptions:
    # An objective is identified by its name and ranges; see problems/user_code/setup.py.
    objective: Any = declare_option(
        _check_objective,
        "FILE.py:NAME",
        "the Optuna objective to optimize",
        default=None,
        effect=Effect.DATA,
    )
    command: str | None = declare_option(
        _check_command,
        "COMMAND",
        "the training command, with ranges from a study file",
        default=None,
    )
    metric: str | None = declare_option(
        validate_string, "NAME", "the name of the score that the command prints", default=None
    )
    direction: str = declare_option(
        _check_direction, "DIRECTION", "minimize (the default) or maximize", default="minimize"
    )
    trial_timeout: float | None = declare_option(
        Number(0.001, 1e9),
        "SECONDS",
        "fail a trial that runs longer than this",
        default=None,
        effect=Effect.BUDGET,
    )
    gpus: tuple[str, ...] = declare_option(
        _check_devices,
        "0,1",
        "assign one of these CUDA devices to each worker",
        default=(),
        effect=Effect.BUDGET,
    )
    keep_scores: bool = declare_option(
        validate_boolean,
        "",
        "resume after a source change that leaves scores comparable",
        default=False,
        effect=Effect.NOTHING,
    )
    directory: str = "."  # the command's working directory
