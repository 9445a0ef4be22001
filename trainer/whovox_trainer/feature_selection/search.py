"""Runs the GA on several groups of speakers, and selects features by the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import count

import numpy as np

from whovox_trainer.cache import Cache, compute_cache_key
from whovox_trainer.feature_selection.fitness import SpeakerGroup
from whovox_trainer.feature_selection.ranking import Ranking, rank_features
from whovox_trainer.features.extraction import FeatureRequest
from whovox_trainer.features.projection import (
    CEPSTRUM_COUNT,
    Projection,
    compute_projected_vectors,
    create_mfcc_projection,
)
from whovox_trainer.genetic_algorithm import GaConfig, run_ga
from whovox_trainer.speaker_split import CorpusSpeaker, has_enough_speech
from whovox_trainer.training_data import TrainingData
from whovox_trainer.workers import Workers

GROUP_SIZE = 20
CLIP_SECONDS = 2.8  # The speech in an utterance of the paper's mean duration, 3.55 s.
ENROLMENT_CLIP_COUNT = 5
VALIDATION_CLIP_COUNT = 20
# The weights of the cepstra, the deltas, the double deltas, and the two energy features. It is in
# the first generation, so by elitism no run ends with a lower fitness.
SEED_INDIVIDUAL = np.repeat(np.array([200, 80, 40, 80], np.uint8), [CEPSTRUM_COUNT] * 3 + [2])
CACHE_VERSION = 1  # Increase it when the same individual would get another fitness.

type FitnessFunction = Callable[[SpeakerGroup, np.ndarray], float]


@dataclass(frozen=True, eq=False)
class GaRun:
    """The result of one GA run. `fitness` is (generations, population)."""

    best_individual: np.ndarray
    fitness: np.ndarray


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    """The 38 standardised features, the GA runs that weighted them, and their ranking."""

    features: Projection
    runs: tuple[GaRun, ...]
    ranking: Ranking

    def create_projection(self, k: int) -> Projection:
        """Return the best `k` features, weighted, in the descending order that prunes a search."""
        indices = self.ranking.select_best(k)
        indices = indices[np.argsort(-self.ranking.weights[indices], kind="stable")]
        weights = np.maximum(self.ranking.weights[indices], 1)
        return self.features.select_outputs(indices, weights / weights.max())


def create_standardised_features(data: TrainingData) -> Projection:
    """Return the 38 MFCC features, each with the same variance on the training speech."""
    return create_mfcc_projection(data.recipe.front_end).standardise(data.speech_features)


def select_features(data: TrainingData) -> FeatureSelection:
    """Weight the MFCC features by the GA on several groups of speakers, and rank them."""
    features = create_standardised_features(data)
    runs = run_ga_on_groups(data, features, SpeakerGroup.compute_fitness, SEED_INDIVIDUAL)
    ranking = rank_features(np.array([run.best_individual for run in runs]))
    return FeatureSelection(features, runs, ranking)


def run_ga_on_groups(
    data: TrainingData,
    features: Projection,
    fitness_function: FitnessFunction,
    seed_individual: np.ndarray,
) -> tuple[GaRun, ...]:
    """Return the recipe's GA runs, each on the `features` of its own group of speakers."""
    recipe, parameters, generation_numbers = data.recipe, features.create_parameters(), count(1)
    generation_count = recipe.runs * recipe.ga_config.generations
    return tuple(
        run_cached_ga(
            draw_group(
                data.speakers,
                lambda session: compute_projected_vectors(parameters, data.extractor[session]),
                recipe.front_end.frames_per_second,
                recipe.create_rng("group", run_index),
            ),
            recipe.ga_config,
            recipe.create_rng("genetics", run_index),
            workers=data.workers,
            cache=data.extractor.cache,
            on_generation=lambda: data.progress(
                "Running the GA", next(generation_numbers), generation_count
            ),
            fitness_function=fitness_function,
            gene_count=len(seed_individual),
            seed_individual=seed_individual,
        )
        for run_index in range(recipe.runs)
    )


