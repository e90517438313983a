"""No audio remains in two recordings, and only complete copies are dropped."""

import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from spklib import SpklibError, audio, waveform
from spklib.corpus import ZHANG, draw_split, duplicates, fingerprint, open_corpus
from spklib.corpus.duplicates import _has_same_waveform
from spklib.corpus.recording import load_recording

from helpers import synthesize_speech


def has_probe(signal, probe):
    """Return whether `probe` occurs at any offset in `signal`."""
    correlation = scipy.signal.correlate(signal, probe, "valid")
    offset = correlation.argmax()
    return np.corrcoef(signal[offset : offset + len(probe)], probe)[0, 1] > 0.95


def find_recordings_with_probe(corpus, probe):
    return [
        recording.name
        for recording in corpus.recordings
        if has_probe(load_recording(recording, 16000), probe)
    ]


def test_open_corpus_drops_duplicates_by_name_and_by_samples(write_corpus_tree, write_audio):
    root = write_corpus_tree(
        "p225/p225_001_mic1.flac", "p225/p225_001_mic2.flac", "p225/p225_002_mic1.flac"
    )
    original = root / "p225/p225_002_mic1.flac"
    write_audio("p225/p225_002_mic1.flac.wav", 0.5 * audio.read(original).samples)
    shutil.copy(original, root / "p225/p225_003_mic1.flac")
    corpus = open_corpus(root)
    assert (len(corpus.recordings), len(corpus.duplicates)) == (2, 3)


def test_open_corpus_keeps_different_audio_with_equal_stem_and_duration(write_audio):
    write_audio("anna/1.wav", synthesize_speech("anna", 0)[:48000])
    root = write_audio("anna/1.flac", synthesize_speech("anna", 1)[:48000])
    assert len(open_corpus(root).recordings) == 2


@pytest.mark.parametrize("fixture_name", ["speech_signal", "real_speech_signal"])
def test_open_corpus_drops_renamed_and_reencoded_copy(write_audio, request, fixture_name):
    speech_signal = request.getfixturevalue(fixture_name)
    write_audio("a/0.wav", 0.03 * speech_signal)
    write_audio("a/1.wav", synthesize_speech("ben", 0))
    root = write_audio(
        "a/from phone.mp3", 0.02 * waveform.resample(speech_signal, 16000, 44100), 44100
    )
    assert open_corpus(root).duplicates == (("a/from phone.mp3", "a/0.wav"),)


def test_open_corpus_finds_only_true_duplicates_in_real_corpora(
    timit_corpus, small_librispeech_corpus
):
    assert (len(timit_corpus.speakers), len(timit_corpus.recordings)) == (16, 160)
    assert timit_corpus.skipped_files == ()
    assert len(timit_corpus.duplicates) > 150
    assert (len(small_librispeech_corpus.speakers), small_librispeech_corpus.duplicates) == (26, ())
    assert set(small_librispeech_corpus.to_dataframe().sessions) == {2}
    assert not timit_corpus.file_warnings + small_librispeech_corpus.file_warnings


@pytest.mark.parametrize(("speakers", "expected_copy_count"), [(["anna"], 1), (["anna", "ben"], 0)])
def test_open_corpus_keeps_recordings_that_share_a_jingle(
    write_audio, speakers, expected_copy_count
):
    jingle = synthesize_speech("announcer", *range(6))
    for speaker in speakers:
        for index in range(3):
            root = write_audio(
                f"{speaker}/{index}.wav", np.r_[jingle, synthesize_speech(speaker, index)]
            )
    corpus = open_corpus(root)
    assert (len(corpus.recordings), corpus.duplicates) == (3 * len(speakers), ())
    assert len(corpus.file_warnings) == 3 * len(speakers) - expected_copy_count
    for offset in (2000, 200_000, len(jingle) - 10_000):
        probe = jingle[offset : offset + 8000]
        assert len(find_recordings_with_probe(corpus, probe)) == expected_copy_count
    for index in range(3):
        probe = synthesize_speech("anna", index)[8000:]
        assert find_recordings_with_probe(corpus, probe) == [f"anna/{index}.wav"]


