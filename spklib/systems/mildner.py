"""Mildner's systems: 12 MFCCs, with deltas, Gabor features or both, and one GMM per speaker.

`spklib.systems.mildner` is the function, so import this module's other names with
`from spklib.systems.mildner import ...`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from spklib._util import Array, SpklibError, validate_choice
from spklib._util.parallel import parallel_map
from spklib.features import cepstra, deltas, gabor_features, log_mel
from spklib.features.gabor import GaborFilters, validate_filters
from spklib.features.mel import DEFAULT_HOP_LENGTH
from spklib.models import gmm
from spklib.models.search import DEFAULT_SET_SIZE, search_filters
from spklib.noise.channel import SESSION_SECONDS
from spklib.systems.back_end import ModelParameters, stack_parameters
from spklib.systems.mixtures import Mixtures, get_mixtures
from spklib.systems.system import System
from spklib.waveform import NARROWBAND_SAMPLE_RATE

MILDNER_SYSTEMS = ("mfcc12", "mfcc12-delta", "mfcc12-gabor", "mfcc12-delta-gabor")
DEFAULT_ORDER = 16  # components per speaker; the paper varies it, and this is the median tried here
N_PROJECTED_FEATURES = 12  # Gabor dimensions after Eq. 16
# Interpretations of the paper. The first of each is the literal one, and the default.
PROJECTIONS = ("own", "shared")
SCALINGS = ("none", "filters", "all")


def mildner(
    name: str,
    *,
    order: int = DEFAULT_ORDER,
    filters: GaborFilters | None = None,
    step: int = DEFAULT_HOP_LENGTH,
    projection: str = PROJECTIONS[0],
    scaling: str = SCALINGS[0],
    mean_subtraction: bool = False,
) -> System:
    """Build one of Mildner's systems: 12 MFCCs, with deltas, Gabor features or both, and GMMs.

    Parameters
    ----------
    name : {"mfcc12", "mfcc12-delta", "mfcc12-gabor", "mfcc12-delta-gabor"}
        The feature set.
    order : int
        Number of mixture components per speaker.
    filters : array, shape (set_size, 3), optional
        The Gabor filters. By default, enrollment searches for 12. A system without Gabor features
        ignores them.
    step : int
        Hop length in samples: 80, or 176 if the paper's "overlap of 80" is interpreted literally.
    projection : {"own", "shared"}
        One SVD basis per speaker, as in the paper, or one for all speakers.
    scaling : {"none", "filters", "all"}
        Variance normalization before the projection: none, equal variance for the Gabor features,
        or unit variance for all features.
    mean_subtraction : bool
        Whether to subtract the mean log spectrum from every 45 s of a signal, which is one session
        of the condition `channel:DB`. The paper does not.

    Returns
    -------
    System
        An 8 kHz system that removes silence.

    Examples
    --------
    >>> system = mildner("mfcc12-gabor", order=8)
    >>> system.rate, system.settings["order"], system.settings["set_size"]
    (8000, 8, 12)
    """
    validate_choice("system", name, MILDNER_SYSTEMS)
    validate_choice("projection", projection, PROJECTIONS)
    validate_choice("scaling", scaling, SCALINGS)
    fixed_filters: tuple[tuple[float, ...], ...] = ()
    if "gabor" not in name:
        set_size = 0
        projection = PROJECTIONS[0]  # nothing is projected, so both variants are equal
    elif filters is None:
        set_size = DEFAULT_SET_SIZE
    else:
        fixed_filters = tuple(map(tuple, validate_filters(filters).tolist()))
        set_size = len(fixed_filters)
    back_end = MildnerMixtures(
        order=int(order),
        delta="delta" in name,
        set_size=set_size,
        filters=fixed_filters,
        projection=projection,
        scaling=scaling,
        frame_rate=NARROWBAND_SAMPLE_RATE / step,
    )
    front_end = LogMel(step, mean_subtraction)
    return System(name, front_end, back_end, NARROWBAND_SAMPLE_RATE, remove_pauses=True)


@dataclass(frozen=True)
class LogMel:
    """The front end: the 19-band log-mel spectrum, with a hop length of `step` samples."""

    step: int = DEFAULT_HOP_LENGTH
    mean_subtraction: bool = False

    def __call__(self, signal: Array, rate: int) -> Array:
        """Return the log-mel spectrum, shape (n_frames, 19)."""
        spectrum = log_mel(signal, rate, step=self.step)  # Eq. 6 to 8
        if self.mean_subtraction:
            frame_count = round(SESSION_SECONDS * rate / self.step)
            for session in np.split(spectrum, range(frame_count, len(spectrum), frame_count)):
                session -= session.mean(axis=0)
        return spectrum


@dataclass(frozen=True)
class MildnerMixtures:
    """The back end: all stages after the log-mel spectrum. `mildner` documents the settings."""

    order: int
    delta: bool
    set_size: int  # 0 for no Gabor features
    filters: tuple[tuple[float, ...], ...]  # empty if enrollment searches for them
    projection: str
    scaling: str
    frame_rate: float

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Return a speaker's spectrum, because the filter search needs all speakers at once."""
        if len(features) < 2 * self.order:
            raise SpklibError(
                f"A GMM with order={self.order} requires at least {2 * self.order} frames of "
                f"speech; got {len(features)}."
            )
        return {"spectrum": features}

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Search for filters unless they were given, and train each speaker's GMM."""
        spectra = [speaker["spectrum"] for speaker in speakers]
        filters = np.array(self.filters)
        if self.set_size and not self.filters:
            search = search_filters(spectra, self.set_size, seed=seed, frame_rate=self.frame_rate)
            filters = search.filters  # by Eq. 12 to 14
        features = parallel_map(partial(self._compute_features, filters), spectra)
        scales = self._compute_scales(features)
        features = [frames * scales for frames in features]
        shared_basis = None
        if self.set_size and self.projection == "shared":
            shared_basis = compute_reduced_basis(
                np.vstack([self._get_gabor_columns(frames) for frames in features])
            )
        train_speaker = partial(self._train_speaker, seed, shared_basis)
        speaker_models = parallel_map(train_speaker, features, "Training")
        return stack_parameters(speaker_models) | {"filters": filters, "scales": scales}

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Return each trial's mean log-likelihood per frame under each speaker's GMM."""
        mixtures = get_mixtures(parameters)
        scorer = (
            gmm.ProjectedScorer(mixtures, parameters["basis"])  # Eq. 16
            if self.set_size
            else gmm.Scorer(mixtures)
        )
        features = map(partial(self._compute_features, parameters["filters"]), trials)
        return np.array([scorer(frames * parameters["scales"]) for frames in features])  # Eq. 5

    def _compute_features(self, filters: Array, spectrum: Array) -> Array:
        """Return the cepstral columns, then one column per Gabor filter."""
        mfccs = cepstra(spectrum)  # Eq. 9
        columns = [mfccs]
        if self.delta:
            columns.append(deltas(mfccs))
        if self.set_size:
            columns.append(gabor_features(spectrum, filters, frame_rate=self.frame_rate))  # Eq. 11
        return np.hstack(columns)

    def _get_gabor_columns(self, features: Array) -> Array:
        """Return the Gabor columns of `features`; there are none if `set_size` is 0."""
        return features[:, features.shape[1] - self.set_size :]

    def _train_speaker(
        self, seed: int, shared_basis: Array | None, features: Array
    ) -> ModelParameters:
        basis = shared_basis
        if basis is None:
            basis = compute_reduced_basis(self._get_gabor_columns(features))
        if self.set_size:
            projected_features = self._get_gabor_columns(features) @ basis  # Eq. 16
            features = np.hstack([features[:, : -self.set_size], projected_features])
        return Mixtures(self.order).learn(features, seed) | {"basis": basis}  # Eq. 1 to 4

    def _compute_scales(self, features: list[Array]) -> Array:
        """Return a scale factor per column, from all speakers' features. The paper uses none."""
        scales = np.ones(features[0].shape[1], np.float32)
        if self.scaling == "none":
            return scales
        stds = np.sqrt(np.mean([frames.var(axis=0) for frames in features], axis=0))
        if self.scaling == "all":
            return 1 / stds
        if self.set_size:  # scale each Gabor feature to their mean standard deviation
            gabor_stds = stds[-self.set_size :]
            scales[-self.set_size :] = gabor_stds.sum() / gabor_stds / self.set_size
        return scales


def compute_reduced_basis(features: Array) -> Array:
    """Compute the first 12 right singular vectors of uncentered features (Mildner, Eq. 15).

    They are computed as the eigenvectors of F' F, which is much smaller than the features F.

    Parameters
    ----------
    features : array, shape (n_frames, n_filters)
        The Gabor features F.

    Returns
    -------
    array of float32, shape (n_filters, min(n_filters, 12))
        One singular vector per column, in descending order of singular value.

    Examples
    --------
    >>> compute_reduced_basis(np.random.default_rng(0).normal(size=(500, 20))).shape
    (20, 12)
    """
    f = features.astype(np.float64)
    _, eigenvectors = np.linalg.eigh(f.T @ f)  # V of Eq. 15, in ascending order of eigenvalue
    return eigenvectors[:, ::-1][:, :N_PROJECTED_FEATURES].astype(np.float32)
