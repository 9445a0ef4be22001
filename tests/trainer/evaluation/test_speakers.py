"""The grouping of speakers into cohorts."""

from hypothesis import given
from hypothesis import strategies as st

from whovox_trainer.evaluation.speakers import group_into_cohorts


@given(st.integers(2, 200), st.integers(2, 40))
def test_group_into_cohorts_partitions_with_bounded_size(speaker_count, cohort_size):
    cohorts = list(group_into_cohorts(range(speaker_count), cohort_size))
    assert [speaker for cohort in cohorts for speaker in cohort] == list(range(speaker_count))
    for cohort in cohorts:
        assert min(speaker_count, cohort_size) <= len(cohort) < 2 * cohort_size
