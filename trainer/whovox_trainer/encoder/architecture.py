"""The encoder's shapes, as lists of the layers that `whovox.kernels.encoder` runs."""

from dataclasses import dataclass

from whovox_trainer.recipe import EncoderSize


@dataclass(frozen=True)
class LayerSpec:
    """A causal convolution over (time, frequency), followed by batch normalisation and ReLU."""

    channel_count: int
    time_kernel: int = 1
    time_stride: int = 1
    band_kernel: int | None = None  # None spans every input position, which gives a 1-D output.
    band_stride: int = 1
    is_depthwise: bool = False
    residual_span: int = 0  # If positive, the input of this many last layers is added before ReLU.

    @property
    def band_padding(self) -> int:
        """The zeros on each side of the frequency axis. An even kernel has none."""
        return self.band_kernel // 2 if self.band_kernel and self.band_kernel % 2 else 0


def build_separable_blocks(width: int, time_kernels: tuple[int, ...]) -> list[LayerSpec]:
    """Return one residual block of a depthwise and a pointwise layer for each kernel size."""
    return [
        layer
        for time_kernel in time_kernels
        for layer in (
            LayerSpec(width, time_kernel=time_kernel, is_depthwise=True),
            LayerSpec(width, residual_span=2),
        )
    ]


# It halves the frame rate, and takes 64 features to 31 positions.
INPUT_LAYER = LayerSpec(16, time_kernel=4, time_stride=2, band_kernel=4, band_stride=2)

# The layers before pooling.
ARCHITECTURES: dict[EncoderSize, tuple[LayerSpec, ...]] = {
    "small": (
        INPUT_LAYER,
        LayerSpec(16, time_kernel=2, band_kernel=3, band_stride=2),
        LayerSpec(32, time_kernel=2, band_kernel=3, band_stride=2),
        LayerSpec(88),
        *build_separable_blocks(88, (5, 7, 9)),
        LayerSpec(224),
    ),
    "large": (
        INPUT_LAYER,
        LayerSpec(32, time_kernel=2, band_kernel=3, band_stride=2),
        LayerSpec(224),
        *build_separable_blocks(224, (5, 7, 9)),
        LayerSpec(640),
    ),
}
