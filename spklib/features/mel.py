"""Mel spectra, MFCCs and deltas (Mildner, Eq. 6 to 9). See notebook 01."""

from functools import cache

import numpy as np

from spklib._util import (
    Array,
    SpklibError,
    validate_frames,
    validate_numeric_array,
    validate_sample_rate,
)
from spklib.features.spectrum import (
    BASELINE_N_BANDS,
    BASELINE_N_CEPSTRA,
    PREEMPHASIS_COEFFICIENT,
    compute_band_spectrum,
    compute_fft_size,
    make_baseline_framing,
    power_to_db,
)
from spklib.waveform import MEL_CORNER_HZ

# Mildner's parameters, for speech at 8 kHz.
DEFAULT_FRAME_LENGTH = 256  # K, in samples
DEFAULT_HOP_LENGTH = 80  # samples: the paper's "overlap of 80", interpreted as a 10 ms hop
DEFAULT_N_BANDS = 19  # M
DEFAULT_N_CEPSTRA = 12  # N

_MIN_PEAK_WEIGHT = 1e-6  # a filter with a lower peak falls between two FFT bins


def log_mel(
    signal: Array,
    rate: int,
    *,
    n_bands: int = DEFAULT_N_BANDS,
    frame_length: int = DEFAULT_FRAME_LENGTH,
    step: int = DEFAULT_HOP_LENGTH,
) -> Array:
    """Compute the log-mel spectrum with a Hann window (Mildner, Eq. 6 to 8).

    As in the paper, the filterbank is applied to the magnitude spectrum, not the power spectrum.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    rate : int
        Sample rate in Hz.
    n_bands : int
        Number of mel bands.
    frame_length : int
        Window length in samples.
    step : int
        Hop length in samples. An incomplete last frame is dropped.

    Returns
    -------
    array, shape (n_frames, n_bands)
        10 log10 of each band's weighted sum of magnitudes, with a floor of -100.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000)
    >>> spectrum = log_mel(tone, 8000)
    >>> spectrum.shape, int(spectrum[0].argmax())
    ((97, 19), 8)
    """
    validate_sample_rate(rate)
    filterbank = make_mel_filterbank(rate, compute_fft_size(frame_length), n_bands)
    window = np.hanning(frame_length)
    magnitudes = compute_band_spectrum(signal, window, step, filterbank, squared=False)  # Eq. 6, 7
    return power_to_db(magnitudes)  # Eq. 8


@cache
def make_mel_filterbank(
    sample_rate: int, n_fft: int, n_bands: int, *, fmin: float = 0.0, fmax: float | None = None
) -> Array:
    """Build triangular filters of unit height, evenly spaced in mel (Mildner, Fig. 1).

    Parameters
    ----------
    sample_rate : int
        In Hz.
    n_fft : int
        FFT length in samples.
    n_bands : int
        Number of mel bands.
    fmin, fmax : float, optional
        Lowest and highest band edges in Hz. The defaults are 0 and the Nyquist frequency.

    Returns
    -------
    array, shape (n_bands, n_fft / 2 + 1)
        Weights of the FFT bins. The array is read-only.

    Examples
    --------
    >>> make_mel_filterbank(8000, 256, 19).shape
    (19, 129)
    """
    validate_sample_rate(sample_rate)
    fmax = sample_rate / 2 if fmax is None else fmax
    if not 0 <= fmin < fmax <= sample_rate / 2:
        raise SpklibError(
            f"Band edges must satisfy 0 <= fmin < fmax <= {sample_rate / 2:g} Hz (Nyquist); "
            f"got {fmin=:g} and {fmax=:g}. Lower the edge, or raise the sample rate."
        )
    edges = (
        np.geomspace(MEL_CORNER_HZ + fmin, MEL_CORNER_HZ + fmax, n_bands + 2)[:, None]
        - MEL_CORNER_HZ
    )
    frequencies = np.fft.rfftfreq(n_fft, 1 / sample_rate)
    lower_slopes = (frequencies - edges[:-2]) / (edges[1:-1] - edges[:-2])
    upper_slopes = (edges[2:] - frequencies) / (edges[2:] - edges[1:-1])
    filterbank = np.minimum(lower_slopes, upper_slopes).clip(min=0).astype(np.float32)
    if n_bands < 1 or filterbank.max(axis=1).min() < _MIN_PEAK_WEIGHT:
        raise SpklibError(
            f"The mel filterbank has empty bands with {n_bands=} and {n_fft=} at {sample_rate} Hz. "
            "Use fewer bands or longer frames."
        )
    filterbank.flags.writeable = False
    return filterbank


