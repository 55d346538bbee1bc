"""Encodes parsed columns as network inputs. No encoder uses the target."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hpsearch.data.infer.feature import Feature
from hpsearch.data.read.columns import Labels, Values
from hpsearch.data.threads import map_in_threads
from hpsearch.nn.embeddings import InputLayout, InputRole, InputSpec

PLAIN, NUMBER = InputSpec(InputRole.PLAIN), InputSpec(InputRole.NUMBER)
MAX_ONE_HOT_LABELS = 8  # a column with more labels is encoded as an embedding index


@dataclass(frozen=True)
class NumberEncoder:
    """z = (x − centre)/scale, bounded so that one outlier cannot dominate the other inputs.

    A missing value is 0, with an indicator input if the search rows had any. If nearly all rows
    share a few hundred values, such as tariffs or codes, the value's index is an input too.
    """

    centre: float
    scale: float
    flags_missing: bool
    binary: bool
    recurring: list[float]
    smooth: bool = True  # z/√(1 + (z/3)²), or else z clipped to ±10

    MIN_RECURRENCES, MAX_RECURRING_VALUES, MIN_RECURRING_FRACTION = 5, 300, 0.9

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        present = values[~np.isnan(values)]
        if not len(present):
            return cls(0.0, 1.0, False, True, [])
        low, centre, high = np.quantile(present, [0.25, 0.5, 0.75])
        distinct, counts = np.unique(present, return_counts=True)
        scale = high - low
        if not scale and len(distinct) > 1:  # zero IQR: use the rows that differ from the median
            scale = np.quantile(np.abs(present[present != centre] - centre), 0.75, method="lower")
        recurs = counts >= cls.MIN_RECURRENCES
        covered = counts[recurs].sum() >= cls.MIN_RECURRING_FRACTION * len(present)
        use_codes = covered and MAX_ONE_HOT_LABELS < recurs.sum() <= cls.MAX_RECURRING_VALUES
        return cls(
            float(centre),
            float(scale) or 1.0,
            flags_missing=len(present) < len(values),
            binary=len(distinct) <= 2,
            recurring=distinct[recurs].tolist() if use_codes else [],
        )

    @cached_property
    def inputs(self) -> list[InputSpec]:
        inputs = [PLAIN if self.binary else NUMBER]
        if self.flags_missing:
            inputs.append(PLAIN)
        if self.recurring:
            inputs.append(InputSpec(InputRole.VALUE, len(self.recurring) + 1))
        return inputs

    def encode_into(self, values: np.ndarray, out: np.ndarray) -> None:
        z = (values - self.centre) / self.scale
        missing = np.isnan(z)
        z[missing] = 0
        out[:, 0] = 3 * z / np.hypot(3, z) if self.smooth else z.clip(-10, 10)
        if self.flags_missing:
            out[:, 1] = missing
        if self.recurring:
            indices = self._recurring.searchsorted(values)
            out[:, -1] = (indices + 1) * (self._recurring.take(indices, mode="clip") == values)

    @cached_property
    def _recurring(self) -> np.ndarray:
        return np.array(self.recurring)


@dataclass(frozen=True)
class CategoryEncoder:
    """One-hot or integer encoding. An unknown label is encoded as all zeros, or as code 0."""

    keys: list[str]
    one_hot: bool

    @classmethod
    def fit(cls, values: Labels) -> Self:
        counts = values.count_rows()
        one_hot = bool(np.count_nonzero(counts) <= MAX_ONE_HOT_LABELS)
        # An embedding for a label that occurs once could only memorize that row.
        kept = np.flatnonzero(counts >= (1 if one_hot else 2))
        return cls([values.keys[code] for code in kept], one_hot)

    @cached_property
    def inputs(self) -> list[InputSpec]:
        if self.one_hot:
            return [PLAIN] * len(self.keys)
        return [InputSpec(InputRole.CATEGORY, len(self.keys) + 1)]

    def encode_into(self, values: Labels, out: np.ndarray) -> None:
        present = values.count_rows().nonzero()[0]
        code_map = np.zeros(len(values.keys), np.intp)
        code_map[present] = [
            self._code_by_key.get(values.keys[code], 0) for code in present.tolist()
        ]
        codes = code_map[values.codes]
        if self.one_hot:
            out.T[:] = codes == np.arange(1, len(self.keys) + 1)[:, None]
        else:
            out[:, 0] = codes

    @cached_property
    def _code_by_key(self) -> dict[str, int]:
        return {key: code for code, key in enumerate(self.keys, 1)}


@dataclass(frozen=True)
class DateEncoder:
    """A linear trend, plus each cycle that the search rows cover: week, day and year."""

    first: float
    last: float
    weekdays: bool
    periods: list[float]

    @classmethod
    def fit(cls, days: np.ndarray) -> Self:
        days = days[~np.isnan(days)]
        if not len(days):
            return cls(0.0, 0.0, False, [])
        # Outliers such as 1900-01-01 would flatten the trend.
        low, high = np.quantile(days, [0.05, 0.95], method="nearest")
        if margin := 2 * (high - low):
            days = days[(days >= low - margin) & (days <= high + margin)]
        span = np.ptp(days)
        periods = [1.0] if np.ptp(days % 1) else []
        if span >= 300:
            periods.append(365.2425)
        return cls(float(days.min()), float(days.max()), bool(span >= 14), periods)

    @cached_property
    def inputs(self) -> list[InputSpec]:
        return [NUMBER] + [PLAIN] * (2 * len(self.periods) + (7 if self.weekdays else 0))

    def encode_into(self, days: np.ndarray, out: np.ndarray) -> None:
        missing = np.isnan(days)
        days = np.where(missing, 0, days)
        # Clip the trend to the range of the search rows, because networks extrapolate poorly.
        out[:, 0] = 2 * ((days - self.first) / (self.last - self.first or 1)).clip(0, 1) - 1
        for i, period in enumerate(self.periods):
            angle = (days % period * (2 * np.pi / period)).astype(np.float32)
            out[:, 1 + 2 * i], out[:, 2 + 2 * i] = np.sin(angle), np.cos(angle)
        if self.weekdays:
            out[np.arange(len(days)), np.floor(days).astype(int) % 7 - 7] = 1
        out[missing] = 0


@dataclass(frozen=True)
class PixelEncoder:
    width: int

    @classmethod
    def fit(cls, pixels: np.ndarray) -> Self:
        return cls(pixels.shape[1])

    @cached_property
    def inputs(self) -> list[InputSpec]:
        return [PLAIN] * self.width

    def encode_into(self, pixels: np.ndarray, out: np.ndarray) -> None:
        np.divide(pixels, np.float32(255), out=out)


MAX_FIT_ROWS = 100_000
CHUNK_CELLS = 1 << 19

ENCODERS: dict[str, Any] = {
    "number": NumberEncoder,
    "category": CategoryEncoder,
    "date": DateEncoder,
    "pixels": PixelEncoder,
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """One encoder per feature. Their inputs are concatenated in feature order."""

    encoders: list[Any]

    @classmethod
    def fit(cls, features: Sequence[Feature], values: Sequence[Values], rows: np.ndarray) -> Self:
        """Fit on `rows`, sampled if large. Categories use all rows, so no rare label is missed."""
        sample = rows
        if len(rows) > MAX_FIT_ROWS:
            sample = np.sort(np.random.default_rng(0).choice(rows, MAX_FIT_ROWS, replace=False))
        return cls(
            [
                ENCODERS[feature.kind].fit(column[rows if feature.kind == "category" else sample])
                for feature, column in zip(features, values)
            ]
        )

    @cached_property
    def layout(self) -> InputLayout:
        return InputLayout(
            [input_spec for encoder in self.encoders for input_spec in encoder.inputs]
        )

    @property
    def width(self) -> int:
        return len(self.layout.inputs)

    @cached_property
    def spans(self) -> list[slice]:
        """The slice of input columns for each feature."""
        ends = np.cumsum([len(encoder.inputs) for encoder in self.encoders]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends)]

    def encode(self, values: Sequence[Values], rows: np.ndarray) -> np.ndarray:
        """Return a float32 array of shape (len(rows), width), filled in cache-sized chunks."""
        width = self.width
        x = np.empty((len(rows), width), np.float32)
        chunk_rows = max(1024, CHUNK_CELLS // width)
        order: Any = "C" if len(self.encoders) == 1 else "F"  # for contiguous writes

        def encode_chunk(start: int) -> None:
            chunk = rows[start : start + chunk_rows]
            block = np.zeros((len(chunk), width), np.float32, order=order)
            for encoder, column, span in zip(self.encoders, values, self.spans):
                encoder.encode_into(column[chunk], block[:, span])
            x[start : start + chunk_rows] = block

        list(
            map_in_threads(
                encode_chunk, range(0, len(rows), chunk_rows), parallel=len(rows) > 10 * chunk_rows
            )
        )
        return x

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(encoder) for encoder in self.encoders]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]], features: Sequence[Feature]) -> Self:
        pairs = zip(features, stored, strict=True)
        return cls([ENCODERS[feature.kind](**fields) for feature, fields in pairs])
