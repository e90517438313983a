"""Downmixing multichannel audio, and detecting one speaker per channel and their crosstalk."""

from collections.abc import Iterable

import numpy as np
import scipy.ndimage

from spklib._util import Array, SpklibError
from spklib.waveform import Signal, find_runs, iterate_blocks

_FRAME_SECONDS = 0.05  # longer than the delay between two microphones in a room
_MIN_SPEECH_FRAMES = 6  # speech lasts at least 0.3 s, and a click does not
_MIN_DYNAMIC_RANGE = 10 ** (10 / 20)  # speech is 10 dB above its noise floor; steady noise is not
_MIN_RELATIVE_LEVEL = 10 ** (-50 / 20)  # a channel 50 dB below the loudest is unused
_MIN_ENVELOPE_CORRELATION = 0.5  # between unrelated envelopes (0) and identical ones (1)
_REVERB_DECAY = 0.5 ** np.arange(10)  # power by frame, for a reverberation time of 1 s
_HOLD_FRAMES = 9  # a peak is held this long, to bridge the weak sounds within a word
_MAX_ECHO_DELAY_FRAMES = 6
_MAX_CROSSTALK_GAIN = 10 ** (-6 / 20)  # with more leakage, the channels count as one source


def to_mono(block: Array, channel: int | None) -> Array:
    """Return the 1-based `channel` of `block`, shape (n_samples, n_channels), or else the downmix.

    Examples
    --------
    >>> to_mono(np.array([[0.5, 0.25]]), None)
    array([0.375])
    """
    channel_count = block.shape[1]
    if channel is not None and not 1 <= channel <= channel_count:
        raise SpklibError(
            f"channel must be from 1 to {channel_count}, the file's channel count; "
            f"got channel={channel}."
        )
    if channel is not None or channel_count == 1:
        return np.ascontiguousarray(block[:, (channel or 1) - 1])
    deltas = np.diff(block, axis=0)
    correlations = deltas[:, 0] @ deltas
    is_inverted = correlations < -0.5 * correlations[0]  # would cancel the first channel
    return block @ np.where(is_inverted, -1, 1).astype(np.float32) / channel_count


def compute_channel_rms(block: Array, sample_rate: int) -> Array:
    """Return each channel's RMS envelope in frames of 50 ms, shape (n_channels, n_frames)."""
    frame_length = max(1, round(_FRAME_SECONDS * sample_rate))
    trimmed = np.ascontiguousarray(block[: len(block) // frame_length * frame_length].T)
    return trimmed.reshape(block.shape[1], -1, frame_length).std(axis=2)


def _compute_peak_levels(envelopes: Array) -> Array:
    """Return the RMS level that each channel reaches for `_MIN_SPEECH_FRAMES` in total."""
    return np.sort(envelopes, axis=1)[:, -_MIN_SPEECH_FRAMES]


def _is_same_source(first: Array, second: Array) -> bool:
    """Return whether two RMS envelopes are correlated, allowing for reverberation in either."""

    def add_reverb(envelope: Array) -> Array:
        return np.sqrt(np.convolve(envelope**2, _REVERB_DECAY)[: len(envelope)])

    pairs = (first, second), (add_reverb(first), second), (first, add_reverb(second))
    return any(np.corrcoef(pair)[0, 1] > _MIN_ENVELOPE_CORRELATION for pair in pairs)


def find_speaker_channels(envelopes: Array) -> tuple[int, ...]:
    """Return one 1-based channel for each speaker, or an empty tuple if there are fewer than two.

    Microphones that record the same source have correlated envelopes, however much their waveforms
    differ. The two channels of a telephone call do not.

    Parameters
    ----------
    envelopes : array, shape (n_channels, n_frames)
        From `compute_channel_rms`.

    Examples
    --------
    >>> envelopes = np.repeat([[1.0, 0.01], [0.01, 1.0]], 20, axis=1)
    >>> find_speaker_channels(envelopes), find_speaker_channels(envelopes[[0, 0]])
    ((1, 2), ())
    """
    if envelopes.shape[1] < 2 * _MIN_SPEECH_FRAMES:
        return ()
    levels = _compute_peak_levels(envelopes)
    speaker_envelopes: dict[int, Array] = {}
    for index in np.argsort(-levels, kind="stable").tolist():
        if levels[index] <= _MIN_RELATIVE_LEVEL * levels.max():
            break
        envelope = envelopes[index] / levels[index]
        noise_floor = np.percentile(envelope[envelope > 1e-4], 10)  # excludes digital silence
        if noise_floor < 1 / _MIN_DYNAMIC_RANGE and not any(
            _is_same_source(envelope, other) for other in speaker_envelopes.values()
        ):
            speaker_envelopes[index + 1] = envelope
    return tuple(sorted(speaker_envelopes)) if len(speaker_envelopes) > 1 else ()


def find_crosstalk(signals: Iterable[Signal], sample_rate: int) -> list[Array]:
    """Find the intervals in which each channel holds only the echo or leakage of another.

    There, another channel is louder, both absolutely and relative to each channel's peak level. A
    quiet channel therefore keeps its speech, as do two speakers who talk at once.

    Parameters
    ----------
    signals : iterable of array, each of shape (n_samples,)
        The channels of `find_speaker_channels`. Only one is held in memory at a time.
    sample_rate : int
        In Hz.

    Returns
    -------
    list of array, each of shape (n_intervals, 2)
        Half-open sample intervals, for each channel. The last may exceed the signal by one frame.

    Examples
    --------
    >>> signals = np.repeat([[1.0, 0.1], [0.1, 1.0]], 2000, axis=1) * np.tile([1, -1], 2000)
    >>> [intervals.tolist() for intervals in find_crosstalk(signals, 1000)]
    [[[2200, 4050]], [[0, 1800]]]
    """
    frame_length = round(_FRAME_SECONDS * sample_rate)

    def compute_envelope(signal: Signal) -> Array:
        blocks = iterate_blocks(signal, max(1, frame_length))
        return np.hstack([compute_channel_rms(block[:, None], sample_rate) for block in blocks])

    envelopes = np.vstack([compute_envelope(signal) for signal in signals])
    levels = _compute_peak_levels(envelopes)
    peaks = scipy.ndimage.maximum_filter1d(envelopes, _HOLD_FRAMES)
    echo_peaks = scipy.ndimage.maximum_filter1d(
        peaks, _MAX_ECHO_DELAY_FRAMES + 1, origin=_MAX_ECHO_DELAY_FRAMES // 2
    )
    intervals = []
    for index, level in enumerate(levels):
        gains = _MAX_CROSSTALK_GAIN * np.minimum(level / levels, 1)
        gains[index] = 0
        is_crosstalk = peaks[index] < (gains[:, None] * echo_peaks).max(axis=0)
        is_crosstalk = np.r_[is_crosstalk, is_crosstalk[-1]]  # for the final, incomplete frame
        intervals.append(find_runs(is_crosstalk) * frame_length)
    return intervals
