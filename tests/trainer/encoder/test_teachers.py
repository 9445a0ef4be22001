"""Teachers that are an encoder base, or a directory of embeddings."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the learn extra")

from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.data.recording import Recording
from whovox_trainer.encoder.teachers import Clip, Teacher
from whovox_trainer.errors import TrainingError


@pytest.fixture
def clips(demo_directory):
    """Two clips each of Linda, John and Cori."""
    paths = [demo_directory / f"{name}.opus" for name in ("Linda", "John", "Cori")]
    return [
        Clip(samples, Recording(path, path.stem), is_augmented=False)
        for path in paths
        for samples in np.split(read_audio(path)[: 8 * SAMPLE_RATE], 2)
    ]


@pytest.mark.parametrize("source", ["large", "robust"])
def test_teacher_separates_speakers_and_skips_silence(clips, source):
    silence = replace(clips[0], samples=np.ones(SAMPLE_RATE, np.int16))
    *embeddings, silence_embedding = Teacher.load(source).embed_clips([*clips, silence])
    unit_vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    assert (unit_vectors[::2] @ unit_vectors[1::2].T).argmax(axis=1).tolist() == [0, 1, 2]
    assert silence_embedding is None


def test_teacher_rejects_codebook_base():
    with pytest.raises(TrainingError, match="compact is a codebook base"):
        Teacher.load("compact")


def test_directory_teacher_matches_recording_or_speaker_and_skips_augmented(clips, tmp_path):
    (subdirectory := tmp_path / clips[0].recording.path.parent.name).mkdir()
    np.save(subdirectory / "Linda.npy", [1, 2])
    np.save(tmp_path / "John.npy", [3, 4])
    linda, john, augmented = Teacher.load(str(tmp_path)).embed_clips(
        [clips[0], clips[2], replace(clips[0], is_augmented=True)]
    )
    assert (linda.tolist(), john.tolist(), augmented) == ([1, 2], [3, 4], None)


def test_directory_teacher_rejects_missing_and_invalid_embedding(clips, tmp_path):
    teacher = Teacher.load(str(tmp_path))
    with pytest.raises(TrainingError, match=r"no embedding .*Cori\.npy"):
        teacher.embed_clips(clips[4:])
    for values in ([0, 0], [1, np.nan]):
        np.save(tmp_path / "Cori.npy", values)
        with pytest.raises(TrainingError, match=r"Cori\.npy .* zero or not finite"):
            teacher.embed_clips(clips[4:])
