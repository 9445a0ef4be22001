"""The GA's operators, against the rates of the paper's Table 1."""

from dataclasses import replace

import numpy as np
import pytest

from whovox_trainer.genetic_algorithm import GaConfig, Generation, create_next_generation, run_ga

GENE_COUNT = 38
SELECTION_ONLY = GaConfig(crossover_probability=0, mutation_probability=0, elite_count=0)


def create_offspring(config, fitness):
    """Return 200 next generations of a population in which all genes of individual n are n."""
    parents = np.repeat(np.arange(50, dtype=np.uint8)[:, None], GENE_COUNT, axis=1)
    generation, rng = Generation(parents, np.asarray(fitness, float)), np.random.default_rng(0)
    return np.concatenate([create_next_generation(generation, config, rng) for _ in range(200)])


def test_run_ga_has_default_size_and_monotonic_best_fitness():
    target = np.arange(GENE_COUNT) * 6

    def evaluate(individuals):
        return 1 / (1 + np.abs(individuals - target).mean(axis=1))

    generations = list(run_ga(evaluate, GENE_COUNT, GaConfig(), np.random.default_rng(0)))
    assert [generation.individuals.shape for generation in generations] == [(50, GENE_COUNT)] * 30
    best_fitness = np.array([generation.fitness.max() for generation in generations])
    assert (np.diff(best_fitness) >= 0).all()
    assert best_fitness[-1] > 2 * best_fitness[0]


def test_selection_uses_roulette_wheel_and_tournament_of_seven():
    fitness = np.arange(1, 51)
    by_roulette, by_tournament = create_offspring(SELECTION_ONLY, fitness)[:, 0].reshape(-1, 2).T
    assert by_roulette.mean() == pytest.approx(np.average(range(50), weights=fitness), abs=0.5)
    win_probabilities = np.diff((np.arange(51) / 50) ** 7)
    assert by_tournament.mean() == pytest.approx(win_probabilities @ np.arange(50), abs=0.3)


def test_crossover_swaps_one_segment_in_80_percent_of_pairs():
    config = replace(SELECTION_ONLY, crossover_probability=GaConfig().crossover_probability)
    pairs = create_offspring(config, np.ones(50)).reshape(-1, 2, GENE_COUNT)
    assert (np.ptp(pairs.sum(axis=1), axis=1) == 0).all()
    point_counts = np.count_nonzero(np.diff(pairs[:, 0]), axis=1)
    assert point_counts.max() == 2
    assert (point_counts > 0).mean() == pytest.approx(0.8 * 49 / 50, abs=0.02)


def test_mutation_replaces_5_percent_of_genes():
    config = replace(SELECTION_ONLY, mutation_probability=GaConfig().mutation_probability)
    offspring = create_offspring(config, np.eye(50)[7])[::2]
    assert (offspring != 7).mean() == pytest.approx(0.05, abs=0.003)


def test_roulette_wheel_is_uniform_for_zero_fitness():
    assert len(np.unique(create_offspring(SELECTION_ONLY, np.zeros(50))[::2])) == 50
