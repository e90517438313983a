"""Experimental conditions: the transforms applied to the training and test speech."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spklib._util import SpklibError
from spklib.corpus import Split
from spklib.noise import make_chain
from spklib.noise.parser import TransformSpec
from spklib.noise.transforms import TransformChain

_SEPARATOR = " / "  # of the training and the test transforms in the stored column `condition`


@dataclass(frozen=True, init=False)
class Condition:
    """The transforms applied to the training speech and to the trials.

    Parameters
    ----------
    train, test : str, Noise, callable or list of these, optional
        Any specification that `spklib.noise.make_chain` accepts, such as
        `"room:hall.wav+factory:10"`. The attribute is a transform chain, or None for clean speech.
    name : str, optional
        Label in tables and plots. The default label is "<train> / <test>".

    Examples
    --------
    >>> print(Condition(test="white:20"))
    clean / white 20 dB
    >>> print(Condition("telephone", "room:0.5+telephone"))
    telephone / synthetic room 0.5 s + telephone
    """

    train: TransformChain | None
    test: TransformChain | None
    name: str

    def __init__(
        self, train: TransformSpec = None, test: TransformSpec = None, name: str = ""
    ) -> None:
        object.__setattr__(self, "train", make_chain(train) or None)
        object.__setattr__(self, "test", make_chain(test) or None)
        object.__setattr__(self, "name", name)

    def with_babble_speakers(self, split: Split) -> Condition:
        """Return a copy whose babble noise is made from the held-out recordings of `split`.

        Parameters
        ----------
        split : Split
            The split on which the condition is run.

        Returns
        -------
        Condition
        """
        train, test = (
            chain and chain.with_babble_speakers(split.held_out_recordings)
            for chain in (self.train, self.test)
        )
        return Condition(train, test, self.name)

    def get_columns(self) -> dict[str, Any]:
        """Return the trial table columns that describe this condition.

        Returns
        -------
        dict
            `condition` (the label), `noise` (the name of the test noise), and `train_snr` and `snr`
            in dB. Unless a chain has exactly one noise, its SNR is NaN and its noise name is empty.
        """
        train_noise, test_noise = (
            chain.noise if chain else None for chain in (self.train, self.test)
        )
        return {
            "condition": str(self),
            "noise": test_noise.name if test_noise else "",
            "train_snr": train_noise.snr if train_noise else np.nan,
            "snr": test_noise.snr if test_noise else np.nan,
        }

    def __str__(self) -> str:
        if self.name:
            return self.name
        if not (self.train or self.test):
            return "clean"
        return f"{self.train or 'clean'}{_SEPARATOR}{self.test or 'clean'}"


CLEAN = Condition()


def parse_condition_name(name: str) -> tuple[str | None, str]:
    """Return the training and test parts of `str(condition)`, the form that tables store.

    The training part is None for a user-defined name.

    >>> parse_condition_name("clean / telephone"), parse_condition_name("calls")
    (('clean', 'telephone'), (None, 'calls'))
    """
    train_name, separator, test_name = name.partition(_SEPARATOR)
    if separator:
        return train_name, test_name
    return name if name == str(CLEAN) else None, name


def to_conditions(specs: Iterable[Condition | TransformSpec]) -> list[Condition]:
    """Convert `specs` to conditions, and check that different conditions have different labels.

    A transform specification applies to the trials only.

    Examples
    --------
    >>> [str(condition) for condition in to_conditions(["clean", "telephone"])]
    ['clean', 'clean / telephone']
    """
    conditions = [spec if isinstance(spec, Condition) else Condition(test=spec) for spec in specs]
    conditions_by_name: dict[str, Condition] = {}
    for condition in conditions:
        if conditions_by_name.setdefault(str(condition), condition) != condition:
            raise SpklibError(
                f"Two conditions are called '{condition}', but labels must be unique. Rename the "
                "file or function, or pass Condition(name=...)."
            )
    return conditions
