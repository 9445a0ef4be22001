"""The encoder's integer kernels against floating point, and the validation of its layers."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from whovox import Base, ModelError
from whovox.kernels.encoder import layout
from whovox.kernels.encoder.normalisation import normalise_embedding
from whovox.kernels.subset import fill_buffer, view_array
from whovox.storage.model_file import decode_parameters
from whovox_trainer.features.batch_kernels import compute_penalty, run_backend
from whovox_trainer.features.frontend import compute_features
from whovox_trainer.float_reference import run_float_encoder

FORMATS_DIRECTORY = Path(__file__).parents[2] / "formats"


@pytest.fixture(params=["version1", "version2"])
def base(request):
    """An encoder of 1-D layers alone, and one with every type of layer."""
    return Base.load(FORMATS_DIRECTORY / request.param / "encoder.wvx")


def test_frame_embeddings_match_float_reference(base, conversation):
    features = compute_features(base.parameters, conversation)
    output = run_backend(base.parameters, features)
    expected = run_float_encoder(base, features)[output.is_speech, : base.parameters.vector_size]
    errors = output.vectors[output.is_speech] - expected
    assert errors.std() < 0.02 * expected.std()


def test_quality_penalty_is_hinge_on_unit_embedding(base, conversation):
    parameters, samples = base.parameters.copy(), conversation[:64000]
    output = run_backend(parameters, compute_features(parameters, samples))
    embedding = output.vectors[output.is_speech].sum(axis=0)
    weights_q8 = np.rint(120 * embedding / np.linalg.norm(embedding))
    fill_buffer(parameters.quality.weights_q8, weights_q8)
    parameters.quality.scale_q4 = 16 * 20
    expected_bits = 20 * weights_q8 @ embedding / np.linalg.norm(embedding) / 256
    for offset in (-3, -30):
        parameters.quality.offset_q8 = 256 * offset
        penalty = compute_penalty(Base(parameters), samples)
        assert penalty == pytest.approx(max(expected_bits + offset, 0), abs=0.05)


def test_frame_embeddings_are_causal(base, conversation):
    parameters = base.parameters
    prefix_vectors, all_vectors = (
        run_backend(parameters, compute_features(parameters, samples)).vectors
        for samples in (conversation[:50_000], conversation)
    )
    assert len(prefix_vectors) > 30
    assert np.array_equal(prefix_vectors, all_vectors[: len(prefix_vectors)])


@given(arrays(int, st.integers(1, 192), elements=st.integers(-(2**30), 2**30)), st.integers(0, 30))
def test_normalise_embedding_gives_unit_vector_at_any_scale(sums, shift):
    sums, embedding_q11 = sums >> shift, [0] * len(sums)
    normalise_embedding(sums.tolist(), len(sums), embedding_q11)
    expected = sums / max(np.linalg.norm(sums.astype(float)), 1)
    assert np.array(embedding_q11) / 2048 == pytest.approx(expected, abs=0.003)


def assert_out_of_range(parameters, base):
    with pytest.raises(ModelError, match="out of range"):
        decode_parameters(bytes(parameters)[: len(base.to_bytes())])


@pytest.mark.parametrize(
    ("field", "value"), [("layer_count", 33), ("vector_size", 193), ("frame_stride", 4)]
)
def test_decode_parameters_rejects_encoder_field_out_of_range(base, field, value):
    parameters = base.parameters.copy()
    setattr(parameters, field, value)
    assert_out_of_range(parameters, base)


@pytest.mark.parametrize(
    ("layer", "field", "value"),
    [
        (0, layout.INPUT_POSITIONS, 3),
        (0, layout.OUTPUT_CHANNELS, 94),
        (0, layout.RESIDUAL_SPAN, 1),
        (0, layout.IS_DEPTHWISE, 1),
        (1, layout.TIME_KERNEL, 0),
        (1, layout.TIME_KERNEL, 200),
        (1, layout.TIME_STRIDE, 3),
        (1, layout.OUTPUT_POSITIONS, 69),
        (1, layout.BAND_PADDING, 100),
        (1, layout.INPUT_SHIFT, 9),
        (1, layout.OUTPUT_SHIFT, -1),
    ],
)
def test_decode_parameters_rejects_invalid_layer(base, layer, field, value):
    parameters = base.parameters.copy()
    view_array(parameters.weights)[layer * layout.DESCRIPTOR_WORDS + field] = value
    assert_out_of_range(parameters, base)
