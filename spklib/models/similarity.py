"""Cosine scoring with soft nuisance attribute projection (NAP) and adaptive cohort normalization.

Nuisance directions D are attenuated, not removed: the inner product is x' (I + D D')^-1 y.
"""

import numpy as np

from spklib._util import Array
from spklib.models.ubm import compute_whitening_matrices

# Tuned on LibriSpeech dev-other.
_ADAPTIVE_COHORT_SIZE = 64  # the cohort speakers with the highest cosines to the trial
_COHORT_VARIANCE = 0.15  # along each of their unit vectors, relative to the isotropic variance


def estimate_nuisance_directions(
    deviations: Array, n_directions: int, variance_floor: float
) -> Array:
    """Return the scaled principal components of within-speaker variability.

    Parameters
    ----------
    deviations : array, shape (n_examples, n_dimensions)
        The vector of each utterance minus that of its speaker.
    n_directions : int
        The result has the shape (n_dimensions, n_directions).
    variance_floor : float
        The eigenvalue, as a multiple of the mean eigenvalue, at which `compute_cosine_scores`
        halves the weight of a direction.

    Examples
    --------
    >>> abs(estimate_nuisance_directions(np.array([[2.0, 0.0], [-2.0, 0.0]]), 1, 0.5))
    array([[2.],
           [0.]])
    """
    variances, directions = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    scales = np.sqrt(variances[-n_directions:] / (variance_floor * variances.mean()))
    return directions[:, -n_directions:] * scales


def _compute_woodbury_factors(gram: Array, projections: Array) -> Array:
    """Return E such that x' (I + D D')^-1 y = x' y - E_x' E_y, from D' D and D' x."""
    return compute_whitening_matrices((np.eye(len(gram)) + gram)[None])[0] @ projections


def compute_cosine_scores(vectors: Array, directions: Array, cohort_size: int = 0) -> Array:
    """Return the cosine between a trial and each speaker, shape (n_speakers,).

    The nuisance `directions` are attenuated first. After length normalization, so are the vectors
    of the cohort speakers nearest to the trial, which carry shared attributes such as sex.

    Parameters
    ----------
    vectors : array, shape (n_speakers + cohort_size + 1, n_dimensions)
        The enrolled speakers, then the cohort, then the trial.
    directions : array, shape (n_dimensions, n_directions)
        The nuisance directions, each scaled by its standard deviation.
    cohort_size : int
        0 disables cohort normalization.

    Examples
    --------
    >>> compute_cosine_scores(np.array([[2.0, 0.0], [0.0, 1.0], [3.0, 4.0]]), np.zeros((2, 1)))
    array([0.6, 0.8])
    """
    n_speakers = len(vectors) - cohort_size - 1
    directions_float64 = directions.astype(float)
    gram = directions_float64.T @ directions_float64
    nuisance_factors = _compute_woodbury_factors(gram, (vectors @ directions).T)
    squared_norms = np.einsum("vi,vi->v", vectors, vectors) - (nuisance_factors**2).sum(axis=0)
    norms = np.sqrt(np.maximum(squared_norms, 1e-6))

    def compute_cosines(indices: Array) -> Array:
        products = vectors[indices] @ vectors.T - nuisance_factors[:, indices].T @ nuisance_factors
        return products / norms / norms[indices, None]

    trial_cosines = compute_cosines(np.array([-1]))[0]
    if not cohort_size:
        return trial_cosines[:n_speakers]
    cohort_ranking = np.argsort(-trial_cosines[n_speakers:-1], kind="stable")
    nearest_indices = n_speakers + cohort_ranking[:_ADAPTIVE_COHORT_SIZE]
    cohort_cosines = compute_cosines(nearest_indices)
    cohort_factors = _compute_woodbury_factors(
        _COHORT_VARIANCE * cohort_cosines[:, nearest_indices],
        np.sqrt(_COHORT_VARIANCE) * cohort_cosines,
    )
    residual_norms = np.sqrt(np.maximum(1 - (cohort_factors**2).sum(axis=0), 1e-6))
    residual_products = trial_cosines - cohort_factors[:, -1] @ cohort_factors
    return (residual_products / residual_norms / residual_norms[-1])[:n_speakers]
