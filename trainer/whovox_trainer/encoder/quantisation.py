"""Post-training quantisation of a network into the parameters of a base."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whovox.kernels.encoder import layout
from whovox.kernels.encoder.network import (
    MAX_ACTIVATION,
    MAX_EMBEDDING_VALUE_Q10,
    SPEECH_LOGIT_SHIFT,
)
from whovox.kernels.parameters import BaseParameters
from whovox.kernels.subset import fill_buffer
from whovox_trainer.encoder.architecture import LayerSpec
from whovox_trainer.encoder.network import (
    INPUT_CENTRE,
    INPUT_SCALE,
    CausalConvolution,
    EncoderNetwork,
)
from whovox_trainer.features.frontend import FrontEnd
from whovox_trainer.features.projection import pack_int8_rows

POOLED_STEP_COUNT = 2  # The output layer runs on the mean of this many steps.
ACTIVATION_HEADROOM = 4  # over the largest activation in the sample
ACCUMULATOR_HEADROOM = 1.5


class _FloatLayer(NamedTuple):
    """A layer whose `kernel` is (outputs, time, positions, inputs)."""

    spec: LayerSpec
    kernel: Tensor
    bias: Tensor
    input_shape: tuple[int, ...]  # channels, positions
    output_positions: int
    max_outputs: Tensor  # Each channel's largest magnitude in the sample, before ReLU.


@torch.no_grad()
def quantise_network(
    network: EncoderNetwork, front_end: FrontEnd, features: Tensor
) -> BaseParameters:
    """Return uncalibrated parameters, with scales that suit the sample `features`.

    Weights get one int8 step per output channel. All hidden activations share one scale, so that a
    residual connection is a plain addition.
    """
    activations = network.eval().compute_activations(features)
    layers = [
        *map(_convert_layer, network.layers, activations[:-1], strict=True),
        *_create_head(network, activations[-1]),
    ]
    layers[0] = _fold_input_scaling(layers[0])
    hidden_scale = (
        MAX_ACTIVATION / ACTIVATION_HEADROOM / max(float(x.max()) for x in activations[1:])
    )
    max_outputs = layers[-1].max_outputs
    vector_size = network.output_layer.out_features - 1
    output_scales = torch.full_like(
        max_outputs, MAX_EMBEDDING_VALUE_Q10 / float(max_outputs[:vector_size].max())
    )
    output_scales[vector_size] = (16 << SPEECH_LOGIT_SHIFT) / math.log(2)
    hidden_scales = [torch.tensor(hidden_scale)] * (len(layers) - 1)
    input_scales = [torch.tensor(256.0), *hidden_scales]
    descriptors, words = zip(
        *map(_quantise_layer, layers, input_scales, [*hidden_scales, output_scales], strict=True),
        strict=True,
    )
    parameters = front_end.create_parameters()
    parameters.layer_count, parameters.vector_size = len(layers), vector_size
    parameters.frame_stride = layers[0].spec.time_stride
    fill_buffer(parameters.weights, np.concatenate([*descriptors, *words]))
    return parameters


def _convert_layer(layer: CausalConvolution, inputs: Tensor) -> _FloatLayer:
    """Return `layer` with rounded weights, and a bias that cancels their mean error on `inputs`."""
    steps = layer.kernel.abs().amax((1, 2, 3), keepdim=True) / 127
    kernel, outputs = (layer.kernel / steps).round() * steps, layer(inputs)
    errors = torch.func.functional_call(layer, {"kernel": kernel}, inputs) - outputs
    bias, max_outputs = layer.bias - errors.mean((0, 1, 2)), outputs.abs().amax((0, 1, 2))
    input_shape = inputs.shape[:1:-1]
    return _FloatLayer(layer.spec, kernel, bias, input_shape, layer.output_positions, max_outputs)


def _fold_input_scaling(layer: _FloatLayer) -> _FloatLayer:
    """Return the first layer for inputs that are log2 of power."""
    kernel = layer.kernel * INPUT_SCALE
    return layer._replace(kernel=kernel, bias=layer.bias - INPUT_CENTRE * kernel.sum((1, 2, 3)))


def _create_head(network: EncoderNetwork, activations: Tensor) -> list[_FloatLayer]:
    """Return mean pooling as a depthwise layer, and the output layer padded to a multiple of 4."""
    norm, linear, width = network.pooled_normalisation, network.output_layer, activations.shape[3]
    assert norm.running_var is not None
    assert norm.running_mean is not None
    means = torch.nn.functional.avg_pool1d(activations[:, :, 0].mT, POOLED_STEP_COUNT).mT.flatten(
        0, 1
    )
    padding = -linear.out_features % 4
    matrix = torch.nn.functional.pad(
        linear.weight / (norm.running_var + norm.eps).sqrt(), (0, 0, 0, padding)
    )
    bias = torch.nn.functional.pad(linear.bias, (0, padding)) - matrix @ norm.running_mean
    pooling_spec = LayerSpec(width, POOLED_STEP_COUNT, POOLED_STEP_COUNT, is_depthwise=True)
    pooling_kernel = torch.full((width, POOLED_STEP_COUNT, 1, 1), 1 / POOLED_STEP_COUNT)
    max_outputs = (means @ matrix.T + bias).abs().amax(0)
    return [
        _FloatLayer(pooling_spec, pooling_kernel, torch.zeros(width), (width, 1), 1, means.amax(0)),
        _FloatLayer(
            LayerSpec(len(bias)), matrix[..., None, None], bias, (width, 1), 1, max_outputs
        ),
    ]


def _quantise_layer(
    layer: _FloatLayer, input_scale: Tensor, output_scales: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Return the descriptor and the words of `layer`. A scale is integer units per real unit."""
    spec, rows = layer.spec, layer.kernel.flatten(1).double()
    # The step grows where the accumulator or the bias would otherwise exceed its range.
    ranges = (
        torch.maximum(ACCUMULATOR_HEADROOM * layer.max_outputs, layer.bias.abs() / 4) * input_scale
    )
    steps = (
        torch.maximum(rows.abs().amax(1) / 127, ranges / (32767 << layout.MAX_INPUT_SHIFT)) + 1e-12
    )
    input_shift = min((int((ranges / steps).max()) >> 15).bit_length(), layout.MAX_INPUT_SHIFT)
    gains = 2**input_shift * steps * output_scales / input_scale
    output_shift = int(np.clip(math.floor(math.log2(32767 / float(gains.max()))), 0, 24))
    biases = layer.bias * input_scale / steps / (4 << input_shift)
    scale_pairs = torch.stack([gains * 2**output_shift, biases], 1).round().clamp(-32767, 32767)
    weights = (rows / steps[:, None]).round().to(torch.int8).numpy()
    if spec.is_depthwise:
        kernel_words = weights.reshape(-1, 4, spec.time_kernel).mT.copy().view(np.int32)
    else:
        kernel_words = pack_int8_rows(weights)
    input_channels, input_positions = layer.input_shape
    fields = {
        layout.INPUT_CHANNELS: input_channels,
        layout.INPUT_POSITIONS: input_positions,
        layout.OUTPUT_CHANNELS: spec.channel_count,
        layout.OUTPUT_POSITIONS: layer.output_positions,
        layout.TIME_KERNEL: spec.time_kernel,
        layout.TIME_STRIDE: spec.time_stride,
        layout.BAND_KERNEL: spec.band_kernel or input_positions,
        layout.BAND_STRIDE: spec.band_stride if spec.band_kernel else input_positions,
        layout.BAND_PADDING: spec.band_padding,
        layout.IS_DEPTHWISE: spec.is_depthwise,
        layout.RESIDUAL_SPAN: spec.residual_span,
        layout.INPUT_SHIFT: input_shift,
        layout.OUTPUT_SHIFT: output_shift,
    }
    descriptor = np.array([fields[index] for index in range(layout.DESCRIPTOR_WORDS)], np.int32)
    return descriptor, np.concatenate(
        [kernel_words, scale_pairs.short().numpy().view(np.int32)], None
    )
