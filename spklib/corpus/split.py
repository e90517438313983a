"""Seeded splits: the segments that form each speaker's training utterance and each trial."""

from __future__ import annotations  # lets inspect.signature work without importing pandas

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spklib._util import Array, compute_digest, make_rng
from spklib.corpus.corpus import Corpus
from spklib.corpus.protocol import MAX_TRIALS_PER_SPEAKER, Protocol, fit_protocol
from spklib.corpus.recording import Recording, load_recording
from spklib.corpus.synthetic import SyntheticUtterance
from spklib.waveform import WIDEBAND_SAMPLE_RATE

if TYPE_CHECKING:
    import pandas as pd


class Segment(NamedTuple):
    """An interval of a recording, in seconds of the trimmed signal from `load_recording`."""

    recording: Recording
    start: float
    stop: float


@dataclass(frozen=True)
class Utterance:
    """Concatenated segments of one speaker's recordings: the training speech, or one trial.

    Attributes
    ----------
    speaker : str
        The speaker label.
    segments : tuple of (Recording, float, float)
        Each segment's `recording`, `start` and `stop`. Times are in seconds, after the removal of
        digital silence, duplicated audio and, with `remove_silence`, non-speech frames.
    remove_silence : bool
        Whether non-speech frames are removed by the energy-based VAD.
    """

    speaker: str
    segments: tuple[Segment, ...]
    remove_silence: bool = False

    @cached_property
    def digest(self) -> str:
        """A hash of the audio."""
        return compute_digest(
            [(recording.digest, *times) for recording, *times in self.segments], self.remove_silence
        )

    def load_signal(self, sample_rate: int) -> Array:
        """Load and concatenate the segments.

        Parameters
        ----------
        sample_rate : int
            The sample rate of the result, in Hz.

        Returns
        -------
        float32 array, shape (n_samples,)
            The samples. Each recording is normalized to zero mean and unit RMS before it is sliced.
        """
        slices = []
        for recording, start, stop in self.segments:
            signal = load_recording(recording, sample_rate, self.remove_silence)
            # A copy, since a view would keep the whole recording in memory.
            slices.append(signal[round(start * sample_rate) : round(stop * sample_rate)].copy())
        return np.concatenate(slices)

    def truncate_to(self, seconds: float) -> Utterance:
        """Truncate the utterance.

        Parameters
        ----------
        seconds : float
            The maximum duration.

        Returns
        -------
        Utterance
            The first `seconds` of this utterance, or all of it if it is shorter.
        """
        return replace(self, segments=next(split_segments(self.segments, seconds), self.segments))


def to_segments(
    recordings: Sequence[Recording], remove_silence: bool = False
) -> tuple[Segment, ...]:
    """Return one full-length segment for each recording."""
    return tuple(
        Segment(recording, 0.0, recording.get_duration(remove_silence)) for recording in recordings
    )


def split_segments(segments: Sequence[Segment], seconds: float) -> Iterator[tuple[Segment, ...]]:
    """Yield consecutive chunks of `seconds` from concatenated `segments`, without the remainder."""
    chunk = []
    remaining_seconds = seconds
    for recording, start, stop in segments:
        while start < stop:
            end = min(stop, round(start + remaining_seconds, 6))
            chunk.append(Segment(recording, start, end))
            remaining_seconds = round(remaining_seconds - (end - start), 6)
            start = end
            if remaining_seconds <= 0:
                yield tuple(chunk)
                chunk = []
                remaining_seconds = seconds


def find_common_sample_rate(recordings: Sequence[Recording]) -> tuple[int, dict[str, str]]:
    """Return the minimum effective sample rate of `recordings`, and a message if it is < 16 kHz.

    A bandwidth that only some speakers have would identify them.
    """
    narrowest = min(recordings, key=lambda recording: recording.sample_rate)
    sample_rate = narrowest.sample_rate
    message = (
        f"All speech is compared at {sample_rate} Hz, the effective sample rate of "
        f"{narrowest.name}."
    )
    return sample_rate, {"sample_rate": message} if sample_rate < WIDEBAND_SAMPLE_RATE else {}


