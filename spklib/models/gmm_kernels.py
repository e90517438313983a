"""Numba kernels for the sums over frames in `gmm` (Mildner, Eq. 1 to 3).

A weighted Gaussian's log density is linear in the terms [1, x, x^2] of a frame x, and so are EM's
sufficient statistics. Both are therefore float32 matrix products over blocks of frames, accumulated
in float64. Intermediate logarithms are base 2, since 2 ** x is the fastest exponential.
"""

import numpy as np

from spklib._util import Array
from spklib._util.jit import compile_kernel
from spklib.models.block_kernels import (
    BLOCK_SIZE,
    accumulate_products,
    allocate_blocks,
    compute_exp2,
    multiply_block,
    round_up_to_tiles,
)

_FACTORS_PER_LOGARITHM = 64  # each is in [1, order], so their product does not overflow float64
_COUNT_EPSILON = 1e-10  # added to each count, so that an empty component stays finite


@compile_kernel
def make_blocks(features: Array, center: Array) -> Array:
    """Return zero-padded blocks of [1, x, x^2], where x is a float32 frame minus `center`."""
    n_features = len(center)
    blocks = allocate_blocks(len(features), 2 * n_features + 1)
    for block_index in range(len(blocks)):
        frames = features[block_index * BLOCK_SIZE : (block_index + 1) * BLOCK_SIZE]
        blocks[block_index, 0, : len(frames)] = 1
        for i in range(n_features):
            for t in range(len(frames)):
                x = frames[t, i] - center[i]
                blocks[block_index, 1 + i, t] = x
                blocks[block_index, 1 + n_features + i, t] = x * x
    return blocks


@compile_kernel
def drop_squares(blocks: Array, n_features: int) -> Array:
    """Return the tiles of `blocks` that hold [1, x]. Sums then omit the other terms."""
    return blocks[:, : round_up_to_tiles(1 + n_features)].copy()


def compute_sum_of_squares(blocks: Array, n_features: int) -> Array:
    """Return the sum of x^2 over all frames, shape (n_features,)."""
    return blocks[:, 1 + n_features : 1 + 2 * n_features].sum(axis=(0, 2)).astype(float)


@compile_kernel
def compute_log_density_coefficients(weights: Array, means: Array, variances: Array) -> Array:
    """Return one row per component, which maps [1, x, x^2] to log2(p_i b_i(x)) (Eq. 1)."""
    order, n_features = means.shape
    coefficients = np.zeros((order, round_up_to_tiles(2 * n_features + 1)), np.float32)
    for i in range(order):
        constant = np.log(weights[i])
        for j in range(n_features):
            mean = means[i, j]
            variance = variances[i, j]
            constant -= (np.log(2 * np.pi * variance) + mean**2 / variance) / 2  # Eq. 1
            coefficients[i, 1 + j] = mean / variance / np.log(2)
            coefficients[i, 1 + n_features + j] = -0.5 / variance / np.log(2)
        coefficients[i, 0] = constant / np.log(2)
    return coefficients


