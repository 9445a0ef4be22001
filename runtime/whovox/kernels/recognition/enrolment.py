"""Accumulates the enrolment statistics of a speaker from samples."""

from whovox.kernels.backend import accumulate_enrolment_frame, accumulate_statistics
from whovox.kernels.parameters import (
    MAX_ENROLMENT_FRAMES,
    SAMPLE_RATE,
    BaseParameters,
    EnrolmentStats,
)
from whovox.kernels.recognition.frames import consume_samples, has_full_frame, process_frame
from whovox.kernels.state import State
from whovox.kernels.subset import Int16Buffer

MIN_SPEECH_SAMPLES = 3 * SAMPLE_RATE // 2  # for a new speaker
MIN_ADDED_SPEECH_SAMPLES = SAMPLE_RATE  # for a speaker who is already enrolled
ADVISED_SPEECH_SAMPLES = 15 * SAMPLE_RATE


def accumulate_enrolment(
    state: State, base: BaseParameters, stats: EnrolmentStats, samples: Int16Buffer, count: int
) -> None:
    """Add the speech frames of `count` samples to `stats`.

    They are also added to the statistics in `state`, so that the enrolment can be scored against
    the speakers who are already enrolled.
    """
    offset = 0
    while offset < count:
        offset += consume_samples(state, base, samples[offset:], count - offset)
        is_speech = has_full_frame(state) and process_frame(state, base, True)
        if is_speech and stats.frame_count < MAX_ENROLMENT_FRAMES:
            accumulate_enrolment_frame(state, base, stats)
            accumulate_statistics(state, base)
