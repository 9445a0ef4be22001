"""The frequencies at which a sketch samples the characteristic function, and their scale."""

import warnings
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import special
from scipy.cluster.vq import kmeans2

from whovox_trainer.sketch.errors import SketchError
from whovox_trainer.sketch.fourier_kernels import (
    BLOCK_SIZE,
    GROUP_SIZE,
    accumulate_fourier_features,
)
from whovox_trainer.sketch.validation import (
    MAX_MAGNITUDE,
    check_points,
    check_size,
    convert_to_float64,
)

type Distribution = Literal["adapted", "gaussian"]

DISTRIBUTIONS: tuple[Distribution, ...] = ("adapted", "gaussian")
PILOT_POINT_COUNT = 5000  # The size of the sample from which the scale is estimated.
MAX_DEVIATION_RATIO = 4  # The data's standard deviation over that within a component.

_CHUNK_VALUE_COUNT = 1 << 18
_MAX_CLUSTER_COUNT = 32
_ADAPTED_MEAN_SQUARE_RADIUS = 2.3
_INLIER_QUANTILES = (0.01, 0.99)
_OUTLIER_MARGIN = 3  # Distance outside those quantiles, in units of the range between them.
_SCALE_FREQUENCY_COUNT, _SCALE_BIN_COUNT, _SCALE_ITERATIONS = 500, 20, 5


