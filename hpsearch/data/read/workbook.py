"""Reader for Excel workbooks.

A sheet's XML is inspected before its cells are loaded, because calamine allocates every cell up
to the farthest one, and cannot distinguish a formula with no saved value from an empty cell.
"""

import datetime
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from hpsearch._utils import limits
from hpsearch._utils.text import format_list, format_suggestion
from hpsearch.data.read.cell_parsing import format_exact_number
from hpsearch.data.read.columns import Column
from hpsearch.data.read.layout import drop_non_data_rows, find_layout
from hpsearch.data.read.table import ReadOptions, Table
from hpsearch.data.read.text_column import TextColumn
from hpsearch.data.read.units import HOURS
from hpsearch.exceptions import InputError

UNSAVED_FORMULAS_REASON = (
    "formulas with no saved value; open the workbook in a spreadsheet and save it"
)
MAX_ROW_GAP, MAX_COLUMN_GAP = 100, 20  # a larger gap isolates a cell from the table

_CELL = rb'<(?:\w+:)?c (?=[^>]*?\br="([A-Z]{1,3})(\d+)")[^>]*(?<!/)>'
_FORMULA = rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[\w:]+>)\s*"
_CELL_END = rb"</(?:\w+:)?c>"


def read_workbook(path: Path, options: ReadOptions, *, single_table: bool) -> Table:
    try:
        size = limits.get_uncompressed_size(path)
        limits.check_limit(
            limits.MAX_WORKBOOK_BYTES, size, "bytes unpacked", path.name, "save it as CSV"
        )
        with ZipFile(path) as archive:
            files = _list_sheet_files(archive)
            name = _choose_sheet(path, archive, files, options)
            source = f'{path.name} (sheet "{name}")' if len(files) > 1 else path.name
            xml, isolated, shape = _remove_isolated_cells(archive.read(files[name]))
            limits.check_shape(*shape, source)
            file = _replace_member(archive, files[name], xml) if isolated else path
            with CalamineWorkbook.from_object(file) as book:
                # A merged cell's value is in its first cell, so the ranges are not needed.
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    except (CalamineError, BadZipFile, KeyError, ParseError) as error:
        raise InputError(f"{path.name} is not a readable workbook: {error}.") from None
    table = _build_table(sheet, source, options, keep_empty=not single_table)
    if isolated:
        table.notes.append(
            f"Ignored cells of {source} far from the table: {format_list(isolated)}."
        )
    unsaved = _count_unsaved_formulas(xml)
    for number, column in enumerate(table.columns, (sheet.start or (0, 0))[1] + 1):
        if unsaved[number] > max(1, len(table) / 2):
            table.unreadable[column] = UNSAVED_FORMULAS_REASON
    return table


def _choose_sheet(path: Path, archive: ZipFile, files: dict[str, str], options: ReadOptions) -> str:
    """Return --sheet, or else the visible sheet with most cells: the first is often a cover."""
    if options.sheet:
        if options.sheet not in files:
            hint = format_suggestion(options.sheet, files)
            raise InputError(f'{path.name} has no sheet "{options.sheet}"{hint}')
        return options.sheet
    with CalamineWorkbook.from_path(path) as book:
        visible = {s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible}
    names = [name for name in files if name in visible or options.rules == 1]
    if not names:
        raise InputError(f"{path.name} has no visible worksheet; name a hidden one with --sheet.")
    if len(names) == 1:
        return names[0]
    return max(names, key=lambda name: _count_filled_cells(archive.read(files[name])))


def _replace_member(archive: ZipFile, name: str, content: bytes) -> io.BytesIO:
    file = io.BytesIO()
    with ZipFile(file, "w") as copy:
        for member in archive.namelist():
            copy.writestr(member, content if member == name else archive.read(member))
    file.seek(0)
    return file


