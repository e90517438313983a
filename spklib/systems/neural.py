"""The system `neural`: pretrained speaker embeddings, cosine scoring and calibration.

It is in neither paper; see docs/neural.md. Its pretrained parameters and its constants come from
the development set of `training/development_set.py`.

Stored keys: `voices` holds the speaker embeddings, `traits` the enrollment quality measures, and
`samples` one segment per speaker for leave-one-out impostor scoring. `score_offsets` is subtracted
from the speakers' calibrated scores; models from spklib 0.2.0 have none.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from spklib import waveform
from spklib._util import Array
from spklib.audio.bandwidth import compute_narrowband_score
from spklib.features import fbank
from spklib.models import calibration
from spklib.models.calibration import CalibrationFeatures
from spklib.models.encoder import ENCODER_CHECKSUM, Encoder, get_encoder
from spklib.models.similarity import compute_cosine_scores
from spklib.models.threshold import compute_score_offsets, estimate_threshold
from spklib.systems import pretrained
from spklib.systems.back_end import ModelParameters, stack_parameters
from spklib.systems.system import System

_FRAMES_PER_SECOND = 100
_SEGMENT_FRAMES = 500  # longer speech is encoded in segments of approximately this length
_INPUT_RMS = 0.05  # a typical speech level, relative to full scale
_MIN_SIGNATURE_COSINE = 0.99  # between two files that hold the same network

_TELEPHONE_BANDS = slice(11, 56)  # 330 to 3400 Hz
_MAX_DYNAMIC_RANGE_NEPERS = 12
N_QUALITY_MEASURES = 3


@dataclass(frozen=True)
class Filterbank:
    """The front end: Kaldi's log-mel filterbank, after any upsampling to 16 kHz.

    >>> Filterbank()(np.random.default_rng(0).normal(size=8000), 8000).shape
    (98, 80)
    """

    def __call__(self, signal: Array, rate: int) -> Array:
        """Return the encoder's input, shape (n_frames, 80)."""
        resampled_signal = waveform.resample(signal, rate, fbank.SAMPLE_RATE)
        return fbank.compute_kaldi_fbank(_INPUT_RMS * resampled_signal)


def _split_segments(features: Array) -> list[Array]:
    return np.array_split(features, max(1, round(len(features) / _SEGMENT_FRAMES)))


def _mask_to_telephone_band(features: Array) -> Array:
    """Return a copy of `features` in which the bands outside 330 to 3400 Hz are constant."""
    masked_features = np.zeros_like(features)
    masked_features[:, _TELEPHONE_BANDS] = features[:, _TELEPHONE_BANDS]
    return masked_features


def _compute_quality_measures(features: Array) -> list[float]:
    """Return the duration factor, the SNR proxy and the narrowband score of a segment."""
    noise_floor, peak = np.quantile(features[:, _TELEPHONE_BANDS], [0.1, 0.9], axis=0)
    snr_proxy = min((peak - noise_floor).mean() / _MAX_DYNAMIC_RANGE_NEPERS, 1)
    duration_factor = calibration.compute_duration_factor(len(features) / _FRAMES_PER_SECOND)
    return [duration_factor, snr_proxy, compute_narrowband_score(features)]


def _has_pretrained_parameters(encoder: Encoder) -> bool:
    """Return whether `encoder` is the network that neural.npz was trained for, in any export."""
    expected_signature = pretrained.load_parameters("neural")["signature"]
    is_same_network = (
        encoder.signature.shape == expected_signature.shape
        and float(encoder.signature @ expected_signature) > _MIN_SIGNATURE_COSINE
    )
    return is_same_network or encoder.checksum == ENCODER_CHECKSUM


