"""Diagonal-covariance Gaussian mixture models (GMMs) (Mildner, Eq. 1 to 5). See notebook 03.

`train` is the expectation-maximization (EM) loop, followed by its E and M steps. The sums over
frames are compiled in `gmm_kernels`; the example in `Scorer` shows the equivalent NumPy code.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spklib._util import Array, SpklibError, validate_frames
from spklib._util.jit import compile_kernel
from spklib.models import gmm_kernels
from spklib.models.block_kernels import pad_to_tiles

__all__ = ["GmmFit", "Mixture", "Scorer", "adapt_means", "initialize_gmm", "train"]

DEFAULT_TOLERANCE = 1e-6  # the paper's threshold for Eq. 4
DEFAULT_MAX_ITERATIONS = 200  # the paper sets no limit; GmmFit.converged records an earlier stop
VARIANCE_FLOOR = 1e-3  # relative to each dimension's variance, as their scales differ 100,000-fold
_VQ_ITERATIONS = 10  # the paper gives no count, and EM refines the result
_VQ_VARIANCE_SCALE = 1e-6  # times the largest variance: gives hard assignments to the nearest mean


class Mixture(NamedTuple):
    """Parameters of a diagonal-covariance GMM. An optional leading axis indexes speakers.

    Attributes
    ----------
    weights : array, shape (..., order)
        Component weights, which sum to 1. `order` is the number of components.
    means : array, shape (..., order, n_features)
    variances : array, shape (..., order, n_features)
        Diagonals of the covariance matrices.
    """

    weights: Array
    means: Array
    variances: Array


@dataclass(frozen=True)
class GmmFit:
    """The result of `train`.

    Attributes
    ----------
    mixture : Mixture
        The trained GMM.
    iterations : int
        Number of EM iterations that were run.
    converged : bool
        Whether EM met the tolerance within the iteration limit.
    """

    mixture: Mixture
    iterations: int
    converged: bool


class _CenteredFrames(NamedTuple):
    """Mean-subtracted training features. Centering keeps float32 sums of squares accurate."""

    center: Array  # the mean
    variances: Array
    blocks: Array  # in the layout of `gmm_kernels.make_blocks`


class _SufficientStatistics(NamedTuple):
    """Each component's statistics of the frames x, weighted by its responsibilities."""

    counts: Array  # sum of the responsibilities, shape (order,)
    means: Array  # of x, shape (order, n_features)
    mean_squares: Array  # of x squared, shape (order, n_features)


def train(
    features: Array,
    start: Mixture,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    max_iterations: int = DEFAULT_MAX_ITERATIONS,
) -> GmmFit:
    """Train a GMM by EM until the log-likelihood converges (Mildner, Eq. 4).

    Parameters
    ----------
    features : array, shape (n_frames, n_features)
        One feature vector per frame.
    start : Mixture
        The initial model, usually from `initialize_gmm`.
    tolerance : float
        EM stops when the relative change of the log-likelihood is below this value.
    max_iterations : int
        Maximum number of EM iterations.

    Returns
    -------
    GmmFit
        The trained model, the iteration count and the convergence flag. Each variance is at least
        0.001 times the variance of `features` in that dimension.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> features = np.vstack([rng.normal(-3, 1, (500, 1)), rng.normal(3, 1, (500, 1))])
    >>> np.sort(train(features, initialize_gmm(features, 2, rng)).mixture.means.ravel()).round()
    array([-3.,  3.])
    """
    frames = _center_frames(features)
    _validate_feature_count(features, start.means.shape[-1])
    mixture = _shift_means(start, -frames.center)
    variance_floor = np.full(mixture.variances.shape, VARIANCE_FLOOR * frames.variances)
    previous_log_likelihood = np.inf
    iterations = 0
    converged = False
    while iterations < max_iterations and not converged:
        log_likelihood, statistics = _run_e_step(frames, mixture)
        mixture = _run_m_step(statistics, variance_floor)
        converged = abs(log_likelihood / previous_log_likelihood - 1) < tolerance  # Eq. 4
        previous_log_likelihood = log_likelihood
        iterations += 1
    return GmmFit(_shift_means(mixture, frames.center), iterations, converged)


