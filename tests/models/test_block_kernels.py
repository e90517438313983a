import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from spklib.models.block_kernels import (
    BLOCK_SIZE,
    accumulate_products,
    allocate_blocks,
    compute_exp2,
    multiply_block,
    pad_to_tiles,
)


def test_compute_exp2_has_float32_precision_and_clips_input():
    x = np.linspace(-60, 60, 2001, dtype=np.float32)
    assert_allclose([compute_exp2(value) for value in x], np.exp2(x.astype(float)), rtol=4e-7)
    assert compute_exp2(np.float32(-1e9)) == 2.0**-60


@given(st.integers(1, 9), st.integers(1, 17))
def test_multiply_block_and_accumulate_products_match_matmul(m, n):
    rng = np.random.default_rng(m * n)
    weights = rng.normal(size=(m, n))
    block = allocate_blocks(1, n)[0]
    block[:n] = rng.normal(size=(n, BLOCK_SIZE))
    out = np.full((m + m % 2, BLOCK_SIZE), np.nan, np.float32)
    multiply_block(pad_to_tiles(weights), block, out)
    assert_allclose(out[:m], weights @ block[:n], atol=1e-5)
    sums = np.ones((len(out), len(block)))
    accumulate_products(out, block, sums)
    assert_allclose(sums, 1 + out.astype(float) @ block.T, atol=1e-2)
