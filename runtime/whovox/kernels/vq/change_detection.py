"""Speaker change detection on the recent codewords of a stream."""

from whovox.kernels.frame import STREAM_FRAME_WEIGHT, Frame
from whovox.kernels.parameters import BaseParameters, get_frame_period
from whovox.kernels.subset import Int8Buffer
from whovox.kernels.vq.pooling import get_vq_weight, scale_vq_statistics
from whovox.kernels.vq.scoring import compute_mean_llr_q11
from whovox.kernels.vq.state import CODEWORD_HISTORY_SIZE, VqState

VQ_CUSUM_DRIFT_Q4 = 2  # It is subtracted from the expected LLR of each frame.
VQ_CUSUM_THRESHOLD = 3600  # bits times samples


def append_vq_frame(vq: VqState, frame: Frame) -> None:
    """Add `frame` to the histogram and the history.

    A decision period has at most 20 frames, so the decaying histogram sums to less than 2^16.
    """
    vq.histogram[frame.codeword] += STREAM_FRAME_WEIGHT
    vq.newest_slot = (vq.newest_slot + 1) & (CODEWORD_HISTORY_SIZE - 1)
    vq.recent_codewords[vq.newest_slot] = frame.codeword
    vq.history_length = min(vq.history_length + 1, CODEWORD_HISTORY_SIZE)


def get_recent_codeword(vq: VqState, age: int) -> int:
    """Return the codeword of the speech frame that is `age` frames older than the newest."""
    slot = (vq.newest_slot + CODEWORD_HISTORY_SIZE - age) & (CODEWORD_HISTORY_SIZE - 1)
    return vq.recent_codewords[slot]


def detect_vq_change(vq: VqState, base: BaseParameters, llr_table_q4: Int8Buffer) -> int:
    """Return the number of frames since a change away from a speaker, or 0 if there is none.

    Runs Page's CUSUM test backwards over the history, on how far each frame's LLR falls below the
    histogram's mean LLR. The sum stays below 2^15.
    """
    mean_llr_q11 = compute_mean_llr_q11(llr_table_q4, vq.histogram, max(get_vq_weight(vq), 1))
    expected_llr_q4 = (mean_llr_q11 >> 7) - VQ_CUSUM_DRIFT_Q4
    max_cusum_q4 = 16 * VQ_CUSUM_THRESHOLD // get_frame_period(base)
    cusum_q4 = 0
    frame_count = 0
    for age in range(vq.history_length):
        cusum_q4 += expected_llr_q4 - llr_table_q4[get_recent_codeword(vq, age)]
        if cusum_q4 > max_cusum_q4:
            max_cusum_q4 = cusum_q4
            frame_count = age + 1
    return frame_count


def restart_vq_at_change(vq: VqState, base: BaseParameters, llr_table_q4: Int8Buffer) -> int:
    """Keep only the frames since a speaker change, and return their number, or 0 without one."""
    frame_count = detect_vq_change(vq, base, llr_table_q4)
    if frame_count > 0:
        scale_vq_statistics(vq, 0)
        for age in range(frame_count):
            vq.histogram[get_recent_codeword(vq, age)] += STREAM_FRAME_WEIGHT
        vq.history_length = frame_count
    return frame_count
