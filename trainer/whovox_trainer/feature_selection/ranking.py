"""Ranks the features by their weights in several GA runs."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each feature's mean rank (1 is best) and mean weight (0 to 255) over the runs."""

    ranks: np.ndarray
    weights: np.ndarray

    def select_best(self, count: int) -> np.ndarray:
        """Return the indices of the `count` best-ranked features. The weight breaks a tie."""
        return np.lexsort([-self.weights, self.ranks])[:count]


def rank_features(best_individuals: np.ndarray) -> Ranking:
    """Rank the columns of (runs, features). Equal weights in a run get the mean of their ranks."""
    weights = best_individuals.astype(float)
    return Ranking(rankdata(-weights, axis=1).mean(axis=0), weights.mean(axis=0))
