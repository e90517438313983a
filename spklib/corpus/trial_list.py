"""Verification trial lists, in VoxCeleb's or Kaldi's format."""

import logging
from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from spklib._util import SpklibError
from spklib.audio.discovery import find_audio_files
from spklib.corpus import kaldi, parsing
from spklib.corpus.listing import Entry, format_truncated_list, normalize_unicode

log = logging.getLogger("spklib")

Speech = tuple[Entry, ...]  # one file or segment, or all those that enroll a Kaldi speaker


class Trial(NamedTuple):
    """The two names on a line of a trial list, and whether they have the same speaker."""

    enrollment: str
    test: str
    target: bool


class TrialList(NamedTuple):
    """The trials in their listed order, and the audio of each name in them."""

    trials: list[Trial]
    speech: dict[str, Speech]


class _Format(NamedTuple):
    description: str
    label_index: int
    labels: dict[str, bool]


_FORMATS = (
    _Format("'ENROLLMENT TEST target|nontarget'", 2, {"target": True, "nontarget": False}),
    _Format("'1|0 ENROLLMENT TEST'", 0, {"1": True, "0": False}),
)


def _parse_lines(path: Path) -> dict[int, Trial]:
    """Return the trial on each nonblank line, by line number. The first determines the format."""
    trials = {}
    formats = list(_FORMATS)
    for line_number, line in parsing.read_nonblank_lines(path).items():
        fields = line.split()
        if len(fields) != 3:  # a name may contain spaces if tabs separate the fields
            fields = [field.strip() for field in line.split("\t")]
        for candidate in formats if len(fields) == 3 and all(fields) else ():
            if (label := fields[candidate.label_index].lower()) in candidate.labels:
                break
        else:
            expected = " or ".join(candidate.description for candidate in formats)
            raise SpklibError(
                f"The format of line {line_number} must be {expected}, with spaces or tabs between "
                f"the fields; got {line[:120]!r}."
            )
        formats = [candidate]
        del fields[candidate.label_index]
        trials[line_number] = Trial(fields[0], fields[1], candidate.labels[label])
    return trials


class _AudioIndex:
    """Finds the audio of a name below a root directory. Equal audio gets equal entries."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.utterances: dict[str, Entry] = {}
        self.speakers: dict[str, list[str]] = defaultdict(list)
        self._entries: dict[Entry, Entry] = {}
        if kaldi.is_kaldi_directory(root):
            _, self.utterances = kaldi.read_utterances(root)
            if (path := root / "utt2spk").exists():
                with parsing.error_context(path):
                    for key, line in kaldi.read_keyed_lines(path).items():
                        self.speakers[normalize_unicode(line.value)].append(key)

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """The audio files by relative path, with and without the suffix, and by stem."""
        files = defaultdict(list)
        for path in find_audio_files(self.root):
            relative_path = path.relative_to(self.root)
            for name in {relative_path, relative_path.with_suffix(""), Path(path.stem)}:
                files[normalize_unicode(name.as_posix())].append(path)
        return files

    def find_entry(self, name: str) -> Entry:
        """Return the entry of a Kaldi utterance ID, a relative path, or a file's stem."""
        key = normalize_unicode(name).replace("\\", "/")
        if not (entry := self.utterances.get(key)):
            paths = [self.root / name] if (self.root / name).is_file() else self._files.get(key)
            if not paths:
                raise SpklibError(f"{self.root} has no audio file or utterance {name!r}.")
            if len(paths) > 1:
                matches = format_truncated_list(list(map(str, paths)), 2)
                raise SpklibError(f"The name {name!r} is ambiguous: it matches {matches}.")
            entry = Entry(name, paths[0], "")
        entry = replace(entry, source=Path(str(entry.source)).resolve())
        return self._entries.setdefault(replace(entry, name="", session=""), entry)


def _resolve_names(trials: dict[int, Trial], index: _AudioIndex) -> dict[str, Speech]:
    """Return the audio of each name. That of a Kaldi speaker excludes the test utterances."""
    find_entry = cache(index.find_entry)
    speech: dict[str, Speech] = {}
    for line_number, trial in trials.items():
        with parsing.error_context(f"line {line_number}"):
            speech[trial.test] = (find_entry(trial.test),)
    tests = set(speech.values())
    for line_number, (name, _, _) in trials.items():
        if name in speech:
            continue
        key = normalize_unicode(name)
        with parsing.error_context(f"line {line_number}"):
            if key in index.utterances or key not in index.speakers:
                speech[name] = (find_entry(name),)
                continue
            entries = dict.fromkeys(map(find_entry, sorted(index.speakers[key])))
            speech[name] = tuple(entry for entry in entries if (entry,) not in tests)
            if not speech[name]:
                raise SpklibError(
                    f"Every utterance of the speaker {name!r} in {index.root} is a test utterance, "
                    "so none is left for enrollment."
                )
    return speech


def _validate_trials(trials: dict[int, Trial], speech: dict[str, Speech]) -> None:
    """Reject contradictory or one-sided labels, and warn of repeated and trivial trials."""
    first_lines: dict[tuple[Speech, Speech], int] = {}
    for line_number, trial in trials.items():
        pair = speech[trial.enrollment], speech[trial.test]
        first_line = first_lines.setdefault(pair, line_number)
        if trials[first_line].target != trial.target:
            raise SpklibError(
                f"Lines {first_line} and {line_number} have the same trial with different labels."
            )
    target_count = sum(trial.target for trial in trials.values())
    if not 0 < target_count < len(trials):
        raise SpklibError(
            f"A trial list must have target and non-target trials; got {target_count} and "
            f"{len(trials) - target_count}."
        )
    if repeated_count := len(trials) - len(first_lines):
        log.warning("Trials that repeat an earlier line, and count again: %d.", repeated_count)
    if trivial_count := sum(enrollment == test for enrollment, test in first_lines):
        log.warning("Trials that compare a recording with itself: %d.", trivial_count)


def read_trial_list(audio_root: Path, path: Path) -> TrialList:
    """Read a trial list, and find the audio that it names in `audio_root`. None is decoded."""
    if not audio_root.is_dir():
        raise SpklibError(f"audio_root must be a directory; got audio_root='{audio_root}'.")
    index = _AudioIndex(audio_root)
    with parsing.error_context(path):
        trials = _parse_lines(path)
        speech = _resolve_names(trials, index)
        _validate_trials(trials, speech)
    return TrialList(list(trials.values()), speech)
