"""Selects the commands of one speaker from those that arrive during an enrolment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

from whovox import Enrolment, Model
from whovox.audio import SAMPLE_RATE, Samples
from whovox.kernels.parameters import SpeakerTemplate
from whovox.kernels.recognition.calibration import MIN_TEST_FRAMES
from whovox.scoring import Scorer, compute_template, merge_enrolment_stats

# Bits, of a command against the other commands. It was chosen on training speakers who share
# a room. Omitting a command only costs another one, whereas an impostor's stays in the template.
MIN_CONSISTENT_SCORE = 6.0


@dataclass(frozen=True, eq=False)
class Command:
    samples: Samples
    enrolment: Enrolment
    has_enough_speech: bool  # for a score
    other_speaker_score: float  # of another enrolled speaker who is accepted, or minus infinity

    @classmethod
    def analyse(cls, samples: Samples, model: Model, name: str) -> Self:
        """Return the statistics of a command that is supposed to be of the speaker `name`."""
        enrolment, enrolled_set = Enrolment(model.base, check_speakers=False), model.enrolled_set
        enrolment.add(samples, rate=SAMPLE_RATE)
        statistics = enrolment.test_statistics
        result = enrolled_set.create_scorer().score_utterance(statistics)
        is_other_speaker = enrolled_set.get_speaker_name(result) not in (None, name)
        score = max(result.scores) if is_other_speaker else -math.inf
        has_enough_speech = enrolment.seconds >= MIN_TEST_FRAMES * model.base.frame_seconds
        return cls(samples, enrolment, has_enough_speech, score)


def select_consistent_commands(commands: Sequence[Command]) -> list[Command]:
    """Return the `commands` of the predominant speaker, by backward elimination.

    Each command is scored against a template of the others. The worst is removed until all reach
    MIN_CONSISTENT_SCORE, and their score as another enrolled speaker. The first command gets no
    preference, because it too may be another speaker's.
    """
    selected = [command for command in commands if command.has_enough_speech]
    while len(selected) > 1:
        margins = [_compute_margin(command, selected) for command in selected]
        if min(margins) >= 0:
            return selected
        del selected[margins.index(min(margins))]
    return [command for command in selected if command.other_speaker_score == -math.inf]


def _compute_margin(command: Command, selected: Sequence[Command]) -> float:
    base = command.enrolment.base
    other_stats = (other.enrolment.stats for other in selected if other is not command)
    template = compute_template(base, reduce(merge_enrolment_stats, other_stats))
    scorer = Scorer(base, SpeakerTemplate.stack([template]))
    score = scorer.score_utterance(command.enrolment.test_statistics).scores[0]
    return score - max(MIN_CONSISTENT_SCORE, command.other_speaker_score)
