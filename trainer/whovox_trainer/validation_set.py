"""A fixed set of held-out trials, for comparing the bases of one training run."""

from collections.abc import Sequence

import numpy as np

from whovox.audio import SAMPLE_RATE, Samples
from whovox.base import Base
from whovox.enrolled_set import EnrolledSet
from whovox.enrolment import Enrolment
from whovox.kernels.parameters import EnrolmentStats, SpeakerTemplate
from whovox.model import Model
from whovox.scoring import Scorer, SpeechStatistics, compute_template
from whovox_trainer.augmentation.pipeline import (
    NO_AUGMENTATION,
    AugmentationConfig,
    AugmentationSources,
)
from whovox_trainer.data.recording import Recording, read_first_seconds
from whovox_trainer.evaluation.metrics import compute_identification_errors
from whovox_trainer.evaluation.score_matrix import MAX_CANDIDATE_COUNT
from whovox_trainer.recipe import Recipe
from whovox_trainer.speaker_split import collect_speakers
from whovox_trainer.workers import Workers

SPEAKER_SECONDS = 30
ENROLMENT_FRACTION = 0.6
CLIP_LENGTH = round(3.55 * SAMPLE_RATE)


class ValidationSet:
    """Each speaker's enrolment, and test clips that are clean, equalised and reverberant."""

    def __init__(self, recordings: Sequence[Recording], recipe: Recipe, workers: Workers) -> None:
        sessions = [speaker.sessions[0].recordings for speaker in collect_speakers([recordings])]
        seeds = recipe.create_rng("examination").integers(2**31, size=len(sessions)).tolist()
        jobs = zip(sessions, seeds, strict=True)
        results = workers.map(_split_session, recipe.augmentation_sources, jobs)
        self._enrolments, self._clips = zip(*results, strict=True)

    def measure_error(self, base: Base) -> float:
        """Return the fraction of clips whose best speaker, among up to 20, is wrong."""
        templates = [compute_template(base, stats) for stats in self._enroll_speakers(base)]
        scorer = Scorer(base, SpeakerTemplate.stack(templates))
        scores = [
            scorer.score_utterance(SpeechStatistics.from_blocks(base, [clip])).scores
            for speaker_clips in self._clips
            for clip in speaker_clips
        ]
        targets = np.repeat(np.arange(len(templates)), list(map(len, self._clips)))
        candidate_count = min(MAX_CANDIDATE_COUNT, len(templates))
        return float(
            compute_identification_errors(np.array(scores), targets, candidate_count).mean()
        )

    def create_model(self, base: Base, speaker_count: int) -> Model:
        """Return a model to profile, with names of 16 bytes. Speakers repeat if there are few."""
        enrolled_set, all_stats = EnrolledSet(base), self._enroll_speakers(base, speaker_count)
        for index in range(speaker_count):
            stats = all_stats[index % len(all_stats)]
            enrolled_set = enrolled_set.set_speaker(f"speaker {index:07}", stats)
        return Model.from_enrolled_set(enrolled_set)

    def _enroll_speakers(self, base: Base, max_count: int | None = None) -> list[EnrolmentStats]:
        all_stats = []
        for samples in self._enrolments[:max_count]:
            enrolment = Enrolment(base, check_speakers=False)
            enrolment.add(samples, rate=SAMPLE_RATE)
            all_stats.append(enrolment.stats)
        return all_stats


def _split_session(
    sources: AugmentationSources, job: tuple[Sequence[Recording], int]
) -> tuple[Samples, list[Samples]]:
    """Return the enrolment and the augmented test clips of a session's recordings and a seed."""
    recordings, seed = job
    samples = read_first_seconds(recordings, SPEAKER_SECONDS)
    enrolment, test_samples = np.split(samples, [round(ENROLMENT_FRACTION * len(samples))])
    clips = np.array_split(test_samples, max(len(test_samples) // CLIP_LENGTH, 1))
    augmentations = [
        NO_AUGMENTATION,
        AugmentationConfig(seed, equalisation_db=4),
        *(AugmentationConfig(seed + offset, is_reverberant=True) for offset in (1, 2)),
    ]
    return enrolment, [config.apply(clip, sources) for clip in clips for config in augmentations]
