"""Raw scores of an embedding: its cosine similarity to each speaker's."""

from collections.abc import Sequence

from whovox.kernels.encoder.normalisation import normalise_embedding
from whovox.kernels.encoder.state import EncoderState
from whovox.kernels.parameters import BaseParameters, SpeakerTemplate
from whovox.kernels.subset import Int8Buffer, Int32Buffer


def compute_cosine_q11(enrolment_q8: Int8Buffer, test_q11: Int32Buffer, count: int) -> int:
    """Return the dot product of two unit vectors. The sum is at most 2^8 * 2^7 * 2^11."""
    dot_product_q19 = 128
    for index in range(count):
        dot_product_q19 += enrolment_q8[index] * test_q11[index]
    return max(-2048, min(dot_product_q19 >> 8, 2048))


def compute_encoder_raw_scores(
    encoder: EncoderState,
    base: BaseParameters,
    templates: Sequence[SpeakerTemplate],
    speaker_count: int,
    scratch: Int32Buffer,
    raw_scores_q11: Int32Buffer,
) -> None:
    """Write each speaker's cosine similarity. `scratch` has at least `base.vector_size` words."""
    test_q11 = scratch
    size = base.vector_size
    normalise_embedding(encoder.statistics.embedding_sum_q10, size, test_q11)
    for index in range(speaker_count):
        raw_scores_q11[index] = compute_cosine_q11(templates[index].values, test_q11, size)


def compute_encoder_penalty_q8(
    encoder: EncoderState, base: BaseParameters, scratch: Int32Buffer
) -> int:
    """Return the fitted penalty for speech that resembles other speakers' in the same channel.

    `scratch` has at least `base.vector_size` words. The product is at most 2^11 * 2^16.
    """
    test_q11 = scratch
    quality = base.quality
    normalise_embedding(encoder.statistics.embedding_sum_q10, base.vector_size, test_q11)
    projection_q11 = compute_cosine_q11(quality.weights_q8, test_q11, base.vector_size)
    return max(((projection_q11 * quality.scale_q4) >> 7) + quality.offset_q8, 0)