def _build_table(
    sheet: CalamineSheet, source: str, options: ReadOptions, *, keep_empty: bool
) -> Table:
    rows = sheet.to_python()
    head = [[_cell_to_text(cell) for cell in row] for row in rows[:200]]
    layout = find_layout(head, options, source, keep_empty=keep_empty)
    body = list(zip(*rows[layout.first_row :])) or [()] * layout.width
    texts = [
        pa.array([_cell_to_text(cell) or None for cell in cells], pa.string()) for cells in body
    ]
    first_line = layout.first_row + 1 + (sheet.start or (0, 0))[0]
    lines = np.arange(len(body[0])) + first_line
    _, kept, _ = drop_non_data_rows(pa.table(texts, layout.names), lines, [], layout)
    columns = dict(zip(layout.names, map(_build_column, body, texts)))
    return Table(source, dict(columns), lines, layout.header is not None).take(kept - first_line)


def _build_column(cells: Sequence[object], texts: pa.Array) -> TextColumn:
    types = set(map(type, cells))
    column = TextColumn(
        pa.chunked_array([texts]), unit=HOURS if datetime.timedelta in types else None
    )
    if float in types:
        column.typed = Column(np.array(cells, object))
    return column


def _cell_to_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # Append a fourth decimal, so that the point in 1.234 is never parsed as a thousands separator.
    text = format_exact_number(cell)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def _list_sheet_files(archive: ZipFile) -> dict[str, str]:
    """Map the name of each worksheet (not chart sheet) to its archive member."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {
        link.attrib["Id"]: "xl/" + link.attrib["Target"].removeprefix("/").removeprefix("xl/")
        for link in links
        if link.attrib["Type"].endswith("/worksheet")
    }
    return {
        sheet.attrib["name"]: targets[link]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("*/{*}sheet")
        for key, link in sheet.attrib.items()
        if key.endswith("}id") and link in targets
    }


def _count_filled_cells(xml: bytes) -> int:
    return xml.count(b"</c>") or xml.count(b":c>")


def _parse_column_letters(letters: bytes) -> int:
    """Convert column letters to a number: A is 1, and AA is 27."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _remove_isolated_cells(xml: bytes) -> tuple[bytes, list[str], tuple[int, int]]:
    """Return the XML without cells far from the table, their addresses, and the table's shape."""
    dimension = re.search(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d+)"', xml[:2000])
    if dimension:
        shape = int(dimension[2]), _parse_column_letters(dimension[1])
        if shape[0] * shape[1] <= 2 * _count_filled_cells(xml):
            return xml, [], shape
    cells = re.findall(_CELL, xml)
    if not cells:
        return xml, [], (0, 0)
    numbers = {
        letters: _parse_column_letters(letters) for letters in {letters for letters, _ in cells}
    }
    columns = np.array([numbers[letters] for letters, _ in cells])
    rows = np.array([int(row) for _, row in cells])
    kept = ~(_find_isolated(rows, MAX_ROW_GAP) | _find_isolated(columns, MAX_COLUMN_GAP))
    isolated = dict.fromkeys(cells[i] for i in np.flatnonzero(~kept))
    if isolated:
        cell_element = re.compile(_CELL + rb".*?" + _CELL_END, re.DOTALL)
        xml = cell_element.sub(lambda cell: b"" if cell.groups() in isolated else cell[0], xml)
    shape = int(np.ptp(rows[kept])) + 1, int(np.ptp(columns[kept])) + 1
    return xml, [b"".join(address).decode() for address in isolated], shape


def _find_isolated(indices: np.ndarray, max_gap: int) -> np.ndarray:
    """Return a mask of the cells in tiny clusters of `indices`, split at gaps above `max_gap`."""
    distinct = np.unique(indices)
    cluster = np.searchsorted(distinct[1:][np.diff(distinct) > max_gap], indices, "right")
    sizes = np.bincount(cluster)
    return (sizes <= min(10, int(sizes.max()) // 10))[cluster]


def _count_unsaved_formulas(xml: bytes) -> Counter[int]:
    """Count the uncalculated formulas in each column. Some programs save their values as 0."""
    if not re.search(rb"</f>|:f>", xml):
        return Counter()
    saved = rb"(?:<(?:\w+:)?v>([^<]*))?"
    formulas = re.findall(b"(" + _CELL + b")" + _FORMULA + saved, xml)
    all_zero = all(value == b"0" for *_, value in formulas)
    return Counter(
        _parse_column_letters(letters)
        for tag, letters, _, value in formulas
        if all_zero or not (value or b't="str"' in tag)  # a text result may be empty
    )
