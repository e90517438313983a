"""Common Voice: a table such as `validated.tsv`, with its audio in the sibling `clips/`.

A large language has millions of clips, which would take most of a day to decode. The table is
therefore streamed, and a deterministic sample is drawn before any audio is opened.
"""

import re
from collections import defaultdict
from pathlib import Path

from spklib._util import SpklibError, compute_digest
from spklib.corpus import parsing
from spklib.corpus.listing import Entry, Listing, format_truncated_list, normalize_unicode

DEFAULT_TABLE_NAME = "validated.tsv"
MAX_SPEAKERS = 200
MAX_CLIPS_PER_SPEAKER = 50  # about four minutes, which is more than any protocol requires
_REQUIRED_COLUMNS = ("client_id", "path")
_SHIFTED_CELL_REGEX = re.compile(r"\d{1,4}|[a-z_,]+")  # up_votes or sentence_domain


def is_common_voice(path: Path) -> bool:
    """Return whether `path` is a table that has a `client_id` column and no `speaker` column."""
    try:
        header, _ = parsing.read_table(path, _REQUIRED_COLUMNS)
    except SpklibError:
        return False
    return "speaker" not in header


def _group_clips_by_speaker(
    header: list[str], rows: parsing.Rows, row_errors: dict[int, str]
) -> dict[str, set[str]]:
    """Return each speaker's file names, and add malformed rows to `row_errors` by line number."""
    if duplicate_columns := [column for column in _REQUIRED_COLUMNS if header.count(column) > 1]:
        raise SpklibError(f"The column {duplicate_columns[0]} occurs twice. Delete or rename one.")
    indices = [header.index(column) for column in _REQUIRED_COLUMNS]
    clips = defaultdict(set)
    first_line_numbers: dict[str, int] = {}
    votes_index = header.index("up_votes") if "up_votes" in header else None
    is_previous_row_truncated = False
    for line_number, cells in rows:
        speaker, file_name = (cells[index] for index in indices)
        # After a line break in a sentence, the rest of the row is shifted into the first columns.
        is_continuation = is_previous_row_truncated and _SHIFTED_CELL_REGEX.fullmatch(file_name)
        is_previous_row_truncated = votes_index is not None and not any(cells[votes_index:])
        if is_continuation or not (speaker and file_name) or '"' in speaker + file_name:
            row_errors[line_number] = (
                f"The row on line {line_number} requires a client_id and a path, without quotes; "
                f"got client_id={speaker!r}, path={file_name!r}."
            )
            continue
        speaker = normalize_unicode(speaker)
        clips[speaker].add(file_name)
        first_line_numbers.setdefault(speaker, line_number)
    if not clips:
        raise SpklibError(next(iter(row_errors.values()), "The table lists no recordings."))
    parsing.validate_label_spelling(
        "client_id", [(line_number, speaker) for speaker, line_number in first_line_numbers.items()]
    )
    return clips


def _sample_clips(clips: dict[str, set[str]]) -> list[tuple[str, str]]:
    """Return (speaker, file name) pairs of the speakers with most clips, for any row order."""

    def compute_sort_key(speaker: str) -> tuple[int, str]:
        return -min(len(clips[speaker]), MAX_CLIPS_PER_SPEAKER), compute_digest(speaker)

    return [
        (speaker, _normalize_file_name(cell))
        for speaker in sorted(clips, key=compute_sort_key)[:MAX_SPEAKERS]
        for cell in sorted(clips[speaker], key=compute_digest)[:MAX_CLIPS_PER_SPEAKER]
    ]


def _normalize_file_name(cell: str) -> str:
    name = cell.replace("\\", "/")
    return name if Path(name).suffix else f"{name}.mp3"  # some releases omit the extension


def read_common_voice(path: Path) -> Listing:
    """Read the clips that a Common Voice table lists, or a sample of them if it is large."""
    parent_directory = path.absolute().parent
    row_errors: dict[int, str] = {}
    with parsing.error_context(path):
        header, rows = parsing.read_table(path, _REQUIRED_COLUMNS, row_errors.__setitem__)
        clips = _group_clips_by_speaker(header, rows, row_errors)
        sampled_clips = _sample_clips(clips)
        candidates = [parent_directory / "clips", parent_directory]
        base_directory = parsing.find_base_directory(
            [name for _, name in sampled_clips], candidates
        )
    entries = [Entry(name, base_directory / name, speaker) for speaker, name in sampled_clips]
    messages = []
    if row_errors:
        line_numbers = format_truncated_list(list(map(str, row_errors)), 20)
        messages.append(
            f"Skipped malformed lines of the table: {line_numbers}. {row_errors[min(row_errors)]}"
        )
    if len(entries) < (clip_count := sum(map(len, clips.values()))):
        messages.append(
            f"A sample is used: {len(entries):,} of {clip_count:,} clips, from "
            f"{min(len(clips), MAX_SPEAKERS)} of {len(clips):,} speakers. To use every row, copy "
            "the table into the directory of the clips, rename its client_id column to speaker, "
            "append .mp3 to paths that omit it, and open the copy as a manifest."
        )
    unused_columns = [name for name in header if name and name not in _REQUIRED_COLUMNS]
    return Listing("Common Voice", entries, unused_columns=unused_columns, messages=messages)
