"""Converts tables to labelled examples: filters rows, selects columns and parses their values."""

from dataclasses import dataclass, field, replace

import numpy as np

from hpsearch._utils import limits
from hpsearch._utils.text import format_count
from hpsearch.data.data_options import DataOptions
from hpsearch.data.infer.column_filters import select_features
from hpsearch.data.infer.column_roles import (
    append_test_times,
    find_time_column,
    get_split_column,
    parse_weights,
)
from hpsearch.data.infer.feature import Feature, describe_column
from hpsearch.data.infer.notes import (
    build_file_notes,
    build_input_notes,
    describe_merged_spellings,
    truncate_notes,
)
from hpsearch.data.infer.row_filters import drop_subheadings, drop_totals_row, drop_unlabelled_rows
from hpsearch.data.infer.schema import Schema, describe_unparsed_cells
from hpsearch.data.infer.target import (
    Target,
    TargetParser,
    create_target,
    get_target_name,
    read_target,
)
from hpsearch.data.infer.time_column import TimeColumn
from hpsearch.data.infer.type_inference import infer_features
from hpsearch.data.read.columns import Labels, Values, concatenate_values
from hpsearch.data.read.readers import read_companion_test_table, read_table
from hpsearch.data.read.table import RULES_VERSION, Table
from hpsearch.exceptions import InputError

GROUP_ROLE, WEIGHT_ROLE = "groups the split", "weights the rows"


@dataclass
class Examples:
    """The rows of the data, followed by those of the separate test file, if any."""

    source: str
    schema: Schema
    values: list[Values]
    target: Target
    data_row_count: int
    lines: np.ndarray  # each row's line number in its source
    weight_column: str | None = None
    weights: np.ndarray | None = None
    group: Labels | None = None  # set by --split group:COL
    time_column: TimeColumn | None = None  # set for a split by a time column
    dropped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def load_examples(options: DataOptions, base_schema: Schema | None = None) -> Examples:
    """Read and parse the data. `base_schema` reuses the features of an earlier model."""
    read_options = options.to_read_options()
    if base_schema:
        read_options = base_schema.configure_read_options(read_options)
    table = read_table(options.data, read_options)
    notes = list(table.notes)
    if base_schema:
        table = base_schema.align_table(
            table, with_target=True, optional_columns=base_schema.columns
        )
    table, subheadings = drop_subheadings(table, notes)
    _check_size(table, options)
    table = drop_totals_row(table, notes)

    name = get_target_name(table, options)
    group = get_split_column(table, options, "group")
    weight = table.resolve_column(options.weight) if options.weight else None
    dropped = {table.resolve_column(column): "--drop" for column in options.drop}
    inferred = infer_features(table, name, options)
    units = {column: feature.unit for column, feature in inferred.items() if column not in dropped}
    base_decimal = base_schema.decimal if base_schema else None
    decimal = options.decimal or table.infer_decimal_mark(base_decimal, units)
    notes += build_file_notes(table, decimal, options)
    if group and group == weight:
        raise InputError(f"{describe_column(group, table)} cannot both group and weight the rows.")
    dropped |= {
        column: role for column, role in ((group, GROUP_ROLE), (weight, WEIGHT_ROLE)) if column
    }
    if name in dropped:
        raise InputError(
            f"{describe_column(name, table)} is the target and cannot be excluded; check --target."
        )

    y, target_parser = read_target(inferred.pop(name), table, decimal, options)
    notes += describe_merged_spellings(name, y)
    row_count = len(table)
    table, y = drop_unlabelled_rows(table, target_parser.feature, y, options, notes)
    _check_size(table, options, f' with a value in "{name}"' if len(table) < row_count else "")
    if base_schema:
        schema = base_schema
        values = schema.parse_features(table, replace(read_options, decimal=decimal))
    else:
        features, values = select_features(table, inferred, decimal, options, dropped)
        schema = Schema(
            features,
            name,
            list(table.columns),
            table.named,
            decimal,
            table.encoding,
            RULES_VERSION,
            subheadings,
            list(options.missing),
            list(options.not_missing),
        )
    notes += build_input_notes(table, schema.features, values, options)
    examples = Examples(
        table.source,
        schema,
        values,
        create_target(
            y, describe_column(name, table), numeric=target_parser.feature.kind == "number"
        ),
        len(table),
        table.lines,
        weight_column=weight,
        weights=parse_weights(table, inferred[weight], decimal) if weight else None,
        group=table.columns[group].to_labels() if group else None,
        time_column=find_time_column(table, inferred, schema, values, options),
        dropped=dropped,
        notes=notes,
    )
    test = read_companion_test_table(options.data)
    if options.test is not None:
        test = read_table(options.test, schema.configure_read_options(options.to_read_options()))
    if test is not None:
        roles = {
            role: inferred[column]
            for column, role in dropped.items()
            if role in (GROUP_ROLE, WEIGHT_ROLE)
        }
        _add_test_rows(examples, test, target_parser, roles, options)
    if not options.hold_out_test:
        examples.data_row_count = len(examples.lines)
    return examples


