"""Templates and scores in floating point, to measure the cost of the integer arithmetic."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates
from scipy.special import rel_entr

from whovox.audio import Samples
from whovox.base import Base
from whovox.kernels.encoder import layout
from whovox.kernels.parameters import CALIBRATION_GRID_SIZE, CODEBOOK_SIZE
from whovox.kernels.recognition.calibration import MIN_ENROLMENT_FRAMES, MIN_TEST_FRAMES
from whovox.kernels.subset import view_array
from whovox.kernels.vq.layout import get_nap_offset
from whovox.model import Model
from whovox_trainer.features.batch_kernels import compute_penalty, run_backend
from whovox_trainer.features.frontend import compute_features
from whovox_trainer.vq.histograms import compute_llr_tables


class _VqReference:
    """The VQ backend after the codeword search."""

    def __init__(self, base: Base) -> None:
        self._parameters = base.parameters
        self._background = view_array(base.parameters.vq_tables.background_q16) / 65536

    def compute_template(self, sums_q10: np.ndarray) -> np.ndarray:
        parameters, config = self._parameters, self._parameters.vq_config
        table = compute_llr_tables(sums_q10 / 1024, self._background, config.relevance_factor)
        directions = view_array(parameters.weights)[get_nap_offset(parameters) :].view(np.int8)
        for index in range(config.nap_rank):
            direction = directions[index * CODEBOOK_SIZE :][:CODEBOOK_SIZE].astype(float)
            table -= (
                parameters.vq_tables.nap_gains_q29[index] / 2**29 * (direction @ table) * direction
            )
        return table

    def score_features(self, features: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the raw scores of a clip's `features`, and its number of speech frames."""
        output = run_backend(self._parameters, features)
        histogram = np.bincount(output.codewords[output.is_speech], minlength=CODEBOOK_SIZE)
        frequencies = histogram / max(int(histogram.sum()), 1)
        kl_bits = rel_entr(frequencies, self._background).sum() / np.log(2)
        kl_weight = self._parameters.vq_config.kl_weight_q8 / 256
        return templates @ frequencies - kl_weight * kl_bits, int(histogram.sum())


class _EncoderReference:
    """The encoder backend, with the integer network's speech decisions."""

    def __init__(self, base: Base) -> None:
        self._base, self._size = base, base.parameters.vector_size

    def compute_template(self, sums_q10: np.ndarray) -> np.ndarray:
        sums = sums_q10[: self._size].astype(float)
        embedding: np.ndarray = sums[:-1] / max(float(np.linalg.norm(sums)), 1e-9)
        return embedding

    def score_features(self, features: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the raw scores of a clip's `features`, and its number of speech frames."""
        is_speech = run_backend(self._base.parameters, features).is_speech
        sums = run_float_encoder(self._base, features)[is_speech].sum(axis=0)
        return templates @ self.compute_template(sums), int(is_speech.sum())


def _create_reference(base: Base) -> _VqReference | _EncoderReference:
    return _EncoderReference(base) if base.backend == "encoder" else _VqReference(base)


def compute_float_template(base: Base, sums_q10: np.ndarray) -> np.ndarray:
    """Return the LLR table in bits, or the unit embedding, of an enrolment's `sums_q10`."""
    return _create_reference(base).compute_template(sums_q10)


def compute_float_scores(model: Model, clips: Sequence[Samples]) -> np.ndarray:
    """Return the calibrated scores as (clips, speakers)."""
    base, enrolled_set, reference = model.base, model.enrolled_set, _create_reference(model.base)
    templates = np.array(list(map(reference.compute_template, enrolled_set.stats["sums_q10"])))
    results = [
        reference.score_features(compute_features(base.parameters, clip), templates)
        for clip in clips
    ]
    raw_scores, frame_counts = map(np.array, zip(*results, strict=True))
    grid_positions = np.broadcast_arrays(
        np.log2(enrolled_set.stats["frame_count"] / MIN_ENROLMENT_FRAMES),
        np.log2(np.maximum(frame_counts, 1)[:, None] / MIN_TEST_FRAMES),
    )
    grid = base.parameters.calibration
    offsets_q11, scales_q6 = (
        map_coordinates(
            view_array(table).reshape(CALIBRATION_GRID_SIZE, -1),
            grid_positions,
            float,
            order=1,
            mode="nearest",
        )
        for table in (grid.offsets_q11, grid.scales_q6)
    )
    penalties = [[compute_penalty(base, clip)] for clip in clips]
    scores: np.ndarray = (raw_scores - offsets_q11 / 2048) * scales_q6 / 64 - np.array(penalties)
    return scores


def run_float_encoder(base: Base, features: np.ndarray) -> np.ndarray:
    """Return the network's latest outputs at each row of `features`, without rounding."""
    layer_count, words = base.parameters.layer_count, view_array(base.parameters.weights)
    descriptors, words = np.split(words, [layer_count * layout.DESCRIPTOR_WORDS])
    activations, total_stride = [features.astype(float)], 1
    for index, descriptor in enumerate(descriptors.reshape(layer_count, -1).tolist()):
        kernel_size = layout.count_kernel_words(descriptor)
        sizes = [kernel_size, kernel_size + descriptor[layout.OUTPUT_CHANNELS]]
        kernel_words, scale_pairs, words = np.split(words, sizes)
        sums = _convolve(descriptor, kernel_words.view(np.int8), activations[-1])
        multipliers, biases = scale_pairs.view(np.int16).reshape(-1, 2).T
        outputs = (sums / 2 ** descriptor[layout.INPUT_SHIFT] + 4.0 * biases) * multipliers
        outputs = outputs.reshape(len(sums), -1) / 2 ** descriptor[layout.OUTPUT_SHIFT]
        if span := descriptor[layout.RESIDUAL_SPAN]:
            step = len(activations[-span]) // max(len(outputs), 1)
            outputs += activations[-span][step - 1 :: step][: len(outputs)]
        activations.append(outputs if index == layer_count - 1 else np.maximum(outputs, 0))
        total_stride *= descriptor[layout.TIME_STRIDE]
    padded_outputs = np.pad(activations[-1], [(1, 0), (0, 0)])
    return padded_outputs[np.arange(1, len(features) + 1) // total_stride]


def _convolve(descriptor: list[int], kernel: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return a layer's sums as (steps, positions, channels), for `inputs` of (steps, values)."""
    time_kernel, time_stride = descriptor[layout.TIME_KERNEL], descriptor[layout.TIME_STRIDE]
    padded_inputs = np.pad(
        inputs.reshape(len(inputs), -1, descriptor[layout.INPUT_CHANNELS]),
        [(time_kernel - 1, 0), (descriptor[layout.BAND_PADDING],) * 2, (0, 0)],
    )
    windows = sliding_window_view(
        padded_inputs, (time_kernel, descriptor[layout.BAND_KERNEL]), (0, 1)
    )[time_stride - 1 :: time_stride, :: descriptor[layout.BAND_STRIDE]]
    if descriptor[layout.IS_DEPTHWISE]:
        filters = kernel.reshape(-1, time_kernel, 4).mT.reshape(-1, time_kernel)
        sums: np.ndarray = (windows[..., 0] * filters).sum(axis=-1)
    else:
        # Packing swaps the middle bytes of each word.
        rows = kernel.reshape(-1, 4)[:, [0, 2, 1, 3]].reshape(
            descriptor[layout.OUTPUT_CHANNELS], -1
        )
        sums = np.moveaxis(windows, 2, 4).reshape(*windows.shape[:2], -1) @ rows.T
    return sums
