"""Warnings about prediction input, accumulated over all chunks of a source."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hpsearch._utils.text import format_count, format_list
from hpsearch.data.encoding import Encoding
from hpsearch.data.infer.schema import Schema, describe_unparsed_cells
from hpsearch.data.read.columns import Labels, Values, format_date
from hpsearch.data.read.table import Table
from hpsearch.data.training_statistics import TrainingStatistics, count_non_missing


class InputWarnings:
    def __init__(self, schema: Schema, encoding: Encoding, seen: TrainingStatistics) -> None:
        self.features, self.encoders, self.seen = schema.features, encoding.encoders, seen
        self.parse_warnings: dict[str, str] = {}  # the first one of each column
        self.outlier_counts: Counter[str] = Counter()
        self.malformed: list[int] = []
        self.row_count = 0
        self.empty_columns = [feature.name for feature in self.features if feature.kind != "pixels"]

    def add(self, table: Table, values: Sequence[Values]) -> None:
        self.malformed += table.malformed
        self.row_count += len(table)
        by_name = {feature.name: column for feature, column in zip(self.features, values)}
        self.empty_columns = [
            name for name in self.empty_columns if not count_non_missing(by_name[name])
        ]
        for feature, column, encoder in zip(self.features, values, self.encoders):
            name = feature.name
            for note in describe_unparsed_cells(table, feature, column):
                self.parse_warnings.setdefault(name, note)
            if isinstance(column, Labels) and len(column) > 1:
                keys = {column.keys[code] for code in np.flatnonzero(column.count_rows())} - {""}
                if len(keys) > 1 and keys.isdisjoint(encoder.keys):
                    self.parse_warnings.setdefault(
                        name, f'The model knows no value of "{name}" here.'
                    )
            if row_count := self.seen.count_out_of_range(name, column):
                self.outlier_counts[name] += row_count

    def format_messages(self) -> list[str]:
        messages = list(self.parse_warnings.values())
        if empty_columns := [
            name
            for name in self.empty_columns
            if self.seen.is_unexpectedly_empty(name, self.row_count)
        ]:
            columns = format_list(f'"{name}"' for name in empty_columns)
            messages.append(
                f"No row has a value in {columns}, unlike in training. Predictions will be worse."
            )
        if self.outlier_counts:
            columns = format_list(
                self._format_outliers(name, row_count)
                for name, row_count in self.outlier_counts.most_common()
            )
            column_count = format_count(len(self.outlier_counts), "column")
            messages.append(
                f"Values lie far outside what training saw in {column_count}: "
                f"{columns}. Do not trust the predictions for those rows."
            )
        if self.malformed:
            rows, lines = format_count(len(self.malformed), "row"), format_list(self.malformed)
            messages.append(f"Left blank: {rows} with the wrong number of fields (line {lines}).")
        return messages

    def _format_outliers(self, name: str, row_count: int) -> str:
        is_date = any(feature.name == name and feature.kind == "date" for feature in self.features)
        low, high = (format_date(end) if is_date else f"{end:g}" for end in self.seen.ranges[name])
        return f'"{name}" ({format_count(row_count, "row")}; training had {low} to {high})'
