"""Finding the audio files in a directory tree, and counting the other files."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from spklib._util import SpklibError
from spklib.audio.decoders import MPEG_HEADER_PATTERN, open_decoder

# A file with one of these suffixes is expected to be audio, so a failure to decode it is reported.
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".sph", ".nist", ".wv1", ".wv2", ".mp3", ".ogg", ".oga", ".opus"}
    | {".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".w64", ".rf64", ".amr", ".wma", ".aac"}
    | {".m4a", ".m4b", ".mp4", ".mov", ".qta", ".3gp", ".3gpp", ".webm", ".weba", ".mka", ".mkv"}
)
_TEXT_SUFFIXES = frozenset({".txt", ".phn", ".wrd", ".lab", ".textgrid", ".json", ".csv", ".tsv"})
# Magic bytes of the supported containers. A decoder is opened only for a file that matches.
_MAGIC_BYTES_PATTERN = re.compile(
    MPEG_HEADER_PATTERN
    + rb"|RIF[FX]|RF64|riff|fLaC|OggS|FORM|\.snd|caff|NIST_1A|#!AMR|FLV|wvpk|MAC |TTA1"
    rb"|....(ftyp|moov|mdat|wide|free)"  # MP4 and QuickTime
    rb"|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|\x0b\x77"  # Matroska, Windows Media, AC-3
    rb"|\x00\x00\x01\xba|G.{187}G.{187}G|....G.{191}G.{191}G",  # MPEG streams
    re.DOTALL,
)


def _has_audio(path: Path) -> bool:
    try:
        if not path.is_file():  # opening a named pipe would block indefinitely
            return False
        with path.open("rb", buffering=0) as file:
            if not _MAGIC_BYTES_PATTERN.match(file.read(512)):
                return False
            file.seek(0)
            open_decoder(file).close()
    except OSError, SpklibError:
        return False
    return True


def _walk_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[os.DirEntry[str]]:
    resolved = directory.resolve()
    if resolved in ancestors:  # a symlink cycle
        return
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise SpklibError(f"Directory {directory} cannot be read ({error.strerror}).") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk_directory(Path(entry), ancestors | {resolved})
        else:
            yield entry


def classify_files(directory: Path) -> tuple[list[Path], Counter[str]]:
    """Return the sorted audio files under `directory`, and the count of other files by suffix.

    A file with an unknown suffix is classified by its content. Hidden files and macOS metadata
    are ignored.
    """
    audio_paths = []
    ignored_counts: Counter[str] = Counter()
    for entry in _walk_directory(directory, frozenset()):
        _, dot, extension = entry.name.lower().rpartition(".")
        suffix = dot + extension if dot else ""
        if suffix in AUDIO_SUFFIXES or (suffix not in _TEXT_SUFFIXES and _has_audio(Path(entry))):
            audio_paths.append(Path(entry))
        else:
            ignored_counts[suffix] += 1
    return audio_paths, ignored_counts


def find_audio_files(directory: Path) -> list[Path]:
    """Return the audio files under `directory`, as classified by `classify_files`."""
    return classify_files(directory)[0]