@dataclass(frozen=True, repr=False)
class Split:
    """One training utterance per speaker, and trials from other recordings. See `draw_split`.

    Attributes
    ----------
    corpus : str
        The name of the corpus.
    protocol : Protocol
        The protocol, after any reduction to fit the corpus.
    seed : int
        The random seed of the split.
    sample_rate : int
        The maximum sample rate that systems may use, in Hz.
    train : tuple of Utterance
        The training utterance of each enrolled speaker.
    trials : tuple of Utterance
        The test utterances.
    held_out_recordings : tuple of Recording
        Recordings of the speakers who are not enrolled, for babble noise.
    messages : dict of str
        A message for each reduction of the protocol or the sample rate.
    origin_id : str
        The ID of the study's split that this one is, or was derived from. Empty outside a study.
    """

    corpus: str
    protocol: Protocol
    seed: int
    sample_rate: int
    train: tuple[Utterance, ...]
    trials: tuple[Utterance, ...]
    held_out_recordings: tuple[Recording, ...] = ()
    messages: dict[str, str] = field(default_factory=dict, hash=False)
    origin_id: str = ""

    @property
    def synthetic(self) -> bool:
        """Whether the speech is synthetic."""
        return isinstance(self.train[0].segments[0].recording.source, SyntheticUtterance)

    def with_trial_duration(self, seconds: float) -> Split:
        """Change the duration of the trials.

        Parameters
        ----------
        seconds : float
            The new duration. Up to `protocol.test_seconds`, each trial is truncated. Above it, each
            speaker's trials are concatenated and divided again, which gives fewer trials.

        Returns
        -------
        Split
            A copy with the new trials and the same training utterances.
        """
        if seconds <= self.protocol.test_seconds:
            trials = [trial.truncate_to(seconds) for trial in self.trials]
        else:
            trials = []
            for utterance in self.train:
                segments = [
                    segment
                    for trial in self.trials
                    if trial.speaker == utterance.speaker
                    for segment in trial.segments
                ]
                chunks = split_segments(segments, seconds)
                trials += [replace(utterance, segments=chunk) for chunk in chunks]
        return replace(
            self, protocol=replace(self.protocol, test_seconds=seconds), trials=(*trials,)
        )

    def with_training_trials(self) -> Split:
        """Replace the trials with chunks of the training speech.

        Returns
        -------
        Split
            A copy that measures resubstitution accuracy, which is no estimate of generalization.
        """
        seconds = min(self.protocol.test_seconds, self.protocol.train_seconds)
        trials = [
            replace(utterance, segments=chunk)
            for utterance in self.train
            for chunk in split_segments(utterance.segments, seconds)
        ]
        return replace(self, trials=tuple(trials))

    def to_dataframe(self) -> pd.DataFrame:
        """Tabulate the segments, in the format in which splits are saved.

        Returns
        -------
        pandas.DataFrame
            One row per segment, with the columns `seed`, `role` ("train" or "test"), `number` (the
            utterance's index within its role), `speaker`, `session`, `file`, and `start` and `stop`
            in seconds, as in `Utterance.segments`.
        """
        import pandas as pd

        rows = [
            (self.seed, role, index, utterance.speaker, recording.session, recording.name, *times)
            for role, utterances in (("train", self.train), ("test", self.trials))
            for index, utterance in enumerate(utterances)
            for recording, *times in utterance.segments
        ]
        columns = ["seed", "role", "number", "speaker", "session", "file", "start", "stop"]
        return pd.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        protocol = self.protocol
        training = (
            "all training recordings"
            if protocol.use_all_training_speech
            else f"{protocol.train_seconds:g} s of training"
        )
        duration = "one file each" if protocol.whole_files else f"{protocol.test_seconds:g} s"
        return (
            f"{self.corpus}, {protocol.split} split: {len(self.train)} speakers, {training}, "
            f"{len(self.trials)} trials of {duration}"
        )


