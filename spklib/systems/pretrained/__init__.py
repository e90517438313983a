"""The pretrained parameters of `noise-matched` and `neural`.

The scripts in `training/` estimate them from LibriSpeech (Panayotov, Chen, Povey and Khudanpur;
CC BY 4.0), AN4 (Carnegie Mellon University) and speechocean762 (OpenSLR resource 101; CC BY 4.0).
The files hold speaker statistics and embeddings, and no audio.
"""

from functools import cache
from pathlib import Path

import numpy as np

from spklib.systems.back_end import ModelParameters

PARAMETER_DIRECTORY = Path(__file__).parent


@cache
def load_parameters(name: str) -> ModelParameters:
    """Return the arrays of the file `name`.npz as float32.

    >>> load_parameters("neural")["centre"].shape
    (192,)
    """
    with np.load(PARAMETER_DIRECTORY / f"{name}.npz") as arrays:
        return {key: array.astype(np.float32) for key, array in arrays.items()}
