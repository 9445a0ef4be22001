import numpy as np
import pytest
from scipy import stats

from whovox_trainer.reproduce.feature_selection.protocol import Protocol
from whovox_trainer.reproduce.intervals import estimate_clustered_mean, estimate_mean


def test_estimate_mean_matches_student_interval():
    values = np.random.default_rng(0).normal(3, 2, 20)
    estimate = estimate_mean(values)
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


@pytest.mark.parametrize("deviations", [(3, 0, 1), (0, 1, 1), (0, 0, 1), (2, 1, 2)])
def test_estimate_clustered_mean_has_nominal_coverage(deviations):
    speaker_indices, rng = Protocol().draw_test_groups(65), np.random.default_rng(0)
    speaker_deviation, group_deviation, noise_deviation = deviations
    is_covered = []
    for _ in range(600):
        values = (
            rng.normal(0, speaker_deviation, 65)[speaker_indices]
            + rng.normal(0, group_deviation, (len(speaker_indices), 1))
            + rng.normal(0, noise_deviation, speaker_indices.shape)
        )
        estimate = estimate_clustered_mean(values, speaker_indices)
        is_covered.append(estimate.low < 0 < estimate.high)
    assert 0.93 <= np.mean(is_covered) <= 0.995


def test_estimate_clustered_mean_is_not_narrowed_by_repeated_speakers():
    speaker_values = np.random.default_rng(0).normal(size=20)
    speaker_indices = np.tile(np.arange(20), (40, 1))
    estimate = estimate_clustered_mean(speaker_values[speaker_indices], speaker_indices)
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.ttest_1samp(speaker_values, 0).confidence_interval()
    )
