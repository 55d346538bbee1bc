"""Finds and redacts tokens and passwords in commands and in their output.

A redacted command identifies its study, so a false positive would let two different commands share
one. A name such as `pad_token` or `sort_key` is therefore not enough to make a value secret.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

REDACTED = "***"
MAX_NESTING_DEPTH = 4
MIN_SUBSTRING_LENGTH = 8  # a shorter secret is redacted in output only as a whole word

NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
SERVICES = (
    "hf|hub|huggingface|wandb|comet|neptune|mlflow|tracking|clearml|kaggle|openai|anthropic|gemini"
    "|github|gh|gitlab|slack|telegram|discord|aws|azure|gcp|databricks|dagshub|vault|npm|pypi"
)
SECRET_NAME = re.compile(
    r"(?:^|_)(?:[a-z]*pass(?:word|wd|phrase)|(?:client|api|app)?secret|authorization"
    r"|(?:api|access|secret|private)key|(?:api|auth|access|hf)token|sshpass"
    rf"|(?:{SERVICES}|api|auth|oauth|access|secret|private|license|service|app)_(?:key|token)"
    r"|(?:account|subscription|signing|encryption|client)_key"
    r"|(?:bearer|refresh|session|security|bot|sas|jwt|ci|job|registry|login)_token"
    r"|(?:db|database|mysql|pg|postgres|redis|smtp|ftp|proxy|admin|user)_(?:pass|pwd)"
    rf"|(?:{SERVICES})_pat)$|^token$"
)
BOOLEAN_PREFIX = re.compile(r"(?:use|no|is|has|with|without|ask|show|hide|require|skip)_")
MODEL_TOKEN = re.compile(
    r"(?:^|_)(?:pad|padding|eos|bos|sos|eot|unk|sep|cls|class|mask|start|end|stop|blank|special|per"
    r"|max|min|num|first|last|next|image|placeholder|initializer|instance|trigger)_token$"
)
URL_SECRET_NAME = re.compile(r"(?i)(?:x-(?:amz|goog)-)?(?:sig|signature|credential)|auth|pwd|jwt")
RANDOM_VALUE = re.compile(r"(?=\D*\d\D*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{16})[\w+=.-]{20,}")
NON_SECRET_VALUE = re.compile(
    r"\{[^{}]+\}|\$\w+|\$\{.*\}|\$\(.*|`.*|%\w+%|\*\*\*|(?i:true|false|none|null)|"
)
OPTION = re.compile(r"--[A-Za-z].*|-[A-Za-z]")
ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]++)=")
NESTED_VALUE = re.compile(r"""\$?\{[^{}]*+\}|[^\s,&;#"'}]*+""")
JSON_MEMBER = re.compile(r"""(["'])([\w.-]++)\1\s*+:\s*+(["'])(.*?)(?<!\\)\3""")
HEADER = re.compile(
    r"(?i)(?<![\w.-])([\w-]++): *+(?:(?:bearer|basic|token|api-?key) ++)?+([^\s\"']++)"
)
URL_CREDENTIALS = re.compile(r"""://([^\s:/@]*+)(?::(?!\d++/)([^\s"']*?))?@(?=[^\s@/]*+(?!@))""")
KNOWN_TOKEN = re.compile(
    r"(?<![\w-])(?:hf_[A-Za-z\d]{30,}|gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{30,}"
    r"|glpat-[\w-]{20,}|sk-(?:(?:ant|proj)-[\w-]{20,}|[A-Za-z\d]{32,})|xox[abprs]-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}\b|AIza[\w-]{35}|wandb_v1_\w{30,}|dapi[a-f\d]{32}"
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]++)"
)


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    secret: str
    replacement: str = REDACTED


@dataclass
class _Word:
    """A shell word without its quoting, and for each character its origin in the command."""

    text: str = ""
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    quotes: list[str] = field(default_factory=list)


def is_secret_name(name: str) -> bool:
    """Whether an option, variable or parameter called `name` holds a credential."""
    normalized = _normalize_name(name)
    if BOOLEAN_PREFIX.match(normalized) or MODEL_TOKEN.search(normalized):
        return False
    # Environment variables name too many services to list.
    return bool(SECRET_NAME.search(normalized)) or (name.isupper() and name.endswith("_TOKEN"))


