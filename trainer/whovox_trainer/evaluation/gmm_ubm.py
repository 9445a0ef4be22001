"""GMM-UBM speaker verification, which compares universal background models on the same trials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whovox.base import Base
from whovox.enrolment import MIN_SPEECH_SECONDS
from whovox_trainer.data.corpus import Corpus
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import TrainingError
from whovox_trainer.evaluation.metrics import Detection
from whovox_trainer.evaluation.protocol import (
    CONDITIONS,
    ENROLMENT_TOO_SHORT,
    NO_TEST_AUDIO,
    Protocol,
    select_test_clips,
    split_speaker_audio,
)
from whovox_trainer.evaluation.speakers import (
    COHORT_SIZE,
    EvaluationSpeakers,
    group_into_cohorts,
)
from whovox_trainer.mixture import Mixture
from whovox_trainer.mixture.map_adaptation import adapt_means, compute_log_likelihood_ratios
from whovox_trainer.sketch.speech_features import extract_features, resolve_codebook_base
from whovox_trainer.workers import Progress, Workers, ignore_progress, use_workers


@dataclass(frozen=True, eq=False)
class GmmUbmEvaluation:
    """The results of each universal background model (UBM) on a corpus."""

    base: Base  # It provides the features.
    speaker_count: int
    conditions: dict[str, dict[str, Detection]]  # By condition, and then by UBM name.
    exclusions: dict[str, str]  # The reason, by speaker name.
    unreadable: list[str]  # An error message for each unreadable file.
    notes: list[str]  # Limitations of the results.

    def describe(self) -> dict[str, object]:
        """Return the results as a JSON object, with rates in percent."""
        return {
            "base": self.base.describe()["fingerprint"],
            "speakers": self.speaker_count,
            "conditions": {
                condition: {name: detection.describe() for name, detection in detections.items()}
                for condition, detections in self.conditions.items()
            },
            "left_out": self.exclusions,
            "unreadable": self.unreadable,
            "notes": self.notes,
        }


@dataclass(frozen=True, eq=False)
class _SpeakerFeatures:
    """The (frames, features) arrays of a speaker's enrolment, and of each condition's clips."""

    enrolment: np.ndarray
    clips: dict[str, list[np.ndarray]]
    read_errors: list[str]
    exclusion_reason: str | None


def evaluate_gmm_ubm(
    corpus: Corpus,
    ubms: Mapping[str, Mixture],
    base: Base | None = None,
    protocol: Protocol | None = None,
    *,
    workers: Workers | None = None,
    progress: Progress = ignore_progress,
) -> GmmUbmEvaluation:
    """MAP-adapt each of `ubms` to each speaker, and score the same clips as `evaluate`.

    The UBMs must be trained on other speakers, with the features of `base` (default: compact).
    """
    base, protocol = resolve_codebook_base(base), protocol or Protocol()
    for name, ubm in ubms.items():
        if ubm.means.shape[1] != base.parameters.vector_size:
            raise TrainingError(
                f"the UBM {name} has {ubm.means.shape[1]} features, expected the base's "
                f"{base.parameters.vector_size}; use the base of its sketch"
            )
    speakers, speaker_offset, silent_clip_count = EvaluationSpeakers(corpus, protocol.seed), 0, 0
    speaker_counts: Counter[str] = Counter()  # by condition
    trials: dict[str, dict[str, list[np.ndarray]]] = {}  # by condition, UBM name and cohort
    with use_workers(workers) as pool:
        prepared = speakers.prepare_all(_extract_speaker_features, (base, protocol), pool, progress)
        for cohort in group_into_cohorts(prepared, COHORT_SIZE):
            for speaker in cohort:
                speaker_counts.update(speaker.clips.keys())
                for clips in speaker.clips.values():
                    silent_clip_count += sum(not len(clip) for clip in clips)
            results = pool.map(_score_cohort, (cohort, speaker_offset), ubms.values())
            for name, trials_by_condition in zip(ubms, results, strict=True):
                for condition, cohort_trials in trials_by_condition.items():
                    trials.setdefault(condition, {}).setdefault(name, []).append(cohort_trials)
            speaker_offset += len(cohort)
    conditions = {
        condition: {name: _compute_detection(parts) for name, parts in trials[condition].items()}
        for condition in CONDITIONS
        if condition in trials
    }
    notes = list(speakers.generate_notes(speaker_counts, silent_clip_count))
    return GmmUbmEvaluation(
        base, speakers.usable_count, conditions, speakers.exclusions, speakers.read_errors, notes
    )


def _extract_speaker_features(
    settings: tuple[Base, Protocol], recordings: Sequence[Recording]
) -> _SpeakerFeatures:
    base, protocol = settings
    split = split_speaker_audio(recordings, protocol)
    enrolment_features = [extract_features(base, [segment]) for segment in split.enrolment]
    enrolment = np.concatenate(enrolment_features or [extract_features(base, [])])
    clip_features = {
        condition: [extract_features(base, [clip]) for clip in clips]
        for condition, segments in split.test_by_condition.items()
        if (clips := select_test_clips(segments, protocol))
    }
    exclusion_reason = None
    if len(enrolment) * base.frame_seconds < MIN_SPEECH_SECONDS:
        exclusion_reason = ENROLMENT_TOO_SHORT
    elif not clip_features:
        exclusion_reason = NO_TEST_AUDIO
    return _SpeakerFeatures(enrolment, clip_features, split.read_errors, exclusion_reason)


def _score_cohort(
    shared: tuple[Sequence[_SpeakerFeatures], int], ubm: Mixture
) -> dict[str, np.ndarray]:
    """Return (3, trials) for each condition: the score, test speaker and enrolled speaker."""
    cohort, speaker_offset = shared
    speaker_means = np.array([adapt_means(ubm, speaker.enrolment).means for speaker in cohort])
    speaker_indices = speaker_offset + np.arange(len(cohort))
    trials: dict[str, list[np.ndarray]] = {}
    for speaker_index, speaker in zip(speaker_indices, cohort, strict=True):
        sides = np.full(len(cohort), speaker_index), speaker_indices
        for condition, clips in speaker.clips.items():
            for clip in clips:
                scores = compute_log_likelihood_ratios(ubm, speaker_means, clip)
                trials.setdefault(condition, []).append(np.array([scores, *sides]))
    return {condition: np.hstack(parts) for condition, parts in trials.items()}


def _compute_detection(trials_by_cohort: Sequence[np.ndarray]) -> Detection:
    scores, *sides = np.hstack(trials_by_cohort)
    test_speakers, enrolled_speakers = np.array(sides, int)
    is_target = test_speakers == enrolled_speakers
    return Detection.from_scores(scores, is_target, test_speakers, enrolled_speakers)
