"""Formatting of scores, parameters and labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from hpsearch._utils.text import format_list
from hpsearch.samplers import SAMPLERS
from hpsearch.search.space import Dimension, Params
from hpsearch.search.trial import Trial


def format_score(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return "–"
    magnitude = abs(value)
    if 0.01 <= magnitude < 10 or not magnitude or (signed and 0.001 <= magnitude < 0.01):
        format_spec = ".3f"
    elif 10 <= magnitude < 1e9:
        format_spec = ".2f" if magnitude < 100 else ".1f" if magnitude < 1000 else ",.0f"
    else:
        format_spec = ".3g"
    return format(value, "+" * signed + format_spec)


def format_parameter(name: str, value: Any) -> str:
    if isinstance(value, float):
        if name in ("lr", "weight_decay"):
            return f"{value:.1e}"
        return str(value) if value in (0, 1) else f"{value:.3g}"  # 1.0 may mean all, and 1 one
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_configuration(
    params: Params, *, keep_underscores: bool = False, max_count: int | None = None
) -> str:
    """`keep_underscores` is for names defined in user code."""
    words = [
        f"{name if keep_underscores else name.replace('_', ' ')} {format_parameter(name, value)}"
        for name, value in params.items()
    ]
    return format_list(words, max_count or len(words)) or "all fixed"


def format_dimension(dimension: Dimension) -> str:
    if isinstance(dimension, tuple):
        return ", ".join(format_parameter("", choice) for choice in dimension)
    steps = f" in steps of {dimension.step:g}" if dimension.step else ""
    return f"{dimension.low:g} to {dimension.high:g}{steps}" + (
        ", log scale" if dimension.log else ""
    )


def format_cell(value: Any) -> str:
    if isinstance(value, float) and value not in (0, 1):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return "" if value is None else format_parameter("", value)


def get_group_name(trial: Trial) -> str:
    return "refined" if trial.study.round > 1 else SAMPLERS[trial.study.sampler].display_name


def truncate_label(label: object, max_length: int) -> str:
    """Truncate in the middle, since names often differ only at one end."""
    text = "".join(character for character in str(label) if character.isprintable())
    head = (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:head]}…{text[head + 1 - max_length :]}"


def truncate_labels(labels: Sequence[object], max_length: int) -> list[str]:
    """Truncate to distinct labels: drop the common leading words, and number any duplicates."""
    texts = [str(label) for label in labels]
    if len(texts) > 1 and max(map(len, texts)) > max_length:
        words = zip(*(text.split(" ")[:-1] for text in texts))
        common = takewhile(lambda column: len(set(column)) == 1, words)
        prefix_length = len(" ".join(column[0] for column in common))
        texts = [f"…{text[prefix_length:]}" if prefix_length else text for text in texts]
    truncated = [truncate_label(text, max_length) for text in texts]
    counts = Counter(truncated)
    return [text if counts[text] == 1 else f"{text} [{i}]" for i, text in enumerate(truncated, 1)]
