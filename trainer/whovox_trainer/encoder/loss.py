"""The encoder's loss: distillation, identification at one threshold, and speech detection."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whovox_trainer.encoder.network import EncoderNetwork
from whovox_trainer.encoder.sampler import GROUP_SIZE, Batch, EncoderDataset

DISTILLATION_WEIGHT = 12.0
SHORT_TEST_WEIGHT = 0.3  # A short test stands for a voice command.
SHORT_TEST_STEPS = (10, 30)  # 0.4 to 1.2 s
SPEECH_WEIGHT = 1.0
SPEECH_WINDOW_STEPS = 12  # about the time constant of the runtime's leaky sum of log odds
COSINE_MARGIN = 0.1
SAME_GROUP_LOG_WEIGHT = 2.5  # These impostors share the speaker's accent and channel.
INITIAL_SCALE = 15.0


class EncoderLoss(nn.Module):
    """The loss of a network's activations on a `Batch`."""

    targets: Tensor

    def __init__(self, dataset: EncoderDataset, embedding_size: int) -> None:
        super().__init__()
        targets = torch.from_numpy(compute_distillation_targets(dataset, embedding_size))
        self.register_buffer("targets", targets, persistent=False)
        self.log_scale = nn.Parameter(torch.tensor(math.log(INITIAL_SCALE)))

    def forward(self, network: EncoderNetwork, activations: Tensor, batch: Batch) -> Tensor:
        """Return the identification, distillation and speech losses, each with its weight."""
        count, (clip_count, step_count, _) = len(batch.speakers), activations.shape
        shortest, longest = SHORT_TEST_STEPS
        lengths = shortest + (longest - shortest) * torch.rand(
            clip_count, 1, 1, device=activations.device
        )
        # One product gives each clip's sums over its windows and, last, over a prefix.
        steps = torch.arange(step_count, device=lengths.device)
        window_masks = (
            steps // SPEECH_WINDOW_STEPS == steps[: step_count // SPEECH_WINDOW_STEPS, None]
        )
        masks = torch.cat([window_masks.expand(clip_count, -1, -1), steps < lengths], 1)
        means = (masks.to(activations) @ activations).float() / masks.sum(2, keepdim=True)
        pooled = [means[:, :-1].mean(1), means[count : 2 * count, -1], means[:, :-1].flatten(0, 1)]
        clip_outputs, short_outputs, window_outputs = network.project(
            torch.cat(pooled)
        ).split_with_sizes(list(map(len, pooled)))

        embeddings, short_tests = map(_normalise_embeddings, (clip_outputs, short_outputs))
        enrolments, tests, noises = embeddings.tensor_split([count, 2 * count])
        identification_loss = torch.lerp(
            self._compute_identification_loss(tests, enrolments, batch.speakers),
            self._compute_identification_loss(short_tests, enrolments, batch.speakers),
            SHORT_TEST_WEIGHT,
        )
        directions = functional.normalize(embeddings[: 2 * count])
        targets = self.targets[batch.target_indices.flatten()]
        similarity = (directions * targets).sum(1).mean()
        logits = window_outputs[:, -1].view(clip_count, -1)
        speech_loss = (
            functional.softplus(-logits[: 2 * count]).mean() / 2
            + functional.softplus(logits[2 * count :]).mean() / 2
            + noises.square().sum(1).mean() / 3  # Noise has only the uncertainty dimension.
        )
        distillation_loss = DISTILLATION_WEIGHT * (1 - similarity)
        return torch.stack([identification_loss, distillation_loss, SPEECH_WEIGHT * speech_loss])

    def _compute_identification_loss(
        self, tests: Tensor, enrolments: Tensor, speakers: Tensor
    ) -> Tensor:
        """Return the mean of two softmax losses of each test's target score.

        One is against the test's own impostors. The other is against those of the whole batch,
        because one threshold must serve every channel.
        """
        scale = self.log_scale.exp()
        scores = scale * (tests @ enrolments.T)
        groups = torch.arange(len(speakers), device=speakers.device) // GROUP_SIZE
        impostor_scores = scores + SAME_GROUP_LOG_WEIGHT * (groups[:, None] == groups)
        own_impostors = impostor_scores.masked_fill(speakers[:, None] == speakers, -1e4).logsumexp(
            1
        )
        all_impostors = own_impostors.logsumexp(0) - math.log(len(speakers))
        target_scores = scores.diagonal() - scale * COSINE_MARGIN
        own_loss = functional.softplus(own_impostors - target_scores).mean()
        return (own_loss + functional.softplus(all_impostors - target_scores).mean()) / 2


def _normalise_embeddings(outputs: Tensor) -> Tensor:
    """Return embeddings over their norm with the uncertainty dimension, which is then dropped."""
    return functional.normalize(outputs[:, :-1])[:, :-1]


def compute_distillation_targets(dataset: EncoderDataset, embedding_size: int) -> np.ndarray:
    """Return the teacher's embeddings on their principal axes: unit rows, or zeros without one.

    Each corpus is centred first, because what its speakers share is an accent and equipment.
    """
    embeddings = dataset.teacher_embeddings.astype(np.float32)
    has_embedding, corpora = embeddings.any(axis=2), dataset.corpora[dataset.session_speakers, None]
    for corpus in np.unique(corpora[has_embedding.any(axis=1)]):
        is_selected = has_embedding & (corpora == corpus)
        embeddings[is_selected] -= embeddings[is_selected].mean(axis=0)
    rows = embeddings.reshape(-1, embeddings.shape[2])
    projections = rows @ np.linalg.eigh(rows.T @ rows).eigenvectors[:, ::-1][:, :embedding_size]
    projections /= np.maximum(np.linalg.norm(projections, axis=1, keepdims=True), 1e-9)
    return np.pad(projections, [(0, 0), (0, embedding_size - projections.shape[1])])
