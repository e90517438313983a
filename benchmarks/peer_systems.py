"""Both papers' systems on librosa, SciPy and scikit-learn, in float32 and a process per core.

None of those libraries has LPCC, PLP, or the design of Gabor and gammatone filters, so these come
from spklib. The independence score also uses spklib's shortcut, through the trial's covariance.
"""

import warnings
from functools import partial

import librosa
import numpy as np
import scipy.fft
import scipy.signal
from joblib import Parallel, cpu_count, delayed
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from benchmarks.baseline_script import compute_librosa_mfcc
from spklib import features
from spklib._util import make_rng
from spklib.features.gabor import draw_filters, make_gabor_kernels, pad_reflect
from spklib.features.gammatone import make_gammatone_sos
from spklib.features.mel import DEFAULT_N_CEPSTRA
from spklib.models.search import DEFAULT_ITERATIONS, DEFAULT_SET_SIZE
from spklib.systems.mildner import MILDNER_SYSTEMS

TRIALS_PER_BATCH = 5  # scikit-learn is fastest on batches of trials
CEPSTRAL_FRONT_ENDS = {
    "lpcc24": partial(features.lpcc, rate=16000),
    "mfcc24": compute_librosa_mfcc,
    "plp24": partial(features.plp, rate=16000),
}


def map_in_processes(function, *iterables):
    tasks = (delayed(function)(*arguments) for arguments in zip(*iterables, strict=True))
    return Parallel(-1)(tasks)


def normalize_level(signal):
    return (signal - signal.mean()) / signal.std()


def fit_gmm(frames, order):
    """Fit a GMM. An absolute tolerance of 1e-4 is no stricter than the paper's relative 1e-6."""
    scales = frames.std(axis=0)  # so that `reg_covar` is relative, as spklib's variance floor is
    options = {"tol": 1e-4, "max_iter": 200, "reg_covar": 1e-3, "random_state": 0}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = GaussianMixture(order, covariance_type="diag", **options).fit(frames / scales)
    model.means_ *= scales
    model.precisions_cholesky_ /= scales
    return model


def score_with_sklearn(models, trials):
    """Return the mean log-likelihoods, shape (n_trials, n_models), of trials of one length."""
    offsets = range(0, len(trials), TRIALS_PER_BATCH)
    batches = [np.vstack(trials[offset : offset + TRIALS_PER_BATCH]) for offset in offsets]
    scores = [np.hstack([model.score_samples(x) for x in batches]) for model in models]
    return np.reshape(scores, (len(models), len(trials), -1)).mean(axis=2).T


def compute_log_mel(signal):
    magnitudes = librosa.feature.melspectrogram(
        y=normalize_level(signal), sr=8000, n_fft=256, hop_length=80, center=False, power=1,
        window=np.hanning(256).astype(np.float32), n_mels=19, htk=True, norm=None,
    )  # fmt: skip
    return librosa.power_to_db(magnitudes, top_db=None).T


def compute_cepstra(spectrum):
    return scipy.fft.dct(spectrum)[:, 1 : 1 + DEFAULT_N_CEPSTRA]


def convolve_spectrum(padded_spectrum, kernel):
    flipped_kernel = kernel[::-1].astype(np.float32)
    band_outputs = scipy.signal.oaconvolve(padded_spectrum, flipped_kernel, mode="valid", axes=0)
    return band_outputs.sum(axis=1)


def compute_gabor_features(spectrum, kernels):
    padded_spectrum = pad_reflect(spectrum)
    return np.transpose([convolve_spectrum(padded_spectrum, kernel) for kernel in kernels])


def _compute_moments(spectrum, kernels):
    frames = np.hstack([compute_cepstra(spectrum), compute_gabor_features(spectrum, kernels)])
    return frames.mean(axis=0, dtype=float), np.cov(frames.T)


def search_by_filtering(spectra, map_speakers=map):
    """Return the final kernels and each set's separability, filtering with every candidate."""
    rng = make_rng(0, "filters", DEFAULT_SET_SIZE)
    kernels = make_gabor_kernels(draw_filters(rng, DEFAULT_SET_SIZE + DEFAULT_ITERATIONS))
    moments = map_speakers(partial(_compute_moments, kernels=kernels), spectra)
    means, covariances = zip(*moments, strict=True)
    within_scatter = np.mean(covariances, axis=0)
    between_scatter = np.cov(np.transpose(means), bias=True)

    def compute_separability(columns):
        block = np.ix_(columns, columns)
        return np.trace(np.linalg.solve(within_scatter[block], between_scatter[block]))

    columns = np.arange(DEFAULT_N_CEPSTRA + DEFAULT_SET_SIZE)
    filter_indices = range(DEFAULT_N_CEPSTRA, len(columns))
    separabilities = []
    for next_column in range(len(columns), len(within_scatter)):
        separabilities.append(compute_separability(columns))
        drop_index = max(filter_indices, key=lambda i: compute_separability(np.delete(columns, i)))
        columns[drop_index] = next_column
    return kernels[columns[DEFAULT_N_CEPSTRA:] - DEFAULT_N_CEPSTRA], separabilities


