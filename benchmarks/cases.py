"""Benchmark cases: each operation in spklib and in a reference implementation, on real speech."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import scipy.signal
from gammatone import filters as gammatone_package
from sklearn.decomposition import FastICA
from sklearn.mixture import GaussianMixture
from spafe.features.lpc import lpcc as spafe_lpcc
from spafe.features.rplp import plp as spafe_plp
from spafe.utils.preprocessing import SlidingWindow

from benchmarks.baseline_script import compute_librosa_mfcc
from benchmarks.peer_systems import compute_gabor_features, score_with_sklearn, search_by_filtering
from spklib import features
from spklib._util import make_rng
from spklib.corpus import Corpus, Utterance
from spklib.corpus.split import to_segments
from spklib.features.gabor import draw_filters, make_gabor_kernels
from spklib.features.gammatone import DEFAULT_N_CHANNELS, make_gammatone_sos
from spklib.features.spectrum import BASELINE_N_CEPSTRA
from spklib.models import gmm, ica
from spklib.models.search import search_filters
from spklib.systems.gmm_ubm import UBM_EM_ITERATIONS, GmmUbm
from spklib.waveform import normalize_rms

TERMS_PER_FRAME = 2 * BASELINE_N_CEPSTRA + 1  # [1, x, x^2] in the EM and scoring products


def compute_relative_error(actual, expected) -> float:
    """Return the RMS difference relative to the RMS of `expected`."""
    return float(np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected))


@dataclass(frozen=True)
class BenchmarkCase:
    """Two implementations of one operation. If `compute_error` is None, only times are compared."""

    operation: str
    reference_name: str
    input_description: str
    run_spklib: Callable
    run_reference: Callable
    compute_error: Callable | None = compute_relative_error
    flops: float = 0  # of the matrix products only


class BenchmarkInputs:
    """Input signals of a requested duration, loaded from a corpus."""

    def __init__(self, corpus: Corpus):
        self.corpus = corpus

    def load_signal(self, speaker_index: int, seconds: float, sample_rate: int = 16000):
        recordings = list(self.corpus.speakers.values())[speaker_index % len(self.corpus.speakers)]
        utterance = Utterance("", to_segments(recordings)).truncate_to(seconds)
        signal = utterance.load_signal(sample_rate)
        return normalize_rms(np.resize(signal, int(seconds * sample_rate)))

    @cached_property
    def trial_signals(self):
        """One signal of 5 s for each of 100 speakers."""
        return [self.load_signal(speaker_index, 5) for speaker_index in range(100)]


def make_cepstra_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    options = {"fs": 16000, "order": 25, "window": SlidingWindow(0.025, 0.01, "hamming")}
    for seconds in (5, 300):
        x = inputs.load_signal(0, seconds)
        yield BenchmarkCase(
            "MFCC",
            "librosa",
            f"{seconds} s",
            lambda x=x: features.mfcc(x, 16000),
            lambda x=x: compute_librosa_mfcc(x),
        )
    for seconds in (5, 60):
        x = inputs.load_signal(0, seconds)
        yield BenchmarkCase(
            "LPCC",
            "spafe",
            f"{seconds} s",
            lambda x=x: features.lpcc(x, 16000),
            lambda x=x: spafe_lpcc(x, **options),
            None,
        )
        yield BenchmarkCase(
            "PLP",
            "spafe",
            f"{seconds} s",
            lambda x=x: features.plp(x, 16000),
            lambda x=x: spafe_plp(x, nfilts=30, **options),
            None,
        )


def _fit_sklearn_gmm(x, initial_model, iteration_count):
    weights, means, variances = (array.astype(np.float32) for array in initial_model)
    return GaussianMixture(
        len(weights),
        covariance_type="diag",
        tol=0,
        max_iter=iteration_count,
        reg_covar=0,
        init_params="random_from_data",
        weights_init=weights / weights.sum(),
        means_init=means,
        precisions_init=1 / variances,
    ).fit(x)


def make_em_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    for seconds, order in ((18, 32), (90, 64)):
        x = features.mfcc(inputs.load_signal(1, seconds), 16000)
        initial_model = gmm.initialize_gmm(x, order, np.random.default_rng(0))
        yield BenchmarkCase(
            "EM, 50 iterations",
            "scikit-learn",
            f"{seconds} s, {order} Gaussians",
            lambda x=x, initial_model=initial_model: (
                gmm.train(x, initial_model, tolerance=0, max_iterations=50).mixture.means
            ),
            lambda x=x, initial_model=initial_model: _fit_sklearn_gmm(x, initial_model, 50).means_,
            flops=50 * 4 * len(x) * order * TERMS_PER_FRAME,
        )


def make_scoring_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    trial_features = [features.mfcc(x, 16000) for x in inputs.trial_signals]
    rng = np.random.default_rng(0)
    training_features = [
        features.mfcc(inputs.load_signal(speaker_index, 18), 16000) for speaker_index in range(100)
    ]
    sklearn_gmms = [
        _fit_sklearn_gmm(x, gmm.initialize_gmm(x, 32, rng), 3) for x in training_features
    ]
    for speaker_count in (10, 100):
        models = sklearn_gmms[:speaker_count]
        trials = trial_features[:speaker_count]
        arrays = [(model.weights_, model.means_, model.covariances_) for model in models]
        mixtures = gmm.Mixture(*(np.array(array, float) for array in zip(*arrays, strict=True)))
        yield BenchmarkCase(
            "Scoring",
            "scikit-learn",
            f"{speaker_count} trials, {speaker_count} speakers",
            lambda mixtures=mixtures, trials=trials: list(map(gmm.Scorer(mixtures), trials)),
            partial(score_with_sklearn, models, trials),
            flops=2 * speaker_count**2 * len(trials[0]) * 32 * TERMS_PER_FRAME,
        )


def _enroll_with_sklearn_ubm(speakers, order, relevance):
    """Return a UBM and the adapted models, from the initialization that spklib draws."""
    frames = np.concatenate(speakers)
    initial_model = gmm.initialize_gmm(frames, order, make_rng(0, "UBM"))
    ubm = _fit_sklearn_gmm(frames, initial_model, UBM_EM_ITERATIONS)
    models = [copy(ubm) for _ in speakers]
    for model, x in zip(models, speakers, strict=True):
        responsibilities = ubm.predict_proba(x)
        counts = responsibilities.sum(axis=0)[:, None]
        model.means_ = (responsibilities.T @ x + relevance * ubm.means_) / (counts + relevance)
    return ubm, models


def make_gmm_ubm_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    back_end = GmmUbm()
    speakers = [features.mfcc(inputs.load_signal(index, 18), 16000) for index in range(30)]
    trials = [features.mfcc(x, 16000) for x in inputs.trial_signals[:30]]

    def enroll_speakers():
        return back_end.pool([back_end.learn(x, 0) for x in speakers], 0)

    enroll_reference = partial(
        _enroll_with_sklearn_ubm, speakers, back_end.order, back_end.relevance
    )
    yield BenchmarkCase(
        "GMM-UBM training",
        "scikit-learn",
        "30 speakers, 18 s",
        lambda: enroll_speakers()["adapted_means"],
        lambda: [model.means_ for model in enroll_reference()[1]],
    )
    ubm, models = enroll_reference()

    def score_reference():
        scores = score_with_sklearn([ubm, *models], trials)
        return scores[:, 1:] - scores[:, :1]

    yield BenchmarkCase(
        "GMM-UBM scoring",
        "scikit-learn",
        "30 trials, 30 speakers",
        partial(back_end.score, enroll_speakers(), trials),
        score_reference,
        flops=2 * 30 * 31 * len(trials[0]) * back_end.order * TERMS_PER_FRAME,
    )


def make_gammatone_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    sections = make_gammatone_sos(16000).astype(np.float32)
    erb_coefficients = gammatone_package.make_erb_filters(
        16000, features.compute_center_frequencies(16000)
    )
    for seconds in (1, 18):
        x = inputs.load_signal(2, seconds)
        references = {
            "scipy sosfilt": lambda x=x: [scipy.signal.sosfilt(sos, x) for sos in sections],
            "gammatone": lambda x=x: gammatone_package.erb_filterbank(x, erb_coefficients),
        }
        for reference_name, run_reference in references.items():
            yield BenchmarkCase(
                "Gammatone filterbank",
                reference_name,
                f"{seconds} s",
                lambda x=x: features.gammatone(x, 16000).T,
                run_reference,
            )


def make_fast_ica_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    initial_unmixing = np.random.default_rng(0).normal(
        size=(DEFAULT_N_CHANNELS, DEFAULT_N_CHANNELS)
    )
    for seconds in (5, 18):
        x = features.observation(inputs.load_signal(3, seconds), 16000)

        def run_reference(x=x):
            options = {"whiten_solver": "eigh", "w_init": initial_unmixing.astype(np.float32)}
            return FastICA(tol=0, max_iter=60, **options).fit(x).components_

        def compute_contrast_error(actual, expected, x=x):
            """Compare the log cosh contrast, since the two whitening bases differ."""
            sources = [(x - x.mean(axis=0)) @ w.T for w in (actual, expected)]
            return compute_relative_error(*(np.logaddexp(s, -s).mean(dtype=float) for s in sources))

        yield BenchmarkCase(
            "FastICA, 60 iterations",
            "scikit-learn",
            f"{seconds} s",
            lambda x=x: ica.fast_ica(x, initial_unmixing, tolerance=0, max_iterations=60).unmixing,
            run_reference,
            compute_contrast_error,
        )


def make_gabor_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    for seconds, filter_count in ((10, 12), (90, 30)):
        spectrum = features.log_mel(inputs.load_signal(4, seconds, 8000), 8000)
        filters = draw_filters(np.random.default_rng(0), filter_count)
        kernels = make_gabor_kernels(filters)
        yield BenchmarkCase(
            "Gabor features",
            "scipy oaconvolve",
            f"{seconds} s, {filter_count} filters",
            partial(features.gabor_features, spectrum, filters),
            partial(compute_gabor_features, spectrum, kernels),
        )


def make_search_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    for speaker_count, seconds in ((8, 30), (26, 90)):
        spectra = [
            features.log_mel(inputs.load_signal(speaker_index, seconds, 8000), 8000)
            for speaker_index in range(speaker_count)
        ]
        yield BenchmarkCase(
            "Filter search",
            "scipy oaconvolve",
            f"{speaker_count} speakers, {seconds} s",
            lambda spectra=spectra: search_filters(spectra).separability[:-1],
            lambda spectra=spectra: search_by_filtering(spectra)[1],
        )


def make_independence_cases(inputs: BenchmarkInputs) -> Iterator[BenchmarkCase]:
    unmixing = np.array(
        [ica.compute_whitening_matrix(features.observation(x, 16000)) for x in inputs.trial_signals]
    )
    pair_indices = tuple(np.transpose(list(combinations(range(DEFAULT_N_CHANNELS), 2))))
    for seconds in (5, 18):
        x = features.observation(inputs.load_signal(5, seconds), 16000)

        def run_reference(x=x):
            correlations = (
                np.corrcoef(w @ x.T, dtype=np.float32) for w in unmixing.astype(np.float32)
            )
            return [(r[pair_indices] ** 2).sum() for r in correlations]

        yield BenchmarkCase(
            "Independence score",
            "Eq. 5-6 as written",
            f"{seconds} s, 100 speakers",
            lambda x=x: ica.dependence(unmixing, ica.compute_covariance(x)),
            run_reference,
        )


CASE_GENERATORS = {
    "cepstra": make_cepstra_cases,
    "em": make_em_cases,
    "scoring": make_scoring_cases,
    "gmm_ubm": make_gmm_ubm_cases,
    "gammatones": make_gammatone_cases,
    "fast_ica": make_fast_ica_cases,
    "gabor": make_gabor_cases,
    "search": make_search_cases,
    "independence": make_independence_cases,
}
