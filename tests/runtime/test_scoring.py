"""Templates, scores and thresholds against their formulas in floating point."""

import numpy as np
import pytest

from whovox import Model
from whovox.audio import read_audio
from whovox_trainer.float_reference import compute_float_scores, compute_float_template


@pytest.mark.parametrize("base_name", ["compact", "selected"])
def test_vq_template_matches_float_reference(base_name, demo_directory):
    model = Model(base_name)
    model.enroll("John", demo_directory / "John.opus")
    expected = compute_float_template(model.base, model.enrolled_set.stats["sums_q10"][0])
    errors = model.enrolled_set.templates["values"][0] / 16 - expected
    assert np.abs(errors).mean() < 1 / 16
    assert np.quantile(np.abs(errors), 0.95) < 4 / 16  # Rare codewords have coarse counts.


@pytest.mark.slow
def test_scores_match_float_reference(model, turn_clips):
    clip = turn_clips["Cori"][0]
    [expected] = compute_float_scores(model, [clip])
    scores = model.identify(clip, rate=16000).scores
    assert [scores[name] for name in model.speakers] == pytest.approx(expected, abs=0.2)


def test_score_is_independent_of_other_speakers(model, turn_clips):
    expected_score = model.identify(turn_clips["John"][0], rate=16000).scores["John"]
    model.forget("Linda")
    model.forget("Cori")
    assert model.identify(turn_clips["John"][0], rate=16000).scores == {"John": expected_score}


def test_threshold_rises_one_bit_per_doubling_of_speakers(model, demo_directory):
    model.forget("Cori")
    two_speaker_threshold = model.threshold
    for name in ("third", "fourth"):
        model.enroll(name, read_audio(demo_directory / "Cori.opus"), rate=16000)
    assert model.threshold == pytest.approx(two_speaker_threshold + 1)
