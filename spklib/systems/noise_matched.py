"""The system `noise-matched`: a GMM-UBM whose models are compensated for each trial's noise.

It is in neither paper; see docs/noise-matched.md and notebook 12. Its pretrained parameters and its
constants come from the development set of `training/development_set.py`.

Stored keys: `voices` holds the MAP-adapted means and `movements` the log-covariance vectors, of the
enrolled speakers and then the cohort. `cohort` is the cohort size, and `traits` holds the
enrollment quality measures.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spklib._util import Array, SpklibError, validate_signal
from spklib.features.fbank import compute_band_power, split_overlapping_frames
from spklib.features.mel import make_mel_filterbank
from spklib.features.spectrum import PREEMPHASIS_COEFFICIENT, compute_fft_size
from spklib.models import calibration, noise_compensation, ubm
from spklib.models.calibration import CalibrationFeatures
from spklib.models.similarity import compute_cosine_scores
from spklib.models.threshold import estimate_threshold
from spklib.models.ubm import Ubm
from spklib.systems import pretrained
from spklib.systems.back_end import ModelParameters
from spklib.systems.system import System

FRAMES_PER_SECOND = 100
_MIN_ENROLLMENT_FRAMES = FRAMES_PER_SECOND // 2
_HELD_OUT_FRAMES = 500  # per speaker, for leave-one-out impostor scoring
_NOISE_ATTENUATION_NEPERS = 20  # with `match_noise=False`, so that the noise masks no band
# Typical between-speaker standard deviations of the long-term spectrum: with one microphone (AN4),
# and with a different one for each speaker (LibriSpeech).
_SPECTRUM_STD_RANGE_NEPERS = (0.55, 0.8)


class MelBands(NamedTuple):
    """The number of mel bands, and their outer edges in Hz."""

    n_bands: int
    fmin: float
    fmax: float


# Each sample rate has its own UBM, which is selected by the number of bands in the features.
MEL_BANDS_BY_SAMPLE_RATE = {
    16_000: MelBands(40, 0, 7200),
    10_000: MelBands(34, 0, 4500),
    8000: MelBands(28, 300, 3400),
}


@dataclass(frozen=True)
class LogSpectra:
    """The front end: natural logarithms of mel band powers.

    The bands are the widest entry of `MEL_BANDS_BY_SAMPLE_RATE` that the sample rate allows. If
    `n_bands` is set, as in models from spklib 0.1.0, they extend to 90% of the Nyquist frequency.
    The frames are short, so that they resolve the spectral envelope but not the pitch harmonics.

    >>> LogSpectra()(np.random.default_rng(0).normal(size=16000), 16000).shape
    (99, 40)
    """

    n_bands: int | None = None
    frame_seconds: float = 0.016

    def __call__(self, signal: Array, rate: int) -> Array:
        """Return the log-mel spectra, shape (n_frames, n_bands)."""
        ubm_sample_rate = max(key for key in MEL_BANDS_BY_SAMPLE_RATE if key <= rate)
        bands = MEL_BANDS_BY_SAMPLE_RATE[ubm_sample_rate]
        n_bands, fmin, fmax = MelBands(self.n_bands, 0, 0.45 * rate) if self.n_bands else bands
        window = np.hamming(round(self.frame_seconds * rate)).astype(np.float32)
        fft_size = compute_fft_size(len(window))
        filterbank = make_mel_filterbank(rate, fft_size, n_bands, fmin=fmin, fmax=fmax)
        # Loading the kernels of `compute_band_spectrum` takes ten times as long as scoring a clip.
        signal = validate_signal(signal)
        emphasized_signal = np.r_[signal[:1], signal[1:] - PREEMPHASIS_COEFFICIENT * signal[:-1]]
        frames = split_overlapping_frames(emphasized_signal, len(window), rate // FRAMES_PER_SECOND)
        return np.log(compute_band_power(frames * window, filterbank) + 1e-6)


def _load_pretrained_parameters(n_bands: int) -> ModelParameters:
    band_counts = [bands.n_bands for bands in MEL_BANDS_BY_SAMPLE_RATE.values()]
    if n_bands not in band_counts:
        raise SpklibError(
            f"The pretrained UBM requires the features of LogSpectra(), with n_bands in "
            f"{band_counts}; got n_bands={n_bands}."
        )
    return pretrained.load_parameters(f"noise-matched-{n_bands}-bands")


def _get_ubm(parameters: ModelParameters) -> Ubm:
    return Ubm(*(parameters[name] for name in Ubm._fields))


def compute_speaker_parameters(parameters: ModelParameters, spectra: Array) -> ModelParameters:
    """Return a speaker's MAP-adapted means and log-covariance vector."""
    return {
        "voices": ubm.adapt_means(_get_ubm(parameters), spectra),
        "movements": ubm.compute_log_covariance_vector(spectra, parameters["whitening"]),
    }


