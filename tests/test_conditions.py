"""Parsing, labels, seeding and cache invalidation of conditions."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spklib import SpklibError, open_corpus
from spklib.corpus import ZHANG, draw_split
from spklib.experiment import Condition, run_trials
from spklib.noise import make_chain, make_noise
from spklib.noise.telephone import simulate_telephone_channel
from spklib.systems import baseline

from helpers import write_audio

SIGNAL = np.random.default_rng(0).normal(size=4000).astype(np.float32)
SMALL_SYSTEM = baseline("mfcc", order=2)
LABELS_BY_SPEC = {
    "white:+5": "white 5 dB",
    "Factory: -2.5 dB": "factory-like -2.5 dB",
    "TELEPHONE": "telephone",
    "room:.3": "synthetic room 0.3 s",
}


@pytest.fixture(scope="module")
def split():
    return draw_split(open_corpus("demo:3"), ZHANG, train_seconds=3, test_seconds=1, trials=3)


def write_rir(path, delay):
    """Write an RIR with one reflection, `delay` samples after the direct path; return `path`."""
    return write_audio(path, np.r_[0.5, np.zeros(delay - 1), 0.25])


@given(st.lists(st.sampled_from(list(LABELS_BY_SPEC)), min_size=1), st.sampled_from(["+", " + "]))
def test_make_chain_label_joins_transform_labels(specs, separator):
    assert str(make_chain(separator.join(specs))) == " + ".join(
        LABELS_BY_SPEC[spec] for spec in specs
    )


def test_make_chain_accepts_plus_in_file_name(tmp_path):
    noise_path = write_audio(tmp_path / "a+b.wav", SIGNAL / 9)
    chain = make_chain(f"room:{write_rir(tmp_path / 'c++.wav', 9)}+{noise_path}:5+telephone")
    assert str(chain) == "room c++.wav + a+b.wav 5 dB + telephone"


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ("white", "needs an SNR"),
        ("phone", "not a condition"),
        ("telephone+", "not a condition"),
        ("pink:5", "not a file"),
        ("white:500", "SNR must be"),
        ("room:missing.wav", "not a file, a directory"),
        ("room:0", "reverberation time"),
        (5, "a str or a function"),
    ],
)
def test_make_chain_rejects_invalid_spec(spec, expected_message):
    with pytest.raises(SpklibError, match=expected_message):
        make_chain(spec)


def test_chain_apply_runs_in_order_with_snr_relative_to_previous_output(tmp_path):
    room_spec = f"room:{write_rir(tmp_path / 'hall.wav', 50)}"
    expected = (2 * SIGNAL + np.r_[np.zeros(50), SIGNAL[:-50]]) / np.sqrt(5)
    assert np.allclose(make_chain(room_spec).apply(SIGNAL, 16_000), expected, atol=1e-4)
    telephone_signal = simulate_telephone_channel(SIGNAL, 16_000)
    added_noise = make_chain("telephone+white:7").apply(SIGNAL, 16_000) - telephone_signal
    assert 10 * np.log10(np.mean(telephone_signal**2) / np.mean(added_noise**2)) == pytest.approx(
        7, abs=0.01
    )
    summed_noise = make_chain("white:20+white:20").apply(SIGNAL, 16_000) - SIGNAL
    # Adding the same noise segment twice would give a power of 0.04.
    assert np.mean(summed_noise**2) == pytest.approx(0.02, rel=0.1)


def add_dither(signal, rate, rng):
    return signal + rng.normal(size=len(signal))


@pytest.mark.parametrize("spec", ["room:0.2", "white:5", add_dither])
def test_chain_apply_is_determined_by_seed_and_utterance_digest(spec):
    def apply_chain(seed, digest):
        return make_chain(spec).apply(SIGNAL, 8000, seed=seed, utterance_digest=digest).tobytes()

    assert apply_chain(0, "a") == apply_chain(0, "a")
    assert len({apply_chain(0, "a"), apply_chain(0, "b"), apply_chain(1, "a")}) == 3


def test_chain_apply_draws_one_rir_per_utterance_from_directory(tmp_path):
    for delay in (10, 20, 30):
        write_rir(tmp_path / f"halls/{delay}.wav", delay)
    chain = make_chain(f"room:{tmp_path / 'halls'}")
    impulse = np.eye(1, 99)[0]
    delays = {
        1 + chain.apply(impulse, 16_000, utterance_digest=str(n))[1:].argmax() for n in range(30)
    }
    assert (str(chain), delays) == ("room from halls (3 responses)", {10, 20, 30})


def test_run_trials_caches_by_rir_content(split, tmp_path, monkeypatch):
    def compute_scores(condition):
        return run_trials(split, [SMALL_SYSTEM], [condition]).true_score

    original_condition = Condition(test=f"room:{write_rir(tmp_path / 'hall.wav', 10)}")
    original_result = compute_scores(original_condition)
    assert (
        compute_scores(f"room:{write_rir(tmp_path / 'hall.wav', 300)}") != original_result
    ).all()
    with pytest.raises(SpklibError, match="has changed"):
        run_trials(replace(split, seed=1), [SMALL_SYSTEM], [original_condition])
    monkeypatch.delattr("spklib.experiment.trials.score_split")  # forces a cache hit
    assert (compute_scores(original_condition) == original_result).all()


@pytest.mark.parametrize("partition", ["train", "test"])
def test_run_trials_does_not_cache_user_function(split, partition):
    clip_limits = [9]

    def clip_signal(signal, rate):
        return np.clip(signal, -clip_limits[0], clip_limits[0], out=signal)

    condition = Condition(**{partition: ["white:30", clip_signal]})
    original_result = run_trials(split, [SMALL_SYSTEM], [condition])
    clip_limits[0] = 0.01
    assert (
        run_trials(split, [SMALL_SYSTEM], [condition]).true_score != original_result.true_score
    ).all()
    assert "white 30 dB + clip_signal" in original_result.condition[0]


def test_run_trials_accepts_transform_that_changes_length_and_rejects_nan(split):
    system = replace(SMALL_SYSTEM, remove_pauses=True)
    trials = run_trials(split, [system], [lambda signal, rate: signal[::2]])
    assert np.isfinite(trials.true_score).all()
    with pytest.raises(SpklibError, match=r"<lambda> cannot be applied.*NaN") as error_info:
        run_trials(split, [SMALL_SYSTEM], [lambda signal, rate: signal * np.nan])
    assert "synthetic-001/" in str(error_info.value)


def test_run_trials_rejects_duplicate_condition_names(split):
    with pytest.raises(SpklibError, match="Two conditions are called"):
        run_trials(
            split, [SMALL_SYSTEM], [lambda signal, rate: signal, lambda signal, rate: -signal]
        )


def test_condition_label_and_columns_describe_its_transforms():
    assert str(Condition(test=partial(add_dither, rate=1))) == "clean / add_dither(rate=1)"
    assert Condition(make_noise("white", 5), "room:1+factory:9", name="hard").get_columns() == {
        "condition": "hard",
        "noise": "factory-like",
        "train_snr": 5,
        "snr": 9,
    }
