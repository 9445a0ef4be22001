"""The layout of a VQ base's `weights`, and the validation of its parameters.

The weights are the projection's rows, then the codebook, then the NAP directions. The codebook has
256 words for each group of four dimensions, and each NAP direction has 256 bytes.
"""

from whovox.kernels.fixed_point.arithmetic import is_in_range
from whovox.kernels.frontend.deltas import count_feature_pairs
from whovox.kernels.parameters import (
    CODEBOOK_SIZE,
    MAX_NAP_RANK,
    MAX_PROJECTION_SIZE,
    BaseParameters,
)


def get_codebook_offset(base: BaseParameters) -> int:
    """Return the index in `base.weights` of the codebook's first word."""
    return base.vector_size * base.vq_config.projection_word_count


def get_nap_offset(base: BaseParameters) -> int:
    """Return the index in `base.weights` of the first NAP direction's first word."""
    return get_codebook_offset(base) + CODEBOOK_SIZE * ((base.vector_size + 3) // 4)


def count_vq_weight_words(base: BaseParameters) -> int:
    """Return the number of words of `base.weights` that are in use."""
    return get_nap_offset(base) + base.vq_config.nap_rank * (CODEBOOK_SIZE // 4)


def is_vq_base_valid(base: BaseParameters) -> bool:
    """Return whether the projection stays inside the features, and no background count is 0."""
    config = base.vq_config
    if not (
        base.layer_count == 0
        and base.frame_stride == 1
        and base.frontend.delta_window > 0
        and is_in_range(base.vector_size, 1, MAX_PROJECTION_SIZE)
        and is_in_range(config.projection_word_count, 1, count_feature_pairs(base) // 2)
        and is_in_range(config.inverse_temperature_q16, 1, 65535)
        and is_in_range(config.relevance_factor, 1, 4096)
        and is_in_range(config.nap_rank, 0, MAX_NAP_RANK)
        and is_in_range(config.kl_weight_q8, 0, 256)
    ):
        return False
    tables = base.vq_tables
    max_offset = count_feature_pairs(base) - 2 * config.projection_word_count
    for index in range(CODEBOOK_SIZE):  # One loop for both tables takes less flash than two.
        if tables.background_q16[index] == 0:
            return False
        if index < base.vector_size and not is_in_range(tables.input_offsets[index], 0, max_offset):
            return False
    return True
