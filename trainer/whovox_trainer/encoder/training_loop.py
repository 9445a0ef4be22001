"""The encoder's training loop, which resumes from a checkpoint."""

import io
import time

import numpy as np
import torch

from whovox_trainer.encoder.optimisation import EncoderOptimisation, get_equalisation_db
from whovox_trainer.encoder.sampler import BatchSampler
from whovox_trainer.training_data import TrainingData

CHECKPOINT_SECONDS = 60


def run_training_loop(
    optimisation: EncoderOptimisation,
    sampler: BatchSampler,
    data: TrainingData,
    checkpoint_key: str,
) -> None:
    """Take the recipe's steps, with checkpoints in the cache under `checkpoint_key`.

    Every step is seeded separately, so resuming does not change the result.
    """
    recipe, cache = data.recipe, data.extractor.cache
    has_checkpoint = checkpoint_key in cache
    first_step = _load_checkpoint(optimisation, cache[checkpoint_key]) if has_checkpoint else 0
    checkpoint_time = time.monotonic()
    for step in range(first_step, recipe.steps):
        fraction = (step + 0.5) / recipe.steps
        optimisation.set_progress(fraction)
        torch.manual_seed(int(recipe.create_rng("batch", step).integers(2**63)))
        optimisation.run_step(sampler.draw_batch(get_equalisation_db(fraction)))
        if time.monotonic() > checkpoint_time + CHECKPOINT_SECONDS or step + 1 == recipe.steps:
            cache[checkpoint_key] = _encode_checkpoint(optimisation, step + 1)
            checkpoint_time = time.monotonic()
        data.progress("Training the encoder", step + 1, recipe.steps)


def _encode_checkpoint(optimisation: EncoderOptimisation, step_count: int) -> np.ndarray:
    """Return, as uint8, the state of `optimisation` after `step_count` steps."""
    states = [part.state_dict() for part in optimisation.checkpointed_parts]
    torch.save((step_count, states), buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _load_checkpoint(optimisation: EncoderOptimisation, checkpoint: np.ndarray) -> int:
    """Restore `optimisation` from `checkpoint`, and return its number of completed steps."""
    buffer = io.BytesIO(checkpoint.tobytes())
    step_count, states = torch.load(buffer, map_location="cpu", weights_only=True)
    for part, state in zip(optimisation.checkpointed_parts, states, strict=True):
        part.load_state_dict(state)
    return int(step_count)
