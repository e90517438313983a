"""The back end `gmm-ubm`: speaker models that are MAP-adapted from a universal background model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from spklib._util import Array, SpklibError, make_rng
from spklib.models import gmm
from spklib.systems.back_end import ModelParameters
from spklib.systems.mixtures import validate_time_axis

MAX_UBM_FRAMES = 360_000  # one hour at 100 frames per second; more frames are decimated
UBM_EM_ITERATIONS = 20


@dataclass(frozen=True)
class GmmUbm:
    """A back end that adapts the means of a universal background model (UBM) to each speaker.

    The UBM is a diagonal-covariance GMM. A trial's score is its mean log-likelihood ratio per
    frame, between the speaker's model and the UBM.

    Parameters
    ----------
    order : int
        Number of mixture components.
    relevance : float
        The relevance factor of MAP adaptation: the weight of the UBM's mean, in frames.
    ubm : tuple
        The weights, means and variances of a trained UBM, as `with_background` sets them. If it is
        empty, enrollment trains a UBM on the speech of all enrolled speakers.

    Examples
    --------
    >>> speakers = np.random.default_rng(0).normal([[[0]], [[1]]], 1, (2, 200, 3))
    >>> back_end = GmmUbm(order=2)
    >>> parameters = back_end.pool([back_end.learn(x, seed=0) for x in speakers], seed=0)
    >>> (back_end.score(parameters, speakers) > 0).tolist()
    [[True, False], [False, True]]
    """

    order: int = 64
    relevance: float = 16.0
    ubm: tuple[tuple[object, ...], ...] = ()  # not arrays, so that it can be hashed and saved

    def __post_init__(self) -> None:
        if not (
            isinstance(self.order, Integral) and self.order > 0 and 0 < self.relevance < np.inf
        ):
            raise SpklibError(
                "order must be a positive int, and relevance a positive number; got "
                f"order={self.order} and relevance={self.relevance}."
            )

    @cached_property
    def _mixture(self) -> gmm.Mixture:
        return gmm.Mixture(*map(np.array, self.ubm))

    def with_background(self, features: Sequence[Array], seed: int) -> GmmUbm:
        """Train the UBM, with up to 20 iterations of EM on up to 360,000 frames.

        Parameters
        ----------
        features : sequence of array, each of shape (n_frames, n_features)
            The background speech. It must include no trial.
        seed : int
            Seed for the initialization by vector quantization.

        Returns
        -------
        GmmUbm
            A copy with `ubm` set.
        """
        stride = math.ceil(sum(map(len, features)) / MAX_UBM_FRAMES)
        frames = np.concatenate([array[::stride] for array in features])
        initial_model = gmm.initialize_gmm(frames, self.order, make_rng(seed, "UBM"))
        fit = gmm.train(frames, initial_model, max_iterations=UBM_EM_ITERATIONS)
        weights, means, variances = (array.tolist() for array in fit.mixture)
        ubm = tuple(weights), tuple(map(tuple, means)), tuple(map(tuple, variances))
        return replace(self, ubm=ubm)

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Keep a speaker's features, because the UBM may have to be trained on all speakers.

        Parameters
        ----------
        features : array, shape (n_frames, n_features)
            The speaker's enrollment features.
        seed : int
            Unused.

        Returns
        -------
        dict of str to array
            `features`.
        """
        validate_time_axis(features)
        return {"features": features}

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Train the UBM unless `ubm` is set, and adapt its means to each speaker.

        Parameters
        ----------
        speakers : list of dict of str to array
            The result of `learn` for each speaker.
        seed : int
            Seed for training the UBM.

        Returns
        -------
        dict of str to array
            The UBM's `weights`, `means` and `variances`; and `adapted_means`, shape
            (n_speakers, order, n_features).
        """
        features = [speaker["features"] for speaker in speakers]
        ubm = (self if self.ubm else self.with_background(features, seed))._mixture
        adapted_means = [gmm.adapt_means(frames, ubm, self.relevance) for frames in features]
        return ubm._asdict() | {"adapted_means": np.stack(adapted_means)}

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Compute the log-likelihood ratio of each trial between each speaker and the UBM.

        Parameters
        ----------
        parameters : dict of str to array
            The result of `pool`.
        trials : iterable of array, each of shape (n_frames, n_features)
            The features of each trial.

        Returns
        -------
        array, shape (n_trials, n_speakers)
            Mean log-likelihood ratio per frame, in nats.
        """
        means = np.concatenate([parameters["means"][None], parameters["adapted_means"]])
        weights = np.broadcast_to(parameters["weights"], means.shape[:2])
        variances = np.broadcast_to(parameters["variances"], means.shape)
        scorer = gmm.Scorer(gmm.Mixture(weights, means, variances))
        log_likelihoods = np.array([scorer(features) for features in trials])
        return log_likelihoods[:, 1:] - log_likelihoods[:, :1]

    def _score_means(self, parameters: ModelParameters, means: Array, features: Array) -> float:
        mixture = gmm.Mixture(parameters["weights"][None], means, parameters["variances"][None])
        return gmm.Scorer(mixture)(features)[0]

    def score_pairs(self, models: list[ModelParameters], features: Array) -> Array:
        """Score one trial against one-speaker models that share a UBM, which is scored once.

        Parameters
        ----------
        models : list of dict of str to array
            Results of `pool`. A model's score does not depend on the others, even by rounding.
        features : array, shape (n_frames, n_features)
            The features of the trial.

        Returns
        -------
        array, shape (n_models,)
        """
        scores = [self._score_means(model, model["adapted_means"], features) for model in models]
        return np.array(scores) - self._score_means(models[0], models[0]["means"][None], features)
