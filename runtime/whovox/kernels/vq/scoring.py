"""Raw scores of a codeword histogram: the mean log-likelihood ratio (LLR), less a KL penalty."""

from collections.abc import Sequence

from whovox.kernels.fixed_point.arithmetic import divide_q7, log2_q8
from whovox.kernels.frontend.bandwidth import (
    PROBE_170_HZ,
    BandwidthState,
    is_band_missing,
    is_low_pass_filtered,
    is_narrowband,
)
from whovox.kernels.parameters import CODEBOOK_SIZE, BaseParameters, SpeakerTemplate
from whovox.kernels.subset import Int8Buffer, Int32Buffer, UInt16Buffer
from whovox.kernels.vq.pooling import get_vq_weight
from whovox.kernels.vq.state import VqState


def compute_mean_llr_q11(llr_table_q4: Int8Buffer, histogram: UInt16Buffer, weight: int) -> int:
    """Return the mean of `llr_table_q4` under a `histogram` that sums to `weight`.

    The dot product is at most 256 * 65535 * 128 < 2^31.
    """
    dot_product_q4 = 0
    for codeword in range(CODEBOOK_SIZE):
        dot_product_q4 += histogram[codeword] * llr_table_q4[codeword]
    return divide_q7(dot_product_q4, weight)


def compute_llr_q4(base: BaseParameters, codeword: int, count: int, log_total_q8: int) -> int:
    """Return log2 of a codeword's relative frequency over its background probability.

    `count` is at least 1, and `log_total_q8` is log2 of the sum of all counts. The result is
    saturated to +-127.
    """
    log_background_q8 = log2_q8(base.vq_tables.background_q16[codeword]) - 16 * 256
    llr_q8 = log2_q8(count) - log_total_q8 - log_background_q8
    return max(-127, min((llr_q8 + 8) >> 4, 127))


def compute_kl_penalty_q11(base: BaseParameters, histogram: UInt16Buffer, weight: int) -> int:
    """Return `kl_weight_q8` times KL(histogram || background), in bits.

    An atypical speaker, room or noise matches every template that deviates from the background in
    the same direction, so such speech needs a higher LLR than typical speech. The sum has the bound
    of `compute_mean_llr_q11`.
    """
    log_total_q8 = log2_q8(weight)
    dot_product_q4 = 0
    for codeword in range(CODEBOOK_SIZE):
        count = histogram[codeword]
        if count > 0:
            dot_product_q4 += count * compute_llr_q4(base, codeword, count, log_total_q8)
    return (divide_q7(dot_product_q4, weight) * base.vq_config.kl_weight_q8) >> 8


def compute_vq_raw_scores(
    vq: VqState,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    raw_scores_q11: Int32Buffer,
) -> None:
    """Write each speaker's mean LLR per frame, less the KL penalty, in bits."""
    weight = max(get_vq_weight(vq), 1)
    kl_penalty_q11 = compute_kl_penalty_q11(base, vq.histogram, weight)
    for index in range(speaker_count):
        mean_llr_q11 = compute_mean_llr_q11(templates[index].values, vq.histogram, weight)
        raw_scores_q11[index] = mean_llr_q11 - kl_penalty_q11


def compute_vq_band_deficit_q3(bandwidth: BandwidthState) -> int:
    """Return the severity of the missing bands, in units of `bandwidth_penalty_q8`: 0 to 10/8.

    Each value keeps the false acceptance rate near 5% when the enrolment lacks the same bands.
    Missing low frequencies matter only in narrowband speech.
    """
    if is_narrowband(bandwidth):
        return 10 if is_band_missing(bandwidth, PROBE_170_HZ) else 8
    return 6 if is_low_pass_filtered(bandwidth) else 0


def compute_vq_penalty_q8(
    bandwidth: BandwidthState, base: BaseParameters, test_position_q8: int
) -> int:
    """Return the score penalty for missing bands.

    It is so large that a penalty by speaker would reorder the speakers, so all get the same one.
    Impostors gain more from longer speech, so it grows by 1/8 with each unit of `test_position_q8`,
    the column of the calibration grid, and has its nominal value at 128 frames. The product is at
    most 2^13 * 10 * 2,560.
    """
    duration_factor_q11 = 1024 + test_position_q8
    deficit_q3 = compute_vq_band_deficit_q3(bandwidth)
    return (base.bandwidth_penalty_q8 * deficit_q3 * duration_factor_q11) >> 14
