"""Audio fingerprints, which locate any segment of one signal in another.

A fingerprint is a loudness envelope and a set of landmarks, one at each peak of the envelope. Keys
from the envelope around a peak survive re-encoding. Keys from the samples at the peak find exact
copies of clips that are too short for envelope keys.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from spklib import waveform
from spklib._util import Array
from spklib.audio import Audio
from spklib.waveform import WIDEBAND_SAMPLE_RATE

HOP_SECONDS = 0.01  # between the frames of an envelope
SILENCE_DB = 30.0  # audio this far below a peak is silence, which codecs and noise alter freely

_LOW_SAMPLE_RATE = 4000  # every sample rate and codec preserves the band below 2 kHz
# A windowed-sinc high-pass at 500 Hz. It removes the band that rumble and telephone filters alter.
_LOWPASS_KERNEL = np.sinc(2 * 500 / _LOW_SAMPLE_RATE * np.arange(-24, 25)) * np.hanning(49)
_HIGHPASS_KERNEL = (np.arange(49) == 24) - _LOWPASS_KERNEL / _LOWPASS_KERNEL.sum()
# Its Toeplitz matrix, shape (80, 32), which maps 80 input samples to 32 output samples.
_HIGHPASS_MATRIX = sliding_window_view(np.pad(_HIGHPASS_KERNEL, 31), 32)[::-1].astype(np.float32)
_SMOOTHING_WINDOW = np.hanning(51).astype(np.float32)  # 50 ms, which removes pitch pulses
_PEAK_WIDTH_MS = 121  # about one landmark per syllable
_ENVELOPE_OFFSETS_MS = np.arange(-500, 501, 25)  # from the landmark
_UNRELIABLE_SLOPE_COUNT = 2
_SAMPLE_OFFSETS = np.arange(-33, 33)  # from the largest sample

_PROBE_FRAMES = 50  # compared first, before and after a candidate match
_MIN_MATCH_FRAMES = 15  # shorter than a spoken digit
_MATCH_TOLERANCE = 0.3  # relative to the envelope's standard deviation
_MAX_SCORE_DROP = 60  # 0.3 s of mismatch ends a matched region


class Fingerprint(NamedTuple):
    """The envelope and landmarks of a signal.

    Attributes
    ----------
    envelope : float16 array, shape (n_frames,)
        Loudness in dB relative to its 99th percentile.
    keys, times_ms : arrays, shape (n_landmarks,)
        The hash and the time in milliseconds of each landmark.
    """

    envelope: Array
    keys: Array
    times_ms: Array

    @property
    def duration_seconds(self) -> float:
        """The duration of the signal, including digital silence."""
        return len(self.envelope) * HOP_SECONDS


def _pack_bits(bits: Array) -> Array:
    """Return a uint64 for each row of `bits`, shape (n_landmarks, at most 64)."""
    return bits @ (np.uint64(1) << np.arange(bits.shape[1], dtype=np.uint64))


def _drop_near_edges(indices: Array, margin: int, length: int) -> Array:
    return indices[(indices >= margin) & (indices < length - margin)]


def _compute_envelope_landmarks(decibels: Array, peaks: Array) -> tuple[Array, Array]:
    """Return keys and times in ms, from the signs of the envelope's slopes around each peak."""
    peaks = _drop_near_edges(peaks, _ENVELOPE_OFFSETS_MS[-1], len(decibels))
    context = decibels[peaks[:, None] + _ENVELOPE_OFFSETS_MS]
    slopes = np.diff(np.maximum(context, context.max(axis=1, keepdims=True) - SILENCE_DB))
    bits = np.repeat(slopes[None] > 0, 1 + _UNRELIABLE_SLOPE_COUNT, axis=0)
    # A codec may flip the signs of the smallest slopes, so each of those gives another key.
    smallest = np.argsort(np.where(slopes, np.abs(slopes), np.inf), axis=1)
    for rank in range(_UNRELIABLE_SLOPE_COUNT):
        bits[1 + rank, np.arange(len(peaks)), smallest[:, rank]] ^= True
    return _pack_bits(np.concatenate(bits)), np.tile(peaks, len(bits))


