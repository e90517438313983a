"""Evaluation protocols: their sizes, the train/test partition, and reduction for a small corpus."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from spklib._util import SpklibError, validate_choice
from spklib._util.errors import SplitError
from spklib.corpus.corpus import Corpus
from spklib.corpus.listing import format_truncated_list
from spklib.corpus.recording import Recording
from spklib.waveform import MIN_DURATION_SECONDS

_SESSION_SPLIT_TYPES = ("same-session", "cross-session")
MIN_TRAIN_SECONDS = 10.0
MIN_TEST_SECONDS = 2.0
MAX_TRIALS_PER_SPEAKER = 100_000  # as `trials_per_speaker`, it requests all available trials
MIN_FRAMES_PER_COMPONENT = 20

_Group = list[Recording]  # a session or a single recording, which is never split


class SpeakerPartition(NamedTuple):
    """A speaker's training and test recordings, and the number of trials in the latter."""

    train: list[Recording]
    test: list[Recording]
    trial_count: int


def _shuffle_groups(groups: list[_Group], rng: np.random.Generator | None) -> list[_Group]:
    return [groups[index] for index in rng.permutation(len(groups))] if rng else groups


@dataclass(frozen=True)
class Protocol:
    """The sizes and the split type of an experiment.

    Attributes
    ----------
    speakers : int or None
        The number of enrolled speakers. None enrolls all who have enough speech.
    train_seconds : float
        The duration of each speaker's training speech.
    test_seconds : float
        The duration of each trial.
    trials_per_speaker : float
        The mean number of trials per speaker.
    split : {"cross-session", "same-session", "by-recording", "manifest"}
        Whether a speaker's training and test recordings come from different sessions, from one
        session or from any sessions, or are assigned by the roles in the corpus.
    remove_silence : bool
        Whether non-speech frames are removed before durations are measured.
    use_all_training_speech : bool
        Whether the whole training partition is used, with `train_seconds` as its minimum.
    whole_files : bool
        Whether each test recording is one trial. Set it with `with_whole_files`.
    """

    speakers: int | None
    train_seconds: float
    test_seconds: float
    trials_per_speaker: float
    split: str
    remove_silence: bool = False
    use_all_training_speech: bool = False
    whole_files: bool = False

    def with_whole_files(self) -> Protocol:
        """Make each test recording one trial, whatever its duration.

        Returns
        -------
        Protocol
            A copy with `whole_files` set, and the minimum `test_seconds` and `trials_per_speaker`.
        """
        return replace(
            self, whole_files=True, test_seconds=MIN_DURATION_SECONDS, trials_per_speaker=1
        )

    def sum_seconds(self, recordings: list[Recording]) -> float:
        """Sum the durations of recordings.

        Parameters
        ----------
        recordings : list of Recording
            The recordings.

        Returns
        -------
        float
            The total in seconds, without non-speech frames if `remove_silence` is set.
        """
        return sum(recording.get_duration(self.remove_silence) for recording in recordings)

    def partition_recordings(
        self, recordings: list[Recording], rng: np.random.Generator | None = None
    ) -> SpeakerPartition:
        """Partition one speaker's recordings into training and test recordings.

        Parameters
        ----------
        recordings : list of Recording
            The speaker's recordings, sorted by session.
        rng : numpy.random.Generator, optional
            Shuffles the candidate partitions. By default their order is fixed.

        Returns
        -------
        SpeakerPartition
            The named tuple (train, test, trial_count) of the first candidate with
            `trials_per_speaker` trials, or else of the one with the most. Both lists are empty if
            no candidate has `train_seconds` of training speech.
        """
        best = SpeakerPartition([], [], 0)
        for train, test in self._generate_partitions(recordings, rng):
            test = [
                recording
                for recording in test
                if recording.role or not recording.is_shared_sentence
            ]
            trial_count = int(round(self.sum_seconds(test), 2) / self.test_seconds + 1e-9)
            has_enough_training = round(self.sum_seconds(train), 2) >= self.train_seconds
            if has_enough_training and (trial_count > best.trial_count or not best.train):
                best = SpeakerPartition(train, test, trial_count)
            if best.trial_count >= self.trials_per_speaker:
                break
        return best

    def _generate_partitions(
        self, recordings: list[Recording], rng: np.random.Generator | None
    ) -> Iterator[tuple[list[Recording], list[Recording]]]:
        """Yield (train, test) candidates. Each trains on the shortest sufficient list of groups."""
        if self.split == "manifest":
            train = [recording for recording in recordings if recording.role == "train"]
            yield train, [recording for recording in recordings if recording.role == "test"]
            return
        for groups in self._generate_orderings(recordings, rng):
            groups = sorted(
                groups,
                key=lambda group: not all(recording.is_shared_sentence for recording in group),
            )
            totals = accumulate(map(self.sum_seconds, groups))
            train_count = 1 + sum(total < self.train_seconds for total in totals)
            yield list(chain(*groups[:train_count])), list(chain(*groups[train_count:]))

    def _generate_orderings(
        self, recordings: list[Recording], rng: np.random.Generator | None
    ) -> Iterator[list[_Group]]:
        """Yield orderings of the groups: random ones, then those that leave the most test speech.

        The latter do not depend on `rng`, so a corpus's capacity is the same for every seed.
        """

        def is_too_short(group: _Group) -> bool:
            return self.sum_seconds(group) < self.train_seconds

        sessions = [list(session) for _, session in groupby(recordings, attrgetter("session"))]
        pools = [sessions]
        if self.split != "cross-session":
            subsets = sessions if self.split == "same-session" else [recordings]
            pools = [
                [[recording] for recording in subset] for subset in _shuffle_groups(subsets, rng)
            ]
        for groups in pools:
            shuffled = _shuffle_groups(groups, rng)
            sufficient = [group for group in shuffled if not is_too_short(group)]
            if self.split == "cross-session":  # train on one session where one is sufficient
                for session in sufficient:
                    yield [session, *(group for group in shuffled if group is not session)]
            if rng:
                yield shuffled
            ascending = sorted(groups, key=self.sum_seconds)
            yield from (ascending, ascending[::-1])
            if sufficient:
                yield sorted(ascending, key=is_too_short)

    def count_available_trials(self, corpus: Corpus) -> dict[str, int]:
        """Count the trials that each eligible speaker can provide.

        An eligible speaker has enough training speech and at least one trial. If `whole_files` is
        set and `split` is "manifest", a speaker with only training speech is eligible too, and
        competes with the others as an enrolled speaker.

        Parameters
        ----------
        corpus : Corpus
            The recordings to partition.

        Returns
        -------
        dict of str to int
            The trial count by speaker, limited to `trials_per_speaker` rounded up.
        """
        max_trials = math.ceil(self.trials_per_speaker)
        allow_no_trials = self.whole_files and self.split == "manifest"
        partitions = {
            speaker: self.partition_recordings(recordings)
            for speaker, recordings in corpus.speakers.items()
        }
        return {
            speaker: min(partition.trial_count, max_trials)
            for speaker, partition in partitions.items()
            if partition.trial_count or (allow_no_trials and partition.train)
        }


