"""Zhang and Abdulla's systems: GTF-ICA and its three cepstral baselines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from spklib._util import Array, make_rng, validate_choice
from spklib.features import lpcc, mfcc, observation, plp
from spklib.features.gammatone import DEFAULT_KEEP_DC, DEFAULT_N_CHANNELS, OBSERVATION_VARIANTS
from spklib.features.lpc import DEFAULT_LPCC_BAND
from spklib.features.spectrum import BASELINE_N_CEPSTRA
from spklib.models import ica
from spklib.systems.back_end import ModelParameters, stack_parameters
from spklib.systems.mixtures import DEFAULT_ORDER, Mixtures
from spklib.systems.system import System

ZHANG_SYSTEMS = ("gtf-ica", "lpcc24", "mfcc24", "plp24")  # in the order of the paper's tables
ROTATIONS = ("ica", "none", "random")  # the paper's method, then two controls
CEPSTRAL_FRONT_ENDS: dict[str, Callable[..., Array]] = {"mfcc": mfcc, "lpcc": lpcc, "plp": plp}


def gtf_ica(
    *,
    channels: int = DEFAULT_N_CHANNELS,
    reading: str = OBSERVATION_VARIANTS[0],
    keep_dc: bool = DEFAULT_KEEP_DC,
    rotation: str = ROTATIONS[0],
) -> System:
    """Build Zhang and Abdulla's system: a gammatone filterbank (GTF) and ICA.

    Parameters
    ----------
    channels : int
        The number of gammatone filters.
    reading : {"whole", "frames", "energy"}
        The interpretation of the paper's front end; see `spklib.features.observation`.
    keep_dc : bool
        Whether the observation matrix keeps the DC bin of its Fourier transform.
    rotation : {"ica", "none", "random"}
        The rotation that is applied after whitening. The last two are controls.

    Returns
    -------
    System
        A 16 kHz system named "gtf-ica", with one unmixing matrix per speaker.

    Examples
    --------
    >>> gtf_ica(keep_dc=True).settings
    {'channels': 30, 'reading': 'whole', 'keep_dc': True, 'rotation': 'ica'}
    """
    validate_choice("reading", reading, OBSERVATION_VARIANTS)
    validate_choice("rotation", rotation, ROTATIONS)
    return System("gtf-ica", Observation(channels, reading, keep_dc), Independence(rotation))


@dataclass(frozen=True)
class Observation:
    """GTF-ICA's front end: the observation matrix X of `spklib.features.observation`."""

    channels: int = DEFAULT_N_CHANNELS
    reading: str = OBSERVATION_VARIANTS[0]
    keep_dc: bool = DEFAULT_KEEP_DC

    def __call__(self, signal: Array, rate: int) -> Array:
        """Return the transpose of X, shape (n_observations, n_channels)."""
        return observation(
            signal, rate, n_channels=self.channels, reading=self.reading, keep_dc=self.keep_dc
        )


@dataclass(frozen=True)
class Independence:
    """GTF-ICA's back end: one unmixing matrix W per speaker."""

    rotation: str = ROTATIONS[0]

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Estimate a speaker's unmixing matrix."""
        if self.rotation == "none":
            return {"unmixing": ica.compute_whitening_matrix(features)}
        n_channels = features.shape[1]
        initial_matrix = make_rng(seed, "ICA").standard_normal((n_channels, n_channels))
        if self.rotation == "random":
            return {"unmixing": ica.fast_ica(features, initial_matrix, max_iterations=0).unmixing}
        fit = ica.fast_ica(features, initial_matrix, warm_start=True)  # Eq. 1 to 4
        return {name: np.array(value) for name, value in vars(fit).items()}

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Stack the speakers' unmixing matrices."""
        return stack_parameters(speakers)

    @staticmethod
    def condense(features: Array) -> Array:
        """Return a trial's covariance, which is a sufficient statistic for Eq. 6."""
        return ica.compute_covariance(features)

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Return -Gamma, so that the highest score is the minimum dependence of Eq. 7.

        Each of `trials` is a covariance matrix; see `condense`.
        """
        unmixing = parameters["unmixing"]
        gamma = [ica.dependence(unmixing, covariance) for covariance in trials]  # Eq. 5 and 6
        return -np.array(gamma)


@dataclass(frozen=True)
class Sphericity:
    """A control for `Independence`: one covariance matrix per speaker, and no ICA."""

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Estimate a speaker's covariance matrix and its inverse."""
        covariance = ica.compute_covariance(features)
        return {"covariance": covariance, "precision": np.linalg.pinv(covariance, hermitian=True)}

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Stack the speakers' matrices."""
        return stack_parameters(speakers)

    condense = staticmethod(Independence.condense)

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Return minus the arithmetic-harmonic sphericity, log(tr(C S^-1) tr(S C^-1) / n^2).

        C is a trial's covariance and S a speaker's (Bimbot and Mathan, 1993).
        """
        covariances = np.array(list(trials))
        precisions = np.linalg.pinv(covariances, hermitian=True)
        forward = np.einsum("tij,qij->tq", covariances, parameters["precision"])
        backward = np.einsum("tij,qij->tq", precisions, parameters["covariance"])
        return -np.log(forward * backward / covariances.shape[1] ** 2)


def baseline(
    kind: str,
    *,
    order: int = DEFAULT_ORDER,
    mean_subtraction: bool = False,
    lpcc_band: float = DEFAULT_LPCC_BAND,
) -> System:
    """Build one of Zhang and Abdulla's baselines: 24 cepstra and one GMM per speaker.

    Parameters
    ----------
    kind : {"mfcc", "lpcc", "plp"}
        The cepstral front end.
    order : int
        Number of mixture components per speaker.
    mean_subtraction : bool
        Whether to apply cepstral mean subtraction to each signal. The paper does not.
    lpcc_band : float
        The bandwidth that LPCC models, as a fraction of the Nyquist frequency.

    Returns
    -------
    System
        A 16 kHz system named "mfcc24", "lpcc24" or "plp24".

    Examples
    --------
    >>> baseline("plp", order=16).name
    'plp24'
    """
    validate_choice("kind", kind, CEPSTRAL_FRONT_ENDS)
    front_end = Cepstra(kind, mean_subtraction, lpcc_band if kind == "lpcc" else None)
    return System(f"{kind}{BASELINE_N_CEPSTRA}", front_end, Mixtures(order))


@dataclass(frozen=True)
class Cepstra:
    """A baseline's front end: 24 cepstra of one kind."""

    kind: str
    mean_subtraction: bool = False
    lpcc_band: float | None = None

    def __call__(self, signal: Array, rate: int) -> Array:
        """Return the cepstra, shape (n_frames, 24)."""
        options = {} if self.lpcc_band is None else {"band": self.lpcc_band}
        cepstra = CEPSTRAL_FRONT_ENDS[self.kind](signal, rate, **options)
        return cepstra - cepstra.mean(axis=0) if self.mean_subtraction else cepstra
