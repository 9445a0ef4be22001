"""Runtime fixtures: a model of the demo speakers, their speech, and an SNR measure."""

import numpy as np
import pytest
import soundfile

from whovox import Model
from whovox.audio import SAMPLE_RATE


@pytest.fixture(scope="session", params=["compact", "robust"])
def enrolled_model(request, demo_directory):
    """A model of the three demo speakers for each backend. Tests must not modify it."""
    model = Model(request.param)
    for name in ("Linda", "John", "Cori"):
        model.enroll(name, demo_directory / f"{name}.opus")
    return model


@pytest.fixture
def model(enrolled_model):
    """A copy of `enrolled_model` that a test may modify."""
    return Model.from_enrolled_set(enrolled_model.enrolled_set)


@pytest.fixture(scope="session")
def turn_clips(conversation, reference_turns):
    """The conversation's turns by speaker name. None of them is enrolment audio."""
    clips = {}
    for start, end, name in reference_turns:
        clip = conversation[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
        clips.setdefault(name, []).append(clip)
    return clips


@pytest.fixture(scope="session")
def speech_samples(demo_directory):
    """Ten seconds of speech, which is more than one decoded block."""
    return soundfile.read(demo_directory / "John.opus", 10 * SAMPLE_RATE, dtype="int16")[0]


@pytest.fixture(scope="session")
def compute_snr_db():
    def compute_snr_db(actual, expected):
        """Return the SNR of `actual` against `expected` over their common length."""
        length = min(len(actual), len(expected))
        actual, expected = actual[:length].astype(float), expected[:length].astype(float)
        return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-9))

    return compute_snr_db
