"""Input validation and conversion in the feature functions."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from spklib import SpklibError
from spklib.features import (
    GaborFilter,
    cepstra,
    deltas,
    gabor_features,
    gammatone,
    log_mel,
    lpcc,
    mfcc,
    observation,
    plp,
)
from spklib.systems import SYSTEMS, mildner

SIGNAL_FEATURE_FUNCTIONS = [log_mel, mfcc, lpcc, plp, gammatone, observation]
FRAME_FEATURE_FUNCTIONS = [
    cepstra,
    deltas,
    partial(gabor_features, filters=[GaborFilter(9, 4.0, 0.1)]),
]
INVALID_ARRAYS = ["speech.wav", None, {"samples": 1}, np.ones(4000, complex), [[1.0], [1.0, 2.0]]]


@pytest.mark.parametrize("feature_function", SIGNAL_FEATURE_FUNCTIONS)
def test_feature_function_rejects_invalid_signal_or_sample_rate(feature_function):
    for shape in [(4000, 2), (2, 4000), (4000, 1)]:
        with pytest.raises(SpklibError, match=r"one dimension.*average the channels"):
            feature_function(np.ones(shape), 8000)
    for signal in [*INVALID_ARRAYS, 1.0, (np.ones(4000), 8000)]:
        with pytest.raises(SpklibError, match=r"signal (must|has)"):
            feature_function(signal, 8000)
    for sample_rate in ["8000", None, 0, -8000, np.nan, np.ones(3)]:
        with pytest.raises(SpklibError, match="positive number of Hz"):
            feature_function(np.ones(4000), sample_rate)


@pytest.mark.parametrize("feature_function", SIGNAL_FEATURE_FUNCTIONS)
def test_feature_function_accepts_lists_integers_and_strided_arrays(feature_function, rng):
    stereo = rng.integers(-30_000, 30_000, (4000, 2), np.int16)
    expected = feature_function(stereo[:, 0].astype(np.float32), 8000)
    for signal in [stereo[:, 0], stereo[:, 0].tolist(), stereo.astype(float)[:, 0]]:
        assert_array_equal(feature_function(signal, 8000), expected)


@pytest.mark.parametrize("feature_function", FRAME_FEATURE_FUNCTIONS)
def test_feature_function_rejects_invalid_frames(feature_function):
    for frames in [*INVALID_ARRAYS, 1.0, np.ones((2, 200, 19)), np.ones((0, 19))]:
        with pytest.raises(SpklibError, match=r"spectrum|features"):
            feature_function(frames)


@pytest.mark.parametrize("filters", [np.ones((3, 2)), np.ones(6), [], "gabor"])
def test_gabor_features_and_mildner_reject_invalid_filters(filters):
    with pytest.raises(SpklibError, match="filters must"):
        gabor_features(np.ones((200, 19)), filters)
    with pytest.raises(SpklibError, match="filters must"):
        mildner("mfcc12-gabor", filters=filters)


@pytest.mark.parametrize("step", [0, -80, 0.01])
def test_log_mel_rejects_step_that_is_not_a_positive_integer(step):
    with pytest.raises(SpklibError, match="positive integer number of samples"):
        log_mel(np.ones(4000), 8000, step=step)


def test_enroll_and_score_reject_stereo_array(rng):
    stereo = rng.normal(size=(16_000, 2))
    with pytest.raises(SpklibError, match=r"cannot enroll ben.*average the channels"):
        SYSTEMS["mfcc24"].enroll({"anna": stereo[:, 0], "ben": stereo})
    model = SYSTEMS["mfcc24"].enroll({"anna": stereo[:, 0], "ben": stereo[:, 1]})
    with pytest.raises(SpklibError, match="average the channels"):
        model.score([stereo])
