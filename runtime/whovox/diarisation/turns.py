"""Divides the clustered frames of a recording into turns."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox.base import Base
from whovox.diarisation.clustering import cluster_frames
from whovox.diarisation.comparison import group_indices
from whovox.diarisation.naming import name_clusters, relabel_turns
from whovox.enrolled_set import EnrolledSet
from whovox.kernels.parameters import get_frame_period
from whovox.results import Turn
from whovox.scoring import Scorer, SpeechStatistics
from whovox.speech_frames import SpeechFrames

MAX_PAUSE_SAMPLES = SAMPLE_RATE  # A longer pause ends a turn.
# The voice activity detector misses the weak sounds at both ends of a turn.
PADDING_SAMPLES = SAMPLE_RATE // 5
CONTEXT_SECONDS = 0.6  # of speech, for which a frame still depends much on the earlier frames


def find_turns(
    enrolled_set: EnrolledSet,
    scorer: Scorer,
    frames: SpeechFrames,
    sample_count: int,
    speaker_count: int | None = None,
    on_progress: Callable[[float], object] = lambda _fraction: None,
) -> list[Turn]:
    """Return the turns, in order, of a recording with `sample_count` samples and these `frames`."""
    if not len(frames):
        return []
    base = enrolled_set.base
    labels = cluster_frames(base, frames, speaker_count, on_progress=on_progress)
    labels = _absorb_onsets(base, frames, labels)
    if enrolled_set.names:
        frame_ranges = split_turns(frames, labels)
        labels = relabel_turns(scorer, frames, labels, frame_ranges, can_add=speaker_count is None)
    results = name_clusters(scorer, frames, group_indices(labels))
    frame_ranges = split_turns(frames, labels)
    times = compute_turn_times(base, frames, frame_ranges, sample_count)
    return [
        Turn(
            start_time,
            end_time,
            enrolled_set.get_speaker_name(result := results[labels[first]]),
            SpeechStatistics.from_frames(base, frames[first:end]).is_narrowband,
            result.reason,
            cluster=int(labels[first]) + 1,
            score=result.best_score,
        )
        for (first, end), (start_time, end_time) in zip(frame_ranges, times, strict=True)
    ]


def _absorb_onsets(base: Base, frames: SpeechFrames, labels: np.ndarray) -> np.ndarray:
    """Give a short run between a long pause and a change to the speaker who follows it.

    The backend's context spans the pause, so such a run resembles the previous speaker.
    """
    labels, follows_pause = labels.copy(), np.diff(frames.start_samples) > MAX_PAUSE_SAMPLES
    for first, end in split_turns(frames, labels)[1:-1]:
        is_onset = follows_pause[first - 1] and not follows_pause[end - 1]
        is_short = (end - first) * base.frame_seconds <= CONTEXT_SECONDS
        if is_onset and is_short and labels[first] == labels[first - 1]:
            labels[first:end] = labels[end]
    return labels


def split_turns(frames: SpeechFrames, labels: np.ndarray) -> list[tuple[int, int]]:
    """Return the (first, end) frames of each run of one label that has no long pause."""
    is_boundary = (np.diff(labels) != 0) | (np.diff(frames.start_samples) > MAX_PAUSE_SAMPLES)
    return list(pairwise([0, *(np.flatnonzero(is_boundary) + 1).tolist(), len(frames)]))


def compute_turn_times(
    base: Base, frames: SpeechFrames, frame_ranges: list[tuple[int, int]], sample_count: int
) -> list[tuple[float, float]]:
    """Return the padded (start, end) seconds of consecutive `frame_ranges`. They do not overlap."""
    first_frames, end_frames = np.transpose(frame_ranges)
    starts = frames.start_samples[first_frames]
    ends = frames.start_samples[end_frames - 1] + get_frame_period(base.parameters)
    limits = np.concatenate([[0], (ends[:-1] + starts[1:]) // 2, [sample_count]])
    starts = np.maximum(starts - PADDING_SAMPLES, limits[:-1])
    ends = np.minimum(ends + PADDING_SAMPLES, limits[1:])
    seconds = np.array([starts, ends]) * 100 // SAMPLE_RATE / 100
    return list(zip(*seconds.tolist(), strict=True))
