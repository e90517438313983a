"""Checks of enrollment labels: two speakers under one name, and one speaker under two names."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, compress, groupby
from typing import Any, NamedTuple

import numpy as np

from spklib import waveform
from spklib._util import Array, SpklibError
from spklib._util.parallel import parallel_map
from spklib.corpus import Utterance
from spklib.corpus.listing import format_truncated_list
from spklib.corpus.recording import read_entry_audio
from spklib.corpus.split import Segment, split_segments
from spklib.models import calibration
from spklib.recognition.clustering import CHUNK_SECONDS, MIN_CLUSTER_CHUNKS, find_other_speakers
from spklib.recognition.diarization import Turn, is_calibrated, merge_turns
from spklib.recognition.windows import DetectedSpeech
from spklib.systems import Model, System

log = logging.getLogger("spklib")

_ALIASES_KEY = "alias_groups"  # a model parameter: equal for the names of one speaker
MAX_LISTED_ITEMS = 5  # speakers or time intervals in one message
_MIN_CHUNK_SECONDS = 2.0
_MAX_EXCLUDED_PROPORTION = 1 / 3  # with more, it is unclear which speaker the label refers to
_TRIALS_PER_SPEAKER = 4


class CheckedSpeech(NamedTuple):
    """One label's speech, divided into the dominant speaker's and any other."""

    utterances: tuple[Utterance, ...]  # the dominant speaker's, one per recording
    other_segments: list[Segment]
    other_proportion: float
    trials: list[Array]  # trial features of a few of the dominant speaker's chunks


def _split_chunks(utterances: Sequence[Utterance]) -> list[tuple[Segment, ...]]:
    """Cut the speech, in chronological order, into equal chunks of about `CHUNK_SECONDS`."""
    segments = sorted(
        chain.from_iterable(utterance.segments for utterance in utterances),
        key=lambda segment: (segment.recording.name, segment.start),
    )
    seconds = sum(segment.stop - segment.start for segment in segments)
    min_count = min(2 * MIN_CLUSTER_CHUNKS, seconds // _MIN_CHUNK_SECONDS)
    chunk_count = max(round(seconds / CHUNK_SECONDS), min_count)
    return list(split_segments(segments, seconds / chunk_count - 1e-4))  # tolerates rounding


def separate_speakers(
    system: System,
    load_signal: Callable[[Sequence[Utterance]], Array],
    utterances: tuple[Utterance, ...],
) -> CheckedSpeech:
    """Divide the `utterances` of one label into the dominant speaker's speech and the rest."""
    speaker = utterances[0].speaker
    chunks = _split_chunks(utterances)
    signals = [load_signal([Utterance(speaker, chunk)]) for chunk in chunks]
    compute_trial = cache(lambda index: system.compute_trial_features(signals[index]))
    is_other = find_other_speakers(system, signals, map(compute_trial, range(len(signals))))
    if is_other.any():
        segments = chain.from_iterable(compress(chunks, ~is_other))
        groups = groupby(segments, key=lambda segment: segment.recording)
        utterances = tuple(Utterance(speaker, tuple(group)) for _, group in groups)
    dominant_indices = np.flatnonzero(~is_other).tolist()
    trial_indices = dominant_indices[:: math.ceil(len(dominant_indices) / _TRIALS_PER_SPEAKER)]
    # Only a back end that calibrates its scores needs trials, for `mark_aliases`.
    needs_trials = hasattr(system.back_end, "compute_calibration_features")
    return CheckedSpeech(
        utterances,
        list(chain.from_iterable(compress(chunks, is_other))),
        float(is_other.mean()),
        [compute_trial(index) for index in trial_indices if needs_trials],
    )