def cepstra(log_spectrum: Array, n_cepstra: int = DEFAULT_N_CEPSTRA) -> Array:
    """Compute cepstral coefficients as the DCT-II of a log spectrum (Mildner, Eq. 9).

    Parameters
    ----------
    log_spectrum : array, shape (n_frames, n_bands)
        Log band energies, usually the output of `log_mel`.
    n_cepstra : int
        Number of coefficients, from 1 to n_bands - 1.

    Returns
    -------
    array, shape (n_frames, n_cepstra)
        Coefficients c1 to c(n_cepstra). c0 is omitted, so the result is independent of gain.

    Examples
    --------
    >>> np.allclose(cepstra(np.full((5, 19), 3.0)), np.zeros((5, 12)), atol=1e-5)
    True
    """
    log_spectrum = validate_frames(log_spectrum, "log_spectrum")
    return log_spectrum @ make_dct_basis(log_spectrum.shape[1], n_cepstra)  # Eq. 9


@cache
def make_dct_basis(n_bands: int, n_cepstra: int) -> Array:
    """Return the DCT basis of Mildner's Eq. 9, n = 1 to n_cepstra, shape (n_bands, n_cepstra).

    Examples
    --------
    >>> make_dct_basis(3, 1).ravel().round(2)
    array([ 1.73,  0.  , -1.73], dtype=float32)
    """
    if not 0 < n_cepstra < n_bands:
        raise SpklibError(
            f"n_cepstra must be from 1 to {n_bands - 1} for {n_bands=}; got {n_cepstra=}."
        )
    m = np.arange(1, n_bands + 1)[:, None]
    n = np.arange(1, n_cepstra + 1)
    return (2 * np.cos(np.pi / n_bands * n * (m - 0.5))).astype(np.float32)  # Eq. 9


def deltas(features: Array) -> Array:
    """Compute delta features as first-order differences along time, as Mildner does.

    Parameters
    ----------
    features : array, shape (n_frames, n_features) or (n_frames,)
        One feature vector per frame.

    Returns
    -------
    array, same shape as `features`
        Each frame minus the previous frame. The first frame is zero.

    Examples
    --------
    >>> deltas(np.array([1.0, 4.0, 2.0])).tolist()
    [0.0, 3.0, -2.0]
    """
    features = validate_numeric_array(features, "features")
    if features.ndim != 1:
        features = validate_frames(features, "features")
    return np.diff(features, axis=0, prepend=features[:1])


def mfcc(
    signal: Array,
    rate: int,
    *,
    n_cepstra: int = BASELINE_N_CEPSTRA,
    n_bands: int = BASELINE_N_BANDS,
) -> Array:
    """Compute the mel-frequency cepstral coefficients (MFCC) of Zhang's baseline.

    The mel filterbank is applied to the power spectrum of 25 ms Hamming windows every 10 ms, after
    pre-emphasis with a coefficient of 0.97.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    rate : int
        Sample rate in Hz.
    n_cepstra : int
        Number of coefficients, from 1 to `n_bands` - 1.
    n_bands : int
        Number of mel bands.

    Returns
    -------
    array, shape (n_frames, n_cepstra)
        Coefficients c1 to c(n_cepstra) of the mel spectrum in dB, as float32.

    Examples
    --------
    >>> mfcc(np.random.default_rng(0).normal(size=16000), 16000).shape
    (98, 24)
    """
    window, hop_length = make_baseline_framing(rate)
    filterbank = make_mel_filterbank(rate, compute_fft_size(len(window)), n_bands)
    powers = compute_band_spectrum(
        signal, window, hop_length, filterbank, preemphasis=PREEMPHASIS_COEFFICIENT
    )
    return cepstra(power_to_db(powers), n_cepstra)
