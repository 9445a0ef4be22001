"""The runtime's front end in floating point, for batches of clips on the training device."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whovox.audio import SAMPLE_RATE
from whovox.kernels.frontend.mean_normalisation import ENERGY_TIME_CONSTANT
from whovox.kernels.frontend.vad import NOISE_FLOOR_MARGIN_Q8, NOISE_FLOOR_PERIOD
from whovox_trainer.encoder.band_powers import FrontEndTables

MIN_ACTIVE_FRAMES = 24  # With fewer, repeating them would be an audible cue, so all are kept.


class BatchFrontEnd(nn.Module):
    """Computes `frame_count` normalised log-mel frames from the active frames of each clip."""

    level_weights: Tensor
    prior_means: Tensor
    band_smoothing: Tensor
    energy_smoothing: Tensor

    def __init__(self, tables: FrontEndTables, frame_count: int) -> None:
        super().__init__()
        self.tables, self.frame_count = tables, frame_count
        half_angles = np.pi * tables.centres_hz / SAMPLE_RATE
        energy_counts = np.minimum(np.arange(frame_count), ENERGY_TIME_CONSTANT - 1)
        arrays = {
            # The VAD's six-sample difference, relative to the pre-emphasis.
            "level_weights": np.square(np.sin(6 * half_angles) / np.sin(half_angles)),
            "prior_means": tables.prior_means,
            "band_smoothing": _build_smoothing_matrix(np.full(frame_count, tables.cmn_shift)),
            "energy_smoothing": _build_smoothing_matrix(np.ceil(np.log2(energy_counts + 1))),
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def compute_features(self, powers: Tensor) -> Tensor:
        """Return (clips, frame_count, features) from band `powers` of (clips, frames, columns)."""
        first_rows = torch.arange(len(powers), device=powers.device)[:, None] * powers.shape[1]
        rows = first_rows + self._select_active_frames(powers)
        powers = powers.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, -1)
        frame_powers = powers.sum(2, keepdim=True) + 1e-12
        bands = (powers[..., 1:-1] / frame_powers).add_(2.0**-self.tables.floor_shift).log2_()
        bands.sub_(self.band_smoothing @ (bands - self.prior_means), alpha=self.tables.cmn_weight)
        energy = frame_powers.log2()
        features = torch.cat([bands, energy - self.energy_smoothing @ energy], 2)
        return functional.pad(features, (0, -features.shape[2] % 4))

    def _select_active_frames(self, power: Tensor) -> Tensor:
        """Return the indices of the frames that the energy VAD passes, repeated as needed.

        Half of the clips start a stream. The others know the noise floor from earlier audio.
        """
        levels = torch.log2(power @ self.level_weights + 1e-12) / 2
        memory = math.ceil(1.5 * NOISE_FLOOR_PERIOD / self.tables.hop_length)
        starts_stream = torch.rand_like(levels[:, :1]) < 0.5
        history = torch.where(starts_stream, levels[:, :1], levels[:, -memory:].amin(1, True))
        padded_levels = torch.cat([history.expand(-1, memory - 1), levels], 1)
        noise_floors = -functional.max_pool1d(-padded_levels[:, None], memory, 1)[:, 0]
        is_active = levels > noise_floors + NOISE_FLOOR_MARGIN_Q8 / 256
        is_active |= is_active.sum(1, keepdim=True) < MIN_ACTIVE_FRAMES
        ranks = torch.arange(self.frame_count, device=power.device) % is_active.sum(1, keepdim=True)
        return torch.searchsorted(is_active.cumsum(1), ranks + 1)


def _build_smoothing_matrix(shifts: np.ndarray) -> np.ndarray:
    """Return M with (M x)[t] = m[t], where m[t] = m[t - 1] + (x[t] - m[t - 1]) / 2^shifts[t]."""
    matrix = np.diag(rates := 2.0**-shifts)
    for index in range(1, len(rates)):
        matrix[index] += (1 - rates[index]) * matrix[index - 1]
    return matrix
