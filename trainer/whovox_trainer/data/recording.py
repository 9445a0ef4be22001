"""A recording, which is one speaker's file or segment, and operations on lists of recordings."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whovox import audio
from whovox.audio import SAMPLE_RATE, Samples
from whovox.enrolment import Enrolment
from whovox.errors import AudioError
from whovox.time_ranges import format_timestamp
from whovox_trainer.data.spool import read_segment


class Span(NamedTuple):
    """The part of a file that a recording consists of. With the path, it identifies the audio."""

    start: float = 0.0  # In seconds.
    end: float | None = None  # In seconds; None is the end of the file.
    channel: int | None = None  # Counted from 1; None follows the active channel.


WHOLE_FILE = Span()


@dataclass(frozen=True, slots=True)
class Recording:
    """One speaker's audio. Those with the same `session` were recorded in the same conditions."""

    path: Path
    speaker: str
    session: str = ""
    span: Span = WHOLE_FILE

    def read_blocks(self) -> Iterator[Samples]:
        """Return the recording as blocks of 16 kHz mono int16."""
        if self._has_full_duration():
            return audio.read_blocks(self.path, channel=self.span.channel)
        return audio.read_blocks(self._read_span(self.span.channel), rate=SAMPLE_RATE)

    def add_to_enrolment(
        self, enrolment: Enrolment, *, channel: int | None = None, track: int | None = None
    ) -> None:
        """Add the recording to `enrolment`. `channel` must not contradict `span.channel`."""
        if channel is None:
            channel = self.span.channel
        elif self.span.channel not in (None, channel):
            raise AudioError(
                f"{self.path}: channel {channel} was requested, but the corpus has {self.speaker} "
                f"on channel {self.span.channel}; omit the channel"
            )
        if self._has_full_duration():
            enrolment.add(self.path, channel=channel, track=track)
        else:
            description = f"{self.path} from {format_timestamp(self.span.start)}"
            samples = self._read_span(channel, track)
            enrolment.add(samples, rate=SAMPLE_RATE, description=description)

    def _has_full_duration(self) -> bool:
        return self.span.start == 0 and self.span.end is None

    def _read_span(self, channel: int | None, track: int | None = None) -> Samples:
        return read_segment(self.path, self.span.start, self.span.end, channel, track)


def take_blocks(blocks: Iterable[Samples], sample_count: float) -> Iterator[Samples]:
    """Yield whole `blocks` until they hold at least `sample_count` samples, and read no more."""
    for block in blocks:
        yield block
        if (sample_count := sample_count - len(block)) <= 0:
            return


def read_first_samples(recordings: Iterable[Recording], sample_count: int) -> Samples:
    """Return up to `sample_count` samples from the start of the concatenated `recordings`."""
    blocks = (block for recording in recordings for block in recording.read_blocks())
    samples = np.concatenate([np.empty(0, np.int16), *take_blocks(blocks, sample_count)])
    # A slice alone would keep the unused part of the last block in memory.
    return samples[:sample_count].copy() if len(samples) > sample_count else samples


def read_first_seconds(recordings: Iterable[Recording], seconds: float) -> Samples:
    """Return up to `seconds` of samples from the start of the concatenated `recordings`."""
    return read_first_samples(recordings, round(seconds * SAMPLE_RATE))


def group_by_speaker(recordings: Iterable[Recording]) -> dict[str, list[Recording]]:
    """Return `recordings` by speaker name, in order of first appearance."""
    return _group_recordings(recordings, lambda recording: recording.speaker)


def group_by_session(recordings: Iterable[Recording]) -> dict[str, list[Recording]]:
    """Return one speaker's `recordings` by session name, in order of first appearance."""
    return _group_recordings(recordings, lambda recording: recording.session)


def _group_recordings(
    recordings: Iterable[Recording], get_key: Callable[[Recording], str]
) -> dict[str, list[Recording]]:
    groups: dict[str, list[Recording]] = {}
    for recording in recordings:
        groups.setdefault(get_key(recording), []).append(recording)
    return groups
