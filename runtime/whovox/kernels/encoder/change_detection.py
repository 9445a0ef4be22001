"""Speaker change detection on the embedding sums of a stream's recent decision periods."""

from whovox.kernels.encoder.layout import count_embedding_pairs
from whovox.kernels.encoder.state import PERIOD_HISTORY_SIZE, EncoderState
from whovox.kernels.fixed_point.simd import extract_high, extract_low, pack_16x2
from whovox.kernels.frame import STREAM_FRAME_WEIGHT, Frame
from whovox.kernels.parameters import BaseParameters, get_frame_period
from whovox.kernels.subset import Int8Buffer, Int32Buffer

# A frame is expected to reach this fraction of the mean projection onto the speaker's embedding.
ENCODER_CUSUM_REFERENCE_Q8 = 190
ENCODER_CUSUM_THRESHOLD = 4800  # samples, times the mean projection


def append_encoder_frame(
    encoder: EncoderState, base: BaseParameters, frame: Frame, starts_period: bool
) -> None:
    """Add `frame` to the statistics and to the current period, which has at most 20 frames."""
    if starts_period:
        encoder.newest_slot = (encoder.newest_slot + 1) & (PERIOD_HISTORY_SIZE - 1)
        encoder.period_count = min(encoder.period_count + 1, PERIOD_HISTORY_SIZE)
        encoder.period_frame_counts[encoder.newest_slot] = 0
    period_sum_q10 = encoder.workspace[encoder.newest_slot * count_embedding_pairs(base) :]
    for index in range(count_embedding_pairs(base)):
        previous_pair = 0 if starts_period else period_sum_q10[index]
        low_q10 = extract_low(previous_pair) + frame.vector[2 * index]
        high_q10 = extract_high(previous_pair) + frame.vector[2 * index + 1]
        period_sum_q10[index] = pack_16x2(low_q10, high_q10)
    for index in range(base.vector_size):
        encoder.statistics.embedding_sum_q10[index] += frame.vector[index]
    encoder.period_frame_counts[encoder.newest_slot] += 1
    encoder.statistics.weight += STREAM_FRAME_WEIGHT


def read_int16(pairs: Int32Buffer, index: int) -> int:
    """Return the 16-bit value at `index` in `pairs`."""
    return extract_low(pairs[index >> 1] >> (16 * (index & 1)))


def get_period_slot(encoder: EncoderState, age: int) -> int:
    """Return the ring buffer slot of the period that is `age` periods older than the current."""
    return (encoder.newest_slot + PERIOD_HISTORY_SIZE - age) & (PERIOD_HISTORY_SIZE - 1)


def detect_encoder_change(
    encoder: EncoderState, base: BaseParameters, embedding_q8: Int8Buffer
) -> int:
    """Return the number of periods since a change away from a speaker, or 0 if there is none.

    Runs Page's CUSUM test backwards over the periods, on their projections onto the speaker's
    `embedding_q8`. A frame embedding's values are at most 2^10, and a template's at most
    2^7. So a period's projection is below 20 * 192 * 2^17 < 2^29, as is that of the statistics
    after their shift. The mean projection is below 2^17.
    """
    statistics = encoder.statistics
    total_projection_q14 = 0
    for index in range(base.vector_size - 1):
        total_projection_q14 += (statistics.embedding_sum_q10[index] >> 4) * embedding_q8[index]
    frame_count_q4 = max(statistics.weight, STREAM_FRAME_WEIGHT) >> 3
    mean_projection_q10 = max(total_projection_q14, 0) // frame_count_q4
    max_cusum_q10 = mean_projection_q10 * ENCODER_CUSUM_THRESHOLD // get_frame_period(base)
    cusum_q10 = 0
    period_count = 0
    for age in range(encoder.period_count - 1):
        slot = get_period_slot(encoder, age)
        period_sum_q10 = encoder.workspace[slot * count_embedding_pairs(base) :]
        projection_q18 = 0
        for index in range(base.vector_size - 1):
            projection_q18 += read_int16(period_sum_q10, index) * embedding_q8[index]
        typical_q10 = encoder.period_frame_counts[slot] * mean_projection_q10
        cusum_q10 += ((typical_q10 * ENCODER_CUSUM_REFERENCE_Q8) >> 8) - (projection_q18 >> 8)
        if cusum_q10 > max_cusum_q10:
            max_cusum_q10 = cusum_q10
            period_count = age + 1
    return period_count


def restart_encoder_at_change(
    encoder: EncoderState, base: BaseParameters, embedding_q8: Int8Buffer
) -> int:
    """Keep only the frames since a speaker change, and return their number, or 0 without one."""
    period_count = detect_encoder_change(encoder, base, embedding_q8)
    if period_count == 0:
        return 0
    sums_q10 = encoder.statistics.embedding_sum_q10
    frame_count = 0
    for age in range(period_count):
        slot = get_period_slot(encoder, age)
        frame_count += encoder.period_frame_counts[slot]
        period_sum_q10 = encoder.workspace[slot * count_embedding_pairs(base) :]
        for index in range(base.vector_size):
            previous_q10 = sums_q10[index] if age > 0 else 0
            sums_q10[index] = previous_q10 + read_int16(period_sum_q10, index)
    encoder.period_count = period_count
    encoder.statistics.weight = STREAM_FRAME_WEIGHT * frame_count
    return frame_count
