"""The encoder in floating point.

It has no normalisation between layers: on a CPU that would double the time of a step, and Muon
trains these shallow networks without it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from whovox_trainer.encoder.architecture import LayerSpec

# The first layer sees (log2 of power - INPUT_CENTRE) * INPUT_SCALE.
INPUT_CENTRE, INPUT_SCALE = -8.0, 1 / 3
RESIDUAL_INITIAL_GAIN = 0.4


class CausalConvolution(nn.Module):
    """One layer before its activation, on tensors of (clips, steps, positions, channels)."""

    def __init__(self, spec: LayerSpec, input_channels: int, input_positions: int) -> None:
        super().__init__()
        self.spec, band_kernel = spec, spec.band_kernel or input_positions
        padded_positions = input_positions + 2 * spec.band_padding
        self.output_positions = (padded_positions - band_kernel) // spec.band_stride + 1
        window_channels = 1 if spec.is_depthwise else input_channels
        kernel = torch.randn(spec.channel_count, spec.time_kernel, band_kernel, window_channels)
        self.kernel = nn.Parameter(kernel / kernel[0].numel() ** 0.5)
        self.bias = nn.Parameter(torch.zeros(spec.channel_count))

    def forward(self, inputs: Tensor, padding_value: float = 0) -> Tensor:
        spec, (_, _, band_kernel, _) = self.spec, self.kernel.shape
        if history_length := spec.time_kernel - spec.time_stride:
            inputs = functional.pad(inputs, (0, 0, 0, 0, history_length, 0), value=padding_value)
        # A matrix product is much faster than a convolution, where the windows are cheap to form.
        if inputs.shape[3] == 1:
            windows = inputs[..., 0].unfold(1, spec.time_kernel, spec.time_stride)
            windows = windows.unfold(2, band_kernel, spec.band_stride).flatten(3)
            return functional.linear(windows, self.kernel.flatten(1), self.bias)
        if spec.time_kernel == 1 and spec.band_kernel is None and not spec.is_depthwise:
            outputs = functional.linear(inputs.flatten(2), self.kernel.flatten(1), self.bias)
            return outputs[:, :, None]
        outputs = functional.conv2d(
            inputs.permute(0, 3, 1, 2),
            self.kernel.permute(0, 3, 1, 2),
            self.bias,
            stride=(spec.time_stride, spec.band_stride),
            padding=(0, spec.band_padding),
            groups=spec.channel_count if spec.is_depthwise else 1,
        )
        return outputs.permute(0, 2, 3, 1)


class EncoderNetwork(nn.Module):
    """Causal layers, mean pooling, and a linear output layer.

    The outputs are `embedding_size` values, the uncertainty dimension, and the log odds of speech.
    """

    def __init__(self, specs: Sequence[LayerSpec], feature_count: int, embedding_size: int) -> None:
        super().__init__()
        self.layers: list[CausalConvolution] = []
        channel_count, position_count = 1, feature_count
        for spec in specs:
            self.layers.append(layer := CausalConvolution(spec, channel_count, position_count))
            channel_count, position_count = spec.channel_count, layer.output_positions
        self.registered_layers = nn.ModuleList(self.layers)
        self.pooled_normalisation = nn.BatchNorm1d(channel_count, affine=False, momentum=0.02)
        self.output_layer = nn.Linear(channel_count, embedding_size + 2)

    @torch.no_grad()
    def initialise(self, features: Tensor) -> None:
        """Scale and shift each layer, so that its outputs on `features` are standardised."""
        activations = [scale_inputs(features)]
        for layer in self.layers:
            deviations, means = torch.std_mean(self._apply_layer(layer, activations), (0, 1, 2))
            gain = (RESIDUAL_INITIAL_GAIN if layer.spec.residual_span else 1) / deviations.mean()
            layer.kernel.mul_(gain)
            layer.bias.sub_(gain * means)
            activations.append(self._activate_layer(layer, activations))

    def compute_activations(self, features: Tensor) -> list[Tensor]:
        """Return the input and each layer's output, for `features` of (clips, frames, values)."""
        activations = [scale_inputs(features)]
        for layer in self.layers:
            activations.append(self._activate_layer(layer, activations))
        return activations

    def forward(self, features: Tensor) -> Tensor:
        """Return the last layer's activations before pooling, as (clips, steps, channels)."""
        return self.compute_activations(features)[-1].squeeze(2)

    def project(self, pooled_activations: Tensor) -> Tensor:
        """Return the outputs for activations of (clips, channels) that are averaged over time."""
        outputs: Tensor = self.output_layer(self.pooled_normalisation(pooled_activations.float()))
        return outputs

    @staticmethod
    def _apply_layer(layer: CausalConvolution, activations: list[Tensor]) -> Tensor:
        # The runtime's history starts with zeros, which are features before the first layer.
        padding_value = -INPUT_CENTRE * INPUT_SCALE if len(activations) == 1 else 0
        outputs: Tensor = layer(activations[-1], padding_value)
        return outputs

    def _activate_layer(self, layer: CausalConvolution, activations: list[Tensor]) -> Tensor:
        outputs = self._apply_layer(layer, activations)
        if span := layer.spec.residual_span:
            outputs = outputs + activations[-span]
        return outputs.relu()


def scale_inputs(features: Tensor) -> Tensor:
    """Return the first layer's input, in the precision of the enclosing autocast context."""
    device_type, inputs = features.device.type, (features[..., None] - INPUT_CENTRE) * INPUT_SCALE
    is_mixed = torch.is_autocast_enabled(device_type)
    return inputs.to(torch.get_autocast_dtype(device_type)) if is_mixed else inputs