def _format_segments(segments: Sequence[Segment]) -> str:
    """List the files of `segments`, with the times that a player shows."""
    descriptions = []
    for recording, group in groupby(segments, key=lambda segment: segment.recording):
        audio = read_entry_audio(recording)
        sample_rate = audio.sample_rate
        boundaries = np.round(np.ravel(recording.omitted_intervals) * sample_rate)
        retained = np.r_[0, boundaries, len(audio.samples)].astype(int).reshape(-1, 2)
        signal = waveform.SignalView(audio.samples, np.minimum(retained, len(audio.samples)))
        nonsilent = waveform.find_nonsilent_intervals(signal, sample_rate)
        view = DetectedSpeech(signal, nonsilent, sample_rate)
        turns = merge_turns(
            Turn(recording.start + start, recording.start + end, None)
            for segment in group
            for start, end in view.to_file_times(*np.multiply(segment[1:], sample_rate))
        )
        descriptions += [f"{recording.name} at {start:.0f}-{end:.0f} s" for start, end, _ in turns]
    return format_truncated_list(descriptions, MAX_LISTED_ITEMS)


def report_other_speakers(speech_by_speaker: dict[str, CheckedSpeech]) -> None:
    """Warn of excluded speech, and raise `SpklibError` if a label has no dominant speaker."""
    conflicts = []
    for speaker, speech in speech_by_speaker.items():
        if not speech.other_segments:
            continue
        location = _format_segments(speech.other_segments)
        if speech.other_proportion > _MAX_EXCLUDED_PROPORTION:
            conflicts.append(f"{speaker} (one voice is in {location})")
        else:
            log.warning(
                "Excluded %.0f%% of the speech of %s from enrollment, because its voice differs "
                "from the rest: %s.",
                *(100 * speech.other_proportion, speaker, location),
            )
    if conflicts:
        raise SpklibError(
            "The recordings of these speakers appear to contain more than one voice: "
            f"{format_truncated_list(conflicts, MAX_LISTED_ITEMS)}. Keep the recordings of one "
            "voice, or list its segments in a manifest with the columns path, speaker, start and "
            "end."
        )


def compute_cross_scores(model: Model, trials_by_speaker: Sequence[list[Array]]) -> Array:
    """Return each speaker's mean score against the others, shape (n_speakers, n_speakers).

    The speaker is held out of the model, as a non-target would be. The diagonal is -inf.
    """
    back_end: Any = model.system.back_end

    def score_speaker(item: tuple[int, list[Array]]) -> Array:
        index, trials = item
        scores = []
        for trial in trials:
            cosines, enrollment_quality, trial_quality = back_end.compute_calibration_features(
                model.parameters, np.squeeze(trial)
            )
            features = calibration.CalibrationFeatures(
                np.delete(cosines, index, 0), np.delete(enrollment_quality, index), trial_quality
            )
            scores.append(calibration.calibrate_scores(features, model.parameters["calibration"]))
        return np.insert(np.mean(scores, axis=0), index, -np.inf)

    return np.array(parallel_map(score_speaker, list(enumerate(trials_by_speaker))))


def mark_aliases(model: Model, trials_by_speaker: Sequence[list[Array]]) -> Model:
    """Warn of names that are accepted as each other, and store their groups in the model."""
    if not is_calibrated(model) or len(model.speakers) < 2:
        return model
    scores = compute_cross_scores(model, trials_by_speaker)
    pairs = np.argwhere(np.triu((scores + scores.T) / 2 >= model.parameters["threshold"]))
    if not len(pairs):
        return model
    names = [f"{model.speakers[first]} = {model.speakers[second]}" for first, second in pairs]
    log.warning(
        "These names have the same voice, or voices that %s cannot distinguish: %s. If a pair is "
        "one person, put the recordings under one name and enroll again.",
        *(model.system.name, format_truncated_list(names, MAX_LISTED_ITEMS)),
    )
    groups = np.arange(len(model.speakers))
    for first, second in pairs:
        groups[groups == groups[second]] = groups[first]
    return replace(model, parameters=model.parameters | {_ALIASES_KEY: groups})


def merge_alias_scores(model: Model, file_scores: Sequence[float], scores: Array) -> Array:
    """Move the best score among a speaker's names to the name with the best of `file_scores`.

    `scores` has shape (n_windows, n_speakers). The speaker's other names score -inf.
    """
    if (groups := model.parameters.get(_ALIASES_KEY)) is None:
        return scores
    best_indices = np.where(groups[:, None] == groups, file_scores, -np.inf).argmax(axis=1)
    merged_scores = np.full_like(scores, -np.inf)
    np.maximum.at(merged_scores.T, best_indices, scores.T)
    return merged_scores
