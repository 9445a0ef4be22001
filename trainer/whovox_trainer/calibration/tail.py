"""Models the tail of impostor scores as a line in -log2 of the false acceptance rate (FAR)."""

from typing import NamedTuple

import numpy as np

MIN_MEASURED_FAR = 2.0**-8
MIN_SLOPE = 0.003


class TailFit(NamedTuple):
    """raw score = offset + slope * bits, where bits = -log2(FAR)."""

    offset: float
    slope: float


def fit_impostor_tail(impostor_scores: np.ndarray, pair_count: int) -> TailFit:
    """Fit the line through two upper quantiles of the scores of `pair_count` speaker pairs.

    The real tail is lighter than the line, so at higher scores the FAR is overestimated.
    """
    low_far = float(np.clip(4 / pair_count, MIN_MEASURED_FAR, 1 / 8))
    high_far = min(8 * low_far, 1 / 2)
    low_score, high_score = np.quantile(impostor_scores, [1 - high_far, 1 - low_far])
    slope = max((high_score - low_score) / np.log2(high_far / low_far), MIN_SLOPE)
    return TailFit(high_score + slope * np.log2(low_far), slope)
