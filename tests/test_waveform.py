import pickle
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spklib import waveform
from spklib._util import SpklibError
from spklib.audio.spool import SpooledSignal


@given(st.floats(1e-3, 1e3), st.floats(-1, 1))
def test_normalize_rms_removes_gain_and_offset(gain, offset):
    signal = np.random.default_rng(0).normal(size=999)
    expected = (signal - signal.mean()) / signal.std()
    np.testing.assert_allclose(
        waveform.normalize_rms(gain * (signal + offset)), expected, atol=1e-5
    )


@given(st.lists(st.tuples(st.integers(1, 4000), st.integers(320, 4000)), max_size=4))
def test_remove_digital_silence_removes_every_zero_run(lengths):
    rng = np.random.default_rng(0)
    segments = [rng.uniform(0.1, 1, length) for length, _ in [*lengths, (9, 0)]]
    padded = [
        np.r_[segment, np.zeros(silence_length)]
        for segment, (_, silence_length) in zip(segments, lengths, strict=False)
    ]
    trimmed = waveform.remove_digital_silence(np.concatenate([*padded, segments[-1]]), 16000)
    np.testing.assert_array_equal(trimmed, np.concatenate(segments))


def test_remove_silence_runs_vad_on_clean_signal(rng):
    clean = rng.normal(size=8000)
    clean[1600:3200] *= 0.01
    noisy = clean + rng.normal(size=8000)
    speech = waveform.remove_silence(noisy, 8000, clean=clean)
    np.testing.assert_array_equal(speech, np.r_[noisy[:1600], noisy[3200:]])


def test_normalize_rms_rejects_constant_signal():
    with pytest.raises(SpklibError, match="silent"):
        waveform.normalize_rms(np.full(100, 0.3))


@given(st.lists(st.integers(1, 25), min_size=2, max_size=12), st.integers(1, 40))
def test_find_nonsilent_intervals_matches_run_lengths_for_any_block_size(lengths, block_samples):
    signal = np.repeat(np.arange(len(lengths), dtype=np.float32), lengths)
    runs = [list(run) for _, run in groupby(signal)]
    expected_samples = [sample for run in runs if len(run) < 10 for sample in run]
    with mock.patch.object(waveform, "BLOCK_SAMPLES", block_samples):
        assert waveform.remove_digital_silence(signal, 500).tolist() == expected_samples


@given(st.lists(st.integers(0, 50), min_size=2), st.integers(0, 60), st.integers(0, 60))
def test_view_of_spooled_signal_matches_array(boundaries, start, stop):
    intervals = np.sort(boundaries[: len(boundaries) // 2 * 2]).reshape(-1, 2)
    signal = np.arange(50, dtype=np.float32)
    with mock.patch("spklib.audio.spool._MAX_MEMORY_BYTES", 99):
        spooled_signal = SpooledSignal(np.array_split(signal, 3))
    spooled_signal.mute_interval(45, 55)
    signal[45:] = 0
    expected_samples = np.concatenate([signal[slice(*interval)] for interval in intervals])
    for source in (spooled_signal, pickle.loads(pickle.dumps(spooled_signal))):
        view = waveform.SignalView(source, intervals)
        np.testing.assert_array_equal(view[start:stop], expected_samples[start:stop])
