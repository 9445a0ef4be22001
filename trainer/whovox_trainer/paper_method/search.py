"""The paper's GA runs: one for each search group and each number of enrolment utterances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from whovox_trainer.cache import Cache
from whovox_trainer.feature_selection.search import GaRun, run_cached_ga
from whovox_trainer.genetic_algorithm import GaConfig
from whovox_trainer.paper_method.protocol import (
    ENROLMENT,
    SEARCH_ENROLMENT_COUNTS,
    VALIDATION,
    SearchProtocol,
)
from whovox_trainer.paper_method.recogniser import ScaledGroup, count_correct_clips
from whovox_trainer.workers import Progress, Workers

type Runs = dict[int, list[GaRun]]  # By enrolment utterances per speaker, a run for each group.


@dataclass(frozen=True, eq=False)
class UtteranceFeatures:
    """Standardised features. `utterances * scales` is proportional to the paper's features.

    Their standard deviations differ by a factor of about 50, which int16 within +-255 cannot hold.
    """

    speaker_names: tuple[str, ...]
    utterances: np.ndarray  # int16 (speakers, utterances, frames, 38) within +-255
    scales: np.ndarray


@dataclass(frozen=True, eq=False)
class WeightSearch:
    """Searches feature weights on the groups of the paper's first partition."""

    features: UtteranceFeatures
    protocol: SearchProtocol
    workers: Workers
    cache: Cache
    progress: Progress

    @cached_property
    def search_groups(self) -> np.ndarray:
        """The speaker indices of each group of the first partition."""
        return self.protocol.draw_search_groups(len(self.features.speaker_names))

    def build_group(
        self, speaker_indices: np.ndarray, enrolment_count: int, clip_slice: slice
    ) -> ScaledGroup:
        """Return a group with `enrolment_count` utterances enrolled, and `clip_slice` to test."""
        speakers = self.features.utterances[speaker_indices]
        group = ScaledGroup.from_speakers(
            [np.concatenate(utterances[ENROLMENT][:enrolment_count]) for utterances in speakers],
            [list(utterances[clip_slice]) for utterances in speakers],
            self.protocol.create_rng("codebook", enrolment_count, *speaker_indices),
        )
        return replace(group, scales=self.features.scales)

    def search_weights(
        self,
        stage: str,
        enrolment_counts: Sequence[int] = SEARCH_ENROLMENT_COUNTS,
        *,
        group_count: int | None = None,
        ga_config: GaConfig | None = None,
        transform_group: Callable[[ScaledGroup], ScaledGroup] = lambda group: group,
        fitness_function: Callable[[Any, np.ndarray], float] = count_correct_clips,
        gene_count: int | None = None,
    ) -> Runs:
        """Run the GA on the validation utterances of the first `group_count` groups, or of all."""
        ga_config, groups = ga_config or self.protocol.ga_config, self.search_groups[:group_count]
        steps, step_count = count(1), len(enrolment_counts) * len(groups) * ga_config.generations
        return {
            enrolment_count: [
                run_cached_ga(
                    transform_group(self.build_group(speaker_indices, enrolment_count, VALIDATION)),
                    ga_config,
                    self.protocol.create_rng("genetics", enrolment_count, group_index),
                    workers=self.workers,
                    cache=self.cache,
                    on_generation=lambda: self.progress(stage, next(steps), step_count),
                    fitness_function=fitness_function,
                    gene_count=gene_count,
                )
                for group_index, speaker_indices in enumerate(groups)
            ]
            for enrolment_count in enrolment_counts
        }


def stack_best_individuals(runs: Runs) -> np.ndarray:
    """Return the best individual of every run, as (runs, genes)."""
    return np.array([run.best_individual for series in runs.values() for run in series])
