"""The choice of a threshold from impostor trials."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whovox_trainer.evaluation.open_set import TRIAL_DTYPE, choose_threshold


@given(st.lists(st.integers(-3000, 3000), min_size=20, max_size=60), st.floats(0.05, 0.5))
def test_choose_threshold_meets_target_far_after_rounding(scores_q8, target_far):
    trials = np.zeros(len(scores_q8), TRIAL_DTYPE)
    trials["is_identified"], trials["top_score_q8"] = True, scores_q8
    printed_threshold = float(f"{choose_threshold(trials, target_far):.2f}")
    assert np.mean(np.array(scores_q8) >= round(printed_threshold * 256)) <= target_far + 1e-9
