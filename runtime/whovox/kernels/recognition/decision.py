"""The decision rules: open-set, or closed-set for a sentinel threshold."""

from whovox.kernels.fixed_point.arithmetic import log2_q8
from whovox.kernels.parameters import BaseParameters
from whovox.kernels.recognition.calibration import MIN_TEST_FRAMES
from whovox.kernels.state import (
    AMBIGUOUS,
    BELOW_THRESHOLD,
    INSUFFICIENT_SPEECH,
    NO_REASON,
    NO_SPEAKERS,
    STATUS_SILENCE,
    STATUS_SPEAKER,
    STATUS_UNKNOWN,
    DecisionState,
)
from whovox.kernels.subset import Int32Buffer

# A sentinel far below any score. The tolerance allows for the margins that a stream adds to it.
CLOSED_SET_THRESHOLD_Q8 = -(1 << 27)
CLOSED_SET_TOLERANCE_Q8 = 1 << 16


def compute_default_threshold_q8(base: BaseParameters, speaker_count: int) -> int:
    """Return the threshold that gives `speaker_count` speakers the false acceptance rate of one.

    This is the Bonferroni correction: one bit more for each doubling of the speakers.
    """
    return base.threshold_q8 + log2_q8(max(speaker_count, 1))


def decide_speaker(
    base: BaseParameters,
    scores_q8: Int32Buffer,
    speaker_count: int,
    test_frame_count: int,
    threshold_q8: int,
    decision: DecisionState,
) -> None:
    """Accept the best speaker if the score reaches `threshold_q8` and the base's margin.

    With CLOSED_SET_THRESHOLD_Q8, any speech frame suffices. `threshold_q8` is within +-2^29.
    """
    is_closed_set = abs(threshold_q8 - CLOSED_SET_THRESHOLD_Q8) < CLOSED_SET_TOLERANCE_Q8
    best_index = -1
    best_score_q8 = -(1 << 30)
    second_score_q8 = best_score_q8
    for index in range(speaker_count):
        if scores_q8[index] > best_score_q8:
            best_index = index
            second_score_q8 = best_score_q8
            best_score_q8 = scores_q8[index]
        else:
            second_score_q8 = max(second_score_q8, scores_q8[index])
    decision.speaker_index = best_index
    decision.score_q8 = best_score_q8 if best_index >= 0 else 0
    decision.status = STATUS_UNKNOWN if test_frame_count > 0 else STATUS_SILENCE
    if best_index < 0:
        decision.reason = NO_SPEAKERS
    elif test_frame_count < (1 if is_closed_set else MIN_TEST_FRAMES):
        decision.reason = INSUFFICIENT_SPEECH
    elif best_score_q8 < threshold_q8:
        decision.reason = BELOW_THRESHOLD
    elif not is_closed_set and best_score_q8 < second_score_q8 + base.margin_q8:
        decision.reason = AMBIGUOUS
    else:
        decision.reason = NO_REASON
        decision.status = STATUS_SPEAKER
