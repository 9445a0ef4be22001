"""The optimisation steps that the solvers combine, in a sketch's standardised units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from whovox_trainer.mixture.atoms import AtomDictionary
from whovox_trainer.mixture.gmm import Mixture


class StoppingRule(NamedTuple):
    """L-BFGS-B stops after `max_iterations`, or at a relative improvement below `tolerance`."""

    max_iterations: int
    tolerance: float


MIN_VARIANCE = 0.01  # A sketch cannot distinguish a narrower component from a point mass.
CANDIDATE_COUNT = 256  # Random atoms, of which the best initialises the search for an atom.
ATOM_SEARCH_STOP = StoppingRule(15, 1e-4)
VARIANCE_REGULARISATION = 60  # Penalty on log variances, per unit of residual energy above noise.


def fit_single_gaussian(dictionary: AtomDictionary) -> Mixture:
    """Return the one-component mixture with the data's mean and variance."""
    variance = np.maximum(dictionary.data_variance, MIN_VARIANCE)
    return Mixture(np.ones(1), dictionary.data_mean[None], variance[None])


def find_atom(
    dictionary: AtomDictionary,
    mixture: Mixture,
    rng: np.random.Generator,
    fixed_variance: float | None = None,
) -> Mixture:
    """Return a Gaussian of weight 0 whose normalised atom correlates with `mixture`'s residual.

    The correlation is a local maximum. With `fixed_variance`, only the mean is optimised.
    """
    residual = dictionary.compute_residual(mixture)
    residual /= np.linalg.norm(residual) + 1e-30
    candidates = _draw_candidates(dictionary, mixture, rng)
    bounds = _compute_bounds(dictionary, 1, fixed_variance)
    if fixed_variance is not None:
        candidates[1] = fixed_variance
    products, energies = dictionary.compute_inner_products(candidates, residual)
    initial = candidates[:, [np.argmax(products / np.sqrt(energies))]]
    norm, sensitivities = dictionary.compute_sensitivities(initial)

    def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        theta = values.reshape(initial.shape)
        correlation, gradient = dictionary.compute_correlation(theta, residual)
        return -correlation, -gradient.ravel()

    scales = (norm / sensitivities).ravel()
    solution = _run_lbfgs(compute_objective, initial.ravel(), scales, bounds, ATOM_SEARCH_STOP)
    return Mixture(np.zeros(1), *solution.reshape(initial.shape))


def fit_weights(dictionary: AtomDictionary, mixture: Mixture) -> Mixture:
    """Return `mixture` with the non-negative weights that minimise its residual energy."""
    return mixture.replace_weights(_solve_nnls(dictionary, mixture)[0])


def select_support(dictionary: AtomDictionary, mixture: Mixture, count: int) -> np.ndarray:
    """Hard thresholding: return the sorted indices of the `count` heaviest normalised atoms."""
    weights, norms = _solve_nnls(dictionary, mixture)
    return np.sort(np.argsort(-weights * norms, kind="stable")[:count])


def optimise_mixture(
    dictionary: AtomDictionary,
    mixture: Mixture,
    stopping_rule: StoppingRule,
    fixed_variance: float | None = None,
) -> Mixture:
    """Minimise the residual energy over all parameters jointly: the paper's global optimisation.

    Each parameter is scaled by the sketch's sensitivity to it, so that a component of low weight
    converges as fast as the others. With `fixed_variance`, the variances are not optimised.

    On data that is not a GMM, least squares collapses some variances, which ruins the likelihood.
    So the log variances are shrunk towards their mean, in proportion to the residual energy.
    """
    count, initial_theta = len(mixture), mixture.theta
    initial_energy = dictionary.compute_residual_energy(mixture)
    norms, sensitivities = dictionary.compute_sensitivities(initial_theta)
    sensitivities *= np.maximum(mixture.weights, 0.3 / count)[:, None]
    weight_bounds = np.tile([[0], [2]], count)
    bounds = np.hstack([weight_bounds, _compute_bounds(dictionary, count, fixed_variance)])
    # L-BFGS-B's first step has length 1, and its stopping test is relative only above a loss of 1.
    residual_unit = np.sqrt(initial_energy) / 100 + 1e-9

    mean_log_variance = np.average(np.log(initial_theta[1]), axis=0, weights=mixture.weights + 1e-9)
    prior_variance, noise_energy = np.exp(mean_log_variance), dictionary.noise_energy
    excess_energy = max(initial_energy - 2 * noise_energy, 0)
    penalty_weight = VARIANCE_REGULARISATION * excess_energy + noise_energy
    penalty_weight /= 2 * dictionary.frequency_count
    sensitivities[1] = np.sqrt(sensitivities[1] ** 2 + penalty_weight / initial_theta[1] ** 2)

    def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        theta = values[count:].reshape(initial_theta.shape)
        loss, weight_gradient, theta_gradient = dictionary.compute_loss(values[:count], theta)
        log_ratios = np.log(theta[1] / prior_variance)
        loss += penalty_weight * float(np.vdot(log_ratios, log_ratios)) / 2
        theta_gradient[1] += penalty_weight * log_ratios / theta[1]
        gradient = np.append(weight_gradient, theta_gradient)
        return loss / residual_unit**2, gradient / residual_unit**2

    initial = np.append(mixture.weights, initial_theta)
    scales = 10 * residual_unit / np.append(norms, sensitivities)
    solution = _run_lbfgs(compute_objective, initial, scales, bounds, stopping_rule)
    return Mixture(solution[:count], *solution[count:].reshape(initial_theta.shape))


