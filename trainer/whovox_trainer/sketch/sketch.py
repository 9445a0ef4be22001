"""The sketch: sums of random Fourier features, whose size is independent of the point count."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from whovox.base import Base
from whovox_trainer.sketch.errors import SketchError
from whovox_trainer.sketch.frequencies import Distribution, Frequencies
from whovox_trainer.sketch.validation import check_points

SPEECH_FREQUENCIES_PER_FEATURE = 2000  # The default, which suffices for 256 components.
ARRAY_FREQUENCIES_PER_FEATURE = 200  # The default, which suffices for 20 to 30 components.
MIN_DEFAULT_SIZE = 1000
MAX_DEFAULT_MATRIX_SIZE = 4_000_000  # Frequencies times features.
# Speech features form one cluster, so the estimated scale is wider than their components.
SPEECH_RADIUS_FACTOR = 1.7


@dataclass(frozen=True, eq=False)
class Sketch:
    """Immutable sums over points u = (x - centre) / scales. `a + b` sketches the data of both."""

    frequencies: Frequencies
    point_count: int
    sums: np.ndarray = field(repr=False)  # complex (m,): the sums of exp(-i w.u)
    moments: np.ndarray = field(repr=False)  # (2, n): the sums of u and of u^2
    base: Base | None = None  # For speech, the base model that computes the features.

    @classmethod
    def create_empty(cls, frequencies: Frequencies, base: Base | None = None) -> Self:
        """Return the sketch of no points at `frequencies`."""
        sums = np.zeros(len(frequencies), np.complex128)
        return cls(frequencies, 0, sums, np.zeros((2, frequencies.feature_count)), base)

    @classmethod
    def create_for_points(
        cls,
        points: np.ndarray,
        size: int | None = None,
        *,
        distribution: Distribution = "adapted",
        seed: int | np.random.Generator | None = 0,
        base: Base | None = None,
    ) -> Self:
        """Return an empty sketch of `size` frequencies, at the scale of the (N, n) `points`."""
        check_points(points)
        if size is None:
            feature_count = max(points.shape[1], 1)
            multiplier = SPEECH_FREQUENCIES_PER_FEATURE if base else ARRAY_FREQUENCIES_PER_FEATURE
            size = min(feature_count * multiplier, MAX_DEFAULT_MATRIX_SIZE // feature_count)
            size = max(MIN_DEFAULT_SIZE, size)
        rng = np.random.default_rng(seed)
        radius_factor = SPEECH_RADIUS_FACTOR if base else 1
        frequencies = Frequencies.draw_for_points(points, size, rng, distribution, radius_factor)
        return cls.create_empty(frequencies, base)

    def copy_empty(self) -> Self:
        """Return an empty sketch with the same frequencies and base."""
        return self.create_empty(self.frequencies, self.base)

    def add_points(self, points: np.ndarray) -> Self:
        """Return a new sketch that also includes the (N, n) `points`."""
        return self.add_sums(len(points), *self.frequencies.compute_sums(points))

    def add_sums(self, point_count: int, sums: np.ndarray, moments: np.ndarray) -> Self:
        """Return a new sketch that also includes sums computed at the same frequencies."""
        return replace(
            self,
            point_count=self.point_count + point_count,
            sums=self.sums + sums,
            moments=self.moments + moments,
        )

    def __add__(self, other: Self) -> Self:
        if mismatch := self.find_mismatch(other):
            raise SketchError(f"the sketches are incompatible: {mismatch}")
        return self.add_sums(other.point_count, other.sums, other.moments)

    def truncate(self, size: int) -> Self:
        """Return the sketch of the same data at the first `size` frequencies."""
        return replace(self, frequencies=self.frequencies.truncate(size), sums=self.sums[:size])

    def find_mismatch(self, other: Self) -> str | None:
        """Return the reason why `other` cannot be added to this sketch, or None if it can."""
        left, right = self.frequencies, other.frequencies
        if self.base and other.base:
            if self.base.to_bytes() != other.base.to_bytes():
                return (
                    f"their bases are {self.base.fingerprint:08x} and {other.base.fingerprint:08x}"
                )
        elif self.base or other.base:
            return "one is of speech, and the other of arrays"
        if left.feature_count != right.feature_count:
            return f"they have {left.feature_count} and {right.feature_count} features"
        if len(left) != len(right):
            return f"they have {len(left):,} and {len(right):,} frequencies"
        if left.distribution != right.distribution:
            return f"their distributions are {left.distribution} and {right.distribution}"
        if not np.array_equal([left.centre, left.scales], [right.centre, right.scales]):
            return "their scales were estimated from different samples"
        if not np.array_equal(left.standardised, right.standardised):
            return "their frequencies were drawn independently"
        return None

    @property
    def values(self) -> np.ndarray:
        """The paper's z: the empirical characteristic function at `frequencies.omega`."""
        phase_shifts = np.exp(-1j * (self.frequencies.omega @ self.frequencies.centre))
        values: np.ndarray = phase_shifts * self.sums / max(self.point_count, 1)
        return values

    @property
    def speech_seconds(self) -> float:
        """The duration of the sketched speech, or 0 for a sketch of arrays."""
        return self.point_count * self.base.frame_seconds if self.base else 0.0

    def describe(self) -> dict[str, Any]:
        """Return the sketch's metadata as a JSON object."""
        frequencies = self.frequencies
        metadata: dict[str, Any] = {
            "sketch_of": "speech" if self.base else "arrays",
            "points": self.point_count,
            "features": frequencies.feature_count,
            "frequencies": len(frequencies),
            "distribution": frequencies.distribution,
            "scale": float(f"{np.sqrt(np.mean(np.square(frequencies.scales))):.4g}"),
            "fingerprint": f"{frequencies.fingerprint:08x}",
        }
        if self.base:
            metadata["speech_seconds"] = round(self.speech_seconds, 2)
            metadata["base"] = self.base.describe()
        return metadata
