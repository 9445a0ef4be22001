"""Sums a speaker's frame embeddings, and quantises their normalised sum."""

from whovox.kernels.encoder.network import MAX_EMBEDDING_VALUE_Q10
from whovox.kernels.encoder.normalisation import (
    compute_inverse_norm_q28,
    compute_normalising_shift,
)
from whovox.kernels.fixed_point.arithmetic import is_in_range, shift_right_signed
from whovox.kernels.frame import Frame
from whovox.kernels.parameters import TEMPLATE_SIZE, BaseParameters, EnrolmentStats
from whovox.kernels.subset import Int8Buffer, Int32Buffer


def accumulate_encoder_enrolment(sums_q10: Int32Buffer, base: BaseParameters, frame: Frame) -> None:
    """Add the frame's embedding to `sums_q10`, which stay within +-2^30."""
    for index in range(base.vector_size):
        sums_q10[index] += frame.vector[index]


def prepare_encoder_enrolment(base: BaseParameters, frame: Frame) -> None:
    """Do nothing, because `frame.vector` is all that an encoder's enrolment needs of a frame."""
    return


def compute_encoder_template(
    base: BaseParameters, stats: EnrolmentStats, embedding_q8: Int8Buffer
) -> None:
    """Write the unit embedding without its uncertainty dimension, and then zeros."""
    shift = compute_normalising_shift(stats.sums_q10, base.vector_size)
    inverse_norm_q28 = compute_inverse_norm_q28(stats.sums_q10, base.vector_size, shift)
    for index in range(TEMPLATE_SIZE):
        value = (
            shift_right_signed(stats.sums_q10[index], shift) if index < base.vector_size - 1 else 0
        )
        embedding_q8[index] = max(-127, min((value * inverse_norm_q28 + (1 << 19)) >> 20, 127))


def is_encoder_enrolment_valid(stats: EnrolmentStats) -> bool:
    """Return whether `stats.frame_count` frame embeddings can sum to the statistics."""
    max_sum_q10 = (MAX_EMBEDDING_VALUE_Q10 + 1) * stats.frame_count
    for index in range(TEMPLATE_SIZE):
        if not is_in_range(stats.sums_q10[index], -max_sum_q10, max_sum_q10):
            return False
    return True
