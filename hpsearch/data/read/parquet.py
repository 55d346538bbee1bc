"""Reader for Parquet files and directories of Parquet parts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from hpsearch._utils import limits
from hpsearch.data.read.frames import from_frame
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.exceptions import InputError

BATCH_BYTES = 1 << 24
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(
    path: Path, parts: list[Path], options: ReadOptions, *, single_table: bool
) -> Iterator[Table]:
    """`path` is either the only part or the directory that contains `parts`."""
    # In nanoseconds, Spark's INT96 times wrap around outside the years 1677 to 2262.
    file_options = {"coerce_int96_timestamp_unit": "us" if options.rules > 1 else "ns"}
    try:
        if single_table:
            _check_size(parts, path.name)
            tables = []
            for part in parts:
                with pa.parquet.ParquetFile(part, **file_options) as file:
                    tables.append(_add_partition_columns(file.read(), part, path))
            yield _build_table(pa.concat_tables(tables, promote_options="permissive"), path.name, 1)
            return
        row_offset = 0
        for part in parts:
            with pa.parquet.ParquetFile(part, **file_options) as file:
                limits.check_shape(0, file.metadata.num_columns, path.name)
                row_bytes = _estimate_unpacked_size(part) / max(1, file.metadata.num_rows)
                for batch in file.iter_batches(max(1, int(BATCH_BYTES / max(8, row_bytes)))):
                    yield _build_table(
                        _add_partition_columns(pa.table(batch), part, path),
                        path.name,
                        row_offset + 1,
                    )
                    row_offset += len(batch)
    except pa.ArrowException as error:
        raise InputError(f"{path.name} is not a readable Parquet file: {error}") from None


def _build_table(cells: pa.Table, source: str, first_row: int) -> Table:
    frame = cells.to_pandas(split_blocks=True)  # avoids a copy
    for column in (cells.schema.pandas_metadata or {}).get("columns", []):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            frame[column["name"]] = frame[column["name"]].astype("category")  # lost if numeric
    return from_frame(frame, source, first_row)


def _add_partition_columns(cells: pa.Table, part: Path, root: Path) -> pa.Table:
    """Add Hive partitions ("year=2024/") as the first columns, since the last may be the target."""
    for directory in reversed(part.relative_to(root).parts[:-1]):
        name, equals, value = directory.partition("=")
        if equals and name not in cells.column_names:
            cell = pa.scalar(None if value == NULL_PARTITION else unquote(value), pa.string())
            cells = cells.add_column(0, name, pa.repeat(cell, len(cells)))
    return cells


def _check_size(parts: list[Path], source: str) -> None:
    part_metadata = [pa.parquet.read_metadata(part) for part in parts]
    row_count = sum(metadata.num_rows for metadata in part_metadata)
    limits.check_shape(row_count, part_metadata[0].num_columns, source)
    for part, metadata in zip(parts, part_metadata):
        if metadata.num_rows and set(metadata.schema.names) != set(part_metadata[0].schema.names):
            raise InputError(
                f"{parts[0].name} and {part.name} in {source} have different columns, so they "
                "are not parts of one table; pass the path of a file."
            )
    size = sum(map(_estimate_unpacked_size, parts))
    hint = "search on a sample of the rows"
    limits.check_limit(limits.MAX_BYTES, size, "bytes or more unpacked", source, hint)


def _estimate_unpacked_size(part: Path) -> int:
    """Estimate the bytes in memory. The size in the metadata counts a repeated value only once."""
    metadata = pa.parquet.read_metadata(part)
    size = 0
    text_columns: dict[str, bool] = {}  # whether each is delta-encoded
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for i in range(group.num_columns):
            chunk = group.column(i)
            width = max(8, metadata.schema.column(i).length)
            size += max(chunk.total_uncompressed_size, width * chunk.num_values)
            if chunk.physical_type == "BYTE_ARRAY":
                name = chunk.path_in_schema
                text_columns[name] = text_columns.get(name) or any(
                    "DELTA" in encoding for encoding in chunk.encodings
                )
    for name, is_delta_encoded in text_columns.items():
        dictionary_columns = None if is_delta_encoded else [name]
        with pa.parquet.ParquetFile(
            part, metadata=metadata, read_dictionary=dictionary_columns
        ) as file:
            for batch in file.iter_batches(256 if is_delta_encoded else 1 << 20, columns=[name]):
                if size > limits.MAX_BYTES:
                    return size
                size += sum(map(_count_text_bytes, batch.columns))
    return size


def _count_text_bytes(cells: Any) -> int:
    if pa.types.is_dictionary(cells.type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if pa.types.is_struct(cells.type):
        return sum(map(_count_text_bytes, cells.flatten()))
    return _count_text_bytes(cells.values) if pa.types.is_nested(cells.type) else cells.nbytes
