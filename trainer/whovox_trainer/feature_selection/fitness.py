"""The GA's fitness: identification accuracy in a group of speakers, with a new codebook."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whovox.native.jit import compile_function
from whovox_trainer.vq.histograms import (
    compute_llr_tables,
    count_codewords,
    estimate_background,
    score_histograms,
)
from whovox_trainer.vq.kmeans import fit_kmeans
from whovox_trainer.vq.search import find_nearest_codewords

RELEVANCE_FACTOR = 32  # frames of the background model in each speaker's model


@dataclass(frozen=True, eq=False)
class SpeakerGroup:
    """Enrolment frames and validation clips, as int16 (frames, features) within +-255."""

    enrolment_frames: np.ndarray  # shuffled
    enrolment_speakers: np.ndarray  # the speaker index of each frame
    validation_frames: np.ndarray
    validation_clips: np.ndarray  # the clip index of each frame
    clip_speakers: np.ndarray  # the speaker index of each clip

    @classmethod
    def from_speakers(
        cls,
        enrolments: Sequence[np.ndarray],
        clips: Sequence[Sequence[np.ndarray]],
        rng: np.random.Generator,
    ) -> Self:
        """Return the group with each speaker's `enrolments` frames and validation `clips`."""
        all_clips = [clip for speaker_clips in clips for clip in speaker_clips]
        permutation = rng.permutation(sum(map(len, enrolments)))
        return cls(
            np.concatenate(enrolments)[permutation],
            _index_parts(enrolments)[permutation],
            np.concatenate(all_clips),
            _index_parts(all_clips),
            _index_parts(clips),
        )

    def score_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return (clips, speakers): the mean log-likelihood ratios with uint8 feature `weights`."""
        feature_indices = np.flatnonzero(weights) if weights.any() else np.arange(1)
        return self.score_transform(lambda frames: apply_weights(frames, weights, feature_indices))

    def score_transform(self, transform: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the same as `score_weights`, for a `transform` to int16 points within +-255."""
        points = transform(self.enrolment_frames)
        centroids = fit_kmeans(points)
        counts = count_codewords(self.enrolment_speakers, find_nearest_codewords(points, centroids))
        codewords = find_nearest_codewords(transform(self.validation_frames), centroids)
        histograms = count_codewords(self.validation_clips, codewords)
        tables = compute_llr_tables(
            counts, estimate_background(counts.sum(axis=0)), RELEVANCE_FACTOR
        )
        scores: np.ndarray = score_histograms(histograms, tables) / histograms.sum(1, keepdims=True)
        return scores

    def compute_margins(self, scores: np.ndarray) -> np.ndarray:
        """Return each clip's target score minus its highest impostor score."""
        is_target = np.eye(scores.shape[1], dtype=bool)[self.clip_speakers]
        margins: np.ndarray = scores[is_target] - np.where(is_target, -np.inf, scores).max(axis=1)
        return margins

    def compute_fitness(self, weights: np.ndarray) -> float:
        """Return the fitness of the uint8 feature `weights`."""
        return self.compute_fitness_from_scores(self.score_weights(weights))

    def compute_fitness_from_scores(self, scores: np.ndarray) -> float:
        """Return the count of identified clips, plus a fraction that rises with the mean margin."""
        margins = self.compute_margins(scores)
        return float((margins > 0).sum() + 0.5 + np.arctan(margins.mean()) / np.pi)


def apply_weights(
    frames: np.ndarray, weights: np.ndarray, feature_indices: np.ndarray
) -> np.ndarray:
    """Return the columns `feature_indices` of `frames`, times `weights` over their maximum."""
    weights_q8 = np.rint(256 * weights[feature_indices].astype(float) / max(weights.max(), 1))
    if len(feature_indices) < frames.shape[1]:
        frames = frames[:, feature_indices].copy()
    points = np.empty(frames.shape, np.int16)
    _multiply_columns(frames, weights_q8.astype(np.int32), points)
    return points


@compile_function
def _multiply_columns(frames: Any, weights_q8: Any, points: Any) -> None:
    for row in range(len(frames)):
        for column in range(len(weights_q8)):
            points[row, column] = np.int32(frames[row, column] * weights_q8[column] + 128) >> 8


def _index_parts(parts: Sequence[Sized]) -> np.ndarray:
    """Return, for each item of the concatenated `parts`, the index of its part."""
    return np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
