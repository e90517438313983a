"""Migration of models saved by earlier releases to the current format."""

from typing import Any

import numpy as np

from spklib.systems.back_end import ModelParameters

_LOG_ODDS_PER_COSINE = 25  # maps the scores of spklib 0.1.0 approximately to the calibrated scale
# A least-squares fit to those scores on the development set; see `calibration.make_design_matrix`.
_LEGACY_WEIGHTS = np.array([[0, 0, 0], [0, 0, 0], [0.58, 0.9, 0], [0.12, 0, 0.39]])


def migrate_model(header: dict[str, Any], parameters: ModelParameters) -> None:
    """Update `header` and `parameters` in place to the current format."""
    front_end = header["system"]["front_end"]
    if header["version"] < 2 and front_end["type"] == "Observation":
        front_end["settings"]["keep_dc"] = False  # format 1 always dropped the DC bin
    back_end = header["system"]["back_end"]
    if "warped_voices" in back_end["settings"]:
        back_end["settings"] = {"match_noise": back_end["settings"]["match_noise"]}
        _migrate_noise_matched(parameters, len(header["speakers"]))


def _migrate_noise_matched(parameters: ModelParameters, n_speakers: int) -> None:
    """Convert a model of spklib 0.1.0, keeping the UBM and threshold trained on its own speakers.

    Its cohort was all of its speaker models, and its score was a mean of cosines, which
    `_LEGACY_WEIGHTS` approximates.
    """
    speaker_means = parameters["voices"]
    covariance_vectors = parameters["movements"][:, 0]  # index 1 was for the delta cepstra
    parameters |= {
        "voices": np.concatenate([speaker_means[:n_speakers], speaker_means]),
        "movements": np.concatenate([covariance_vectors[:n_speakers], covariance_vectors]),
        "cohort": np.array(len(speaker_means)),
        "whitening": parameters["whitening"][0],
        "nuisances": np.zeros((covariance_vectors.shape[1], 1), np.float32),
        "traits": np.zeros(n_speakers),
        "calibration": _LOG_ODDS_PER_COSINE * _LEGACY_WEIGHTS,
        "threshold": np.array(_LOG_ODDS_PER_COSINE * parameters["threshold"]),
    }
