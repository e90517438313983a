"""Numba kernels shared by EM and FastICA.

Observations are stored in blocks of shape (n_rows, BLOCK_SIZE), one observation per column. On such
thin matrices BLAS spends as long packing its operands as multiplying them; the two products here
need no packing and take half the time. They operate on tiles of 2 by TILE_SIZE.
"""

import math

import numpy as np

from spklib._util import Array
from spklib._util.jit import compile_kernel

BLOCK_SIZE = 256  # a block and its products fit in the CPU cache, and a short trial wastes little
TILE_SIZE = 5  # the ten sums of a tile and their operands fit in AVX2's sixteen registers
_EXP2_SERIES = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(7))  # Taylor


@compile_kernel
def compute_exp2(x: np.float32) -> np.float32:
    """Return 2 ** x to float32 precision, with x clipped to +-60 so that no denormal arises.

    The C library's exponential would keep the calling loop from being vectorized.
    """
    x = min(max(x, np.float32(-60)), np.float32(60))
    exponent = np.rint(x)
    t = x - exponent
    c0, c1, c2, c3, c4, c5, c6 = _EXP2_SERIES
    series = np.float32(c0 + t * (c1 + t * (c2 + t * (c3 + t * (c4 + t * (c5 + t * c6))))))
    # A float32 stores its exponent above 23 mantissa bits.
    return np.int32(series.view(np.int32) + (np.int32(exponent) << 23)).view(np.float32)


@compile_kernel
def multiply_block(weights: Array, block: Array, out: Array) -> None:
    """Set `out` to weights @ block. `out` needs a padding row if len(weights) is odd."""
    x = block.reshape(-1)
    y = out.reshape(-1)
    unsigned = np.uint64  # an unsigned index needs no check for wrap-around
    y[:] = 0
    for i in range(0, len(weights), 2):  # two rows of `out` stay in the L1 cache
        for j in range(0, len(block), TILE_SIZE):
            w = weights
            k = min(i + 1, len(weights) - 1)
            a0, a1, a2, a3, a4 = w[i, j], w[i, j + 1], w[i, j + 2], w[i, j + 3], w[i, j + 4]
            b0, b1, b2, b3, b4 = w[k, j], w[k, j + 1], w[k, j + 2], w[k, j + 3], w[k, j + 4]
            for t in range(BLOCK_SIZE):
                x_index = j * BLOCK_SIZE + t
                y_index = i * BLOCK_SIZE + t
                x0 = x[unsigned(x_index)]
                x1 = x[unsigned(x_index + BLOCK_SIZE)]
                x2 = x[unsigned(x_index + 2 * BLOCK_SIZE)]
                x3 = x[unsigned(x_index + 3 * BLOCK_SIZE)]
                x4 = x[unsigned(x_index + 4 * BLOCK_SIZE)]
                y[unsigned(y_index)] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4
                y[unsigned(y_index + BLOCK_SIZE)] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4


@compile_kernel
def accumulate_products(rows: Array, block: Array, sums: Array) -> None:
    """Add rows @ block.T to the float64 array `sums`. len(rows) must be even."""
    for j in range(0, len(block), TILE_SIZE):
        for i in range(0, len(rows), 2):
            a0 = a1 = a2 = a3 = a4 = b0 = b1 = b2 = b3 = b4 = np.float32(0)
            for t in range(BLOCK_SIZE):
                a = rows[i, t]
                b = rows[i + 1, t]
                x0 = block[j, t]
                x1 = block[j + 1, t]
                x2 = block[j + 2, t]
                x3 = block[j + 3, t]
                x4 = block[j + 4, t]
                a0, a1, a2, a3, a4 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3, a4 + a * x4
                b0, b1, b2, b3, b4 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3, b4 + b * x4
            for k, value in enumerate((a0, a1, a2, a3, a4)):
                sums[i, j + k] += value
            for k, value in enumerate((b0, b1, b2, b3, b4)):
                sums[i + 1, j + k] += value


@compile_kernel
def round_up_to_tiles(n_rows: int) -> int:
    """Round `n_rows` up to a multiple of TILE_SIZE."""
    return n_rows + -n_rows % TILE_SIZE


@compile_kernel
def allocate_blocks(n_observations: int, n_rows: int) -> Array:
    """Return zeroed blocks, shape (n_blocks, round_up_to_tiles(n_rows), BLOCK_SIZE).

    numba aligns them for SIMD instructions, which NumPy does not.
    """
    n_blocks = (n_observations + BLOCK_SIZE - 1) // BLOCK_SIZE
    return np.zeros((n_blocks, round_up_to_tiles(n_rows), BLOCK_SIZE), np.float32)


def pad_to_tiles(weights: Array) -> Array:
    """Return `weights` as float32, with the last axis zero-padded to a multiple of TILE_SIZE."""
    n_columns = weights.shape[-1]
    out = np.zeros((*weights.shape[:-1], round_up_to_tiles(n_columns)), np.float32)
    out[..., :n_columns] = weights
    return out
