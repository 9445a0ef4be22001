"""The choice of calibration speakers."""

from collections import Counter
from types import SimpleNamespace

import pytest

from whovox import Base
from whovox_trainer.calibration.cohort import select_cohort
from whovox_trainer.recipe import Recipe
from whovox_trainer.speaker_split import CorpusSpeaker


@pytest.mark.parametrize(
    ("method", "base_name", "held_out_count", "expected_size", "expects_prior"),
    [
        ("selected", "selected", 32, 64, True),
        ("selected", "selected", 33, 33, False),
        ("encoder", "robust", 5, 5, True),
    ],
)
def test_select_cohort_extends_only_small_codebook_cohort(
    method, base_name, held_out_count, expected_size, expects_prior
):
    speakers = [CorpusSpeaker(0, str(index), (index,), (900,)) for index in range(200)]
    held_out, training = speakers[:held_out_count], speakers[held_out_count:]
    data = SimpleNamespace(recipe=Recipe.of(method), held_out_speakers=held_out, speakers=training)
    cohort, prior = select_cohort(data, Base.load(base_name))
    assert (len(set(cohort)), prior is not None) == (expected_size, expects_prior)
    assert cohort[:held_out_count] == held_out


def test_select_cohort_limits_large_cohort_evenly_across_corpora():
    held_out = [CorpusSpeaker(index // 200, str(index), (index,), (900,)) for index in range(2000)]
    data = SimpleNamespace(recipe=Recipe.of("encoder"), held_out_speakers=held_out)
    cohort, _ = select_cohort(data, Base.load("robust"))
    assert Counter(speaker.corpus_index for speaker in cohort) == dict.fromkeys(range(10), 50)