def find_secrets(command: str) -> list[str]:
    """Return the distinct secret values in `command`, unquoted, in order."""
    return list(dict.fromkeys(span.secret for span in _find_command_spans(command)))


def redact_command(command: str) -> str:
    """Replace each secret value in `command` by ***, and keep all other text as it is."""
    for span in reversed(_find_command_spans(command)):
        command = command[: span.start] + span.replacement + command[span.end :]
    return command


def redact_parameter(name: str, value: Any) -> Any:
    """Return a parameter's value, choices or range with its secrets replaced by ***."""
    if isinstance(value, list | tuple):
        return [redact_parameter(name, choice) for choice in value]
    if is_secret_name(name) and not isinstance(value, bool | dict):
        return REDACTED
    return redact_command(value) if isinstance(value, str) else value


def redact_parameters(table: Any) -> Any:
    """Redact a table of parameters, or a list of such tables."""
    if isinstance(table, list | tuple):
        return [redact_parameters(entry) for entry in table]
    if not isinstance(table, dict):
        return table
    return {name: redact_parameter(str(name), value) for name, value in table.items()}


def redact_options(options: dict[str, Any]) -> dict[str, Any]:
    """Redact the options of a search, as they are stored and shown in the report."""
    tables = options.keys() & {"parameters", "try_first"}
    redacted = {key: redact_parameters(options[key]) for key in tables}
    if options.get("command"):
        redacted["command"] = redact_command(options["command"])
    return options | redacted


def redact_values(text: str, secrets: Collection[str]) -> str:
    """Replace `secrets` in `text` by ***, also where they are escaped for a URL, repr or shell."""
    variants = {
        variant
        for secret in secrets
        for variant in (
            secret,
            unquote(secret),
            quote(secret, safe="", errors="replace"),
            repr(secret)[1:-1],
            shlex.quote(secret).removeprefix("'").removesuffix("'"),
        )
        if variant and variant in text
    }
    patterns = [
        re.escape(variant)
        if len(variant) >= MIN_SUBSTRING_LENGTH
        else rf"(?<!\w)(?<!\d\.){re.escape(variant)}(?!\w|\.\d)"
        for variant in sorted(variants, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), REDACTED, text) if patterns else text


def _normalize_name(name: str) -> str:
    return "_".join(NAME_WORD.findall(name)).lower()


def _is_secret_pair(name: str, value: str) -> bool:
    """Any other name that ends in `token` or `key` counts if its value looks random."""
    if is_secret_name(name):
        return True
    normalized = _normalize_name(name)
    return normalized.rpartition("_")[2] in ("token", "key") and bool(RANDOM_VALUE.fullmatch(value))


def _split_words(command: str, *, is_script: bool) -> list[_Word]:
    """Like `shlex.split`, but keeps offsets and accepts an unclosed quote."""
    words, quote_mark, index = [_Word()], "", 0
    while index < len(command):
        start, character = index, command[index]
        index += 1
        if character == quote_mark or (not quote_mark and character in "'\""):
            quote_mark = "" if quote_mark else character
            continue
        if not quote_mark and (character.isspace() or (is_script and character in ";&|")):
            is_empty_argument = not words[-1].text and command[start - 2 : start] in ("''", '""')
            if words[-1].text or is_empty_argument:
                words.append(_Word())
            if not character.isspace():
                words.append(_Word())  # an option does not take its value from the next command
            continue
        is_escape = character == "\\" and os.name != "nt" and index < len(command)
        if is_escape and (not quote_mark or (quote_mark == '"' and command[index] in '"\\')):
            character, index = command[index], index + 1
        word = words[-1]
        word.text += character
        word.starts.append(start)
        word.ends.append(index)
        word.quotes.append(quote_mark)
    return words


