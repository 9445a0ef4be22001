"""Runs the list of causal layers that a base describes, one frame of features at a time.

Every layer but the last ends in ReLU. Inputs before the first frame are zero. The layers after a
stride run less often than the base outputs frames, and their last result is repeated in between.
"""

from whovox.kernels.encoder.convolution import (
    add_residual,
    copy_words,
    filter_depthwise,
    multiply_matrix,
    pack_activations,
    requantise,
)
from whovox.kernels.encoder.layout import (
    BAND_KERNEL,
    BAND_PADDING,
    BAND_STRIDE,
    DESCRIPTOR_WORDS,
    INPUT_CHANNELS,
    INPUT_POSITIONS,
    INPUT_SHIFT,
    IS_DEPTHWISE,
    MAX_TOTAL_STRIDE,
    OUTPUT_CHANNELS,
    OUTPUT_POSITIONS,
    OUTPUT_SHIFT,
    RESIDUAL_SPAN,
    TIME_KERNEL,
    TIME_STRIDE,
    count_embedding_pairs,
    count_kernel_words,
    count_row_pairs,
    count_workspace_pairs,
    get_window_size,
)
from whovox.kernels.encoder.state import PERIOD_HISTORY_SIZE, EncoderState
from whovox.kernels.fixed_point.simd import extract_high, extract_low
from whovox.kernels.frame import NO_OUTPUT, Frame
from whovox.kernels.parameters import BaseParameters
from whovox.kernels.subset import Int32Buffer

MAX_ACTIVATION = 16383
MAX_EMBEDDING_VALUE_Q10 = 1023
SPEECH_LOGIT_SHIFT = 3  # The output after the embedding is the log2 odds of speech, in Q7.
MIN_SPEECH_LOGIT_Q4 = -96
MAX_SPEECH_LOGIT_Q4 = 48
CHANNEL_BLOCK_SIZE = 256  # The sums of this many output channels are in memory at once.


def advance_history(descriptor: Int32Buffer, history: Int32Buffer) -> int:
    """Drop the oldest row of a layer's `history`, and return the offset for the new input."""
    row_pairs = count_row_pairs(descriptor)
    kept_pairs = (descriptor[TIME_KERNEL] - 1) * row_pairs
    copy_words(history[row_pairs:], kept_pairs, history)
    return kept_pairs + ((descriptor[BAND_PADDING] * descriptor[INPUT_CHANNELS]) >> 1)


def apply_layer(
    descriptor: Int32Buffer,
    words: Int32Buffer,
    history: Int32Buffer,
    residual: Int32Buffer,
    is_last: bool,
    frame: Frame,
    outputs: Int32Buffer,
) -> None:
    """Compute one time step of a layer from its `history`. The buffers of `frame` are scratch."""
    gathered_window = frame.features_q8[0:]
    sums = frame.vector
    minimum = -MAX_EMBEDDING_VALUE_Q10 if is_last else 0
    maximum = MAX_EMBEDDING_VALUE_Q10 if is_last else MAX_ACTIVATION
    channel_count = descriptor[OUTPUT_CHANNELS]
    step_count = descriptor[TIME_KERNEL]
    window_size = get_window_size(descriptor)
    scale_pairs = words[count_kernel_words(descriptor) :]
    row_pairs = count_row_pairs(descriptor)
    slice_pairs = (descriptor[BAND_KERNEL] * descriptor[INPUT_CHANNELS]) >> 1
    stride_pairs = (descriptor[BAND_STRIDE] * descriptor[INPUT_CHANNELS]) >> 1
    window = history if slice_pairs == row_pairs else gathered_window
    for position in range(descriptor[OUTPUT_POSITIONS]):
        if slice_pairs != row_pairs:
            for step in range(step_count):
                inputs = history[step * row_pairs + position * stride_pairs :]
                copy_words(inputs, slice_pairs, gathered_window[step * slice_pairs :])
        for first in range(0, channel_count, CHANNEL_BLOCK_SIZE):
            count = min(channel_count - first, CHANNEL_BLOCK_SIZE)
            kernel = words[(first >> 2) * window_size :]
            if descriptor[IS_DEPTHWISE] != 0:
                filter_depthwise(kernel, count, history[first >> 1 :], step_count, row_pairs, sums)
            else:
                multiply_matrix(kernel, count, window, window_size >> 2, sums)
            input_shift = descriptor[INPUT_SHIFT]
            requantise(sums, count, scale_pairs[first:], input_shift, descriptor[OUTPUT_SHIFT])
            offset = (position * channel_count + first) >> 1
            if descriptor[RESIDUAL_SPAN] > 0:
                add_residual(sums, count, residual[offset:])
            pack_activations(sums, count, minimum, maximum, outputs[offset:])


def run_layers(encoder: EncoderState, base: BaseParameters, frame: Frame) -> None:
    """Feed `frame.features_q8` to the first layer, and run the layers whose stride is complete."""
    descriptor = base.weights[0:]
    words = base.weights[base.layer_count * DESCRIPTOR_WORDS :]
    history = encoder.workspace[PERIOD_HISTORY_SIZE * count_embedding_pairs(base) :]
    inputs = history[advance_history(descriptor, history) :]
    previous_inputs = inputs
    feature_pairs = (descriptor[INPUT_CHANNELS] * descriptor[INPUT_POSITIONS]) >> 1
    copy_words(frame.features_q8, feature_pairs, inputs)
    encoder.input_phase = (encoder.input_phase + 1) & (MAX_TOTAL_STRIDE - 1)
    period = 1
    for layer in range(base.layer_count):
        period *= descriptor[TIME_STRIDE]
        if encoder.input_phase & (period - 1) != 0:
            return
        is_last = layer == base.layer_count - 1
        next_descriptor = descriptor[DESCRIPTOR_WORDS:]
        next_history = history[descriptor[TIME_KERNEL] * count_row_pairs(descriptor) :]
        output_offset = 0 if is_last else advance_history(next_descriptor, next_history)
        outputs = next_history[output_offset:]
        residual = inputs if descriptor[RESIDUAL_SPAN] == 1 else previous_inputs
        apply_layer(descriptor, words, history, residual, is_last, frame, outputs)
        words = words[count_kernel_words(descriptor) + descriptor[OUTPUT_CHANNELS] :]
        descriptor = next_descriptor
        history = next_history
        previous_inputs = inputs
        inputs = outputs
    encoder.has_output = 1


def process_encoder_features(encoder: EncoderState, base: BaseParameters, frame: Frame) -> int:
    """Set `frame.vector` to the frame embedding, and return the log2 odds of speech in Q4.

    The embedding is within +-1023. Returns NO_OUTPUT between two frames of the base.
    """
    run_layers(encoder, base, frame)
    if encoder.has_output == 0 or encoder.input_phase & (base.frame_stride - 1) != 0:
        return NO_OUTPUT
    output_count = base.weights[(base.layer_count - 1) * DESCRIPTOR_WORDS + OUTPUT_CHANNELS]
    outputs = encoder.workspace[count_workspace_pairs(base) - (output_count >> 1) :]
    for index in range((base.vector_size >> 1) + 1):
        frame.vector[2 * index] = extract_low(outputs[index])
        frame.vector[2 * index + 1] = extract_high(outputs[index])
    speech_logit_q4 = frame.vector[base.vector_size] >> SPEECH_LOGIT_SHIFT
    return max(MIN_SPEECH_LOGIT_Q4, min(speech_logit_q4, MAX_SPEECH_LOGIT_Q4))
