"""Model-based compensation of a UBM and speaker models for the noise and channel of one trial.

Speech x in additive noise n has the log spectrum log(exp(x) + exp(n)). The means are compensated
with that log-add function, and the covariances with its Jacobian, as in first-order vector Taylor
series (VTS) compensation. Spectra are as in `ubm`. The constants were tuned on LibriSpeech
dev-other and synthetic noises.
"""

from typing import NamedTuple

import numpy as np

from spklib._util import Array
from spklib.models.ubm import (
    N_ALIGNMENT_CEPSTRA,
    Ubm,
    compute_responsibilities,
    compute_whitening_matrices,
    make_orthonormal_dct_basis,
)

NOISE_FRAME_PROPORTION = 0.12  # the lowest-energy frames of a trial, which give the noise estimate
DROPPED_FRAME_PROPORTION = 0.2  # the lowest-energy frames of a trial, which are not scored
_SATURATION_FRAMES = 16.0  # above this count, session variability exceeds a mean's sampling error
_N_SMOOTHING_TERMS = 12  # DCT coefficients of a smoothed spectrum
# Prior standard deviations of each unknown's first DCT coefficient; the k-th has 1/k of that.
_CHANNEL_STD_NEPERS = 3.0
_NOISE_ERROR_STD_NEPERS = 4.0
_NOISE_DRIFT_STD_NEPERS = 1.0


class NoiseSpectrum(NamedTuple):
    """The mean and covariance of the log spectrum of a noise."""

    mean: Array
    covariance: Array


class CompensatedTrial(NamedTuple):
    """The statistics of a trial under the UBM that was compensated for its noise and channel.

    Attributes
    ----------
    noise : NoiseSpectrum
    speech_proportion : array, shape (order, n_bands)
        The derivative of `add_noise` by the speech mean: 1 at a high SNR, 0 where noise masks it.
    probit_scale : array, shape (order, n_bands)
        See `add_noise`.
    channel : array, shape (n_bands,)
        The channel estimate: the smoothed long-term spectrum after spectral subtraction.
    means : array, shape (order, n_bands)
        The trial's mean spectrum in each component.
    metric : array, shape (order, n_cepstra, n_bands)
        Maps an error in `means` to whitened cepstra, in units of its standard deviation.
    """

    noise: NoiseSpectrum
    speech_proportion: Array
    probit_scale: Array
    channel: Array
    means: Array
    metric: Array


def _make_smooth_prior_basis(n_bands: int, n_terms: int, std_nepers: float) -> Array:
    """Return a matrix B such that B z is a random smooth spectrum for standard normal z."""
    basis = make_orthonormal_dct_basis(n_bands, n_terms)
    return basis * std_nepers / np.arange(n_terms, dtype=np.float32).clip(0.5)


def _sort_frames_by_energy(spectra: Array) -> Array:
    """Sort frames by ascending energy, with each band normalized by its mean power."""
    power = np.exp(spectra)
    return spectra[np.argsort(power @ (1 / power.mean(axis=0)), kind="stable")]


def estimate_noise(spectra: Array) -> NoiseSpectrum:
    """Estimate the noise of a trial from its lowest-energy frames.

    Those frames underestimate the variance of non-stationary noise, so the covariance of a smooth
    spectral drift is added.

    >>> noise_then_speech = np.repeat([[-3.0] * 20, [2.0] * 20], 50, axis=0)
    >>> float(estimate_noise(noise_then_speech).mean[0])
    -3.0
    """
    frame_count = max(1, int(NOISE_FRAME_PROPORTION * len(spectra)))
    noise_frames = _sort_frames_by_energy(spectra)[:frame_count]
    mean = noise_frames.mean(axis=0)
    sample_covariance = (noise_frames - mean).T @ (noise_frames - mean) / len(noise_frames)
    shrunk_covariance = (sample_covariance + np.diag(np.diag(sample_covariance))) / 2
    drift_basis = _make_smooth_prior_basis(len(mean), _N_SMOOTHING_TERMS, _NOISE_DRIFT_STD_NEPERS)
    return NoiseSpectrum(mean, shrunk_covariance + drift_basis @ drift_basis.T)


def add_noise(speech_mean: Array, noise_mean: Array, probit_scale: Array) -> Array:
    """Return the expected value of log(exp(x) + exp(n)) for Gaussian speech x and noise n.

    With `probit_scale` = sqrt(1 + pi / 8 * var(x - n)), this is the integral of the probit
    approximation to the expected value of a sigmoid.

    >>> add_noise(np.array([-20.0, 0.0, 20.0]), np.zeros(3), np.ones(3)).round(2)
    array([ 0.  ,  0.69, 20.  ])
    """
    return noise_mean + probit_scale * np.log(1 + np.exp((speech_mean - noise_mean) / probit_scale))


