"""Groups speech frames into steps, the unit of time in which diarisation assigns a speaker."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox.base import Base
from whovox.scoring import sum_enrolment_stats
from whovox.speech_frames import SpeechFrames

STEP_SECONDS = 0.2
MAX_GAP_IN_STEP = SAMPLE_RATE // 4  # samples between the starts of two frames
DIFFERENCE_STEPS = 2  # Adjacent sums of this many steps differ by the within-speaker variation.
SHRINKAGE_STEPS_PER_DIMENSION = 4  # With this many, the covariance is half isotropic.
UNIT_VARIANCE_STEPS = 5  # The sum of this many steps has the variance of as many independent ones.


@dataclass(frozen=True, eq=False)
class Steps:
    """Runs of frames of at most STEP_SECONDS, which span no pause."""

    base: Base
    frames: SpeechFrames
    boundaries: np.ndarray  # Step i has the frames from boundaries[i] up to boundaries[i + 1].

    @classmethod
    def from_frames(cls, base: Base, frames: SpeechFrames) -> Self:
        """Return the steps of one recording's `frames`."""
        indices = np.arange(len(frames))
        follows_pause = np.diff(frames.start_samples, prepend=0) > MAX_GAP_IN_STEP
        offsets = indices - np.maximum.accumulate(np.where(follows_pause, indices, 0))
        first_frames = np.flatnonzero(offsets % round(STEP_SECONDS / base.frame_seconds) == 0)
        return cls(base, frames, np.append(first_frames, len(frames)))

    def __len__(self) -> int:
        return len(self.boundaries) - 1

    @property
    def frame_counts(self) -> np.ndarray:
        """The number of frames in each step."""
        return np.diff(self.boundaries)

    def split_evenly(self, part_count: int) -> list[Self]:
        """Return `part_count` consecutive parts, whose frames are views."""
        parts = []
        for first, end in pairwise(np.linspace(0, len(self), part_count + 1, dtype=int)):
            boundaries = self.boundaries[first : end + 1]
            frames = self.frames[boundaries[0] : boundaries[-1]]
            parts.append(type(self)(self.base, frames, boundaries - boundaries[0]))
        return parts

    @property
    def weights(self) -> np.ndarray:
        """Each step's duration as a fraction of STEP_SECONDS."""
        return self.frame_counts.astype(np.float32) * (self.base.frame_seconds / STEP_SECONDS)

    @property
    def gap_seconds(self) -> np.ndarray:
        """The time from the previous speech frame to each step."""
        gaps: np.ndarray = np.diff(self.frames.start_samples, prepend=0)[self.boundaries[:-1]]
        seconds: np.ndarray = gaps / SAMPLE_RATE
        return seconds

    def compute_vectors(self) -> np.ndarray:
        """Return each step's sum of embeddings, or the square roots of its soft codeword counts."""
        step_indices = np.repeat(np.arange(len(self)), self.frame_counts)
        sums = sum_enrolment_stats(self.base, self.frames, step_indices)["sums_q10"]
        vectors: np.ndarray = sums.astype(np.float32)
        if self.base.backend == "encoder":
            return vectors[:, : self.base.parameters.vector_size - 1]
        np.sqrt(vectors, out=vectors)  # It stabilises the variance of a count.
        return vectors


def whiten_vectors(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return float32 (steps, dimensions) features, from the direction of each step's vector.

    A feature is the step's weight times its speaker's mean, plus noise that is white and of unit
    variance. This is within-class covariance normalisation (WCCN). The covariance comes from the
    differences between neighbouring steps, nearly all of which have one speaker.
    """
    features = normalise_rows(vectors) * weights[:, None]
    features -= np.outer(weights, features.sum(axis=0) / weights.sum())

    differences = _subtract_adjacent_sums(features, DIFFERENCE_STEPS)
    scatter = (differences.T @ differences).astype(np.float64)
    isotropic_scatter = SHRINKAGE_STEPS_PER_DIMENSION * np.trace(scatter) / len(differences)
    scatter[np.diag_indices_from(scatter)] += isotropic_scatter + 1e-6
    features = features @ np.linalg.inv(np.linalg.cholesky(scatter)).T.astype(np.float32)

    differences = _subtract_adjacent_sums(features, UNIT_VARIANCE_STEPS)
    variance = np.median(np.square(differences).mean(axis=1)) / (2 * UNIT_VARIANCE_STEPS)
    whitened_features: np.ndarray = features / np.float32(np.sqrt(variance) + 1e-9)
    return whitened_features


def sum_windows(rows: np.ndarray, length: int) -> np.ndarray:
    """Return for each row the sum of the `length` rows around it, or of fewer at the ends."""
    sums, indices = np.cumulative_sum(rows, axis=0, include_initial=True), np.arange(len(rows))
    starts = indices - length // 2
    window_sums: np.ndarray = sums[np.minimum(starts + length, len(rows))] - sums[starts.clip(0)]
    return window_sums


def normalise_rows(rows: np.ndarray) -> np.ndarray:
    """Return `rows` scaled to unit length. A row of zeros stays so."""
    unit_rows: np.ndarray = rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9)
    return unit_rows


def _subtract_adjacent_sums(features: np.ndarray, length: int) -> np.ndarray:
    sums = sum_windows(features, length)
    differences: np.ndarray = sums[length:] - sums[:-length]
    return differences
