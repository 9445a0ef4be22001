"""The compiled calibration kernels against SciPy's bilinear interpolation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from whovox import Base
from whovox.kernels.parameters import CalibrationGrid, SpeakerTemplate
from whovox.kernels.recognition import calibration
from whovox.kernels.subset import fill_buffer, view_array
from whovox.native.jit import compile_function
from whovox.scoring import Scorer, SpeechStatistics

GRID_SIZE = 7
MAX_POSITION_Q8 = 256 * (GRID_SIZE - 1) - 1
EDGE_POSITIONS_Q8 = [0, 1, 255, 256, 257, 1280, MAX_POSITION_Q8]


@compile_function
def compute_grid_position_q8(frame_count, log2_min_frames):
    return calibration.compute_grid_position_q8(frame_count, log2_min_frames)


@compile_function
def interpolate_bilinear(table, row_q8, column_q8):
    return calibration.interpolate_bilinear(table, row_q8, column_q8)


@compile_function
def calibrate_score_q8(grid, raw_score_q11, row_q8, column_q8):
    return calibration.calibrate_score_q8(grid, raw_score_q11, row_q8, column_q8)


def interpolate_reference(table, row, column):
    """Return SciPy's interpolation of a row-major `table`, clamped to the grid."""
    axis = np.arange(GRID_SIZE)
    interpolator = RegularGridInterpolator((axis, axis), np.reshape(table, (GRID_SIZE, -1)) * 1.0)
    return interpolator(np.clip([row, column], 0, GRID_SIZE - 1)).item()


def generate_table(seed, minimum, maximum):
    """Return a random int16 table, which for an odd `seed` has only the two extreme values."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        return rng.choice([minimum, maximum], GRID_SIZE**2).astype(np.int16)
    return rng.integers(minimum, maximum, GRID_SIZE**2, np.int16, endpoint=True)


def create_grid(offsets_q11, scales_q6):
    grid = CalibrationGrid()
    fill_buffer(grid.offsets_q11, np.broadcast_to(offsets_q11, GRID_SIZE**2))
    fill_buffer(grid.scales_q6, np.broadcast_to(scales_q6, GRID_SIZE**2))
    return grid


positions_q8 = st.sampled_from(EDGE_POSITIONS_Q8) | st.integers(0, MAX_POSITION_Q8)
seeds = st.integers(0, 999)


@pytest.mark.parametrize("log2_min_frames", [3, 6])
def test_compute_grid_position_is_clamped_log2(log2_min_frames):
    frame_counts = np.r_[:5000, 2**20, 2**31 - 1]
    actual = [compute_grid_position_q8(count, log2_min_frames) for count in frame_counts]
    expected = 256 * (np.log2(np.maximum(frame_counts, 1)) - log2_min_frames)
    assert actual == pytest.approx(np.clip(expected, 0, MAX_POSITION_Q8), abs=0.8)


def test_interpolate_bilinear_is_exact_at_grid_points():
    table = generate_table(0, -(2**15), 2**15 - 1)
    for row, column in np.ndindex(GRID_SIZE - 1, GRID_SIZE - 1):
        assert (
            interpolate_bilinear(table, 256 * row, 256 * column) == table[row * GRID_SIZE + column]
        )


@given(seed=seeds, row_q8=positions_q8, column_q8=positions_q8)
def test_interpolate_bilinear_matches_scipy(seed, row_q8, column_q8):
    table = generate_table(seed, -(2**15), 2**15 - 1)
    expected = interpolate_reference(table, row_q8 / 256, column_q8 / 256)
    # Each of the two stages rounds down by less than 1.
    assert expected - 2 < interpolate_bilinear(table, row_q8, column_q8) <= expected + 1e-6


@given(
    seed=seeds,
    raw_score_q11=st.integers(-(2**15), 2**15),
    row_q8=positions_q8,
    column_q8=positions_q8,
)
def test_calibrate_score_matches_scipy(seed, raw_score_q11, row_q8, column_q8):
    offsets_q11 = generate_table(seed, -(2**15), 2**15 - 1)
    scales_q6 = generate_table(seed + 2, 1, 2**15 - 1)
    position = row_q8 / 256, column_q8 / 256
    centred_score = (raw_score_q11 - interpolate_reference(offsets_q11, *position)) / 2048
    scale = interpolate_reference(scales_q6, *position) / 64
    grid = create_grid(offsets_q11, scales_q6)
    actual = calibrate_score_q8(grid, raw_score_q11, row_q8, column_q8) / 256
    # The interpolation error is below 2 in each table, and the result is rounded to Q8.
    tolerance = 2 / 2048 * scale + 2 / 64 * abs(centred_score) + 1 / 256
    assert actual == pytest.approx(centred_score * scale, abs=tolerance)


@pytest.mark.parametrize("scale_q6", [1, 2**15 - 1])
@pytest.mark.parametrize("offset_q11", [-(2**15), 2**15 - 1])
@pytest.mark.parametrize("raw_score_q11", [-(2**15), 2**15])
def test_calibrate_score_does_not_overflow_at_extremes(raw_score_q11, offset_q11, scale_q6):
    grid = create_grid(offset_q11, scale_q6)
    actual_q8 = calibrate_score_q8(grid, raw_score_q11, MAX_POSITION_Q8, MAX_POSITION_Q8)
    assert actual_q8 == (raw_score_q11 - offset_q11) * scale_q6 // 512


@pytest.mark.parametrize("test_frame_count", [1, 8, 23, 128, 511, 512, 60_000])
def test_compute_scores_indexes_grid_by_enrolment_and_test_length(test_frame_count):
    parameters = Base.load("compact").parameters.copy()
    parameters.vq_config.kl_weight_q8 = 0
    rows, columns = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1)
    offsets_q11, scales_q6 = 100 * rows**2 - 500 * columns, 256 + 20 * rows + 8 * columns**2
    parameters.calibration = create_grid(offsets_q11, scales_q6)
    enrolment_frame_counts = [1, 64, 90, 1000, 4095, 4096, 2**20]
    templates = SpeakerTemplate.stack([SpeakerTemplate(count) for count in enrolment_frame_counts])
    templates["values"] = 32  # An LLR of 2 bits for every codeword makes the raw score 2.
    statistics = SpeechStatistics(base := Base(parameters))
    view_array(statistics.state.vq.histogram)[0] = test_frame_count

    positions = [
        (np.log2(count / 64), np.log2(test_frame_count / 8)) for count in enrolment_frame_counts
    ]
    offsets = (
        np.array([interpolate_reference(offsets_q11, *position) for position in positions]) / 2048
    )
    scales = np.array([interpolate_reference(scales_q6, *position) for position in positions]) / 64
    actual = Scorer(base, templates).score_utterance(statistics).scores
    assert actual == pytest.approx((2 - offsets) * scales, abs=0.15)