def _find_command_spans(command: str, depth: int = 0) -> list[_Span]:
    spans: list[_Span] = []
    previous, is_curl = "", False
    for word in _split_words(command, is_script=depth > 0):
        candidates = [
            span
            for span in _find_word_spans(word, previous, depth, is_curl=is_curl)
            if not NON_SECRET_VALUE.fullmatch(span.secret)
        ]
        covered_end = 0
        for span in sorted(candidates, key=lambda span: (span.start, -span.end)):
            if span.start >= covered_end:
                spans.append(_map_span(span, word, command))
                covered_end = span.end
        previous, is_curl = word.text, is_curl or word.text == "curl"
    return spans


def _find_word_spans(word: _Word, previous: str, depth: int, *, is_curl: bool) -> Iterator[_Span]:
    """Yield candidates, which may overlap, with offsets into `word.text`."""
    text = word.text
    is_option_value = previous.startswith("-") and "=" not in previous
    if is_option_value and not OPTION.fullmatch(text) and _is_secret_pair(previous, text):
        yield _Span(0, len(text), text)
    if previous == "login" and RANDOM_VALUE.fullmatch(text):
        yield _Span(0, len(text), text)
    if is_curl and previous in ("-u", "--user") and ":" in text:
        yield _Span(text.index(":") + 1, len(text), text.partition(":")[2])
    has_spaces = any(character.isspace() for character in text)
    name, _, value = text.partition("=")
    # In 'KEY=x python train.py' the value ends at the space; in KEY='x y' it does not.
    is_script = has_spaces and word.quotes[0] and (not text.startswith("-") or " -" in text)
    if not is_script and re.fullmatch(r"[\w.+-]+", name) and _is_secret_pair(name, value):
        yield _Span(len(name) + 1, len(text), value)
    if has_spaces and depth < MAX_NESTING_DEPTH:
        yield from _find_command_spans(text, depth + 1)
    else:
        yield from _find_embedded_spans(text)
    for match in JSON_MEMBER.finditer(text):
        if _is_secret_pair(match[2], match[4]):
            yield _Span(*match.span(4), match[4])
    header = HEADER.match(text, len(name) + 1 if name.startswith("-") else 0)
    if header and is_secret_name(header[1]):
        # A prompt such as 'token: the' is no header.
        is_header_name = "-" in header[1] or header[1].lower() == "authorization"
        if previous in ("-H", "--header") or (has_spaces and is_header_name):
            yield _Span(*header.span(2), header[2])


def _find_embedded_spans(text: str) -> Iterator[_Span]:
    """Yield the secrets in a URL or a list of assignments, and tokens with a known prefix."""
    for match in ASSIGNMENT.finditer(text):
        value = NESTED_VALUE.match(text, match.end())
        assert value
        is_query = text.endswith(("?", "&"), 0, match.start())
        if _is_secret_pair(match[1], value[0]) or (
            is_query and URL_SECRET_NAME.fullmatch(match[1])
        ):
            yield _Span(*value.span(), value[0])
    for match in URL_CREDENTIALS.finditer(text):
        if match[2]:
            yield _Span(*match.span(2), match[2])
        elif RANDOM_VALUE.fullmatch(match[1]):
            yield _Span(*match.span(1), match[1])
    for match in KNOWN_TOKEN.finditer(text):
        yield _Span(*match.span(), match[0])


def _map_span(span: _Span, word: _Word, command: str) -> _Span:
    """Convert offsets in `word.text` to offsets in `command`, keeping its quotes balanced."""
    start, end = word.starts[span.start], word.ends[span.end - 1]
    opening, closing = word.quotes[span.start], word.quotes[span.end - 1]
    # Quotes around the secret alone are dropped, since the next secret may not need them.
    if span.replacement == REDACTED:
        is_quote_opened = span.start == 0 or word.ends[span.start - 1] < start
        is_quote_closed = span.end == len(word.text) or word.starts[span.end] > end
        if opening and is_quote_opened and is_quote_closed:
            start, opening = start - 1, ""
        if not opening:  # shlex.quote puts an empty '' beside a leading or trailing quote
            start -= 2 * (command[max(0, start - 2) : start] == "''")
        if closing and not opening and is_quote_closed:
            end, closing = min(end + 1, len(command)), ""
    suffix = "" if opening == closing else opening + closing
    return _Span(start, end, span.secret, span.replacement + suffix)
