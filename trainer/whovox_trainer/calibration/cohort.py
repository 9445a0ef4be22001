"""Selects the speakers whose impostor trials calibrate a base."""

import math
from collections import Counter

from whovox.base import Base
from whovox_trainer.calibration.prior import MIN_PAIR_COUNT, CalibrationPrior
from whovox_trainer.speaker_split import CorpusSpeaker, has_enough_speech
from whovox_trainer.training_data import TrainingData

MAX_COHORT_SIZE = 64  # Training speakers are added to the held-out ones up to this count.
MAX_HELD_OUT_COHORT_SIZE = 640  # Time and memory grow with the square of the cohort.


def select_cohort(
    data: TrainingData, base: Base
) -> tuple[list[CorpusSpeaker], CalibrationPrior | None]:
    """Return the speakers to calibrate `base` on, and the prior if they need one.

    With fewer than MIN_PAIR_COUNT held-out pairs, a codebook's training speakers join the cohort.
    An encoder's do not, because its loss has separated those very speakers.
    """
    recipe, held_out = data.recipe, data.held_out_speakers
    corpus_sizes = Counter(speaker.corpus_index for speaker in held_out).values()
    if sum(size * (size - 1) for size in corpus_sizes) >= MIN_PAIR_COUNT:
        return held_out[:: math.ceil(len(held_out) / MAX_HELD_OUT_COHORT_SIZE)], None
    prior = CalibrationPrior.for_base(
        base, training_count=len(data.speakers), held_out_count=len(held_out)
    )
    if base.backend == "encoder":
        return held_out, prior
    frame_rate = recipe.front_end.frames_per_second
    candidates = [speaker for speaker in data.speakers if has_enough_speech(speaker, frame_rate)]
    indices = recipe.create_rng("cohort").permutation(len(candidates))
    added_count = max(MAX_COHORT_SIZE - len(held_out), 0)
    return held_out + [candidates[index] for index in indices[:added_count]], prior
