"""Zhang's Eq. 1 to 7, compared with scikit-learn, known sources and the direct formula."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import FastICA

from spklib.features import observation
from spklib.models import ica, ica_kernels
from spklib.waveform import resample


@pytest.fixture(params=[False, True], ids=["without DC", "with DC"])
def keep_dc(request):
    return request.param


@pytest.mark.parametrize("n_sources", [4, 5, 7])
def test_eq_1_and_2_fast_ica_recovers_known_sources(rng, n_sources):
    mixing = rng.normal(size=(n_sources, n_sources))
    fit = ica.fast_ica(
        rng.laplace(size=(20_001, n_sources)) @ mixing.T + 3,
        rng.normal(size=(n_sources, n_sources)),
    )
    assert fit.converged
    assert (np.abs(fit.unmixing @ mixing).max(axis=1) * np.sqrt(2) > 0.97).all()
    assert ica.compute_aligned_correlation(fit.unmixing, np.linalg.inv(mixing)) > 0.99


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_eq_3_and_4_fast_ica_matches_scikit_learn(speech, rng, keep_dc):
    x = observation(speech, 16000, keep_dc=keep_dc)
    initial_rotation = rng.normal(size=(30, 30))
    whitening_matrix = ica.compute_whitening_matrix(x)
    z = (x - x.mean(axis=0, dtype=float)) @ whitening_matrix.T
    assert_allclose(np.cov(z.T, bias=True), np.eye(30), atol=1e-3)  # float32 sums
    expected = FastICA(whiten=False, w_init=initial_rotation, tol=0, max_iter=5).fit(z).components_
    fit = ica.fast_ica(x, initial_rotation, tolerance=0, max_iterations=5)
    assert not fit.converged
    assert_allclose(fit.unmixing @ np.linalg.inv(whitening_matrix), expected, atol=2e-3)


def test_fast_ica_warm_start_reaches_fixed_point_of_all_observations_sooner(speech, rng):
    x = observation(speech, 16000)
    initial_rotation = rng.normal(size=(30, 30))
    cold_fit, warm_fit = (ica.fast_ica(x, initial_rotation, warm_start=w) for w in (False, True))
    assert warm_fit.converged
    assert warm_fit.iterations < cold_fit.iterations / 2
    # One more iteration of Eq. 3 and 4, on all observations, leaves every row where it is.
    sources = (x - x.mean(axis=0, dtype=float)) @ warm_fit.unmixing.T
    g = np.tanh(sources)
    u, _, vt = np.linalg.svd(g.T @ sources / len(x) - np.diag((1 - g**2).mean(axis=0)))
    assert_allclose(np.abs(np.diag(u @ vt)), 1, atol=3e-4)


def test_draw_weighted_sample_keeps_other_observations_when_one_becomes_outlier(rng):
    x = rng.normal(size=(3200, 4))
    x[:96] *= 100
    changed_x = x.copy()
    changed_x[[1, 97]] = x[[97, 1]] * [[1], [2]]
    changed_x[[2, 98]] = x[[98, 2]] * [[1], [2]]
    for observations in (x, changed_x):
        z = ica_kernels.whiten_observations(observations, np.eye(4))
        _, others = ica_kernels.draw_weighted_sample(z, 0.03, 16)
        expected = (observations - observations.mean(axis=0))[96::16, 0]
        assert_allclose(others.blocks[0, 0, : others.n_observations], expected, atol=1e-4)


def compute_reference_dependence(unmixing, x):
    """Evaluate Eq. 5 and 6 directly on the components, in float64."""
    correlations = [np.corrcoef(w @ x.T) for w in unmixing]
    pairs = list(combinations(range(x.shape[1]), 2))
    return [sum(abs(r[i, j]) ** 2 for i, j in pairs) for r in correlations]


def test_eq_5_and_6_dependence_from_covariance_matches_direct_formula(rng):
    """The observations are i.i.d., so the float32 rounding in `compute_covariance` averages out.

    It does not for speech, where the DC row holds over 90% of the variance and the rounding of one
    block's sum gives relative errors up to 2e-6. The next test covers speech.
    """
    x = (rng.laplace(size=(40_001, 30)) @ rng.normal(size=(30, 30)) + 3).astype(np.float32)
    unmixing = rng.normal(size=(3, 30, 30))
    expected = compute_reference_dependence(unmixing, x)
    assert_allclose(ica.dependence(unmixing, ica.compute_covariance(x)), expected, rtol=1e-6)


def test_eq_5_and_6_dependence_matches_direct_formula_on_speech(speech, rng, keep_dc):
    x = observation(speech, 16000, keep_dc=keep_dc)
    unmixing = rng.normal(size=(3, 30, 30))
    covariance = np.cov(x.T.astype(float), bias=True)
    expected = compute_reference_dependence(unmixing, x)
    assert_allclose(ica.dependence(unmixing, covariance), expected, rtol=1e-6)
    assert_allclose(ica.compute_covariance(x), covariance, rtol=1e-5)  # float32 sums


def test_eq_7_dependence_is_lowest_for_true_mixing_matrix(rng):
    mixing_matrices = rng.normal(size=(4, 6, 6))
    unmixing = [
        ica.fast_ica(rng.laplace(size=(5000, 6)) @ a.T, np.eye(6)).unmixing for a in mixing_matrices
    ]
    trial_covariances = [
        ica.compute_covariance(rng.laplace(size=(1000, 6)) @ a.T) for a in mixing_matrices
    ]
    assert [ica.dependence(np.array(unmixing), c).argmin() for c in trial_covariances] == [
        0,
        1,
        2,
        3,
    ]


def test_compute_aligned_correlation_ignores_row_order_sign_and_scale(rng):
    w = rng.normal(size=(30, 30))
    transformed = rng.permutation(w * rng.normal(size=(30, 1)))
    assert ica.compute_aligned_correlation(w, transformed) == pytest.approx(1)
    assert 0.2 < ica.compute_aligned_correlation(w, rng.normal(size=(30, 30))) < 0.5


def test_fast_ica_is_finite_for_zero_and_linearly_dependent_channels(speech_signal, rng, keep_dc):
    band_limited = resample(resample(speech_signal, 16000, 4000), 4000, 16000)
    x = observation(band_limited, 16000, keep_dc=keep_dc)
    x[:, 3] = 0
    x[:, 5] = x[:, 4]
    fit = ica.fast_ica(x, rng.normal(size=(30, 30)), max_iterations=20)
    assert 0 <= ica.dependence(fit.unmixing[None], ica.compute_covariance(x))[0] < 30
