"""Pools the cohorts' score matrices into closed-set identification and verification metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from whovox_trainer.evaluation.metrics import Detection, Rate, estimate_rate
from whovox_trainer.evaluation.score_matrix import ScoreMatrix
from whovox_trainer.evaluation.speaker_trials import CLIP_DURATIONS, ENROLMENT_FRACTIONS

MIN_CURVE_COVERAGE = 3 / 4  # A curve omits a point that has a smaller fraction of the speakers.


@dataclass(frozen=True, eq=False)
class ConditionResult:
    """The metrics of the test clips from other sessions, or from the enrolment session."""

    speaker_count: int
    clip_count: int
    silent_clip_count: int  # Clips without speech, which count as errors.
    candidate_count: int  # The number of speakers that identification is among.
    identification_error: Rate
    detection: Detection
    error_by_clip_seconds: dict[float, Rate]
    error_by_enrolment_seconds: dict[float, Rate]
    confusion: dict[str, Counter[str]]  # `ScoreMatrix.compute_confusion` of the first cohort

    @classmethod
    def from_matrices(cls, matrices: Sequence[ScoreMatrix]) -> Self:
        """Pool the `matrices` of one condition, one per cohort."""
        clip_speakers = np.concatenate([matrix.clip_speakers for matrix in matrices])
        errors = np.concatenate([matrix.identification_errors for matrix in matrices])
        scores = np.concatenate([matrix.scores.ravel() for matrix in matrices])
        test_speakers, enrolled_speakers = np.hstack(
            [matrix.list_trial_speakers() for matrix in matrices]
        )
        is_target = test_speakers == enrolled_speakers
        enrolment_seconds = [matrix.enrolment_seconds[matrix.target_indices] for matrix in matrices]
        median_seconds = float(np.median(np.concatenate(enrolment_seconds)))
        return cls(
            speaker_count=len(np.unique(clip_speakers)),
            clip_count=len(clip_speakers),
            silent_clip_count=sum(int(np.isinf(matrix.scores[:, 0]).sum()) for matrix in matrices),
            candidate_count=matrices[0].candidate_count,
            identification_error=estimate_rate(errors, clip_speakers),
            detection=Detection.from_scores(scores, is_target, test_speakers, enrolled_speakers),
            error_by_clip_seconds=_estimate_error_curve(
                CLIP_DURATIONS, [matrix.totals_by_clip_duration for matrix in matrices]
            ),
            error_by_enrolment_seconds=_estimate_error_curve(
                [round(median_seconds * fraction, 1) for fraction in ENROLMENT_FRACTIONS],
                [matrix.totals_by_enrolment_fraction for matrix in matrices],
            ),
            confusion=matrices[0].compute_confusion(),
        )

    def describe(self) -> dict[str, object]:
        """Return the metrics as a JSON object."""
        return {
            "speakers": self.speaker_count,
            "clips": self.clip_count,
            "silent_clips": self.silent_clip_count,
            "among": self.candidate_count,
            "identification_error": self.identification_error.describe(),
            **self.detection.describe(),
            "error_by_clip_seconds": _describe_curve(self.error_by_clip_seconds),
            "error_by_enrolment_seconds": _describe_curve(self.error_by_enrolment_seconds),
        }


def _estimate_error_curve(
    durations: Sequence[float], totals_by_cohort: Sequence[np.ndarray]
) -> dict[float, Rate]:
    """Return the error at the `durations` that most speakers have, on the same speakers at each."""
    error_sums, clip_counts = np.concatenate(totals_by_cohort).T  # (durations, speakers)
    speaker_counts = np.count_nonzero(clip_counts, axis=1)
    min_speaker_count = max(speaker_counts.max() * MIN_CURVE_COVERAGE, 1)
    point_indices = np.flatnonzero(speaker_counts >= min_speaker_count).tolist()
    speakers = np.flatnonzero(clip_counts[point_indices].all(axis=0))
    error_sums, clip_counts = error_sums[:, speakers], clip_counts[:, speakers]
    return {
        durations[index]: estimate_rate(
            error_sums[index] / clip_counts[index],
            speakers,
            weights=clip_counts[index],
            max_trial_count=clip_counts[index].sum(),
        )
        for index in point_indices
    }


def _describe_curve(curve: dict[float, Rate]) -> list[dict[str, float]]:
    return [{"seconds": seconds, **error.describe()} for seconds, error in curve.items()]