def _run_e_step(frames: _CenteredFrames, mixture: Mixture) -> tuple[float, _SufficientStatistics]:
    """Return the log-likelihood of `frames` and the sufficient statistics.

    The responsibility of component i for frame x is p_i b_i(x) / p(x), where b_i is its density
    (Eq. 1), p_i its weight, and p(x) the sum of p_i b_i(x) over the components (Eq. 2).
    """
    log_likelihood, *statistics = gmm_kernels.accumulate_statistics(frames.blocks, *mixture)
    return log_likelihood, _SufficientStatistics(*statistics)  # Eq. 1 to 3


@compile_kernel  # on arrays this small, each call to NumPy would cost more than its arithmetic
def _run_m_step(statistics: _SufficientStatistics, variance_floor: Array) -> Mixture:
    """Re-estimate each component's weight, mean and variance from `statistics`."""
    weights = statistics.counts / statistics.counts.sum()
    variances = statistics.mean_squares - statistics.means**2
    return Mixture(weights, statistics.means, np.maximum(variances, variance_floor))


def initialize_gmm(features: Array, order: int, rng: np.random.Generator) -> Mixture:
    """Build Mildner's initial model for EM by vector quantization (VQ).

    VQ is 10 iterations of k-means, initialized with randomly drawn frames.

    Parameters
    ----------
    features : array, shape (n_frames, n_features)
        One feature vector per frame.
    order : int
        Number of mixture components, from 1 to n_frames.
    rng : numpy.random.Generator
        Draws the initial centroids.

    Returns
    -------
    Mixture
        Equal weights, the VQ centroids as means, and every variance equal to the largest variance
        of any dimension of `features`.

    Examples
    --------
    >>> initialize_gmm(np.array([[0.0], [1.0], [8.0], [9.0]]), 2, np.random.default_rng(0)).weights
    array([0.5, 0.5])
    """
    frames = _center_frames(features)
    if not 1 <= order <= len(features):
        raise SpklibError(
            f"order must be from 1 to the number of frames, {len(features)}; got {order=}."
        )
    frame_indices = rng.choice(len(features), order, replace=False)
    means = np.asarray(features)[frame_indices] - frames.center.astype(float)
    weights = np.full(order, 1 / order)
    variances = np.full(means.shape, frames.variances.max())
    # Equal variances make the terms in x^2 the same for all components, so they are not computed.
    frames = frames._replace(blocks=gmm_kernels.drop_squares(frames.blocks, means.shape[1]))
    for _ in range(_VQ_ITERATIONS):  # with vanishing variances, an EM step is a k-means step
        _, statistics = _run_e_step(frames, Mixture(weights, means, variances * _VQ_VARIANCE_SCALE))
        has_frames = statistics.counts[:, None] > 0.1
        means = np.where(has_frames, statistics.means, means)
    return Mixture(weights, means + frames.center, variances)


def adapt_means(features: Array, ubm: Mixture, relevance: float) -> Array:
    """Adapt the means of a GMM to a speaker, by maximum a posteriori (MAP) estimation.

    Parameters
    ----------
    features : array, shape (n_frames, n_features)
        The speaker's features.
    ubm : Mixture
        The universal background model, which is the prior.
    relevance : float
        The relevance factor r. A component whose responsibilities sum to n moves from its prior
        mean towards the mean of its frames, by the fraction n / (n + r).

    Returns
    -------
    array, shape (order, n_features)

    Examples
    --------
    >>> ubm = Mixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))
    >>> adapt_means(np.full((48, 1), 2.0), ubm, relevance=16).round(3)
    array([[1.5]])
    """
    frames = _center_frames(features)
    _validate_feature_count(features, ubm.means.shape[-1])
    _, statistics = _run_e_step(frames, _shift_means(ubm, -frames.center))
    fractions = (statistics.counts / (statistics.counts + relevance))[:, None]
    return fractions * (statistics.means + frames.center) + (1 - fractions) * ubm.means


