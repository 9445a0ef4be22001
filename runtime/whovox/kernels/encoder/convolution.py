"""The inner loops of a layer: int8 weights, 16-bit activations and 32-bit accumulators.

An input is within +-2^14, so 992 products of at most 2^21 sum to less than 2^31.
"""

from whovox.kernels.fixed_point.simd import extract_high, extract_low, mac_8x4, pack_16x2
from whovox.kernels.subset import Int32Buffer, int8


def multiply_four_rows(
    rows: Int32Buffer, window: Int32Buffer, word_count: int, sums: Int32Buffer
) -> None:
    """Write the dot products of `window` with four `rows`, which share each load of it."""
    row_1 = rows[word_count:]
    row_2 = row_1[word_count:]
    row_3 = row_2[word_count:]
    sum_0 = 0
    sum_1 = 0
    sum_2 = 0
    sum_3 = 0
    for index in range(word_count):
        even_pair = window[2 * index]
        odd_pair = window[2 * index + 1]
        sum_0 = mac_8x4(sum_0, even_pair, odd_pair, rows[index])
        sum_1 = mac_8x4(sum_1, even_pair, odd_pair, row_1[index])
        sum_2 = mac_8x4(sum_2, even_pair, odd_pair, row_2[index])
        sum_3 = mac_8x4(sum_3, even_pair, odd_pair, row_3[index])
    sums[0] = sum_0
    sums[1] = sum_1
    sums[2] = sum_2
    sums[3] = sum_3


def multiply_matrix(
    rows: Int32Buffer, row_count: int, window: Int32Buffer, word_count: int, sums: Int32Buffer
) -> None:
    """Write the dot product of `window` with each of `row_count` rows, a multiple of four."""
    for row in range(0, row_count, 4):
        multiply_four_rows(rows[row * word_count :], window, word_count, sums[row:])


def filter_depthwise(
    words: Int32Buffer,
    channel_count: int,
    history: Int32Buffer,
    step_count: int,
    row_pairs: int,
    sums: Int32Buffer,
) -> None:
    """Write each channel's dot product with its own `step_count` inputs, `row_pairs` apart."""
    for group in range(channel_count >> 2):
        sum_0 = 0
        sum_1 = 0
        sum_2 = 0
        sum_3 = 0
        for step in range(step_count):
            word = words[group * step_count + step]
            first_pair = history[step * row_pairs + 2 * group]
            second_pair = history[step * row_pairs + 2 * group + 1]
            sum_0 += int8(word) * extract_low(first_pair)
            sum_1 += int8(word >> 8) * extract_high(first_pair)
            sum_2 += int8(word >> 16) * extract_low(second_pair)
            sum_3 += (word >> 24) * extract_high(second_pair)
        sums[4 * group] = sum_0
        sums[4 * group + 1] = sum_1
        sums[4 * group + 2] = sum_2
        sums[4 * group + 3] = sum_3


def requantise(
    sums: Int32Buffer, count: int, scale_pairs: Int32Buffer, input_shift: int, output_shift: int
) -> None:
    """Replace each sum by (sum / 2^input_shift + 4 bias) * multiplier / 2^output_shift, rounded.

    The multiplier's operand is saturated to +-2^15, so the product is within +-2^30.
    """
    input_rounding = (1 << input_shift) >> 1
    output_rounding = (1 << output_shift) >> 1
    for index in range(count):
        operand = ((sums[index] + input_rounding) >> input_shift) + 4 * extract_high(
            scale_pairs[index]
        )
        product = max(-32767, min(operand, 32767)) * extract_low(scale_pairs[index])
        sums[index] = (product + output_rounding) >> output_shift


def add_residual(values: Int32Buffer, count: int, pairs: Int32Buffer) -> None:
    """Add `count` activations, which are packed in `pairs`, to `values`."""
    for index in range(count >> 1):
        values[2 * index] += extract_low(pairs[index])
        values[2 * index + 1] += extract_high(pairs[index])


def pack_activations(
    values: Int32Buffer, count: int, minimum: int, maximum: int, pairs: Int32Buffer
) -> None:
    """Clamp `count` values to a range that fits 16 bits, and pack them into `pairs`."""
    for index in range(count >> 1):
        low = max(minimum, min(values[2 * index], maximum))
        pairs[index] = pack_16x2(low, max(minimum, min(values[2 * index + 1], maximum)))


def copy_words(source: Int32Buffer, count: int, destination: Int32Buffer) -> None:
    """Copy `count` words in ascending order, so `destination` may overlap the start of `source`."""
    for index in range(count):
        destination[index] = source[index]
