"""Zhang's observation matrix and its gammatone filterbank. See notebook 06.

The function `spklib.features.gammatone` shadows this module, so import the module's other names
with `from spklib.features.gammatone import ...`.
"""

import math
from functools import cache

import numpy as np
import scipy.fft

from spklib._util import Array, SpklibError, validate_choice, validate_sample_rate, validate_signal
from spklib.features import kernels
from spklib.waveform import FRAME_SECONDS

DEFAULT_N_CHANNELS = 30  # as in Zhang's experiments
DEFAULT_FMIN_HZ = 100.0  # lowest center frequency, as in the paper's Fig. 2
# Interpretations of the paper's text. The first is the default.
OBSERVATION_VARIANTS = ("whole", "frames", "energy")
DEFAULT_KEEP_DC = True  # the paper drops no bin
MAX_TRANSFORM_SECONDS = 30.0  # a longer signal is split into equal segments, to bound memory
_FRAME_LENGTH = 512  # samples, for reading="frames"
_LOG_OFFSET = 1e-8  # added before the logarithm, since the filter output crosses zero
_CHANNELS_PER_BATCH = 8  # the FFTs of one batch fit in the CPU cache

# Glasberg and Moore's equivalent rectangular bandwidth (ERB): f / Q + 24.7 Hz.
_EAR_Q = 9.26449
_MIN_BANDWIDTH_HZ = 24.7
_BANDWIDTH_ERB = 1.019  # matches a fourth-order gammatone to the auditory filter (Patterson)


def observation(
    signal: Array,
    rate: int,
    *,
    n_channels: int = DEFAULT_N_CHANNELS,
    reading: str = OBSERVATION_VARIANTS[0],
    keep_dc: bool = DEFAULT_KEEP_DC,
) -> Array:
    """Compute Zhang's observation matrix X, transposed.

    The signal is filtered by `gammatone`. Each channel's observations are the magnitude DFT of the
    logarithm of its absolute output. A signal longer than 30 s is split into equal segments, whose
    observations are concatenated.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    rate : int
        Sample rate in Hz.
    n_channels : int
        Number of gammatone filters, at least 2.
    reading : {"whole", "frames", "energy"}
        Interpretation of the paper, which lists filterbank, logarithm, Fourier transform and
        magnitude, and mentions no framing. "whole" is one DFT of the whole signal, "frames" is one
        DFT per frame of 512 samples, and "energy" is the log energy of 20 ms frames with no DFT.
    keep_dc : bool
        Whether to keep the DC bin, which across channels is the long-term log spectrum.

    Returns
    -------
    array, shape (n_observations, n_channels)
        One row per DFT bin of each frame, or per frame for "energy".

    Examples
    --------
    >>> signal = np.random.default_rng(0).normal(size=16000)
    >>> observation(signal, 16000, keep_dc=True).shape
    (8001, 30)
    >>> observation(signal, 16000, reading="energy").shape
    (50, 30)
    """
    signal = validate_signal(signal)
    validate_sample_rate(rate)
    validate_choice("reading", reading, OBSERVATION_VARIANTS)
    min_length = max(_FRAME_LENGTH, FRAME_SECONDS * rate)
    if len(signal) < min_length:
        raise SpklibError(
            f"The signal is too short: it has {len(signal)} samples, and one frame needs "
            f"{math.ceil(min_length)}."
        )
    matrices = []
    for segment in np.array_split(signal, math.ceil(len(signal) / rate / MAX_TRANSFORM_SECONDS)):
        frame_length = _compute_frame_length(reading, len(segment), rate)
        n_samples = len(segment) // frame_length * frame_length
        output = gammatone(segment[:n_samples], rate, n_channels=n_channels)
        frames = output.T.reshape(n_channels, -1, frame_length)
        if reading == "energy":
            matrices.append(_compute_log_energy(frames))
        else:
            matrices.append(_compute_magnitude_spectra(frames, keep_dc))
        del output, frames  # free them before the next segment's are allocated
    return matrices[0] if len(matrices) == 1 else np.concatenate(matrices)


def _compute_frame_length(variant: str, n_samples: int, sample_rate: int) -> int:
    if variant == "whole":  # round down to a fast FFT length
        return scipy.fft.prev_fast_len(n_samples, real=True)
    return _FRAME_LENGTH if variant == "frames" else round(FRAME_SECONDS * sample_rate)


