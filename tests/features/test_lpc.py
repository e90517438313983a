"""LPCC and PLP, compared with Toeplitz solutions and cepstra computed by FFT."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from numpy.testing import assert_allclose

from spklib.features import lpcc, plp


def compute_reference_cepstrum(autocorrelation):
    predictor = scipy.linalg.solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])
    log_power = -2 * np.log(np.abs(np.fft.rfft(np.r_[1, -predictor], 1 << 15)))
    return np.fft.irfft(log_power)[1 : len(autocorrelation)]


def extract_frame(signal, frame_index):
    return signal[160 * frame_index : 160 * frame_index + 400] * np.hamming(400)


@pytest.mark.parametrize("frame_index", [0, 90, 200, 450])
def test_lpcc_with_full_band_matches_autocorrelation_method(speech, frame_index):
    samples = extract_frame(scipy.signal.lfilter([1, -0.97], 1, speech), frame_index)
    expected = compute_reference_cepstrum(np.correlate(samples, samples, "full")[399 : 399 + 25])
    assert_allclose(lpcc(speech, 16000, band=1)[frame_index], expected, atol=1e-3)


def test_lpcc_models_lower_90_percent_of_spectrum_by_default(speech):
    samples = extract_frame(scipy.signal.lfilter([1, -0.97], 1, speech), 200)
    power = np.abs(np.fft.rfft(samples, 512)) ** 2
    expected = compute_reference_cepstrum(np.fft.irfft(power[:231])[:25])
    assert_allclose(lpcc(speech, 16000)[200], expected, atol=1e-3)


def evaluate_masking_curve(z):
    if z < -1.3 or z > 2.5:
        return 0
    return 10 ** (2.5 * (z + 0.5)) if z < -0.5 else 1 if z < 0.5 else 10 ** (0.5 - z)


@pytest.mark.parametrize("frame_index", [0, 90, 200, 450])
def test_plp_matches_direct_implementation_of_hermansky(speech, frame_index):
    power = np.abs(np.fft.rfft(extract_frame(speech, frame_index), 512)) ** 2
    x = 2 * np.pi * np.arange(257) * 16000 / 512 / (1200 * np.pi)
    barks = 6 * np.log(x + np.sqrt(x**2 + 1))
    loudness = []
    for center in np.linspace(0, barks[-1], 30)[1:-1]:
        band_power = power @ [evaluate_masking_curve(center - bark) for bark in barks]
        w = 1200 * np.pi * np.sinh(center / 6)
        denominator = (w**2 + 6.3e6) ** 2 * (w**2 + 0.38e9) * (w**6 + 9.58e26)
        equal_loudness = (w**2 + 56.8e6) * w**4 / denominator
        loudness.append((band_power * equal_loudness) ** (1 / 3))
    autocorrelation = np.fft.irfft([loudness[0], *loudness, loudness[-1]])[:25]
    assert_allclose(
        plp(speech, 16000)[frame_index], compute_reference_cepstrum(autocorrelation), atol=1e-4
    )


@pytest.mark.parametrize("feature_function", [lpcc, plp])
def test_lpcc_and_plp_are_finite_for_silence_and_pure_tone(feature_function):
    assert np.isfinite(
        feature_function(np.r_[np.zeros(800), np.sin(0.3 * np.arange(4000))], 16000)
    ).all()
