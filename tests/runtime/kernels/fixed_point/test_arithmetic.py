"""The integer logarithm, division and square root against their definitions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whovox.kernels.fixed_point.arithmetic import compute_square_root, divide_q7, log2_q8
from whovox.native.jit import compile_function


@compile_function
def compute_logarithms_q8(values, results_q8):
    for index in range(len(values)):
        results_q8[index] = log2_q8(values[index])


def test_log2_q8_error_is_below_0_8():
    values = np.unique(np.geomspace(1, 2**31 - 1, 200_000).astype(np.int32))
    actual_q8 = np.empty_like(values)
    compute_logarithms_q8(values, actual_q8)
    assert np.abs(actual_q8 - 256 * np.log2(values)).max() < 0.8


@given(st.integers(-(2**31) + 1, 2**31 - 1), st.integers(256, 2**24))
def test_divide_q7_truncates_towards_zero(dividend, divisor):
    assert divide_q7(dividend, divisor) == np.sign(dividend) * (128 * abs(dividend) // divisor)


@given(st.integers(0, 2**30 - 1))
def test_compute_square_root_rounds_down(value):
    root = compute_square_root(value)
    assert root**2 <= value < (root + 1) ** 2
