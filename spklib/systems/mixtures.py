"""The default back end: one Gaussian mixture model (GMM) per speaker."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spklib._util import Array, SpklibError, make_rng
from spklib.models import gmm
from spklib.systems.back_end import ModelParameters, stack_parameters

DEFAULT_ORDER = 32  # components per speaker in Zhang's baselines
EMBEDDING_ADVICE = "For one vector per signal, use System(name, function, back_end='cosine')."


@dataclass(frozen=True)
class Mixtures:
    """A back end with one diagonal-covariance GMM per speaker.

    The initialization and the stopping criterion of EM are Mildner's.

    Parameters
    ----------
    order : int
        Number of mixture components per speaker.

    Examples
    --------
    >>> speakers = np.random.default_rng(0).normal([[[0]], [[5]]], 1, (2, 100, 3))
    >>> back_end = Mixtures(order=2)
    >>> parameters = back_end.pool([back_end.learn(x, seed=0) for x in speakers], seed=0)
    >>> back_end.score(parameters, speakers).argmax(axis=1).tolist()
    [0, 1]
    """

    order: int = DEFAULT_ORDER

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Train one speaker's GMM by EM.

        Parameters
        ----------
        features : array, shape (n_frames, n_features)
            The speaker's enrollment features.
        seed : int
            Seed for the initialization by vector quantization.

        Returns
        -------
        dict of str to array
            `weights`, shape (order,); `means` and `variances`, shape (order, n_features); and the
            scalars `iterations` and `converged`.
        """
        validate_time_axis(features)
        initial_model = gmm.initialize_gmm(features, self.order, make_rng(seed, "VQ"))
        fit = gmm.train(features, initial_model)  # Mildner, Eq. 1 to 4
        convergence = {"iterations": np.array(fit.iterations), "converged": np.array(fit.converged)}
        return fit.mixture._asdict() | convergence

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Stack the speakers' GMMs.

        Parameters
        ----------
        speakers : list of dict of str to array
            The result of `learn` for each speaker.
        seed : int
            Unused.

        Returns
        -------
        dict of str to array
            The arrays of `learn`, each with a new first axis of length n_speakers.
        """
        return stack_parameters(speakers)

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Compute the log-likelihood of each trial under each speaker's GMM.

        Parameters
        ----------
        parameters : dict of str to array
            The result of `pool`.
        trials : iterable of array, each of shape (n_frames, n_features)
            The features of each trial.

        Returns
        -------
        array, shape (n_trials, n_speakers)
            Mean log-likelihood per frame, in nats.
        """
        scorer = gmm.Scorer(get_mixtures(parameters))
        return np.array([scorer(features) for features in trials])  # the sums of Eq. 5


def validate_time_axis(features: Array) -> None:
    """Reject features whose shape suggests (n_features, n_frames), or a single embedding."""
    if len(features) < features.shape[1]:
        advice = "Time must be the first axis, so the array may need transposing."
        raise SpklibError(
            f"features has fewer frames than dimensions; got shape {features.shape}. "
            + (EMBEDDING_ADVICE if len(features) == 1 else advice)
        )


def get_mixtures(parameters: ModelParameters) -> gmm.Mixture:
    """Return the stacked GMMs in a model's parameters."""
    return gmm.Mixture(*(parameters[name] for name in gmm.Mixture._fields))
