"""The linear projection from the front end's features to the K dimensions of the codebook.

Each output is the dot product of one row of coefficients with a contiguous slice of the features.
An MFCC is a DCT row against the static features, and its delta is the same row against the deltas,
so only the K outputs that a base uses are computed.
"""

from whovox.kernels.fixed_point.simd import mac_8x4
from whovox.kernels.parameters import BaseParameters
from whovox.kernels.subset import Int32Buffer

MAX_PROJECTED_VALUE = 255


def project_features(base: BaseParameters, features_q8: Int32Buffer, vector: Int32Buffer) -> None:
    """Write (row . features / 128 - mean) * gain, within +-255, then three zeros, to `vector`.

    A word holds coefficients 0 and 1 in its even bytes, and 2 and 3 in its odd bytes. The sum of
    132 products of at most 2^21 is below 2^29. The gain is below 2^15, and its operand is saturated
    to +-2^15.
    """
    tables = base.vq_tables
    word_count = base.vq_config.projection_word_count
    for output in range(base.vector_size):
        coefficients = base.weights[output * word_count :]
        inputs_q8 = features_q8[tables.input_offsets[output] :]
        accumulator = 64
        for index in range(word_count):
            accumulator = mac_8x4(
                accumulator, inputs_q8[2 * index], inputs_q8[2 * index + 1], coefficients[index]
            )
        centred_value = max(-32768, min((accumulator >> 7) - tables.output_means[output], 32768))
        scaled_value = (centred_value * tables.output_gains_q14[output] + 8192) >> 14
        vector[output] = max(-MAX_PROJECTED_VALUE, min(scaled_value, MAX_PROJECTED_VALUE))
    padding = vector[base.vector_size :]
    for index in range(3):
        padding[index] = 0