@pytest.mark.parametrize(("extension", "length"), [("wav", 64000), ("mp3", 64000), ("wav", 8000)])
def test_open_corpus_drops_concatenation_of_other_recordings(write_audio, extension, length):
    segments = [synthesize_speech("anna", index)[3000:][:length] for index in range(4)]
    for index, segment in enumerate(segments):
        write_audio(f"anna/{index}.{extension}", segment)
    corpus = open_corpus(write_audio("anna/all.wav", np.concatenate(segments)))
    assert corpus.duplicates == (
        ("anna/all.wav", f"anna/0.{extension}, anna/1.{extension} and 2 more"),
    )
    assert (len(corpus.recordings), corpus.file_warnings) == (4, ())


@pytest.mark.parametrize(("extension", "sample_rate"), [("wav", 16000), ("mp3", 44100)])
def test_draw_split_has_no_overlap_between_clip_and_its_source(write_audio, extension, sample_rate):
    for speaker in ("anna", "ben"):
        signal = synthesize_speech(speaker, *range(6))
        write_audio(f"{speaker}/talk.wav", signal)
        clip = 0.5 * waveform.resample(signal[100_003:190_000], 16000, sample_rate)
        root = write_audio(f"{speaker}/clip.{extension}", clip, sample_rate)
    corpus = open_corpus(root)
    recordings = [
        replace(recording, role="test" if "clip" in recording.name else "train")
        for recording in corpus.recordings
    ]
    split = draw_split(replace(corpus, recordings=tuple(recordings)), ZHANG, train_seconds=15)
    training = np.concatenate([utterance.load_signal(16000) for utterance in split.train])
    assert len(split.trials) == 2
    for trial in split.trials:
        assert not any(
            has_probe(training, probe) for probe in np.split(trial.load_signal(16000), 8)
        )


def test_open_corpus_does_not_flag_crosstalk_as_duplicate(write_audio):
    anna, ben = synthesize_speech("anna", 0), synthesize_speech("ben", 0)
    write_audio("anna/1.wav", np.r_[anna, 0.1 * ben])
    corpus = open_corpus(write_audio("ben/1.wav", np.r_[0.1 * anna, ben]))
    assert (len(corpus.recordings), corpus.file_warnings) == (2, ())


@pytest.mark.parametrize(
    ("correlation", "speaker", "seconds", "expected"),
    [(0.85, "b", 0.5, False), (0.95, "b", 0.5, True), (0.85, "a", 0.5, True), (0.85, "b", 1, True)],
)
def test_has_same_waveform_is_stricter_for_one_vowel_of_two_speakers(
    write_audio, correlation, speaker, seconds, expected
):
    tones = 0.1 * np.sin(2 * np.pi * np.outer([900, 1500], np.arange(16000) / 16000))
    write_audio("a/1.wav", np.r_[tones[0], synthesize_speech("anna", 0)])
    mixture = [correlation, np.sqrt(1 - correlation**2)] @ tones
    root = write_audio("b/1.wav", np.r_[mixture, synthesize_speech("ben", 1)])
    first, second = open_corpus(root).recordings
    assert _has_same_waveform(first, replace(second, speaker=speaker), 0, 0, seconds) == expected


def test_open_corpus_keeps_different_waveforms_with_equal_envelopes(write_audio):
    time = np.arange(48000) / 16000
    envelope = 0.2 + 0.1 * np.sin(20 * time) * np.sin(7 * time)
    for name, frequency in {"a/1.wav": 300, "a/2.wav": 500, "b/1.wav": 700}.items():
        root = write_audio(name, envelope * np.sin(2 * np.pi * frequency * time))
    corpus = open_corpus(root)
    assert (len(corpus.recordings), corpus.file_warnings) == (3, ())


def test_extend_match_call_count_is_linear_in_files_that_share_a_jingle(write_audio, monkeypatch):
    extend_match = Mock(wraps=fingerprint.extend_match)
    monkeypatch.setattr(fingerprint, "extend_match", extend_match)
    for index in range(20):
        root = write_audio(
            f"anna/{index}.wav",
            np.r_[synthesize_speech("announcer", 0), synthesize_speech("anna", index)],
        )
    assert len(open_corpus(root).file_warnings) == 19
    assert 19 <= extend_match.call_count < 3 * 20


SEGMENTS_STRATEGY = st.lists(
    st.tuples(st.sampled_from("ab"), st.integers(0, 9), st.integers(1, 4)), max_size=6
)


