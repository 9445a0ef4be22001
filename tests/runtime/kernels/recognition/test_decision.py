"""The open-set decision rule."""

import pytest

from whovox import Base
from whovox.kernels.recognition.decision import CLOSED_SET_THRESHOLD_Q8, decide_speaker
from whovox.kernels.state import STATUS_SPEAKER, DecisionState


def find_accepted_index(scores, *, frame_count=100, threshold=5):
    decision, parameters = DecisionState(), Base.load().parameters
    scores_q8 = [round(256 * score) for score in scores]
    decide_speaker(parameters, scores_q8, len(scores), frame_count, 256 * threshold, decision)
    return decision.speaker_index if decision.status == STATUS_SPEAKER else None


@pytest.mark.parametrize(
    ("scores", "expected_index"),
    [([9, 2], 0), ([2, 3, 9], 2), ([5], 0), ([4.9, 0], None), ([9, 8.5], None), ([9, 9], None)],
)
def test_decide_speaker_requires_threshold_and_margin(scores, expected_index):
    assert find_accepted_index(scores) == expected_index


def test_decide_speaker_requires_eight_frames():
    assert find_accepted_index([30], frame_count=7) is None
    assert find_accepted_index([30], frame_count=8) == 0


@pytest.mark.parametrize(
    ("scores", "frame_count", "expected_index"),
    [([-40, -39.9], 100, 1), ([9, 9], 1, 0), ([9], 0, None), ([], 100, None)],
)
def test_decide_speaker_in_closed_set_needs_only_speech(scores, frame_count, expected_index):
    threshold = CLOSED_SET_THRESHOLD_Q8 // 256
    assert (
        find_accepted_index(scores, frame_count=frame_count, threshold=threshold) == expected_index
    )


def test_decide_speaker_keeps_margin_at_lowest_ordinary_threshold():
    assert find_accepted_index([9, 9], threshold=-1_000_000) is None