def split_components(mixture: Mixture, indices: np.ndarray) -> Mixture:
    """Replace each component in `indices` by two, at +-1 standard deviation on its widest axis."""
    weights, offsets = mixture.weights.copy(), np.zeros(mixture.means.shape)
    widest_axes = mixture.variances[indices].argmax(axis=1)
    offsets[indices, widest_axes] = np.sqrt(mixture.variances[indices, widest_axes])
    weights[indices] /= 2
    upper, lower = (
        Mixture(weights, mixture.means + sign * offsets, mixture.variances) for sign in (1, -1)
    )
    return upper.concatenate(lower[indices])


def _draw_candidates(
    dictionary: AtomDictionary, mixture: Mixture, rng: np.random.Generator
) -> np.ndarray:
    """Return a random theta across the data, of all widths; half lies within `mixture`, if any."""
    mean, variance = dictionary.data_mean, dictionary.data_variance
    exponents = rng.random((CANDIDATE_COUNT, 1))
    means = mean + np.sqrt(variance) * rng.standard_normal((CANDIDATE_COUNT, len(mean)))
    theta = np.array([means, np.maximum(variance, 1) ** exponents])
    if len(mixture):
        parents = mixture[rng.integers(len(mixture), size=CANDIDATE_COUNT // 2)]
        offsets = np.sqrt(parents.variances) * rng.standard_normal(parents.means.shape)
        theta[:, : len(parents)] = parents.means + offsets, parents.variances / 2
    return theta


def _compute_bounds(
    dictionary: AtomDictionary, component_count: int, fixed_variance: float | None
) -> np.ndarray:
    """Return the (2, 2 K n) lower and upper bounds of a flattened theta.

    By Chebyshev's inequality, under 1 point in 900 is beyond 30 standard deviations of the mean.
    """
    mean, variance = dictionary.data_mean, dictionary.data_variance
    max_offset = 30 * np.sqrt(variance)
    lower = [mean - max_offset, np.minimum(MIN_VARIANCE, variance)]
    upper = [mean + max_offset, 30 * variance]
    bounds = np.repeat(np.array([lower, upper])[:, :, None], component_count, axis=2)
    if fixed_variance is not None:
        bounds[:, 1] = fixed_variance
    return bounds.reshape(2, -1)


def _solve_nnls(dictionary: AtomDictionary, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-negative least-squares weights, and the atoms' norms.

    The Cholesky factor of the Gram matrix makes the problem K x K, however large m is.
    """
    gram = dictionary.compute_gram_matrix(theta := mixture.theta)
    products, _ = dictionary.compute_inner_products(theta, dictionary.target)
    norms = np.sqrt(gram.diagonal())
    factor = linalg.cholesky(gram / np.outer(norms, norms) + 1e-7 * np.eye(len(gram)))
    reduced_target = linalg.solve_triangular(factor, products / norms, trans="T")
    return optimize.nnls(factor, reduced_target, maxiter=100 * len(gram))[0] / norms, norms


def _run_lbfgs(
    compute_objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial: np.ndarray,
    scales: np.ndarray,
    bounds: np.ndarray,
    stopping_rule: StoppingRule,
) -> np.ndarray:
    """Minimise an objective within `bounds` by L-BFGS-B, on the parameters over `scales`."""

    def compute_scaled_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = compute_objective(values * scales)
        return loss, gradient * scales

    max_iterations, tolerance = stopping_rule
    result = optimize.minimize(
        compute_scaled_objective,
        initial.clip(*bounds) / scales,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(*bounds / scales),
        options={"maxiter": max_iterations, "ftol": tolerance, "gtol": 0, "maxls": 10},
    )
    return np.asarray((result.x * scales).clip(*bounds))
