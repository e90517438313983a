"""Fixtures that write audio files below `tmp_path / "corpus"`."""

import pytest

from spklib._util import make_rng

import helpers


@pytest.fixture
def write_audio(tmp_path):
    """Return a function that writes one file of the corpus, and returns the corpus root.

    The content is MP3 if the name ends in ".mp3", and WAV for any other extension.
    """

    def write_file(name, samples, rate=16000):
        path = tmp_path / "corpus" / name
        helpers.write_audio(path, samples, rate, format="MP3" if path.suffix == ".mp3" else "WAV")
        return tmp_path / "corpus"

    return write_file


@pytest.fixture
def write_corpus_tree(write_audio, tmp_path):
    """Return a function that writes 0.5 s of distinct noise per name, and returns the root."""

    def write_files(*names):
        for name in names:
            write_audio(name, make_rng(0, name).uniform(-0.5, 0.5, 8000))
        return tmp_path / "corpus"

    return write_files
