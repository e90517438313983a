"""Clustering chunks of speech, to find a second speaker who has no model."""

from collections.abc import Iterable, Sequence

import numpy as np

from spklib._util import Array
from spklib.models import ubm
from spklib.models.similarity import compute_cosine_scores
from spklib.systems import System, pretrained
from spklib.systems.noise_matched import LogSpectra

CHUNK_SECONDS = 3.0
MIN_CLUSTER_CHUNKS = 2
# Between-cluster over within-cluster similarity, below which two clusters are different speakers.
# Tuned on LibriSpeech dev-other, AN4 and the training half of speechocean762.
_MAX_EMBEDDING_RATIO = 0.45
_MAX_COVARIANCE_RATIO = 0.35
_NOISE_FLOOR_QUANTILE = 0.1


def _compute_covariance_similarities(signals: Sequence[Array], sample_rate: int) -> Array:
    """Return the cosines between the log-covariance vectors of `signals`, as in `noise-matched`.

    The highest noise floor is added to every signal, so that noise alone does not form a cluster.
    """
    spectra = [LogSpectra()(signal, sample_rate) for signal in signals]
    noise_floor = np.max([np.quantile(x, _NOISE_FLOOR_QUANTILE, axis=0) for x in spectra], axis=0)
    parameters = pretrained.load_parameters(f"noise-matched-{len(noise_floor)}-bands")
    cohort = parameters["movements"]
    vectors = [
        ubm.compute_log_covariance_vector(np.logaddexp(x, noise_floor), parameters["whitening"])
        for x in spectra
    ]
    centered = np.vstack([*vectors, cohort]) - cohort.mean(axis=0)
    cosines = [
        compute_cosine_scores(np.vstack([centered, vector]), parameters["nuisances"], len(cohort))
        for vector in centered[: len(vectors)]
    ]
    return (cosines + np.transpose(cosines)) / 2


def find_minority_cluster(similarities: Array, max_ratio: float) -> Array:
    """Return a mask of the smaller of two clusters, which is all false if there is one cluster.

    The items are cut in two along their first principal coordinate. The cut counts if the mean
    similarity between the parts is below `max_ratio` times that within them. This ratio, unlike a
    similarity, hardly depends on the duration and the noise level of the chunks.

    >>> labels = np.array([0, 0, 1, 1, 0])
    >>> find_minority_cluster(0.2 + 0.5 * (labels[:, None] == labels), 0.4).tolist()
    [False, False, True, True, False]
    """
    count = len(similarities)
    if count < 2 * MIN_CLUSTER_CHUNKS:
        return np.zeros(count, bool)
    is_pair = ~np.eye(count, dtype=bool)
    filled = np.where(is_pair, similarities, similarities.mean(axis=1, where=is_pair))
    centering = np.eye(count) - 1 / count
    ranks = np.linalg.eigh(centering @ filled @ centering)[1][:, -1].argsort().argsort()

    def compute_means(mask: Array) -> tuple[float, float]:
        is_within = mask[:, None] == mask
        return similarities[is_within & is_pair].mean(), similarities[~is_within].mean()

    masks = (ranks < size for size in range(MIN_CLUSTER_CHUNKS, count - MIN_CLUSTER_CHUNKS + 1))
    mask = max(masks, key=lambda mask: np.subtract(*compute_means(mask)) * mask.std())
    within_mean, between_mean = compute_means(mask)
    return (mask ^ (mask.mean() > 0.5)) & (between_mean < max_ratio * within_mean)


def find_other_speakers(system: System, signals: Sequence[Array], trials: Iterable[Array]) -> Array:
    """Return whether each of `signals`, at the system's rate, is not by the dominant speaker.

    `trials` yields their `System.compute_trial_features`. It is consumed only for embeddings.
    """
    if columns := getattr(system.back_end, "embedding_columns", None):
        embeddings = np.vstack(list(trials))[:, columns]
        similarities, max_ratio = embeddings @ embeddings.T, _MAX_EMBEDDING_RATIO
    else:
        similarities = _compute_covariance_similarities(signals, system.rate)
        max_ratio = _MAX_COVARIANCE_RATIO
    is_kept = np.ones(len(signals), bool)
    while (mask := find_minority_cluster(similarities[is_kept][:, is_kept], max_ratio)).any():
        is_kept[is_kept] = ~mask
    return ~is_kept
