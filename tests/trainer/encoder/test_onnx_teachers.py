"""The input that an ONNX teacher gets, read back through a model that returns its input."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the learn extra")

from onnx import TensorProto, helper, save

from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.cache import compute_cache_key
from whovox_trainer.data.recording import Recording
from whovox_trainer.encoder.teachers import Clip, Teacher
from whovox_trainer.errors import TrainingError

pytestmark = pytest.mark.requires_module("onnxruntime")

FILTERBANK_SHAPE, WAVEFORM_SHAPE = (1, "n", 80), (1, "n")
HAMMING, POVEY = np.hamming(400), np.hanning(400) ** 0.85


@pytest.fixture
def clip(demo_directory):
    """Speech and then digital silence, where the log floor makes the sample scale matter."""
    samples = np.pad(
        read_audio(path := demo_directory / "Linda.opus")[SAMPLE_RATE : 2 * SAMPLE_RATE], (0, 1600)
    )
    return Clip(samples, Recording(path, "Linda"), is_augmented=False)


@pytest.fixture
def write_model(tmp_path):
    def write_model(shape, **metadata):
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
        node = helper.make_node("Identity", ["x"], ["y"])
        graph = helper.make_graph([node], "teacher", inputs, outputs)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
        helper.set_model_props(model, metadata)
        save(model, path := tmp_path / "teacher.onnx")
        return str(path)

    return write_model


def compute_reference_filterbank(waveform, window):
    """Kaldi's 80 log-mel energies minus their mean, in NumPy."""
    frames = np.lib.stride_tricks.sliding_window_view(waveform, 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * window, 512)) ** 2
    bin_mels = np.log1p(np.fft.rfftfreq(512, 1 / SAMPLE_RATE) / 700)
    edges = np.linspace(np.log1p(20 / 700), bin_mels[-1], 82)
    filters = np.array([np.interp(bin_mels, edges[n : n + 3], [0, 1, 0]) for n in range(80)])
    log_energies = np.log(np.maximum(power @ filters.T, np.finfo(np.float32).eps))
    return log_energies - log_energies.mean(axis=0)


@pytest.mark.parametrize(
    ("metadata", "requested", "window", "full_scale"),
    [
        ({}, "wespeaker", HAMMING, 32768),
        ({}, "3d-speaker", POVEY, 1),
        ({"framework": "wespeaker", "sample_rate": "16000"}, "wespeaker", HAMMING, 32768),
        ({"framework": "wespeaker", "normalize_samples": "1"}, None, HAMMING, 1),
        ({"framework": "3d-speaker", "feature_normalize_type": "global-mean"}, None, POVEY, 1),
    ],
)
def test_teacher_gets_filterbank_of_its_framework(
    write_model, clip, metadata, requested, window, full_scale
):
    [actual] = Teacher.load(write_model(FILTERBANK_SHAPE, **metadata), requested).embed_clips(
        [clip]
    )
    expected = compute_reference_filterbank(clip.samples / 32768 * full_scale, window)
    np.testing.assert_allclose(actual, expected.ravel(), atol=0.02)


@pytest.mark.parametrize(("metadata", "divisor"), [({}, 32768), ({"normalize_samples": "0"}, 1)])
def test_teacher_gets_waveform(write_model, clip, metadata, divisor):
    [actual] = Teacher.load(write_model(WAVEFORM_SHAPE, **metadata)).embed_clips([clip])
    np.testing.assert_array_equal(actual, clip.samples / divisor)


@pytest.mark.parametrize(
    ("shape", "metadata", "requested", "message"),
    [
        (FILTERBANK_SHAPE, {}, None, "--teacher-features wespeaker or --teacher-features 3d-"),
        (FILTERBANK_SHAPE, {"framework": "3d-speaker"}, "wespeaker", "contradicts framework=3d-"),
        (FILTERBANK_SHAPE, {"framework": "nemo"}, "wespeaker", "framework=nemo"),
        ((1, 80, "n"), {"framework": "nemo"}, None, "framework=nemo"),
        (FILTERBANK_SHAPE, {"sample_rate": "8000"}, "wespeaker", "sample_rate=8000"),
        (FILTERBANK_SHAPE, {"feature_normalize_type": "per_feature"}, "wespeaker", "per_feature"),
        (WAVEFORM_SHAPE, {}, "wespeaker", "omit the option"),
        ((1, 80, "n"), {}, None, "must take one input"),
    ],
)
def test_teacher_rejects_unknown_features(write_model, shape, metadata, requested, message):
    with pytest.raises(TrainingError, match=message):
        Teacher.load(write_model(shape, **metadata), requested)


def test_teacher_features_require_onnx_teacher(tmp_path):
    for source in ("large", str(tmp_path)):
        with pytest.raises(TrainingError, match="omit the option"):
            Teacher.load(source, "wespeaker")


def test_teacher_features_change_cache_key(write_model):
    path = write_model(FILTERBANK_SHAPE)
    keys = [
        compute_cache_key(Teacher.load(path, name))
        for name in ("wespeaker", "wespeaker", "3d-speaker")
    ]
    assert keys[0] == keys[1] != keys[2]


def test_teacher_rejects_fixed_length_and_missing_file(write_model, clip, tmp_path):
    with pytest.raises(TrainingError, match="of any length"):
        Teacher.load(write_model((1, 400))).embed_clips([clip])
    with pytest.raises(TrainingError, match="cannot be loaded"):
        Teacher.load(str(tmp_path / "missing.onnx"))
