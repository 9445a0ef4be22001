"""Open-set identification, which may answer "unknown", and the choice of its threshold.

Each cohort is split into a tuning half, which chooses the threshold, and a validation half, which
measures it. The halves are never scored against each other.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from whovox.base import Base
from whovox.kernels.parameters import SpeakerTemplate
from whovox.scoring import MAX_THRESHOLD, Scorer
from whovox_trainer.evaluation.metrics import Rate, estimate_rate
from whovox_trainer.evaluation.protocol import CONDITIONS
from whovox_trainer.evaluation.speaker_trials import SpeakerTrials

MIN_TUNING_SPEAKER_COUNT = 4  # A target and an impostor in each half.

# One clip, identified against one enrolled set without a threshold.
TRIAL_DTYPE = np.dtype(
    [
        ("speaker_index", np.int32),
        ("set_index", np.int32),  # The speaker index of the enrolled set's first speaker.
        ("condition_index", np.int8),
        ("is_tuning", bool),
        ("is_target", bool),  # The clip's speaker is in the enrolled set.
        ("is_identified", bool),  # Some speaker is accepted if `top_score_q8` is high enough.
        ("is_correct", bool),
        ("top_score_q8", np.int32),
    ]
)


def count_required_speakers(set_size: int) -> int:
    """Return the smallest cohort whose halves each have `set_size` targets and an impostor."""
    return 2 * set_size + 2


def limit_set_size(requested_size: int, cohort_size: int) -> int:
    """Return the size, at most `requested_size`, that leaves an impostor in each cohort half."""
    return max(1, min(requested_size, cohort_size // 2 - 1))


def run_trials(
    base: Base, cohort: Sequence[SpeakerTrials], speaker_offset: int, set_size: int
) -> np.ndarray:
    """Identify each clip against every enrolled set of its half. Return a TRIAL_DTYPE array.

    `speaker_offset` is the index of the cohort's first speaker in the whole evaluation.
    """
    trials = []
    for half, set_indices, is_tuning in _generate_enrolled_sets(len(cohort), set_size):
        templates = SpeakerTemplate.stack([cohort[index].templates[-1] for index in set_indices])
        scorer = Scorer(base, templates, -MAX_THRESHOLD)
        for index in half:
            sides = speaker_offset + index, speaker_offset + set_indices[0]
            for condition, clips in cohort[index].clips.items():
                labels = (*sides, CONDITIONS.index(condition), is_tuning, index in set_indices)
                for clip in clips:
                    result = scorer.score_utterance(clip)
                    if result.speaker_index is None:
                        trials.append((*labels, False, False, 0))
                    else:
                        is_correct = set_indices[result.speaker_index] == index
                        trials.append((*labels, True, is_correct, result.scores_q8.max()))
    return np.array(trials, TRIAL_DTYPE)


def _generate_enrolled_sets(
    cohort_size: int, set_size: int
) -> Iterator[tuple[list[int], list[int], bool]]:
    """Yield the indices of a half, those of an enrolled set in it, and whether it is for tuning."""
    half_count = 2 if cohort_size >= MIN_TUNING_SPEAKER_COUNT else 1
    halves = np.array_split(np.arange(cohort_size), half_count)
    for half in halves:
        for start in range(0, len(half), set_size):
            set_indices = half.take(range(start, start + set_size), mode="wrap")
            yield half.tolist(), set_indices.tolist(), half is not halves[-1]


@dataclass(frozen=True)
class OpenSetResult:
    """The rates of open-set identification with `set_size` enrolled speakers at one threshold."""

    threshold: float
    set_size: int
    speaker_count: int  # The number of speakers whose clips the rates are measured on.
    strangers_named: Rate  # The false acceptance rate (FAR) of impostor trials.
    correct_rates: dict[str, Rate]  # Of target trials, by condition.
    misidentification_rates: dict[str, Rate]

    @classmethod
    def from_trials(
        cls, trials: np.ndarray, threshold: float, threshold_q8: int, set_size: int
    ) -> Self:
        """Return the rates of `trials` at `threshold`, which the kernels use as `threshold_q8`."""
        speakers, is_impostor = trials["speaker_index"], ~trials["is_target"]
        is_accepted = trials["is_identified"] & (trials["top_score_q8"] >= threshold_q8)
        target_masks = {
            condition: mask
            for index, condition in enumerate(CONDITIONS)
            if (mask := trials["is_target"] & (trials["condition_index"] == index)).any()
        }

        def estimate_target_rates(outcomes: np.ndarray) -> dict[str, Rate]:
            return {
                condition: estimate_rate(outcomes[mask], speakers[mask])
                for condition, mask in target_masks.items()
            }

        impostor_sides = speakers[is_impostor], trials["set_index"][is_impostor]
        return cls(
            threshold,
            set_size,
            len(np.unique(speakers)),
            estimate_rate(is_accepted[is_impostor], *impostor_sides),
            estimate_target_rates(is_accepted & trials["is_correct"]),
            estimate_target_rates(is_accepted & ~trials["is_correct"]),
        )

    def describe(self) -> dict[str, object]:
        """Return the rates as a JSON object."""
        return {
            "threshold": self.threshold,
            "enrolled": self.set_size,
            "speakers": self.speaker_count,
            "strangers_named": self.strangers_named.describe(),
            "named": _describe_rates(self.correct_rates),
            "misnamed": _describe_rates(self.misidentification_rates),
        }


def _describe_rates(rates: dict[str, Rate]) -> dict[str, object]:
    return {condition: rate.describe() for condition, rate in rates.items()}


def choose_threshold(impostor_trials: np.ndarray, target_far: float) -> float | None:
    """Return the lowest threshold, in steps of 0.01 bits, whose FAR is at most `target_far`.

    Returns None if `impostor_trials` are so few that one false acceptance exceeds `target_far`.
    """
    allowed_count = math.floor(target_far * len(impostor_trials) + 1e-9)
    scores_q8 = np.sort(impostor_trials["top_score_q8"][impostor_trials["is_identified"]])[::-1]
    if not allowed_count or not len(scores_q8):
        return None
    threshold_q8 = scores_q8[allowed_count] + 1 if allowed_count < len(scores_q8) else scores_q8[-1]
    return math.ceil(int(threshold_q8) * 100 / 256) / 100
