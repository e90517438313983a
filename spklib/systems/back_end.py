"""The back-end protocol: training speaker models on features, and scoring trials against them."""

import typing
from collections.abc import Iterable

import numpy as np

from spklib._util import Array

ModelParameters = dict[str, Array]  # the named arrays of one speaker, or of a whole model


class BackEnd(typing.Protocol):
    """The protocol of a back end: any object with `learn`, `pool` and `score`.

    No base class is required.

    Notes
    -----
    Three members are optional:

    - `condense(features)` computes a trial's statistics, which `score` then receives instead of
      its features.
    - `fewest_speakers = 1` allows a model of one speaker. The default minimum is 2.
    - `any_band = True` allows a narrowband trial to be scored against a wideband model.
    """

    def learn(self, features: Array, seed: int) -> ModelParameters:
        """Fit the parameters of one speaker.

        Parameters
        ----------
        features : array, shape (n_frames, n_features)
            The speaker's enrollment features.
        seed : int
            Seed for any random initialization.

        Returns
        -------
        dict of str to array
            The speaker's parameters, which are passed to `pool`.
        """

    def pool(self, speakers: list[ModelParameters], seed: int) -> ModelParameters:
        """Combine the parameters of all speakers into those of a model.

        Parameters
        ----------
        speakers : list of dict of str to array
            The result of `learn` for each speaker, in enrollment order.
        seed : int
            Seed for any random initialization.

        Returns
        -------
        dict of str to array
            The model's parameters. If they include `threshold`, `identify` reports "unknown" for a
            best score below it.
        """

    def score(self, parameters: ModelParameters, trials: Iterable[Array]) -> Array:
        """Score trials against every enrolled speaker.

        Parameters
        ----------
        parameters : dict of str to array
            The result of `pool`.
        trials : iterable of array, each of shape (n_frames, n_features)
            The features of each trial, or the results of `condense`. It can be iterated only once.

        Returns
        -------
        array, shape (n_trials, n_speakers)
            A higher score is a better match.
        """


def stack_parameters(speakers: list[ModelParameters]) -> ModelParameters:
    """Stack the speakers' arrays along a new first axis.

    >>> stack_parameters([{"mean": np.zeros(3)}, {"mean": np.ones(3)}])["mean"].shape
    (2, 3)
    """
    return {name: np.stack([speaker[name] for speaker in speakers]) for name in speakers[0]}
