"""A corpus of nine speakers with two sessions each: the demo's three speakers, at three speeds."""

import pytest
import soundfile

from whovox.audio import SAMPLE_RATE, read_audio
from whovox_trainer.evaluation import Protocol, evaluate

CLIP_LENGTH = 2 * SAMPLE_RATE


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, demo_directory, reference_turns):
    """Session `a` is one file of 8 s. Session `b` is a few files, each a clip of 2 s."""
    root = tmp_path_factory.mktemp("corpus")
    conversation = read_audio(demo_directory / "conversation.opus")
    for name in ("Linda", "John", "Cori"):
        enrolment = read_audio(demo_directory / f"{name}.opus")
        for rate in (14500, 16000, 17500):
            files = {"a/0.wav": read_audio(enrolment, rate=rate)[: 8 * SAMPLE_RATE]}
            for start, end, speaker in reference_turns:
                if speaker == name:
                    turn = conversation[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
                    turn = read_audio(turn, rate=rate)
                    for offset in range(0, len(turn) - CLIP_LENGTH, CLIP_LENGTH):
                        files[f"b/{len(files)}.wav"] = turn[offset : offset + CLIP_LENGTH]
            for relative_path, samples in files.items():
                path = root / f"{name}{rate}" / relative_path
                path.parent.mkdir(parents=True, exist_ok=True)
                soundfile.write(path, samples, SAMPLE_RATE)
    return root


@pytest.fixture(scope="session")
def protocol():
    return Protocol(enrolment_seconds=8, clip_seconds=2, enrolled=2, false_accept=0.2)


@pytest.fixture(scope="session")
def evaluation(corpus, protocol):
    return evaluate(corpus, protocol=protocol)
