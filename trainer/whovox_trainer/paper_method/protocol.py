"""The parameters of the paper's search, and its first partition of the speakers (section 3.1)."""

from dataclasses import dataclass, field

import numpy as np

from whovox_trainer.errors import check_limits
from whovox_trainer.genetic_algorithm import GaConfig

# Utterance indices. They are the same in every group, so no search uses a test utterance.
ENROLMENT, VALIDATION, TEST = slice(0, 5), slice(5, 15), slice(15, 25)
MAX_SPEAKER_COUNT = 204  # The size of the paper's corpus.
SEARCH_SPEAKER_FRACTION = 164 / MAX_SPEAKER_COUNT
# Enrolment utterances per speaker. The paper calls these 2U and 3U.
SEARCH_ENROLMENT_COUNTS = (2, 3)


@dataclass(frozen=True, kw_only=True)
class SearchProtocol:
    """The configurable parameters. The defaults are the paper's."""

    seed: int = 0
    group_size: int = 20
    search_group_count: int = 10
    ga_config: GaConfig = field(default_factory=GaConfig)

    def __post_init__(self) -> None:
        check_limits(self, {"seed": (0, 2**63), "group_size": (2, MAX_SPEAKER_COUNT)})

    def create_rng(self, purpose: str, *stream_ids: int) -> np.random.Generator:
        """Return an independent generator for `purpose` and `stream_ids`."""
        return np.random.default_rng([self.seed, *purpose.encode(), *stream_ids])

    def draw_search_groups(self, speaker_count: int) -> np.ndarray:
        """Return the first partition, as (groups, group size) indices of 80% of the speakers."""
        rng = self.create_rng("first partition")
        pool_size = max(round(SEARCH_SPEAKER_FRACTION * speaker_count), self.group_size)
        pool = rng.permutation(speaker_count)[:pool_size]
        return self._draw_groups(pool, self.search_group_count, rng)

    def _draw_groups(
        self, pool: np.ndarray, group_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Fill each group with the least used speakers of `pool`, breaking ties at random."""
        use_counts, groups = np.zeros(len(pool)), []
        for _ in range(group_count):
            indices = np.argsort(use_counts + rng.random(len(pool)))[: self.group_size]
            use_counts[indices] += 1
            groups.append(np.sort(pool[indices]))
        return np.array(groups)