def draw_group(
    speakers: Sequence[CorpusSpeaker],
    load_frames: Callable[[FeatureRequest], np.ndarray],
    frames_per_second: float,
    rng: np.random.Generator,
) -> SpeakerGroup:
    """Return up to GROUP_SIZE speakers, validated on other sessions than the enrolment's if any.

    Speakers with several sessions are preferred, and then those with the most speech.
    """
    clip_length = round(CLIP_SECONDS * frames_per_second)
    enrolment_length = ENROLMENT_CLIP_COUNT * clip_length
    max_useful_length = enrolment_length + VALIDATION_CLIP_COUNT * clip_length
    candidates = [speakers[index] for index in rng.permutation(len(speakers))]
    candidates = [
        speaker for speaker in candidates if has_enough_speech(speaker, frames_per_second)
    ]
    candidates.sort(
        key=lambda speaker: (
            len(speaker.sessions) < 2,
            -min(sum(speaker.frame_counts), max_useful_length),
        )
    )
    enrolments, clips = [], []
    for speaker in candidates[:GROUP_SIZE]:
        min_length = min(enrolment_length, speaker.frame_counts[0])
        session_index = rng.choice(np.flatnonzero(np.array(speaker.frame_counts) >= min_length))
        sessions = list(map(load_frames, speaker.sessions))
        enrolment = sessions.pop(session_index)
        if sum(map(len, sessions)) < clip_length:
            split_index = min(enrolment_length, len(enrolment) // 2)
            enrolment, sessions = enrolment[:split_index], [enrolment[split_index:]]
        start = rng.integers(max(len(enrolment) - enrolment_length, 0) + 1)
        enrolments.append(enrolment[start : start + enrolment_length])
        validation_frames = np.concatenate(sessions)
        segments = np.array_split(validation_frames, max(len(validation_frames) // clip_length, 1))
        segment_indices = rng.permutation(len(segments))[:VALIDATION_CLIP_COUNT]
        clips.append([segments[index] for index in segment_indices])
    return SpeakerGroup.from_speakers(enrolments, clips, rng)


def run_cached_ga(
    group: SpeakerGroup,
    ga_config: GaConfig,
    rng: np.random.Generator,
    *,
    workers: Workers,
    cache: Cache,
    on_generation: Callable[[], None] = lambda: None,
    fitness_function: FitnessFunction = SpeakerGroup.compute_fitness,
    gene_count: int | None = None,
    seed_individual: np.ndarray | None = None,
) -> GaRun:
    """Run the GA on `group`, by default with one gene per feature.

    Every fitness is memoised in `cache`. A run is determined by `rng`, so an interrupted one
    replays without computation up to the point at which it stopped.
    """
    gene_count = gene_count or group.enrolment_frames.shape[1]
    entry_dtype = np.dtype([("genes", f"V{gene_count}"), ("fitness", float)])
    function_name = fitness_function.__module__, fitness_function.__qualname__
    group_arrays = (getattr(group, field.name) for field in fields(group))
    cache_key = compute_cache_key(CACHE_VERSION, *function_name, gene_count, *group_arrays)
    memo: dict[bytes, float] = dict(cache[cache_key].tolist()) if cache_key in cache else {}

    def evaluate(individuals: np.ndarray) -> list[float]:
        if missing := {
            genes.tobytes(): genes for genes in individuals if genes.tobytes() not in memo
        }:
            results = workers.map(fitness_function, group, missing.values())
            memo.update(zip(missing, results, strict=True))
            cache[cache_key] = np.array(list(memo.items()), entry_dtype)
        on_generation()
        return [memo[genes.tobytes()] for genes in individuals]

    generations = list(run_ga(evaluate, gene_count, ga_config, rng, seed_individual))
    fitness = np.array([generation.fitness for generation in generations])
    return GaRun(generations[-1].best_individual, fitness)
