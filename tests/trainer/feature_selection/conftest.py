"""A synthetic group for the fitness and search tests."""

import numpy as np
import pytest

from whovox_trainer.feature_selection.fitness import SpeakerGroup


@pytest.fixture(scope="session")
def group():
    """Eight speakers with ten clips each, who differ only in the first of eight features."""
    rng = np.random.default_rng(0)

    def draw_frames(speaker, frame_count):
        frames = rng.normal(0, 40, (frame_count, 8))
        frames[:, 0] = frames[:, 0] / 2 + 12 * speaker - 48
        return frames.astype(np.int16)

    clips = [[draw_frames(speaker, 30) for _ in range(10)] for speaker in range(8)]
    enrolments = [draw_frames(speaker, 400) for speaker in range(8)]
    return SpeakerGroup.from_speakers(enrolments, clips, rng)
