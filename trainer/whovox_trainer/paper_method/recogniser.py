"""The paper's recogniser (sections 2.1.2 to 2.1.5), and its fitness."""

from dataclasses import dataclass, field

import numpy as np

from whovox_trainer.feature_selection.fitness import SpeakerGroup, apply_weights
from whovox_trainer.vq.histograms import (
    compute_log_probability_tables,
    count_codewords,
    score_histograms,
)
from whovox_trainer.vq.kmeans import fit_kmeans
from whovox_trainer.vq.search import find_nearest_codewords

MIN_CODEWORD_COUNT = 0.5  # With a floor of 0, nearly every score would be -inf.
RECOGNISER_VERSION = 1  # Increase it when the same weights would get another fitness.


@dataclass(frozen=True, eq=False)
class ScaledGroup(SpeakerGroup):
    """A group whose features are multiplied by `scales`. Every field is in the GA's cache key."""

    scales: np.ndarray = field(default_factory=lambda: np.ones(1))
    subset_size: int = 0  # K, if the genes select the features too.
    version: int = RECOGNISER_VERSION


def identify_clips(group: ScaledGroup, weights: np.ndarray) -> np.ndarray:
    """Return whether each clip is identified correctly, with a codebook fitted for `weights`.

    A feature whose weight is 0 is omitted.
    """
    gains = weights * group.scales
    if not gains.any():
        return np.zeros(len(group.clip_speakers), bool)
    gains, feature_indices = gains / gains.max(), np.flatnonzero(gains)
    points = apply_weights(group.enrolment_frames, gains, feature_indices)
    centroids = fit_kmeans(points)
    counts = count_codewords(group.enrolment_speakers, find_nearest_codewords(points, centroids))
    points = apply_weights(group.validation_frames, gains, feature_indices)
    histograms = count_codewords(group.validation_clips, find_nearest_codewords(points, centroids))
    tables = compute_log_probability_tables(counts, MIN_CODEWORD_COUNT)
    return group.compute_margins(score_histograms(histograms, tables)) > 0


def count_correct_clips(group: ScaledGroup, weights: np.ndarray) -> float:
    """Return the paper's fitness (equation 7), which has no term to break ties."""
    return float(identify_clips(group, weights).sum())
