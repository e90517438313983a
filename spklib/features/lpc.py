"""Cepstra of all-pole models: LPCC, and Hermansky's perceptual linear prediction (PLP)."""

from functools import cache

import numpy as np

from spklib._util import Array, SpklibError, validate_frames
from spklib.features import kernels
from spklib.features.spectrum import (
    BASELINE_N_BANDS,
    BASELINE_N_CEPSTRA,
    POWER_FLOOR,
    PREEMPHASIS_COEFFICIENT,
    compute_band_spectrum,
    compute_fft_size,
    make_baseline_framing,
)

DEFAULT_LPCC_BAND = 0.9  # fraction of the Nyquist frequency; MP3 at any quality removes the rest
_WHITE_NOISE_FRACTION = 1e-9  # of the frame power; keeps the equations of a pure tone nonsingular


def lpcc(
    signal: Array,
    rate: int,
    *,
    n_cepstra: int = BASELINE_N_CEPSTRA,
    band: float = DEFAULT_LPCC_BAND,
) -> Array:
    """Compute linear prediction cepstral coefficients (LPCC) by the autocorrelation method.

    Framing and pre-emphasis are those of `mfcc`: 25 ms Hamming windows every 10 ms.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    rate : int
        Sample rate in Hz.
    n_cepstra : int
        Number of cepstral coefficients, and the order of the all-pole model.
    band : float
        Modeled bandwidth as a fraction of the Nyquist frequency, in (0, 1] (Makhoul's selective
        linear prediction); 1 is the standard method. Poles fitted to a codec's low-pass cutoff
        would change every coefficient.

    Returns
    -------
    array, shape (n_frames, n_cepstra)
        Coefficients c1 to c(n_cepstra), as float32.

    Examples
    --------
    >>> lpcc(np.random.default_rng(0).normal(size=16000), 16000).shape
    (98, 24)
    """
    if not 0 < band <= 1:
        raise SpklibError(
            f"band must be in (0, 1], as a fraction of the Nyquist frequency; got {band=}."
        )
    window, hop_length = make_baseline_framing(rate)
    nyquist_bin = compute_fft_size(len(window) + n_cepstra) // 2  # avoids circular aliasing
    max_bin = int(band * nyquist_bin)
    inverse_dft = np.pad(
        _make_inverse_dft(max_bin + 1, n_cepstra), ((0, 0), (0, nyquist_bin - max_bin))
    )
    autocorrelation = compute_band_spectrum(
        signal, window, hop_length, inverse_dft, preemphasis=PREEMPHASIS_COEFFICIENT
    )
    return compute_all_pole_cepstra(autocorrelation)


def plp(
    signal: Array,
    rate: int,
    *,
    n_cepstra: int = BASELINE_N_CEPSTRA,
    n_bands: int = BASELINE_N_BANDS,
) -> Array:
    """Compute perceptual linear prediction (PLP) cepstra (Hermansky, 1990).

    The stages are a Bark filterbank, equal-loudness weighting, cube-root compression and an
    all-pole model. Framing is that of `mfcc`: 25 ms Hamming windows every 10 ms.

    Parameters
    ----------
    signal : array, shape (n_samples,)
        Mono audio samples.
    rate : int
        Sample rate in Hz.
    n_cepstra : int
        Number of cepstral coefficients, and the order of the all-pole model.
    n_bands : int
        Number of critical bands. It must exceed `n_cepstra`.

    Returns
    -------
    array, shape (n_frames, n_cepstra)
        Coefficients c1 to c(n_cepstra), as float32.

    Examples
    --------
    >>> plp(np.random.default_rng(0).normal(size=16000), 16000).shape
    (98, 24)
    """
    window, hop_length = make_baseline_framing(rate)
    filterbank = make_bark_filterbank(rate, compute_fft_size(len(window)), n_bands)
    intensity = np.maximum(
        compute_band_spectrum(signal, window, hop_length, filterbank), POWER_FLOOR
    )
    loudness = np.exp(np.log(intensity) / 3)  # the cube root; NumPy's cbrt is not vectorized
    autocorrelation = loudness @ _make_inverse_dft(n_bands, n_cepstra).T
    return compute_all_pole_cepstra(autocorrelation)


@cache
def make_bark_filterbank(sample_rate: int, n_fft: int, n_bands: int) -> Array:
    """Build the critical-band filterbank of PLP, with equal-loudness weighting.

    The constants are those of Hermansky's Bark scale, masking curve and equal-loudness curve.

    Parameters
    ----------
    sample_rate : int
        In Hz.
    n_fft : int
        FFT length in samples.
    n_bands : int
        Number of bands, evenly spaced in Bark from 0 to the Nyquist frequency.

    Returns
    -------
    array, shape (n_bands, n_fft / 2 + 1)
        Weights of the power spectrum's bins. The array is cached, so do not modify it.

    Examples
    --------
    >>> make_bark_filterbank(16000, 512, 30).shape
    (30, 257)
    """
    bin_barks = 6 * np.arcsinh(np.fft.rfftfreq(n_fft, 1 / sample_rate) / 600)
    center_barks = np.linspace(0, bin_barks[-1], n_bands)[:, None]
    z = center_barks - bin_barks  # masking spreads upward, so the shallow skirt is the lower one
    masking = 10 ** np.minimum(0, np.minimum(2.5 * (z + 0.5), 0.5 - z)) * (z >= -1.3) * (z <= 2.5)
    w2 = (2 * np.pi * 600 * np.sinh(center_barks / 6)) ** 2  # squared angular frequency
    equal_loudness = (w2 + 56.8e6) * w2**2 / ((w2 + 6.3e6) ** 2 * (w2 + 0.38e9))
    if sample_rate > 10_000:  # Hermansky's extra term for the loss of sensitivity above 5 kHz
        equal_loudness /= 1 + w2**3 / 9.58e26
    filterbank = masking * equal_loudness
    # The first and last bands extend beyond the spectrum, so they copy their neighbors.
    filterbank[0] = filterbank[1]
    filterbank[-1] = filterbank[-2]
    return filterbank.astype(np.float32)


def compute_all_pole_cepstra(autocorrelation: Array) -> Array:
    """Return c1 to cp of each frame's all-pole model, shape (n_frames, p).

    `autocorrelation` has shape (n_frames, p + 1), and holds lags 0 to p.

    Examples
    --------
    A single pole at a has the cepstrum a^n / n:

    >>> compute_all_pole_cepstra(np.array([[1.0, 0.5, 0.25]])).round(4).tolist()
    [[0.5, 0.125]]
    """
    autocorrelation = validate_frames(autocorrelation, "autocorrelation")
    return kernels.compute_levinson_cepstra(autocorrelation, _WHITE_NOISE_FRACTION, POWER_FLOOR)


@cache
def _make_inverse_dft(n_points: int, order: int) -> Array:
    """Return the matrix from a one-sided power spectrum to autocorrelation lags 0 to `order`."""
    if not 0 < order < n_points:
        raise SpklibError(f"n_cepstra must be from 1 to {n_points - 1}; got n_cepstra={order}.")
    return np.fft.irfft(np.eye(n_points), axis=0)[: order + 1]
