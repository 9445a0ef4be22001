"""The simple genetic algorithm (GA) of Zamalloa, Bordel, Rodríguez and Peñagarikano (2006)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from whovox_trainer.errors import check_limits


@dataclass(frozen=True, kw_only=True)
class GaConfig:
    """The GA's settings, with the defaults of the paper's Table 1. A gene is one byte."""

    population: int = 50
    generations: int = 30
    tournament_size: int = 7
    crossover_probability: float = 0.8  # of two-point crossover, for each pair of parents
    mutation_probability: float = 0.05  # of replacing a gene by a uniform random value
    elite_count: int = 1

    def __post_init__(self) -> None:
        check_limits(self, {"population": (2, 10_000), "generations": (1, 10_000)})


@dataclass(frozen=True, eq=False)
class Generation:
    """The uint8 (population, genes) individuals of one generation, and their fitness."""

    individuals: np.ndarray
    fitness: np.ndarray

    @property
    def best_individual(self) -> np.ndarray:
        """The first individual with the highest fitness."""
        individual: np.ndarray = self.individuals[self.fitness.argmax()]
        return individual


def run_ga(
    evaluate: Callable[[np.ndarray], Sequence[float]],
    gene_count: int,
    config: GaConfig,
    rng: np.random.Generator,
    seed_individual: np.ndarray | None = None,
) -> Iterator[Generation]:
    """Yield each generation. The first is random, except for any `seed_individual`.

    `evaluate` returns a non-negative fitness for each individual of a population.
    """
    individuals = rng.integers(256, size=(config.population, gene_count), dtype=np.uint8)
    if seed_individual is not None:
        individuals[0] = seed_individual
    for _ in range(config.generations):
        generation = Generation(individuals, np.array(evaluate(individuals), float))
        yield generation
        individuals = create_next_generation(generation, config, rng)


def create_next_generation(
    generation: Generation, config: GaConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return the elite, then offspring of one parent by roulette wheel and one by tournament."""
    parents, fitness = generation.individuals, generation.fitness
    population, gene_count = parents.shape
    probabilities = fitness / fitness.sum() if fitness.any() else None
    offspring = list(parents[np.argsort(-fitness, kind="stable")[: config.elite_count]])
    while len(offspring) < population:
        entrants = rng.integers(population, size=config.tournament_size)
        roulette_index = rng.choice(population, p=probabilities)
        pair = parents[[roulette_index, entrants[fitness[entrants].argmax()]]]
        if rng.random() < config.crossover_probability:
            start, end = np.sort(rng.choice(gene_count + 1, 2, replace=False))
            pair[:, start:end] = pair[::-1, start:end]
        is_mutated = rng.random(pair.shape) < config.mutation_probability
        pair[is_mutated] = rng.integers(256, size=is_mutated.sum())
        offspring += list(pair)
    return np.array(offspring[:population])
