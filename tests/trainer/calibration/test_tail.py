"""The tail fit, against the analytic quantiles of known impostor distributions."""

import numpy as np
import pytest
from scipy import stats

from whovox_trainer.calibration.tail import MIN_SLOPE, fit_impostor_tail

PROBABILITIES = (np.arange(200_000) + 0.5) / 200_000


@pytest.mark.parametrize("pair_count", [12, 256, 10_000])
def test_fit_impostor_tail_recovers_exponential_distribution(pair_count):
    fit = fit_impostor_tail(stats.expon(-0.7, 0.2).ppf(PROBABILITIES), pair_count)
    assert fit == pytest.approx((-0.7, 0.2 * np.log(2)), abs=1e-3)


@pytest.mark.parametrize(
    ("pair_count", "expected_bits"), [(12, (1, 3)), (256, (3, 6)), (10_000, (5, 8))]
)
def test_fit_impostor_tail_meets_normal_quantiles_and_is_conservative_above(
    pair_count, expected_bits
):
    distribution = stats.norm(-0.5, 0.3)
    offset, slope = fit_impostor_tail(distribution.ppf(PROBABILITIES), pair_count)
    bits = np.array([*expected_bits, 10, 14])
    actual_bits = -np.log2(distribution.sf(offset + slope * bits))
    assert actual_bits[:2] == pytest.approx(expected_bits, abs=0.01)
    assert (actual_bits[2:] > bits[2:]).all()


def test_fit_impostor_tail_limits_slope_of_constant_scores():
    assert fit_impostor_tail(np.zeros(100), 100).slope == MIN_SLOPE
