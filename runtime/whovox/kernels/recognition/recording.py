"""Records the backend's output for each speech frame, so that any range can be scored later."""

from collections.abc import Sequence

from whovox.kernels.backend import (
    accumulate_enrolment_frame,
    accumulate_statistics,
    prepare_recorded_enrolment,
)
from whovox.kernels.frontend.bandwidth import PEAK_DECAY_Q8, PROBE_COUNT, reset_band_peaks
from whovox.kernels.parameters import BaseParameters, EnrolmentStats
from whovox.kernels.recognition.frames import consume_samples, has_full_frame, process_frame
from whovox.kernels.state import State
from whovox.kernels.subset import Int16Buffer, Int32Buffer, UInt8Buffer


def record_speech_frames(
    state: State,
    base: BaseParameters,
    samples: Int16Buffer,
    count: int,
    end_offsets: Int32Buffer,
    codewords: UInt8Buffer,
    vectors: Int16Buffer,
    peaks_q8: Int32Buffer,
) -> int:
    """Write one row of each output for each speech frame in `samples`, and return the row count.

    `end_offsets` has the number of samples that were consumed when each frame was complete. A row
    of `peaks_q8` has the band peaks since the previous speech frame.
    """
    bandwidth = state.frontend.bandwidth
    offset = 0
    row = 0
    while offset < count:
        offset += consume_samples(state, base, samples[offset:], count - offset)
        if has_full_frame(state) and process_frame(state, base, False):
            end_offsets[row] = offset
            codewords[row] = state.frame.codeword
            for index in range(base.vector_size):
                vectors[row * base.vector_size + index] = state.frame.vector[index]
            for probe in range(PROBE_COUNT):
                peaks_q8[row * PROBE_COUNT + probe] = bandwidth.peaks_q8[probe]
            reset_band_peaks(bandwidth)
            row += 1
    return row


def accumulate_recorded_frames(
    state: State,
    base: BaseParameters,
    codewords: UInt8Buffer,
    vectors: Int16Buffer,
    peaks_q8: Int32Buffer,
    row_count: int,
) -> None:
    """Add `row_count` rows from `record_speech_frames` to an utterance's statistics and peaks."""
    state_peaks_q8 = state.frontend.bandwidth.peaks_q8
    decay_q8 = PEAK_DECAY_Q8 * base.frontend.frame_subsampling * base.frame_stride
    for row in range(row_count):
        state.frame.codeword = codewords[row]
        for index in range(base.vector_size):
            state.frame.vector[index] = vectors[row * base.vector_size + index]
        accumulate_statistics(state, base)
        for probe in range(PROBE_COUNT):
            peak_q8 = peaks_q8[row * PROBE_COUNT + probe]
            state_peaks_q8[probe] = max(state_peaks_q8[probe] - decay_q8, peak_q8)


def accumulate_recorded_enrolments(
    state: State,
    base: BaseParameters,
    codewords: UInt8Buffer,
    vectors: Int16Buffer,
    peaks_q8: Int32Buffer,
    row_count: int,
    stats_indices: Int32Buffer,
    stats: Sequence[EnrolmentStats],
) -> None:
    """Add each row from `record_speech_frames` to the enrolment `stats[stats_indices[row]]`.

    No enrolment may exceed MAX_ENROLMENT_FRAMES.
    """
    for row in range(row_count):
        vector = vectors[row * base.vector_size :]
        row_peaks_q8 = peaks_q8[row * PROBE_COUNT :]
        accumulate_recorded_frames(state, base, codewords[row:], vector, row_peaks_q8, 1)
        prepare_recorded_enrolment(state, base)
        accumulate_enrolment_frame(state, base, stats[stats_indices[row]])
