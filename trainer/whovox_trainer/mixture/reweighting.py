"""A final refinement by the generalised method of moments.

The sketch's values at different frequencies come from the same points, so their sampling errors
are correlated, which ordinary least squares ignores. A mixture that fits the sketch also gives the
covariance of those errors.
"""

import numpy as np
from scipy import linalg

from whovox_trainer.mixture.atoms import AtomDictionary
from whovox_trainer.mixture.gmm import Mixture
from whovox_trainer.sketch.fourier_kernels import accumulate_second_moments

MAX_RESIDUAL_TO_NOISE_RATIO = 3
BLOCK_SIZE_RANGE = (350, 1250)  # A block has three frequencies per parameter, within this range.
MAX_PARAMETER_COUNT = 3000
MAX_FREQUENCY_COUNT = 20_000
RIDGE = 1e-3
GAUSS_NEWTON_STEPS = 2


def compute_covariance(dictionary: AtomDictionary, mixture: Mixture) -> np.ndarray:
    """Return the covariance of one point's sketch: the lower triangle of a float32 (2 m, 2 m)."""
    moments = np.zeros((2 * dictionary.frequency_count,) * 2, np.float32)
    phase_coefficients, attenuation_coefficients = dictionary.coefficients
    for weight, mean, variance in zip(*vars(mixture).values(), strict=True):
        phasors = dictionary.compute_atoms(np.array([[mean], [0 * variance]]))[:, 0]
        scales = np.sqrt(variance * (2 * np.pi) ** 2 / np.log(2), dtype=np.float32)
        scaled_frequencies = phase_coefficients * scales[:, None]
        attenuations = variance.astype(np.float32) @ attenuation_coefficients
        # The copy avoids NumPy's symmetric product, which is slower for so few features.
        cross_terms = scaled_frequencies.T.copy() @ scaled_frequencies
        accumulate_second_moments(np.float32(weight), phasors, attenuations, cross_terms, moments)
    expected = (dictionary.target - dictionary.compute_residual(mixture)).ravel()
    return np.asarray(linalg.blas.ssyr(-1, expected, a=moments.T, overwrite_a=True).T)


def reweight_mixture(dictionary: AtomDictionary, mixture: Mixture) -> Mixture:
    """Return `mixture` after the Gauss-Newton steps that lower the norm of its whitened residual.

    The covariance is approximated as block-diagonal, which keeps the cost linear in m. The mixture
    is unchanged if its residual is well above the sampling noise, or if the problem is too large.
    """
    count, theta_shape = len(mixture), mixture.theta.shape
    frequency_count = dictionary.frequency_count
    parameter_count = count + 2 * mixture.means.size
    if parameter_count > MAX_PARAMETER_COUNT or frequency_count > MAX_FREQUENCY_COUNT:
        return mixture
    residual_energy = dictionary.compute_residual_energy(mixture)
    if residual_energy > MAX_RESIDUAL_TO_NOISE_RATIO * dictionary.noise_energy:
        return mixture
    block_count = -(-frequency_count // int(np.clip(3 * parameter_count, *BLOCK_SIZE_RANGE)))
    spans = (slice(start, None, block_count) for start in range(block_count))
    try:
        blocks = [
            _WhitenedBlock(AtomDictionary(dictionary.sketch, span), mixture) for span in spans
        ]
        jacobian = np.concatenate([block.compute_jacobian(mixture) for block in blocks])
        hessian = (jacobian.T @ jacobian).astype(float)
        hessian[np.diag_indices(parameter_count)] *= 1 + 1e-5
        factor = linalg.cho_factor(hessian + 1e-12 * np.eye(parameter_count))
    except linalg.LinAlgError:  # The components are too similar for float32.
        return mixture

    def compute_residual(mixture: Mixture) -> np.ndarray:
        return np.concatenate([block.compute_residual(mixture) for block in blocks])

    residual = compute_residual(mixture)
    for _ in range(GAUSS_NEWTON_STEPS):
        values = np.append(mixture.weights, mixture.theta)
        values += linalg.cho_solve(factor, jacobian.T @ residual)
        candidate = Mixture(values[:count], *values[count:].reshape(theta_shape))
        if candidate.weights.min() <= 0 or (candidate.variances < mixture.variances / 2).any():
            break
        candidate_residual = compute_residual(candidate)
        if np.linalg.norm(candidate_residual) >= np.linalg.norm(residual):
            break
        mixture, residual = candidate, candidate_residual
    return mixture


class _WhitenedBlock:
    """A subset of the frequencies, whitened by the Cholesky factor of its error covariance."""

    def __init__(self, dictionary: AtomDictionary, mixture: Mixture) -> None:
        normalised = mixture.replace_weights(mixture.weights / mixture.weights.sum())
        covariance = compute_covariance(dictionary, normalised)
        covariance[np.diag_indices_from(covariance)] += RIDGE
        self._dictionary = dictionary
        self._factor, _ = linalg.cho_factor(covariance.T, overwrite_a=True, check_finite=False)

    def compute_jacobian(self, mixture: Mixture) -> np.ndarray:
        return self._whiten_columns(self._dictionary.compute_jacobian(mixture).T)

    def compute_residual(self, mixture: Mixture) -> np.ndarray:
        return self._whiten_columns(self._dictionary.compute_residual(mixture).ravel())

    def _whiten_columns(self, columns: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(self._factor, columns, trans="T", check_finite=False)