def compensate_ubm(
    ubm: Ubm, prior_spectrum: Array, spectra: Array, noise: NoiseSpectrum, n_cepstra: int
) -> CompensatedTrial:
    """Compensate `ubm` for a trial's noise and channel, and align the trial's frames to it.

    `prior_spectrum`, shape (n_bands,), is the cohort's mean long-term spectrum. The channel
    estimate differs from it only by a smooth function.
    """
    weights, means, covariances = ubm
    n_bands = means.shape[1]
    variances = np.einsum("kii->ki", covariances)

    # Estimate the channel by spectral subtraction and cepstral smoothing.
    power = np.exp(spectra).mean(axis=0)
    smoothing_basis = make_orthonormal_dct_basis(n_bands, _N_SMOOTHING_TERMS)
    speech_power = np.maximum(power - np.exp(noise.mean), power / 10)
    channel = np.log(speech_power / (weights @ np.exp(means + variances / 2)))
    channel = prior_spectrum + (channel - prior_spectrum) @ smoothing_basis @ smoothing_basis.T

    # Compensate the means and the cepstral covariances.
    probit_scale = np.sqrt(1 + np.pi / 8 * (variances + np.diag(noise.covariance)))
    noisy_means = add_noise(means + channel, noise.mean, probit_scale)
    noise_proportion = np.exp((noise.mean - noisy_means) / probit_scale)
    speech_proportion = 1 - noise_proportion  # the derivative of add_noise
    basis = make_orthonormal_dct_basis(n_bands, n_cepstra + 1)[:, 1:]
    speech_jacobian = basis.T * speech_proportion[:, None]
    noise_jacobian = basis.T * noise_proportion[:, None]
    noisy_covariances = speech_jacobian @ covariances @ speech_jacobian.mT
    noisy_covariances = noisy_covariances + noise_jacobian @ noise.covariance @ noise_jacobian.mT
    residual_variances = 0.8 * speech_proportion * noise_proportion + 0.01  # linearization error
    noisy_covariances += basis.T * residual_variances[:, None] @ basis
    whitening = compute_whitening_matrices(noisy_covariances)

    # Align the frames by their low-order cepstra, and accumulate Baum-Welch statistics.
    frames = _sort_frames_by_energy(spectra)[int(DROPPED_FRAME_PROPORTION * len(spectra)) :]
    alignment_basis = basis[:, :N_ALIGNMENT_CEPSTRA]
    alignment_whitening = whitening[:, :N_ALIGNMENT_CEPSTRA, :N_ALIGNMENT_CEPSTRA]
    responsibilities = compute_responsibilities(
        frames @ alignment_basis, weights, noisy_means @ alignment_basis, alignment_whitening
    )
    counts = responsibilities.sum(axis=0)
    count_weights = np.sqrt(counts / (1 + counts / _SATURATION_FRAMES))
    metric = count_weights[:, None, None] * whitening @ basis.T
    trial_means = responsibilities.T @ frames / counts[:, None]
    return CompensatedTrial(noise, speech_proportion, probit_scale, channel, trial_means, metric)


def compensate_speaker_means(speaker_means: Array, ubm: Ubm, trial: CompensatedTrial) -> Array:
    """Match `speaker_means`, shape (n_speakers, order, n_bands), to a trial's gain and noise."""
    band_weights = (ubm.weights @ trial.speech_proportion) ** 2 + 1e-6
    target_spectrum = trial.channel + ubm.weights @ ubm.means
    gains = (target_spectrum - ubm.weights @ speaker_means) @ band_weights / band_weights.sum()
    return add_noise(speaker_means + gains[:, None, None], trial.noise.mean, trial.probit_scale)


def compute_supervector_offsets(
    speaker_means: Array, cohort_mean: Array, trial: CompensatedTrial
) -> Array:
    """Return the supervectors of the speakers and the trial, centered on `cohort_mean`.

    They are whitened by `trial.metric`. The shape is (n_speakers + 1, order * n_cepstra), and the
    last row is the trial.
    """
    offsets = np.concatenate([speaker_means, trial.means[None]]) - cohort_mean
    vectors = np.empty((len(offsets), *trial.metric.shape[:2]), offsets.dtype)
    np.matmul(offsets.transpose(1, 0, 2), trial.metric.mT.copy(), out=vectors.transpose(1, 0, 2))
    return vectors.reshape(len(offsets), -1)


def compute_trial_nuisance_directions(trial: CompensatedTrial) -> Array:
    """Return the supervector directions of a channel mismatch and of a noise estimation error.

    The shape is (order * n_cepstra, n_directions), in the units of `trial.metric`.
    """
    _, n_cepstra, n_bands = trial.metric.shape
    speech_jacobian = trial.metric * trial.speech_proportion[:, None]
    noise_jacobian = trial.metric - speech_jacobian
    channel_basis = _make_smooth_prior_basis(n_bands, n_cepstra + 1, _CHANNEL_STD_NEPERS)
    noise_basis = _make_smooth_prior_basis(n_bands, _N_SMOOTHING_TERMS, _NOISE_ERROR_STD_NEPERS)
    directions = np.concatenate(
        [speech_jacobian @ channel_basis, noise_jacobian @ noise_basis], axis=2
    )
    return directions.reshape(-1, directions.shape[2])