def _draw_fitted_split(
    corpus: Corpus, protocol: Protocol, seed: int, messages: dict[str, str]
) -> Split:
    assert protocol.speakers
    capacities = protocol.count_available_trials(corpus)
    speakers = sorted(
        capacities,
        key=lambda speaker: (-capacities[speaker], compute_digest(seed, "speaker", speaker)),
    )[: protocol.speakers]
    requested_count = round(protocol.speakers * protocol.trials_per_speaker)
    round_robin = (
        speaker
        for index in range(max(capacities.values()))
        for speaker in speakers
        if capacities[speaker] > index
    )
    trial_counts = Counter(islice(round_robin, requested_count))
    if (
        trial_counts.total() < requested_count
        and protocol.trials_per_speaker < MAX_TRIALS_PER_SPEAKER
        and not protocol.whole_files
    ):
        messages["trials"] = f"Trials: {trial_counts.total()}, not {requested_count}."

    train = []
    trials = []
    remove_silence = protocol.remove_silence
    for speaker in sorted(speakers):
        rng = make_rng(seed, "split", speaker)
        partition = protocol.partition_recordings(corpus.speakers[speaker], rng)
        train_segments, test_segments = (
            to_segments([recordings[i] for i in rng.permutation(len(recordings))], remove_silence)
            for recordings in (partition.train, partition.test)
        )
        seconds = math.inf if protocol.use_all_training_speech else protocol.train_seconds
        train.append(Utterance(speaker, train_segments, remove_silence).truncate_to(seconds))
        if protocol.whole_files:
            trials += [Utterance(speaker, (segment,), remove_silence) for segment in test_segments]
        else:
            chunks = islice(
                split_segments(test_segments, protocol.test_seconds), trial_counts[speaker]
            )
            trials += [Utterance(speaker, chunk, remove_silence) for chunk in chunks]
    sample_rate, bandwidth_messages = find_common_sample_rate(
        [segment.recording for utterance in train + trials for segment in utterance.segments]
    )
    enrolled = set(speakers)
    held_out = tuple(
        recording for recording in corpus.recordings if recording.speaker not in enrolled
    )
    messages |= bandwidth_messages
    return Split(
        corpus.name, protocol, seed, sample_rate, (*train,), (*trials,), held_out, messages
    )


def draw_split(corpus: Corpus, protocol: Protocol, *, seed: int = 0, **sizes: Any) -> Split:
    """Draw speakers, training utterances and trials, reducing the protocol for a small corpus.

    Parameters
    ----------
    corpus : Corpus
        The recordings to draw from.
    protocol : Protocol
        The default sizes, such as `MILDNER` or `ZHANG`.
    seed : int, optional
        The random seed. The same corpus, sizes and seed give the same split.
    **sizes
        Overrides of `protocol`, which are never reduced: `speakers`, `train_seconds`,
        `test_seconds`, `trials` (the total) or `split` ("same-session" or "cross-session").
        A value of None is ignored.

    Returns
    -------
    Split
        The split. Its `messages` list each reduction of `protocol`.

    Raises
    ------
    SpklibError
        If a size is invalid, or if `corpus` cannot satisfy `sizes` or the minimum protocol.

    Examples
    --------
    >>> from spklib.corpus import ZHANG, open_corpus
    >>> draw_split(open_corpus("demo:3"), ZHANG, train_seconds=10)
    demo, same-session split: 3 speakers, 10 s of training, 9 trials of 5 s
    """
    overrides = {name: value for name, value in sizes.items() if value is not None}
    fitted, messages = fit_protocol(corpus, protocol, overrides)
    return _draw_fitted_split(corpus, fitted, int(seed), messages)
