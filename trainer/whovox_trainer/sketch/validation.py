"""The limits of a sketch, and the checks of its input."""

import numpy as np

from whovox_trainer.sketch.errors import SketchError

MAX_FREQUENCY_COUNT = 500_000
MAX_FEATURE_COUNT = 1024
MAX_MATRIX_SIZE = 10_000_000  # Frequencies times features; it keeps a file under 64 MB.
MAX_MAGNITUDE = 1e100  # Of an input value, so that a sum of squares cannot overflow.


def check_size(frequency_count: int, feature_count: int) -> None:
    """Raise SketchError if a sketch would exceed the limits. Call it before any allocation."""
    if not 1 <= feature_count <= MAX_FEATURE_COUNT:
        raise SketchError(
            f"a sketch takes 1 to {MAX_FEATURE_COUNT:,} features, not {feature_count:,}"
        )
    max_count = min(MAX_FREQUENCY_COUNT, MAX_MATRIX_SIZE // feature_count)
    if not 1 <= frequency_count <= max_count:
        raise SketchError(
            f"a sketch of {feature_count} features takes 1 to {max_count:,} frequencies, "
            f"not {frequency_count:,}"
        )


def check_points(points: np.ndarray, feature_count: int | None = None) -> None:
    """Raise SketchError unless `points` is a real (N, `feature_count`) array. No value is read."""
    if points.dtype.kind not in "fiub":
        raise SketchError(f"the data has dtype {points.dtype}; give an array of real numbers")
    if points.ndim != 2:
        raise SketchError(f"the data has shape {points.shape}; reshape it to (points, features)")
    if feature_count not in (None, points.shape[1]):
        raise SketchError(
            f"the data has {points.shape[1]} features, expected {feature_count}; "
            "create a separate sketch for it"
        )


def convert_to_float64(points: np.ndarray) -> np.ndarray:
    """Return contiguous float64 `points`. NaN or a value over MAX_MAGNITUDE raises SketchError."""
    values = np.ascontiguousarray(points, np.float64)
    if not -MAX_MAGNITUDE <= values.min() <= values.max() <= MAX_MAGNITUDE:
        raise SketchError(
            f"the data contains NaN or a magnitude above {MAX_MAGNITUDE:g}; remove those points"
        )
    return values
