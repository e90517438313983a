"""The mean and covariance of spectrogram patches, computed without materializing the patches.

A patch is the 101 frames in a Gabor kernel's support around one frame, flattened in lag-major
order. All of Mildner's training patches together would take 1.8 GB.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from spklib._util import Array
from spklib.features.gabor import (
    FFT_HOP_FRAMES,
    FFT_LENGTH_FRAMES,
    HALF_WIDTH_FRAMES,
    KERNEL_LENGTH_FRAMES,
    pad_reflect,
)


def compute_patch_statistics(spectra: Sequence[Array]) -> tuple[Array, Array]:
    """Return each speaker's mean patch, and the within-class covariance (Mildner, Eq. 12).

    `spectra` has one array of shape (n_frames, n_bands) per speaker.

    Only the products of a patch's first frame with its other frames are summed over the signal. The
    sum for lags (i + 1, j + 1) is that for (i, j), plus the product of the frames that enter at the
    signal's tail, minus the product of those that leave at its head.

    Examples
    --------
    >>> spectra = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> means, covariance = compute_patch_statistics(spectra)
    >>> means.shape, covariance.shape
    ((2, 303), (303, 303))
    """
    n_bands = spectra[0].shape[1]
    first_block_row = np.zeros((KERNEL_LENGTH_FRAMES, n_bands, n_bands))
    means = []
    centered_means = []
    tails = []
    heads = []
    for spectrum in spectra:
        n_frames = len(spectrum)
        center = spectrum.mean(axis=0, dtype=np.float64)
        padded = pad_reflect(spectrum - center)
        weight = 1 / ((n_frames - 1) * len(spectra))
        cumulative_sums = np.cumsum(np.vstack([np.zeros(n_bands), padded]), axis=0)
        mean = (cumulative_sums[n_frames:] - cumulative_sums[:KERNEL_LENGTH_FRAMES]) / n_frames
        first_block_row += weight * _compute_lag_products(padded, n_frames)
        means.append((mean + center).ravel())
        centered_means.append(np.sqrt(weight * n_frames) * mean.ravel())
        tails.append(np.sqrt(weight) * padded[n_frames:].ravel())
        heads.append(np.sqrt(weight) * padded[: KERNEL_LENGTH_FRAMES - 1].ravel())

    increments = np.vstack([tails, heads]).T @ np.vstack([tails, np.negative(heads)])
    moments = np.empty((KERNEL_LENGTH_FRAMES * n_bands, KERNEL_LENGTH_FRAMES * n_bands))
    moments[:n_bands] = np.hstack(list(first_block_row))
    moments[:, :n_bands] = moments[:n_bands].T
    for row in range(n_bands, len(moments), n_bands):
        previous_rows = slice(row - n_bands, row)
        moments[row : row + n_bands, n_bands:] = (
            moments[previous_rows, :-n_bands] + increments[previous_rows]
        )
    moments -= np.transpose(centered_means) @ np.array(centered_means)
    return np.array(means), moments


def _compute_lag_products(padded: Array, n_frames: int) -> Array:
    """Return the sum over frames t of padded[t] padded[t + lag]', shape (lags, bands, bands)."""
    n_segments = math.ceil(n_frames / FFT_HOP_FRAMES)
    shape = (n_segments * FFT_HOP_FRAMES + 2 * HALF_WIDTH_FRAMES, padded.shape[1])
    x = np.zeros(shape)  # the frames at lag 0
    x[:n_frames] = padded[:n_frames]
    y = np.zeros(shape)  # the frames at all lags
    y[: len(padded)] = padded
    x_segments = sliding_window_view(x, FFT_HOP_FRAMES, axis=0)[::FFT_HOP_FRAMES]
    y_segments = sliding_window_view(y, FFT_LENGTH_FRAMES, axis=0)[::FFT_HOP_FRAMES]
    x_spectra = scipy.fft.rfft(x_segments, FFT_LENGTH_FRAMES)
    y_spectra = scipy.fft.rfft(y_segments)
    cross_spectrum = (
        x_spectra.conj().transpose(2, 1, 0).copy() @ y_spectra.transpose(2, 0, 1).copy()
    )
    return scipy.fft.irfft(cross_spectrum, axis=0)[:KERNEL_LENGTH_FRAMES]
