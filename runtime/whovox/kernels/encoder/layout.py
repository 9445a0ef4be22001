"""The layout of an encoder's `weights` and workspace, and the validation of its parameters.

The weights start with a descriptor for each layer. Each layer's kernel follows, then one pair per
output channel: its requantisation multiplier and its bias. A full kernel has a row for each output
channel, over (time, oldest first; position; input channel), packed for `mac_8x4`. A depthwise
kernel has, for each four channels, one word per time step with a byte for each channel.

A layer's input history is `TIME_KERNEL` rows, oldest first. A row is the input of one time step:
(position, channel), with `BAND_PADDING` positions of zeros at each end.
"""

from whovox.kernels.encoder.state import MAX_WORKSPACE_PAIRS, PERIOD_HISTORY_SIZE
from whovox.kernels.fixed_point.arithmetic import is_in_range
from whovox.kernels.frontend.deltas import count_feature_pairs
from whovox.kernels.parameters import (
    MAX_EMBEDDING_SIZE,
    MAX_LAYER_COUNT,
    MAX_WEIGHT_WORDS,
    BaseParameters,
)
from whovox.kernels.subset import Int32Buffer

# The words of a layer's descriptor. The first eight are at least 1.
INPUT_CHANNELS = 0
INPUT_POSITIONS = 1  # along frequency
OUTPUT_CHANNELS = 2
OUTPUT_POSITIONS = 3
TIME_KERNEL = 4
TIME_STRIDE = 5  # 1 or 2
BAND_KERNEL = 6
BAND_STRIDE = 7
BAND_PADDING = 8
IS_DEPTHWISE = 9
RESIDUAL_SPAN = 10  # If 1 or 2, the input of this layer or the previous one is added to the output.
INPUT_SHIFT = 11  # of the accumulator, before the multiplier
OUTPUT_SHIFT = 12  # of its product with the multiplier
DESCRIPTOR_WORDS = 13

MAX_WINDOW_SIZE = 992  # inputs of one output
MAX_GATHERED_WINDOW_SIZE = 512  # The same, for a window that is copied to scratch memory.
MAX_POSITION_COUNT = 68
MAX_INPUT_SHIFT = 8
MAX_TOTAL_STRIDE = 8


def count_row_pairs(descriptor: Int32Buffer) -> int:
    """Return the pairs in one row of a layer's input history."""
    position_count = descriptor[INPUT_POSITIONS] + 2 * descriptor[BAND_PADDING]
    return (position_count * descriptor[INPUT_CHANNELS]) >> 1


def get_window_size(descriptor: Int32Buffer) -> int:
    """Return the number of inputs that one output of a layer depends on."""
    channel_count = 1 if descriptor[IS_DEPTHWISE] != 0 else descriptor[INPUT_CHANNELS]
    return descriptor[TIME_KERNEL] * descriptor[BAND_KERNEL] * channel_count


def count_kernel_words(descriptor: Int32Buffer) -> int:
    """Return the words of a layer's kernel, without its multipliers and biases."""
    return (descriptor[OUTPUT_CHANNELS] >> 2) * get_window_size(descriptor)


def count_embedding_pairs(base: BaseParameters) -> int:
    """Return the pairs that hold an embedding."""
    return (base.vector_size + 1) >> 1


def count_encoder_weight_words(base: BaseParameters) -> int:
    """Return the number of words of `base.weights` that are in use."""
    word_count = 0
    for layer in range(base.layer_count):
        descriptor = base.weights[layer * DESCRIPTOR_WORDS :]
        word_count += (
            DESCRIPTOR_WORDS + count_kernel_words(descriptor) + descriptor[OUTPUT_CHANNELS]
        )
    return word_count


def count_workspace_pairs(base: BaseParameters) -> int:
    """Return the number of words of `EncoderState.workspace` that are in use."""
    pair_count = PERIOD_HISTORY_SIZE * count_embedding_pairs(base)
    for layer in range(base.layer_count):
        descriptor = base.weights[layer * DESCRIPTOR_WORDS :]
        pair_count += descriptor[TIME_KERNEL] * count_row_pairs(descriptor)
    return pair_count + (
        base.weights[(base.layer_count - 1) * DESCRIPTOR_WORDS + OUTPUT_CHANNELS] >> 1
    )


