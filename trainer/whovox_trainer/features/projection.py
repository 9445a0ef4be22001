"""Linear projections of the front end's features, and their integer form in a base."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from whovox.kernels.parameters import BaseParameters
from whovox.kernels.subset import fill_buffer
from whovox.kernels.vq.projection import project_features
from whovox.native.jit import compile_function
from whovox_trainer.features.frontend import FrontEnd

CEPSTRUM_COUNT = 12
FEATURE_NAMES = (
    *(f"{prefix}{n:02}" for prefix in ("c", "d", "dd") for n in range(1, CEPSTRUM_COUNT + 1)),
    "E",
    "dE",
)
# The largest standard deviation of an output. A centroid's int8 then spans +-4 deviations.
TARGET_DEVIATION = 32


@dataclass(frozen=True, eq=False)
class Projection:
    """output[k] = coefficients[k] . features[input_offsets[k] :][:width] - output_means[k]."""

    front_end: FrontEnd
    coefficients: np.ndarray  # float (K, width); `width` and `input_offsets` are multiples of 4
    input_offsets: np.ndarray
    output_means: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        """Return the float64 (frames, K) outputs for `features`, without the runtime's rounding."""
        matrix = np.zeros((len(self.coefficients), features.shape[1]))
        for index, offset in enumerate(self.input_offsets):
            matrix[index, offset : offset + self.coefficients.shape[1]] = self.coefficients[index]
        outputs: np.ndarray = np.einsum("nd,kd->nk", features, matrix) - self.output_means
        return outputs

    def standardise(self, features: np.ndarray) -> Self:
        """Return a copy whose outputs have mean 0 and TARGET_DEVIATION on `features`."""
        outputs = self.apply(features)
        centred = replace(self, output_means=self.output_means + outputs.mean(0))
        scales = TARGET_DEVIATION / np.maximum(outputs.std(0), 1e-9)
        return centred.select_outputs(np.arange(len(scales)), scales)

    def select_outputs(self, indices: np.ndarray, weights: np.ndarray) -> Self:
        """Return a copy with only the outputs at `indices`, multiplied by `weights`."""
        return replace(
            self,
            coefficients=self.coefficients[indices] * weights[:, None],
            input_offsets=self.input_offsets[indices],
            output_means=self.output_means[indices] * weights,
        )

    def create_parameters(self) -> BaseParameters:
        """Return new parameters with the front end, and this projection quantised to int8."""
        parameters = self.front_end.create_parameters()
        step_sizes = np.maximum(np.abs(self.coefficients).max(axis=1) / 127, 1e-12)
        # An output's mean must fit 16 bits. If it does not, its coefficients lose some precision.
        step_sizes = np.maximum(step_sizes, np.abs(self.output_means) / (128 * 32767))
        words = pack_int8_rows(np.rint(self.coefficients / step_sizes[:, None]))
        parameters.vector_size, parameters.vq_config.projection_word_count = words.shape
        fill_buffer(parameters.weights, words)
        tables = parameters.vq_tables
        fill_buffer(tables.input_offsets, self.input_offsets // 2)
        fill_buffer(tables.output_means, np.rint(self.output_means / step_sizes / 128))
        fill_buffer(tables.output_gains_q14, np.minimum(np.rint(step_sizes * 128 * 16384), 32767))
        return parameters


def compute_dct_rows(front_end: FrontEnd, row_count: int) -> np.ndarray:
    """Return rows 1 to `row_count` of the bands' orthonormal DCT-II, over the static features."""
    band_count, rows = front_end.bands, np.zeros((row_count, front_end.static_feature_count))
    angles = np.outer(np.arange(1, row_count + 1), np.arange(band_count) + 0.5) * np.pi / band_count
    rows[:, :band_count] = np.sqrt(2 / band_count) * np.cos(angles)
    return rows


def create_mfcc_projection(front_end: FrontEnd) -> Projection:
    """Return the paper's FEATURE_NAMES: 12 MFCCs, their deltas and double deltas, E and dE."""
    static_count = front_end.static_feature_count
    dct_rows = compute_dct_rows(front_end, CEPSTRUM_COUNT)
    energy_row = np.eye(static_count)[front_end.bands]
    coefficients = np.vstack([dct_rows, dct_rows, dct_rows, energy_row, energy_row])
    delta_orders = np.repeat([0, 1, 2, 0, 1], [CEPSTRUM_COUNT] * 3 + [1, 1])
    output_means = np.zeros(len(coefficients))
    return Projection(front_end, coefficients, static_count * delta_orders, output_means)


def pack_int8_rows(matrix: np.ndarray) -> np.ndarray:
    """Return the rows of `matrix` as int32 words of four int8, in the byte order of `mac_8x4`."""
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 4)]).astype(np.int8)
    reordered = padded.reshape(len(matrix), -1, 4)[:, :, [0, 2, 1, 3]]
    return np.ascontiguousarray(reordered).view(np.int32)[:, :, 0]


def compute_projected_vectors(parameters: BaseParameters, features: np.ndarray) -> np.ndarray:
    """Return the int16 (frames, K) outputs of the runtime's integer projection of `features`."""
    vectors = np.empty((len(features), parameters.vector_size), np.int16)
    padded_vector = np.empty(parameters.vector_size + 3, np.int32)
    _project_frames(parameters, features.view(np.int32), padded_vector, vectors)
    return vectors


@compile_function
def _project_frames(
    base: BaseParameters, feature_pairs: Any, padded_vector: Any, vectors: Any
) -> None:
    for frame_index in range(len(feature_pairs)):
        project_features(base, feature_pairs[frame_index], padded_vector)
        for index in range(vectors.shape[1]):
            vectors[frame_index, index] = padded_vector[index]
