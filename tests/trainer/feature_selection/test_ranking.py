"""The ranking of features over GA runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whovox_trainer.feature_selection.ranking import rank_features


def test_ranking_orders_by_mean_rank_instead_of_mean_weight():
    ranking = rank_features(np.array([[255, 20, 10], [1, 20, 10], [1, 20, 10]], np.uint8))
    assert ranking.select_best(3).tolist() == [1, 0, 2]
    assert ranking.weights == pytest.approx([257 / 3, 20, 10])


@given(st.integers(0, 2**32), st.integers(1, 12))
def test_ranking_is_independent_of_run_order(seed, run_count):
    individuals = np.random.default_rng(seed).integers(256, size=(run_count, 38), dtype=np.uint8)
    expected = rank_features(individuals).select_best(10)
    assert (rank_features(individuals[::-1]).select_best(10) == expected).all()
