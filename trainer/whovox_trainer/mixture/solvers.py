"""The compressive solvers: OMPC and OMPRC (Keriven and Gribonval, 2015), splitting, and IHT.

Each returns `component_count` components in standardised units, with unnormalised weights.
"""

import numpy as np

from whovox_trainer.mixture.atoms import AtomDictionary
from whovox_trainer.mixture.gmm import Mixture
from whovox_trainer.mixture.optimisation import (
    StoppingRule,
    find_atom,
    fit_single_gaussian,
    fit_weights,
    optimise_mixture,
    select_support,
    split_components,
)
from whovox_trainer.workers import Progress

COARSE_STOP = StoppingRule(40, 1e-3)  # While atoms are being added.
SPLIT_STOP = StoppingRule(150, 1e-5)
FINAL_STOP = StoppingRule(500, 1e-6)
IHT_ITERATIONS = 10

_STAGE = "Fitting the mixture"


def run_ompc(
    dictionary: AtomDictionary, component_count: int, rng: np.random.Generator, progress: Progress
) -> Mixture:
    """Orthogonal matching pursuit: add one atom per iteration, then optimise the whole mixture."""
    return _run_pursuit(dictionary, component_count, component_count, rng, progress)


def run_omprc(
    dictionary: AtomDictionary, component_count: int, rng: np.random.Generator, progress: Progress
) -> Mixture:
    """OMPC with replacement: run twice the iterations, keeping K atoms by hard thresholding."""
    return _run_pursuit(dictionary, component_count, 2 * component_count, rng, progress)


def run_splitting(
    dictionary: AtomDictionary, component_count: int, _rng: np.random.Generator, progress: Progress
) -> Mixture:
    """Split every component in each iteration; in the last, only those of the largest weights."""
    mixture, total_steps = fit_single_gaussian(dictionary), 2 * component_count
    while len(mixture) < component_count:
        progress(_STAGE, len(mixture), total_steps)
        indices = np.argsort(-mixture.weights)[: component_count - len(mixture)]
        mixture = optimise_mixture(dictionary, split_components(mixture, indices), SPLIT_STOP)
    progress(_STAGE, component_count, total_steps)
    mixture = _refine_mixture(dictionary, mixture)
    progress(_STAGE, total_steps, total_steps)
    return mixture


def run_iht(
    dictionary: AtomDictionary, component_count: int, rng: np.random.Generator, progress: Progress
) -> Mixture:
    """Iterative hard thresholding, the baseline: isotropic Gaussians of standardised variance 1.

    An iteration adds K atoms for the same residual, keeps the K of the largest weights and
    optimises their means. It is accepted unless it raises the residual energy.
    """
    mixture = fit_single_gaussian(dictionary)[:0]
    for iteration in range(IHT_ITERATIONS):
        candidate = mixture
        for _ in range(component_count):
            candidate = candidate.concatenate(find_atom(dictionary, mixture, rng, fixed_variance=1))
        support = select_support(dictionary, candidate, component_count)
        candidate = fit_weights(dictionary, candidate[support])
        candidate = optimise_mixture(dictionary, candidate, COARSE_STOP, fixed_variance=1)
        mixture = min(candidate, mixture, key=dictionary.compute_residual_energy)
        progress(_STAGE, iteration + 1, IHT_ITERATIONS)
    return mixture


def _refine_mixture(dictionary: AtomDictionary, mixture: Mixture) -> Mixture:
    """Optimise twice: the first pass sets its variance penalty by a residual that it removes."""
    mixture = optimise_mixture(dictionary, mixture, FINAL_STOP)
    return optimise_mixture(dictionary, mixture, FINAL_STOP)


def _run_pursuit(
    dictionary: AtomDictionary,
    component_count: int,
    iteration_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Mixture:
    mixture = fit_single_gaussian(dictionary)[:0]
    for iteration in range(iteration_count):
        progress(_STAGE, iteration, iteration_count)
        mixture = mixture.concatenate(find_atom(dictionary, mixture, rng))
        if len(mixture) > component_count:
            support = select_support(dictionary, mixture, component_count)
            mixture = mixture[support]
            if component_count not in support:  # The new atom was discarded, so nothing changed.
                continue
        mixture = optimise_mixture(dictionary, fit_weights(dictionary, mixture), COARSE_STOP)
    mixture = _refine_mixture(dictionary, mixture)
    progress(_STAGE, iteration_count, iteration_count)
    return mixture
