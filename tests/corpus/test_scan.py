"""Caching of scan results, and loading of scanned recordings."""

import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from spklib import audio
from spklib._util import SpklibError
from spklib.audio.io import AudioFile
from spklib.corpus import Utterance, open_corpus, split
from spklib.corpus.recording import load_recording

from helpers import synthesize_speech


def test_open_corpus_rescans_modified_file_and_load_recording_rejects_stale_one(write_corpus_tree):
    root = write_corpus_tree("a/1.wav", "b/1.wav")
    original = open_corpus(root)
    copied_root = shutil.copytree(root, root.with_name("copy"))
    assert open_corpus(copied_root).fingerprint == original.fingerprint
    soundfile.write(root / "a/1.wav", soundfile.read(root / "a/1.wav")[0][::-1], 16000)
    assert open_corpus(root).fingerprint != original.fingerprint
    with pytest.raises(SpklibError, match="has changed since"):
        load_recording(original.recordings[0], 16000)


def test_open_corpus_does_not_cache_transient_read_error(write_corpus_tree, monkeypatch):
    root = write_corpus_tree("a/1.wav", "a/2.wav")
    open_decoder = audio.io.open_decoder

    def open_failing_decoder(file):
        if file.name.endswith("2.wav"):
            raise OSError(5, "Input/output error")
        return open_decoder(file)

    with monkeypatch.context() as patch:
        patch.setattr(audio.io, "open_decoder", open_failing_decoder)
        assert "Input/output error" in dict(open_corpus(root).skipped_files)["a/2.wav"]
    assert len(open_corpus(root).recordings) == 2


def test_load_recording_tolerates_rounding_difference_from_cached_scan(
    write_corpus_tree, monkeypatch
):
    root = write_corpus_tree("a/1.wav", "b/1.wav")
    read = AudioFile.read

    def read_with_rounding_error(file, **options):
        result = read(file, **options)
        return replace(result, samples=np.nextafter(result.samples, np.float32(1)))

    with monkeypatch.context() as patch:
        patch.setattr(AudioFile, "read", read_with_rounding_error)
        perturbed = open_corpus(root)
    corpus = open_corpus(root)
    assert corpus.fingerprint == perturbed.fingerprint  # a cache hit
    assert len(load_recording(corpus.recordings[0], 16000)) == 8000


def test_open_corpus_requires_channel_for_two_speaker_call(write_audio):
    anna, ben = synthesize_speech("anna", 0), synthesize_speech("ben", 0)
    root = write_audio("anna/call.wav", np.c_[np.r_[anna, 0 * ben], np.r_[0 * anna, ben]])
    with pytest.raises(SpklibError, match=r"speaker='anna'.*manifest.*channel"):
        open_corpus(root)
    (root / "list.csv").write_text("path,speaker,channel\nanna/call.wav,anna,left\n")
    (recording,) = open_corpus(root / "list.csv").recordings
    assert recording.duration_seconds == pytest.approx(len(anna) / 16000, abs=0.02)


def test_load_signal_does_not_retain_whole_recordings(write_corpus_tree, monkeypatch):
    (recording,) = open_corpus(write_corpus_tree("a/1.wav")).recordings
    byte_count = 4_000_000  # of each recording
    monkeypatch.setattr(split, "load_recording", lambda *_: np.ones(byte_count // 4, np.float32))
    tracemalloc.start()
    samples = Utterance("a", (split.Segment(recording, 0.0, 0.5),) * 20).load_signal(16000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == 160_000
    assert peak_bytes < 3 * byte_count
