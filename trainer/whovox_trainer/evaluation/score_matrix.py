"""Scores every test clip of a cohort against every speaker of that cohort."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whovox.base import Base
from whovox.kernels.parameters import SpeakerTemplate
from whovox.scoring import Scorer, SpeechStatistics
from whovox_trainer.evaluation.metrics import compute_identification_errors
from whovox_trainer.evaluation.protocol import CONDITIONS
from whovox_trainer.evaluation.speaker_trials import (
    CLIP_DURATIONS,
    ENROLMENT_FRACTIONS,
    SpeakerTrials,
)

MAX_CANDIDATE_COUNT = 20  # Identification is among this many, as in the feature selection paper.

type _ClipsBySpeaker = Sequence[Sequence[SpeechStatistics]]


@dataclass(frozen=True, eq=False)
class ScoreMatrix:
    """The scores of one cohort's clips in one condition."""

    speaker_offset: int  # The index of the cohort's first speaker in the whole evaluation.
    names: tuple[str, ...]
    target_indices: np.ndarray  # (clips,): the column of each clip's true speaker
    scores: np.ndarray  # (clips, speakers)
    identification_errors: np.ndarray  # (clips,)
    # (speakers, curve points, 2): the sum of identification errors, and the number of clips.
    totals_by_clip_duration: np.ndarray
    totals_by_enrolment_fraction: np.ndarray
    enrolment_seconds: np.ndarray  # (speakers,)

    @property
    def candidate_count(self) -> int:
        """The number of speakers that `identification_errors` is among."""
        return min(MAX_CANDIDATE_COUNT, len(self.names))

    @property
    def clip_speakers(self) -> np.ndarray:
        """The index of each clip's true speaker in the whole evaluation."""
        indices: np.ndarray = self.speaker_offset + self.target_indices
        return indices

    def list_trial_speakers(self) -> np.ndarray:
        """Return (2, trials): the test and the enrolled speaker of each of `scores.ravel()`."""
        column_speakers = self.speaker_offset + np.arange(len(self.names), dtype=np.int32)
        sides = np.meshgrid(self.clip_speakers, column_speakers, indexing="ij")
        return np.reshape(sides, (2, -1))

    def compute_confusion(self) -> dict[str, Counter[str]]:
        """Count the clips with speech by true speaker, and then by top-scoring speaker."""
        counts: dict[str, Counter[str]] = {}
        for target_index, scores in zip(self.target_indices, self.scores, strict=True):
            if np.isfinite(scores[0]):
                top_name = self.names[scores.argmax()]
                counts.setdefault(self.names[target_index], Counter())[top_name] += 1
        return dict(sorted(counts.items()))


def score_cohort(
    base: Base, cohort: Sequence[SpeakerTrials], speaker_offset: int
) -> dict[str, ScoreMatrix]:
    """Return the score matrix of `cohort` for each condition in which it has clips."""
    scorers = [
        Scorer(base, SpeakerTemplate.stack([speaker.templates[index] for speaker in cohort]))
        for index in range(len(ENROLMENT_FRACTIONS))
    ]
    full_scorer, matrices = scorers[-1], {}
    for condition in CONDITIONS:
        if not any(clips := [speaker.clips.get(condition, []) for speaker in cohort]):
            continue
        clips_by_duration = [
            [speaker.clips_by_duration.get((condition, seconds), []) for speaker in cohort]
            for seconds in CLIP_DURATIONS
        ]
        target_indices, scores, errors = _score_clips(full_scorer, clips)
        matrices[condition] = ScoreMatrix(
            speaker_offset,
            tuple(speaker.name for speaker in cohort),
            target_indices,
            scores,
            errors,
            np.stack([_sum_errors(full_scorer, recut) for recut in clips_by_duration], axis=1),
            np.stack([_sum_errors(scorer, clips) for scorer in scorers], axis=1),
            np.array([speaker.enrolment_seconds for speaker in cohort]),
        )
    return matrices


def _score_clips(scorer: Scorer, clips_by_speaker: _ClipsBySpeaker) -> tuple[np.ndarray, ...]:
    """Return each clip's target index, its row of scores and its identification error."""
    speaker_count, clip_counts = len(clips_by_speaker), list(map(len, clips_by_speaker))
    target_indices = np.repeat(np.arange(speaker_count, dtype=np.int32), clip_counts)
    rows = [scorer.score_utterance(clip).scores for clips in clips_by_speaker for clip in clips]
    scores = np.array(rows, np.float32).reshape(-1, speaker_count)
    candidate_count = min(MAX_CANDIDATE_COUNT, speaker_count)
    errors = compute_identification_errors(scores, target_indices, candidate_count)
    return target_indices, scores, errors


def _sum_errors(scorer: Scorer, clips_by_speaker: _ClipsBySpeaker) -> np.ndarray:
    """Return (speakers, 2): the sum of identification errors, and the number of clips."""
    target_indices, _, errors = _score_clips(scorer, clips_by_speaker)
    return np.transpose(
        [np.bincount(target_indices, weights, len(clips_by_speaker)) for weights in (errors, None)]
    )