def _compute_magnitude_spectra(frames: Array, keep_dc: bool) -> Array:
    """Return |DFT(log |y|)|, overwriting `frames`, shape (n_channels, n_frames, frame_length)."""
    n_channels, n_frames, frame_length = frames.shape
    first_bin = 0 if keep_dc else 1
    out = np.empty((n_channels, n_frames, frame_length // 2 + 1 - first_bin), np.float32)
    for first_channel in range(0, n_channels, _CHANNELS_PER_BATCH):
        batch = slice(first_channel, first_channel + _CHANNELS_PER_BATCH)
        y = frames[batch]
        kernels.replace_by_log_magnitude(y.reshape(-1, copy=False), _LOG_OFFSET)
        np.abs(scipy.fft.rfft(y)[:, :, first_bin:], out=out[batch])
    return out.reshape(n_channels, -1).T


def _compute_log_energy(frames: Array) -> Array:
    """Return the logarithm of each frame's mean square, shape (n_frames, n_channels)."""
    return np.log(np.einsum("cft,cft->fc", frames, frames) / frames.shape[2] + _LOG_OFFSET)


def gammatone(
    signal: Array, rate: int, *, n_channels: int = DEFAULT_N_CHANNELS, low: float = DEFAULT_FMIN_HZ
) -> Array:
    """Apply a fourth-order gammatone filterbank, giving Zhang's Y.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    rate : int
        Sample rate in Hz.
    n_channels : int
        Number of gammatone filters, at least 2.
    low : float
        Center frequency of the lowest channel, in Hz.

    Returns
    -------
    array, shape (n_samples, n_channels)
        Filter outputs as float32, in order of increasing center frequency.

    Examples
    --------
    A tone is strongest in the channel that is centered on its frequency:

    >>> tone = np.sin(2 * np.pi * compute_center_frequencies(16000)[7] * np.arange(4000) / 16000)
    >>> int(gammatone(tone, 16000).std(axis=0).argmax())
    7
    """
    signal = validate_signal(signal)
    validate_sample_rate(rate)
    return kernels.apply_sos_filterbank(signal, make_gammatone_sos(rate, n_channels, fmin=low)).T


def compute_center_frequencies(
    sample_rate: int, n_channels: int = DEFAULT_N_CHANNELS, *, fmin: float = DEFAULT_FMIN_HZ
) -> Array:
    """Compute gammatone center frequencies, evenly spaced on the ERB scale.

    Parameters
    ----------
    sample_rate : int
        In Hz.
    n_channels : int
        Number of gammatone filters, at least 2.
    fmin : float
        Lowest center frequency, in Hz.

    Returns
    -------
    array, shape (n_channels,)
        Frequencies in Hz, from `fmin` to one spacing below the Nyquist frequency.

    Examples
    --------
    >>> compute_center_frequencies(16000, 4).round().tolist()
    [100.0, 507.0, 1416.0, 3450.0]
    """
    validate_sample_rate(sample_rate)
    if not 0 < fmin < sample_rate / 2 or n_channels < 2:
        raise SpklibError(
            "A gammatone filterbank needs n_channels >= 2 and a lowest center frequency between 0 "
            f"and the Nyquist frequency, {sample_rate / 2:g} Hz; got {n_channels=} and {fmin:g} Hz."
        )
    corner_hz = _EAR_Q * _MIN_BANDWIDTH_HZ
    shifted_hz = np.geomspace(fmin + corner_hz, sample_rate / 2 + corner_hz, n_channels + 1)
    return shifted_hz[:-1] - corner_hz


@cache
def make_gammatone_sos(
    sample_rate: int, n_channels: int = DEFAULT_N_CHANNELS, *, fmin: float = DEFAULT_FMIN_HZ
) -> Array:
    """Return fourth-order gammatones as SciPy's second-order sections, shape (n_channels, 4, 6).

    A channel's sections share one pair of poles and differ in their zeros (Slaney's factorization).
    Each has unit gain at the center frequency. A single eighth-order recursion would be unstable at
    low center frequencies.

    Examples
    --------
    >>> make_gammatone_sos(16000).shape
    (30, 4, 6)
    """
    centers_hz = compute_center_frequencies(sample_rate, n_channels, fmin=fmin)[:, None]
    pole_angle = 2 * np.pi * centers_hz / sample_rate
    pole_radius = np.exp(
        -2 * np.pi * _BANDWIDTH_ERB * (centers_hz / _EAR_Q + _MIN_BANDWIDTH_HZ) / sample_rate
    )
    zero_factors = np.array([1, -1, 1, -1]) * (np.sqrt(2) + np.array([1, 1, -1, -1]))
    b1 = -pole_radius * (np.cos(pole_angle) + zero_factors * np.sin(pole_angle))
    a1 = -2 * pole_radius * np.cos(pole_angle)
    a2 = pole_radius**2
    delay = np.exp(-1j * pole_angle)  # z^-1 at the center frequency
    gain = np.abs((1 + a1 * delay + a2 * delay**2) / (1 + b1 * delay))
    return np.stack(np.broadcast_arrays(gain, gain * b1, 0.0, 1.0, a1, a2), axis=-1)