def select_held_out_segment(spectra: Array) -> Array:
    """Return a copy of the central 5 s of an enrollment, for leave-one-out impostor scoring."""
    return spectra[max(0, (len(spectra) - _HELD_OUT_FRAMES) // 2) :][:_HELD_OUT_FRAMES].copy()


def estimate_channel_similarity(spectra: Array) -> Array:
    """Score from 0 to 1 whether all speakers share a microphone, repeated for each speaker.

    Their long-term `spectra`, shape (n_speakers, n_bands), then have a low variance.

    >>> estimate_channel_similarity(np.array([[0.0, 0.0], [2.0, -2.0]]))
    array([0., 0.])
    """
    normalized_spectra = spectra - spectra.mean(axis=1, keepdims=True)
    spectrum_std = np.sqrt(normalized_spectra.var(axis=0, ddof=1).mean())
    return np.full(len(spectra), np.interp(spectrum_std, _SPECTRUM_STD_RANGE_NEPERS, (1, 0)))


def assemble_model_parameters(
    parameters: ModelParameters, speakers: list[ModelParameters]
) -> ModelParameters:
    """Return the pretrained `parameters` with `speakers` inserted before the cohort."""
    speaker_means = np.stack([speaker["voices"] for speaker in speakers])
    covariance_vectors = np.stack([speaker["movements"] for speaker in speakers])
    return parameters | {
        "voices": np.concatenate([speaker_means, parameters["voices"]]),
        "movements": np.concatenate([covariance_vectors, parameters["movements"]]),
        "cohort": np.array(len(parameters["voices"])),
        "traits": estimate_channel_similarity(parameters["weights"] @ speaker_means),
    }


@dataclass(frozen=True)
class NoiseMatched:
    """The back end. `match_noise=False` disables noise compensation, as an ablation."""

    match_noise: bool = True

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Return a speaker's parameters, and a central segment for impostor scoring."""
        if len(features) < _MIN_ENROLLMENT_FRAMES:
            raise SpklibError(
                f"At least 0.5 s of speech is required, and 20 s is recommended; "
                f"got {len(features) / FRAMES_PER_SECOND:.2f} s."
            )
        segment = select_held_out_segment(features)
        parameters = _load_pretrained_parameters(features.shape[1])
        return compute_speaker_parameters(parameters, features) | {"sample": segment}

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Return the pretrained parameters with the enrolled speakers and the threshold."""
        n_bands = speakers[0]["voices"].shape[1]
        parameters = assemble_model_parameters(_load_pretrained_parameters(n_bands), speakers)
        segments = [speaker["sample"] for speaker in speakers]
        threshold = estimate_threshold(parameters, segments, self.compute_calibration_features)
        return parameters | {"threshold": threshold}

    def compensate_trial(
        self, parameters: ModelParameters, spectra: Array
    ) -> tuple[noise_compensation.CompensatedTrial, Array]:
        """Return a trial's statistics, and the compensated means of the speakers and the cohort."""
        background_model = _get_ubm(parameters)
        noise = noise_compensation.estimate_noise(spectra)
        if not self.match_noise:
            noise = noise._replace(mean=noise.mean - _NOISE_ATTENUATION_NEPERS)
        cohort_mean = parameters["voices"][-int(parameters["cohort"]) :].mean(axis=0)
        prior_spectrum = background_model.weights @ (cohort_mean - background_model.means)
        trial = noise_compensation.compensate_ubm(
            background_model, prior_spectrum, spectra, noise, len(parameters["whitening"]) - 1
        )
        return trial, noise_compensation.compensate_speaker_means(
            parameters["voices"], background_model, trial
        )

    def compute_calibration_features(
        self, parameters: ModelParameters, spectra: Array
    ) -> CalibrationFeatures:
        """Return a trial's supervector and log-covariance cosines, with the quality measures."""
        cohort_size = int(parameters["cohort"])
        trial, noisy_means = self.compensate_trial(parameters, spectra)
        supervectors = noise_compensation.compute_supervector_offsets(
            noisy_means, noisy_means[-cohort_size:].mean(axis=0), trial
        )
        supervector_cosines = compute_cosine_scores(
            supervectors, noise_compensation.compute_trial_nuisance_directions(trial), cohort_size
        )

        speaker_vectors = parameters["movements"]
        trial_vector = ubm.compute_log_covariance_vector(spectra, parameters["whitening"])
        cohort_mean = speaker_vectors[-cohort_size:].mean(axis=0)
        vectors = np.vstack([speaker_vectors, trial_vector]) - cohort_mean
        covariance_cosines = compute_cosine_scores(vectors, parameters["nuisances"], cohort_size)

        duration_factor = calibration.compute_duration_factor(len(spectra) / FRAMES_PER_SECOND)
        snr_proxy = (parameters["weights"] @ trial.speech_proportion).mean()  # 1 without noise
        trial_quality = np.array([duration_factor, snr_proxy])
        cosines = np.column_stack([supervector_cosines, covariance_cosines])
        return CalibrationFeatures(cosines, parameters["traits"], trial_quality)

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Return calibrated scores, shape (n_trials, n_speakers)."""
        trial_features = (self.compute_calibration_features(parameters, trial) for trial in trials)
        weights = parameters["calibration"]
        return np.array(
            [calibration.calibrate_scores(features, weights) for features in trial_features]
        )

    def score_pairs(self, speakers: list[ModelParameters], spectra: Array) -> Array:
        """Score one trial against each of `speakers` as if no other were enrolled."""
        # The trial is compensated only once. Assembling a model requires two speakers.
        parameters = _load_pretrained_parameters(spectra.shape[1])
        parameters = assemble_model_parameters(parameters, [*speakers, speakers[0]])
        cosines, _, trial_quality = self.compute_calibration_features(parameters, spectra)
        features = CalibrationFeatures(cosines[:-1, None], np.zeros(1), trial_quality)
        return calibration.calibrate_scores(features, parameters["calibration"])[:, 0]


def noise_matched(**settings: Any) -> System:
    """Build the system `noise-matched`: a GMM-UBM with model-based noise compensation.

    Parameters
    ----------
    **settings
        Back-end settings. The only one is `match_noise` (bool, default True); False disables noise
        compensation.

    Returns
    -------
    System
        A 16 kHz system whose models have calibrated scores and a threshold.

    Examples
    --------
    >>> noise_matched(match_noise=False).settings["match_noise"]
    False
    """
    return System("noise-matched", LogSpectra(), NoiseMatched(**settings))
