"""Waveform preprocessing: resampling, RMS normalization, framing and silence removal.

A signal has shape (n_samples,), and a sample rate is in Hz.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import soxr

from spklib._util import Array, SpklibError

__all__ = ["detect_speech_frames", "normalize_rms"]

WIDEBAND_SAMPLE_RATE = 16_000  # used for preprocessing, unless a system requires a higher one
NARROWBAND_SAMPLE_RATE = 8_000  # telephone speech: the minimum that any system supports
MEL_CORNER_HZ = 700  # the mel scale is proportional to log(1 + f / 700)
FRAME_SECONDS = 0.02  # the frame length of Mildner's segmental SNR
_VAD_THRESHOLD_DB = 30.0  # below the 95th percentile of frame power; not from either paper
MIN_DURATION_SECONDS = 0.1  # of a valid recording, excluding digital silence
_MAX_DITHER_RANGE = 4 / 32768  # 4 LSB of 16-bit audio: the peak-to-peak range of a muted input
BLOCK_SAMPLES = 1 << 18  # processed at once, to bound memory use


class Signal(Protocol):
    """An array of samples, or an object that reads slices of one on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, key: slice, /) -> Array: ...


class SignalView:
    """The concatenation of the half-open `intervals`, shape (n_intervals, 2), of `source`.

    >>> view = SignalView(np.arange(99), np.array([[10, 20], [50, 60]]))
    >>> len(view), view[8:12].tolist(), view.to_source_intervals(8, 12).tolist()
    (20, [18, 19, 50, 51], [[18, 20], [50, 52]])
    """

    def __init__(self, source: Signal, intervals: Array) -> None:
        self.source = source
        self._intervals = intervals
        self._offsets = np.r_[0, np.cumsum(intervals[:, 1] - intervals[:, 0])]

    def to_source_intervals(self, start: float, stop: float) -> Array:
        """Return the intervals of `source` that hold samples [start, stop), shape (n, 2)."""
        first = self._offsets.searchsorted(start, "right") - 1
        last = self._offsets[:-1].searchsorted(stop)
        intervals = self._intervals[first:last]
        shifted = intervals[:, :1] + ([start, stop] - self._offsets[first:last, None])
        clipped = shifted.clip(intervals[:, :1], intervals[:, 1:])
        return clipped[clipped[:, 0] < clipped[:, 1]]

    def to_file_intervals(self, start: float, stop: float) -> list[Array]:
        """Apply `to_source_intervals` repeatedly, down to the first source that is not a view."""
        intervals = list(self.to_source_intervals(start, stop))
        if not isinstance(self.source, SignalView):
            return intervals
        return [part for interval in intervals for part in self.source.to_file_intervals(*interval)]

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, key: slice) -> Array:
        start, stop, _ = key.indices(len(self))
        return concatenate_intervals(self.source, self.to_source_intervals(start, stop))


def iterate_blocks(signal: Signal, frame_length: int = 1) -> Iterator[Array]:
    """Yield consecutive blocks. All but the last hold a whole number of frames."""
    block_length = BLOCK_SAMPLES // frame_length * frame_length
    return (signal[start : start + block_length] for start in range(0, len(signal), block_length))


def compute_range(signal: Signal) -> float:
    """Return the peak-to-peak range of a nonempty signal."""
    return float(np.ptp([(block.min(), block.max()) for block in iterate_blocks(signal)]))


def resample(signal: Array, sample_rate: int, target_sample_rate: int) -> Array:
    """Resample `signal` from `sample_rate` to `target_sample_rate`.

    Examples
    --------
    >>> resample(np.zeros(16_000), 16_000, 8000).shape
    (8000,)
    """
    if sample_rate == target_sample_rate:
        return signal
    return soxr.resample(signal, sample_rate, target_sample_rate)


def resample_blocks(
    blocks: Iterable[Array], sample_rate: int, target_sample_rate: int
) -> Iterator[Array]:
    """Resample a stream of float32 blocks."""
    if sample_rate == target_sample_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(sample_rate, target_sample_rate, 1)
    dc_offset = None  # subtracted while resampling, since it would cause ringing at the edges
    for block in blocks:
        dc_offset = block.mean() if dc_offset is None else dc_offset
        yield resampler.resample_chunk(block - dc_offset) + dc_offset
    if dc_offset is not None:
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True) + dc_offset


def compute_power(signal: Array) -> float:
    """Return the mean square of `signal`.

    Examples
    --------
    >>> compute_power(np.array([3.0, -1.0]))
    5.0
    """
    return float(np.einsum("i,i->", signal, signal, dtype=np.float64)) / len(signal)


def normalize_rms(signal: Array) -> Array:
    """Normalize a signal to zero mean and unit RMS, so that features are invariant to gain.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        The samples, at any sample rate.

    Returns
    -------
    float32 array, shape (n_samples,)
        A normalized copy.

    Raises
    ------
    SpklibError
        If `signal` is not one-dimensional, is empty or constant, or has non-finite samples.

    Examples
    --------
    >>> normalize_rms(np.array([1.0, 5.0]))
    array([-1.,  1.], dtype=float32)
    """
    if signal.ndim != 1:
        raise SpklibError(f"signal must have one dimension; got shape {signal.shape}.")
    if not len(signal) or signal.min() == signal.max():
        raise SpklibError("The signal is silent.")
    centered = np.subtract(signal, signal.mean(dtype=np.float64), dtype=np.float32)
    if not np.isfinite(mean_square := compute_power(centered)):
        raise SpklibError("The signal contains NaN or infinite samples.")
    centered *= np.float32(mean_square**-0.5)
    return centered


