"""End-to-end experiments: accuracy, absence of data leakage, determinism and caching."""

from dataclasses import replace

import pandas as pd
from distributed import LocalCluster

from spklib._util.parallel import workers
from spklib.corpus import MILDNER, ZHANG, draw_split, open_corpus
from spklib.experiment import CLEAN, Condition, run_correlations, run_search, run_trials
from spklib.experiment.correlations import CONTROL_NAMES
from spklib.features import mfcc
from spklib.noise import make_noise
from spklib.statistics import compute_identification_rate, rates
from spklib.systems import SYSTEMS, System, baseline, mildner


def test_run_trials_reaches_90_percent_on_timit(timit_corpus):
    trials = run_trials(draw_split(timit_corpus, ZHANG), ["gtf-ica", "mfcc24"])
    assert rates(trials).rate.min() >= 90


def test_run_trials_reaches_80_percent_on_synthetic_speech_for_all_systems(synthetic_corpus):
    split = draw_split(synthetic_corpus, ZHANG, train_seconds=10, test_seconds=4)
    assert rates(run_trials(split, SYSTEMS)).rate.min() >= 80


def test_run_trials_is_at_chance_level_with_shuffled_labels(small_librispeech_corpus, rng):
    recordings = small_librispeech_corpus.recordings
    labels = rng.permutation([recording.speaker for recording in recordings]).tolist()
    shuffled = [
        replace(recording, speaker=label, session="")
        for recording, label in zip(recordings, labels, strict=True)
    ]
    shuffled.sort(key=lambda recording: recording.speaker)
    corpus = replace(small_librispeech_corpus, recordings=tuple(shuffled))
    protocol = replace(ZHANG, trials_per_speaker=10)
    shuffled_rate = compute_identification_rate(
        run_trials(draw_split(corpus, protocol, test_seconds=2), ["mfcc24"])
    )
    assert shuffled_rate.ci_low < 100 / 26 < shuffled_rate.ci_high
    assert shuffled_rate.effect < 15
    control_trials = run_trials(draw_split(small_librispeech_corpus, protocol), ["mfcc24"])
    assert compute_identification_rate(control_trials).effect > 95


def run_small_experiment(seed=0):
    split = draw_split(open_corpus("demo:3"), ZHANG, seed=seed, train_seconds=4, test_seconds=1)
    condition = Condition(make_noise("white", 20), make_noise("babble", 10))
    return run_trials(split, SYSTEMS, [condition])


def test_run_trials_is_identical_in_serial_in_parallel_and_on_dask(monkeypatch):
    monkeypatch.setenv("SPKLIB_CACHE", "off")
    monkeypatch.setattr(
        "spklib.experiment.feature_cache._get_cached_features",
        lambda request: request.compute_features(),
    )
    with workers(jobs=1):
        serial_trials = run_small_experiment()
    with workers(jobs=3):
        pd.testing.assert_frame_equal(run_small_experiment(), serial_trials, check_exact=True)
        assert (run_small_experiment(seed=1).true_score != serial_trials.true_score).all()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", processes=True, **options) as cluster:
        with workers(scheduler=cluster.scheduler_address):
            pd.testing.assert_frame_equal(run_small_experiment(), serial_trials, check_exact=True)
        assert cluster.scheduler.n_tasks > 3 * len(SYSTEMS)


def test_run_trials_cache_key_covers_settings_noise_and_audio(monkeypatch, tmp_path):
    monkeypatch.setenv("SPKLIB_CACHE", str(tmp_path))
    split = draw_split(open_corpus("demo:3"), ZHANG, train_seconds=4, test_seconds=2)
    white_noise = make_noise("white", 10)
    runs = [
        (split, baseline("mfcc"), CLEAN),
        (split, baseline("mfcc", order=8), CLEAN),
        (split, baseline("mfcc", mean_subtraction=True), CLEAN),
        (split, baseline("mfcc"), Condition(white_noise)),
        (split, baseline("mfcc"), Condition(None, white_noise)),
        (split, baseline("mfcc"), Condition(None, white_noise.with_snr(11))),
        (split.with_trial_duration(1), baseline("mfcc"), CLEAN),
        (replace(split, seed=1), baseline("mfcc"), CLEAN),
    ]

    def compute_score_sums():
        return [
            run_trials(run_split, [system], [condition]).true_score.sum()
            for run_split, system, condition in runs
        ]

    expected = compute_score_sums()
    assert len(set(expected)) == len(runs)
    monkeypatch.delattr("spklib.experiment.trials.score_split")  # a cache miss now raises
    assert compute_score_sums() == expected


def test_run_trials_does_not_cache_user_defined_front_end():
    split = draw_split(open_corpus("demo:3"), ZHANG, train_seconds=4, test_seconds=2)
    n_cepstra = 6
    user_system = System(
        "custom", lambda signal, sample_rate: mfcc(signal, sample_rate, n_cepstra=n_cepstra)
    )
    original_scores = run_trials(split, [user_system]).true_score
    n_cepstra = 12
    assert (run_trials(split, [user_system]).true_score < original_scores).all()


def test_run_search_does_not_depend_on_trials(synthetic_corpus, monkeypatch):
    monkeypatch.setenv("SPKLIB_CACHE", "off")
    split = draw_split(synthetic_corpus, MILDNER, speakers=4)
    trace_without_trials = run_search(replace(split, trials=()), iterations=20)
    assert (run_search(split, iterations=20).filter_sets == trace_without_trials.filter_sets).all()


def test_run_trials_rate_is_lower_in_mismatched_than_matched_noise(small_librispeech_corpus):
    icra_noise = make_noise("icra", 0, segmental=True)
    split = draw_split(
        small_librispeech_corpus, replace(MILDNER, split="same-session"), test_seconds=2
    )
    conditions = [CLEAN, Condition(icra_noise, icra_noise), Condition(None, icra_noise)]
    clean, matched, mismatched = rates(run_trials(split, [mildner("mfcc12")], conditions)).rate
    assert clean > matched > mismatched


def test_run_correlations_increases_with_snr_and_includes_ica_controls(synthetic_corpus):
    noises = [make_noise("white", snr) for snr in (0, 120)]
    table = run_correlations(
        draw_split(synthetic_corpus, ZHANG), ["mfcc24", "gtf-ica"], noises, speakers=2
    )
    noisy_means = table[table.control == ""].groupby(["system", "snr"]).correlation.mean()
    control_means = table[table.control != ""].groupby("control").correlation.mean()
    assert noisy_means["mfcc24", 0] < 0.9 < noisy_means["mfcc24", 120]
    assert (
        noisy_means["gtf-ica", 0] < 0.999 < noisy_means["gtf-ica", 120]
    )  # same ICA initialization
    assert control_means[CONTROL_NAMES[0]] > control_means[CONTROL_NAMES[2]]
