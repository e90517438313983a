"""Manifests: tables with one row for each file or segment."""

import re
from collections import defaultdict
from pathlib import Path

from spklib._util import SpklibError
from spklib.corpus import parsing
from spklib.corpus.listing import (
    ROLE_ALIASES,
    Entry,
    Listing,
    format_segment_name,
    normalize_unicode,
)

_SECONDS_SUFFIX_PATTERN = r"([ _-]?time)?([ _]?[(\[]?(s|secs?|seconds)[)\]]?)?"
_COLUMN_PATTERNS = {
    "path": "path",
    "speaker": "speaker",
    "session": "session",
    "channel": "channel",
    "role": "role",
    "start": f"(start|begin){_SECONDS_SUFFIX_PATTERN}",
    "end": f"(end|stop){_SECONDS_SUFFIX_PATTERN}",
}
_ROLE_COLUMN_ALIASES = ("split", "set", "subset", "partition")  # unless the column is empty
_UNSUPPORTED_TIME_COLUMN_REGEX = re.compile(
    r"onset|offset|(start|begin|end|stop)[\W_]*(m?s|msec|samples?|frames?)\W*"
)
_CHANNEL_ALIASES = {"left": 1, "right": 2, "l": 1, "r": 2, "a": 1, "b": 2}


def _find_columns(header: list[str], rows: list[list[str]]) -> dict[str, int]:
    """Return the index in `header` of each manifest column that is present."""
    indices: dict[str, int] = {}
    for index, name in enumerate(header):
        matches = (key for key, pattern in _COLUMN_PATTERNS.items() if re.fullmatch(pattern, name))
        column = next(matches, None)
        if name in _ROLE_COLUMN_ALIASES and any(row[index] for row in rows):
            column = "role"
        if column in indices:
            raise SpklibError(
                f"The {column} is specified twice, in the columns {header[indices[column]]!r} and "
                f"{name!r}. Delete or rename one."
            )
        if column:
            indices[column] = index
    unsupported_column = next(filter(_UNSUPPORTED_TIME_COLUMN_REGEX.fullmatch, header), None)
    if unsupported_column and not indices.keys() & {"start", "end"}:
        raise SpklibError(
            f"The column {unsupported_column!r} is not supported. Use start and end, in seconds."
        )
    if ("start" in indices) != ("end" in indices):
        raise SpklibError(f"The header {header} has only one of the columns start and end.")
    return indices


def _parse_channel(cell: str) -> int | None:
    digits = re.sub(r"[.,]0+$", "", cell)
    if digits.isdecimal() and len(digits) < 5 and int(digits) > 0:
        return int(digits)
    if cell and cell.lower() not in _CHANNEL_ALIASES:
        raise SpklibError(
            f"channel must be a one-based index, left or right; got channel={cell!r}."
        )
    return _CHANNEL_ALIASES.get(cell.lower())


def _parse_entry(row: dict[str, str], base_directory: Path, decimal_separator: str) -> Entry:
    for column, cell in row.items():
        if column in ("path", "speaker") and not cell:
            raise SpklibError(f"The {column} cell is empty. Enter a value or delete the row.")
        if "\n" in cell or cell.startswith('"') or re.fullmatch('[^"]*"', cell):
            raise SpklibError(f"The {column} {cell!r:.60} has a line break or an unpaired quote.")
    if row["role"] and row["role"].lower() not in ROLE_ALIASES:
        raise SpklibError(
            f"role must be train, test or dev; got role={row['role']!r}. Replace the values (in "
            "VoxCeleb, 1 is train, 2 is dev and 3 is test), or rename the column if it is not a "
            f"partition. The columns {', '.join(_ROLE_COLUMN_ALIASES)} are aliases of role."
        )
    if bool(row["start"]) != bool(row["end"]):
        raise SpklibError(
            "start and end must both be set, or both be empty for a whole file; "
            f"got start={row['start']!r}, end={row['end']!r}."
        )
    start, stop = 0.0, None
    if row["start"]:
        start, stop = parsing.parse_interval(row["start"], row["end"], decimal_separator)
    file_name = row["path"].replace("\\", "/")
    return Entry(
        name=format_segment_name(file_name, start, stop),
        source=base_directory / file_name,
        speaker=normalize_unicode(row["speaker"]),
        session=normalize_unicode(row["session"]),
        role=ROLE_ALIASES.get(row["role"].lower(), ""),
        channel=_parse_channel(row["channel"]),
        start=start,
        stop=stop,
    )


def _validate_labels(entries: dict[int, Entry]) -> None:
    """Reject labels that have two spellings, or that are set on only some lines.

    `entries` is keyed by line number. Sessions are compared within each speaker.
    """
    parsing.validate_label_spelling(
        "speaker", [(line_number, entry.speaker) for line_number, entry in entries.items()]
    )
    label_groups = defaultdict(list)
    for line_number, entry in entries.items():
        label_groups["role", ""].append((line_number, entry.role))
        label_groups["session", entry.speaker].append((line_number, entry.session))
    for (column, _), labels in label_groups.items():
        first_line_number, first_label = labels[0]
        for line_number, label in labels:
            if bool(label) != bool(first_label):
                raise SpklibError(
                    f"{column} must be set on both or neither of lines {first_line_number} and "
                    f"{line_number}; got {first_label!r} and {label!r}."
                )
        parsing.validate_label_spelling(column, labels)


def read_manifest(path: Path) -> Listing:
    """Read a CSV or TSV manifest. Labels remain strings, and paths are relative to `path`."""
    with parsing.error_context(path):
        parsing.validate_file_size(path)
        header, body = parsing.read_table(path, ("path", "speaker"))
        table = dict(body)
        if not table:
            raise SpklibError("The table lists no recordings.")
        indices = _find_columns(header, list(table.values()))
        defaults = dict.fromkeys(_COLUMN_PATTERNS, "")
        rows = {
            line_number: defaults | {column: cells[index] for column, index in indices.items()}
            for line_number, cells in table.items()
        }
        times = (row[column] for row in rows.values() for column in ("start", "end"))
        decimal_separator = parsing.detect_decimal_separator(times)
        base_directory = path.absolute().parent
        entries = {}
        for line_number, row in rows.items():
            with parsing.error_context(f"line {line_number}"):
                entries[line_number] = _parse_entry(row, base_directory, decimal_separator)
        _validate_labels(entries)
    unused_columns = [
        name or f"column {index + 1}"
        for index, name in enumerate(header)
        if index not in indices.values() and (name or any(row[index] for row in table.values()))
    ]
    return Listing("manifest", list(entries.values()), unused_columns=unused_columns)
