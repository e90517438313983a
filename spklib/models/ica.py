"""FastICA and the independence score (Zhang, Eq. 1 to 7). See notebooks 06 and 07.

Zhang models the observations X as a linear mixture A S of independent sources (Eq. 1). `fast_ica`
estimates the unmixing matrix W in S = W X (Eq. 2), and `dependence` scores a trial against each
speaker's W. The sums over observations are compiled in `ica_kernels`.
"""

from dataclasses import dataclass

import numpy as np

from spklib._util import Array, SpklibError, validate_frames
from spklib.models import ica_kernels

__all__ = [
    "IcaFit",
    "compute_aligned_correlation",
    "compute_covariance",
    "compute_whitening_matrix",
    "dependence",
    "fast_ica",
]

# The paper gives no stopping criterion; these two are scikit-learn's defaults.
DEFAULT_TOLERANCE = 1e-4
DEFAULT_MAX_ITERATIONS = 200
_MIN_EIGENVALUE_RATIO = 1e-7  # to the largest: limits the gain of zero or dependent channels
# The warm start's sample: the observations of largest whitened norm, and every 16th other one.
_OUTLIER_FRACTION = 0.03
_SAMPLING_STEP = 16
_MIN_WARM_START_OBSERVATIONS = 16_000  # with fewer, the sample is too small to be near the solution


@dataclass(frozen=True)
class IcaFit:
    """The result of `fast_ica`.

    Attributes
    ----------
    unmixing : array, shape (n_channels, n_channels)
        The unmixing matrix W, including whitening (Zhang, Eq. 2).
    iterations : int
        Number of FastICA iterations that were run on all observations.
    converged : bool
        Whether FastICA met the tolerance within the iteration limit.
    """

    unmixing: Array
    iterations: int
    converged: bool