def _compute_mildner_features(kernels, spectrum):
    mfccs = compute_cepstra(spectrum)
    deltas = np.diff(mfccs, axis=0, prepend=mfccs[:1])
    return np.hstack([mfccs, deltas, compute_gabor_features(spectrum, kernels)])


def _score_mildner_speaker(orders, trials, frames):
    """Return one speaker's scores of all trials, by system and order."""
    basis = np.linalg.svd(frames[:, 24:], full_matrices=False)[2][:12].T
    frames, trials = (
        np.concatenate([x[..., :24], x[..., 24:] @ basis], -1) for x in (frames, trials)
    )
    scores = {}
    for name in MILDNER_SYSTEMS:
        columns = np.repeat([True, "delta" in name, "gabor" in name], 12)
        models = [fit_gmm(frames[:, columns], order) for order in orders]
        for order, column in zip(
            orders, score_with_sklearn(models, trials[..., columns]).T, strict=True
        ):
            scores[name, order] = column
    return scores


def score_mildner_systems(training_signals, trial_signals, orders):
    """Return the scores of Fig. 5, shape (n_trials, n_speakers), by system and order."""
    spectra = map_in_processes(compute_log_mel, training_signals)
    kernels, _ = search_by_filtering(spectra, map_in_processes)
    compute_features = partial(_compute_mildner_features, kernels)
    trials = map_in_processes(compute_features, map_in_processes(compute_log_mel, trial_signals))
    speaker_scores = map_in_processes(
        partial(_score_mildner_speaker, orders, np.array(trials)),
        map_in_processes(compute_features, spectra),
    )
    return {
        cell: np.transpose([scores[cell] for scores in speaker_scores])
        for cell in speaker_scores[0]
    }


def compute_observation(signal):
    signal = signal[: scipy.fft.prev_fast_len(len(signal), real=True)]
    sections = make_gammatone_sos(16000).astype(np.float32)
    outputs = np.array([scipy.signal.sosfilt(sos, signal) for sos in sections])
    return np.abs(scipy.fft.rfft(np.log(np.abs(outputs) + 1e-8))).T


def _enroll_zhang_speaker(signal):
    signal = normalize_level(signal)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ica = FastICA(whiten_solver="eigh", random_state=0).fit(compute_observation(signal))
    gmms = {name: fit_gmm(compute(signal), 32) for name, compute in CEPSTRAL_FRONT_ENDS.items()}
    return {"gtf-ica": ica.components_} | gmms


def enroll_zhang_systems(signals):
    """Return each speaker's models, by system."""
    return map_in_processes(_enroll_zhang_speaker, signals)


def _compute_zhang_trial_features(signal):
    signal = normalize_level(signal)
    cepstra = {name: compute(signal) for name, compute in CEPSTRAL_FRONT_ENDS.items()}
    return {"gtf-ica": np.cov(compute_observation(signal).T)} | cepstra


def compute_zhang_features(signals):
    """Return the stacked features of the trials, by system."""
    trials = map_in_processes(_compute_zhang_trial_features, signals)
    return {name: np.array([trial[name] for trial in trials]) for name in trials[0]}


def _score_independence(unmixing_matrices, trial_covariances):
    scores = []
    for w in unmixing_matrices:
        covariances = w @ trial_covariances @ w.T
        variances = np.einsum("tii->ti", covariances)
        scores.append(-np.einsum("tij,ti,tj->t", covariances**2, 1 / variances, 1 / variances))
    return np.transpose(scores)


def score_zhang_systems(speakers, trials):
    """Return the scores, shape (n_trials, n_speakers), by system."""
    scores = {}
    for name, system_trials in trials.items():
        score_models = _score_independence if name == "gtf-ica" else score_with_sklearn
        groups = np.array_split(np.arange(len(speakers)), cpu_count())
        model_groups = [[speakers[index][name] for index in group] for group in groups]
        scores[name] = np.hstack(
            map_in_processes(score_models, model_groups, [system_trials] * len(groups))
        )
    return scores
