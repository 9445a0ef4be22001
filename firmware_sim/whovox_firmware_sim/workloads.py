"""The audio that a profile is measured on."""

from pathlib import Path

import numpy as np

from whovox.audio import SAMPLE_RATE, Audio, Samples, read_blocks
from whovox_firmware_sim.errors import ProfileError

BUNDLED_SPEECH_PATH = Path(__file__).with_name("speech.opus")  # from the demo's conversation
MAX_SAMPLE_COUNT = 60 * SAMPLE_RATE


def load_workload(audio: Audio | None, rate: int | None = None) -> Samples:
    """Return the first minute of `audio`, or the bundled speech if `audio` is None."""
    samples = np.empty(0, np.int16)
    for block in read_blocks(BUNDLED_SPEECH_PATH if audio is None else audio, rate=rate):
        samples = np.append(samples, block)[:MAX_SAMPLE_COUNT]
        if len(samples) == MAX_SAMPLE_COUNT:
            break
    if len(samples) == 0:
        raise ProfileError(
            "the audio is empty; give a recording, or omit it for the bundled speech"
        )
    return samples


def generate_background_noise() -> Samples:
    """Return 1 s of white noise at -60 dBFS, which costs the VAD more than digital silence."""
    return np.random.default_rng(0).normal(0, 33, SAMPLE_RATE).astype(np.int16)


def split_chunks(samples: Samples, length: int) -> list[Samples]:
    """Return consecutive chunks of `length` samples. The last may be shorter."""
    return [samples[offset : offset + length] for offset in range(0, len(samples), length)]
