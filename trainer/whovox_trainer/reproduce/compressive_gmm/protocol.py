"""The parameters of the experiments. The paper gives n, K and m for Figures 3 to 5, and 30 runs.

In the paper's notation, n is the number of features, K of mixture components, m of frequencies in
the sketch and N of data points.
"""

from dataclasses import dataclass

import numpy as np

FEATURE_COUNT, FREQUENCY_COUNT = 10, 1000  # n and m of Figures 3 and 4
FIGURE2_FEATURE_COUNTS, FIGURE2_COMPONENT_COUNT = (2, 20), 5
FIGURE3_COMPONENT_COUNT = 20
FIGURE5_FEATURE_COUNT = 15


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The configurable parameters. Equal protocols give equal tables, except for the timings."""

    seed: int = 0
    run_count: int = 30  # Random mixtures, over which the median KL divergence is taken.
    point_count: int = 100_000  # N of Figures 2 and 5
    size_ratios: tuple[float, ...] = (1, 1.5, 2, 3, 4, 6, 10)  # m / (K n) of Figures 2 and 5
    figure3_point_counts: tuple[int, ...] = (1000, 10_000, 100_000, 300_000, 1_000_000, 3_000_000)
    figure4_point_counts: tuple[int, ...] = (1000, 10_000, 100_000, 300_000)
    figure4_component_counts: tuple[int, ...] = (5, 20)
    figure5_component_counts: tuple[int, ...] = (5, 10, 20)
    ubm_component_count: int = 64  # K of Figure 6
    ubm_frequency_counts: tuple[int, ...] = (1024, 3000, 10_000, 100_000)  # m of Figure 6
    max_speaker_count: int = 1000  # In each of Figure 6's training and test sets.

    def create_rng(self, *stream_ids: int) -> np.random.Generator:
        """Return an independent generator for `stream_ids`: the figure, the size and the run."""
        return np.random.default_rng([self.seed, *stream_ids])


QUICK_PROTOCOL = Protocol(
    run_count=3,
    point_count=20_000,
    size_ratios=(1, 2, 4, 8),
    figure3_point_counts=(1000, 10_000, 100_000),
    figure4_point_counts=(1000, 30_000),
    ubm_component_count=16,
    ubm_frequency_counts=(1000, 8000),
    max_speaker_count=12,
)
