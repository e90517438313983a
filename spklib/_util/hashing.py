"""Hashes and random numbers that are the same in every process."""

import hashlib

import numpy as np

from spklib._util.validation import Array

_DIGEST_LENGTH = 20  # hexadecimal digits; at 80 bits a collision is negligible


def compute_digest(*values: object) -> str:
    """Return a short hash of the values' repr, which is the same in every process."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:_DIGEST_LENGTH]


def compute_array_digest(array: Array) -> str:
    """Return a short hash of an array's values."""
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:_DIGEST_LENGTH]


def make_rng(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return a random generator for one purpose, independent of every other use of the seed.

    No draw then depends on the order in which work is done, or on the number of workers.

    >>> make_rng(0, "noise").random() == make_rng(0, "noise").random()
    True
    """
    return np.random.default_rng(int(compute_digest(*map(str, (seed, *purpose))), 16))
