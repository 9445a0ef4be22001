"""The evaluation protocol: how a speaker's audio is split into an enrolment and test clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from whovox.audio import SAMPLE_RATE, Samples
from whovox.enrolment import ADVISED_SPEECH_SECONDS, MIN_SPEECH_SECONDS
from whovox.errors import AudioError
from whovox_trainer.data.recording import Recording, group_by_session, take_blocks
from whovox_trainer.errors import check_limits

OTHER_SESSION, SAME_SESSION = CONDITIONS = ("other_session", "same_session")
MAX_CLIP_COUNT = 20  # per speaker and condition, so that no speaker dominates a rate
MIN_CLIP_SECONDS = 0.5

# The reasons for excluding a speaker.
ENROLMENT_TOO_SHORT = f"the enrolment has less than {MIN_SPEECH_SECONDS:g} s of speech"
NO_TEST_AUDIO = "no audio remains for test clips"


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The settings of an evaluation on a corpus. Durations are of audio, including pauses."""

    false_accept: float = 0.01  # The target false acceptance rate (FAR), as a fraction.
    enrolled: int = 5  # The size of the enrolled set that the threshold is chosen for.
    enrolment_seconds: float = 20
    clip_seconds: float = 4
    seed: int = 0  # It shuffles the speakers into cohorts, halves and enrolled sets.

    def __post_init__(self) -> None:
        check_limits(
            self,
            {
                "false_accept": (1e-6, 0.5),
                "enrolled": (1, 1000),
                "enrolment_seconds": (MIN_SPEECH_SECONDS, 600),
                "clip_seconds": (MIN_CLIP_SECONDS, 60),
                "seed": (0, 2**63),
            },
        )


@dataclass(frozen=True, eq=False)
class AudioSplit:
    """One speaker's decoded audio, as one segment per recording."""

    enrolment: list[Samples]
    test_by_condition: dict[str, list[Samples]]
    read_errors: list[str]


def format_condition(condition: str) -> str:
    """Return the display name of one of CONDITIONS."""
    return condition.replace("_", " ")


def split_speaker_audio(recordings: Sequence[Recording], protocol: Protocol) -> AudioSplit:
    """Split one speaker's `recordings` into enrolment and test audio, decoding only what is used.

    A remainder that is shorter than a clip would count as an unusually hard clip, so it is dropped.
    """
    sessions = group_by_session(recordings)
    test_seconds = MAX_CLIP_COUNT * protocol.clip_seconds
    clip_length = round(protocol.clip_seconds * SAMPLE_RATE)
    read_errors: list[str] = []
    read_segments = partial(_read_segments, min_length=clip_length, read_errors=read_errors)

    # Enroll from the first session that is long enough, or else from the longest.
    session_audio, enrolment_session = list[Samples](), recordings[0].session
    for name, session in islice(sessions.items(), MAX_CLIP_COUNT):
        segments = list(read_segments(session, protocol.enrolment_seconds + test_seconds))
        if sum_seconds(segments) > sum_seconds(session_audio):
            session_audio, enrolment_session = segments, name
        if sum_seconds(session_audio) >= min(protocol.enrolment_seconds, ADVISED_SPEECH_SECONDS):
            break

    other_sessions = subsample_evenly(
        [session for name, session in sessions.items() if name != enrolment_session]
    )
    other_audio = [
        segment
        for session in other_sessions
        for segment in read_segments(session, test_seconds / len(other_sessions))
    ]
    # Without another session, a third of the audio is reserved for testing.
    session_seconds = sum_seconds(session_audio)
    max_seconds = session_seconds if other_audio else session_seconds * 2 / 3
    enrolment, rest = split_segments(session_audio, min(protocol.enrolment_seconds, max_seconds))
    is_split_within_segment = len(enrolment) + len(rest) > len(session_audio)
    if is_split_within_segment and len(rest) > 1 and len(rest[0]) < clip_length:
        del rest[0]
    return AudioSplit(enrolment, {OTHER_SESSION: other_audio, SAME_SESSION: rest}, read_errors)


def select_test_clips(segments: Sequence[Samples], protocol: Protocol) -> list[Samples]:
    """Return one condition's test clips. A segment that is shorter than a clip is one clip."""
    clips = (
        clip
        for segment in segments
        for clip in cut_clips(segment, protocol.clip_seconds) or [segment]
    )
    return subsample_evenly([clip for clip in clips if len(clip) >= MIN_CLIP_SECONDS * SAMPLE_RATE])


def sum_seconds(segments: Sequence[Samples]) -> float:
    """Return the total duration of `segments`."""
    return sum(map(len, segments)) / SAMPLE_RATE


def split_segments(
    segments: Sequence[Samples], seconds: float
) -> tuple[list[Samples], list[Samples]]:
    """Return the first `seconds` of `segments`, and the rest, without empty segments."""
    head, tail, remaining_count = [], [], round(seconds * SAMPLE_RATE)
    for segment in segments:
        head.append(segment[:remaining_count])
        tail.append(segment[remaining_count:])
        remaining_count -= len(head[-1])
    return list(filter(len, head)), list(filter(len, tail))


def cut_clips(samples: Samples, seconds: float) -> list[Samples]:
    """Cut `samples` into consecutive clips of exactly `seconds`, and drop the remainder."""
    length = round(seconds * SAMPLE_RATE)
    starts = range(0, len(samples) - length + 1, length)
    return [samples[start : start + length] for start in starts]


def subsample_evenly[T](items: Sequence[T]) -> list[T]:
    """Return at most MAX_CLIP_COUNT evenly spaced `items`."""
    count = min(len(items), MAX_CLIP_COUNT)
    return [items[index * len(items) // count] for index in range(count)]


def _read_segments(
    recordings: Sequence[Recording], seconds: float, *, min_length: int, read_errors: list[str]
) -> Iterator[Samples]:
    """Yield each recording's samples up to `seconds` in total, and append to `read_errors`.

    The last recording is skipped if it would be truncated to fewer than `min_length` samples.
    """
    remaining_count = round(seconds * SAMPLE_RATE)
    for recording in recordings:
        try:
            blocks = list(take_blocks(recording.read_blocks(), remaining_count))
        except AudioError as error:
            read_errors.append(str(error))
            continue
        sample_count = sum(map(len, blocks))
        if blocks and remaining_count >= min(min_length, sample_count):
            yield np.concatenate(blocks)[:remaining_count]
        if (remaining_count := remaining_count - sample_count) <= 0:
            return
