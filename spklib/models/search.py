"""The stochastic search for Gabor filters, and its criterion (Mildner, Eq. 12 to 14).

The criterion is the Fisher separability J: the between-speaker scatter of the features relative to
their within-speaker scatter. See notebook 02.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spklib._util import Array, SpklibError, make_rng, validate_frames
from spklib.features.gabor import (
    DEFAULT_FRAME_RATE_HZ,
    HALF_WIDTH_FRAMES,
    KERNEL_LENGTH_FRAMES,
    draw_filters,
    make_gabor_kernels,
)
from spklib.features.mel import DEFAULT_N_CEPSTRA, make_dct_basis
from spklib.models.patch_statistics import compute_patch_statistics

__all__ = ["SearchTrace", "compute_separability", "search_filters"]

DEFAULT_SET_SIZE = 12  # L: the smallest of the paper's sets, and that of its Fig. 5
DEFAULT_ITERATIONS = 1000  # where the paper stops (Fig. 4)
_RIDGE = 1e-9  # relative to each variance: keeps the covariance of similar filters invertible


@dataclass(frozen=True)
class SearchTrace:
    """The filter set and its separability at each iteration of `search_filters`.

    Attributes
    ----------
    filter_sets : array, shape (iterations + 1, size, 3)
        The initial set, then the set after each iteration. The last axis is a `GaborFilter`.
    separability : array, shape (iterations + 1,)
        J of each set together with the MFCCs.
    """

    filter_sets: Array
    separability: Array

    @property
    def filters(self) -> Array:
        """The final set, shape (size, 3). As in the paper, it includes one newly drawn filter."""
        return self.filter_sets[-1]


def search_filters(
    spectra: Sequence[Array],
    size: int = DEFAULT_SET_SIZE,
    *,
    iterations: int = DEFAULT_ITERATIONS,
    seed: int = 0,
    frame_rate: float = DEFAULT_FRAME_RATE_HZ,
    zero_frequencies: bool = False,
) -> SearchTrace:
    """Select Gabor filters by repeatedly replacing the least useful one with a random filter.

    The least useful filter is the one that adds least to J, given the MFCCs and the other filters.
    These are the five steps of Mildner's Section III-A. The candidates do not depend on the search,
    so all are drawn first, and the statistics of all their features are computed once.

    Parameters
    ----------
    spectra : sequence of arrays, each of shape (n_frames, n_bands)
        The log-mel spectrum of each speaker's training speech.
    size : int
        Number of filters in the set.
    iterations : int
        Number of replacements.
    seed : int
        Random seed of the candidate filters.
    frame_rate : float
        Frames per second of `spectra`.
    zero_frequencies : bool
        Whether to also draw purely spectral and purely temporal filters.

    Returns
    -------
    SearchTrace
        The filter set and J at each iteration. Its `filters` is the final set.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> spectra = [rng.normal(rng.normal(size=19), 1, (300, 19)) for speaker in range(3)]
    >>> trace = search_filters(spectra, 4, iterations=10)
    >>> trace.filters.shape, trace.separability.shape
    ((4, 3), (11,))
    """
    spectra = [validate_frames(spectrum, "Each element of spectra") for spectrum in spectra]
    band_counts = sorted({spectrum.shape[1] for spectrum in spectra})
    if len(band_counts) != 1:
        raise SpklibError(
            "spectra must hold one spectrum per speaker, all with the same number of bands; got "
            f"band counts {band_counts}."
        )
    rng = make_rng(seed, "filters", size)
    candidates = draw_filters(
        rng, size + iterations, n_bands=spectra[0].shape[1], zero_frequencies=zero_frequencies
    )
    speaker_means, within_covariance = _compute_feature_statistics(spectra, candidates, frame_rate)

    selected_indices = np.arange(size)  # step 1: start with the first `size` candidates
    filter_sets = []
    j_values = []
    for next_index in range(size, len(candidates) + 1):
        columns = np.concatenate(
            [np.arange(DEFAULT_N_CEPSTRA), DEFAULT_N_CEPSTRA + selected_indices]
        )
        j, j_leave_one_out = compute_separability(
            speaker_means[:, columns], within_covariance[np.ix_(columns, columns)]
        )
        filter_sets.append(candidates[selected_indices])
        j_values.append(j)
        # Steps 2 and 3: find the filter whose removal leaves the highest J.
        drop_index = j_leave_one_out[DEFAULT_N_CEPSTRA:].argmax()
        selected_indices[drop_index] = next_index  # step 4
    return SearchTrace(np.array(filter_sets), np.array(j_values))


def compute_separability(speaker_means: Array, within_covariance: Array) -> tuple[float, Array]:
    """Compute the Fisher separability criterion J (Mildner, Eq. 14).

    Parameters
    ----------
    speaker_means : array, shape (n_speakers, n_features)
        Each speaker's mean feature vector.
    within_covariance : array, shape (n_features, n_features)
        Within-class scatter matrix: the mean of the speakers' covariances (Eq. 12).

    Returns
    -------
    j : float
        Trace of the inverse within-class scatter times the between-class scatter.
    j_leave_one_out : array, shape (n_features,)
        J with each feature removed in turn.

    Examples
    --------
    Here only the first feature separates the two speakers:

    >>> j, j_leave_one_out = compute_separability(np.array([[-1.0, 5.0], [1.0, 5.0]]), np.eye(2))
    >>> round(j, 6), np.abs(j_leave_one_out).round(6).tolist()
    (1.0, [0.0, 1.0])
    """
    # The between-class scatter (Eq. 13) is centered_means.T @ centered_means / n_speakers.
    centered_means = speaker_means - speaker_means.mean(axis=0)
    precision = np.linalg.inv(within_covariance + _RIDGE * np.diag(within_covariance.diagonal()))
    discriminants = centered_means @ precision
    j = float((discriminants * centered_means).sum()) / len(speaker_means)  # Eq. 14
    # The decrease in J on removing each feature follows from the block matrix inverse.
    j_decreases = (discriminants**2).mean(axis=0) / precision.diagonal()
    return j, j - j_decreases


def _compute_feature_statistics(
    spectra: Sequence[Array], filters: Array, frame_rate: float
) -> tuple[Array, Array]:
    """Return the speaker means and within-class covariance of the MFCCs, then the Gabor features.

    Every feature is linear in the spectrogram patch around a frame, so its statistics follow from
    those of the patches, and no spectrum has to be filtered.
    """
    n_bands = spectra[0].shape[1]
    cepstral_kernels = np.zeros((DEFAULT_N_CEPSTRA, KERNEL_LENGTH_FRAMES, n_bands))
    # An MFCC depends on the center frame only.
    cepstral_kernels[:, HALF_WIDTH_FRAMES] = make_dct_basis(n_bands, DEFAULT_N_CEPSTRA).T
    kernels = np.vstack(
        [cepstral_kernels, make_gabor_kernels(filters, n_bands=n_bands, frame_rate=frame_rate)]
    )
    weights = kernels.reshape(len(kernels), -1)
    patch_means, patch_covariance = compute_patch_statistics(spectra)
    speaker_means = patch_means @ weights.T
    within_covariance = weights @ patch_covariance @ weights.T  # Eq. 12
    return speaker_means, within_covariance
