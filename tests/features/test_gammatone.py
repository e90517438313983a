"""The filterbank, compared with the gammatone package and the analytic gammatone function."""

import numpy as np
import pytest
from gammatone import filters as reference
from numpy.testing import assert_allclose

from spklib._util import SpklibError
from spklib.features import compute_center_frequencies, gammatone, observation
from spklib.features.kernels import replace_by_log_magnitude


@pytest.mark.parametrize(
    ("sample_rate", "n_channels"), [(16000, 30), (16000, 16), (8000, 30), (16000, 70)]
)
def test_gammatone_matches_gammatone_package(speech, sample_rate, n_channels):
    centers_hz = reference.centre_freqs(sample_rate, n_channels, 100)[::-1]
    expected = reference.erb_filterbank(
        speech[:20_001], reference.make_erb_filters(sample_rate, centers_hz)
    ).T
    assert_allclose(compute_center_frequencies(sample_rate, n_channels), centers_hz)
    error = gammatone(speech[:20_001], sample_rate, n_channels=n_channels) - expected
    assert (error.std(axis=0) < 1e-3 * expected.std(axis=0)).all()


def test_gammatone_impulse_response_matches_gammatone_function():
    times = np.arange(1, 801) / 16000
    center_hz = compute_center_frequencies(16000)[12]
    decay = 2 * np.pi * 1.019 * 24.7 * (4.37e-3 * center_hz + 1)
    expected = times**3 * np.exp(-decay * times) * np.cos(2 * np.pi * center_hz * times)
    response = gammatone(np.eye(1, 800)[0], 16000)[:, 12]
    spectra = np.abs(np.fft.rfft([response, expected]))
    assert np.corrcoef(spectra)[0, 1] > 0.9999


@pytest.mark.parametrize(("keep_dc", "first_bin"), [(True, 0), (False, 1)])
def test_observation_matches_numpy_for_each_variant(speech, keep_dc, first_bin):
    y = gammatone(speech, 16000).astype(float)
    log_output = np.log(np.abs(y) + 1e-8)
    frames = log_output[: 156 * 512].reshape(156, 512, 30)
    expected = {
        "whole": np.abs(np.fft.rfft(log_output, axis=0))[first_bin:],
        "frames": np.abs(np.fft.rfft(frames, axis=1))[:, first_bin:].reshape(-1, 30),
        "energy": np.log((y.reshape(-1, 320, 30) ** 2).mean(axis=1) + 1e-8),
    }
    for variant, expected_matrix in expected.items():
        observations = observation(speech, 16000, reading=variant, keep_dc=keep_dc)
        assert_allclose(observations, expected_matrix, rtol=1e-4, atol=0.02)


@pytest.mark.parametrize("keep_dc", [False, True])
def test_observation_splits_long_signal_into_segments(rng, keep_dc):
    signal = rng.normal(size=32 * 8000)
    segment_observations = [
        observation(half, 8000, n_channels=2, keep_dc=keep_dc) for half in np.split(signal, 2)
    ]
    assert_allclose(
        observation(signal, 8000, n_channels=2, keep_dc=keep_dc), np.vstack(segment_observations)
    )


def test_gammatone_rejects_center_frequency_above_nyquist():
    with pytest.raises(SpklibError, match="Nyquist"):
        gammatone(np.ones(100), 8000, low=5000)


def test_replace_by_log_magnitude_has_float32_precision():
    magnitudes = np.r_[0, np.geomspace(1e-12, 1e6, 20_001), np.linspace(0.5, 2, 1001)]
    values = np.r_[magnitudes, -magnitudes].astype(np.float32)
    expected = np.log((np.abs(values) + np.float32(1e-8)).astype(float))
    replace_by_log_magnitude(values, 1e-8)
    assert_allclose(values, expected, rtol=2e-7, atol=1e-7)
