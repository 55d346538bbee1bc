"""Parses a metric's values from a script's output, incrementally.

The output is split into segments at `\\r` and `\\n`. A printed line is a step at once. A progress
bar redraws at a rate that depends on the clock, so its value stays pending until its epoch ends.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

MAX_SEGMENT_LENGTH = 1 << 16
MAX_VALUE_LENGTH = 512  # with the name of the metric
MAX_QUOTE_LENGTH = 300
QUALIFIER_WINDOW = 40

SEGMENT_END = re.compile(r"(\r\n|\n|\r)")
CONTROL_SEQUENCE = re.compile(r"\x1b\[[\d;?]*+[A-Za-z]|\x08")
CURSOR_UP = "\x1b[A"
EPOCH_LABEL = re.compile(r"(?i)\W*+(?:train(?:ing)?\W++)?epoch\W{0,3}(\d++)")
TQDM_STATISTICS = re.compile(
    r"(?<![\d.])(?:(?P<count>[\d.]++\w?)/(?P<total>[\d.]++\w?|\?)|[\d.]++[A-Za-z]++) "
    r"\[\d++:[\d:]++[<,](?:[^\[\]]|\[[^\[\]]*+\])*+\]"
)
BLOCK_BAR = re.compile(r"\s*+(?:Epoch )?\d++/(?:Unknown|-?\d++ ++(?:[━╸╺]|\[[=>.]++\]))")

# One comma group, as in 1,234, may be a decimal comma, so it is not a number here.
NUMBER = (
    r"[-+−]?(?:(?:[1-9]\d{0,2}(?:(?:,\d{3})++\.\d++|(?:,\d{3}){2,}+)|\d++(?:\.\d*+)?+|\.\d++)"
    r"(?:[eE][-+−]?\d++|[dD][-+]\d++)?+|(?i:nan|inf(?:inity)?)\b)"
)
VALUE = re.compile(
    rf"""(?P<wrapper>(?:(?:[A-Za-z_][\w.]*+)?\(\s*+|\[\s*+|["']|<[^<>]{{0,80}}numpy=){{0,5}})"""
    rf"(?P<number>{NUMBER})"
)
WRAPPER_END = re.compile(r"""["']?\s*+(?:,\s*+)?(?:[\])>]|[A-Za-z_]\w*+=)""")
ARROW = re.compile(r"""["'\])%]*+\s*+(?:-{1,2}>|={1,2}>|[→⟶]|to\b)\s*+""")
FILE_EXTENSION = re.compile(r"(?:[-_][\w=-]{1,80}+(?:\.\d[\w=-]*+){0,4})?\.[A-Za-z]")
# The rest of a longer token (0,31 or 1.2k or 12:30), or a second number with no name.
NUMBER_CONTINUATION = re.compile(
    r"[,._/]\d|:\d\d\b(?!%)|[kKMGB]\b|x[\dA-Fa-f]|[eE][-+]?(?!\w)|…"
    r"|\s*+[\s,/]?\s*+-?\d++\.\d++\s*+(?:$|[,;/|│])"
)
MISSING_VALUE = re.compile(
    r"""(?i)["'<]?(?:none|null|nil|n/?a|nat|undefined|unknown|unavailable|missing|error|failed"""
    r"|skipped|diverged|invalid|nothing|no|not|cannot|could)\b"
)
# Several words, a quoted word, source code, a format field or a path.
PROSE = re.compile(
    r"""[^\W\d]\w*+(?:,? [^\W\d]\w*+(?!\s*+[=:])|[./][^\W\d]|[(\[][^\W\d]|\(\)| [-+*/] \w++(?!:))"""
    r"""|["'][^\W\d]|\{[\w}]|%[.\w]|\$|[.~]{0,2}/\w"""
)
WORD = re.compile(r"[^\W\d]\w*+")
WORD_OR_COLUMN_SEPARATOR = re.compile(rf"{WORD.pattern}|[|│]")
HEADING = re.compile(r"(?i)\b(?:of|for|on|by|the) $")
QUALIFIER = re.compile(
    r"(?i)(?<![\w=/-])(?:(?P<best>best|lowest|highest|m(?:in|ax)imum|(?<!\d )min|max)"
    r"""|prev(?:ious)?|old)(?: so far)?["':. ]++[{"']*+$"""
)


class _RecordKind(Enum):
    CURRENT = auto()
    BEST = auto()  # only a best value, such as `best loss=0.1`
    AMBIGUOUS = auto()


@dataclass(frozen=True)
class _Occurrence:
    start: int
    end: int
    value: float | str  # if unreadable: the word in its position, or ""


@dataclass(frozen=True)
class _Record:
    """The metric's values in one segment."""

    values: tuple[float | str, ...]
    text: str
    kind: _RecordKind = _RecordKind.CURRENT


class ScoreParser:
    """Converts chunks of output to one score for each step, independently of chunk boundaries."""

    def __init__(self, metric: str) -> None:
        self.error: str | None = None
        self._metric = metric
        name = re.escape(metric)
        self._assignment = re.compile(rf"""(?<![\w./-]){name}["']?\s*+[=:](?![=:>])\s*+""")
        self._table_row = re.compile(rf"\s*+(?:[│┃|]\s*+{name}\s*+[│┃|]|{name}(?:  |\t))\s*+")
        self._parts: list[str] = []  # of the unterminated segment
        self._length = 0
        self._read_length = 0  # of the part of an overlong segment that is kept as context
        self._has_carriage_return = False  # deferred, since \n may follow
        self._wrapped_line = ""  # it ended between the metric and its value
        self._scores: list[float] = []  # not yet returned
        self._last_score: float | None = None
        self._epoch: str | None = None
        self._has_bar_epochs = False  # then printed labels, which may count from 1, are ignored
        self._is_epoch_printed = False  # a printed line has given this epoch's step
        self._pending: _Record | None = None  # a progress bar's last state
        self._commit_at_newline = False
        self._superseded: _Record | None = None  # the state that a printed line replaced
        self._best: _Record | None = None
        self._unreadable_line: str | None = None
        self._ambiguous_line: str | None = None
        self._echoed_word: str | None = None  # as in `loss=mse`, before the first step

    def feed(self, text: str) -> list[float]:
        """Return the scores of the steps that `text`, the next chunk of output, completes."""
        if self._has_carriage_return:
            text = "\r" + text
        self._has_carriage_return = text.endswith("\r")
        *pieces, remainder = SEGMENT_END.split(text.removesuffix("\r"))
        for piece, terminator in zip(pieces[::2], pieces[1::2], strict=True):
            self._append_text(piece)
            self._end_segment(ends_line=terminator != "\r")
        self._append_text(remainder)
        return self._take_scores()

    def finish(self) -> list[float]:
        """Return the remaining scores at the end of the output, and set `error`."""
        self._end_segment(ends_line=True)
        if self._pending and not (self._is_epoch_printed and self._repeats_score(self._pending)):
            self._commit_record(self._pending)
        if self._best and not self._repeats_score(self._best):
            self._commit_record(self._best)
        self._pending = self._best = None
        if self._ambiguous_line is not None:
            self.error = (
                f"{self._metric} is ambiguous in the line {_quote_line(self._ambiguous_line)}; "
                "set metric to a name that occurs once, including any words before it"
            )
        elif self._unreadable_line is not None:
            self.error = (
                f"the last {self._metric} is not a single number, "
                f"in the line {_quote_line(self._unreadable_line)}"
            )
        return self._take_scores()

    def _take_scores(self) -> list[float]:
        scores, self._scores = self._scores, []
        return scores

    def _append_text(self, text: str) -> None:
        offset = 0
        while self._length + len(text) - offset > MAX_SEGMENT_LENGTH:
            end = offset + MAX_SEGMENT_LENGTH - self._length
            self._parts.append(text[offset:end])
            offset = end
            self._read_overlong_segment(is_complete=False)
        if offset < len(text):
            self._parts.append(text[offset:])
            self._length += len(text) - offset

    def _read_overlong_segment(self, *, is_complete: bool) -> None:
        """Read the buffered text, keeping an overlap so that no name or value is split."""
        text = CONTROL_SEQUENCE.sub("", "".join(self._parts))
        end = len(text) if is_complete else max(self._read_length, len(text) - MAX_VALUE_LENGTH)
        if record := self._parse_segment(text, range(self._read_length, end)):
            self._pending = None
            self._commit_record(record, defer_best=True)
        self._read_length = min(end, QUALIFIER_WINDOW)
        overlap = text[end - self._read_length :]
        self._parts, self._length = [overlap], len(overlap)

    def _end_segment(self, *, ends_line: bool) -> None:
        if self._read_length:
            self._read_overlong_segment(is_complete=True)
        else:
            self._read_segment("".join(self._parts), ends_line=ends_line)
        self._parts, self._length, self._read_length = [], 0, 0

    def _read_segment(self, segment: str, *, ends_line: bool) -> None:
        text = CONTROL_SEQUENCE.sub("", segment)
        wrapped_line, self._wrapped_line = self._wrapped_line, ""
        if wrapped_line and text.startswith(" ") and VALUE.match(text.lstrip()):
            text = f"{wrapped_line} {text.lstrip()}"
        if statistics := TQDM_STATISTICS.search(text):
            # A print from the other stream continues the bar's line.
            state, text = text[: statistics.end()], text[statistics.end() :]
            self._has_bar_epochs |= bool(EPOCH_LABEL.match(state))
            self._read_bar_state(state)
            is_closed = ends_line and not text.strip() and CURSOR_UP not in segment
            if is_closed and self._epoch is None and statistics["count"] == statistics["total"]:
                self._commit_pending()
        elif BLOCK_BAR.match(text):
            self._read_bar_state(text)
            self._commit_at_newline, text = self._epoch is None, ""
        if not ends_line:
            if record := self._parse_segment(text):
                self._pending, self._commit_at_newline = record, True
            return
        self._read_line(text)
        if self._commit_at_newline:
            self._commit_pending()

    def _read_bar_state(self, text: str) -> None:
        self._update_epoch(text)
        record = self._parse_segment(text)
        if record and not (self._superseded and record.values == self._superseded.values):
            self._pending, self._commit_at_newline = record, False
            self._superseded = self._best = None

    def _read_line(self, text: str) -> None:
        if self._commit_at_newline and self._metric in text and self._parse_segment(text):
            self._pending = None  # overwritten by this line, whatever its epoch
        if not self._has_bar_epochs:
            self._update_epoch(text)
        record = self._parse_segment(text)
        if record is None:
            return
        if record.kind is not _RecordKind.BEST:
            self._superseded, self._pending = self._pending or self._superseded, None
            self._is_epoch_printed = self._epoch is not None
        self._commit_record(record, defer_best=True)

    def _update_epoch(self, text: str) -> None:
        label = EPOCH_LABEL.match(text)
        if label and label[1] != self._epoch:
            if self._epoch is not None and not self._is_epoch_printed:
                self._commit_pending()
            self._epoch, self._is_epoch_printed = label[1], False
            self._pending = self._superseded = None

    def _commit_pending(self) -> None:
        if self._pending:
            self._commit_record(self._pending, defer_best=True)
        self._pending, self._commit_at_newline = None, False

    def _commit_record(self, record: _Record, *, defer_best: bool = False) -> None:
        if record.kind is _RecordKind.AMBIGUOUS:
            self._ambiguous_line = self._ambiguous_line or record.text
        elif record.kind is _RecordKind.BEST and defer_best:
            self._best = record  # the score only if no other value follows
        else:
            self._best = None
            for value in record.values:
                if isinstance(value, float):
                    self._scores.append(value)
                    self._last_score, self._unreadable_line = value, None
                elif self._last_score is None:
                    self._echoed_word, self._unreadable_line = value, record.text
                elif not value or value != self._echoed_word:
                    self._unreadable_line = record.text

    def _repeats_score(self, record: _Record) -> bool:
        """Whether `record` has the last step's score, perhaps rounded."""
        value, score = record.values[-1], self._last_score
        if isinstance(value, str) or score is None or self._unreadable_line is not None:
            return False
        return any(round(score, digits) == value for digits in range(2, 18))

    def _parse_segment(self, text: str, window: range | None = None) -> _Record | None:
        """`window` restricts the start indices, in a part of an overlong segment."""
        if self._metric not in text:
            return None
        current: list[_Occurrence] = []
        best: list[_Occurrence] = []
        for match in self._assignment.finditer(text):
            if window is not None and match.start() not in window:
                continue
            prefix = text[max(0, match.start() - QUALIFIER_WINDOW) : match.start()]
            if match.end() == len(text):
                if HEADING.search(prefix):
                    continue
                self._wrapped_line = text[-MAX_QUOTE_LENGTH:]
            if occurrence := _parse_value(text, match.start(), match.end()):
                qualifier = QUALIFIER.search(prefix)
                if not qualifier:
                    current.append(occurrence)
                elif qualifier["best"] and isinstance(occurrence.value, float):
                    best.append(occurrence)
        if not current and window is None and (row := self._table_row.match(text)):
            occurrence = _parse_value(text, 0, row.end())
            if occurrence and occurrence.value == "" and row.end() < len(text):
                current.append(occurrence)
            elif occurrence and isinstance(occurrence.value, float):
                current += [] if WORD.search(text, occurrence.end) else [occurrence]
        if not current:
            return _Record((best[-1].value,), text, _RecordKind.BEST) if best else None
        if any(isinstance(occurrence.value, float) for occurrence in current):
            current = [o for o in current if isinstance(o.value, float) or not o.value]
        values = tuple(occurrence.value for occurrence in current)
        if window is not None or len(values) == 1 or _is_periodic(text, current):
            return _Record(values, text)
        if len({repr(value) for value in values}) == 1:  # repr, so that NaN equals NaN
            return _Record(values[:1], text)
        return _Record(values, text, _RecordKind.AMBIGUOUS)


def _parse_value(text: str, start: int, index: int) -> _Occurrence | None:
    """Parse the value at `index`. Return None for prose, source code or a file name."""
    match = VALUE.match(text, index)
    if missing := MISSING_VALUE.match(text, index):
        arrow = ARROW.match(text, missing.end())  # as in `None -> 0.3`
        match = VALUE.match(text, arrow.end()) if arrow and "to" not in arrow[0] else None
        if match is None:
            return _Occurrence(start, index, "")
    if match is None:
        if PROSE.match(text, index):
            return None
        word = WORD.match(text, index)
        return _Occurrence(start, index, word[0] if word else "")
    while arrow := ARROW.match(text, match.end()):
        if target := VALUE.match(text, arrow.end()):
            match = target
        elif MISSING_VALUE.match(text, arrow.end()) and "to" not in arrow[0]:
            return _Occurrence(start, arrow.end(), "")
        else:
            break
    end = match.end()
    if FILE_EXTENSION.match(text, end):
        return None
    is_unclosed = match["wrapper"].strip("\"'") and not WRAPPER_END.match(text, end)
    if is_unclosed or NUMBER_CONTINUATION.match(text, end):
        return _Occurrence(start, end, "")
    number = match["number"].lower().replace(",", "").replace("−", "-").replace("d", "e")
    return _Occurrence(start, end, float(number))


def _is_periodic(text: str, occurrences: list[_Occurrence]) -> bool:
    """Whether `text` repeats one pattern of words, as steps printed without newlines do."""
    find_tokens = WORD_OR_COLUMN_SEPARATOR.findall
    expected = find_tokens(text, occurrences[-1].end) + find_tokens(text, 0, occurrences[0].start)
    return all(find_tokens(text, a.end, b.start) == expected for a, b in pairwise(occurrences))


def _quote_line(line: str) -> str:
    line = " ".join(line.split())
    return f'"{line[:MAX_QUOTE_LENGTH]}{"..." if len(line) > MAX_QUOTE_LENGTH else ""}"'
