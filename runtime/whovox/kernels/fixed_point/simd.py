"""Portable definitions of the operations that some processors do in one or two instructions.

A *pair* is two signed 16-bit values in one word. As a complex number, its low half is the real
part. `mac` is multiply-accumulate: the caller bounds the sum.
"""

from whovox.kernels.subset import int8, int16


def has_vector_unit() -> bool:
    """Return whether branch-free loops are vectorised. The C export redefines it by target."""
    return True


def extract_low(pair: int) -> int:
    """Return the low half of `pair`."""
    return int16(pair)


def extract_high(pair: int) -> int:
    """Return the high half of `pair`."""
    return pair >> 16


def pack_16x2(low: int, high: int) -> int:
    """Return the pair of `low` and `high`, which must each fit 16 bits."""
    return (high * 65536) | (low & 0xFFFF)


def pack_q15_16x2(low_q15: int, high_q15: int) -> int:
    """Return the pair of the integer parts of `low_q15` and `high_q15`, which must fit 16 bits."""
    return pack_16x2(low_q15 >> 15, high_q15 >> 15)


def halving_add_16x2(a: int, b: int) -> int:
    """Return (a + b) / 2 of two complex pairs, rounded down."""
    real = extract_low(a) + extract_low(b)
    return pack_16x2(real >> 1, (extract_high(a) + extract_high(b)) >> 1)


def halving_subtract_16x2(a: int, b: int) -> int:
    """Return (a - b) / 2 of two complex pairs, rounded down."""
    real = extract_low(a) - extract_low(b)
    return pack_16x2(real >> 1, (extract_high(a) - extract_high(b)) >> 1)


def halving_add_rotated_16x2(a: int, b: int) -> int:
    """Return (a + ib) / 2 of two complex pairs, rounded down."""
    real = extract_low(a) - extract_high(b)
    return pack_16x2(real >> 1, (extract_high(a) + extract_low(b)) >> 1)


def halving_subtract_rotated_16x2(a: int, b: int) -> int:
    """Return (a - ib) / 2 of two complex pairs, rounded down."""
    real = extract_low(a) + extract_high(b)
    return pack_16x2(real >> 1, (extract_high(a) - extract_low(b)) >> 1)


def mac_16x2(accumulator: int, a: int, b: int) -> int:
    """Return `accumulator` plus the dot product of the pairs `a` and `b`."""
    return accumulator + extract_low(a) * extract_low(b) + extract_high(a) * extract_high(b)


def mac_cross_16x2(accumulator: int, a: int, b: int) -> int:
    """Return `accumulator` plus the cross product of the pairs `a` and `b`."""
    return accumulator + extract_low(a) * extract_high(b) - extract_high(a) * extract_low(b)


def mac_split_real(accumulator: int, point: int, mirror: int, twiddle: int) -> int:
    """Return `accumulator` plus the real part of -i (point - conj mirror) conj twiddle."""
    return (
        accumulator
        + (extract_high(point) + extract_high(mirror)) * extract_low(twiddle)
        + (extract_low(mirror) - extract_low(point)) * extract_high(twiddle)
    )


def mac_split_imaginary(accumulator: int, point: int, mirror: int, twiddle: int) -> int:
    """Return `accumulator` plus the imaginary part of -i (point - conj mirror) conj twiddle."""
    return (
        accumulator
        + (extract_low(mirror) - extract_low(point)) * extract_low(twiddle)
        - (extract_high(point) + extract_high(mirror)) * extract_high(twiddle)
    )


def mac_8x4(accumulator: int, even_pair: int, odd_pair: int, word: int) -> int:
    """Return `accumulator` plus the dot product of four signed bytes and two pairs.

    Bytes 0 and 2 of `word` multiply `even_pair`, and bytes 1 and 3 multiply `odd_pair`.
    """
    accumulator += int8(word) * extract_low(even_pair) + int8(word >> 16) * extract_high(even_pair)
    return accumulator + (
        int8(word >> 8) * extract_low(odd_pair) + (word >> 24) * extract_high(odd_pair)
    )


def accumulate_squares_8x4(accumulator: int, even_pair: int, odd_pair: int, word: int) -> int:
    """Return `accumulator` plus the squares of four sums, which must each fit 16 bits.

    Each sum is a signed byte of `word` plus the half of a pair that `mac_8x4` matches it with.
    """
    sum_0 = extract_low(even_pair) + int8(word)
    sum_1 = extract_high(even_pair) + int8(word >> 16)
    sum_2 = extract_low(odd_pair) + int8(word >> 8)
    sum_3 = extract_high(odd_pair) + (word >> 24)
    return accumulator + sum_0 * sum_0 + sum_1 * sum_1 + sum_2 * sum_2 + sum_3 * sum_3


def compute_bit_length(value: int) -> int:
    """Return the number of bits that a non-negative `value` needs."""
    bit_count = 16 if value > 0xFFFF else 0
    bit_count += 8 if (value >> bit_count) > 0xFF else 0
    bit_count += 4 if (value >> bit_count) > 0xF else 0
    bit_count += 2 if (value >> bit_count) > 3 else 0
    return bit_count + min(value >> bit_count, 2)
