"""Reverberation, compared with direct convolution and Schroeder's energy decay curve."""

import numpy as np
import pytest

from spklib import SpklibError
from spklib.noise.reverb import apply_rir, generate_rir


@pytest.mark.parametrize("n_samples", [50, 5000])
def test_apply_rir_matches_convolution_aligned_to_direct_path(n_samples):
    signal = np.random.default_rng(0).normal(size=n_samples)
    rir = np.zeros(400)
    rir[[100, 130, 399]] = 0.5, -1, 0.2  # a reflection is stronger than the direct path
    expected = np.convolve(signal, rir[100:])[:n_samples] / np.linalg.norm(rir)
    assert np.allclose(apply_rir(signal, rir), expected, atol=1e-5)


def test_apply_rir_rejects_silent_rir():
    with pytest.raises(SpklibError, match="silent"):
        apply_rir(np.ones(10), np.zeros(5))


@pytest.mark.parametrize(("sample_rate", "rt60_seconds"), [(8000, 0.3), (16_000, 1.2)])
def test_generate_rir_has_requested_rt60(sample_rate, rt60_seconds):
    rir = generate_rir(np.random.default_rng(0), sample_rate, rt60_seconds)
    energy_decay_db = 10 * np.log10(np.cumsum(rir[::-1] ** 2)[::-1] / np.sum(rir**2))
    decay_20_db_samples = np.argmax(energy_decay_db < -25) - np.argmax(energy_decay_db < -5)
    assert 3 * decay_20_db_samples / sample_rate == pytest.approx(rt60_seconds, rel=0.1)
    assert np.abs(rir).argmax() == 0
