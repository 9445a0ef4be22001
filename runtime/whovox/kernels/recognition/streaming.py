"""Streaming identification on exponentially decaying statistics, with hysteresis."""

from collections.abc import Sequence

from whovox.kernels.backend import (
    append_stream_frame,
    get_statistics_weight,
    restart_at_change,
    scale_statistics,
)
from whovox.kernels.frame import STREAM_FRAME_WEIGHT
from whovox.kernels.parameters import BaseParameters, SpeakerTemplate
from whovox.kernels.recognition.calibration import MIN_TEST_FRAMES, compute_scores
from whovox.kernels.recognition.decision import decide_speaker
from whovox.kernels.recognition.frames import consume_samples, has_full_frame, process_frame
from whovox.kernels.recognition.utterance import reset_speaker_state
from whovox.kernels.state import STATUS_SILENCE, STATUS_SPEAKER, State
from whovox.kernels.subset import Int16Buffer, Int32Buffer

DECISION_PERIOD = 3200  # samples: 0.2 s
SILENCE_TIMEOUT = 16000  # samples without speech
FORGETTING_FACTOR_Q8 = 226  # per decision period, which gives a half-life of 1.1 s
ONSET_MARGIN_Q8 = 320  # Added to the threshold, because an impostor gets five trials a second.
RELEASE_MARGIN_Q8 = 192  # An accepted speaker is kept down to this far below the threshold.
MAX_SCORE_DEFICIT_Q8 = 256  # An accepted speaker is kept down to this far below the best score.


def compute_effective_frame_count(state: State, base: BaseParameters) -> int:
    """Return Kish's effective sample size of the statistics: (sum of w)^2 / (sum of w^2)."""
    weight_sum_q4 = get_statistics_weight(state, base) // (STREAM_FRAME_WEIGHT // 16)
    return max(weight_sum_q4 * weight_sum_q4 // max(state.tracker.weight_square_sum_q8, 1), 1)


def decay_statistics(state: State, base: BaseParameters) -> None:
    """Apply the forgetting factor of one decision period."""
    scale_statistics(state, base, FORGETTING_FACTOR_Q8)
    squared_factor_q8 = (FORGETTING_FACTOR_Q8 * FORGETTING_FACTOR_Q8) >> 8
    tracker = state.tracker
    tracker.weight_square_sum_q8 = (tracker.weight_square_sum_q8 * squared_factor_q8) >> 8


def update_decision(
    state: State,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    threshold_q8: int,
    scores_q8: Int32Buffer,
) -> None:
    """Test for a speaker change, score the statistics, and decide with hysteresis."""
    decision = state.decision
    best_index = -1 if decision.status == STATUS_SILENCE else decision.speaker_index
    accepted_index = best_index if decision.status == STATUS_SPEAKER else -1
    if best_index >= 0:
        frames_since_change = restart_at_change(state, base, templates[best_index])
        if frames_since_change > 0:
            state.tracker.weight_square_sum_q8 = 256 * frames_since_change
            accepted_index = -1
    frame_count = compute_effective_frame_count(state, base)
    if decision.status == STATUS_SILENCE and frame_count < MIN_TEST_FRAMES:
        return
    compute_scores(state, base, templates, speaker_count, frame_count, scores_q8)
    onset_threshold_q8 = threshold_q8 + ONSET_MARGIN_Q8
    decide_speaker(base, scores_q8, speaker_count, frame_count, onset_threshold_q8, decision)
    if accepted_index >= 0 and decision.status != STATUS_SPEAKER:
        release_threshold_q8 = max(
            threshold_q8 - RELEASE_MARGIN_Q8, decision.score_q8 - MAX_SCORE_DEFICIT_Q8
        )
        if scores_q8[accepted_index] >= release_threshold_q8:
            decision.status = STATUS_SPEAKER
            decision.speaker_index = accepted_index
            decision.score_q8 = scores_q8[accepted_index]


def track_frame(
    state: State,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    threshold_q8: int,
    scores_q8: Int32Buffer,
    is_speech: bool,
) -> bool:
    """Advance the stream by one hop, and return whether the status or accepted speaker changed."""
    tracker = state.tracker
    previous_status = state.decision.status
    previous_index = state.decision.speaker_index
    if is_speech:
        append_stream_frame(state, base)
        tracker.has_speech = 1
        tracker.weight_square_sum_q8 += 256
        tracker.pending_frame_count += 1
        tracker.samples_since_speech = 0
    elif tracker.samples_since_speech < SILENCE_TIMEOUT:
        tracker.samples_since_speech += base.frontend.hop_length
        if tracker.samples_since_speech >= SILENCE_TIMEOUT:
            reset_speaker_state(state, base)
    tracker.samples_since_decision += base.frontend.hop_length
    if tracker.has_speech == 0:
        tracker.samples_since_decision = 0
    elif tracker.samples_since_decision >= DECISION_PERIOD:
        tracker.samples_since_decision = 0
        if tracker.pending_frame_count > 0:
            update_decision(state, base, templates, speaker_count, threshold_q8, scores_q8)
            tracker.pending_frame_count = 0
        decay_statistics(state, base)
    if state.decision.status != previous_status:
        return True
    return previous_status == STATUS_SPEAKER and state.decision.speaker_index != previous_index


def track_samples(
    state: State,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    threshold_q8: int,
    scores_q8: Int32Buffer,
    samples: Int16Buffer,
    count: int,
) -> int:
    """Consume `samples` until the decision changes, and return how many were consumed.

    Returns 0 if all `count` samples were consumed without a change.
    """
    offset = 0
    while offset < count:
        offset += consume_samples(state, base, samples[offset:], count - offset)
        if has_full_frame(state):
            is_speech = process_frame(state, base, False)
            if track_frame(
                state, base, templates, speaker_count, threshold_q8, scores_q8, is_speech
            ):
                return offset
    return 0