@dataclass(frozen=True, eq=False)
class Frequencies:
    """m frequencies in n dimensions. The phases of x are `standardised @ (x - centre) / scales`."""

    standardised: np.ndarray  # float32 (m, n), for components of unit variance
    centre: np.ndarray  # (n,)
    scales: np.ndarray  # (n,): each feature's standard deviation within a component
    distribution: Distribution = "adapted"

    @classmethod
    def draw(
        cls,
        count: int,
        centre: np.ndarray,
        scales: np.ndarray,
        rng: np.random.Generator,
        distribution: Distribution = "adapted",
    ) -> Self:
        """Draw `count` Gaussian or adapted (Keriven and Gribonval, 2015) frequencies.

        An adapted radius R has a density proportional to sqrt(R^2 + R^4 / 4) exp(-R^2 / 2). So
        2 + R^2 / 2 is a gamma variable of shape 3/2, truncated below 2, which is sampled by
        inverting its survival function.
        """
        check_size(count, len(centre))
        if distribution not in DISTRIBUTIONS:
            raise SketchError(f"distribution is {distribution!r}, expected 'adapted' or 'gaussian'")
        standardised = rng.standard_normal((count, len(centre)))
        if distribution == "adapted":
            tail_probabilities = (1 - rng.random(count)) * special.gammaincc(1.5, 2)
            radii = np.sqrt(2 * np.abs(special.gammainccinv(1.5, tail_probabilities) - 2))
            standardised *= (radii / np.linalg.norm(standardised, axis=1))[:, None]
        return cls(standardised.astype(np.float32), centre, scales, distribution)

    @classmethod
    def draw_for_points(
        cls,
        points: np.ndarray,
        count: int,
        rng: np.random.Generator,
        distribution: Distribution = "adapted",
        radius_factor: float = 1,
    ) -> Self:
        """Draw `count` frequencies at a scale estimated from a pilot sample of (N, n) `points`.

        Each frequency is then multiplied by `radius_factor`, to resolve narrower components.
        """
        check_points(points)
        check_size(count, points.shape[1])
        if len(points) < 2:
            raise SketchError(
                f"the scale cannot be estimated from {len(points)} point(s); give at least 2"
            )
        indices = rng.choice(len(points), min(len(points), PILOT_POINT_COUNT), replace=False)
        pilot = _remove_outliers(convert_to_float64(points[np.sort(indices)]))
        centre, feature_scales = pilot.mean(axis=0), _estimate_feature_scales(pilot, rng)
        scales = feature_scales * _estimate_common_scale((pilot - centre) / feature_scales, rng)
        frequencies = cls.draw(count, centre, scales, rng, distribution)
        # The solvers miss components that lie many periods apart, so those frequencies are lowered.
        divisors = np.maximum(pilot.std(axis=0) / (MAX_DEVIATION_RATIO * scales), 1) / radius_factor
        standardised = (frequencies.standardised / divisors).astype(np.float32)
        return replace(frequencies, standardised=standardised)

    def __len__(self) -> int:
        return len(self.standardised)

    @property
    def feature_count(self) -> int:
        """The dimension n of a point."""
        return len(self.centre)

    @property
    def omega(self) -> np.ndarray:
        """The (m, n) frequencies, in radians per unit of the data."""
        omega: np.ndarray = self.standardised / self.scales
        return omega

    @property
    def max_deviations(self) -> np.ndarray:
        """The (n,) largest standard deviations of data that they suit, in units of `scales`."""
        is_adapted = self.distribution == "adapted"
        nominal_mean_square = _ADAPTED_MEAN_SQUARE_RADIUS / self.feature_count if is_adapted else 1
        mean_squares = np.square(self.standardised, dtype=float).mean(axis=0) + 1 / MAX_MAGNITUDE
        return np.asarray(MAX_DEVIATION_RATIO * np.sqrt(nominal_mean_square / mean_squares))

    @cached_property
    def fingerprint(self) -> int:
        """The CRC-32 of the arrays, for display."""
        arrays = self.standardised, self.centre, self.scales
        return zlib.crc32(b"".join(array.tobytes() for array in arrays))

    def truncate(self, count: int) -> Self:
        """Return the first `count` frequencies, which are distributed like a smaller draw."""
        return replace(self, standardised=self.standardised[:count])

    def compute_sums(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (m,) sums of exp(-i w.u), and the (2, n) sums of u and u^2.

        u is (x - centre) / scales for each x of the (N, n) `points`, and w is `standardised`.
        """
        check_points(points, self.feature_count)
        cycles, moments = self._padded_cycles, np.zeros((2, self.feature_count))
        sums = np.zeros(len(cycles), np.complex128)
        block = np.zeros((cycles.shape[1], BLOCK_SIZE), np.float32)
        chunk_size = _CHUNK_VALUE_COUNT // self.feature_count // BLOCK_SIZE * BLOCK_SIZE
        for start in range(0, len(points), chunk_size):
            chunk = convert_to_float64(points[start : start + chunk_size])
            chunk = (chunk - self.centre) / self.scales
            chunk.clip(-1e15, 1e15, out=chunk)  # Beyond this, a phase is only rounding error.
            moments += np.einsum("nd->d", chunk), np.einsum("nd,nd->d", chunk, chunk)
            phases = np.zeros((GROUP_SIZE, BLOCK_SIZE), np.float32)
            accumulate_fourier_features(chunk, cycles, block, phases, sums)
        return sums[: len(self)], moments

    @cached_property
    def _padded_cycles(self) -> np.ndarray:
        """-w in cycles per unit, zero-padded for `accumulate_fourier_features`."""
        padding = [(0, -len(self) % GROUP_SIZE), (0, self.feature_count % 2)]
        return np.pad(self.standardised / np.float32(-2 * np.pi), padding)


def _remove_outliers(points: np.ndarray) -> np.ndarray:
    """Remove the few points, such as -9999 for a missing value, that would dominate the scale."""
    low, high = np.quantile(points, _INLIER_QUANTILES, axis=0, method="nearest")
    margins = np.where(high > low, _OUTLIER_MARGIN * (high - low), np.inf)
    is_inlier = ((low - margins <= points) & (points <= high + margins)).all(axis=1)
    return points[is_inlier] if is_inlier.mean() > 1 / 2 else points


def _estimate_feature_scales(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each feature's standard deviation within k-means clusters, which cancels its unit."""
    offsets = points - points[0]  # Exactly zero for a constant feature.
    deviations = offsets.std(axis=0)
    deviations[deviations < 1 / MAX_MAGNITUDE] = 1
    normalised = offsets / deviations
    distinct_count = len(np.unique(normalised.sum(axis=1)))
    cluster_count = min(_MAX_CLUSTER_COUNT, len(points) // 20, distinct_count)
    if cluster_count < 2:
        return np.asarray(deviations)
    # SciPy warns of empty clusters, which are unused.
    with warnings.catch_warnings(action="ignore"):
        centroids, assignments = kmeans2(normalised, cluster_count, iter=3, minit="++", rng=rng)
    within_cluster = (normalised - centroids[assignments]).std(axis=0)
    return np.asarray(deviations * np.where(within_cluster > 1e-9, within_cluster, 0.1))


def _estimate_common_scale(points: np.ndarray, rng: np.random.Generator) -> float:
    """Return sigma, the root mean variance within a component, from a few small sketches.

    Where a mixture's components are in phase, the modulus of its characteristic function reaches
    the envelope exp(-sigma^2 R^2 / 2). Each iteration fits that envelope to the largest modulus in
    each bin of radii R, and the next draws its frequencies at the fitted sigma.
    """
    feature_count, sigma = points.shape[1], 1.0
    ratios, bin_indices = np.geomspace(1 / 2, 2, 141), np.arange(_SCALE_BIN_COUNT)
    for _ in range(_SCALE_ITERATIONS):
        scales = np.full(feature_count, sigma)
        frequencies = Frequencies.draw(_SCALE_FREQUENCY_COUNT, np.zeros(feature_count), scales, rng)
        radii = np.linalg.norm(frequencies.standardised, axis=1)
        bins = np.argsort(radii).reshape(_SCALE_BIN_COUNT, -1)
        moduli = np.abs(frequencies.compute_sums(points)[0]) / len(points)
        peak_indices = bins[bin_indices, moduli[bins].argmax(axis=1)]
        envelopes = np.exp(-np.square(np.outer(ratios, radii[peak_indices])) / 2)
        sigma *= float(ratios[np.square(envelopes - moduli[peak_indices]).sum(axis=1).argmin()])
    return sigma
