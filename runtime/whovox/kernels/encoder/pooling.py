"""Mean pooling of frame embeddings."""

from whovox.kernels.encoder.layout import count_workspace_pairs
from whovox.kernels.encoder.state import EncoderState
from whovox.kernels.frame import Frame
from whovox.kernels.parameters import MAX_EMBEDDING_SIZE, BaseParameters

MAX_POOLED_FRAMES = 1 << 20  # It keeps an utterance's sums within +-2^30.


def scale_encoder_statistics(encoder: EncoderState, base: BaseParameters, factor_q8: int) -> None:
    """Multiply a stream's statistics by `factor_q8`. Its decaying sums stay within +-2^19."""
    encoder.statistics.weight = (encoder.statistics.weight * factor_q8) >> 8
    sums_q10 = encoder.statistics.embedding_sum_q10
    for index in range(base.vector_size):
        sums_q10[index] = (sums_q10[index] * factor_q8 + 128) >> 8


def reset_encoder_statistics(encoder: EncoderState, base: BaseParameters) -> None:
    """Clear the statistics, the recent periods and the layers' past inputs."""
    encoder.statistics.weight = 0
    encoder.period_count = 0
    encoder.input_phase = 0
    encoder.has_output = 0
    for index in range(MAX_EMBEDDING_SIZE):
        encoder.statistics.embedding_sum_q10[index] = 0
    for index in range(count_workspace_pairs(base)):
        encoder.workspace[index] = 0


def accumulate_encoder_statistics(
    encoder: EncoderState, base: BaseParameters, frame: Frame
) -> None:
    """Add `frame` with weight 1. The statistics are halved when they are full, after hours."""
    statistics = encoder.statistics
    if statistics.weight == MAX_POOLED_FRAMES:
        statistics.weight >>= 1
        for index in range(base.vector_size):
            statistics.embedding_sum_q10[index] >>= 1
    statistics.weight += 1
    for index in range(base.vector_size):
        statistics.embedding_sum_q10[index] += frame.vector[index]


def get_encoder_weight(encoder: EncoderState) -> int:
    """Return the sum of the weights of the pooled frames."""
    return encoder.statistics.weight
