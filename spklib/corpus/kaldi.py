"""Kaldi data directories: `wav.scp`, `utt2spk` and, optionally, `segments`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spklib._util import SpklibError
from spklib.corpus import parsing
from spklib.corpus.listing import Entry, Listing, format_segment_name, normalize_unicode

# The line format of each file: its description, and a pattern for the text after the key.
KALDI_FILE_NAMES = {
    "wav.scp": ("RECORDING PATH", r".+"),
    "utt2spk": ("UTTERANCE SPEAKER", r"\S+"),
    "segments": ("UTTERANCE RECORDING START END [CHANNEL]", r"\S+(\s+\S+){2,3}"),
}
_END_OF_FILE_REGEX = re.compile(r"-1([.,]0*)?")
_ARCHIVE_OFFSET_REGEX = re.compile(r".*:\d+")


class _Line(NamedTuple):
    line_number: int
    value: str  # the text after the key


def is_kaldi_directory(directory: Path) -> bool:
    """Return whether `directory` is a Kaldi data directory."""
    return (directory / "wav.scp").is_file()


def read_keyed_lines(path: Path) -> dict[str, _Line]:
    """Return the lines of one of `KALDI_FILE_NAMES`, keyed by their first field."""
    description, pattern = KALDI_FILE_NAMES[path.name]
    lines: dict[str, _Line] = {}
    for line_number, line in parsing.read_nonblank_lines(path).items():
        key, *remainder = line.split(maxsplit=1)
        value = "".join(remainder)
        if not re.fullmatch(pattern, value):
            raise SpklibError(
                f"The format of line {line_number} must be '{description}'; got {line[:80]!r}."
            )
        first_line = lines.setdefault(normalize_unicode(key), _Line(line_number, value))
        if first_line.value.split() != value.split():
            raise SpklibError(
                f"The key {key} has conflicting values on lines {first_line.line_number} and "
                f"{line_number}."
            )
    if not lines:
        raise SpklibError("The file is empty.")
    return lines


def _parse_path(line: _Line) -> str:
    """Return the path on a line of wav.scp. Commands and archive offsets are rejected."""
    if "|" in line.value:
        raise SpklibError(
            f"The value on line {line.line_number} is a command, which spklib does not execute. "
            "Replace it with the audio file's path: FLAC, SPHERE and MP3 are decoded and "
            "resampled, and a fifth field in segments selects a channel. If the command does "
            "other processing, save its output as an audio file."
        )
    if _ARCHIVE_OFFSET_REGEX.fullmatch(line.value):
        raise SpklibError(
            f"The value {line.value!r} on line {line.line_number} is an archive offset, which is "
            "not supported. Extract the audio files with Kaldi's wav-copy."
        )
    return line.value.strip("\"'").replace("\\", "/")


def _read_recordings(path: Path) -> dict[str, Entry]:
    """Return an entry without a speaker for each line of wav.scp."""
    file_names = {key: _parse_path(line) for key, line in read_keyed_lines(path).items()}
    # Paths are relative to the recipe's directory, which is usually two levels above the lists.
    candidates = [path.parent, *path.parent.resolve().parents, *path.parents, Path.cwd()]
    base_directory = parsing.find_base_directory(list(file_names.values()), candidates)
    return {key: Entry(name, base_directory / name, "") for key, name in file_names.items()}


def _parse_segment(recording: Entry, fields: list[str], decimal_separator: str) -> Entry:
    start_field, end_field, *channel_fields = fields
    if _END_OF_FILE_REGEX.fullmatch(end_field):
        start, stop = parsing.parse_time(start_field, decimal_separator), None
    else:
        start, stop = parsing.parse_interval(start_field, end_field, decimal_separator)
    if channel_fields and not re.fullmatch(r"[0-9]{1,2}", channel_fields[0]):
        raise SpklibError(f"channel must be a zero-based index; got channel={channel_fields[0]!r}.")
    name = format_segment_name(recording.name, start, stop)
    channel = int(channel_fields[0]) + 1 if channel_fields else None
    return replace(recording, name=name, start=start, stop=stop, channel=channel)


def _read_segments(path: Path, recordings: dict[str, Entry]) -> dict[str, Entry]:
    """Return an entry for each segment. The segments of one file form a session."""
    lines = read_keyed_lines(path)
    times = (time for line in lines.values() for time in line.value.split()[1:3])
    decimal_separator = parsing.detect_decimal_separator(times)
    sessions = {recording.source: key for key, recording in sorted(recordings.items())}
    segments = {}
    for key, line in lines.items():
        recording_key, *fields = normalize_unicode(line.value).split()
        with parsing.error_context(f"line {line.line_number}"):
            if recording_key not in recordings:
                raise SpklibError(f"wav.scp has no recording {recording_key}.")
            segments[key] = _parse_segment(recordings[recording_key], fields, decimal_separator)
    if len({segment.source for segment in segments.values()}) == len(segments):
        return segments  # files with one utterance each give no session information
    return {key: replace(entry, session=sessions[entry.source]) for key, entry in segments.items()}


def read_utterances(directory: Path) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """Return the recordings and the utterances by ID. Without `segments` they are one object."""
    wav_scp_path, segments_path = (directory.absolute() / name for name in ("wav.scp", "segments"))
    with parsing.error_context(wav_scp_path):
        recordings = _read_recordings(wav_scp_path)
    if not segments_path.exists():
        return recordings, recordings
    with parsing.error_context(segments_path):
        return recordings, _read_segments(segments_path, recordings)


def read_kaldi_directory(directory: Path) -> Listing:
    """Read a Kaldi data directory. A command in its wav.scp is rejected, and never run."""
    recordings, utterances = read_utterances(directory)
    has_segments = utterances is not recordings
    utterance_list = "segments" if has_segments else "wav.scp, and there is no segments file"
    utt2spk_path = directory.absolute() / "utt2spk"
    with parsing.error_context(utt2spk_path):
        lines = read_keyed_lines(utt2spk_path)
        speakers = {key: normalize_unicode(line.value) for key, line in lines.items()}
        parsing.validate_label_spelling(
            "speaker", [(lines[key].line_number, speakers[key]) for key in lines]
        )
    labeled_keys = [key for key in utterances if key in speakers]
    if not labeled_keys:
        first_key = next(iter(speakers))
        raise SpklibError(
            f"No utterance of {utt2spk_path}, such as {first_key}, is in {utterance_list}."
        )
    if all(speakers[key] == key for key in labeled_keys):
        raise SpklibError(
            f"{utt2spk_path}: The speaker labels are missing: each utterance, such as "
            f"{labeled_keys[0]}, is mapped to itself. Set the second field of each line to a "
            "speaker label that differs from the utterance ID."
        )
    entries = [replace(utterances[key], speaker=speakers[key]) for key in labeled_keys]
    used_sources = {entry.source for entry in utterances.values()}
    skipped_files = {
        recording.name: "The recording has no line in segments."
        for recording in recordings.values()
        if recording.source not in used_sources
    }
    skipped_files |= {
        key: "The utterance is not in utt2spk." for key in utterances if key not in speakers
    }
    skipped_files |= {
        key: f"The utterance is not in {utterance_list}."
        for key in speakers
        if key not in utterances
    }
    return Listing("Kaldi", entries, skipped_files)
