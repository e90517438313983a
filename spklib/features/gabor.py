"""Spectro-temporal Gabor filters and their features (Mildner, Eq. 10 and 11). Notebook 01."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from spklib._util import Array, SpklibError, validate_frames, validate_numeric_array
from spklib.features.mel import DEFAULT_HOP_LENGTH, DEFAULT_N_BANDS
from spklib.waveform import NARROWBAND_SAMPLE_RATE

DEFAULT_FRAME_RATE_HZ = NARROWBAND_SAMPLE_RATE / DEFAULT_HOP_LENGTH  # of Mildner's log-mel spectrum
HALF_WIDTH_FRAMES = 50  # the paper's tau_max: frames on each side of the kernel's center
KERNEL_LENGTH_FRAMES = 2 * HALF_WIDTH_FRAMES + 1

# The paper gives no ranges for its random filters. Each range starts at the lowest modulation
# frequency whose Gaussian envelope fits in the kernel, and ends at the Nyquist limit of its axis.
TEMPORAL_RANGE_HZ = (2.0, 50.0)
SPECTRAL_RANGE_CYCLES_PER_BAND = (0.04, 0.5)

# Filters are applied by FFT convolution of overlapping segments (overlap-save).
FFT_LENGTH_FRAMES = 512
FFT_HOP_FRAMES = FFT_LENGTH_FRAMES - 2 * HALF_WIDTH_FRAMES  # valid output frames per segment


class GaborFilter(NamedTuple):
    """Parameters of one spectro-temporal Gabor filter.

    On each axis, the Gaussian envelope's standard deviation is half a period of the carrier,
    pi / omega. If a frequency is zero, the envelope is that of the lowest frequency that the filter
    search draws (2 Hz, or 0.04 cycles per band).

    Attributes
    ----------
    center_band : float
        Zero-based index of the mel band at the filter's center.
    temporal_frequency : float
        Temporal modulation frequency in Hz. Its sign is the sweep direction.
    spectral_frequency : float
        Spectral modulation frequency in cycles per band.
    """

    center_band: float
    temporal_frequency: float
    spectral_frequency: float


GaborFilters = Sequence[GaborFilter] | Array  # an array has one row per filter


def validate_filters(filters: GaborFilters) -> Array:
    """Return one or more filters as an array of shape (n_filters, 3), or raise SpklibError."""
    filter_array = validate_numeric_array(filters, "filters")
    if (
        filter_array.ndim not in (1, 2)
        or filter_array.shape[-1] != len(GaborFilter._fields)
        or not filter_array.size
    ):
        raise SpklibError(
            "filters must have shape (n_filters, 3), with columns center_band, temporal_frequency "
            f"and spectral_frequency; got shape {filter_array.shape}."
        )
    return np.atleast_2d(filter_array).astype(float)


def make_gabor_kernels(
    filters: GaborFilters,
    *,
    n_bands: int = DEFAULT_N_BANDS,
    frame_rate: float = DEFAULT_FRAME_RATE_HZ,
) -> Array:
    """Compute the real part of each Gabor filter's kernel (Mildner, Eq. 10).

    Parameters
    ----------
    filters : sequence of GaborFilter, or array of shape (n_filters, 3)
        The filters. Each row of an array holds the fields of a `GaborFilter`.
    n_bands : int
        Number of mel bands.
    frame_rate : float
        Frames per second of the log spectrum.

    Returns
    -------
    array, shape (n_filters, 101, n_bands)
        The kernels at lags of -50 to 50 frames.

    Examples
    --------
    A kernel has its maximum at lag 0 and at its center band:

    >>> (kernel,) = make_gabor_kernels([GaborFilter(9, 4.0, 0.1)])
    >>> np.argwhere(kernel == kernel.max()).tolist()
    [[50, 9]]
    """
    center_band, temporal_frequency, spectral_frequency = validate_filters(filters).T[:, :, None]
    lags = np.arange(-HALF_WIDTH_FRAMES, HALF_WIDTH_FRAMES + 1)
    temporal_kernel = _compute_gabor_1d(
        lags, temporal_frequency / frame_rate, TEMPORAL_RANGE_HZ[0] / frame_rate
    )
    spectral_kernel = _compute_gabor_1d(
        np.arange(n_bands) - center_band, spectral_frequency, SPECTRAL_RANGE_CYCLES_PER_BAND[0]
    )
    return (temporal_kernel[:, :, None] * spectral_kernel[:, None, :]).real  # Eq. 10


def _compute_gabor_1d(offsets: Array, frequency: Array, min_frequency: float) -> Array:
    """Return Eq. 10 along one axis. Frequencies are in cycles per unit of `offsets`."""
    sigma = 0.5 / np.where(frequency == 0, min_frequency, np.abs(frequency))
    envelope = np.exp(-0.5 * (offsets / sigma) ** 2) / (np.sqrt(2 * np.pi) * sigma)
    return envelope * np.exp(2j * np.pi * frequency * offsets)


def apply_gabor_filter(
    log_spectrum: Array, gabor_filter: GaborFilter, *, frame_rate: float = DEFAULT_FRAME_RATE_HZ
) -> Array:
    """Return one filter's response in each band (Mildner, Fig. 3b).

    `log_spectrum` and the result have shape (n_frames, n_bands). `frame_rate` is in Hz.

    Examples
    --------
    The sum over bands is the filter's feature:

    >>> spectrum = np.random.default_rng(0).normal(size=(200, 19))
    >>> gabor_filter = GaborFilter(9, 4, 0.1)
    >>> feature = apply_gabor_filter(spectrum, gabor_filter).sum(axis=1)
    >>> np.allclose(feature, gabor_features(spectrum, [gabor_filter])[:, 0], atol=1e-6)
    True
    """
    log_spectrum = validate_frames(log_spectrum, "log_spectrum")
    kernel = make_gabor_kernels(
        [gabor_filter], n_bands=log_spectrum.shape[1], frame_rate=frame_rate
    )[0]
    patches = sliding_window_view(pad_reflect(log_spectrum), KERNEL_LENGTH_FRAMES, axis=0)
    return np.einsum("tml,lm->tm", patches, kernel)  # Eq. 11's sum over the lags


def gabor_features(
    log_spectrum: Array, filters: GaborFilters, *, frame_rate: float = DEFAULT_FRAME_RATE_HZ
) -> Array:
    """Compute the Gabor feature G(tau) of each filter (Mildner, Eq. 11).

    Each feature is a filter's response summed over the bands. It is computed by FFT convolution:
    each band is transformed once for all filters, and the bands are summed before the inverse
    transform. The spectrum is padded by reflection at both ends.

    Parameters
    ----------
    log_spectrum : array, shape (n_frames, n_bands)
        Usually the output of `log_mel`.
    filters : sequence of GaborFilter, or array of shape (n_filters, 3)
        The filters. Each row of an array holds the fields of a `GaborFilter`.
    frame_rate : float
        Frames per second of the log spectrum.

    Returns
    -------
    array, shape (n_frames, n_filters)
        The features, as float32.

    Examples
    --------
    >>> gabor_features(np.zeros((200, 19)), [GaborFilter(9, 4.0, 0.1)]).shape
    (200, 1)
    """
    log_spectrum = validate_frames(log_spectrum, "log_spectrum")
    n_frames, n_bands = log_spectrum.shape
    responses = _compute_frequency_responses(
        validate_filters(filters).tobytes(), n_bands, frame_rate
    )
    n_segments = math.ceil(n_frames / FFT_HOP_FRAMES)
    padded = np.zeros((n_segments * FFT_HOP_FRAMES + 2 * HALF_WIDTH_FRAMES, n_bands), np.float32)
    padded[: n_frames + 2 * HALF_WIDTH_FRAMES] = pad_reflect(log_spectrum)
    segments = sliding_window_view(padded, FFT_LENGTH_FRAMES, axis=0)[::FFT_HOP_FRAMES]
    feature_spectra = scipy.fft.rfft(segments.transpose(2, 0, 1), axis=0) @ responses  # Eq. 11
    features = scipy.fft.irfft(feature_spectra.transpose(1, 0, 2), axis=1)[:, :FFT_HOP_FRAMES]
    return features.reshape(-1, responses.shape[2])[:n_frames]


@lru_cache(32)
def _compute_frequency_responses(filter_bytes: bytes, n_bands: int, frame_rate: float) -> Array:
    """Return the kernels' conjugate DFTs along time, shape (n_bins, n_bands, n_filters).

    The filters are passed as `filter_bytes` because the cache needs hashable arguments.
    """
    filters = np.frombuffer(filter_bytes).reshape(-1, len(GaborFilter._fields))
    kernels = make_gabor_kernels(filters, n_bands=n_bands, frame_rate=frame_rate)
    responses = scipy.fft.rfft(kernels, FFT_LENGTH_FRAMES, axis=1).conj()
    return np.ascontiguousarray(responses.transpose(1, 2, 0), np.complex64)


def pad_reflect(log_spectrum: Array) -> Array:
    """Pad a spectrum (n_frames, n_bands) by reflection, with HALF_WIDTH_FRAMES at each end."""
    return np.pad(log_spectrum, ((HALF_WIDTH_FRAMES, HALF_WIDTH_FRAMES), (0, 0)), mode="reflect")


def draw_filters(
    rng: np.random.Generator,
    filter_count: int,
    *,
    n_bands: int = DEFAULT_N_BANDS,
    zero_frequencies: bool = False,
) -> Array:
    """Draw random filters, shape (filter_count, 3), with the fields of `GaborFilter` as columns.

    The temporal frequency is log-uniform, and the other two parameters are uniform. For the same
    `rng` state, a larger `filter_count` begins with the same filters as a smaller one. With
    `zero_frequencies`, a quarter of the filters are purely spectral and a quarter purely temporal.

    Examples
    --------
    >>> draw_filters(np.random.default_rng(0), 12).shape
    (12, 3)
    """
    u_center, u_temporal, u_sign, u_spectral, u_type = rng.random((filter_count, 5)).T  # uniform
    min_temporal, max_temporal = TEMPORAL_RANGE_HZ
    min_spectral, max_spectral = SPECTRAL_RANGE_CYCLES_PER_BAND
    sign = np.where(u_sign < 0.5, -1, 1)
    temporal_frequency = min_temporal * (max_temporal / min_temporal) ** u_temporal * sign
    spectral_frequency = min_spectral + u_spectral * (max_spectral - min_spectral)
    if zero_frequencies:
        temporal_frequency[u_type < 0.25] = 0
        spectral_frequency[u_type > 0.75] = 0
    return np.column_stack([np.floor(u_center * n_bands), temporal_frequency, spectral_frequency])
