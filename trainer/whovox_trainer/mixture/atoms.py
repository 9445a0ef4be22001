"""The dictionary of Gaussian atoms for one sketch, with closed-form gradients.

A Gaussian's *atom* is its sketch: exp(-i w.mean - w^2.variance / 2) at each frequency w. `theta`
is (2, K, n): the means, then the variances. A complex vector is float32 (2, m), real part first.
All values are in the sketch's standardised units.
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from whovox_trainer.mixture.gmm import Mixture
from whovox_trainer.sketch import Sketch
from whovox_trainer.sketch.fourier_kernels import convert_to_cartesian, multiply_conjugates

_TILE_SIZE = 1 << 16  # Components times frequencies that fit in the CPU cache.
_TWO_PI, _LN_2 = 2 * np.pi, np.log(2)


class AtomDictionary:
    """Evaluates atoms at the `span` of a sketch's frequencies, and compares them with `target`."""

    def __init__(self, sketch: Sketch, span: slice = slice(None)) -> None:
        self.sketch = sketch
        frequencies, sums = sketch.frequencies.standardised[span].T, sketch.sums[span]
        # (2, n, m): phase in cycles per unit of mean, and log2 attenuation per unit of variance.
        coefficients = [frequencies / -_TWO_PI, frequencies**2 / (2 * _LN_2)]
        self.coefficients = np.ascontiguousarray(coefficients, np.float32)
        self.target = (np.array([sums.real, sums.imag]) / sketch.point_count).astype(np.float32)
        self.data_mean, mean_squares = sketch.moments / sketch.point_count
        self.data_variance = np.maximum(mean_squares - self.data_mean**2, 1e-6)

    @property
    def frequency_count(self) -> int:
        """The length m of an atom."""
        return int(self.target.shape[1])

    @property
    def noise_energy(self) -> float:
        """The expected squared norm of the sketch's sampling error."""
        total_variance = self.frequency_count - float(np.square(self.target).sum())
        return max(total_variance, 1e-6) / self.sketch.point_count

    def generate_initialisations(self) -> Iterator[Self]:
        """Yield this dictionary, then a narrower copy if the data is too wide for the frequencies.

        A solver starts from `data_mean` and `data_variance`. A few outliers can move those
        arbitrarily far while barely changing `target`.
        """
        yield self
        max_variances = self.sketch.frequencies.max_deviations**2
        if (is_too_wide := self.data_variance > 4 * max_variances).any():
            narrowed = copy(self)
            narrowed.data_mean = np.where(is_too_wide, 0, self.data_mean)
            # An eighth of the maximum is typical of clustered data.
            narrowed.data_variance = np.where(is_too_wide, max_variances / 8, self.data_variance)
            yield narrowed

    def compute_atoms(self, theta: np.ndarray) -> np.ndarray:
        """Return the (2, K, m) atoms of `theta`."""
        return _evaluate_atoms(theta.astype(np.float32), self.coefficients)

    def compute_residual(self, mixture: Mixture) -> np.ndarray:
        """Return `target` minus the sketch of `mixture`."""
        tiles = [mixture.weights @ atoms for _, atoms in self._compute_tiles(mixture.theta)]
        residual: np.ndarray = self.target - np.concatenate(tiles, axis=1)
        return residual.astype(np.float32)

    def compute_residual_energy(self, mixture: Mixture) -> float:
        """Return the squared norm of the residual of `mixture`."""
        return float(np.square(self.compute_residual(mixture)).sum())

    def compute_loss(
        self, weights: np.ndarray, theta: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return half the residual energy, and its gradients for `weights` and `theta`."""
        loss, weight_gradient, theta_gradient = 0.0, np.zeros(len(weights)), np.zeros(theta.shape)
        weights_float32 = weights.astype(np.float32)
        for span, atoms in self._compute_tiles(theta):
            residual = self.target[:, span] - weights_float32 @ atoms
            loss += float(np.vdot(residual, residual)) / 2
            products, gradients = self._correlate_in_place(atoms, residual, span)
            weight_gradient -= products
            theta_gradient -= gradients
        return loss, weight_gradient, theta_gradient * weights[:, None]

    def compute_correlation(
        self, theta: np.ndarray, residual: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the inner product of `residual` with one normalised atom, and its gradient."""
        atom = self.compute_atoms(theta)
        powers = np.square(atom).sum(axis=(0, 1))
        energy = float(powers.sum())
        products, gradient = self._correlate_in_place(atom, residual, slice(None))
        gradient[1] += products[0] / energy * _LN_2 * (self.coefficients[1] @ powers)
        return float(products[0]) / energy**0.5, gradient / energy**0.5

    def compute_inner_products(
        self, theta: np.ndarray, vector: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each atom's inner product with `vector`, and its squared norm."""
        products, energies = np.zeros((2, theta.shape[1]))
        for span, atoms in self._compute_tiles(theta):
            products += (atoms @ vector[:, span, None]).sum(axis=(0, 2))
            energies += np.vecdot(atoms, atoms).sum(axis=0)
        return products, energies

    def compute_gram_matrix(self, theta: np.ndarray) -> np.ndarray:
        """Return the (K, K) inner products between the atoms of `theta`."""
        gram = np.zeros((theta.shape[1],) * 2)
        for _, atoms in self._compute_tiles(theta):
            atoms_float64 = atoms.astype(np.float64)
            gram += (atoms_float64 @ atoms_float64.mT).sum(axis=0)
        return gram

    def compute_sensitivities(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the norm of each atom, and of its derivative for each element of `theta`."""
        energies, derivative_energies = np.zeros(theta.shape[1]), np.zeros(theta.shape)
        for span, atoms in self._compute_tiles(theta):
            powers = np.square(atoms).sum(axis=0)
            energies += powers.sum(axis=1)
            derivative_energies += powers @ np.square(self._log_derivatives[:, span])
        return np.sqrt(energies), np.sqrt(derivative_energies)

    def compute_jacobian(self, mixture: Mixture) -> np.ndarray:
        """Return the (K + 2 K n, 2 m) derivatives of `mixture`'s sketch: weights, then theta."""
        atoms = self.compute_atoms(mixture.theta).swapaxes(0, 1)
        # The derivative for a mean multiplies the atom by i.
        factors = np.array([atoms[:, ::-1] * np.array([[-1], [1]], np.float32), atoms])
        factors *= mixture.weights[:, None, None]
        theta_derivatives = factors[:, :, None] * self._log_derivatives.mT[:, None, :, None]
        blocks = atoms, theta_derivatives
        return np.concatenate([block.reshape(-1, 2 * self.frequency_count) for block in blocks])

    @cached_property
    def _log_derivatives(self) -> np.ndarray:
        """(2, m, n): -w and -w^2 / 2, the derivatives of an atom's phase and log modulus."""
        return np.ascontiguousarray(self.coefficients.mT * [[[_TWO_PI]], [[-_LN_2]]], np.float32)

    def _compute_tiles(self, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield successive spans of the frequencies, each with the atoms of `theta` there."""
        theta, tile_width = theta.astype(np.float32), max(_TILE_SIZE // max(theta.shape[1], 1), 256)
        for start in range(0, self.frequency_count, tile_width):
            span = slice(start, start + tile_width)
            yield span, _evaluate_atoms(theta, self.coefficients[..., span])

    def _correlate_in_place(
        self, atoms: np.ndarray, residual: np.ndarray, span: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the inner products with `residual` and their gradients, overwriting `atoms`."""
        multiply_conjugates(atoms, residual)
        return atoms[1].sum(axis=1), atoms @ self._log_derivatives[:, span]


def _evaluate_atoms(theta: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    atoms: np.ndarray = theta @ coefficients
    convert_to_cartesian(atoms)
    return atoms