def find_nonsilent_intervals(signal: Signal, sample_rate: int) -> Array:
    """Return the half-open sample intervals that are not digital silence, shape (n_intervals, 2).

    Digital silence is a run of constant samples of at least 20 ms. The tolerance is 120 dB below
    the signal's peak-to-peak range, which allows for a DC offset and for the rounding error that a
    resampler or a codec leaves in padding.

    Examples
    --------
    >>> find_nonsilent_intervals(np.r_[1.0, np.zeros(160), 2.0], 8000).tolist()
    [[0, 1], [161, 162]]
    """
    if len(signal) < 2:
        return np.array([[0, len(signal)]])
    tolerance = 1e-6 * compute_range(signal)
    min_length = FRAME_SECONDS * sample_rate
    boundaries = [0]
    # The blocks overlap, so a silence that spans two is found whole or in overlapping parts.
    for offset in range(0, len(signal), BLOCK_SAMPLES):
        block = signal[offset : offset + BLOCK_SAMPLES + int(min_length) + 1]
        runs = find_runs(np.abs(np.diff(block)) <= tolerance) + np.array([offset, offset + 1])
        for start, stop in runs[runs[:, 1] - runs[:, 0] >= min_length]:
            if start < boundaries[-1]:
                boundaries[-1] = stop
            else:
                boundaries += [start, stop]
    return np.reshape([*boundaries, len(signal)], (-1, 2))


def trim_recording(signal: Signal, sample_rate: int) -> SignalView:
    """Return a view of a recording without its digital silence.

    Raises SpklibError if `sample_rate` is too low, or if `signal` is too short or silent.
    """
    if sample_rate < NARROWBAND_SAMPLE_RATE:
        raise SpklibError(
            f"The sample rate must be at least {NARROWBAND_SAMPLE_RATE} Hz; got {sample_rate} Hz."
        )
    if len(signal) < MIN_DURATION_SECONDS * sample_rate:
        raise SpklibError(
            f"The signal is too short: {len(signal) / sample_rate:.3f} s, and the minimum is "
            f"{MIN_DURATION_SECONDS} s."
        )
    nonsilent = SignalView(signal, find_nonsilent_intervals(signal, sample_rate))
    if (
        len(nonsilent) < MIN_DURATION_SECONDS * sample_rate
        or compute_range(nonsilent) <= _MAX_DITHER_RANGE
    ):
        raise SpklibError("The signal is silent.")
    return nonsilent


def concatenate_intervals(signal: Signal, intervals: Array) -> Array:
    """Concatenate the samples of `signal` in `intervals`, shape (n_intervals, 2).

    Examples
    --------
    >>> concatenate_intervals(np.arange(9), np.array([[0, 2], [7, 9]]))
    array([0, 1, 7, 8])
    """
    segments = [signal[start:stop] for start, stop in intervals]
    return segments[0] if len(segments) == 1 else np.concatenate([signal[:0], *segments])


def remove_digital_silence(signal: Array, sample_rate: int) -> Array:
    """Return `signal` without digital silence, as `find_nonsilent_intervals` defines it.

    Examples
    --------
    >>> remove_digital_silence(np.r_[1.0, np.zeros(160), 2.0], 8000)
    array([1., 2.])
    """
    return concatenate_intervals(signal, find_nonsilent_intervals(signal, sample_rate))


def split_frames(signal: Array, sample_rate: int, frame_seconds: float = FRAME_SECONDS) -> Array:
    """Return a view of `signal` as non-overlapping frames, shape (n_frames, frame_length).

    Examples
    --------
    >>> split_frames(np.zeros(500), 8000).shape
    (3, 160)
    """
    frame_length = round(frame_seconds * sample_rate)
    return signal[: len(signal) // frame_length * frame_length].reshape(-1, frame_length)


def compute_frame_power(
    signal: Array, sample_rate: int, frame_seconds: float = FRAME_SECONDS
) -> Array:
    """Return the mean square of each non-overlapping frame, shape (n_frames,)."""
    frames = split_frames(signal, sample_rate, frame_seconds)
    return np.einsum("ij,ij->i", frames, frames) / frames.shape[1]


def detect_speech_frames(signal: Array, sample_rate: int) -> Array:
    """Run energy-based voice activity detection (VAD) on non-overlapping 20 ms frames.

    This VAD replaces the endpoint detector of Li et al. that Mildner used. Unlike
    `speech.find_speech`, it classifies any loud sound as speech.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        The samples. A final incomplete frame is ignored.
    sample_rate : int
        In Hz.

    Returns
    -------
    bool array, shape (n_frames,)
        True for each frame whose power is less than 30 dB below the 95th percentile of all frames.

    Examples
    --------
    >>> detect_speech_frames(np.repeat([1.0, 0.01, 0.5], 160), 8000)
    array([ True, False,  True])
    """
    power = compute_frame_power(signal, sample_rate)
    if not len(power):
        return np.zeros(0, bool)
    return power > np.percentile(power, 95) * 10 ** (-_VAD_THRESHOLD_DB / 10)


def remove_silence(signal: Array, sample_rate: int, *, clean: Array | None = None) -> Array:
    """Remove non-speech frames. If `clean` (`signal` before added noise) is set, VAD runs on it."""
    is_speech = detect_speech_frames(signal if clean is None else clean, sample_rate)
    return split_frames(signal, sample_rate)[is_speech].ravel()


def find_runs(mask: Array) -> Array:
    """Return the start and stop index of each run of true values, shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
