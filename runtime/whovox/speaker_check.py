"""Finds the speech in an enrolment that is not its main speaker's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox.base import Base
from whovox.diarisation.clustering import cluster_frames, link_groups
from whovox.diarisation.comparison import compare_groups, group_indices
from whovox.diarisation.turns import split_turns
from whovox.speech_frames import SpeechFrames
from whovox.time_ranges import format_time_range

# The similarities below which speech is of another speaker. Rooms and microphones differ
# between recordings.
SAME_RECORDING_BITS, OTHER_RECORDING_BITS = 1.0, 0.5
MIN_OTHER_SECONDS = 2.0  # Less of a recording may be a laugh or a cough,
MIN_OTHER_FRACTION = 0.1  # and a smaller fraction of it hardly changes the template.
MAX_LINKED_RECORDINGS = 1000  # Linkage is quadratic. Any others are only compared with the result.
MAX_UNLINKED_SECONDS = 30  # of speech; importing SciPy takes longer than such an enrolment
MAX_LISTED_ITEMS = 6


@dataclass(frozen=True, eq=False)
class RecordedSpeech:
    """The speech frames of one recording, and how a message refers to it."""

    description: str
    frames: SpeechFrames


def describe_other_speakers(base: Base, recordings: Sequence[RecordedSpeech]) -> str | None:
    """Return which `recordings` or times have another speaker than the main one, if any do."""
    recordings = [recording for recording in recordings if len(recording.frames)]
    findings = list(filter(None, (_check_recording(base, recording) for recording in recordings)))
    if findings:
        return join_items(findings, "; ")
    return _compare_recordings(base, recordings) if len(recordings) > 1 else None


def _check_recording(base: Base, recording: RecordedSpeech) -> str | None:
    frames = recording.frames
    min_frame_count = max(MIN_OTHER_SECONDS / base.frame_seconds, MIN_OTHER_FRACTION * len(frames))
    if len(frames) < 2 * min_frame_count:
        return None
    is_long = len(frames) * base.frame_seconds > MAX_UNLINKED_SECONDS
    groups = group_indices(labels := cluster_frames(base, frames, uses_linkage=is_long))
    is_other = _find_other_groups(base, frames, groups, SAME_RECORDING_BITS)[labels]
    if is_other.sum() < min_frame_count:
        return None
    seconds = frames.start_samples / SAMPLE_RATE
    times = [
        format_time_range(seconds[first], seconds[end - 1] + base.frame_seconds)
        for first, end in split_turns(frames, is_other)
        if is_other[first]
    ]
    return f"{recording.description} has another voice at {join_items(times)}"


def _compare_recordings(base: Base, recordings: list[RecordedSpeech]) -> str | None:
    frames = SpeechFrames.concatenate([recording.frames for recording in recordings])
    frame_counts = [len(recording.frames) for recording in recordings]
    groups = group_indices(np.repeat(np.arange(len(recordings)), frame_counts))
    labels = np.arange(len(groups))
    linked_groups = groups[:MAX_LINKED_RECORDINGS]
    labels[: len(linked_groups)] = link_groups(base, frames, linked_groups, OTHER_RECORDING_BITS)
    labels = np.unique_inverse(labels).inverse_indices
    groups = group_indices(np.repeat(labels, frame_counts))
    # Pooled, the short recordings of one session can match although they do not one by one.
    is_other = _find_other_groups(base, frames, groups, OTHER_RECORDING_BITS)[labels]
    if not is_other.any():
        return None
    others, mains = (
        join_items([recordings[index].description for index in np.flatnonzero(mask)])
        for mask in (is_other, ~is_other)
    )
    return f"the voice in {others} is not the one in {mains}"


def _find_other_groups(
    base: Base, frames: SpeechFrames, groups: list[np.ndarray], threshold: float
) -> np.ndarray:
    """Return for each group whether its similarity to the longest one is below `threshold`."""
    main_group = max(groups, key=len)
    return np.array(
        [
            group is not main_group
            and compare_groups(base, frames, [group, main_group])[0, 1] < threshold
            for group in groups
        ]
    )


def join_items(items: list[str], separator: str = ", ") -> str:
    """Return the first MAX_LISTED_ITEMS of `items`, and the number of the others."""
    omitted_count = len(items) - MAX_LISTED_ITEMS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return separator.join(items[:MAX_LISTED_ITEMS]) + suffix
