"""Parsing shared by manifests, Kaldi lists and Common Voice: lines, tables, times and labels.

Error messages here omit the file name. Callers prepend it with `error_context`.
"""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from spklib._util import SpklibError
from spklib.audio.decoders import MAX_DURATION_SECONDS
from spklib.corpus.listing import format_truncated_list

MAX_ROWS = 2_000_000
MAX_FILE_BYTES = 500 << 20
_MAX_HEADER_LINE_NUMBER = 100  # a title or notes may precede the header
_MAX_PROBED_PATHS = 200
_COMMON_VOICE_COLUMNS = {"client_id", "up_votes"}
_FILE_NAME_REGEX = re.compile(r"\.[a-z]\w{1,3}[ \"]*([,;|\n]|$)", re.IGNORECASE)
_TIME_REGEX = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*|\.\d+)(e[-+]?\d{1,2})?\s*s?", re.IGNORECASE
)
_AMBIGUOUS_TIME_REGEX = re.compile(r"[1-9]\d?[.,]\d{3}")  # 1,500 is 1.5 or 1500
# NUL indicates UTF-16 without a byte-order mark, and a surrogate is an escaped invalid byte.
_INVALID_TEXT_REGEX = re.compile(r"[\x00\udc80-\udcff]")

RowErrorHandler = Callable[[int, str], None]  # receives a line number and an error message
Rows = Iterator[tuple[int, list[str]]]  # the line number and stripped cells of each row


@contextmanager
def error_context(location: str | Path) -> Iterator[None]:
    """Prefix the message of any SpklibError raised in the block with `location`."""
    try:
        yield
    except SpklibError as error:
        raise SpklibError(f"{location}: {error}") from None


def read_lines(path: Path, *, strict: bool = True) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, with their line endings normalized to LF.

    If `strict` is False, invalid bytes are escaped as surrogates instead of being rejected.
    """
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for line in file:
                if strict and _INVALID_TEXT_REGEX.search(line):
                    raise SpklibError(
                        "The file is not UTF-8 text. In Excel, save it as 'CSV UTF-8'."
                    )
                yield line
    except OSError as error:
        raise SpklibError(f"The file cannot be opened ({error.strerror}).") from None


def validate_file_size(path: Path) -> None:
    """Reject a file that exceeds `MAX_FILE_BYTES` or `MAX_ROWS`."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise SpklibError(f"The file exceeds the limit of {MAX_FILE_BYTES >> 20} MB.")
    if next(islice(read_lines(path), MAX_ROWS, None), None):
        raise SpklibError(f"The file exceeds the limit of {MAX_ROWS:,} rows.")


def read_nonblank_lines(path: Path) -> dict[int, str]:
    """Return the stripped, nonblank lines of a file within the size limits, by line number."""
    validate_file_size(path)
    lines = enumerate(map(str.strip, read_lines(path)), 1)
    return {line_number: line for line_number, line in lines if line}