def is_layer_valid(descriptor: Int32Buffer) -> bool:
    """Return whether a layer's dimensions agree, and its windows start and end on whole pairs.

    Each word is below 2^10 and the positions are at most 68, so no product reaches 2^30.
    """
    for index in range(DESCRIPTOR_WORDS):
        if not is_in_range(descriptor[index], 1 if index < BAND_PADDING else 0, MAX_WINDOW_SIZE):
            return False
    padded_positions = descriptor[INPUT_POSITIONS] + 2 * descriptor[BAND_PADDING]
    spanned_positions = (descriptor[OUTPUT_POSITIONS] - 1) * descriptor[BAND_STRIDE]
    band_sizes = padded_positions | descriptor[BAND_KERNEL] | descriptor[BAND_STRIDE]
    is_aligned = (descriptor[INPUT_CHANNELS] & (band_sizes | descriptor[BAND_PADDING]) & 1) == 0
    is_contiguous = descriptor[BAND_KERNEL] == padded_positions
    window_size = get_window_size(descriptor)
    if descriptor[IS_DEPTHWISE] != 0:
        if padded_positions != 1 or descriptor[INPUT_CHANNELS] != descriptor[OUTPUT_CHANNELS]:
            return False
    elif window_size & 3 != 0:
        return False
    return (
        is_aligned
        and is_in_range(
            padded_positions, spanned_positions + descriptor[BAND_KERNEL], MAX_POSITION_COUNT
        )
        and window_size <= (MAX_WINDOW_SIZE if is_contiguous else MAX_GATHERED_WINDOW_SIZE)
        and descriptor[OUTPUT_CHANNELS] & 3 == 0
        and descriptor[TIME_STRIDE] <= 2
        and descriptor[RESIDUAL_SPAN] <= 2
        and descriptor[INPUT_SHIFT] <= MAX_INPUT_SHIFT
        and descriptor[OUTPUT_SHIFT] <= 24
    )


def can_feed_layer(source: Int32Buffer, destination: Int32Buffer) -> bool:
    """Return whether the output of the layer `source` has the input shape of `destination`."""
    return (
        source[OUTPUT_CHANNELS] == destination[INPUT_CHANNELS]
        and source[OUTPUT_POSITIONS] == destination[INPUT_POSITIONS]
    )


def is_encoder_base_valid(base: BaseParameters) -> bool:
    """Return whether the layers are valid, match each other and fit the state's buffers.

    It reads only the descriptors, which are the first `layer_count` * DESCRIPTOR_WORDS words.
    """
    if base.layer_count > MAX_LAYER_COUNT:
        return False
    total_stride = 1
    for layer in range(base.layer_count):
        descriptor = base.weights[layer * DESCRIPTOR_WORDS :]
        span = descriptor[RESIDUAL_SPAN]
        if not is_layer_valid(descriptor) or span > layer:
            return False
        if layer > 0 and not can_feed_layer(
            base.weights[(layer - 1) * DESCRIPTOR_WORDS :], descriptor
        ):
            return False
        if span > 0 and not can_feed_layer(
            descriptor, base.weights[(layer + 1 - span) * DESCRIPTOR_WORDS :]
        ):
            return False
        total_stride = min(total_stride * descriptor[TIME_STRIDE], 2 * MAX_TOTAL_STRIDE)
    first = base.weights[0:]
    last = base.weights[(base.layer_count - 1) * DESCRIPTOR_WORDS :]
    return (
        first[INPUT_CHANNELS] * first[INPUT_POSITIONS] == 2 * count_feature_pairs(base)
        and first[TIME_STRIDE] == base.frame_stride
        and total_stride <= MAX_TOTAL_STRIDE
        and last[OUTPUT_POSITIONS] == 1
        and is_in_range(base.quality.scale_q4, 0, 65536)
        and is_in_range(base.quality.offset_q8, -65536, 65536)
        and is_in_range(base.vector_size, 2, min(MAX_EMBEDDING_SIZE, last[OUTPUT_CHANNELS] - 1))
        and count_workspace_pairs(base) <= MAX_WORKSPACE_PAIRS
        and count_encoder_weight_words(base) <= MAX_WEIGHT_WORDS
    )
