"""Converts a base of format 1 to the current format. Its results stay the same, bit for bit."""

import zlib
from typing import Annotated

import numpy as np

from whovox.kernels.encoder import layout
from whovox.kernels.frontend.deltas import count_feature_pairs
from whovox.kernels.parameters import (
    BaseParameters,
    CalibrationGrid,
    FrontEndConfig,
    VqConfig,
    VqTables,
)
from whovox.kernels.subset import Int16Buffer, Struct, UInt8Buffer, fill_buffer, view_array
from whovox.storage.container import make_corrupt_error


class _Version1Base(Struct):
    """The fields before the weights. An encoder had only 1-D convolutions."""

    frontend: FrontEndConfig
    vector_size: int
    layer_count: int
    vq_config: VqConfig
    bandwidth_penalty_q8: int
    threshold_q8: int
    margin_q8: int
    output_channels: Annotated[Int16Buffer, 8]
    kernel_sizes: Annotated[UInt8Buffer, 8]
    edge_bins: Annotated[Int16Buffer, 42]
    rising_weights_q8: Annotated[UInt8Buffer, 256]
    prior_mean_q8: Annotated[Int16Buffer, 40]
    vq_tables: VqTables
    calibration: CalibrationGrid


def migrate_version_1_base(data: bytes) -> bytes:
    """Return the stored form of the base `data`, which the caller must still validate."""
    header_size, parameters = _Version1Base.get_dtype().itemsize, BaseParameters()
    try:
        old = _Version1Base.from_buffer_copy(data)
        for name in _Version1Base.__annotations__.keys() & BaseParameters.__annotations__:
            setattr(parameters, name, getattr(old, name))
        for name in ("edge_bins", "rising_weights_q8", "prior_mean_q8"):
            fill_buffer(getattr(parameters.filterbank, name), getattr(old, name))
        parameters.frame_stride = 1
        words = np.frombuffer(data, np.int32, offset=header_size)
        if old.layer_count:
            words = _migrate_layers(old, 2 * count_feature_pairs(parameters), words)
    except ValueError as error:
        raise make_corrupt_error("a size in its base model is out of range") from error
    start, stop = map(BaseParameters.get_field_offset, ("frontend", "weights"))
    fingerprinted_bytes = bytes(parameters)[start:stop] + words.tobytes()
    parameters.fingerprint_mask = zlib.crc32(fingerprinted_bytes) ^ zlib.crc32(data)
    return bytes(parameters)[:start] + fingerprinted_bytes


def _migrate_layers(old: _Version1Base, input_count: int, words: np.ndarray) -> np.ndarray:
    """Return descriptors and weights. Format 1 had (time, newest first; input; output) kernels."""
    descriptors, layer_words = np.zeros((8, layout.DESCRIPTOR_WORDS), np.int32), []
    shapes = zip(
        view_array(old.output_channels).tolist(), bytes(view_array(old.kernel_sizes)), strict=True
    )
    for descriptor, (output_count, step_count) in zip(
        descriptors[: old.layer_count], shapes, strict=False
    ):
        kernel_size = step_count * (input_count // 4) * output_count
        kernel, scale_pairs, words = np.split(words, [kernel_size, kernel_size + output_count])
        rows = kernel.reshape(step_count, input_count // 4, output_count)[::-1].transpose(2, 0, 1)
        padding = -output_count % 4
        layer_words += [
            np.pad(rows, [(0, padding), (0, 0), (0, 0)]),
            np.pad(scale_pairs, (0, padding)),
        ]
        descriptor[: layout.BAND_PADDING] = 1
        descriptor[layout.INPUT_CHANNELS] = input_count
        descriptor[layout.OUTPUT_CHANNELS] = input_count = output_count + padding
        descriptor[layout.TIME_KERNEL] = step_count
        descriptor[[layout.INPUT_SHIFT, layout.OUTPUT_SHIFT]] = 8, 12
    return np.concatenate([descriptors[: old.layer_count], *layer_words, words], axis=None)
