"""Maps raw scores to calibrated scores.

A calibrated score is in bits: an impostor reaches s in about one of 2^s trials, at any length of
enrolment and test. The map is affine, and its offset and scale are interpolated on a grid over
log2 of those two lengths.
"""

from collections.abc import Sequence

from whovox.kernels.backend import compute_penalty_q8, compute_raw_scores
from whovox.kernels.fixed_point.arithmetic import log2_q8
from whovox.kernels.parameters import (
    CALIBRATION_GRID_SIZE,
    BaseParameters,
    CalibrationGrid,
    SpeakerTemplate,
)
from whovox.kernels.state import State
from whovox.kernels.subset import Int16Buffer, Int32Buffer

LOG2_MIN_TEST_FRAMES = 3
LOG2_MIN_ENROLMENT_FRAMES = 6
MIN_TEST_FRAMES = 1 << LOG2_MIN_TEST_FRAMES  # The grid's first column. Fewer accept no speaker.
MIN_ENROLMENT_FRAMES = 1 << LOG2_MIN_ENROLMENT_FRAMES  # The grid's first row.


def compute_grid_position_q8(frame_count: int, log2_min_frames: int) -> int:
    """Return log2(frame_count) - `log2_min_frames`, clamped to the inside of the grid."""
    position_q8 = log2_q8(max(frame_count, 1 << log2_min_frames)) - 256 * log2_min_frames
    return min(position_q8, 256 * (CALIBRATION_GRID_SIZE - 1) - 1)


def interpolate_bilinear(table: Int16Buffer, row_q8: int, column_q8: int) -> int:
    """Return the value of a row-major grid `table` at a position. No product exceeds 2^24."""
    upper_row = table[CALIBRATION_GRID_SIZE * (row_q8 >> 8) + (column_q8 >> 8) :]
    lower_row = upper_row[CALIBRATION_GRID_SIZE:]
    upper = upper_row[0] + (((upper_row[1] - upper_row[0]) * (column_q8 & 255)) >> 8)
    lower = lower_row[0] + (((lower_row[1] - lower_row[0]) * (column_q8 & 255)) >> 8)
    return upper + (((lower - upper) * (row_q8 & 255)) >> 8)


def calibrate_score_q8(
    grid: CalibrationGrid, raw_score_q11: int, row_q8: int, column_q8: int
) -> int:
    """Return (raw score - offset) * scale at a grid position. The product is below 2^16 * 2^15."""
    centred_score_q11 = raw_score_q11 - interpolate_bilinear(grid.offsets_q11, row_q8, column_q8)
    return (centred_score_q11 * interpolate_bilinear(grid.scales_q6, row_q8, column_q8)) >> 9


def compute_scores(
    state: State,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    test_frame_count: int,
    scores_q8: Int32Buffer,
) -> None:
    """Write each speaker's calibrated score, for statistics of `test_frame_count` frames."""
    raw_scores_q11 = scores_q8
    compute_raw_scores(state, base, templates, speaker_count, raw_scores_q11)
    column_q8 = compute_grid_position_q8(test_frame_count, LOG2_MIN_TEST_FRAMES)
    penalty_q8 = compute_penalty_q8(state, base, column_q8)
    for index in range(speaker_count):
        row_q8 = compute_grid_position_q8(templates[index].frame_count, LOG2_MIN_ENROLMENT_FRAMES)
        score_q8 = calibrate_score_q8(base.calibration, raw_scores_q11[index], row_q8, column_q8)
        scores_q8[index] = score_q8 - penalty_q8
