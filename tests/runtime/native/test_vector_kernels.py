"""The host's vector kernels, against NumPy."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from whovox.kernels.encoder.convolution import multiply_four_rows
from whovox.kernels.encoder.layout import MAX_WINDOW_SIZE
from whovox.native.jit import compile_function
from whovox_trainer.features.projection import pack_int8_rows


@compile_function
def run_multiply_four_rows(rows, window, sums):
    multiply_four_rows(rows, window, len(window) // 2, sums)


@given(st.integers(1, MAX_WINDOW_SIZE // 4), st.integers(0, 2**32), st.booleans())
@example(MAX_WINDOW_SIZE // 4, 0, True)
def test_multiply_four_rows_gives_exact_dot_products(word_count, seed, is_full_scale):
    rng, size = np.random.default_rng(seed), 4 * word_count
    rows, window = rng.integers(-128, 128, (4, size)), rng.integers(-(2**14), 2**14, size)
    if is_full_scale:
        rows[:2], window[:] = [[-128], [127]], -(2**14)
    sums = np.zeros(4, np.int32)
    run_multiply_four_rows(
        pack_int8_rows(rows).ravel(), window.astype(np.int16).view(np.int32), sums
    )
    assert sums.tolist() == (rows @ window).tolist()
