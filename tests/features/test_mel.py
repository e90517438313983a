"""Mildner's Eq. 6 to 9 and Zhang's MFCCs, compared with direct loops, librosa and SciPy."""

import librosa
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from spklib._util import SpklibError
from spklib.features import cepstra, deltas, log_mel, make_mel_filterbank, mfcc
from spklib.waveform import resample


def make_librosa_filterbank(sample_rate, n_fft, n_bands):
    return librosa.filters.mel(sr=sample_rate, n_fft=n_fft, n_mels=n_bands, htk=True, norm=None)


@pytest.mark.parametrize("arguments", [(8000, 256, 19), (16000, 512, 30)])
def test_make_mel_filterbank_matches_librosa_htk(arguments):
    assert_allclose(make_mel_filterbank(*arguments), make_librosa_filterbank(*arguments), atol=1e-6)


@pytest.mark.parametrize("step", [80, 176])
def test_eq_6_to_8_log_mel_matches_direct_dft(speech, step):
    signal = resample(speech, 16000, 8000).astype(float)
    k = np.arange(256)
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * k / 255)
    dft = np.exp(-2j * np.pi * np.outer(np.arange(129), k) / 256)
    filterbank = make_librosa_filterbank(8000, 256, 19)
    expected = [
        10 * np.log10(filterbank @ np.abs(dft @ (signal[start : start + 256] * hann)))
        for start in range(0, len(signal) - 255, step)
    ]
    assert_allclose(log_mel(signal, 8000, step=step), expected, atol=2e-3)


def test_eq_9_cepstra_matches_dct_without_c0(rng):
    spectrum = rng.normal(size=(7, 19))
    assert_allclose(cepstra(spectrum), scipy.fft.dct(spectrum)[:, 1:13], atol=1e-5)


def test_deltas_returns_differences_of_adjacent_frames():
    assert deltas(np.array([[1.0], [4.0], [2.0]])).tolist() == [[0], [3], [-2]]


def test_mfcc_agrees_with_librosa(speech):
    # librosa centers the 400-sample window in the 512-sample frame.
    emphasized = np.pad(scipy.signal.lfilter([1, -0.97], 1, speech), 56)
    power = librosa.feature.melspectrogram(
        y=emphasized, sr=16000, n_fft=512, win_length=400, hop_length=160, window=np.hamming(400),
        center=False, n_mels=30, htk=True, norm=None,
    )  # fmt: skip
    expected = librosa.feature.mfcc(S=10 * np.log10(power), n_mfcc=25, norm=None)[1:].T
    assert_allclose(mfcc(speech, 16000), expected, atol=0.02)


@given(st.integers(400, 30_000))
def test_mfcc_frame_is_independent_of_later_samples(n_samples):
    signal = np.random.default_rng(0).normal(size=30_000)
    prefix_mfcc = mfcc(signal[:n_samples], 16000)
    assert len(prefix_mfcc) == 1 + (n_samples - 400) // 160
    assert_allclose(prefix_mfcc, mfcc(signal, 16000)[: len(prefix_mfcc)], atol=1e-2)


def test_make_mel_filterbank_rejects_empty_bands():
    with pytest.raises(SpklibError, match="fewer bands or longer frames"):
        make_mel_filterbank(8000, 256, 128)


def test_make_mel_filterbank_rejects_fmax_above_nyquist():
    with pytest.raises(SpklibError, match=r"Nyquist.*Lower the edge"):
        make_mel_filterbank(8000, 256, 19, fmax=8000)


def test_log_mel_is_finite_for_silence():
    assert np.isfinite(log_mel(np.zeros(1000), 8000)).all()


def test_mfcc_rejects_signal_shorter_than_one_frame():
    with pytest.raises(SpklibError, match="too short"):
        mfcc(np.ones(399), 16000)
