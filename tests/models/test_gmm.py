"""Mildner's Eq. 1 to 5, compared with SciPy's densities, scikit-learn and known parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from spklib._util import SpklibError
from spklib.features import mfcc
from spklib.models import gmm


def compute_reference_log_likelihood(features, weights, means, variances):
    log_densities = [
        np.log(weight)
        + np.atleast_1d(multivariate_normal(mean, np.diag(variance)).logpdf(features))
        for weight, mean, variance in zip(weights, means, variances, strict=True)
    ]
    return logsumexp(log_densities, axis=0).sum()


@given(st.sampled_from([1, 2, 255, 256, 257, 1100]), st.integers(1, 13), st.integers(1, 9))
def test_eq_1_to_3_and_5_scorer_matches_scipy_for_any_shape(n_frames, n_features, order):
    rng = np.random.default_rng(n_features)
    shape = (3, order, n_features)
    mixtures = gmm.Mixture(
        rng.dirichlet(np.ones(order), 3), rng.normal(100, 2, shape), rng.uniform(0.2, 3, shape)
    )
    features = rng.normal(100, 3, (n_frames, n_features)).astype(np.float32)
    expected = [
        compute_reference_log_likelihood(features, *mixture) / n_frames
        for mixture in zip(*mixtures, strict=True)
    ]
    assert_allclose(gmm.Scorer(mixtures)(features), expected, rtol=2e-5)


@given(st.sampled_from([1, 256, 600]), st.integers(0, 6), st.integers(1, 11), st.integers(1, 7))
def test_eq_16_projected_scorer_matches_scipy_for_any_shape(
    n_frames, n_shared, n_inputs, n_projected
):
    rng = np.random.default_rng(n_inputs)
    features = rng.normal(100, 3, (n_frames, n_shared + n_inputs)).astype(np.float32)
    bases = rng.normal(size=(3, n_inputs, n_projected)).astype(np.float32)
    projections = [np.c_[features[:, :n_shared], features[:, n_shared:] @ b] for b in bases]
    shape = (3, 5, n_shared + n_projected)
    means = rng.normal(np.mean(projections, axis=1, keepdims=True), 2, shape)
    mixtures = gmm.Mixture(rng.dirichlet(np.ones(5), 3), means, rng.uniform(0.2, 3, shape))
    expected = [
        compute_reference_log_likelihood(*arguments) / n_frames
        for arguments in zip(projections, *mixtures, strict=True)
    ]
    assert_allclose(gmm.ProjectedScorer(mixtures, bases)(features), expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("order", [3, 8])
def test_train_matches_scikit_learn_em(speech, rng, order):
    features = mfcc(speech, 16000)
    initial_model = gmm.initialize_gmm(features, order, rng)
    mixture = gmm.train(features, initial_model, tolerance=0, max_iterations=15).mixture
    reference = GaussianMixture(
        order, covariance_type="diag", tol=0, max_iter=15, reg_covar=0,
        weights_init=initial_model.weights, means_init=initial_model.means,
        precisions_init=1 / initial_model.variances,
    ).fit(features.astype(float))  # fmt: skip
    assert_allclose(mixture.weights, reference.weights_, atol=1e-4)
    assert_allclose(mixture.means, reference.means_, atol=0.02)
    assert_allclose(mixture.variances, reference.covariances_, rtol=2e-3)


def test_eq_4_train_stops_at_first_relative_change_below_tolerance(speech, rng):
    features = mfcc(speech, 16000)
    initial_model = gmm.initialize_gmm(features, 4, rng)
    fit = gmm.train(features, initial_model, tolerance=1e-4)
    mixtures = [
        gmm.train(features, initial_model, max_iterations=n).mixture for n in range(fit.iterations)
    ]
    log_likelihoods = np.array(
        [compute_reference_log_likelihood(features, *mixture) for mixture in mixtures]
    )
    theta = np.abs(log_likelihoods[1:] / log_likelihoods[:-1] - 1)
    assert fit.converged
    assert theta[-1] < 1e-4 <= theta[:-1].min()
    assert (np.diff(log_likelihoods) > 0).all()
    assert not gmm.train(features, initial_model, max_iterations=2).converged


def test_initialize_gmm_gives_kmeans_means_max_variance_and_equal_weights(speech):
    features = mfcc(speech, 16000).astype(float)
    initial_model = gmm.initialize_gmm(features, 4, np.random.default_rng(1))
    initial_centroids = features[np.random.default_rng(1).choice(len(features), 4, replace=False)]
    centroids = KMeans(4, init=initial_centroids, max_iter=10, tol=0).fit(features).cluster_centers_
    assert_allclose(initial_model.means, centroids, atol=0.01)
    assert_allclose(initial_model.variances, features.var(axis=0).max(), rtol=1e-4)
    assert_allclose(initial_model.weights, 0.25)


def test_train_variance_floor_preserves_small_scale_dimension(rng):
    """MFCC variances are in the thousands, and Gabor variances are near 0.02."""
    is_first_component = rng.random((6000, 1)) < 0.3
    features = rng.normal(np.where(is_first_component, [150, 0.2], [-150, -0.2]), [50, 0.05])
    fit = gmm.train(features, gmm.initialize_gmm(features, 2, rng))
    assert_allclose(np.sort(fit.mixture.weights), [0.3, 0.7], atol=0.02)
    assert_allclose(fit.mixture.variances, [[2500, 0.0025]] * 2, rtol=0.1)


def test_train_is_finite_for_collapsed_components_and_constant_dimensions(rng):
    features = np.vstack([rng.normal(size=(30, 3)), np.full((600, 3), 4.0)]) * [1, 1, 0]
    fit = gmm.train(features, gmm.initialize_gmm(features, 16, rng))
    assert fit.converged
    assert fit.mixture.variances.min() > 0
    assert np.isfinite(
        gmm.Scorer(gmm.Mixture(*(array[None] for array in fit.mixture)))(features + 9)
    ).all()


def test_initialize_gmm_and_scorer_reject_incompatible_shapes(rng):
    features = rng.normal(size=(20, 3))
    with pytest.raises(SpklibError, match="number of frames, 20; got order=32"):
        gmm.initialize_gmm(features, 32, rng)
    initial_model = gmm.initialize_gmm(features, 2, rng)
    with pytest.raises(SpklibError, match="must have 3 columns"):
        gmm.Scorer(gmm.Mixture(*(array[None] for array in initial_model)))(features[:, :2])
