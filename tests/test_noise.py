"""Noise generation, noise files, and mixing at an SNR."""

import numpy as np
import pytest
import scipy.io
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from spklib._util import SpklibError
from spklib.corpus import open_corpus
from spklib.noise import make_noise, mixing
from spklib.noise.mixing import NOISE_NAMES

from helpers import write_audio


def measure_snr(clean, noisy):
    return 10 * np.log10(np.mean(clean**2) / np.mean((noisy - clean) ** 2))


@given(
    st.sampled_from(NOISE_NAMES), st.floats(-10, 40), st.integers(800, 50_000), st.text(max_size=3)
)
def test_add_to_signal_gives_requested_snr(name, snr, n_samples, digest):
    clean = np.random.default_rng(n_samples).laplace(size=n_samples).astype(np.float32)
    noisy = make_noise(name, snr).add_to_signal(clean, 8000, utterance_digest=digest)
    assert measure_snr(clean, noisy) == pytest.approx(snr, abs=0.01)


def test_add_to_signal_gives_requested_segmental_snr(speech):
    noisy = make_noise("icra", 10, segmental=True).add_to_signal(speech, 16000)
    frame_pairs = zip(speech.reshape(-1, 320), noisy.reshape(-1, 320), strict=True)
    threshold = np.percentile((speech.reshape(-1, 320) ** 2).mean(axis=1), 95) / 1000
    frame_snrs = [
        measure_snr(clean_frame, noisy_frame)
        for clean_frame, noisy_frame in frame_pairs
        if np.mean(clean_frame**2) > threshold
    ]
    assert np.mean(frame_snrs) == pytest.approx(10, abs=0.01)


def measure_band_power_fraction(name, fmin, fmax):
    frequencies, density = scipy.signal.welch(make_noise(name).get_signal(8000), 8000, nperseg=1024)
    return density[(frequencies >= fmin) & (frequencies < fmax)].sum() / density.sum()


def test_get_signal_gives_expected_white_and_icra_spectra():
    assert measure_band_power_fraction("white", 0, 2000) == pytest.approx(0.5, abs=0.01)
    octave_power_ratio = measure_band_power_fraction(
        "icra", 2000, 4000
    ) / measure_band_power_fraction("icra", 1000, 2000)
    assert octave_power_ratio == pytest.approx(0.25, 0.05)


# Octave-band levels of NOISEX-92 in dB of total power, from 16 Hz (extended to 0 Hz) to 8 kHz.
OCTAVE_LEVELS_DB = {
    "factory": (-14, -11, -9, -10, -7, -8, -8, -11, -12, -16),
    "factory2": (-9, -5, -6, -11, -10, -12, -13, -18, -24, -34),
    "vehicle": (-2, -7, -11, -12, -22, -29, -32, -38, -47, -57),
}


@pytest.mark.parametrize("name", OCTAVE_LEVELS_DB)
def test_get_signal_matches_noisex_octave_levels(name):
    signal = make_noise(name).get_signal(16000)
    power = np.abs(np.fft.rfft(signal)) ** 2
    octave_indices = np.searchsorted(
        1000 * 2 ** np.arange(-5.5, 3), np.fft.rfftfreq(len(signal), 1 / 16000)
    )
    levels_db = 10 * np.log10(np.bincount(octave_indices, power) / power.sum())
    np.testing.assert_allclose(levels_db, OCTAVE_LEVELS_DB[name], atol=1.5)


def test_get_signal_modulates_factory_noise_more_than_vehicle_noise():
    def measure_level_std(name):
        frequencies, _, density = scipy.signal.spectrogram(
            make_noise(name).get_signal(16000), 16000
        )
        return np.std(10 * np.log10(density[frequencies > 5000].sum(axis=0)))

    assert (
        measure_level_std("factory")
        > 3.5
        > 2
        > measure_level_std("factory2")
        > measure_level_std("vehicle")
    )


def test_get_signal_loads_factory_noise_from_disk_cache_by_seed_and_partition(monkeypatch):
    noise = make_noise("factory2")
    expected = noise.get_signal(8000, 27, "train")
    mixing._get_cached_signal.cache_clear()
    monkeypatch.setitem(mixing.NOISE_GENERATORS, noise.name, lambda *_: np.array([-1.0, 1.0]))
    assert np.array_equal(noise.get_signal(8000, 27, "train"), expected)
    for arguments in [(16000, 27, "train"), (8000, 28, "train"), (8000, 27, "test")]:
        assert len(noise.get_signal(*arguments)) == 2


def test_noise_is_independent_between_partitions_and_reproducible_from_seed():
    noise = make_noise("white")
    train_noise, test_noise = noise.get_signal(8000, 0, "train"), noise.get_signal(8000, 0, "test")
    assert abs(np.corrcoef(train_noise, test_noise)[0, 1]) < 0.01
    ones = np.ones(99, np.float32)
    assert np.array_equal(
        noise.add_to_signal(ones, 8000, seed=1), noise.add_to_signal(ones, 8000, seed=1)
    )


def test_add_to_signal_gives_requested_snr_for_short_resampled_file_with_silence(
    tmp_path, speech_signal, rng
):
    write_audio(tmp_path / "n.wav", np.r_[np.zeros(90_000), rng.normal(0, 0.1, 9000)], 19980)
    noise = make_noise(tmp_path / "n.wav", 5)
    for digest in "abcdef":
        noisy = noise.add_to_signal(speech_signal, 16000, utterance_digest=digest)
        assert measure_snr(speech_signal, noisy) == pytest.approx(5, abs=0.01)
        assert (noisy - speech_signal).reshape(-1, 1600).std(axis=1).min() > 0.4


def test_make_noise_reads_noisex_mat_file_at_19980_hz(tmp_path):
    tone = 9000 * np.sin(2 * np.pi * 1000 * np.arange(19980) / 19980)
    scipy.io.savemat(tmp_path / "factory1.mat", {"factory1": tone.astype(np.int16)[:, None]})
    signal = make_noise(tmp_path / "factory1.mat").get_signal(16000)
    assert np.abs(np.fft.rfft(signal)).argmax() == 1000


def test_make_noise_rejects_invalid_source_or_snr(tmp_path):
    write_audio(tmp_path / "silent.wav", np.zeros(16000), 16000)
    (tmp_path / "text.mat").write_text("not a MAT file")
    for source, expected_message in (
        ("silent.wav", "is silent"),
        ("text.mat", "MAT"),
        ("pink", "nor one of"),
    ):
        with pytest.raises(SpklibError, match=expected_message):
            make_noise(tmp_path / source)
    with pytest.raises(SpklibError, match="SNR"):
        make_noise("white", float("nan"))


def test_with_babble_speakers_uses_held_out_speakers_or_falls_back_to_synthetic():
    corpus, babble = open_corpus("demo:5"), make_noise("babble")
    utterances = babble.with_babble_speakers(corpus.recordings).babble_utterances
    assert {utterance.speaker for utterance in utterances} == set(corpus.speakers)
    assert "synthetic" in babble.with_babble_speakers(()).name
