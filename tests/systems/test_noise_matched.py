"""noise-matched: its equations, its error rates in noise, and its open-set decisions."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.stats

from spklib import SpklibError
from spklib.corpus import ZHANG, draw_split
from spklib.corpus.sources import make_demo_corpus
from spklib.experiment import CLEAN, Condition, enroll_split, run_trials
from spklib.models import noise_compensation, ubm
from spklib.noise import make_noise
from spklib.open_set import compute_det_curve, compute_error_rates, run_open_set_trials
from spklib.statistics import rates
from spklib.systems import noise_matched
from spklib.systems.noise_matched import LogSpectra


@pytest.fixture(scope="module")
def real_split(small_librispeech_corpus):
    return draw_split(small_librispeech_corpus, ZHANG, train_seconds=15, test_seconds=4)


@pytest.fixture(scope="module")
def synthetic_split():
    """Sixteen synthetic speakers."""
    return draw_split(
        make_demo_corpus(16, session_seconds=30), ZHANG, train_seconds=15, test_seconds=4
    )


def test_add_noise_matches_monte_carlo_log_add(rng):
    speech_mean = np.linspace(-8, 8, 9)
    speech_std = 1.5
    x = rng.normal(speech_mean, speech_std, (100_000, 9))
    n = rng.normal(0, 0.5, (100_000, 9))
    probit_scale = np.sqrt(1 + np.pi / 8 * (speech_std**2 + 0.25))
    actual = noise_compensation.add_noise(speech_mean, np.zeros(9), probit_scale)
    np.testing.assert_allclose(actual, np.logaddexp(x, n).mean(axis=0), atol=0.04)


def test_compute_responsibilities_matches_scipy(rng):
    means = rng.normal(size=(3, 4))
    frames = rng.normal(size=(20, 4))
    weights = [0.2, 0.3, 0.5]
    covariances = np.array([np.cov(rng.normal(size=(4, 30))) for _ in weights])
    densities = [
        scipy.stats.multivariate_normal(mean, covariance).pdf(frames)
        for mean, covariance in zip(means, covariances, strict=True)
    ]
    joint = np.transpose(densities) * weights
    actual = ubm.compute_responsibilities(
        frames, np.array(weights), means, ubm.compute_whitening_matrices(covariances)
    )
    np.testing.assert_allclose(actual, joint / joint.sum(axis=1, keepdims=True), atol=1e-9)


def test_vectorize_log_covariance_preserves_log_euclidean_distance(rng):
    covariances = np.array([np.cov(rng.normal(size=(5, 30))) for _ in range(2)])
    first_vector, second_vector = map(ubm.vectorize_log_covariance, covariances)
    expected = np.linalg.norm(scipy.linalg.logm(covariances[0]) - scipy.linalg.logm(covariances[1]))
    assert np.linalg.norm(first_vector - second_vector) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("fixture_name", "max_error_ratio"), [("synthetic_split", 0.85), ("real_split", 0.5)]
)
def test_noise_compensation_reduces_error_rate(fixture_name, max_error_ratio, request):
    split = request.getfixturevalue(fixture_name)
    conditions = [Condition(test=make_noise("white", 0))]
    systems = [noise_matched(), replace(noise_matched(match_noise=False), name="unmatched")]
    error_rates = 100 - rates(run_trials(split, systems, conditions)).set_index("system")["rate"]
    assert error_rates["noise-matched"] < max_error_ratio * error_rates["unmatched"]


def test_noise_matched_halves_error_rate_in_recorded_noise(real_split, shared_data_directory):
    noises = [make_noise(shared_data_directory / "noise/machines.flac", snr) for snr in (15, 5)]
    conditions = [CLEAN, *(Condition(test=noise) for noise in noises)]
    table = rates(run_trials(real_split, ["noise-matched", "mfcc24", "mfcc12-gabor"], conditions))
    error_rates = 100 - table.pivot(index="condition", columns="system", values="rate")
    assert error_rates.loc["clean", "noise-matched"] <= 3
    noisy_error_rates = error_rates.drop("clean")
    assert (noisy_error_rates.pop("noise-matched") <= noisy_error_rates.min(axis=1) / 2).all()


def test_noise_matched_rejects_non_targets_and_accepts_targets_on_real_speech(real_split):
    table = run_open_set_trials([real_split], [3, 13])
    error_rates = compute_error_rates(table).set_index("enrolled")
    assert (error_rates[["accepted", "refused"]].to_numpy() <= 15).all()
    false_accept_rates, false_reject_rates = compute_det_curve(table)
    assert (false_accept_rates[0], false_reject_rates[0]) == (100, 0)
    assert (false_accept_rates[-1], false_reject_rates[-1]) == (0, 100)
    assert (np.diff(false_accept_rates) <= 0).all()


def test_run_open_set_trials_rejects_count_that_leaves_no_non_target(synthetic_split):
    with pytest.raises(
        SpklibError, match=rf"enrolled must be at most {len(synthetic_split.train) - 1}"
    ):
        run_open_set_trials([synthetic_split], [3, len(synthetic_split.train)])
    assert set(run_open_set_trials([synthetic_split])["enrolled"]) == {3}


def test_noise_matched_identifies_with_two_enrolled_speakers(synthetic_split):
    two_speaker_split = replace(synthetic_split, train=synthetic_split.train[:2])
    table = run_trials(two_speaker_split, ["noise-matched"]).dropna(subset="true_score")
    assert len(table) >= 4
    assert (table["speaker"] == table["decision"]).all()


def test_noise_matched_rejects_most_out_of_domain_non_targets(synthetic_split):
    error_rates = compute_error_rates(run_open_set_trials([synthetic_split], [4, 8]))
    assert (error_rates[["accepted", "refused"]].to_numpy() <= 40).all()


def test_noise_matched_accepts_targets_when_one_speaker_has_two_labels(real_split):
    enrollments = (*real_split.train[:3], replace(real_split.train[0], speaker="duplicate"))
    split = replace(real_split, train=enrollments)
    table = run_trials(split, ["noise-matched"]).dropna(subset="true_score")
    assert (table["best_score"] >= table["threshold"]).mean() > 0.7


@pytest.mark.parametrize("duration_seconds", [1, 2, 4])
def test_noise_matched_bounds_open_set_error_rates_at_any_duration(real_split, duration_seconds):
    error_rates = compute_error_rates(
        run_open_set_trials([real_split.with_trial_duration(duration_seconds)], [4])
    )
    assert error_rates["accepted"].item() <= 8
    assert error_rates["refused"].item() <= 35


@pytest.mark.parametrize("sample_rate", [8000, 9500, 11025, 13000, 16000])
def test_noise_matched_identifies_at_any_sample_rate(synthetic_split, sample_rate):
    split = replace(synthetic_split, train=synthetic_split.train[:3], sample_rate=sample_rate)
    table = run_trials(split, ["noise-matched"])
    target_trials = table.dropna(subset="true_score")
    assert (target_trials["speaker"] == target_trials["decision"]).mean() > 0.8


def test_noise_matched_rejects_band_count_without_ubm(synthetic_split):
    system = replace(noise_matched(), front_end=LogSpectra(n_bands=32))
    with pytest.raises(SpklibError, match=r"UBM requires the features of LogSpectra.*n_bands=32"):
        enroll_split(synthetic_split, system)
