"""Muon (Jordan et al., 2024): Nesterov momentum whose singular values are all brought near to 1.

PyTorch's own implementation uses bfloat16, which takes seconds a step on a processor without it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from whovox_trainer.encoder.precision import use_mixed_precision

MOMENTUM = 0.95
UPDATE_RMS = 0.2  # It matches Adam's, so that one learning rate suits both.
NEWTON_SCHULZ_STEPS = 5


class Muon(torch.optim.Optimizer):
    """An optimiser for weight matrices and convolution kernels, with decoupled weight decay."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0})
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for weight in self.param_groups[0]["params"]:
            gradient = weight.grad.flatten(1)
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(gradient)
            direction = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            with use_mixed_precision(weight.device):
                update = orthogonalise(direction).reshape(weight.shape)
            learning_rate = self.param_groups[0]["lr"]
            weight.mul_(1 - learning_rate * self._weight_decay)
            weight.sub_(update, alpha=learning_rate * UPDATE_RMS * max(gradient.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Return `matrix` after Newton-Schulz steps, which bring most singular values to 0.7 to 1.2."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (torch.linalg.vector_norm(matrix) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
