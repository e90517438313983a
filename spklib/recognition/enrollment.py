"""Enrollment: select each speaker's speech and a common bandwidth, then fit the speaker models."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from pathlib import Path

import numpy as np

from spklib import waveform
from spklib._util import Array, SpklibError
from spklib._util.parallel import parallel_map
from spklib.audio.bandwidth import estimate_effective_sample_rate
from spklib.audio.channels import find_crosstalk
from spklib.audio.io import Audio
from spklib.corpus import Corpus, Recording, Utterance, open_corpus
from spklib.corpus.listing import format_truncated_list
from spklib.corpus.recording import analyze_recording, read_entry_audio
from spklib.corpus.split import Segment, to_segments
from spklib.noise import telephone
from spklib.recognition import labels
from spklib.speech import find_speech
from spklib.systems import Model, System, get_system
from spklib.waveform import WIDEBAND_SAMPLE_RATE

log = logging.getLogger("spklib")

MIN_ENROLLMENT_SECONDS = 5.0  # of speech per speaker
MAX_ENROLLMENT_SECONDS = 120.0
_SUFFICIENT_SECONDS = 20.0  # of speech, with which a speaker's narrowband recordings are not needed
_VAD_WINDOW_SECONDS = 10.0  # the VAD runs on windows of approximately this duration
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class _EnrollmentSpeech:
    """The segments selected for one speaker, their total duration and effective sample rate.

    It holds no samples, so that memory use does not grow with the number of speakers.
    """

    recordings: Sequence[Recording]  # those from which the segments were selected
    utterances: tuple[Utterance, ...]  # one per recording that is used
    duration_seconds: float
    sample_rate: int


def _order_by_low_discrepancy[Item](items: Sequence[Item]) -> list[Item]:
    """Permute `items` so that every prefix of the result samples the sequence almost uniformly.

    >>> _order_by_low_discrepancy(range(10))
    [0, 5, 2, 7, 4, 9, 1, 6, 3, 8]
    """
    return [items[index] for index in np.argsort(np.arange(len(items)) * _GOLDEN_RATIO % 1)]


def _omit_crosstalk(recording: Recording) -> Recording:
    """Return one channel of a call without the intervals that hold another channel's speaker."""
    if recording.channel is None:
        return recording

    def read_channel(channel: int | None) -> Audio:
        return read_entry_audio(replace(recording, channel=channel))

    channels = read_channel(None).speaker_channels
    if recording.channel not in channels:
        return recording
    audio = read_entry_audio(recording)
    signals = (
        (audio if channel == recording.channel else read_channel(channel)).samples
        for channel in channels
    )
    crosstalk = find_crosstalk(signals, audio.sample_rate)[channels.index(recording.channel)]
    intervals = sorted([*recording.omitted_intervals, *map(tuple, crosstalk / audio.sample_rate)])
    boundaries = np.maximum.accumulate(np.ravel(intervals))  # makes the intervals disjoint
    return analyze_recording(recording, audio, tuple(batched(boundaries.tolist(), 2, strict=True)))


def _select_segments(recording: Recording, max_seconds: float) -> list[Segment]:
    """Return speech segments of up to `max_seconds` in total, distributed over `recording`."""
    recording = _omit_crosstalk(recording)
    utterance = Utterance(recording.speaker, to_segments([recording]))
    signal = utterance.load_signal(WIDEBAND_SAMPLE_RATE)
    window_count = max(1, round(recording.duration_seconds / _VAD_WINDOW_SECONDS))
    windows = np.array_split(signal, window_count)
    offsets = np.cumsum([0, *map(len, windows)]) / WIDEBAND_SAMPLE_RATE
    segments = []
    remaining_seconds = max_seconds
    for index in _order_by_low_discrepancy(range(window_count)):
        for start, stop in find_speech(windows[index], WIDEBAND_SAMPLE_RATE):
            duration = min(stop - start, remaining_seconds)
            segment_start = float(offsets[index]) + start
            segments.append(Segment(recording, segment_start, segment_start + duration))
            remaining_seconds -= duration
            if remaining_seconds <= 0:
                return segments
    return segments


def _load_normalized_signal(utterance: Utterance, sample_rate: int) -> Array:
    """Return an utterance at unit RMS, independent of the amount of silence in its recording."""
    return waveform.normalize_rms(utterance.load_signal(sample_rate))


