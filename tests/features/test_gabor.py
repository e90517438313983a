"""Mildner's Eq. 10 and 11, compared with direct implementations of the formulas."""

import cmath
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from spklib.features import GaborFilter, gabor_features
from spklib.features.gabor import apply_gabor_filter, draw_filters, make_gabor_kernels

FILTERS = [GaborFilter(9, 4.0, 0.1), GaborFilter(0, -2.0, 0.04), GaborFilter(18, 50.0, 0.5)]


def evaluate_eq_10(gabor_filter, m, lag):
    omega_t = 2 * math.pi * gabor_filter.temporal_frequency / 100
    omega_f = 2 * math.pi * gabor_filter.spectral_frequency
    sigma_t = math.pi / abs(omega_t)
    sigma_f = math.pi / omega_f
    f = m - gabor_filter.center_band
    exponent = -(f**2) / (2 * sigma_f**2) - lag**2 / (2 * sigma_t**2)
    envelope = math.exp(exponent) / (2 * math.pi * sigma_f * sigma_t)
    return cmath.exp(1j * omega_f * f + 1j * omega_t * lag) * envelope


def compute_reference_kernel(gabor_filter):
    return np.array(
        [[evaluate_eq_10(gabor_filter, m, lag).real for m in range(19)] for lag in range(-50, 51)]
    )


def test_eq_10_make_gabor_kernels_matches_formula():
    expected = list(map(compute_reference_kernel, FILTERS))
    assert_allclose(make_gabor_kernels(FILTERS), expected, atol=1e-12)


@pytest.mark.parametrize("n_frames", [51, 411, 412, 413, 900])
def test_eq_11_gabor_features_matches_direct_sum_with_reflect_padding(rng, n_frames):
    spectrum = rng.normal(5, 8, (n_frames, 19))
    expected = np.zeros((n_frames, len(FILTERS)))
    for filter_index, kernel in enumerate(map(compute_reference_kernel, FILTERS)):
        for tau in range(n_frames):
            frame_indices = np.abs(tau + np.arange(-50, 51))
            frame_indices = np.minimum(frame_indices, 2 * (n_frames - 1) - frame_indices)
            expected[tau, filter_index] = (kernel * spectrum[frame_indices]).sum()
    assert_allclose(gabor_features(spectrum, FILTERS), expected, atol=1e-5)
    assert_allclose(apply_gabor_filter(spectrum, FILTERS[0]).sum(axis=1), expected[:, 0], atol=1e-9)


def test_draw_filters_covers_parameter_ranges(rng):
    center_bands, temporal_frequencies, spectral_frequencies = draw_filters(rng, 4000).T
    assert set(center_bands) == set(range(19))
    assert_allclose(
        np.percentile(np.abs(temporal_frequencies), [0, 50, 100]), [2, 10, 50], rtol=0.1
    )
    assert np.mean(temporal_frequencies > 0) == pytest.approx(0.5, abs=0.05)
    assert_allclose(np.percentile(spectral_frequencies, [0, 50, 100]), [0.04, 0.27, 0.5], rtol=0.1)


def test_draw_filters_with_zero_frequencies_gives_finite_kernels(rng):
    filters = draw_filters(rng, 100, zero_frequencies=True)
    assert (filters[:, 1:] == 0).any(axis=0).all()
    assert np.isfinite(make_gabor_kernels(filters)).all()
