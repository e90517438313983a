"""Utilities that every layer shares: errors, hashing, files, caching and parallelism."""

from spklib._util import source  # noqa: F401  (hashes the source before the rest is imported)
from spklib._util.errors import SpklibError, validate_choice
from spklib._util.hashing import compute_array_digest, compute_digest, make_rng
from spklib._util.notebook import disable_mathjax, install_log_handler, is_in_kernel
from spklib._util.validation import (
    Array,
    validate_frames,
    validate_numeric_array,
    validate_sample_rate,
    validate_signal,
)

__all__ = [
    "Array",
    "SpklibError",
    "compute_array_digest",
    "compute_digest",
    "disable_mathjax",
    "make_rng",
    "validate_choice",
    "validate_frames",
    "validate_numeric_array",
    "validate_sample_rate",
    "validate_signal",
]

if is_in_kernel():
    install_log_handler()
