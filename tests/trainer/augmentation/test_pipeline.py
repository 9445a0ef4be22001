"""Impulse response files and noise files that are empty or silent."""

import numpy as np
import pytest
import soundfile

from whovox_trainer.augmentation.pipeline import AugmentationSources
from whovox_trainer.errors import CorpusError


@pytest.fixture(params=[0, 1000])
def silence_directory(request, tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(request.param), 16000)
    return tmp_path


def test_draw_impulse_response_rejects_silent_file(silence_directory):
    sources = AugmentationSources.from_directories(impulse_responses=[silence_directory])
    rng = np.random.default_rng(0)
    with pytest.raises(CorpusError, match=r"silence\.wav is silent"):
        [sources.draw_impulse_response(rng) for _ in range(20)]  # Some draws are synthetic.


def test_draw_noise_returns_zeros_for_silent_file(silence_directory):
    sources = AugmentationSources.from_directories(noises=[silence_directory])
    assert sources.draw_noise(np.random.default_rng(0), 50).tolist() == [0] * 50