def fast_ica(
    observations: Array,
    start: Array,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    max_iterations: int = DEFAULT_MAX_ITERATIONS,
    warm_start: bool = False,
) -> IcaFit:
    """Estimate independent components by symmetric FastICA with g = tanh (Zhang, Eq. 3 and 4).

    The observations are whitened to z, and the iteration estimates a rotation of z with rows w.

    Parameters
    ----------
    observations : array, shape (n_observations, n_channels)
        One observation per row, as from `spklib.features.observation`.
    start : array, shape (n_channels, n_channels)
        The initial rotation, usually random. It is orthonormalized first.
    tolerance : float
        The iteration stops when `1 - |cosine|` between the old and new w is below this for
        every row.
    max_iterations : int
        Maximum number of iterations.
    warm_start : bool
        Whether to iterate first on a weighted sample, if there are at least 16,000 observations.
        The result meets the same tolerance on all observations, in a fraction of the time.

    Returns
    -------
    IcaFit
        The unmixing matrix, the iteration count and the convergence flag.

    Examples
    --------
    W times the mixing matrix is a signed permutation matrix:

    >>> sources = np.random.default_rng(0).laplace(scale=0.5**0.5, size=(20_000, 2))
    >>> mixing = np.array([[1.0, 0.5], [0.3, 1.0]])
    >>> unmixing = fast_ica(sources @ mixing.T, np.eye(2)).unmixing
    >>> np.sort(np.abs(unmixing @ mixing)).round(1).tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    observations = validate_frames(observations, "observations")
    whitening_matrix = compute_whitening_matrix(observations)
    if np.shape(start) != whitening_matrix.shape:
        raise SpklibError(
            f"start must have shape {whitening_matrix.shape}; got shape {np.shape(start)}."
        )
    z = ica_kernels.whiten_observations(observations, whitening_matrix)
    rotation = _orthonormalize_rows(start)
    if warm_start and len(observations) >= _MIN_WARM_START_OBSERVATIONS:
        sample = ica_kernels.draw_weighted_sample(z, _OUTLIER_FRACTION, _SAMPLING_STEP)
        rotation, _, _ = _iterate_rotation(sample, rotation, tolerance, max_iterations)
    rotation, iterations, converged = _iterate_rotation([z], rotation, tolerance, max_iterations)
    return IcaFit(rotation @ whitening_matrix, iterations, converged)  # Eq. 2's W


def _iterate_rotation(
    z: list[ica_kernels.WhitenedObservations],
    rotation: Array,
    tolerance: float,
    max_iterations: int,
) -> tuple[Array, int, bool]:
    """Return the rotation of the fixed-point iteration, the iteration count and convergence."""
    iterations = 0
    converged = False
    while iterations < max_iterations and not converged:
        # E[z g(w'z)] and E[g'(w'z)]
        mean_zg, mean_derivative = ica_kernels.compute_expectations(z, rotation)
        new_rotation = mean_zg - mean_derivative[:, None] * rotation  # Eq. 3
        new_rotation = _orthonormalize_rows(new_rotation)  # Eq. 4, for all rows at once
        cosines = (new_rotation * rotation).sum(axis=1)
        converged = bool((1 - np.abs(cosines)).max() < tolerance)
        rotation = new_rotation
        iterations += 1
    return rotation, iterations, converged


def _orthonormalize_rows(matrix: Array) -> Array:
    """Return the orthogonal matrix nearest to `matrix` (symmetric decorrelation)."""
    u, _, vt = np.linalg.svd(matrix)
    return u @ vt


def compute_whitening_matrix(observations: Array) -> Array:
    """Compute the PCA whitening matrix of the observations.

    Parameters
    ----------
    observations : array, shape (n_observations, n_channels)
        One observation per row, as from `spklib.features.observation`.

    Returns
    -------
    array, shape (n_channels, n_channels)
        Each row projects onto a principal component with unit variance, in order of increasing
        eigenvalue. Eigenvalues are floored at 1e-7 times the largest.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(1000, 2)) @ [[2.0, 1.0], [0.0, 1.0]]
    >>> np.allclose(compute_covariance(x @ compute_whitening_matrix(x).T), np.eye(2), atol=1e-5)
    True
    """
    eigenvalues, eigenvectors = np.linalg.eigh(compute_covariance(observations))
    largest_entries = eigenvectors[np.abs(eigenvectors).argmax(axis=0), np.arange(len(eigenvalues))]
    eigenvectors *= np.sign(largest_entries)  # LAPACK's signs are arbitrary
    return (
        eigenvectors / np.sqrt(np.maximum(eigenvalues, _MIN_EIGENVALUE_RATIO * eigenvalues[-1]))
    ).T


def compute_covariance(observations: Array) -> Array:
    """Compute the covariance matrix of the channels, as `np.cov` does with `bias=True`.

    Parameters
    ----------
    observations : array, shape (n_observations, n_channels)
        One observation per row, as from `spklib.features.observation`.

    Returns
    -------
    array, shape (n_channels, n_channels)
        A float64 array with float32 precision: products are summed in float32 within each block of
        256 observations.

    Examples
    --------
    >>> compute_covariance(np.array([[1.0, 2.0], [3.0, -2.0]])).tolist()
    [[1.0, -2.0], [-2.0, 4.0]]
    """
    return ica_kernels.compute_covariance(validate_frames(observations, "observations"))


def dependence(unmixing: Array, trial_covariance: Array) -> Array:
    """Compute Gamma, the sum of squared correlations of a trial's components (Zhang, Eq. 5, 6).

    The components S = W X have covariance W C W', so only the covariance C of X is needed.

    Parameters
    ----------
    unmixing : array, shape (n_speakers, n_channels, n_channels)
        Each speaker's unmixing matrix W.
    trial_covariance : array, shape (n_channels, n_channels)
        Covariance C of the trial's observations, from `compute_covariance`.

    Returns
    -------
    array, shape (n_speakers,)
        Gamma for each speaker. The lowest value is the best match.

    Examples
    --------
    >>> dependence(np.eye(2)[None], np.array([[4.0, 1.0], [1.0, 1.0]]))  # r is 0.5
    array([0.25])
    """
    n_channels = len(trial_covariance)
    w_c = (unmixing.reshape(-1, n_channels) @ trial_covariance).reshape(unmixing.shape)
    covariances = w_c @ unmixing.transpose(0, 2, 1)  # of the components S = W X (Eq. 5)
    variances = np.einsum("qii->qi", covariances)
    has_variance = variances > 0
    precisions = np.divide(1, variances, out=np.zeros_like(variances), where=has_variance)
    # The sum of r^2 = covariance^2 / (variance_i variance_j) over all i and j. It counts each pair
    # twice, and each component with itself, where r is 1.
    squares = np.square(covariances, out=covariances)
    r_squared_sum = ((squares @ precisions[:, :, None])[:, :, 0] * precisions).sum(axis=1)
    return (r_squared_sum - has_variance.sum(axis=1)) / 2  # Eq. 6 with beta = 2, over i < j


def compute_aligned_correlation(unmixing_a: Array, unmixing_b: Array) -> float:
    """Correlate two unmixing matrices after aligning the order, sign and scale of their rows.

    ICA leaves these undetermined. Alignment raises the correlation of any two matrices, so compare
    the result with that of unrelated matrices.

    Parameters
    ----------
    unmixing_a, unmixing_b : array, shape (n_channels, n_channels)
        Unmixing matrices, one component per row.

    Returns
    -------
    float
        Pearson correlation between the entries of the aligned matrices.

    Examples
    --------
    >>> w = np.random.default_rng(0).normal(size=(4, 4))
    >>> round(compute_aligned_correlation(w, -3 * w[::-1]), 6)
    1.0
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    unmixing_a = unmixing_a / np.linalg.norm(unmixing_a, axis=1, keepdims=True)
    unmixing_b = unmixing_b / np.linalg.norm(unmixing_b, axis=1, keepdims=True)
    correlations = np.corrcoef(unmixing_a, unmixing_b)[: len(unmixing_a), len(unmixing_a) :]
    rows, matched_rows = linear_sum_assignment(np.abs(correlations), maximize=True)
    aligned_b = unmixing_b[matched_rows] * np.sign(correlations[rows, matched_rows])[:, None]
    return float(np.corrcoef(unmixing_a.ravel(), aligned_b.ravel())[0, 1])
