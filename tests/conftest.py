"""Fixtures: synthetic speech, and the real speech that may be beside the checkout."""

import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import numpy as np
import pytest

from spklib import audio, cli, waveform
from spklib.corpus import open_corpus

from helpers import synthesize_speech

ROOT = Path(__file__).parents[1]
SHARED_DATA_DIRECTORY = ROOT.parent / "shared" / "data"

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    """Keep tests away from the user's cache, data and results, and from the network."""
    if hasattr(config, "workerinput"):
        return
    temporary_directory = Path(tempfile.mkdtemp(prefix="spklib-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(temporary_directory, ignore_errors=True))
    os.environ["SPKLIB_CACHE"] = str(temporary_directory / "cache")
    os.environ["SPKLIB_DATA"] = str(temporary_directory / "data")
    os.environ["SPKLIB_FIGURES"] = str(temporary_directory / "figures")
    os.environ["SPKLIB_BATCH"] = "1"
    os.environ["SPKLIB_MIRROR"] = "unset://no-downloads-in-tests"
    os.environ["HF_ENDPOINT"] = "unset://no-downloads-in-tests"
    os.environ.pop("SPKLIB_ENCODER", None)
    os.environ.pop("HF_HUB_ETAG_TIMEOUT", None)  # httpcore2 overflows on a value of over 24 days


@pytest.fixture(scope="session")
def repository_root():
    return ROOT


@pytest.fixture(scope="session")
def shared_data_directory():
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("the real recordings of ../shared/data are not here")
    return SHARED_DATA_DIRECTORY


@pytest.fixture(scope="session")
def timit_corpus(shared_data_directory):
    return open_corpus(shared_data_directory / "timit-sample")


@pytest.fixture(scope="session")
def small_librispeech_corpus(shared_data_directory):
    return open_corpus(shared_data_directory / "librispeech-small")


@pytest.fixture(scope="session")
def synthetic_corpus():
    """A corpus of five synthetic speakers, each with two sessions of about 36 s."""
    return open_corpus("demo:5")


@pytest.fixture(scope="session")
def speech_signal():
    """Five seconds of synthetic speech at 16 kHz, with zero mean and unit RMS."""
    return waveform.normalize_rms(synthesize_speech("anna", 0, 1)[:80_000])


@pytest.fixture(scope="session")
def real_speech_signal(shared_data_directory):
    """The same of real speech, for tests of what holds only for that."""
    samples = audio.read(shared_data_directory / "formats/lhotse/2412-153948-0000.flac").samples
    return waveform.normalize_rms(samples[:80_000])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Return a function that runs the command line here. An error's status is its message."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["spklib", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return SimpleNamespace(status=exit_info.value.code or 0, out=capsys.readouterr().out)

    return run


@pytest.fixture(scope="session")
def read_files():
    """Return a function that reads every file below a directory, apart from hidden ones."""
    return lambda directory: {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("[!.]*")
        if path.is_file()
    }


@pytest.fixture(params=["speech_signal", "real_speech_signal"])
def speech(request):
    """Synthetic speech, then real speech, which is skipped without ../shared."""
    return request.getfixturevalue(request.param)
