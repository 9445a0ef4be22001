"""Fixtures for the CLI tests: a model of the demo's speakers, and a clip of each."""

import shutil

import pytest
import soundfile

from whovox import Model


@pytest.fixture(scope="session")
def clip_paths(tmp_path_factory, conversation, reference_turns):
    """WAV files of each speaker's first turn and of silence, by name."""
    directory = tmp_path_factory.mktemp("clip")
    paths = {name: directory / f"{name}.wav" for name in ("Linda", "John", "Cori", "silence")}
    for start, end, name in reference_turns[:3]:
        soundfile.write(paths[name], conversation[int(start * 16000) : int(end * 16000)], 16000)
    soundfile.write(paths["silence"], conversation[:48000] * 0, 16000)
    return paths


@pytest.fixture(scope="session")
def enrolled_model_source(tmp_path_factory, demo_directory):
    model = Model()
    for name in ("Linda", "John", "Cori"):
        model.enroll(name, demo_directory / f"{name}.opus")
    model.save(path := tmp_path_factory.mktemp("model") / "model.wvx")
    return path


@pytest.fixture
def enrolled_model_path(enrolled_model_source, default_model_path):
    """The path of the default model, in which Linda, John and Cori are enrolled."""
    default_model_path.parent.mkdir()
    return shutil.copy(enrolled_model_source, default_model_path)
