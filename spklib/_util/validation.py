"""The array type, and validation of the arrays that users pass."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spklib._util.errors import SpklibError

Array = NDArray[Any]  # each function's docstring gives the shapes and units


def validate_numeric_array(values: object, name: str) -> Array:
    """Return the parameter `name` as an array of real numbers, without a copy."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise SpklibError(f"{name} must be one array; got rows that differ in shape.") from None
    if array.dtype.kind not in "iuf":  # signed integers, unsigned integers and floats
        actual_type = f"an array of {array.dtype}" if array.ndim else f"a {type(values).__name__}"
        raise SpklibError(f"{name} must be an array of real numbers; got {actual_type}.")
    return array


def validate_signal(signal: object) -> Array:
    """Return a mono signal as a contiguous float32 array.

    >>> validate_signal([0, 1, 0])
    array([0., 1., 0.], dtype=float32)
    """
    samples = validate_numeric_array(signal, "signal")
    if samples.ndim != 1:
        advice = " Select a channel, or average the channels." if samples.ndim == 2 else ""
        raise SpklibError(f"signal must have one dimension; got the shape {samples.shape}.{advice}")
    return np.ascontiguousarray(samples, np.float32)


def validate_sample_rate(rate: object) -> None:
    """Raise SpklibError unless the parameter `rate` is a positive number."""
    if not (isinstance(rate, Real) and 0 < float(rate) < np.inf):
        raise SpklibError(f"rate must be a positive number of Hz; got rate={rate!r:.40}.")


def validate_frames(frames: object, name: str) -> Array:
    """Return the parameter `name` as a matrix of shape (n_frames, n_features)."""
    matrix = validate_numeric_array(frames, name)
    if matrix.ndim != 2 or not matrix.size:
        raise SpklibError(
            f"{name} must have one row for each frame and at least one column; got the shape "
            f"{matrix.shape}."
        )
    return matrix