@settings(max_examples=25)
@given(SEGMENTS_STRATEGY)
def test_open_corpus_assigns_overlap_of_segments_to_one_recording(tmp_path_factory, segments):
    directory = tmp_path_factory.getbasetemp()
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 15 * 8000)
    scipy.io.wavfile.write(directory / "long.wav", 8000, noise.astype(np.float32))
    segments = [*segments, ("a", 14, 1)]
    rows = [f"long.wav,{speaker},{start},{start + length}" for speaker, start, length in segments]
    (directory / "long.csv").write_text("\n".join(["path,speaker,start,end", *rows]))
    recordings = open_corpus(directory / "long.csv").recordings
    signals = [(recording.speaker, load_recording(recording, 8000)) for recording in recordings]
    for second in range(15):
        listed_speakers = {
            speaker for speaker, start, length in segments if start <= second < start + length
        }
        probe = noise[8000 * second :][:800]
        actual_speakers = [speaker for speaker, signal in signals if has_probe(signal, probe)]
        assert len(actual_speakers) <= 1
        assert len(listed_speakers) > 1 or actual_speakers == list(listed_speakers)


def test_open_corpus_keeps_different_audio_with_microphone_suffixes(write_audio):
    write_audio("anna/x_mic1.wav", synthesize_speech("anna", 0)[:48000])
    root = write_audio("anna/x_mic2.wav", synthesize_speech("anna", 1)[:48000])
    assert len(open_corpus(root).recordings) == 2


def test_open_corpus_drops_reverberant_second_microphone(write_audio):
    signal = synthesize_speech("anna", 0)
    impulse_response = np.random.default_rng(0).normal(size=8000) * np.logspace(0, -3, 8000)
    impulse_response[0] = np.linalg.norm(impulse_response)
    reverberant_signal = scipy.signal.fftconvolve(signal, impulse_response)[: len(signal)]
    write_audio("anna/x_mic1.wav", signal)
    root = write_audio("anna/x_mic2.wav", 0.05 * waveform.normalize_rms(reverberant_signal))
    assert len(open_corpus(root).recordings) == 1


def apply_highpass(signal):
    return scipy.signal.sosfilt(scipy.signal.butter(4, 300, "high", fs=16000, output="sos"), signal)


def apply_varying_gain(signal):
    """Vary the gain of the last third by up to 12 dB, as a compressor would."""
    times = np.arange(len(signal)) / 16000
    return signal * 2 ** ((np.cos(2 * np.pi * 2 * times) - 1) * (times > times[-1] * 2 / 3))


@pytest.mark.parametrize("process", [apply_highpass, apply_varying_gain])
@pytest.mark.parametrize("fixture_name", ["speech_signal", "real_speech_signal"])
def test_open_corpus_drops_processed_copy(write_audio, request, fixture_name, process):
    signal = 0.05 * waveform.normalize_rms(request.getfixturevalue(fixture_name))
    signal = np.pad(signal, 16000)
    write_audio("anna/original.wav", signal)
    corpus = open_corpus(write_audio("anna/processed.wav", process(signal)))
    assert corpus.duplicates == (("anna/processed.wav", "anna/original.wav"),)


@pytest.mark.parametrize("sample_count", [400, 415, 416, 417, 10_001])
def test_apply_highpass_matches_direct_convolution(rng, sample_count):
    signal = rng.standard_normal(sample_count, np.float32)
    expected = np.convolve(signal, fingerprint._HIGHPASS_KERNEL, mode="same")
    np.testing.assert_allclose(fingerprint._apply_highpass(signal), expected, atol=1e-5)


def test_open_corpus_does_not_cache_read_error_while_trimming(write_audio, monkeypatch):
    manifest_path = write_audio("talk.wav", synthesize_speech("anna", 0, 1)) / "list.csv"
    manifest_path.write_text("path,speaker,start,end\ntalk.wav,anna,0,3\ntalk.wav,anna,2,6\n")
    with monkeypatch.context() as patch:
        patch.setattr(duplicates, "read_entry_audio", Mock(side_effect=SpklibError("I/O error")))
        with pytest.raises(SpklibError, match="t=2,6 could not be read a second time: I/O error"):
            open_corpus(manifest_path)
    _, trimmed = open_corpus(manifest_path).recordings
    assert trimmed.omitted_intervals == ((0, 1),)