MILDNER = Protocol(26, 90, 10, 400 / 26, "cross-session", remove_silence=True)
ZHANG = Protocol(100, 18, 5, 3, "same-session")


def _count_sessions(recordings: list[Recording]) -> int:
    return len({recording.session for recording in recordings})


def _format_durations(corpus: Corpus, speakers: list[str], protocol: Protocol) -> str:
    def format_speaker(speaker: str) -> str:
        recordings = corpus.speakers[speaker]
        summary = f"{protocol.sum_seconds(recordings):.1f} s in {len(recordings)} recording(s)"
        if protocol.split in _SESSION_SPLIT_TYPES:
            summary += f", {_count_sessions(recordings)} session(s)"
        return f"{speaker} ({summary})"

    return format_truncated_list([format_speaker(speaker) for speaker in speakers], 8)


def _select_split_type(corpus: Corpus, minimum: Protocol, is_explicit: bool) -> str:
    """Return `minimum.split` if `corpus` supports it, and otherwise the closest supported type."""
    if corpus.recordings[0].role:
        if is_explicit:
            raise SpklibError(
                f"split={minimum.split!r} cannot be used, since the roles (train and test) in "
                f"{corpus.name} fix the split."
            )
        return "manifest"
    has_sessions = any(_count_sessions(recordings) > 1 for recordings in corpus.speakers.values())
    if is_explicit and not has_sessions and minimum.split == "cross-session":
        raise SplitError(
            f"No speaker of {corpus.name} has two sessions, which split='cross-session' requires."
        )
    if not has_sessions:
        return "by-recording"
    min_speakers = max(2, min(minimum.speakers or math.inf, len(corpus.speakers) / 2))
    if is_explicit or len(minimum.count_available_trials(corpus)) >= min_speakers:
        return minimum.split
    return "by-recording"


def _generate_reductions(protocol: Protocol, minimum: Protocol) -> Iterator[Protocol]:
    """Yield protocols with decreasing `train_seconds`, then `test_seconds`, down to `minimum`."""
    for seconds in np.arange(protocol.train_seconds, minimum.train_seconds, -1.0):
        yield replace(protocol, train_seconds=float(seconds))
    for seconds in np.arange(protocol.test_seconds, minimum.test_seconds, -0.5):
        yield replace(minimum, test_seconds=float(seconds))
    yield minimum