@compile_kernel
def _sum_components(
    log_densities: Array, frame_mask: Array, frame_max: Array, frame_sum: Array
) -> float:
    """Return a block's log-likelihood (Eq. 2 and 3), given log2(p_i b_i) in `log_densities`.

    Overwrites `log_densities` with p_i b_i and `frame_sum` with their sum, both relative to each
    frame's maximum. `frame_mask` is 1 for a frame and 0 for padding.
    """
    for t in range(BLOCK_SIZE):
        frame_max[t] = log_densities[0, t]
        frame_sum[t] = 0
    # With one row per step, this compiles to masked stores, which AMD processors run 10x slower.
    for i in range((len(log_densities) + 1) // 2):
        for t in range(BLOCK_SIZE):
            frame_max[t] = max(frame_max[t], log_densities[i, t], log_densities[-1 - i, t])
    for i in range(len(log_densities)):
        for t in range(BLOCK_SIZE):
            log_densities[i, t] = compute_exp2(log_densities[i, t] - frame_max[t])
            frame_sum[t] += log_densities[i, t]  # Eq. 2
    log_likelihood = 0.0
    for start in range(0, BLOCK_SIZE, _FACTORS_PER_LOGARITHM):
        product = 1.0
        for t in range(_FACTORS_PER_LOGARITHM):
            product *= float(frame_sum[start + t]) if frame_mask[start + t] else 1.0
            log_likelihood += frame_max[start + t]
        log_likelihood += np.log2(product)  # Eq. 3
    return log_likelihood * np.log(2)


@compile_kernel
def accumulate_statistics(
    blocks: Array, weights: Array, means: Array, variances: Array
) -> tuple[float, Array, Array, Array]:
    """Return the log-likelihood, and each component's soft count and means of x and x^2."""
    order, n_features = means.shape
    coefficients = compute_log_density_coefficients(weights, means, variances)
    responsibilities = np.empty((order + order % 2, BLOCK_SIZE), np.float32)
    frame_max = np.empty(BLOCK_SIZE, np.float32)
    frame_sum = np.empty(BLOCK_SIZE, np.float32)
    sums = np.zeros((len(responsibilities), coefficients.shape[1]))
    log_likelihood = 0.0
    for block_index in range(len(blocks)):
        multiply_block(coefficients, blocks[block_index], responsibilities)
        log_likelihood += _sum_components(
            responsibilities[:order], blocks[block_index, 0], frame_max, frame_sum
        )
        for t in range(BLOCK_SIZE):
            frame_sum[t] = np.float32(1) / frame_sum[t]
        for i in range(order):
            for t in range(BLOCK_SIZE):
                responsibilities[i, t] *= frame_sum[t]
        accumulate_products(responsibilities, blocks[block_index], sums)
    counts = np.empty(order)
    moments = np.empty((2, order, n_features))
    for i in range(order):
        counts[i] = sums[i, 0] + _COUNT_EPSILON
        for j in range(n_features):
            moments[0, i, j] = sums[i, 1 + j] / counts[i]
            moments[1, i, j] = sums[i, 1 + n_features + j] / counts[i]
    return log_likelihood, counts, moments[0], moments[1]


@compile_kernel
def compute_log_likelihoods(blocks: Array, coefficients: Array) -> Array:
    """Return the total log-likelihood under each mixture, given its log-density coefficients."""
    n_mixtures, order, _ = coefficients.shape
    log_densities = np.empty((order + order % 2, BLOCK_SIZE), np.float32)
    frame_max = np.empty(BLOCK_SIZE, np.float32)
    frame_sum = np.empty(BLOCK_SIZE, np.float32)
    out = np.zeros(n_mixtures)
    for block_index in range(len(blocks)):
        for i in range(n_mixtures):
            multiply_block(coefficients[i], blocks[block_index], log_densities)
            out[i] += _sum_components(
                log_densities[:order], blocks[block_index, 0], frame_max, frame_sum
            )
    return out


@compile_kernel
def compute_projected_log_likelihoods(
    blocks: Array, coefficients: Array, input_blocks: Array, projections: Array, n_features: int
) -> Array:
    """Return `compute_log_likelihoods` for mixtures that each have their own last features.

    Those are `projections[i]` times the first rows of `input_blocks`, and overwrite their rows of
    `blocks`. The terms of the other features are computed once, for all mixtures.
    """
    n_mixtures, n_projected, n_inputs = projections.shape
    projected = np.empty((n_projected + n_projected % 2, BLOCK_SIZE), np.float32)
    out = np.zeros(n_mixtures)
    for block_index in range(len(blocks)):
        block = blocks[block_index : block_index + 1]
        for i in range(n_mixtures):
            multiply_block(projections[i], input_blocks[block_index, :n_inputs], projected)
            for j in range(n_projected):
                row = 1 + n_features - n_projected + j
                for t in range(BLOCK_SIZE):
                    block[0, row, t] = projected[j, t]
                for t in range(BLOCK_SIZE):
                    block[0, n_features + row, t] = projected[j, t] * projected[j, t]
            out[i] += compute_log_likelihoods(block, coefficients[i : i + 1])[0]
    return out
