"""The cached GA run, and the drawing of its group of speakers."""

from functools import partial

import numpy as np
import pytest

from whovox_trainer.cache import Cache
from whovox_trainer.feature_selection.search import draw_group, run_cached_ga
from whovox_trainer.genetic_algorithm import GaConfig
from whovox_trainer.speaker_split import CorpusSpeaker
from whovox_trainer.workers import Workers


def test_run_cached_ga_resumes_without_reevaluation_and_finds_feature(group, tmp_path):
    config, evaluated = GaConfig(population=12, generations=6), []

    def record_fitness(group, genes):
        evaluated.append(genes.tobytes())
        return group.compute_fitness(genes)

    def interrupt_second_generation():
        if len(evaluated) > config.population:
            raise KeyboardInterrupt

    with Workers(1) as workers:
        settings = {
            "workers": workers,
            "cache": Cache(tmp_path),
            "fitness_function": record_fitness,
        }
        run_ga = partial(run_cached_ga, group, config, **settings)
        with pytest.raises(KeyboardInterrupt):
            run_ga(np.random.default_rng(0), on_generation=interrupt_second_generation)
        assert run_ga(np.random.default_rng(0)).best_individual[0] > 180
    assert len(evaluated) == len(set(evaluated)) > 2 * config.population


def test_draw_group_validates_on_other_session():
    speakers = [CorpusSpeaker(0, str(n), (2 * n, 2 * n + 1), (900, 900)) for n in range(6)]
    group = draw_group(
        speakers, lambda session: np.full((900, 1), session, np.int16), 50, np.random.default_rng(0)
    )
    enrolled, validated = set(group.enrolment_frames.flat), set(group.validation_frames.flat)
    assert enrolled.isdisjoint(validated)
    assert enrolled | validated == set(range(12))
