"""Rates and confidence intervals, against scikit-learn, SciPy, enumeration and simulation."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_curve

from whovox_trainer.evaluation.metrics import (
    Detection,
    compute_identification_errors,
    estimate_rate,
)

SCORE_LISTS = st.lists(st.integers(-5, 5), min_size=1, max_size=30)


def compute_detection(target_scores, impostor_scores):
    scores = np.array([*target_scores, *impostor_scores], float)
    indices = np.arange(len(scores))
    return Detection.from_scores(scores, indices < len(target_scores), indices, indices)


@settings(max_examples=50)
@given(SCORE_LISTS, SCORE_LISTS, st.sampled_from([0.01, 0.05, 0.7]))
def test_detection_matches_scikit_learn_roc(target_scores, impostor_scores, prior):
    labels = [1] * len(target_scores) + [0] * len(impostor_scores)
    false_accept_rates, hit_rates, _ = roc_curve(labels, target_scores + impostor_scores)
    detection = compute_detection(target_scores, impostor_scores)
    expected_eer = np.interp(1, false_accept_rates + hit_rates, false_accept_rates)
    assert detection.eer.value == pytest.approx(expected_eer, abs=1e-9)
    costs = prior * (1 - hit_rates) + (1 - prior) * false_accept_rates
    assert detection.min_dcf(prior) == pytest.approx(min(costs) / min(prior, 1 - prior))


def test_detection_counts_target_without_speech_as_miss():
    assert compute_detection([-np.inf, 5, 5, 5], [0, 0, 0, 0]).eer.value == pytest.approx(0.25)


@given(st.lists(st.integers(0, 4), min_size=6, max_size=6), st.integers(2, 6))
def test_identification_error_is_mean_over_all_candidate_sets(scores, candidate_count):
    impostor_sets = combinations(scores[1:], candidate_count - 1)
    expected = np.mean([max(impostor_scores) >= scores[0] for impostor_scores in impostor_sets])
    actual = compute_identification_errors(np.array([scores]), np.array([0]), candidate_count)
    assert actual == pytest.approx([expected])


@pytest.mark.parametrize("positive_count", [0, 30, 1000])
def test_estimate_rate_gives_binomial_interval_for_independent_trials(positive_count):
    rate = estimate_rate(np.arange(1000) < positive_count, np.arange(1000))
    expected = stats.binomtest(positive_count, 1000).proportion_ci()
    assert (rate.low, rate.high) == pytest.approx(expected, rel=0.01)


def test_estimate_rate_keeps_interval_when_trials_are_repeated():
    outcomes, speakers = np.arange(30) < 6, np.arange(30)
    original = estimate_rate(outcomes, speakers)
    repeated = estimate_rate(np.tile(outcomes, 50), np.tile(speakers, 50))
    assert (repeated.low, repeated.high) == pytest.approx((original.low, original.high))


def test_estimate_rate_gives_full_interval_for_one_speaker():
    rate = estimate_rate(np.zeros(100), np.zeros(100, int))
    assert (rate.low, rate.high) == (0, 1)


def test_eer_interval_covers_true_value_with_speaker_effects():
    rng, is_covered, widths = np.random.default_rng(0), [], []
    test_speakers, enrolled_speakers = np.repeat(np.arange(20), 200), np.tile(np.arange(20), 200)
    is_target = test_speakers == enrolled_speakers
    # Targets are N(2, 1) and impostors N(0, 1), and speaker effects are half of the variance.
    true_eer = stats.norm.cdf(-1)
    for _ in range(200):
        target_effects, test_effects, enrolled_effects = rng.normal(size=(3, 20))
        means = np.where(
            is_target,
            2 + target_effects[test_speakers] / 2**0.5,
            (test_effects[test_speakers] + enrolled_effects[enrolled_speakers]) / 2,
        )
        scores = means + rng.normal(size=len(means)) / 2**0.5
        eer = Detection.from_scores(scores, is_target, test_speakers, enrolled_speakers).eer
        is_covered.append(eer.low <= true_eer <= eer.high)
        widths.append(eer.high - eer.low)
    assert np.mean(is_covered) >= 0.9
    assert np.mean(widths) < 0.2