def _select_speech(recordings: Sequence[Recording]) -> _EnrollmentSpeech:
    """Select up to `MAX_ENROLLMENT_SECONDS` of speech, in proportion to recording durations."""
    utterances = []
    signals = []
    speech_seconds = 0.0
    unprocessed_seconds = sum(recording.duration_seconds for recording in recordings)
    for recording in _order_by_low_discrepancy(recordings):
        missing_seconds = MAX_ENROLLMENT_SECONDS - speech_seconds
        quota_seconds = missing_seconds * recording.duration_seconds / unprocessed_seconds
        unprocessed_seconds -= recording.duration_seconds
        if segments := _select_segments(recording, max(quota_seconds, MIN_ENROLLMENT_SECONDS)):
            utterances.append(Utterance(recording.speaker, tuple(segments)))
            # Load the signal while the recording is still in the cache.
            signals.append(_load_normalized_signal(utterances[-1], WIDEBAND_SAMPLE_RATE))
            speech_seconds += sum(segment.stop - segment.start for segment in segments)
        if speech_seconds >= MAX_ENROLLMENT_SECONDS:
            break
    if speech_seconds < MIN_ENROLLMENT_SECONDS:
        return _EnrollmentSpeech(recordings, (), speech_seconds, WIDEBAND_SAMPLE_RATE)
    sample_rates = [utterance.segments[0].recording.sample_rate for utterance in utterances]
    sample_rates.append(estimate_effective_sample_rate(np.concatenate(signals)))
    return _EnrollmentSpeech(recordings, tuple(utterances), speech_seconds, min(sample_rates))


def _filter_by_sample_rate(recordings: Sequence[Recording], min_rate: int) -> list[Recording]:
    return [recording for recording in recordings if recording.sample_rate >= min_rate]


def _select_widest_band_speech(recordings: Sequence[Recording]) -> _EnrollmentSpeech:
    """Select speech at the highest effective sample rate at which the speaker has enough.

    A subset of `recordings` is enough if it has `_SUFFICIENT_SECONDS` of speech, or if it has
    `MIN_ENROLLMENT_SECONDS` and at least half of the total duration.
    """
    total_seconds = sum(recording.duration_seconds for recording in recordings)
    sample_rates = sorted({recording.sample_rate for recording in recordings}, reverse=True)
    for sample_rate in sample_rates[:-1]:
        subset = _filter_by_sample_rate(recordings, sample_rate)
        is_majority = sum(recording.duration_seconds for recording in subset) >= total_seconds / 2
        speech = _select_speech(subset)
        if speech.duration_seconds >= (
            MIN_ENROLLMENT_SECONDS if is_majority else _SUFFICIENT_SECONDS
        ):
            return speech
    return _select_speech(recordings)


def _warn_of_narrowband_recordings(recordings: Iterable[Recording], sample_rate: int) -> None:
    for recording in recordings:
        if recording.sample_rate < sample_rate:
            log.warning(
                "Excluded %s from enrollment: its effective sample rate is %d Hz, and the model's "
                "is %d Hz. To include it, enroll with --rate %d.",
                *(recording.name, recording.sample_rate, sample_rate, recording.sample_rate),
            )


def _validate_durations(speech_by_speaker: dict[str, _EnrollmentSpeech], corpus: Corpus) -> None:
    invalid_speakers = [
        f"{speaker} ({speech.duration_seconds:.1f} s)"
        for speaker, speech in speech_by_speaker.items()
        if not speech.utterances
    ]
    if invalid_speakers:
        skipped_message = "".join(
            f" Skipped {file}: {reason}" for file, reason in corpus.skipped_files[:1]
        )
        raise SpklibError(
            f"Enrollment requires at least {MIN_ENROLLMENT_SECONDS:g} s of speech per speaker. Add "
            "recordings for these speakers, or remove them: "
            f"{format_truncated_list(invalid_speakers, labels.MAX_LISTED_ITEMS)}.{skipped_message}"
        )


