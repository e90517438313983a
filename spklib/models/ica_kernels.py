"""Numba kernels for `ica`: float32 products over blocks of observations, accumulated in float64.

Observations have shape (n_observations, n_channels).
"""

from typing import NamedTuple

import numpy as np

from spklib._util import Array
from spklib._util.jit import compile_kernel
from spklib.models.block_kernels import (
    BLOCK_SIZE,
    accumulate_products,
    allocate_blocks,
    compute_exp2,
    multiply_block,
    pad_to_tiles,
)


class WhitenedObservations(NamedTuple):
    """Whitened observations z in blocks, their count excluding padding, and each one's weight."""

    blocks: Array
    n_observations: int
    weight: float = 1.0


def _to_channel_rows(observations: Array) -> Array:
    return np.ascontiguousarray(observations.T, np.float32)


@compile_kernel
def _center_block(channels: Array, center: Array, block_index: int, out: Array) -> None:
    """Fill `out` with one block of observations minus `center`, one row per channel."""
    for i in range(len(channels)):
        values = channels[i, block_index * BLOCK_SIZE : (block_index + 1) * BLOCK_SIZE]
        for t in range(len(values)):
            out[i, t] = values[t] - center[i]
        out[i, len(values) :] = 0


def compute_covariance(observations: Array) -> Array:
    """Return the covariance of the channels."""
    channels = _to_channel_rows(observations)
    return _accumulate_covariance(channels, channels.mean(axis=1))


@compile_kernel
def _accumulate_covariance(channels: Array, center: Array) -> Array:
    n, n_observations = channels.shape
    block = allocate_blocks(1, n + n % 2)[0]
    sums = np.zeros((len(block), len(block)))
    for block_index in range((n_observations + BLOCK_SIZE - 1) // BLOCK_SIZE):
        _center_block(channels, center, block_index, block)
        accumulate_products(block[: n + n % 2], block, sums)
    return sums[:n, :n] / n_observations


def whiten_observations(observations: Array, whitening_matrix: Array) -> WhitenedObservations:
    """Return z: the mean-subtracted observations times `whitening_matrix`."""
    channels = _to_channel_rows(observations)
    n = len(channels)
    center = channels.mean(axis=1)
    weights = pad_to_tiles(whitening_matrix)
    centered_block = allocate_blocks(1, n)[0]
    product = np.empty((n + n % 2, BLOCK_SIZE), np.float32)
    blocks = allocate_blocks(len(observations), n)
    for block_index, block in enumerate(blocks):
        _center_block(channels, center, block_index, centered_block)
        multiply_block(weights, centered_block, product)
        block[:n] = product[:n]
    return WhitenedObservations(blocks, len(observations))


def draw_weighted_sample(
    z: WhitenedObservations, outlier_fraction: float, step: int
) -> list[WhitenedObservations]:
    """Return the observations of largest norm, and the others at every `step`-th index.

    The latter have weight `step`. Their indices do not depend on which observations are outliers,
    so a small change of the observations is a small change of the sample.
    """
    squared_norms = np.einsum("bit,bit->bt", z.blocks, z.blocks).ravel()[: z.n_observations]
    is_outlier = squared_norms >= np.quantile(squared_norms, 1 - outlier_fraction)
    strata = ((np.flatnonzero(is_outlier), 1), (step * np.flatnonzero(~is_outlier[::step]), step))
    sample = []
    for indices, weight in strata:
        blocks = allocate_blocks(len(indices), z.blocks.shape[1])
        block_indices, columns = np.divmod(np.arange(len(indices)), BLOCK_SIZE)
        blocks[block_indices, :, columns] = z.blocks[indices // BLOCK_SIZE, :, indices % BLOCK_SIZE]
        sample.append(WhitenedObservations(blocks, len(indices), weight))
    return sample


def compute_expectations(
    strata: list[WhitenedObservations], rotation: Array
) -> tuple[Array, Array]:
    """Return E[z g(w'z)] and E[g'(w'z)] of Zhang's Eq. 3, for g = tanh and each row w."""
    total_weight = sum(z.weight * z.n_observations for z in strata)
    mean_zg = np.zeros(rotation.shape)
    mean_derivative = np.ones(len(rotation))
    for z in strata:
        sums, square_sums = _accumulate_tanh_sums(z.blocks, pad_to_tiles(rotation))
        mean_zg += z.weight * sums / total_weight
        mean_derivative -= z.weight * square_sums / total_weight  # g' = 1 - tanh^2
    return mean_zg, mean_derivative


@compile_kernel
def _accumulate_tanh_sums(blocks: Array, rotation: Array) -> tuple[Array, Array]:
    """Return the sums of z tanh(w'z) and of tanh(w'z)^2."""
    n = len(rotation)
    g = np.empty((n + n % 2, BLOCK_SIZE), np.float32)
    sums = np.zeros((len(g), blocks.shape[1]))
    square_sums = np.zeros(n)
    # tanh(y) = 1 - 2 / (1 + 2 ** (2 y / ln 2))
    scaled_rotation = rotation * np.float32(2 / np.log(2))
    for block_index in range(len(blocks)):
        multiply_block(scaled_rotation, blocks[block_index], g)
        for i in range(n):
            block_square_sum = np.float32(0)
            for t in range(BLOCK_SIZE):
                g[i, t] = np.float32(1) - np.float32(2) / (np.float32(1) + compute_exp2(g[i, t]))
                block_square_sum += g[i, t] * g[i, t]
            square_sums[i] += block_square_sum
        accumulate_products(g, blocks[block_index], sums)
    return sums[:n, :n], square_sums
