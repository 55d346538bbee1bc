"""Fits a `Feature` to its whole column: missing-value sentinels and distinct label spellings."""

import re
from dataclasses import replace

import numpy as np

from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.feature import Feature, parse_feature, parse_texts
from hpsearch.data.infer.outliers import find_placeholder_dates, find_sentinels
from hpsearch.data.read.cell_parsing import format_exact_number, normalize_text, to_label_key
from hpsearch.data.read.columns import Labels, Values
from hpsearch.data.read.table import Table


def fit_input_feature(
    feature: Feature, table: Table, decimal: str, options: DataOptions
) -> tuple[Values, Feature]:
    """Like `fit_feature`, but also detect sentinels such as -999 and treat them as missing."""
    values, feature = fit_feature(feature, table, decimal, options)
    if isinstance(values, Labels) or feature.kind == "pixels":
        return values, feature
    find_missing = find_placeholder_dates if feature.kind == "date" else find_sentinels
    if sentinels := find_missing(values, parse_option_values(options.not_missing, feature)):
        values = np.where(np.isin(values, sentinels), np.nan, values)
        feature = replace(feature, missing_values=(*feature.missing_values, *sentinels))
    return values, feature


def fit_feature(
    feature: Feature, table: Table, decimal: str, options: DataOptions
) -> tuple[Values, Feature]:
    """Return the column's values, and the feature that parses other rows in the same way."""
    read_options = options.to_read_options()
    feature = replace(
        feature,
        missing_values=parse_option_values(options.missing, feature),
        missing_keys=options.get_missing_keys(),
        literal_keys=tuple(
            normalize_text(text) for text in options.not_missing if not to_label_key(text)
        ),
    )
    values, feature = parse_feature(feature, table, decimal, read_options)
    if isinstance(values, Labels) and (distinct := _find_zero_padded_labels(values)):
        feature = replace(feature, literal_keys=(*feature.literal_keys, *distinct))
        values, feature = parse_feature(feature, table, decimal, read_options)
    return values, feature


def parse_option_values(texts: tuple[str, ...], feature: Feature) -> tuple[float, ...]:
    """Parse --missing or --not-missing values as numbers or days of this column."""
    if not texts or feature.kind not in ("number", "date"):
        return ()
    values = np.concatenate([parse_texts([text], feature) for text in texts])
    values = values[~np.isnan(values)]
    fractions = values[(values % 1 != 0) & (feature.kind == "number")]
    return tuple(dict.fromkeys([*values.tolist(), *fractions.astype(np.float32).tolist()]))


def format_option_value(value: float) -> str:
    """Return the shortest text that `parse_option_values` maps to `value`, allowing for float32."""
    is_float32 = not value.is_integer() and float(np.float32(value)) == value
    return str(np.float32(value)) if is_float32 else format_exact_number(value)


def _find_zero_padded_labels(labels: Labels) -> list[str]:
    """Find labels such as 1.10 in a column that also has 1.1, where the two must be distinct."""
    result = []
    for spellings in labels.merged_spellings:
        keys = [normalize_text(spelling) for spelling in spellings]
        padded = [key for key in keys if re.fullmatch(r"[-+]?\d+[.,]\d*[1-9]0+", key)]
        if len(padded) < len(keys):
            result += padded
    return sorted(result)
