"""Removing duplicate audio from a corpus, so that no split has it in both partitions.

A recording that is entirely a copy is dropped. One that shares part of its audio loses that part.
Audio that is listed under two speakers is removed from both, since its label is unknown.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby

import numpy as np

from spklib._util import SpklibError
from spklib._util.parallel import parallel_map
from spklib.audio import Audio
from spklib.audio.discovery import AUDIO_SUFFIXES
from spklib.corpus import fingerprint
from spklib.corpus.fingerprint import HOP_SECONDS, SILENCE_DB, Fingerprint
from spklib.corpus.listing import format_truncated_list
from spklib.corpus.recording import Recording, TimeInterval, analyze_recording, read_entry_audio

FingerprintedRecording = tuple[Recording, Fingerprint]
# The indices of two recordings, in ascending order, and the interval of their common audio in each.
_Overlap = tuple[int, int, TimeInterval, TimeInterval]

_LOSSLESS_SUFFIXES = (".wav", ".flac", ".sph")
_CODEC_PADDING_SECONDS = 0.25  # by which the duration of a lossy copy may differ
_MIN_UNIQUE_SECONDS = 0.3  # less than this is only the error in the boundaries of shared audio
_MARGIN_SECONDS = 0.05  # added to each end of a match, since envelopes are smoothed
_BLOCK_SECONDS = 0.3  # the step by which a match is extended from the waveforms
_CROSSTALK_DB = 10.0  # a match at a larger gain between two speakers' recordings is crosstalk
_MIN_CORRELATION = 0.8  # normalized; a filtered or compressed copy exceeds it
_MIN_VOWEL_CORRELATION = 0.9  # one sustained vowel of each of two speakers can reach 0.83
_MAX_VOWEL_SECONDS = 0.75
_SUFFIX_PATTERN = re.compile(f"({'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})+$")
_MICROPHONE_PATTERN = re.compile(r"_mic\d$|(?<=_arctic/)(orig|wav)(?=/)")  # VCTK and CMU ARCTIC
_UTTERANCE_ID_PATTERN = re.compile(r"(^|/)[ps]\d+_\d+_mic\d$|_arctic/(orig|wav)/")


@dataclass
class DeduplicationResult:
    """Recordings that share no audio, and what was removed, as in the attributes of `Corpus`."""

    recordings: list[Recording] = field(default_factory=list)
    duplicates: list[tuple[str, str]] = field(default_factory=list)  # (file, retained original)
    file_warnings: list[tuple[str, str]] = field(default_factory=list)  # (file, warning)
    skipped_files: dict[str, str] = field(default_factory=dict)  # reason by file


def _get_priority(item: FingerprintedRecording) -> tuple[float, ...]:
    """Return a sort key. The first recording retains shared audio: widest band, then shortest.

    Segments are thus preferred to their concatenation, which could not be split. Of two copies,
    the training one is preferred, and then the lossless one.
    """
    name = item[0].name.lower()
    penalty = 2 * (item[0].role == "test") + (not name.endswith(_LOSSLESS_SUFFIXES))
    penalty += "_arctic/orig/" in name
    return (
        -item[0].sample_rate,
        item[1].duration_seconds + penalty * _CODEC_PADDING_SECONDS,
        len(name),
    )


def _get_stem(recording: Recording) -> str:
    return _SUFFIX_PATTERN.sub("", recording.name.lower())


def _is_same_utterance(first: FingerprintedRecording, second: FingerprintedRecording) -> bool:
    """Compare two recordings whose names differ only in the extension or the microphone."""
    if abs(first[0].duration_seconds - second[0].duration_seconds) >= _CODEC_PADDING_SECONDS:
        return False
    stem = _get_stem(first[0])
    is_other_microphone = stem != _get_stem(second[0])
    if is_other_microphone and _UTTERANCE_ID_PATTERN.search(stem):
        return True  # VCTK and CMU ARCTIC names identify the utterance
    amplitudes = (10 ** (item[1].envelope[:1000].astype(float) / 20) for item in (first, second))
    x, y = (amplitude - amplitude.mean() for amplitude in amplitudes)
    min_correlation = 0.8 if is_other_microphone else 0.9  # reverberation lowers it
    return bool(np.correlate(x, y, "full").max() > min_correlation * np.sqrt((x @ x) * (y @ y)))


def _format_label_conflict(speakers: set[str]) -> str:
    return f"The same audio is listed for {' and '.join(sorted(speakers))}."


def _drop_full_duplicates(
    items: list[FingerprintedRecording], result: DeduplicationResult
) -> list[FingerprintedRecording]:
    """Drop recordings with the samples or name of an earlier one, and list them in `result`."""
    speakers_by_digest = defaultdict(set)
    for recording, _ in items:
        speakers_by_digest[recording.digest].add(recording.speaker)
    by_digest: dict[str, FingerprintedRecording] = {}
    by_name: dict[object, FingerprintedRecording] = {}
    for item in items:
        recording = item[0]
        name = (
            recording.speaker,
            _MICROPHONE_PATTERN.sub("", _get_stem(recording)),
            recording.channel,
        )
        if recording.digest in by_digest:
            result.duplicates.append((recording.name, by_digest[recording.digest][0].name))
        elif len(speakers := speakers_by_digest[recording.digest]) > 1:
            result.skipped_files[recording.name] = _format_label_conflict(speakers)
        elif name in by_name and _is_same_utterance(by_name[name], item):
            result.duplicates.append((recording.name, by_name[name][0].name))
        else:
            by_digest[recording.digest] = by_name[name] = item
    return list(by_digest.values())


def _find_time_overlaps(items: Sequence[FingerprintedRecording]) -> Iterator[_Overlap]:
    """Yield the overlaps between segments of one file, from their start and stop times."""
    segments_by_source = defaultdict(list)
    for index, (recording, features) in enumerate(items):
        stop = recording.stop or recording.start + features.duration_seconds
        segments_by_source[recording.source].append((recording.start, stop, index))
    for segments in segments_by_source.values():
        active: list[tuple[float, int]] = []
        for start, stop, index in sorted(segments):
            active = [(end, other_index) for end, other_index in active if end > start]
            for end, other_index in active:
                i, j = sorted((index, other_index))
                first, second = items[i][0], items[j][0]
                channels_differ = first.channel and second.channel not in (None, first.channel)
                if first.speaker == second.speaker or not channels_differ:
                    offsets = first.start, second.start
                    intervals = [(start - offset, min(stop, end) - offset) for offset in offsets]
                    yield i, j, intervals[0], intervals[1]
            active.append((stop, index))


def _reread_audio(recording: Recording, interval: TimeInterval | None = None) -> Audio:
    """Read `recording`, or an interval of it in seconds from its start."""
    if interval:
        start, stop = (recording.start + time for time in interval)
        recording = replace(recording, start=start, stop=stop)
    try:
        return read_entry_audio(recording)
    except SpklibError as error:
        raise SpklibError(f"{recording.name} could not be read a second time: {error}") from None


def _has_same_waveform(
    first: Recording, second: Recording, delay: float, start: float, stop: float
) -> bool:
    """Return whether `second` has the waveform of `first`'s [start, stop), `delay` s later."""
    may_be_vowel = first.speaker != second.speaker and stop - start < _MAX_VOWEL_SECONDS
    return fingerprint.is_same_waveform(
        _reread_audio(first, (start, stop)),
        _reread_audio(second, (max(0, start + delay), stop + delay)),
        _MIN_VOWEL_CORRELATION if may_be_vowel else _MIN_CORRELATION,
    )