def _select_sample_rate(
    speech_by_speaker: dict[str, _EnrollmentSpeech], max_sample_rate: int | None
) -> int:
    """Return the lowest effective sample rate, and warn if a speaker's bandwidth limits it."""
    limiting_speaker = min(speech_by_speaker, key=lambda name: speech_by_speaker[name].sample_rate)
    sample_rate = speech_by_speaker[limiting_speaker].sample_rate
    if max_sample_rate is not None and max_sample_rate <= sample_rate:
        return max_sample_rate
    if sample_rate < WIDEBAND_SAMPLE_RATE:
        log.warning(
            "All speech is compared at %d Hz, the effective sample rate of speaker %s.",
            sample_rate,
            limiting_speaker,
        )
    return sample_rate


def _load_speech(
    sample_rate: int, normalize_channel: bool, utterances: Sequence[Utterance]
) -> Array:
    signal = np.concatenate(
        [_load_normalized_signal(utterance, sample_rate) for utterance in utterances]
    )
    return telephone.apply_telephone_channel(signal, sample_rate) if normalize_channel else signal


def enroll(
    corpus: Corpus | str | Path,
    system: System | str = "noise-matched",
    *,
    rate: int | None = None,
    seed: int = 0,
) -> Model:
    """Enroll every speaker of a corpus.

    Voice activity detection selects up to 120 s of speech per speaker, distributed over the
    speaker's recordings. All speech is limited to the narrowest bandwidth among the speakers.
    A narrowband recording is excluded if its speaker has enough speech with a wider bandwidth.

    Labels are checked against voices. A second voice in a speaker's recordings is excluded with a
    warning, and `noise-matched` and `neural` warn of two names that have the same voice.

    Parameters
    ----------
    corpus : Corpus, str or Path
        Any argument of `open_corpus`. Recordings with the manifest role `test` are excluded.
    system : System or str
        A system, or the name of a built-in system.
    rate : int, optional
        Maximum sample rate of the model, in Hz. With 8000, a model that is enrolled from wideband
        recordings can score telephone calls.
    seed : int
        Random seed for training.

    Returns
    -------
    Model
        The enrolled speakers, for `identify` and `save_model`.

    Raises
    ------
    SpklibError
        If a speaker has less than 5 s of speech, if other voices have more than a third of a
        speaker's speech, or if the system requires more speakers.

    Examples
    --------
    >>> enroll("demo:2", "mfcc24")
    mfcc24 model of 2 speakers at 16000 Hz
    """
    system = get_system(system)
    corpus = open_corpus(corpus)
    corpus.log_summary()
    speakers = [*corpus.speakers, *corpus.speakers_without_audio]
    system.validate_speaker_count(speakers)
    training_recordings = [
        [recording for recording in corpus.speakers.get(speaker, ()) if recording.role != "test"]
        for speaker in speakers
    ]
    selections = parallel_map(_select_widest_band_speech, training_recordings, "Detecting speech")
    speech_by_speaker = dict(zip(speakers, selections, strict=True))
    _validate_durations(speech_by_speaker, corpus)

    sample_rate = _select_sample_rate(speech_by_speaker, rate)
    system = system.limit_sample_rate(sample_rate)
    normalize_channel = sample_rate < telephone.MIN_WIDEBAND_SAMPLE_RATE
    _warn_of_narrowband_recordings(chain(*training_recordings), system.rate)
    load_speech = partial(_load_speech, system.rate, normalize_channel)

    def check_speech(item: tuple[list[Recording], _EnrollmentSpeech]) -> labels.CheckedSpeech:
        recordings, speech = item
        subset = _filter_by_sample_rate(recordings, system.rate)
        if len(subset) > len(speech.recordings):  # the model's bandwidth admits more recordings
            speech = _select_speech(subset)
        return labels.separate_speakers(system, load_speech, speech.utterances)

    items = list(zip(training_recordings, selections, strict=True))
    checked_speech = parallel_map(check_speech, items, "Checking speaker labels")
    checked_by_speaker = dict(zip(speakers, checked_speech, strict=True))
    labels.report_other_speakers(checked_by_speaker)

    def compute_features(utterances: Sequence[Utterance]) -> Array:
        return system.compute_features(load_speech(utterances))

    feature_loaders = {
        speaker: partial(compute_features, speech.utterances)
        for speaker, speech in checked_by_speaker.items()
    }
    model = system.enroll_features(feature_loaders, seed=seed)
    model = labels.mark_aliases(model, [speech.trials for speech in checked_speech])
    if normalize_channel:
        parameters = model.parameters | {telephone.CHANNEL_NORMALIZED_KEY: np.array(True)}
        return replace(model, parameters=parameters)
    return model
