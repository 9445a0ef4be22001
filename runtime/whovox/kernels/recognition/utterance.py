"""Identification of an utterance: one decision on all speech between a beginning and an end."""

from collections.abc import Sequence

from whovox.kernels.backend import accumulate_statistics, get_statistics_weight, reset_statistics
from whovox.kernels.frontend.bandwidth import reset_band_peaks
from whovox.kernels.frontend.mean_normalisation import reset_means
from whovox.kernels.frontend.pipeline import restart_frontend
from whovox.kernels.parameters import BaseParameters, SpeakerTemplate
from whovox.kernels.recognition.calibration import compute_scores
from whovox.kernels.recognition.decision import decide_speaker
from whovox.kernels.recognition.frames import consume_samples, has_full_frame, process_frame
from whovox.kernels.state import STATUS_SILENCE, State
from whovox.kernels.subset import Int16Buffer, Int32Buffer


def reset_speaker_state(state: State, base: BaseParameters) -> None:
    """Discard everything that depends on the last speaker. The noise floor is kept."""
    reset_statistics(state, base)
    reset_means(state.frontend.cmn, base)
    reset_band_peaks(state.frontend.bandwidth)
    state.tracker.has_speech = 0
    state.tracker.weight_square_sum_q8 = 0
    state.tracker.pending_frame_count = 0
    state.decision.status = STATUS_SILENCE


def begin_utterance(state: State, base: BaseParameters) -> None:
    """Start an utterance, whose audio need not be contiguous with the previous audio."""
    reset_speaker_state(state, base)
    restart_frontend(state.frontend)


def accumulate_utterance(
    state: State, base: BaseParameters, samples: Int16Buffer, count: int
) -> None:
    """Add the speech frames of `count` samples to the statistics."""
    offset = 0
    while offset < count:
        offset += consume_samples(state, base, samples[offset:], count - offset)
        if has_full_frame(state) and process_frame(state, base, False):
            accumulate_statistics(state, base)


def decide_utterance(
    state: State,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    threshold_q8: int,
    scores_q8: Int32Buffer,
) -> None:
    """Write `scores_q8` and `state.decision` for the speech since the utterance began."""
    frame_count = get_statistics_weight(state, base)
    compute_scores(state, base, templates, speaker_count, frame_count, scores_q8)
    decide_speaker(base, scores_q8, speaker_count, frame_count, threshold_q8, state.decision)