def _compute_sample_landmarks(signal: Array, peaks: Array, sample_rate: int) -> tuple[Array, Array]:
    """Return keys and times in ms, from the signs of the waveform's curvature at each peak."""
    centers = _drop_near_edges(peaks * sample_rate // 1000, 256, len(signal))
    magnitudes = np.abs(signal[centers[:, None] + np.arange(-128, 128)])
    largest = centers - 128 + magnitudes.argmax(axis=1)
    curvature = np.diff(signal[largest[:, None] + _SAMPLE_OFFSETS], 2)
    return _pack_bits(curvature > 0), largest * 1000 // sample_rate


def _apply_highpass(signal: Array) -> Array:
    """Return `np.convolve(signal, _HIGHPASS_KERNEL, "same")`, by a faster matrix product."""
    input_length, output_length = _HIGHPASS_MATRIX.shape
    padded = np.pad(signal, (len(_HIGHPASS_KERNEL) // 2, input_length))
    blocks = sliding_window_view(padded, input_length)[::output_length].copy()
    return (blocks @ _HIGHPASS_MATRIX).ravel()[: len(signal)]


def _downsample_signal(signal: Array, sample_rate: int) -> Array:
    """Return the band from 500 Hz to 2 kHz, at `_LOW_SAMPLE_RATE`."""
    low_band = soxr.resample(signal - signal.mean(), sample_rate, _LOW_SAMPLE_RATE, "LQ")
    return _apply_highpass(low_band)


def compute_fingerprint(signal: Array, sample_rate: int) -> Fingerprint:
    """Compute the fingerprint of at least 0.1 s of audio. It is invariant to gain and DC offset."""
    power = waveform.compute_frame_power(
        _downsample_signal(signal, sample_rate), _LOW_SAMPLE_RATE, 0.001
    )
    power = np.convolve(power, _SMOOTHING_WINDOW, mode="same")
    decibels = 10 * np.log10(power + 1e-8 * power.max() + 1e-30)
    envelope = decibels[:: round(1000 * HOP_SECONDS)]
    decibels -= np.sort(envelope)[-1 - len(envelope) // 100]  # also shifts the view `envelope`
    is_maximum = decibels == maximum_filter1d(decibels, _PEAK_WIDTH_MS)
    is_rising = decibels > np.roll(decibels, 1)
    peaks = np.flatnonzero(is_maximum & is_rising & (decibels > -SILENCE_DB))
    envelope_keys, envelope_times = _compute_envelope_landmarks(decibels, peaks)
    sample_keys, sample_times = _compute_sample_landmarks(signal, peaks, sample_rate)
    times_ms = np.concatenate([envelope_times, sample_times]).astype(np.uint32)
    keys = np.concatenate([envelope_keys, sample_keys])
    return Fingerprint(envelope.astype(np.float16), keys, times_ms)


def find_candidate_matches(fingerprints: Sequence[Fingerprint]) -> list[tuple[int, int, int, int]]:
    """Return (first index, second index, ms in first, ms in second) for landmarks with equal keys.

    A landmark is paired only with the first occurrence of its key, so a jingle in n files gives
    O(n) candidates, not O(n²).
    """
    _, keys, times_ms = zip(*fingerprints, strict=True)
    signal_indices = np.repeat(np.arange(len(keys)), list(map(len, keys)))
    times = np.concatenate(times_ms)
    _, first, inverse = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    later = np.flatnonzero(signal_indices[first[inverse]] != signal_indices)
    earlier = first[inverse[later]]
    columns = signal_indices[earlier], signal_indices[later], times[earlier], times[later]
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def _find_best_prefix_length(scores: Array) -> int:
    """Return the length of the prefix of `scores` with the maximum sum.

    The search stops when the cumulative sum is `_MAX_SCORE_DROP` below its running maximum.
    """
    sums = np.r_[0, np.cumsum(scores)]
    has_dropped = np.maximum.accumulate(sums) - sums > _MAX_SCORE_DROP
    return int(sums[: has_dropped.argmax() or None].argmax())


def extend_match(
    first: Fingerprint, second: Fingerprint, time: float, delay: float
) -> tuple[float, float, float] | None:
    """Find the region around `time` in `first` whose envelope `second` has `delay` seconds later.

    Returns
    -------
    (start, stop, gain_db), or None if the envelopes differ
        The region in seconds of `first`, and the level of `second` relative to `first`.
    """
    frame = round(time / HOP_SECONDS)
    shift = math.floor(delay / HOP_SECONDS)
    min_frame, max_frame = (
        max(0, -shift),
        min(len(first.envelope), len(second.envelope) - shift - 1),
    )
    probe = max(min_frame, frame - _PROBE_FRAMES), min(max_frame, frame + _PROBE_FRAMES)
    if probe[1] - probe[0] < _MIN_MATCH_FRAMES:
        return None

    def align_frames(start: int, stop: int) -> tuple[Array, Array]:
        shifted = second.envelope[start + shift : stop + shift + 1].astype(np.float32)
        interpolated = shifted[:-1] + (delay / HOP_SECONDS - shift) * np.diff(shifted)
        return first.envelope[start:stop].astype(np.float32), interpolated

    reference, other = align_frames(*probe)
    floor = reference.max() - SILENCE_DB
    gain_db = float(np.median((other - reference)[reference >= np.median(reference)]))
    tolerance = _MATCH_TOLERANCE * np.maximum(reference, floor).std()

    def compare_frames(reference: Array, other: Array) -> Array:
        return np.abs(np.maximum(reference, floor) - np.maximum(other - gain_db, floor)) < tolerance

    if compare_frames(reference, other)[reference > floor].mean() < 0.8:
        return None
    reference, other = align_frames(min_frame, max_frame)
    scores = np.where(compare_frames(reference, other), np.where(reference > floor, 1, 0.01), -2)
    start = frame - _find_best_prefix_length(scores[: frame - min_frame][::-1])
    stop = frame + _find_best_prefix_length(scores[frame - min_frame :])
    if stop - start < _MIN_MATCH_FRAMES:
        return None
    return start * HOP_SECONDS, stop * HOP_SECONDS, gain_db


def is_same_waveform(first: Audio, second: Audio, min_correlation: float) -> bool:
    """Return whether two segments correlate above a limit in 0.5-2 kHz, within a lag of 20 ms."""
    # Upsampled again, since a lag of half a sample at 4 kHz would lower the correlation.
    reference, other = (
        waveform.resample(
            _downsample_signal(audio.samples, audio.sample_rate),
            _LOW_SAMPLE_RATE,
            WIDEBAND_SAMPLE_RATE,
        )
        for audio in (first, second)
    )
    max_lag = round(0.02 * WIDEBAND_SAMPLE_RATE)
    reference = reference[max_lag:-max_lag]
    peak = np.abs(np.correlate(other, reference)).max()
    norms = np.linalg.norm(reference) * np.linalg.norm(other[max_lag:-max_lag])
    return bool(peak > min_correlation * norms)
