"""Accumulates one speaker's speech before it is added to a model."""

from collections.abc import Iterable

from whovox.audio import SAMPLE_RATE, Audio, Converter, Samples, get_audio_name, read_blocks
from whovox.audio.cropping import crop_blocks
from whovox.base import Base
from whovox.kernels.parameters import EnrolmentStats
from whovox.kernels.recognition.enrolment import (
    ADVISED_SPEECH_SAMPLES,
    MIN_ADDED_SPEECH_SAMPLES,
    MIN_SPEECH_SAMPLES,
)
from whovox.scoring import SpeechStatistics
from whovox.speaker_check import RecordedSpeech, describe_other_speakers, join_items
from whovox.speech_frames import FrameRecorder
from whovox.storage.locking import InstanceLock
from whovox.time_ranges import TimeRange

MIN_SPEECH_SECONDS = MIN_SPEECH_SAMPLES / SAMPLE_RATE
MIN_ADDED_SPEECH_SECONDS = MIN_ADDED_SPEECH_SAMPLES / SAMPLE_RATE
ADVISED_SPEECH_SECONDS = ADVISED_SPEECH_SAMPLES / SAMPLE_RATE


class Enrolment:
    """The statistics of one speaker's speech, for `Model.add`. It keeps no samples.

    With `check_speakers`, it also keeps the speech frames, in which `Model.add` looks for a second
    speaker. That doubles the time per recording.
    """

    def __init__(self, base: Base, *, check_speakers: bool = True) -> None:
        self.base = base
        self.stats = EnrolmentStats()  # The template is computed from these.
        self.test_statistics = SpeechStatistics(base)  # The same speech, to score against others.
        self.lock = InstanceLock()  # It guards the statistics and the frames.
        self._converters_by_rate: dict[int, Converter] = {}
        self._live_recorder = FrameRecorder(base) if check_speakers else None
        self._recordings: list[RecordedSpeech] = []
        self._checked_result: tuple[int, str | None] = 0, None  # with the frame count at the time

    @property
    def seconds(self) -> float:
        """The duration of the speech so far, without pauses and noise."""
        return self.stats.frame_count * self.base.frame_seconds

    @property
    def level_db(self) -> float:
        """The level of the last 25 ms, in dB relative to full scale."""
        return self.test_statistics.level_db

    def push(self, chunk: Samples, *, rate: int = SAMPLE_RATE) -> None:
        """Add the next `chunk` of a live recording, whose sample rate is `rate` Hz."""
        with self.lock:
            if rate not in self._converters_by_rate:
                self._converters_by_rate = {rate: Converter(rate)}
            samples = self._converters_by_rate[rate].convert(chunk)
            self.test_statistics.add_enrolment_samples(samples, self.stats)
            if self._live_recorder:
                self._live_recorder.add_samples(samples)

    def add(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        ranges: Iterable[TimeRange] | None = None,
        description: str | None = None,
    ) -> None:
        """Add a recording, with the arguments of `Model.enroll`. A failure adds nothing.

        An error about another speaker refers to it by `description`, by default its file's name.
        """
        blocks = read_blocks(audio, rate=rate, channel=channel, track=track)
        with self.lock:
            statistics, stats = self.test_statistics.copy_for_new_recording(), self.stats.copy()
            recorder = FrameRecorder(self.base) if self._live_recorder else None
            expected_offset = 0
            for offset, block in crop_blocks(blocks, [(0, None)] if ranges is None else ranges):
                if offset != expected_offset:
                    statistics = statistics.copy_for_new_recording()
                    if recorder:
                        recorder.restart_at(offset)
                statistics.add_enrolment_samples(block, stats)
                if recorder:
                    recorder.add_samples(block)
                expected_offset = offset + len(block)
            self.test_statistics, self.stats = statistics, stats
            if recorder:
                default = get_audio_name(audio) or f"recording {len(self._recordings) + 1}"
                self._recordings.append(RecordedSpeech(description or default, recorder.frames))

    def describe_other_speakers(self) -> str | None:
        """Return which recordings or times have another speaker than the main one, if any do."""
        with self.lock:
            if self._live_recorder and self._checked_result[0] != self.stats.frame_count:
                live_speech = RecordedSpeech("the recording", self._live_recorder.copy_frames())
                description = describe_other_speakers(self.base, [*self._recordings, live_speech])
                self._checked_result = self.stats.frame_count, description
            return self._checked_result[1]

    def describe_recordings(self) -> str:
        """Return how a message refers to all the speech."""
        descriptions = [recording.description for recording in self._recordings]
        return join_items(descriptions) if descriptions else "the recording"
