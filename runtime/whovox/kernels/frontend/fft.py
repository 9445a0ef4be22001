"""The power spectrum of a frame: pre-emphasis, Hamming window and 512-point real FFT.

The 512 real samples pass through a 256-point complex FFT as 16-bit pairs. The FFT is radix 4 with
constant geometry: each pass reads four contiguous quarters and writes outputs 4j to 4j + 3, which
compilers vectorise. It uses block floating point: each frame is first scaled up to fill 16 bits,
so the precision does not depend on the level.
"""

import numpy as np

from whovox.kernels.fixed_point.simd import (
    compute_bit_length,
    extract_high,
    extract_low,
    halving_add_16x2,
    halving_add_rotated_16x2,
    halving_subtract_16x2,
    halving_subtract_rotated_16x2,
    mac_16x2,
    mac_cross_16x2,
    mac_split_imaginary,
    mac_split_real,
    pack_16x2,
    pack_q15_16x2,
)
from whovox.kernels.parameters import FFT_BIN_COUNT, FRAME_LENGTH
from whovox.kernels.subset import Int16Buffer, Int32Buffer, UInt8Buffer, make_table

WINDOW_PEAK = 23000  # It is below 2^15 / sqrt(2), so that the modulus of a pair fits 16 bits.


def _make_twiddles(cycles: np.ndarray, scale: int) -> Int32Buffer:
    """Return a table of scale * exp(2 pi i cycles) as pairs."""
    points = np.round(scale * np.exp(2j * np.pi * cycles))
    return make_table(Int32Buffer, points.imag * 65536 + points.real % 65536)


_digit_reversal = np.arange(256).reshape(4, 4, 4, 4).T.ravel()  # in base 4
_twiddle_blocks = np.append(np.arange(64), np.arange(16) % 4).reshape(5, 1, 16)
_split_bins = _digit_reversal[np.r_[64:160, 16:40, 4:10, 1:3]]