@dataclass(frozen=True)
class Neural:
    """The back end. `encoder` is the checksum of the ONNX file; any other file is rejected."""

    encoder: str

    any_band: ClassVar[bool] = True
    fewest_speakers: ClassVar[int] = 1
    embedding_columns: ClassVar[slice] = slice(N_QUALITY_MEASURES, None)  # of a row of `condense`
    nontarget_margin: ClassVar[float] = 2.5  # for diarization: these scores have a wide spread

    def __post_init__(self) -> None:
        get_encoder(self.encoder)

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Return a speaker's mean full-band and telephone-band embeddings.

        The enrollment quality measure is the mean narrowband score of the segments, because
        telephone speech has higher non-target scores against other telephone speech.
        """
        encoder = get_encoder(self.encoder)
        segments = _split_segments(features)
        embedding_pairs = [
            (encoder(segment), encoder(_mask_to_telephone_band(segment))) for segment in segments
        ]
        narrowband_scores = np.array([compute_narrowband_score(segment) for segment in segments])
        return {
            "voices": np.mean(embedding_pairs, axis=0),
            "traits": narrowband_scores.mean(),
            "samples": np.r_[_compute_quality_measures(segments[0]), embedding_pairs[0][0]],
        }

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Stack the embeddings. For CAM++, add the calibration, the threshold and score offsets."""
        if not _has_pretrained_parameters(get_encoder(self.encoder)):
            return stack_parameters(speakers)
        parameters = pretrained.load_parameters("neural") | stack_parameters(speakers)
        threshold = estimate_threshold(
            parameters, parameters["samples"], self.compute_calibration_features
        )
        cohort_scores = self.score(parameters, parameters.pop("cohort_segments")[:, None])
        offsets = compute_score_offsets(cohort_scores, threshold)
        return parameters | {"threshold": threshold, "score_offsets": offsets}

    def condense(self, features: Array) -> Array:
        """Return one row per segment of a trial: its quality measures, then its embedding."""
        encoder = get_encoder(self.encoder)
        segments = _split_segments(features)
        return np.array(
            [np.r_[_compute_quality_measures(segment), encoder(segment)] for segment in segments]
        )

    def compute_calibration_features(
        self, parameters: ModelParameters, segment: Array
    ) -> CalibrationFeatures:
        """Score one row of `condense` against both embeddings of each speaker."""
        trial_quality, trial_embedding = np.split(segment, [N_QUALITY_MEASURES])
        speaker_embeddings = parameters["voices"]
        vectors = np.vstack([*speaker_embeddings, trial_embedding]) - parameters["centre"]
        cosines = compute_cosine_scores(vectors, parameters["nuisances"])
        return CalibrationFeatures(
            cosines.reshape(len(speaker_embeddings), -1), parameters["traits"], trial_quality
        )

    def _score_segment(self, parameters: ModelParameters, segment: Array) -> Array:
        if "calibration" in parameters:
            features = self.compute_calibration_features(parameters, segment)
            scores = calibration.calibrate_scores(features, parameters["calibration"])
            return scores - parameters.get("score_offsets", 0)
        embeddings = parameters["voices"].mean(axis=1)
        return embeddings @ segment[N_QUALITY_MEASURES:] / np.linalg.norm(embeddings, axis=1)

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Return calibrated scores (raw cosines unless CAM++), shape (n_trials, n_speakers)."""
        scores = (
            [self._score_segment(parameters, segment) for segment in trial] for trial in trials
        )
        return np.array([np.mean(segment_scores, axis=0) for segment_scores in scores])


def neural() -> System:
    """Build the system `neural`, which scores embeddings from a pretrained speaker encoder.

    The encoder is the ONNX file that `SPKLIB_ENCODER` names, or else the published CAM++ file,
    which is downloaded on first use.

    Returns
    -------
    System
        A 16 kHz system. With any network but the published one, its scores are uncalibrated
        cosines and its models have no threshold.

    Raises
    ------
    SpklibError
        If onnxruntime is not installed, or the encoder cannot be downloaded or loaded.
    """
    return System("neural", Filterbank(), Neural(get_encoder().checksum))