class Scorer:
    """A callable that scores trials against several GMMs, with precomputed coefficients.

    Parameters
    ----------
    mixtures : Mixture
        GMMs of equal order, stacked along the first axis.

    Examples
    --------
    The equivalent NumPy code, for one speaker with two components in one dimension:

    >>> weights, means, variances = np.array([0.3, 0.7]), np.array([-1, 2]), np.array([1, 4])
    >>> x = np.array([[0.0], [1.0], [3.0]])
    >>> b = np.exp(-((x - means) ** 2) / variances / 2) / np.sqrt(2 * np.pi * variances)  # Eq. 1
    >>> p = b @ weights  # Eq. 2
    >>> print(f"{np.log(p).mean():.3f}")  # logarithm of Eq. 3, divided by the frame count
    -1.971
    >>> scorer = Scorer(Mixture(weights[None], means[None, :, None], variances[None, :, None]))
    >>> scorer(x).round(3)
    array([-1.971])
    """

    def __init__(self, mixtures: Mixture) -> None:
        self._center = mixtures.means.mean(axis=(0, 1)).astype(np.float32)
        self._coefficients = _compute_coefficients(mixtures, self._center)

    def __call__(self, features: Array) -> Array:
        """Compute the mean log-likelihood per frame under each GMM.

        Parameters
        ----------
        features : array, shape (n_frames, n_features)
            The features of one trial.

        Returns
        -------
        array, shape (n_mixtures,)
            The sum in Mildner's Eq. 5 divided by n_frames, in nats.
        """
        features = validate_frames(features, "features")
        _validate_feature_count(features, len(self._center))
        blocks = gmm_kernels.make_blocks(np.ascontiguousarray(features, np.float32), self._center)
        totals = gmm_kernels.compute_log_likelihoods(blocks, self._coefficients)  # Eq. 1 to 3
        return totals / len(features)


class ProjectedScorer:
    """A `Scorer` of GMMs that each see their own projection of some features (Mildner, Eq. 16).

    The last n_inputs columns of a trial's features are multiplied by each mixture's basis. `bases`
    has shape (n_mixtures, n_inputs, n_projected).
    """

    def __init__(self, mixtures: Mixture, bases: Array) -> None:
        centers = mixtures.means.mean(axis=1, keepdims=True).astype(np.float32)
        _, self._n_inputs, n_projected = bases.shape
        self._n_shared = centers.shape[2] - n_projected
        self._center = centers.mean(axis=(0, 1))
        centers[..., : self._n_shared] = self._center[: self._n_shared]
        self._coefficients = _compute_coefficients(mixtures, centers)
        # These map [1, inputs] to the centered projection.
        projections = np.concatenate([-centers[..., self._n_shared :], bases], axis=1)
        self._projections = pad_to_tiles(projections.transpose(0, 2, 1))

    def __call__(self, features: Array) -> Array:
        """Return the mean log-likelihood per frame under each GMM, shape (n_mixtures,)."""
        features = np.ascontiguousarray(features, np.float32)
        _validate_feature_count(features, self._n_shared + self._n_inputs)
        inputs = np.ascontiguousarray(features[:, self._n_shared :])
        totals = gmm_kernels.compute_projected_log_likelihoods(
            gmm_kernels.make_blocks(features, self._center),
            self._coefficients,
            gmm_kernels.make_blocks(inputs, np.zeros_like(inputs[0])),
            self._projections,
            len(self._center),
        )
        return totals / len(features)


def _compute_coefficients(mixtures: Mixture, centers: Array) -> Array:
    """Return the log-density coefficients of stacked GMMs, for features minus `centers`."""
    weights, means, variances = _shift_means(mixtures, -centers)
    coefficients = gmm_kernels.compute_log_density_coefficients(
        weights.ravel(), means.reshape(weights.size, -1), variances.reshape(weights.size, -1)
    )
    return coefficients.reshape(*weights.shape, -1)


def _validate_feature_count(features: Array, n_features: int) -> None:
    if np.shape(features)[1] != n_features:
        raise SpklibError(
            f"features must have {n_features} columns to match the mixture; got shape "
            f"{np.shape(features)}."
        )


def _shift_means(mixture: Mixture, offset: Array) -> Mixture:
    """Return `mixture` with `offset` added to its means, as float64 arrays for the kernels."""
    weights, means, variances = (np.ascontiguousarray(array, np.float64) for array in mixture)
    return Mixture(weights, means + offset, variances)


def _center_frames(features: Array) -> _CenteredFrames:
    features = np.ascontiguousarray(validate_frames(features, "features"), np.float32)
    # Subtracting the first frame makes the mean of a constant dimension exact.
    center = features[0] + np.einsum("td->d", features - features[0]) / len(features)
    blocks = gmm_kernels.make_blocks(features, center)
    variances = gmm_kernels.compute_sum_of_squares(blocks, len(center)) / len(features)
    variances = np.where(variances > 0, variances, 1.0)  # a constant dimension has zero variance
    return _CenteredFrames(center, variances, blocks)