def _extend_by_waveform(
    first: FingerprintedRecording,
    second: FingerprintedRecording,
    delay: float,
    start: float,
    stop: float,
) -> TimeInterval:
    """Extend a match while the waveforms correlate, since a varying gain alters the envelope."""
    has_same_waveform = partial(_has_same_waveform, first[0], second[0], delay)
    min_time = max(0, -delay)
    max_time = min(first[1].duration_seconds, second[1].duration_seconds - delay) - HOP_SECONDS
    while start - min_time > _MARGIN_SECONDS:
        block_start = max(min_time, start - _BLOCK_SECONDS)
        if not has_same_waveform(block_start, min(block_start + _BLOCK_SECONDS, stop)):
            break
        start = block_start
    while max_time - stop > _MARGIN_SECONDS:
        block_stop = min(max_time, stop + _BLOCK_SECONDS)
        if not has_same_waveform(max(block_stop - _BLOCK_SECONDS, start), block_stop):
            break
        stop = block_stop
    return start, stop


def find_audio_overlaps(items: Sequence[FingerprintedRecording]) -> Iterator[_Overlap]:
    """Yield the overlaps that the fingerprints locate and the waveforms confirm."""
    candidates = fingerprint.find_candidate_matches([item[1] for item in items])
    for (i, j), pair_candidates in groupby(candidates, lambda candidate: candidate[:2]):
        first, second = items[i][0], items[j][0]
        is_same_file = first.source == second.source
        if is_same_file and first.channel != second.channel:
            continue  # echo between the channels of a call
        searched_until: dict[int, float] = {}  # seconds, for each delay in frames
        for _, _, first_ms, second_ms in pair_candidates:
            time, delay = first_ms / 1000, (second_ms - first_ms) / 1000
            lag = round(delay / HOP_SECONDS)
            if any(time < searched_until.get(lag + offset, 0) for offset in (-1, 0, 1)):
                continue
            if is_same_file and abs(second.start + delay - first.start) < HOP_SECONDS:
                continue  # _find_time_overlaps yields it
            if not (match := fingerprint.extend_match(items[i][1], items[j][1], time, delay)):
                continue
            start, stop, gain_db = match
            searched_until[lag] = stop
            if first.speaker != second.speaker and abs(gain_db) > _CROSSTALK_DB:
                continue
            probe_start, probe_stop = max(start, time - 0.5), min(stop, time + 0.5)
            if _has_same_waveform(first, second, delay, probe_start, probe_stop):
                start, stop = _extend_by_waveform(items[i], items[j], delay, start, stop)
                searched_until[lag] = stop
                start, stop = start - _MARGIN_SECONDS, stop + _MARGIN_SECONDS
                yield i, j, (start, stop), (start + delay, stop + delay)
            else:  # retry twice as far into the matched region
                searched_until[lag] = min(stop, time + max(1, time - start))


