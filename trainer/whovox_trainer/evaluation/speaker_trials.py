"""Reduces a speaker's audio to templates and clip statistics, so that it is processed only once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from whovox.audio import SAMPLE_RATE, Samples
from whovox.base import Base
from whovox.enrolment import MIN_SPEECH_SECONDS, Enrolment
from whovox.kernels.parameters import SpeakerTemplate
from whovox.scoring import SpeechStatistics, compute_template
from whovox_trainer.data.recording import Recording
from whovox_trainer.evaluation.protocol import (
    ENROLMENT_TOO_SHORT,
    NO_TEST_AUDIO,
    AudioSplit,
    Protocol,
    cut_clips,
    select_test_clips,
    split_segments,
    split_speaker_audio,
    subsample_evenly,
    sum_seconds,
)

# The points of the curves of identification error.
CLIP_DURATIONS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)  # seconds
ENROLMENT_FRACTIONS = (1 / 8, 1 / 4, 1 / 2, 1.0)


@dataclass(eq=False)
class SpeakerTrials:
    """One speaker's enrolment and test sides for one base. It holds no audio."""

    name: str
    enrolment_seconds: float
    exclusion_reason: str | None = None
    templates: list[SpeakerTemplate] = field(default_factory=list)  # per ENROLMENT_FRACTIONS
    clips: dict[str, list[SpeechStatistics]] = field(default_factory=dict)  # by condition
    # The same audio, concatenated and cut again. The key is (condition, one of CLIP_DURATIONS).
    clips_by_duration: dict[tuple[str, float], list[SpeechStatistics]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PreparedSpeaker:
    """One speaker's trials for each base, all from the same audio."""

    trials_by_base: list[SpeakerTrials]
    read_errors: list[str]

    @property
    def exclusion_reason(self) -> str | None:
        """Why some base cannot use the speaker, who is then excluded for every base."""
        return next(filter(None, (trials.exclusion_reason for trials in self.trials_by_base)), None)


def prepare_speaker(
    settings: tuple[Sequence[Base], Protocol], recordings: Sequence[Recording]
) -> PreparedSpeaker:
    """Split one speaker's `recordings`, and process the audio with each base in `settings`."""
    bases, protocol = settings
    name, split = recordings[0].speaker, split_speaker_audio(recordings, protocol)
    trials_by_base = [_build_speaker_trials(name, base, protocol, split) for base in bases]
    return PreparedSpeaker(trials_by_base, split.read_errors)


def _build_speaker_trials(
    name: str, base: Base, protocol: Protocol, split: AudioSplit
) -> SpeakerTrials:
    trials = SpeakerTrials(name, sum_seconds(split.enrolment))
    for fraction in ENROLMENT_FRACTIONS:
        enrolment = Enrolment(base, check_speakers=False)
        for segment in split_segments(split.enrolment, fraction * trials.enrolment_seconds)[0]:
            enrolment.add(segment, rate=SAMPLE_RATE)
        trials.templates.append(compute_template(base, enrolment.stats))
    if enrolment.seconds < MIN_SPEECH_SECONDS:
        trials.exclusion_reason = ENROLMENT_TOO_SHORT
        return trials
    for condition, segments in split.test_by_condition.items():
        if clips := select_test_clips(segments, protocol):
            trials.clips[condition] = _compute_statistics(base, clips)
            samples = np.concatenate(segments)
            for seconds in CLIP_DURATIONS:
                clips = subsample_evenly(cut_clips(samples, seconds))
                trials.clips_by_duration[condition, seconds] = _compute_statistics(base, clips)
    if not trials.clips:
        trials.exclusion_reason = NO_TEST_AUDIO
    return trials


def _compute_statistics(base: Base, clips: Iterable[Samples]) -> list[SpeechStatistics]:
    return [SpeechStatistics.from_blocks(base, [clip]) for clip in clips]
