"""The log-mel filterbank of the Kaldi toolkit, which pretrained speaker encoders take as input."""

from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from spklib._util import Array, SpklibError, validate_signal

SAMPLE_RATE = 16_000
N_BANDS = 80
# Kaldi's defaults.
_FRAME_LENGTH = 400  # samples
_HOP_LENGTH = 160  # samples
_FFT_SIZE = 512
_PREEMPHASIS_COEFFICIENT = 0.97
_FMIN_HZ = 20
_WINDOW = (np.hanning(_FRAME_LENGTH) ** 0.85).astype(np.float32)  # Povey window


def split_overlapping_frames(signal: Array, frame_length: int, hop_length: int) -> Array:
    """Return a view of the complete frames of `signal`, shape (n_frames, frame_length)."""
    if len(signal) < frame_length:
        raise SpklibError(
            f"The signal is too short: it has {len(signal)} samples, and one frame needs "
            f"{frame_length}."
        )
    return sliding_window_view(signal, frame_length)[::hop_length]


def compute_band_power(frames: Array, filterbank: Array) -> Array:
    """Weight the power spectra of windowed `frames` by `filterbank`, shape (n_bands, n_bins)."""
    return np.abs(scipy.fft.rfft(frames, 2 * (filterbank.shape[1] - 1))) ** 2 @ filterbank.T


@cache
def _make_filterbank() -> Array:
    """Return filters that are triangular on the mel scale, shape (n_bins, N_BANDS)."""
    bin_mels = np.log1p(scipy.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    edges, width = np.linspace(np.log1p(_FMIN_HZ / 700), bin_mels[-1], N_BANDS + 2, retstep=True)
    return np.maximum(0, 1 - abs(bin_mels[:, None] - edges[1:-1]) / width).astype(np.float32)


def compute_kaldi_fbank(signal: Array) -> Array:
    """Return the natural logarithm of 80 mel band powers every 10 ms, shape (n_frames, 80).

    `signal` has shape (n_samples,) and a sample rate of 16 kHz.

    Examples
    --------
    >>> compute_kaldi_fbank(np.random.default_rng(0).normal(size=16_000)).shape
    (98, 80)
    """
    frames = split_overlapping_frames(validate_signal(signal), _FRAME_LENGTH, _HOP_LENGTH)
    frames = frames - frames.mean(axis=1, keepdims=True)
    # The first sample needs no pre-emphasis, since the window is zero there.
    frames[:, 1:] -= _PREEMPHASIS_COEFFICIENT * frames[:, :-1]
    power = compute_band_power(frames * _WINDOW, _make_filterbank().T)
    return np.log(np.maximum(power, np.finfo(np.float32).eps))
