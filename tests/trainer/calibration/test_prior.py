"""The prior for small cohorts, on synthetic scores with a known tail."""

import numpy as np
import pytest

from whovox import Base
from whovox.kernels.parameters import CALIBRATION_GRID_SIZE
from whovox.kernels.subset import view_array
from whovox_trainer.calibration.prior import CalibrationPrior

SLOPE = 0.08
SLOPES = np.full((CALIBRATION_GRID_SIZE, CALIBRATION_GRID_SIZE), SLOPE)
# A fraction 2^-bits of these exceeds -1 + SLOPE * bits.
SCORES = -1 - SLOPE * np.log2(np.linspace(1, 0, 100_000, endpoint=False))


def make_prior(offset):
    return CalibrationPrior(offset + 5 * SLOPES, SLOPES, bias_bits=0)


def test_fit_tail_recovers_line_that_matches_prior():
    assert make_prior(-1).fit_tail((3, 4), SCORES, 8 * 7) == pytest.approx((-1, SLOPE), abs=1e-3)


@pytest.mark.parametrize(
    ("prior_error_bits", "speaker_count", "expected_shift_bits"),
    [(1, 16, 0.5), (-1, 48, -0.25), (10, 8, 2), (-10, 32, -0.5)],
)
def test_fit_tail_shrinks_towards_prior_within_limit(
    prior_error_bits, speaker_count, expected_shift_bits
):
    prior = make_prior(-1 + prior_error_bits * SLOPE)
    offset, _ = prior.fit_tail((3, 4), SCORES, speaker_count * (speaker_count - 1))
    assert (offset + 1) / SLOPE == pytest.approx(expected_shift_bits, abs=0.01)


@pytest.mark.parametrize(("column", "expected_bits"), [(0, 2), (4, 2), (6, 4)])
def test_fit_tail_adds_larger_bias_for_long_tests(column, expected_bits):
    offset, _ = CalibrationPrior(None, SLOPES, bias_bits=2).fit_tail((3, column), SCORES, 4 * 3)
    assert (offset + 1) / SLOPE == pytest.approx(expected_bits, abs=0.01)


def test_prior_aligns_grid_by_duration():
    parameters = Base.load("selected").parameters.copy()
    parameters.frontend.frame_subsampling = 2
    prior = CalibrationPrior.for_base(Base(parameters), training_count=4, held_out_count=4)
    expected_slopes = 64 / view_array(parameters.calibration.scales_q6).reshape(SLOPES.shape)
    assert prior.slopes[:-1, :-1] == pytest.approx(expected_slopes[1:, 1:])