def _add_test_rows(
    examples: Examples,
    test: Table,
    target_parser: TargetParser,
    roles: dict[str, Feature],
    options: DataOptions,
) -> None:
    """Parse the test rows with the data's schema. They do not affect any inferred parameter."""
    schema, time_column, notes = examples.schema, examples.time_column, examples.notes
    test = replace(test, source="the test data") if test.source == "the data" else test
    role_features = [*roles.values(), time_column.feature] if time_column else list(roles.values())
    test = schema.align_table(
        test, with_target=True, optional_columns=[feature.name for feature in role_features]
    )
    for role, feature in roles.items():
        if feature.name not in test.columns:
            raise InputError(f'{test.source} has no column "{feature.name}", which {role}.')
    test = drop_totals_row(drop_subheadings(test, notes)[0], notes)

    units = {feature.name: feature.unit for feature in [*schema.features, target_parser.feature]}
    decimal = options.decimal or test.infer_decimal_mark(schema.decimal, units)
    y = target_parser.parse(test, decimal, options)
    test, y = drop_unlabelled_rows(test, target_parser.feature, y, options, notes, is_test=True)
    if len(test) < 2:
        raise InputError(
            f"{test.source} has {format_count(len(test), 'row')}; at least 2 are needed."
        )
    values = schema.parse_features(test, replace(options.to_read_options(), decimal=decimal))
    unparsed = [
        note
        for pair in zip(schema.features, values)
        for note in describe_unparsed_cells(test, *pair)
    ]
    notes += [f"In {test.source}: {note}" for note in truncate_notes(unparsed)]

    examples.values = list(map(concatenate_values, examples.values, values))
    examples.target = examples.target.append_test_rows(y, test.source)
    examples.lines = np.concatenate([examples.lines, test.lines])
    if examples.weights is not None:
        weights = parse_weights(test, roles[WEIGHT_ROLE], decimal)
        examples.weights = np.concatenate([examples.weights, weights])
    if examples.group is not None:
        examples.group = examples.group.concatenate(
            test.columns[roles[GROUP_ROLE].name].to_labels()
        )
    if time_column:
        examples.time_column = append_test_times(time_column, test, decimal, options)


def _check_size(table: Table, options: DataOptions, qualifier: str = "") -> None:
    min_rows = limits.MIN_ROWS if options.hold_out_test else limits.MIN_ROWS // 2
    if len(table) < min_rows and len(table.malformed) <= len(table):
        raise InputError(
            f"{table.source} has {format_count(len(table), 'usable row')}{qualifier}, "
            "too few to split; "
            f"at least {min_rows} are needed."
        )
    if len(table.columns) < 2:
        raise InputError(
            f"{table.source} has only one column, but a target and at least one input are "
            "needed. If it has more columns, pass --separator."
        )
