"""Simulated noises and microphones on band powers, cheap enough to draw anew for every batch.

Tensors are (views, groups, clips, frames, columns). The clips of one view of a group share a
channel, and the two views of a *matched* group share it too.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from whovox.audio import SAMPLE_RATE
from whovox.kernels.parameters import FRAME_LENGTH
from whovox_trainer.encoder.band_powers import FrontEndTables

DEGRADED_PROBABILITIES = (0.4, 0.8)  # of the enrolment view and of the test view
RIPPLE_COUNT = 8
RANDOM_CLIP_COUNT = 512


class ChannelTables(NamedTuple):
    """Constants by column, and random clips that are drawn once because drawing is slow."""

    hertz: Tensor
    ripples: Tensor  # (RIPPLE_COUNT, columns): smooth frequency responses, in units of amplitude
    white_powers: Tensor  # The mean powers of white noise with an RMS of 1.
    noise_factors: Tensor  # (clips, frames, columns): stationary noise's powers over their mean
    correlations: Tensor  # The same shape: twice the correlation of two independent signals.

    @classmethod
    def create(cls, tables: FrontEndTables, frame_count: int, device: torch.device) -> Self:
        """Return the tables for clips of `frame_count` frames."""
        rng, hertz = np.random.default_rng(0), tables.centres_hz
        orders = np.arange(1, RIPPLE_COUNT + 1)[:, None]
        mel_positions = np.log1p(hertz / 700) / np.log1p(SAMPLE_RATE / 2 / 700)
        pre_emphasis = np.square(2 * np.sin(np.pi * hertz / SAMPLE_RATE))
        # The window correlates adjacent bins, so a band has fewer independent ones than its width.
        independent_counts = 0.6 + 0.65 * tables.bin_counts.clip(min=0.7)
        shape = RANDOM_CLIP_COUNT, frame_count, len(hertz)
        arrays = (
            hertz,
            np.cos(np.pi * orders * mel_positions) / orders**0.8,
            np.square(np.hamming(FRAME_LENGTH)).sum() * pre_emphasis * tables.bin_counts,
            rng.gamma(independent_counts, 1 / independent_counts, shape),
            rng.normal(0, np.sqrt(2 / independent_counts), shape).clip(-1.9, 1.9),
        )
        return cls(*(torch.tensor(array, dtype=torch.float32, device=device) for array in arrays))


class BatchChannels:
    """One random channel for each view of each group.

    `is_matched` is (groups, 1, 1). `is_distorted` is (2, groups, 1, 1), and marks the views whose
    audio passed through real processors. They get no further degradation, so that the processors'
    artefacts stay intact.
    """

    def __init__(self, tables: ChannelTables, is_matched: Tensor, is_distorted: Tensor) -> None:
        self._tables, self._device = tables, is_matched.device
        self._is_matched, self._is_distorted = is_matched[..., None], is_distorted[..., None]
        is_test_view = torch.arange(2, device=self._device).view(2, 1, 1, 1, 1) == 1
        probabilities = torch.where(is_test_view & ~self._is_matched, *DEGRADED_PROBABILITIES[::-1])
        self._is_degraded = (self._draw(0, 1) < probabilities) & ~self._is_distorted

    def draw_index(self, count: int) -> Tensor:
        """Return an index below `count` for each channel, of shape (2, groups, 1)."""
        return self._draw(0, count)[..., 0, 0].long().clamp(max=count - 1)

    def add_interference(self, speech: Tensor, recorded_noise: Tensor) -> Tensor:
        """Add another speaker, and recorded noise, coloured noise or babble, to unit-RMS speech."""
        tables, choice = self._tables, self._draw(0, 1)
        colours = (tables.hertz + 50) ** self._draw(-2.4, 0.4)
        bin_fractions = tables.white_powers / torch.sin(torch.pi * tables.hertz / SAMPLE_RATE) ** 2
        colours *= (
            tables.white_powers * bin_fractions.sum() / (colours * bin_fractions).sum(-1, True)
        )
        coloured_noise = colours * self._draw_clips(tables.noise_factors, (*speech.shape[:2], 1))
        babble = speech[:, :, :6].mean(2, keepdim=True).roll(2, 1)
        noise_gain = self._draw_effect(0.75) * 10 ** (self._draw(-27, -4) / 10)
        shared_noise = torch.where(choice < 0.87, coloured_noise, babble) * (choice >= 0.6)
        speaker_gain = self._draw_effect(0.12) * 10 ** (self._draw(-22, -8) / 10)
        interference = (shared_noise * noise_gain).addcmul(speech.roll(1, 1), speaker_gain)
        interference.addcmul_(recorded_noise, noise_gain * (choice < 0.6))
        correlations = self._draw_clips(tables.correlations, speech.shape[1:3])
        cross_terms = (speech * interference).sqrt_()
        return interference.add_(speech).addcmul_(cross_terms, correlations)

    def apply_microphone(self, powers: Tensor, equalisation_db: float) -> Tensor:
        """Apply a frequency response and a noise floor to `powers`, in place.

        `equalisation_db` is the largest amplitude of the response's slowest ripple.
        """
        tables, hertz = self._tables, self._tables.hertz
        amplitude_db = equalisation_db * self._draw(-0.2, 1).clamp(min=0) / (1 + self._is_distorted)
        gains_db = amplitude_db * (self._draw(-1, 1, RIPPLE_COUNT) @ tables.ripples)
        high_pass = ((50 + 350 * self._draw(0, 1) ** 2) / hertz) ** self._draw(2, 10)
        low_pass = (hertz / self._draw(3400, 7600)) ** self._draw(10, 60)
        roll_off = (hertz / self._draw(1000, 4000)) ** self._draw(2, 5)
        attenuation = 1 + self._draw_effect(0.2) * high_pass + self._draw_effect(0.12) * low_pass
        gains = 10 ** (gains_db / 10) / (attenuation + self._draw_effect(0.1) * roll_off)
        floor = 10 ** (self._draw(-90, -45) / 10) * tables.white_powers
        noise = floor * self._draw_clips(tables.noise_factors, (*powers.shape[:2], 1))
        return powers.mul_(gains / gains.amax(-1, keepdim=True)).add_(noise)

    def _draw(self, low: float, high: float, count: int = 1) -> Tensor:
        """Return `count` uniform parameters of each channel, as (2, groups, 1, 1, count)."""
        values = torch.rand((*self._is_distorted.shape[:4], count), device=self._device)
        return low + (high - low) * torch.where(self._is_matched, values[:1], values)

    def _draw_effect(self, probability: float) -> Tensor:
        """Return whether each channel has an effect that a degraded one has with `probability`."""
        return self._is_degraded & (self._draw(0, 1) < probability)

    def _draw_clips(self, clips: Tensor, shape: tuple[int, ...]) -> Tensor:
        indices = torch.randint(len(clips), shape, device=self._device)
        return clips.index_select(0, indices.flatten()).view(*shape, *clips.shape[1:])
