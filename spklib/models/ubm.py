"""A universal background model (UBM) of log-mel spectra, MAP adaptation and covariance features.

Spectra are natural logarithms of band powers, shape (n_frames, n_bands). The constants were tuned
on LibriSpeech dev-other.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import get_lapack_funcs

from spklib._util import Array
from spklib.features.mel import make_dct_basis
from spklib.models import gmm

RELEVANCE_FACTOR = 10.0  # weight of the prior mean in MAP adaptation, in frames
N_ALIGNMENT_CEPSTRA = 16  # low-order cepstra identify the component; the rest depend on the speaker
_N_EM_CEPSTRA = 12  # dimensions of the diagonal GMM that aligns the UBM's training frames
_COVARIANCE_SHRINKAGE = 0.4  # weight of the pooled covariance in each component's covariance
_MAX_EM_ITERATIONS = 15
_LOW_ENERGY_PROPORTION = 0.3  # of frames; these depend more on the room than on the speaker


class Ubm(NamedTuple):
    """A full-covariance GMM of spectra from which the long-term spectrum has been subtracted.

    The shapes are (order,), (order, n_bands) and (order, n_bands, n_bands).
    """

    weights: Array
    means: Array
    covariances: Array


@cache
def make_orthonormal_dct_basis(n_bands: int, n_terms: int) -> Array:
    """Return the first orthonormal DCT-II vectors, including c0, shape (n_bands, n_terms)."""
    basis = np.insert(make_dct_basis(n_bands, n_terms - 1), 0, 1, axis=1)
    return basis / np.linalg.norm(basis, axis=0)


def _find_high_energy_frames(spectra: Array) -> Array:
    """Return the indices of the 70% of frames with the highest mean log power."""
    indices = np.argsort(spectra.mean(axis=1), kind="stable")
    return indices[int(_LOW_ENERGY_PROPORTION * len(spectra)) :]


def compute_long_term_spectrum(spectra: Array) -> Array:
    """Return the mean of the high-energy frames, shape (n_bands,).

    >>> compute_long_term_spectrum(np.array([[-9.0], [1.0], [2.0], [3.0]]))
    array([2.])
    """
    return spectra[_find_high_energy_frames(spectra)].mean(axis=0)


def compute_whitening_matrices(covariances: Array) -> Array:
    """Return the inverse Cholesky factor of each of `covariances`, shape (n, d, d).

    >>> compute_whitening_matrices(np.array([[[4.0]]]))
    array([[[0.5]]])
    """
    factors = np.linalg.cholesky(covariances)
    invert_triangular = get_lapack_funcs("trtri", [factors])
    return np.stack([invert_triangular(factor, lower=1)[0] for factor in factors])


def compute_responsibilities(
    frames: Array, weights: Array, means: Array, whitening: Array
) -> Array:
    """Return the posterior probability of each component for each frame, shape (n_frames, order).

    `whitening`, shape (order, d, d), holds the inverse Cholesky factors of the covariances.
    """
    whitened = frames @ whitening.reshape(-1, frames.shape[1]).T
    whitened = whitened.reshape(len(frames), *means.shape)
    whitened -= np.einsum("kij,kj->ki", whitening, means)
    log_constants = np.log(weights) + np.log(np.einsum("kii->ki", whitening)).sum(axis=1)
    log_joint = log_constants - np.einsum("tki,tki->tk", whitened, whitened) / 2
    log_joint -= log_joint.max(axis=1, keepdims=True)
    joint = np.exp(np.maximum(log_joint, -30))  # the floor avoids denormals
    return joint / joint.sum(axis=1, keepdims=True)


def train_ubm(centered_spectra: Array, order: int, rng: np.random.Generator) -> Ubm:
    """Train a UBM on frames from which each speaker's long-term spectrum has been subtracted.

    EM fits a diagonal GMM to low-order cepstra. One M-step with its responsibilities then gives the
    means and full covariances of the spectra.

    >>> rng = np.random.default_rng(0)
    >>> train_ubm(rng.normal(size=(500, 20)).astype(np.float32), 4, rng).covariances.shape
    (4, 20, 20)
    """
    basis = make_orthonormal_dct_basis(centered_spectra.shape[1], _N_EM_CEPSTRA + 1)[:, 1:]
    cepstra = centered_spectra @ basis
    initial_model = gmm.initialize_gmm(cepstra, order, rng)
    fit = gmm.train(cepstra, initial_model, max_iterations=_MAX_EM_ITERATIONS)
    weights, means, variances = (array.astype(np.float32) for array in fit.mixture)
    whitening = np.eye(_N_EM_CEPSTRA, dtype=np.float32) / np.sqrt(variances)[:, None]
    responsibilities = compute_responsibilities(cepstra, weights, means, whitening)
    counts = responsibilities.sum(axis=0)
    weights = counts / counts.sum()
    means = responsibilities.T @ centered_spectra / counts[:, None]
    scatter_matrices = []
    for frame_weights, mean in zip(responsibilities.T, means, strict=True):
        deviations = centered_spectra - mean
        scatter_matrices.append((frame_weights * deviations.T) @ deviations)
    covariances = np.stack(scatter_matrices) / counts[:, None, None]
    pooled_covariance = np.tensordot(weights, covariances, 1)
    shrinkage = _COVARIANCE_SHRINKAGE * (pooled_covariance - covariances)
    return Ubm(weights, means, covariances + shrinkage)


def adapt_means(ubm: Ubm, spectra: Array) -> Array:
    """Return a speaker's component means by relevance MAP adaptation, shape (order, n_bands).

    The speaker's long-term spectrum is subtracted before adaptation, and added afterwards with zero
    mean level. A component with no frames is thus the UBM's mean plus that spectrum.
    """
    long_term_spectrum = compute_long_term_spectrum(spectra)
    centered_spectra = spectra - long_term_spectrum
    basis = make_orthonormal_dct_basis(spectra.shape[1], N_ALIGNMENT_CEPSTRA + 1)[:, 1:]
    regularizer = np.eye(N_ALIGNMENT_CEPSTRA, dtype=np.float32) / 100
    whitening = compute_whitening_matrices(basis.T @ ubm.covariances @ basis + regularizer)
    responsibilities = compute_responsibilities(
        centered_spectra @ basis, ubm.weights, ubm.means @ basis, whitening
    )
    sums = responsibilities.T @ centered_spectra + RELEVANCE_FACTOR * ubm.means
    counts = responsibilities.sum(axis=0)[:, None] + RELEVANCE_FACTOR
    return sums / counts + long_term_spectrum - long_term_spectrum.mean()


def compute_cepstral_covariance(spectra: Array, n_terms: int) -> Array:
    """Return the covariance of the first `n_terms` cepstra of the high-energy frames.

    It is invariant to a fixed linear filter.
    """
    basis = make_orthonormal_dct_basis(spectra.shape[1], n_terms)
    cepstra = spectra[_find_high_energy_frames(spectra)] @ basis
    regularizer = np.eye(n_terms) / 1000  # a short utterance has fewer frames than dimensions
    return np.cov(cepstra.T) + regularizer


def vectorize_log_covariance(covariance: Array) -> Array:
    """Return the matrix logarithm of a d by d covariance, as a vector of length d (d + 1) / 2.

    The Euclidean distance between two vectors is the log-Euclidean distance between the matrices.

    >>> vectorize_log_covariance(np.diag([1, np.e]))
    array([0., 0., 1.], dtype=float32)
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    logarithm = (eigenvectors * np.log(eigenvalues)) @ eigenvectors.T
    rows, columns = np.triu_indices(len(eigenvalues))
    weights = np.where(rows == columns, 1, np.sqrt(2))  # an off-diagonal entry occurs twice
    return (logarithm[rows, columns] * weights).astype(np.float32)


def compute_log_covariance_vector(spectra: Array, whitening: Array) -> Array:
    """Return the vectorized logarithm of the whitened cepstral covariance of `spectra`.

    `whitening` is the inverse Cholesky factor of the development speakers' mean
    `compute_cepstral_covariance`, so the vector is zero for that covariance.
    """
    return vectorize_log_covariance(
        whitening @ compute_cepstral_covariance(spectra, len(whitening)) @ whitening.T
    )
