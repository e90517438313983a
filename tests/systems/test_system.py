"""A system's settings, and the errors for a user-defined front end that fails."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from spklib import SpklibError, System
from spklib.corpus import ZHANG, draw_split
from spklib.experiment import CLEAN, run_trials
from spklib.features import mfcc
from spklib.systems import baseline


@dataclass(frozen=True)
class ConfigurableFrontEnd:
    option: object

    def __call__(self, signal, rate):
        return mfcc(signal, rate)


def compute_misspelled_features(signal, rate):
    return np.lgo(mfcc(signal, rate))


@pytest.fixture
def signals(rng):
    return {name: rng.laplace(size=8000) for name in ("anna", "ben")}


@pytest.mark.parametrize(
    ("value", "expected"),
    [(np.int64(8), 8), (np.float32(0.5), 0.5), (np.True_, True), (np.str_("hann"), "hann")],
)
def test_settings_converts_numpy_scalars(value, expected):
    setting = System("custom", ConfigurableFrontEnd(value)).settings["option"]
    assert (setting, type(setting)) == (expected, type(expected))


def test_run_trials_lists_numpy_scalar_setting(synthetic_corpus):
    split = draw_split(synthetic_corpus, ZHANG, seed=0, speakers=2, train_seconds=5)
    trials = run_trials(split, [baseline("mfcc", order=np.int64(8))], [CLEAN])
    assert set(trials["order"]) == {8}


@pytest.mark.parametrize(
    ("front_end", "expected"),
    [
        (lambda signal, rate: (mfcc(signal, rate), rate), "not a tuple of 2"),
        (lambda signal, rate: (signal, signal), "not a tuple of 2"),
        (lambda signal, rate: np.fft.rfft(signal.reshape(-1, 80)), "got an array of complex"),
        (lambda signal, rate: None, "got a NoneType"),
        (lambda signal, rate: [[1.0], [1.0, 2.0]], "differ in shape"),
        (partial(mfcc, n_cepstar=13), "TypeError: .*n_cepstar"),
        (lambda signal: signal, "TypeError: .*takes 1 positional argument"),
    ],
)
def test_enroll_reports_cause_of_invalid_front_end(front_end, expected, signals):
    with pytest.raises(SpklibError, match=rf"^custom cannot enroll anna: .*{expected}[^\n]*$"):
        System("custom", front_end).enroll(signals)


def test_enroll_reports_front_end_line_and_chains_exception(signals):
    system = System("custom", lambda signal, rate: compute_misspelled_features(signal, rate))
    with pytest.raises(SpklibError, match=r"AttributeError .* no attribute 'lgo'") as exc_info:
        system.enroll(signals)
    line_number = compute_misspelled_features.__code__.co_firstlineno + 1
    assert f"{__file__}:{line_number} (return np.lgo(" in str(exc_info.value)
    assert isinstance(exc_info.value.__cause__, AttributeError)
