"""Telephone channel simulation: band-pass filtering and the mu-law companding of ITU-T G.711."""

from functools import cache

import numpy as np
import scipy.fft

from spklib import waveform
from spklib._util import Array, make_rng
from spklib.waveform import NARROWBAND_SAMPLE_RATE

TELEPHONE_BAND_EDGES_HZ = (300, 350, 3350, 3400)  # corners of a trapezoidal response
_MU = 255
_LEVELS_PER_SIGN = 127  # of an 8-bit code

# Below this sample rate, the bandwidth is a telephone's or a low-rate codec's. `enroll` then passes
# all speech through `apply_telephone_channel`, and stores this key in the model's parameters.
MIN_WIDEBAND_SAMPLE_RATE = 12_000
CHANNEL_NORMALIZED_KEY = "through_line"
_MASKING_NOISE_SNR_DB = 30.0


def apply_telephone_bandpass(signal: Array) -> Array:
    """Apply a zero-phase 300-3400 Hz band-pass filter to a signal sampled at 8 kHz."""
    n_fft = scipy.fft.next_fast_len(len(signal), real=True)
    gain = np.interp(
        scipy.fft.rfftfreq(n_fft, 1 / NARROWBAND_SAMPLE_RATE), TELEPHONE_BAND_EDGES_HZ, (0, 1, 1, 0)
    )
    filtered = scipy.fft.irfft(scipy.fft.rfft(signal, n_fft) * gain.astype(np.float32), n_fft)
    return filtered[: len(signal)]


def quantize_mu_law(signal: Array) -> Array:
    """Quantize `signal` to 255 mu-law levels, with its peak as full scale.

    Examples
    --------
    >>> len(np.unique(quantize_mu_law(np.linspace(-1, 1, 100_000))))
    255
    """
    peak = np.abs(signal).max()
    compressed = np.log1p(_MU * np.abs(signal) / peak) / np.log1p(_MU)
    quantized = np.round(compressed * _LEVELS_PER_SIGN) / _LEVELS_PER_SIGN
    expanded = np.expm1(quantized * np.log1p(_MU)) / _MU
    return (np.sign(signal) * expanded * peak).astype(np.float32)


def simulate_telephone_channel(signal: Array, sample_rate: int) -> Array:
    """Apply the telephone band-pass filter and mu-law quantization at 8 kHz.

    The result has the length and the `sample_rate` (Hz) of `signal`.

    Examples
    --------
    >>> low, high = np.sin(2 * np.pi * np.outer([100, 1000], np.arange(16_000)) / 16_000)
    >>> round(float(np.corrcoef(simulate_telephone_channel(low + high, 16_000), high)[0, 1]), 2)
    1.0
    """
    narrowband_signal = waveform.resample(signal, sample_rate, NARROWBAND_SAMPLE_RATE)
    quantized = quantize_mu_law(apply_telephone_bandpass(narrowband_signal))
    return np.resize(waveform.resample(quantized, NARROWBAND_SAMPLE_RATE, sample_rate), len(signal))


def apply_telephone_channel(signal: Array, sample_rate: int) -> Array:
    """Add white noise at 30 dB SNR to mask codec and channel differences between recordings.

    If `sample_rate` is 8000, a 300-3400 Hz band-pass filter is applied first.
    Returns an array of the shape of `signal`, with approximately unit RMS.

    >>> low, high = np.sin(2 * np.pi * np.outer([100, 1000], np.arange(8000)) / 8000)
    >>> round(float(np.corrcoef(apply_telephone_channel(low + high, 8000), high)[0, 1]), 2)
    1.0
    """
    if sample_rate == NARROWBAND_SAMPLE_RATE:
        signal = apply_telephone_bandpass(signal)
    noise = _generate_masking_noise(1 << len(signal).bit_length())
    return waveform.normalize_rms(signal) + noise[: len(signal)]


@cache
def _generate_masking_noise(sample_count: int) -> Array:
    """Return fixed white noise. A longer result begins with the same samples as a shorter one."""
    noise = make_rng(0, "telephone line").standard_normal(sample_count, np.float32)
    return np.float32(10 ** (-_MASKING_NOISE_SNR_DB / 20)) * noise
