"""Detection of a text file's size, encoding and separator."""

import codecs
import csv
import gzip
import re
import threading
from collections import Counter
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np

from hpsearch._utils import limits
from hpsearch.data.read.cell_parsing import format_cells
from hpsearch.data.read.layout import Rows
from hpsearch.data.read.table import ReadOptions, normalize_name
from hpsearch.exceptions import InputError

# Columns aligned with spaces: a cell is quoted or extends to the next column gap.
ALIGNED_CELL_PATTERNS = {"spaces": r'"[^"]*"|\S+(?: \S+)*', "space": r'"[^"]*"|\S+'}
SEPARATORS = [
    "\t",
    ";",
    "|",
    ",",
    *ALIGNED_CELL_PATTERNS,
]  # in tie-break order: the first is the least likely to occur by chance
UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# Code pages that spreadsheets write. Tables have little text, so more candidates reduce accuracy.
CODE_PAGES = [f"cp{page}" for page in (1252, 1250, 1251, 1253, 1254, 932, 949)]
CODE_PAGES += ["gb18030", "big5hkscs"]
OTHER_FORMATS = {
    "an ARFF file": r"(?im)\A(?:\s*%.*\n)*+\s*@relation\s|\A(?!%%)(?:\s*+%.*\n){100}",
    "a sparse matrix in Matrix Market format": r"\A%%MatrixMarket",
    "a sparse matrix in LIBSVM format": (
        r"\A(?:#.*\n)*+(?:[-+\d.,]+(?: (?:qid|\d+):[-+\d.eE]+){2,}+ *\n){3}"
    ),
}
_NON_ASCII_WORD = re.compile(rb"[\x80-\xff][A-Za-z\x80-\xff]|[A-Za-z][\x80-\xff]")
_CSV_LIMIT_LOCK = threading.Lock()
SCAN_BLOCK_SIZE = 1 << 21
MAX_LINE_LENGTH = 1 << 22


def detect_encoding(sample: bytes, options: ReadOptions, path: Path) -> str:
    likely = codecs.lookup(options.likely_encoding or "utf-8").name
    pages = [page for page in CODE_PAGES if page.startswith(likely)] or CODE_PAGES
    # Skip isolated symbols: the £ in £12 indicates no language, and would be detected as Polish Ł.
    words = b"".join(filter(_NON_ASCII_WORD.search, sample.splitlines(keepends=True)))
    detected = chardet.detect(
        sample if b"\0" in sample else words,
        include_encodings=UNICODE_ENCODINGS + pages,
        empty_input_encoding=pages[0] if sample else "utf-8",
        compat_names=False,
    )
    if detected["encoding"] is None:
        raise InputError(
            f"{path.name} does not look like text, or holds NUL bytes; "
            "if it is text, specify its encoding with --encoding."
        )
    return detected["encoding"]


def reject_other_formats(head: list[str], path: Path) -> None:
    text = "".join(head)
    for name, pattern in OTHER_FORMATS.items():
        if re.match(pattern, text):
            raise InputError(f"{path.name} is {name}, which is not read; save it as CSV.")


def split_rows(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """Return the rows, and the index of each row's first line followed by the line count."""
    lines = [normalize_csv_text(line, separator) for line in lines]
    reader = csv.reader(lines, delimiter=get_delimiter(separator))
    with _CSV_LIMIT_LOCK:  # the limit is process-wide, so restore it
        previous_limit = csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
        try:
            numbered = [(row, reader.line_num) for row in reader]
        finally:
            csv.field_size_limit(previous_limit)
    return [row for row, _ in numbered], [0, *(end for _, end in numbered)]


def normalize_csv_text(text: str, separator: str) -> str:
    """Convert aligned columns to tabs, or remove spaces before opening quotes, for CSV parsers."""
    if separator in ALIGNED_CELL_PATTERNS:
        find_cells = re.compile(ALIGNED_CELL_PATTERNS[separator]).findall
        return "\n".join("\t".join(find_cells(line)) for line in text.split("\n"))
    padded = '"' in text and ' "' in text  # the first test is much faster and usually suffices
    return re.sub(f'({re.escape(separator)}) +"', r'\1"', text) if padded else text


def get_delimiter(separator: str) -> str:
    return "\t" if separator in ALIGNED_CELL_PATTERNS else separator


def detect_separator(head: list[str], options: ReadOptions) -> str:
    """Return the separator that splits the most lines into the same number of fields."""

    sample_size = 80 if sum(map(len, head[:80])) < 1 << 20 else 10

    def score_separator(separator: str) -> tuple[float, int]:
        widths = Counter(
            len(row) for row in split_rows(head[:sample_size], separator)[0] if any(row)
        )
        line_count, width = max(((n, w) for w, n in widths.items() if w > 1), default=(0, 0))
        fraction = line_count / max(1, widths.total())
        # Spaces also occur in free text, so their score is discounted.
        return (0.45 * fraction, width) if separator in ALIGNED_CELL_PATTERNS else (fraction, 0)

    names = set(map(normalize_name, options.likely_names))
    if len(names) > 1 and head and normalize_name(head[0].strip().strip('"')) in names:
        return "\t"  # one known column, whose commas are decimal marks
    best = max(SEPARATORS, key=score_separator)
    # If no separator scores high enough, the file has a single column.
    return best if score_separator(best)[0] > (0.4 if best in ALIGNED_CELL_PATTERNS else 0) else ","


def open_file(path: Path, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def scan_file(path: Path, *, check_limit: bool) -> tuple[int, bytes]:
    """Return the line count, and a sample of non-ASCII cells for encoding detection."""
    line_count = size = 0
    sample = b""
    with open_file(path, "rb") as file:
        while block := file.read(SCAN_BLOCK_SIZE) + file.readline(MAX_LINE_LENGTH):
            line_count, size = line_count + count_lines(block), size + len(block)
            if b"\0" in block[:1000] and not sample:
                sample = block[: 1 << 16]  # UTF-16, or not text at all
            elif not sample and not block.isascii():
                lines = [line for line in block.splitlines() if not line.isascii()][:1000]
                cells = dict.fromkeys(re.split(rb'[\t,;"]', b",".join(lines)))
                sample = b"\n".join(cell for cell in cells if not cell.isascii()) + b"\n"
            if check_limit:
                hint = "search on a sample of the rows"
                limits.check_limit(limits.MAX_BYTES, size, "bytes or more", path.name, hint)
    return line_count, sample


def describe_encoding(sample: bytes, encoding: str) -> list[str]:
    if encoding.startswith("utf"):
        return []
    words = format_cells(sample.decode(encoding, "replace").splitlines()[:4])
    return [f"Read as {encoding} text, with {words}; if that looks wrong, pass --encoding."]


def check_size(path: Path, encoding: str, line_count: int, skip_lines: int, width: int) -> None:
    """Check the limits. If `line_count` exceeds them, recount without blank or quoted lines."""
    row_count = line_count - skip_lines
    if row_count > limits.MAX_ROWS or row_count * width > limits.MAX_CELLS:
        row_count, inside_quotes = -skip_lines, False
        with open_file(path, "rt", encoding=encoding) as file:
            while block := file.read(SCAN_BLOCK_SIZE) + file.readline(MAX_LINE_LENGTH):
                segments = block.split('"')
                outside = "x".join(segments[inside_quotes::2])
                row_count += len(re.findall("[^\n]\n", "x" * inside_quotes + outside))
                inside_quotes ^= len(segments) % 2 == 0
    limits.check_shape(row_count, width, path.name)


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
