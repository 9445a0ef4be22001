"""Quantises frames, and counts their codewords in a histogram."""

from whovox.kernels.fixed_point.simd import has_vector_unit
from whovox.kernels.frame import Frame
from whovox.kernels.parameters import CODEBOOK_SIZE, BaseParameters
from whovox.kernels.vq.projection import project_features
from whovox.kernels.vq.search import UNLIMITED_BEAM, search_exhaustively, search_partial_distance
from whovox.kernels.vq.state import VqState


def process_vq_features(base: BaseParameters, frame: Frame, is_enrolling: bool) -> int:
    """Set `frame.vector` and `frame.codeword`, and return the log2 odds of speech in Q4.

    If `is_enrolling`, every codeword's distance replaces `frame.features_q8`, for
    `accumulate_vq_enrolment`.
    """
    project_features(base, frame.features_q8, frame.vector)
    distances = frame.features_q8
    if has_vector_unit():
        frame.codeword = search_exhaustively(base, frame.vector, distances)
    else:
        beam = UNLIMITED_BEAM if is_enrolling else 0
        previous_codeword = frame.codeword
        frame.codeword = search_partial_distance(
            base, frame.vector, previous_codeword, beam, distances
        )
    return base.vq_tables.speech_log_odds_q4[frame.codeword]


def scale_vq_statistics(vq: VqState, factor_q8: int) -> None:
    """Multiply the histogram by `factor_q8`, which is at most 1, and round down."""
    for codeword in range(CODEBOOK_SIZE):
        vq.histogram[codeword] = (vq.histogram[codeword] * factor_q8) >> 8


def reset_vq_statistics(vq: VqState) -> None:
    """Clear the histogram and the codeword history."""
    scale_vq_statistics(vq, 0)
    vq.history_length = 0


def accumulate_vq_statistics(vq: VqState, frame: Frame) -> None:
    """Count `frame` with weight 1. The histogram is halved when a bin is full, after hours."""
    if vq.histogram[frame.codeword] == 0xFFFF:
        scale_vq_statistics(vq, 128)
    vq.histogram[frame.codeword] += 1


def get_vq_weight(vq: VqState) -> int:
    """Return the sum of the histogram, which is below 2^24."""
    weight = 0
    for codeword in range(CODEBOOK_SIZE):
        weight += vq.histogram[codeword]
    return weight