def _validate_sizes(sizes: dict[str, Any], whole_files: bool) -> None:
    min_values = {"speakers": 2, "train_seconds": 1, "test_seconds": 0.5, "trials": 2}
    for name, value in sizes.items():
        if name == "split":
            validate_choice("split", value, _SESSION_SPLIT_TYPES)
        elif name not in min_values:
            raise SpklibError(
                f"A size must be one of {', '.join(min_values)} or split; got {name}={value!r}."
            )
        elif whole_files and name in ("test_seconds", "trials"):
            raise SpklibError(
                f"{name}={value} cannot be used with whole_files, where each test file is a trial."
            )
        elif not min_values[name] <= value < math.inf:
            raise SpklibError(
                f"{name} must be finite and at least {min_values[name]}; got {name}={value}."
            )


def fit_protocol(
    corpus: Corpus, protocol: Protocol, sizes: dict[str, Any]
) -> tuple[Protocol, dict[str, str]]:
    """Return the largest protocol that `corpus` supports, and a message for each reduction.

    The speaker count is reduced first, then the trial count, `train_seconds` and `test_seconds`.
    `sizes` (speakers, train_seconds, test_seconds, trials, split) override `protocol`, and are
    never reduced.
    """
    _validate_sizes(sizes, protocol.whole_files)
    if len(corpus.speakers) < 2:
        durations = _format_durations(corpus, list(corpus.speakers), protocol)
        raise SpklibError(f"{corpus.name} has one speaker, {durations}; at least two are needed.")
    requested = replace(protocol, **{name: sizes[name] for name in sizes if name != "trials"})
    minimum = replace(
        requested,
        train_seconds=sizes.get("train_seconds", min(MIN_TRAIN_SECONDS, requested.train_seconds)),
        test_seconds=sizes.get("test_seconds", min(MIN_TEST_SECONDS, requested.test_seconds)),
    )
    minimum = replace(minimum, split=_select_split_type(corpus, minimum, "split" in sizes))
    capacities = minimum.count_available_trials(corpus)
    ineligible = [speaker for speaker in corpus.speakers if speaker not in capacities]
    if len(capacities) < sizes.get("speakers", 2):
        durations = _format_durations(corpus, ineligible, minimum)
        detail = f" Too little speech: {durations}." if ineligible else ""
        raise SplitError(
            f"{sizes.get('speakers', 'At least 2')} speakers are needed, and {len(capacities)} of "
            f"{corpus.name} can provide {minimum.train_seconds:g} s of training speech and a "
            f"{minimum.test_seconds:g} s trial from other recordings ({minimum.split}).{detail}"
        )
    if not any(capacities.values()):
        raise SpklibError(f"No speaker of {corpus.name} has both training and test recordings.")
    speaker_count = min(requested.speakers or len(capacities), len(capacities))
    trials_per_speaker = (
        sizes["trials"] / speaker_count if "trials" in sizes else requested.trials_per_speaker
    )
    if trials_per_speaker < 1:
        raise SpklibError(
            f"trials must be at least the speaker count, {speaker_count}; "
            f"got trials={sizes['trials']}."
        )
    minimum = replace(minimum, speakers=speaker_count, trials_per_speaker=trials_per_speaker)
    maximum = replace(
        minimum, train_seconds=requested.train_seconds, test_seconds=requested.test_seconds
    )
    for fitted in _generate_reductions(maximum, minimum):
        available = fitted.count_available_trials(corpus)
        trial_counts = sorted(available.values(), reverse=True)[:speaker_count]
        if len(trial_counts) == speaker_count and sum(trial_counts) >= sizes.get("trials", 0):
            break
    else:
        raise SplitError(
            f"{corpus.name} provides at most {sum(trial_counts)} trials; "
            f"got trials={sizes['trials']}."
        )

    messages = {
        topic: f"{label}: {actual:g}{unit}, not {expected:g}{unit}."
        for topic, label, actual, expected, unit in (
            ("speakers", "Speakers", speaker_count, requested.speakers or speaker_count, ""),
            ("train_seconds", "Training", fitted.train_seconds, requested.train_seconds, " s"),
            ("test_seconds", "Trial length", fitted.test_seconds, requested.test_seconds, " s"),
        )
        if actual < expected
    }
    if fitted.split == "by-recording" and requested.split == "cross-session":
        messages["split"] = "Too few speakers have several sessions, so the split is by recording."
    if ineligible and speaker_count < (requested.speakers or math.inf):
        reason = "too little speech to train on some recordings and test on others"
        durations = _format_durations(corpus, ineligible, minimum)
        messages["excluded_speakers"] = f"Excluded, with {reason}: {durations}."
    return fitted, messages