def _find_shared_intervals(
    items: Sequence[FingerprintedRecording],
) -> dict[int, list[tuple[TimeInterval, int]]]:
    """Map a recording's index to the intervals to omit, each with the index of its duplicate."""
    shared_intervals = defaultdict(list)
    overlaps = chain(_find_time_overlaps(items), find_audio_overlaps(items)) if items else ()
    for i, j, first_interval, second_interval in overlaps:
        shared_intervals[j].append((second_interval, i))
        if items[i][0].speaker != items[j][0].speaker:
            shared_intervals[i].append((first_interval, j))
    return shared_intervals


def _merge_intervals(intervals: list[TimeInterval]) -> tuple[TimeInterval, ...]:
    merged: list[TimeInterval] = []
    for start, stop in sorted(intervals):
        if merged and start <= merged[-1][1]:
            start, previous_stop = merged.pop()
            stop = max(stop, previous_stop)
        merged.append((round(max(start, 0), 6), round(stop, 6)))
    return tuple(merged)


def _has_unique_audio(features: Fingerprint, shared_intervals: tuple[TimeInterval, ...]) -> bool:
    is_active = features.envelope > -SILENCE_DB
    active_seconds = is_active.sum() * HOP_SECONDS
    for start, stop in shared_intervals:
        is_active[round(start / HOP_SECONDS) : round(stop / HOP_SECONDS)] = False
    return bool(is_active.sum() * HOP_SECONDS >= min(_MIN_UNIQUE_SECONDS, active_seconds / 4))


def _reanalyze_recording(recording: Recording) -> Recording | str:
    """Analyze `recording` without its `omitted_intervals`, or return the error message."""
    audio = _reread_audio(recording)  # a read error may be transient, so it is not a result
    try:
        return analyze_recording(recording, audio, recording.omitted_intervals)
    except SpklibError as error:
        return f"Audio shared with other recordings was removed. {error}"


def remove_duplicates(items: Sequence[FingerprintedRecording]) -> DeduplicationResult:
    """Return recordings that have no audio in common, in time near-linear in their duration."""
    result = DeduplicationResult()
    items = _drop_full_duplicates(sorted(items, key=_get_priority), result)
    shared_intervals = _find_shared_intervals(items)
    trimmed = []
    for index, (recording, features) in enumerate(items):
        if index not in shared_intervals:
            result.recordings.append(recording)
            continue
        intervals = _merge_intervals([interval for interval, _ in shared_intervals[index]])
        others = [items[other_index][0] for _, other_index in shared_intervals[index]]
        other_names = format_truncated_list(sorted({other.name for other in others}), 2)
        speakers = {recording.speaker, *(other.speaker for other in others)}
        if _has_unique_audio(features, intervals):
            trimmed.append(replace(recording, omitted_intervals=intervals))
            seconds = sum(min(stop, features.duration_seconds) - start for start, stop in intervals)
            warning = f"{seconds:.1f} s of audio are also in {other_names}, and are omitted here."
            result.file_warnings.append((recording.name, warning))
        elif len(speakers) > 1:
            result.skipped_files[recording.name] = _format_label_conflict(speakers)
        else:
            result.duplicates.append((recording.name, other_names))
    outcomes = parallel_map(_reanalyze_recording, trimmed)
    for recording, outcome in zip(trimmed, outcomes, strict=True):
        if isinstance(outcome, str):
            result.skipped_files[recording.name] = outcome
        else:
            result.recordings.append(outcome)
    return result
