"""Atoms against their formula, and closed-form gradients against finite differences."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from whovox_trainer.mixture.atoms import AtomDictionary
from whovox_trainer.mixture.gmm import generate_random_mixture
from whovox_trainer.mixture.reweighting import compute_covariance
from whovox_trainer.sketch import Frequencies, Sketch

COMPONENT_COUNT, FEATURE_COUNT, FREQUENCY_COUNT = 3, 4, 40


@pytest.fixture(params=range(3))
def dictionary_and_mixture(request):
    """The dictionary of a sketch of Gaussian noise, and an unrelated mixture."""
    rng = np.random.default_rng(request.param)
    centre, scales = np.zeros(FEATURE_COUNT), np.ones(FEATURE_COUNT)
    frequencies = Frequencies.draw(FREQUENCY_COUNT, centre, scales, rng)
    sketch = Sketch.create_empty(frequencies).add_points(rng.normal(size=(500, FEATURE_COUNT)))
    return AtomDictionary(sketch), generate_random_mixture(COMPONENT_COUNT, FEATURE_COUNT, rng)


def compute_reference_atoms(dictionary, theta):
    """Return the Gaussians' characteristic functions, as complex128 (K, m)."""
    means, variances = theta.reshape(2, -1, FEATURE_COUNT)
    omega = dictionary.sketch.frequencies.omega
    return np.exp(-1j * means @ omega.T - variances @ omega.T**2 / 2)


def test_atoms_equal_gaussian_characteristic_function(dictionary_and_mixture):
    dictionary, mixture = dictionary_and_mixture
    real, imaginary = dictionary.compute_atoms(mixture.theta)
    expected = compute_reference_atoms(dictionary, mixture.theta)
    assert real + 1j * imaginary == pytest.approx(expected, abs=5e-6)


def test_loss_gradient_and_jacobian_match_finite_differences(dictionary_and_mixture):
    dictionary, mixture = dictionary_and_mixture

    def compute_sketch(parameters):
        weights, theta = np.split(parameters, [COMPONENT_COUNT])
        values = weights @ compute_reference_atoms(dictionary, theta)
        return np.append(values.real, values.imag)

    def compute_loss(parameters):
        return np.square(compute_sketch(parameters) - dictionary.target.ravel()).sum() / 2

    parameters = np.append(mixture.weights, mixture.theta)
    loss, *gradients = dictionary.compute_loss(mixture.weights, mixture.theta)
    assert loss == pytest.approx(compute_loss(parameters), rel=1e-4)
    assert np.append(*gradients) == pytest.approx(approx_fprime(parameters, compute_loss), abs=1e-4)
    jacobian = dictionary.compute_jacobian(mixture).T
    assert jacobian == pytest.approx(approx_fprime(parameters, compute_sketch), abs=1e-4)


def test_correlation_gradient_matches_finite_differences(dictionary_and_mixture):
    dictionary, mixture = dictionary_and_mixture

    def compute_correlation(theta):
        [atom] = compute_reference_atoms(dictionary, theta)
        return np.vdot(atom, dictionary.sketch.values).real / np.linalg.norm(atom)

    theta = mixture[:1].theta
    correlation, gradient = dictionary.compute_correlation(theta, dictionary.target)
    assert correlation == pytest.approx(compute_correlation(theta), abs=1e-4)
    expected_gradient = approx_fprime(theta.ravel(), compute_correlation)
    assert gradient.ravel() == pytest.approx(expected_gradient, abs=1e-4)


def test_covariance_matches_sampled_fourier_features(dictionary_and_mixture):
    dictionary, mixture = dictionary_and_mixture
    points, _ = mixture.sample(50_000, np.random.default_rng(0))
    features = np.exp(-1j * points @ dictionary.sketch.frequencies.omega.T)
    expected = np.cov(np.hstack([features.real, features.imag]), rowvar=False)
    actual = compute_covariance(dictionary, mixture)
    assert np.tril(actual) == pytest.approx(np.tril(expected), abs=0.015)
