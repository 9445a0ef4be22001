"""Applies speed perturbation, reverberation, noise, equalisation and a random gain to speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from scipy import signal

from whovox import audio
from whovox.audio import SAMPLE_RATE, Samples
from whovox_trainer.augmentation.distortions import add_at_snr, distort
from whovox_trainer.augmentation.perturbation import (
    apply_random_equalisation,
    normalise_peak,
    perturb_speed,
)
from whovox_trainer.augmentation.synthesis import synthesise_impulse_response, synthesise_noise
from whovox_trainer.cache import FileSignature, get_file_signature
from whovox_trainer.data.corpus import find_audio_files
from whovox_trainer.errors import CorpusError

# Decoded impulse responses and noises are cached in memory.
MAX_CACHED_FILE_COUNT = 1000
MAX_SOURCE_SECONDS = 30

MAX_NOISE_FILE_COUNT = 500  # that a base learns to reject
CHANNEL_ROOM_PROBABILITY = CHANNEL_NOISE_PROBABILITY = 0.15


@dataclass(frozen=True)
class AugmentationSources:
    """Audio files of room impulse responses and of noise. If there are none, it is synthesised."""

    impulse_responses: tuple[Path, ...] = ()
    noises: tuple[Path, ...] = ()

    @classmethod
    def from_directories(
        cls, *, impulse_responses: Sequence[Path] = (), noises: Sequence[Path] = ()
    ) -> Self:
        """Return the audio files below the directories `impulse_responses` and `noises`."""
        return cls(_find_source_files(impulse_responses), _find_source_files(noises))

    def draw_impulse_response(self, rng: np.random.Generator) -> np.ndarray:
        """Return up to 1 s of a response, from 1 ms before its peak. 30% are synthetic."""
        if not self.impulse_responses or rng.random() < 0.3:
            return synthesise_impulse_response(rng)
        path = self.impulse_responses[rng.integers(len(self.impulse_responses))]
        if not (response := load_waveform(path)).any():
            raise CorpusError(f"{path} is silent, so it is not an impulse response; remove it")
        return response[max(int(np.abs(response).argmax()) - 16, 0) :][:SAMPLE_RATE]

    def reverberate(self, waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return float32 `waveform` in a random room, at the same length."""
        impulse_response = self.draw_impulse_response(rng)
        reverberant: np.ndarray = signal.oaconvolve(waveform, impulse_response)
        return reverberant[: len(waveform)]

    def apply_channel(
        self, waveform: np.ndarray, rng: np.random.Generator, noise_rng: np.random.Generator
    ) -> np.ndarray:
        """Return float32 `waveform` after a device's distortions, perhaps in a noisy room.

        The state of `rng` determines the channel, and `noise_rng` draws its noise.
        """
        if rng.random() < CHANNEL_ROOM_PROBABILITY:
            waveform = self.reverberate(waveform, rng)
        if rng.random() < CHANNEL_NOISE_PROBABILITY:
            noise = self.draw_noise(noise_rng, len(waveform))
            waveform = add_at_snr(waveform, noise, rng.uniform(10, 30))
        return distort(waveform, rng, noise_rng)

    def sample_noise_files(self, rng: np.random.Generator) -> list[Path]:
        """Return up to MAX_NOISE_FILE_COUNT of `noises`, in random order."""
        indices = rng.permutation(len(self.noises))[:MAX_NOISE_FILE_COUNT]
        return [self.noises[index] for index in indices]

    def draw_noise(self, rng: np.random.Generator, sample_count: int) -> np.ndarray:
        """Return `sample_count` samples of a noise whose standard deviation is at most 1."""
        if not self.noises:
            return np.resize(synthesise_noise(rng), sample_count)
        noise = load_waveform(self.noises[rng.integers(len(self.noises))])
        segment = np.resize(np.roll(noise, rng.integers(SAMPLE_RATE * 60)), sample_count)
        segment /= noise.std() + 1 if len(noise) else 1
        return segment


@dataclass(frozen=True)
class AugmentationConfig:
    """One augmentation of a session. All its recordings get the same room and equalisation."""

    seed: int
    speed: float = 1.0  # Any other value makes a new speaker.
    is_reverberant: bool = False  # Adds reverberation, and noise at an SNR of 10 to 30 dB.
    is_distorted: bool = False  # Applies a device's distortions.
    equalisation_db: float = 0.0  # the standard deviation of a random frequency response

    def apply(self, samples: Samples, sources: AugmentationSources) -> Samples:
        """Return the augmented `samples` at a random level, or as they are without any effect."""
        if self == AugmentationConfig(self.seed) or not samples.any():
            return samples
        rng = np.random.default_rng(self.seed)
        waveform = samples.astype(np.float32)
        if self.speed != 1:
            waveform = perturb_speed(waveform, self.speed)
        if self.is_reverberant:
            waveform = sources.reverberate(waveform, rng)
            noise_gain = waveform.std() * 10 ** (-rng.uniform(10, 30) / 20)
            waveform += noise_gain * sources.draw_noise(rng, len(waveform))
        if self.is_distorted:
            noise_rng = np.random.default_rng([self.seed, len(samples)])
            waveform = sources.apply_channel(waveform, rng, noise_rng)
        if self.equalisation_db:
            waveform = apply_random_equalisation(waveform, rng, self.equalisation_db)
        return normalise_peak(waveform, rng.uniform(-30, -1))


NO_AUGMENTATION = AugmentationConfig(0)


def load_waveform(path: Path) -> np.ndarray:
    """Return the first MAX_SOURCE_SECONDS of the audio file at `path`, as float32."""
    return _decode_source(get_file_signature(path)).astype(np.float32)


@lru_cache(maxsize=MAX_CACHED_FILE_COUNT)
def _decode_source(signature: FileSignature) -> Samples:
    return audio.read_audio(signature[0])[: MAX_SOURCE_SECONDS * SAMPLE_RATE].copy()


def _find_source_files(directories: Sequence[Path]) -> tuple[Path, ...]:
    source_files: list[Path] = []
    for directory in directories:
        if not (files := find_audio_files(directory) if directory.is_dir() else []):
            raise CorpusError(f"{directory} is not a directory that contains audio files")
        source_files += files
    return tuple(source_files)
