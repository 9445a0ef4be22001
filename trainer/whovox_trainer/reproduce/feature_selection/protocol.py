"""The parameters of the paper's tests, and its second partition of the speakers (section 3.1)."""

from dataclasses import dataclass

import numpy as np

from whovox_trainer.genetic_algorithm import GaConfig
from whovox_trainer.paper_method.protocol import SearchProtocol

UTTERANCE_SECONDS = 3.55
UTTERANCE_COUNT = 25
TEST_ENROLMENT_COUNTS = (2, 3, 4, 5)  # Enrolment utterances per speaker.
CONTROL_ENROLMENT_COUNT = 2  # For the searches that the paper lacks.
SUBSET_SIZES = (38, 30, 25, 20, 15, 10, 9, 8, 7, 6, 5)


@dataclass(frozen=True, kw_only=True)
class Protocol(SearchProtocol):
    """The parameters of the search and of the tests. The defaults are the paper's."""

    test_group_count: int = 12
    subset_sizes: tuple[int, ...] = SUBSET_SIZES  # K of Table 5
    future_work_subset_sizes: tuple[int, ...] = (15, 10, 5)  # Each must be in `subset_sizes`.
    future_work_group_count: int = 5  # The future work uses this many of the search groups.

    def draw_test_groups(self, speaker_count: int) -> np.ndarray:
        """Return the second partition, as (groups, group size) indices of all the speakers."""
        rng = self.create_rng("second partition")
        return self._draw_groups(np.arange(speaker_count), self.test_group_count, rng)


QUICK_PROTOCOL = Protocol(
    search_group_count=4,
    test_group_count=4,
    future_work_group_count=2,
    ga_config=GaConfig(population=20, generations=8),
)
