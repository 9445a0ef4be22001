"""L2 normalisation of a sum of embeddings, in block floating point."""

from whovox.kernels.fixed_point.arithmetic import compute_square_root, shift_right_signed
from whovox.kernels.fixed_point.simd import compute_bit_length
from whovox.kernels.subset import Int32Buffer


def compute_normalising_shift(sums: Int32Buffer, count: int) -> int:
    """Return the right shift that brings the largest of `count` sums between 2^10 and 2^11."""
    magnitude_mask = 0
    for index in range(count):
        magnitude_mask |= abs(sums[index])
    return compute_bit_length(magnitude_mask) - 11


def compute_inverse_norm_q28(sums: Int32Buffer, count: int, shift: int) -> int:
    """Return 1 / the norm of up to 192 shifted `sums`, whose squares sum to below 2^30."""
    square_sum = 0
    for index in range(count):
        value = shift_right_signed(sums[index], shift)
        square_sum += value * value
    return (1 << 28) // max(compute_square_root(square_sum), 1024)


def normalise_embedding(sums: Int32Buffer, count: int, embedding_q11: Int32Buffer) -> None:
    """Write `sums` scaled to norm 1, or zeros. No value exceeds the norm, so none overflows."""
    shift = compute_normalising_shift(sums, count)
    inverse_norm_q28 = compute_inverse_norm_q28(sums, count, shift)
    for index in range(count):
        value = shift_right_signed(sums[index], shift)
        embedding_q11[index] = (value * inverse_norm_q28 + (1 << 16)) >> 17
