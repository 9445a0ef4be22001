"""Compares groups of speech frames in calibrated bits, so that a threshold suits every base."""

from collections.abc import Sequence

import numpy as np

from whovox.base import Base
from whovox.kernels.parameters import EnrolmentStats, SpeakerTemplate
from whovox.scoring import Scorer, SpeechStatistics, compute_template, sum_enrolment_stats
from whovox.speech_frames import SpeechFrames

MAX_SAMPLE_SECONDS = 30  # More speech of a group adds time, and little accuracy.
FULL_THRESHOLD_SECONDS = 8.0
ALLOWANCE_BITS_PER_HALVING = 2.0  # One speaker's score falls with the duration of the speech.


def sample_frames(base: Base, frames: SpeechFrames, indices: np.ndarray) -> SpeechFrames:
    """Return at most MAX_SAMPLE_SECONDS of the `frames` at `indices`, evenly spaced."""
    count = min(len(indices), round(MAX_SAMPLE_SECONDS / base.frame_seconds))
    return frames[indices[np.linspace(0, len(indices) - 1, count, dtype=int)]]


def group_indices(labels: np.ndarray) -> list[np.ndarray]:
    """Return the ascending indices of each label, from 0 to the maximum."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def create_template(base: Base, frames: SpeechFrames) -> SpeakerTemplate:
    """Return the template that enrolling `frames` would give."""
    stats = sum_enrolment_stats(base, frames, np.zeros(len(frames), np.int32))
    return compute_template(base, EnrolmentStats.from_buffer_copy(stats.tobytes()))


def compute_duration_allowance(seconds: np.ndarray | float) -> np.ndarray:
    """Return the bits by which a same-speaker threshold is lower for `seconds` of speech."""
    halvings = np.log2(FULL_THRESHOLD_SECONDS / np.minimum(seconds, FULL_THRESHOLD_SECONDS))
    allowance: np.ndarray = ALLOWANCE_BITS_PER_HALVING * halvings
    return allowance


def compare_groups(base: Base, frames: SpeechFrames, groups: Sequence[np.ndarray]) -> np.ndarray:
    """Return the similarity in bits of each pair of `groups`, which are indices of `frames`.

    It is the mean score of each group against the other's template, plus the allowance for the
    shorter group's duration.
    """
    templates = [create_template(base, sample_frames(base, frames, group)) for group in groups]
    scorer = Scorer(base, SpeakerTemplate.stack(templates))
    scores = np.empty((len(groups), len(groups)), np.float32)
    for row, group in zip(scores, groups, strict=True):
        statistics = SpeechStatistics.from_frames(base, sample_frames(base, frames, group))
        row[:] = scorer.score_utterance(statistics).scores_q8 / 256
    allowances = compute_duration_allowance(np.array(list(map(len, groups))) * base.frame_seconds)
    similarities: np.ndarray = (scores + scores.T) / 2 + np.maximum.outer(allowances, allowances)
    return similarities
