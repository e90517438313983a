"""Bandwidth detectors, on wideband speech and on speech upsampled from 8 kHz."""

import numpy as np
import pytest

from spklib import waveform
from spklib.audio import bandwidth


@pytest.fixture(scope="module", params=["speech_signal", "real_speech_signal"])
def signals(request):
    speech_signal = request.getfixturevalue(request.param)
    narrowband = waveform.resample(speech_signal, 16000, 8000)
    resampled = waveform.resample(narrowband, 8000, 16000)
    return {
        "wideband": speech_signal,
        "resampled": resampled,
        "repeated samples": np.repeat(narrowband, 2),
        "added noise": resampled + np.random.default_rng(0).normal(0, 0.05, len(resampled)),
    }


@pytest.mark.parametrize(
    ("name", "expected_sample_rates"),
    [
        ("wideband", (16000, 16000, 16000)),
        ("resampled", (8000, 8000, 8000)),
        ("repeated samples", (16000, 8000, 8000)),
        ("added noise", (16000, 16000, 8000)),
    ],
)
def test_sample_rate_estimators_detect_their_types_of_upsampling(
    signals, name, expected_sample_rates
):
    assert (
        bandwidth.estimate_sample_rate_from_energy(signals[name], 16000),
        bandwidth.estimate_source_sample_rate(signals[name], 16000),
        bandwidth.estimate_effective_sample_rate(signals[name]),
    ) == expected_sample_rates


@pytest.mark.parametrize("click_count", [1, 3])
def test_estimate_source_sample_rate_does_not_take_clicks_for_imaging(signals, click_count):
    signal = signals["wideband"][:80_000].copy()
    signal[8160 + 9603 * np.arange(click_count)] += 100 * signal.std()
    assert bandwidth.estimate_source_sample_rate(signal, 16000) == 16000


def test_estimate_source_sample_rate_detects_imaging_across_cut_of_odd_length(signals):
    signal = signals["repeated samples"]
    assert bandwidth.estimate_source_sample_rate(np.r_[signal, signal[1:]], 16000) == 8000
