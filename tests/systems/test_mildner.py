"""Mildner's Eq. 15 and 16, and the systems against a reference built from their components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

from spklib.corpus.recording import load_recording
from spklib.features import cepstra, deltas, gabor_features, log_mel
from spklib.features.gabor import draw_filters
from spklib.systems import mildner
from spklib.systems.mildner import compute_reduced_basis
from spklib.waveform import normalize_rms, remove_silence


def test_compute_reduced_basis_matches_uncentered_svd_of_eq_15(rng):
    features = rng.normal(1, np.geomspace(1, 30, 20), (500, 20))
    expected = np.linalg.svd(features, full_matrices=False)[2][:12]
    assert_allclose(np.abs(expected @ compute_reduced_basis(features)), np.eye(12), atol=1e-5)


@pytest.fixture(scope="module")
def enrollment_signals(synthetic_corpus):
    """Three recordings of each of three speakers, concatenated."""
    return {
        speaker: np.concatenate([load_recording(recording, 8000) for recording in recordings[:3]])
        for speaker, recordings in list(synthetic_corpus.speakers.items())[:3]
    }


def compute_spectrum(signal):
    return log_mel(normalize_rms(remove_silence(normalize_rms(signal), 8000)), 8000)


def test_mildner_projects_trial_on_each_speaker_basis_as_in_eq_16(
    enrollment_signals, synthetic_corpus, rng
):
    trial = load_recording(synthetic_corpus.recordings[3], 8000)
    filters = draw_filters(rng, 20)
    model = mildner("mfcc12-delta-gabor", order=4, filters=filters).enroll(enrollment_signals)
    trial_spectrum = compute_spectrum(trial)
    expected = []
    for index, signal in enumerate(enrollment_signals.values()):
        basis = compute_reduced_basis(gabor_features(compute_spectrum(signal), filters))
        mixture = GaussianMixture(4, covariance_type="diag")
        mixture.weights_ = model.parameters["weights"][index]
        mixture.means_ = model.parameters["means"][index]
        mixture.precisions_cholesky_ = model.parameters["variances"][index] ** -0.5
        projected_features = gabor_features(compute_spectrum(signal), filters) @ basis
        assert_allclose(
            mixture.weights_ @ mixture.means_[:, 24:], projected_features.mean(axis=0), atol=1e-4
        )
        columns = [
            cepstra(trial_spectrum),
            deltas(cepstra(trial_spectrum)),
            gabor_features(trial_spectrum, filters) @ basis,
        ]
        expected.append(mixture.score(np.hstack(columns).astype(float)))
    assert_allclose(model.score([trial])[0], expected, rtol=1e-5)


def test_mildner_variants_share_basis_and_equalize_gabor_variances(enrollment_signals, rng):
    filters = draw_filters(rng, 20)
    system = mildner(
        "mfcc12-gabor", order=2, filters=filters, projection="shared", scaling="filters"
    )
    parameters = system.enroll(enrollment_signals).parameters
    assert (parameters["basis"] == parameters["basis"][0]).all()
    variances = np.mean(
        [
            gabor_features(compute_spectrum(signal), filters).var(axis=0)
            for signal in enrollment_signals.values()
        ],
        0,
    )
    scaled_variances = variances * parameters["scales"][12:] ** 2
    assert_allclose(scaled_variances, scaled_variances[0], rtol=1e-3)
    assert (parameters["scales"][:12] == 1).all()