def read_table(
    path: Path, required_columns: Collection[str], on_error: RowErrorHandler | None = None
) -> tuple[list[str], Rows]:
    """Return the lowercase header of a table, and a lazy iterator over its nonblank rows.

    The header is the first line that has all `required_columns`, and it determines the delimiter.
    Common Voice writes TSV without quoting, so a quote in its tables is an ordinary character.
    That does not apply to a copy that was saved with a quoted header or another delimiter.
    A malformed row raises SpklibError or, if `on_error` is set, is passed to it and skipped.
    """
    for line_number, line in enumerate(islice(read_lines(path), _MAX_HEADER_LINE_NUMBER), 1):
        lowercase_line = line[: csv.field_size_limit()].lower()
        for delimiter in ",;\t|":
            cells = next(csv.reader([lowercase_line], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip() for cell in cells]
            if set(required_columns) <= set(header):
                tab_separated_cells = map(str.strip, lowercase_line.split("\t"))
                is_quoted = _COMMON_VOICE_COLUMNS.isdisjoint(tab_separated_cells)
                return header, _read_rows(path, header, line_number, delimiter, is_quoted, on_error)
    raise SpklibError(
        f"No header row has the required columns {' and '.join(required_columns)}. "
        f"The file begins with {''.join(islice(read_lines(path), 3))[:60]!r}."
    )


def _read_rows(
    path: Path,
    header: list[str],
    header_line_number: int,
    delimiter: str,
    is_quoted: bool,
    on_error: RowErrorHandler | None,
) -> Rows:
    """Yield the rows below `header`, padded to its length."""
    space_after_quote = re.compile(f'" +(?={re.escape(delimiter)}|$)')  # strict mode rejects it
    lines = islice(read_lines(path, strict=on_error is None), header_line_number, None)
    row_lines: list[str] = []  # the lines that the reader has consumed for the current row
    pending_lines: list[str] = []  # a stack of the lines to parse again after an unclosed quote

    def read_next_line() -> str:
        line = pending_lines.pop() if pending_lines else next(lines, "")
        row_lines.append(line)
        return space_after_quote.sub('"', line)

    line_number = header_line_number + 1
    while True:
        try:
            for raw_cells in csv.reader(
                iter(read_next_line, ""),
                delimiter=delimiter,
                quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=True,
            ):
                if is_quoted and any(_contains_other_cells(cell, delimiter) for cell in raw_cells):
                    raise csv.Error("A quoted cell contains other rows or cells.")
                cells = [cell.strip() for cell in raw_cells]
                if any(cells[len(header) :]):
                    raise SpklibError(
                        f"The row on line {line_number} has more cells ({len(cells)}) than the "
                        f"header ({len(header)}). Remove any {delimiter!r} inside a cell, or quote "
                        "that cell."
                    )
                if on_error and _INVALID_TEXT_REGEX.search("".join(cells)):
                    raise SpklibError(f"The row on line {line_number} is not UTF-8 text.")
                is_repeated_header = [cell.lower() for cell in cells] == header
                if any(cells) and not is_repeated_header:
                    yield line_number, cells + [""] * (len(header) - len(cells))
                line_number += len(row_lines)
                row_lines.clear()
            return
        except csv.Error as error:
            message = (
                f"A quote on line {line_number} is not closed at the end of its cell. Enclose the "
                'whole cell in quotes, and escape each quote inside it as "". '
                f"Parser error: {error}"
                if is_quoted
                else f"The row on line {line_number} cannot be parsed: {error}."
            )
        except SpklibError as error:
            if not row_lines:  # the error is in reading the file, and not in a row
                raise
            message = str(error)
        if on_error is None:
            raise SpklibError(message)
        on_error(line_number, message)
        pending_lines.extend(reversed(row_lines[1:]))
        row_lines.clear()
        line_number += 1


def _contains_other_cells(cell: str, delimiter: str) -> bool:
    """Detect two unescaped quotes that form a pair: valid CSV that merges the rows between them."""
    if delimiter == "\t":
        return "\t" in cell
    return "\n" in cell and delimiter in cell and bool(_FILE_NAME_REGEX.search(cell))


def detect_decimal_separator(times: Iterable[str]) -> str:
    """Return "," if any of `times` has an unambiguous decimal comma, and otherwise "."."""
    has_comma = any("," in time and not _AMBIGUOUS_TIME_REGEX.fullmatch(time) for time in times)
    return "," if has_comma else "."


def parse_time(text: str, decimal_separator: str) -> float:
    """Parse a time in seconds. `decimal_separator` resolves values such as 1,500.

    >>> parse_time("1:23,5", ",")
    83.5
    """
    match = _TIME_REGEX.fullmatch(text)
    if not match:
        raise SpklibError(
            f"A time must have the format 83.5 or 1:23.5, with no thousands separator; "
            f"got {text!r}."
        )
    if _AMBIGUOUS_TIME_REGEX.fullmatch(text) and decimal_separator not in text:
        raise SpklibError(
            f"The time {text!r} is ambiguous: it may have a decimal or thousands separator. "
            "Write all times in the format 1234.5."
        )
    hours, minutes, seconds, exponent = match.groups("")
    total_seconds = float(seconds.replace(",", ".") + exponent)
    total_seconds += 3600 * float(hours or 0) + 60 * float(minutes or 0)
    if total_seconds > MAX_DURATION_SECONDS:
        raise SpklibError(
            f"The time {text} exceeds the limit of {MAX_DURATION_SECONDS} s; times are in seconds."
        )
    return round(total_seconds, 6)


def parse_interval(start: str, end: str, decimal_separator: str) -> tuple[float, float]:
    """Parse the start and end of a segment, in seconds."""
    interval = parse_time(start, decimal_separator), parse_time(end, decimal_separator)
    if interval[1] < interval[0]:
        raise SpklibError(f"A segment must not end before its start; got start={start}, end={end}.")
    return interval


def validate_label_spelling(column: str, labels: Iterable[tuple[int, str]]) -> None:
    """Reject (line number, label) pairs that differ only in case, spacing or a trailing ".0".

    >>> validate_label_spelling("speaker", [(1, "ann"), (2, "Ann")])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    spklib._util.errors.SpklibError: The speaker is 'ann' on line 1 and 'Ann' on line 2; ...
    """
    first_occurrences: dict[str, tuple[int, str]] = {}
    for line_number, label in labels:
        normalized = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        key = normalized.removesuffix(".0") if normalized[:-2].isdecimal() else normalized
        first_line_number, first_label = first_occurrences.setdefault(key, (line_number, label))
        if first_label != label:
            raise SpklibError(
                f"The {column} is {first_label!r} on line {first_line_number} and {label!r} on "
                f"line {line_number}; use one spelling if they are the same, or else rename one."
            )


def find_base_directory(file_names: Sequence[str], candidates: Sequence[Path]) -> Path:
    """Return the unique directory of `candidates` in which the relative `file_names` exist."""
    relative_paths = [name for name in file_names if not Path(name).is_absolute()]
    if not relative_paths:
        return candidates[0]
    probes = relative_paths[:: 1 + len(relative_paths) // _MAX_PROBED_PATHS]
    matches: dict[Path, Path] = {}  # keyed by resolved file, since symlinks may alias directories
    for directory in candidates:
        if probe := next((probe for probe in probes if (directory / probe).is_file()), None):
            matches.setdefault((directory / probe).resolve(), directory)
    if not matches:
        directories = format_truncated_list(list(dict.fromkeys(map(str, candidates))), 3)
        raise SpklibError(f"The listed files, such as {probes[0]}, are not in {directories}.")
    if len(matches) > 1:
        directories = " or ".join(map(str, matches.values()))
        raise SpklibError(
            f"The base directory is ambiguous: it may be {directories}. Use absolute paths."
        )
    return next(iter(matches.values()))