# The rising half of the Hamming window.
HALF_WINDOW = make_table(Int16Buffer, WINDOW_PEAK * np.hamming(FRAME_LENGTH)[: FRAME_LENGTH // 2])
# Five blocks of three rows of 16. Pass 4 uses blocks 0 to 3, pass 3 block 0, and pass 2 block 4.
TWIDDLES_Q15 = _make_twiddles(_digit_reversal[_twiddle_blocks] * [[1], [2], [3]] / 1024, 32767)
# The twiddle factors of `split_real_spectrum`, in the order of their use.
SPLIT_TWIDDLES_Q14 = _make_twiddles(_split_bins / 512, 16384)
# The index in the output of the power of each bin from 1 to 255.
BIN_PERMUTATION = make_table(
    UInt8Buffer, np.append(0, np.unique([_split_bins, 256 - _split_bins], return_index=True)[1])
)


def compute_block_exponent(samples: Int16Buffer) -> int:
    """Return the magnitude bits, at most 16, of the first differences of 401 `samples`."""
    magnitude_mask = 0
    for index in range(FRAME_LENGTH):
        difference = samples[index + 1] - samples[index]
        magnitude_mask |= difference ^ (difference >> 31)
    return compute_bit_length(magnitude_mask)


def apply_window(samples: Int16Buffer, points: Int32Buffer) -> int:
    """Window the first differences of 401 `samples` into 256 pairs, and return their gain in bits.

    The difference is the pre-emphasis, and removes any DC offset. It is below 2^16, so its product
    with the window is at most 1.51e9, and each half of a pair is at most WINDOW_PEAK.
    """
    exponent = compute_block_exponent(samples)
    for index in range(FRAME_LENGTH // 4):
        outer_weight = HALF_WINDOW[2 * index]
        inner_weight = HALF_WINDOW[2 * index + 1]
        even = (samples[2 * index + 1] - samples[2 * index]) * outer_weight
        odd = (samples[2 * index + 2] - samples[2 * index + 1]) * inner_weight
        points[index] = pack_16x2(even >> exponent, odd >> exponent)
        mirror_index = FRAME_LENGTH // 2 - 1 - index
        even = (samples[2 * mirror_index + 1] - samples[2 * mirror_index]) * inner_weight
        odd = (samples[2 * mirror_index + 2] - samples[2 * mirror_index + 1]) * outer_weight
        points[mirror_index] = pack_16x2(even >> exponent, odd >> exponent)
    for index in range(FRAME_LENGTH // 2, FFT_BIN_COUNT):
        points[index] = 0
    return 16 - exponent


def run_first_pass(inputs: Int32Buffer, outputs: Int32Buffer) -> None:
    """Compute 64 radix-4 butterflies without twiddle factors, scaled by 1/2.

    Points half a transform apart have window weights that sum to at most 1, so their sum needs no
    halving. Adding whole words carries at most 1 into the high half, which is a rounding error.
    """
    for index in range(64):
        even_sum = inputs[index] + inputs[index + 128]
        even_difference = inputs[index] - inputs[index + 128]
        odd_sum = inputs[index + 64] + inputs[index + 192]
        odd_difference = inputs[index + 64] - inputs[index + 192]
        outputs[4 * index] = halving_add_16x2(even_sum, odd_sum)
        outputs[4 * index + 1] = halving_subtract_rotated_16x2(even_difference, odd_difference)
        outputs[4 * index + 2] = halving_subtract_16x2(even_sum, odd_sum)
        outputs[4 * index + 3] = halving_add_rotated_16x2(even_difference, odd_difference)


def apply_twiddle(point: int, twiddle_q15: int) -> int:
    """Return `point` times the conjugate of `twiddle_q15`, rounded. Both moduli are below 2^15."""
    real_q15 = mac_16x2(16384, twiddle_q15, point)
    return pack_q15_16x2(real_q15, mac_cross_16x2(16384, twiddle_q15, point))


def run_butterflies(inputs: Int32Buffer, twiddles_q15: Int32Buffer, outputs: Int32Buffer) -> None:
    """Compute 16 radix-4 butterflies, scaled by 1/4 so that no modulus grows."""
    for index in range(16):
        point_0 = inputs[index]
        point_1 = apply_twiddle(inputs[index + 64], twiddles_q15[index])
        point_2 = apply_twiddle(inputs[index + 128], twiddles_q15[index + 16])
        point_3 = apply_twiddle(inputs[index + 192], twiddles_q15[index + 32])
        even_sum = halving_add_16x2(point_0, point_2)
        even_difference = halving_subtract_16x2(point_0, point_2)
        odd_sum = halving_add_16x2(point_1, point_3)
        odd_difference = halving_subtract_16x2(point_1, point_3)
        outputs[4 * index] = halving_add_16x2(even_sum, odd_sum)
        outputs[4 * index + 1] = halving_subtract_rotated_16x2(even_difference, odd_difference)
        outputs[4 * index + 2] = halving_subtract_16x2(even_sum, odd_sum)
        outputs[4 * index + 3] = halving_add_rotated_16x2(even_difference, odd_difference)


def run_twiddled_pass(
    inputs: Int32Buffer, twiddles_q15: Int32Buffer, stride: int, outputs: Int32Buffer
) -> None:
    """Compute 64 butterflies in four blocks, whose twiddle factors are `stride` words apart."""
    for block in range(4):
        run_butterflies(inputs[16 * block :], twiddles_q15[stride * block :], outputs[64 * block :])


def split_real_spectrum(
    points: Int32Buffer, count: int, twiddles_q14: Int32Buffer, power: Int32Buffer
) -> None:
    """Compute the real FFT's `power` from `count` complex `points` whose bins mirror each other.

    2 X[k] = E + W O and 2 X[256 - k] = conj(E - W O), with E = Z[k] + conj Z[256 - k] and
    O = -i (Z[k] - conj Z[256 - k]). The window sums to 216 WINDOW_PEAK and the FFT divides by 128,
    so |O| < 55,000, |X| < 39,000 and a power is below 1.53e9. By Parseval's theorem, the sum of
    all powers is below 1.33e9.
    """
    for index in range((count + 1) >> 1):
        point = points[index]
        mirror = points[count - 1 - index]
        even_real = extract_low(point) + extract_low(mirror)
        even_imaginary = extract_high(point) - extract_high(mirror)
        odd_real = mac_split_real(16384, point, mirror, twiddles_q14[index]) >> 14
        odd_imaginary = mac_split_imaginary(16384, point, mirror, twiddles_q14[index]) >> 14
        real = (even_real - odd_real + 1) >> 1
        imaginary = (even_imaginary - odd_imaginary + 1) >> 1
        power[index + 128] = real * real + imaginary * imaginary
        real = (even_real + odd_real) >> 1
        imaginary = (even_imaginary + odd_imaginary) >> 1
        power[index] = real * real + imaginary * imaginary


def compute_power_spectrum(samples: Int16Buffer, scratch: Int32Buffer, power: Int32Buffer) -> int:
    """Fill `power` in the order of BIN_PERMUTATION, and return the frame's gain in bits.

    Bin k is |DFT(difference * Hamming)[k] * 2^gain * WINDOW_PEAK / 2^23|^2. `samples` has 401
    values, and `scratch` and `power` have 256 each.
    """
    gain_bits = apply_window(samples, scratch)
    run_first_pass(scratch, power)
    run_twiddled_pass(power, TWIDDLES_Q15[192:], 0, scratch)
    run_twiddled_pass(scratch, TWIDDLES_Q15, 0, power)
    run_twiddled_pass(power, TWIDDLES_Q15, 48, scratch)
    # In digit-reversed order, bins k and 256 - k mirror each other between 4^n and 4^(n + 1).
    for digit in range(4):
        start = 64 >> (2 * digit)
        offset = 128 - 2 * start
        split_real_spectrum(scratch[start:], 3 * start, SPLIT_TWIDDLES_Q14[offset:], power[offset:])
    return gain_bits
