"""One step of the encoder's optimisation, and its schedules."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from whovox_trainer.encoder.loss import EncoderLoss
from whovox_trainer.encoder.muon import Muon
from whovox_trainer.encoder.network import EncoderNetwork
from whovox_trainer.encoder.precision import use_mixed_precision
from whovox_trainer.encoder.sampler import Batch

LEARNING_RATE = 0.005
WEIGHT_DECAY = 0.03
WARM_UP_FRACTION = 0.01
# Strong equalisation teaches invariance, but costs accuracy within a session, so it ends weaker.
EQUALISATION_SCHEDULE_DB = ((0.6, 8.0), (1.0, 5.0))  # (fraction of the steps, amplitude)


class EncoderOptimisation:
    """A network with its loss and optimisers: Muon for full kernels, and Adam for the rest."""

    def __init__(self, network: EncoderNetwork, loss: EncoderLoss, device: torch.device) -> None:
        self.network, self._loss, self.device = network.to(device), loss.to(device), device
        matrices: list[Tensor] = [
            layer.kernel for layer in network.layers if not layer.spec.is_depthwise
        ]
        matrices.append(network.output_layer.weight)
        others = [
            parameter
            for parameter in (*network.parameters(), *loss.parameters())
            if not any(parameter is matrix for matrix in matrices)
        ]
        self._optimisers = Muon(matrices, WEIGHT_DECAY), torch.optim.Adam(others, fused=True)
        self.checkpointed_parts: tuple[Any, ...] = (network, loss, *self._optimisers)

    def set_progress(self, fraction: float) -> None:
        """Set the learning rate for a `fraction` of the steps: a warm-up, then linear decay."""
        for optimiser in self._optimisers:
            factor = min(fraction / WARM_UP_FRACTION, 1 - fraction)
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * factor

    def run_step(self, batch: Batch) -> Tensor:
        """Update the network on `batch`, and return the terms of its loss."""
        with use_mixed_precision(self.device):
            activations = self.network(batch.features)
        losses: Tensor = self._loss(self.network, activations, batch)
        losses.sum().backward()  # type: ignore[no-untyped-call]
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return losses.detach()


def get_equalisation_db(fraction: float) -> float:
    """Return the amplitude of the random equalisation after a `fraction` of the steps."""
    fractions, amplitudes_db = np.transpose(EQUALISATION_SCHEDULE_DB)
    return float(np.interp(fraction, fractions, amplitudes_db))
