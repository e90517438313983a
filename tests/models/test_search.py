"""Mildner's Eq. 12 to 14 and the search, compared with recomputing features at each iteration."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from spklib._util import make_rng
from spklib.corpus.recording import load_recording
from spklib.features import cepstra, gabor_features, log_mel
from spklib.features.gabor import draw_filters, pad_reflect
from spklib.models.patch_statistics import compute_patch_statistics
from spklib.models.search import compute_separability, search_filters


def compute_reference_j(classes):
    within_covariance = np.mean([np.cov(frames.T) for frames in classes], axis=0)
    means = [frames.mean(axis=0, dtype=float) for frames in classes]
    between_covariance = np.mean(
        [np.outer(m - np.mean(means, 0), m - np.mean(means, 0)) for m in means], 0
    )
    return np.trace(np.linalg.inv(within_covariance) @ between_covariance)


@pytest.fixture(scope="module")
def spectra(synthetic_corpus):
    """The log-mel spectrum of three recordings of each speaker."""
    return [
        log_mel(
            np.concatenate([load_recording(recording, 8000) for recording in recordings[:3]]), 8000
        )
        for recordings in synthetic_corpus.speakers.values()
    ]


def test_eq_12_to_14_compute_separability_matches_direct_leave_one_out(rng):
    classes = [rng.normal(rng.normal(size=5), 1, (80, 5)) @ np.tri(5) for _ in range(4)]
    means = np.array([frames.mean(axis=0) for frames in classes])
    j, j_leave_one_out = compute_separability(
        means, np.mean([np.cov(frames.T) for frames in classes], axis=0)
    )
    assert j == pytest.approx(compute_reference_j(classes))
    expected = [
        compute_reference_j([np.delete(frames, i, axis=1) for frames in classes]) for i in range(5)
    ]
    assert_allclose(j_leave_one_out, expected, rtol=1e-6)


def test_compute_patch_statistics_matches_explicit_patches(rng):
    spectra = [rng.normal(20, 5, (n, 3)).cumsum(axis=0) / 50 for n in (60, 412, 1000)]
    windows = [
        sliding_window_view(pad_reflect(frames), 101, axis=0).transpose(0, 2, 1)
        for frames in spectra
    ]
    patches = [frames.reshape(len(frames), -1) for frames in windows]
    means, within_covariance = compute_patch_statistics(spectra)
    assert_allclose(means, [frames.mean(axis=0) for frames in patches])
    assert_allclose(
        within_covariance, np.mean([np.cov(frames.T) for frames in patches], axis=0), rtol=1e-8
    )


def test_search_filters_matches_brute_force_search(spectra):
    def compute_filter_set_j(filters):
        return compute_reference_j(
            [
                np.hstack([cepstra(spectrum), gabor_features(spectrum, filters)])
                for spectrum in spectra
            ]
        )

    candidates = draw_filters(make_rng(3, "filters", 4), 4 + 15)
    filters = candidates[:4].copy()
    expected_j_values = []
    for candidate in candidates[4:]:
        expected_j_values.append(compute_filter_set_j(filters))
        filters[
            np.argmax([compute_filter_set_j(np.delete(filters, i, axis=0)) for i in range(4)])
        ] = candidate
    trace = search_filters(spectra, 4, iterations=15, seed=3)
    assert_allclose(trace.filters, filters)
    assert_allclose(
        trace.separability, [*expected_j_values, compute_filter_set_j(filters)], rtol=1e-5
    )


def test_search_filters_is_finite_with_many_zero_frequency_filters(spectra):
    trace = search_filters(spectra, 30, iterations=300, zero_frequencies=True)
    assert np.isfinite(trace.separability).all()
    assert trace.separability[-1] > trace.separability[0] > 0
