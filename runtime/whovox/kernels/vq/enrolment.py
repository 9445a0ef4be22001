"""Accumulates a speaker's soft codeword counts, and adapts an LLR table to them."""

from whovox.kernels.fixed_point.arithmetic import is_in_range, log2_q8
from whovox.kernels.frame import Frame
from whovox.kernels.parameters import CODEBOOK_SIZE, BaseParameters, EnrolmentStats
from whovox.kernels.subset import Int8Buffer, Int32Buffer, int8
from whovox.kernels.vq.layout import get_nap_offset
from whovox.kernels.vq.scoring import compute_llr_q4
from whovox.kernels.vq.search import search_exhaustively

MAX_COUNT_PER_FRAME_Q10 = 1152  # 1, plus the rounding errors of 256 soft counts


def accumulate_vq_enrolment(counts_q10: Int32Buffer, base: BaseParameters, frame: Frame) -> None:
    """Distribute one frame over `counts_q10`, by a softmax of the negative squared distances.

    Soft counts let a few seconds of speech fill 256 bins smoothly. An excess distance is saturated
    below 2^15, and the inverse temperature is below 2^16. A weight is at most 2^12, which the
    nearest codeword has exactly. With rounding, an enrolment's counts sum to less than 1.21e9.
    """
    distances = frame.features_q8
    weights_q12 = frame.features_q8
    min_distance = distances[frame.codeword]
    weight_sum_q12 = 0
    for codeword in range(CODEBOOK_SIZE):
        excess_distance = min(distances[codeword] - min_distance, 32767)
        exponent_q4 = (excess_distance * base.vq_config.inverse_temperature_q16) >> 16
        weights_q12[codeword] = (4096 - 128 * (exponent_q4 & 15)) >> min(exponent_q4 >> 4, 13)
        weight_sum_q12 += weights_q12[codeword]
    normaliser_q16 = (1 << 28) // weight_sum_q12
    for codeword in range(CODEBOOK_SIZE):
        counts_q10[codeword] += (weights_q12[codeword] * normaliser_q16 + (1 << 17)) >> 18


def prepare_vq_enrolment(base: BaseParameters, frame: Frame) -> None:
    """Write each codeword's distance from `frame.vector`, for `accumulate_vq_enrolment`."""
    distances = frame.features_q8
    search_exhaustively(base, frame.vector, distances)


def read_int8(words: Int32Buffer, index: int) -> int:
    """Return the signed byte at `index` in little-endian `words`."""
    return int8(words[index >> 2] >> (8 * (index & 3)))


def apply_nap(base: BaseParameters, llr_table_q4: Int8Buffer) -> None:
    """Apply nuisance attribute projection, which removes the effects of rooms and microphones.

    For each direction in order, table -= gain * (direction . table) * direction. The dot product is
    at most 2^22, so the coefficient is within +-2^20.
    """
    for index in range(base.vq_config.nap_rank):
        direction = base.weights[get_nap_offset(base) + index * (CODEBOOK_SIZE // 4) :]
        dot_product_q4 = 64
        for codeword in range(CODEBOOK_SIZE):
            dot_product_q4 += read_int8(direction, codeword) * llr_table_q4[codeword]
        coefficient_q16 = ((dot_product_q4 >> 7) * base.vq_tables.nap_gains_q29[index]) >> 10
        for codeword in range(CODEBOOK_SIZE):
            nuisance_q4 = (coefficient_q16 * read_int8(direction, codeword) + 2048) >> 12
            llr_table_q4[codeword] = max(-127, min(llr_table_q4[codeword] - nuisance_q4, 127))


def compute_vq_template(
    base: BaseParameters, stats: EnrolmentStats, llr_table_q4: Int8Buffer
) -> None:
    """Write log2(P / B), followed by NAP, where B is the background model.

    P = (count + relevance_factor * B) / (frame_count + relevance_factor) is the maximum a
    posteriori (MAP) estimate, so an unseen codeword counts against a speaker only as far as the
    length of the enrolment supports.
    """
    relevance_factor = base.vq_config.relevance_factor
    total_q10 = relevance_factor << 10
    for codeword in range(CODEBOOK_SIZE):
        total_q10 += stats.sums_q10[codeword]
    log_total_q8 = log2_q8(total_q10)
    for codeword in range(CODEBOOK_SIZE):
        prior_count_q10 = (relevance_factor * base.vq_tables.background_q16[codeword]) >> 6
        count_q10 = max(stats.sums_q10[codeword] + prior_count_q10, 1)
        llr_table_q4[codeword] = compute_llr_q4(base, codeword, count_q10, log_total_q8)
    apply_nap(base, llr_table_q4)


def is_vq_enrolment_valid(stats: EnrolmentStats) -> bool:
    """Return whether `stats.frame_count` frames can produce the counts."""
    remaining_q10 = MAX_COUNT_PER_FRAME_Q10 * stats.frame_count
    for codeword in range(CODEBOOK_SIZE):
        if not is_in_range(stats.sums_q10[codeword], 0, remaining_q10):
            return False
        remaining_q10 -= stats.sums_q10[codeword]
    return True
