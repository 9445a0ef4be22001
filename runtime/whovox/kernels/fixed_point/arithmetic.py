"""Logarithm, division, square root and range checks on 32-bit integers."""

from whovox.kernels.fixed_point.simd import compute_bit_length


def log2_q8(value: int) -> int:
    """Return 256 log2(value), within 0.8, for a `value` of at least 1.

    For the mantissa 1 + f, log2(1 + f) = f + f (1 - f) (0.4229 - 0.1592 f) within 0.0008. With f
    in Q15, no product exceeds 2^28.
    """
    bit_count = compute_bit_length(value)
    fraction_q15 = ((value << (31 - bit_count)) >> 15) & 0x7FFF
    parabola_q15 = (fraction_q15 * (32768 - fraction_q15)) >> 15
    slope_q15 = 13858 - ((fraction_q15 * 5217) >> 15)
    return 256 * (bit_count - 1) + ((fraction_q15 + ((parabola_q15 * slope_q15) >> 15) + 64) >> 7)


def divide_q7(dividend: int, divisor: int) -> int:
    """Return 128 dividend / divisor, truncated, for 0 < divisor <= 2^24 and a result that fits."""
    magnitude = abs(dividend)
    quotient = magnitude // divisor
    quotient_q7 = quotient * 128 + (magnitude - quotient * divisor) * 128 // divisor
    return -quotient_q7 if dividend < 0 else quotient_q7


def compute_square_root(value: int) -> int:
    """Return the square root, rounded down, of a `value` below 2^30. It is found bit by bit."""
    root = 0
    for bit_index in range(14, -1, -1):
        candidate = root | (1 << bit_index)
        root = candidate if candidate * candidate <= value else root
    return root


def shift_right_signed(value: int, shift: int) -> int:
    """Return value / 2^shift, rounded down, for a `shift` of either sign."""
    return value >> shift if shift > 0 else value * (1 << -shift)


def is_in_range(value: int, minimum: int, maximum: int) -> bool:
    """Return whether minimum <= value <= maximum."""
    return value >= minimum and value <= maximum
