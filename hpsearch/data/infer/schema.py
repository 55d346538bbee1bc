"""The parsing parameters of the training table, reused for test rows and new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hpsearch._utils.text import format_count, format_list, format_suggestion
from hpsearch.data.infer.feature import Feature, get_unparsed_mask, parse_feature
from hpsearch.data.read.cell_parsing import format_cells
from hpsearch.data.read.columns import Labels, Values
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.exceptions import InputError


@dataclass(frozen=True)
class Schema:
    """Stored with a model. A new field's default must preserve how older models parse."""

    features: list[Feature]
    target: str
    columns: list[str]  # all columns of the training table, in order
    named: bool
    decimal: str
    encoding: str | None
    rules: int = 1  # see `RULES_VERSION`
    subheadings: dict[str, list[str]] = field(default_factory=dict)  # see `ReadOptions`
    # The values of --missing and --not-missing. Each feature stores its parsed form of them.
    missing: list[str] = field(default_factory=list)
    not_missing: list[str] = field(default_factory=list)

    def configure_read_options(self, read_options: ReadOptions) -> ReadOptions:
        return replace(
            read_options,
            likely_names=self.columns if self.named else (),
            likely_header=self.named,
            likely_encoding=self.encoding,
            subheadings=self.subheadings,
            rules=self.rules,
        )

    def align_table(
        self, table: Table, *, with_target: bool = False, optional_columns: Sequence[str] = ()
    ) -> Table:
        """Rename columns to the training table's names. Unnamed columns are matched by position.

        The `optional_columns` are kept if the table has them.
        """
        required = [feature.name for feature in self.features]
        if with_target:
            required.append(self.target)
        if not (self.named and table.named):
            for names in (self.columns, [n for n in self.columns if n != self.target], required):
                if len(names) == len(table.columns) and set(required) <= set(names):
                    return self._rename_by_position(table, names)
            inputs = self.features[0].pixels or len(self.columns) - 1
            raise InputError(
                f"{table.source} has {len(table.columns)} columns, which must be matched by "
                f"position because names are missing; the model needs {inputs} besides the target"
                + (f": {format_list(required)}." if self.named else ".")
                + (" Pass images as uint8." if self.features[0].pixels else "")
            )
        actual_names = {name: table.find_column(name) for name in required}
        if missing := [name for name, actual in actual_names.items() if actual is None]:
            unused = sorted(table.columns.keys() - set(actual_names.values()))
            hint = format_suggestion(missing[0], unused, list_choices=False)
            names_text = format_list(f'"{name}"' for name in missing)
            raise InputError(
                f"{table.source} has no column {names_text}, which the model needs{hint}"
            )
        actual_names |= {name: table.find_column(name) for name in optional_columns}
        columns = {name: table.columns[actual] for name, actual in actual_names.items() if actual}
        unreadable = {
            n: table.unreadable[actual]
            for n, actual in actual_names.items()
            if actual in table.unreadable
        }
        return replace(table, columns=columns, unreadable=unreadable)

    def _rename_by_position(self, table: Table, names: list[str]) -> Table:
        columns = dict(zip(names, table.columns.values()))
        if len(table) > 2 and any(f.name == names[0] and not f.pixels for f in self.features):
            first = columns[names[0]].take(np.arange(min(len(table), 100))).to_numbers(".")
            if first[0] in (0, 1) and (np.diff(first) == 1).all() and names[-1] == self.target:
                raise InputError(
                    f"{table.source} has no header and starts with a row counter, which would be "
                    f'read as "{names[0]}"; remove it, or add the header.'
                )
        return replace(table, columns=columns)

    def parse_features(self, table: Table, read_options: ReadOptions) -> list[Values]:
        """Parse the features of a table returned by `align_table`."""
        read_options = self.configure_read_options(read_options)
        units = {feature.name: feature.unit for feature in self.features}
        decimal = read_options.decimal or table.infer_decimal_mark(self.decimal, units)
        return [
            parse_feature(feature, table, decimal, read_options)[0] for feature in self.features
        ]


def describe_unparsed_cells(table: Table, feature: Feature, values: Values) -> list[str]:
    """Return a note on the cells that failed to parse and were read as missing, if any."""
    column = table.columns[feature.name]
    if isinstance(values, Labels) or column.kind == feature.kind:
        return []
    rows = np.flatnonzero(np.isnan(values))
    if not len(rows):
        return []
    labels = column.take(rows).to_labels()
    unparsed = np.flatnonzero(get_unparsed_mask(labels, feature)[labels.codes])
    if not len(unparsed):
        return []
    word, line = labels.spellings[labels.codes[unparsed[0]]], table.lines[rows[unparsed[0]]]
    expected = f"{feature.kind} in {feature.unit}" if feature.unit else feature.kind
    return [
        f'Read as missing in "{feature.name}": '
        f"{format_count(len(unparsed), 'value')} with no {expected}, "
        f"such as {format_cells([word])} in {table.unit} {line}."
    ]
