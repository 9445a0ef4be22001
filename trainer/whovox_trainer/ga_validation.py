"""Measures what the GA's result gains over its seed individual, on held-out speakers."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from whovox.base import Base
from whovox_trainer.data.recording import Recording
from whovox_trainer.feature_selection.ranking import rank_features
from whovox_trainer.feature_selection.search import (
    SEED_INDIVIDUAL,
    FeatureSelection,
    create_standardised_features,
)
from whovox_trainer.features.projection import Projection
from whovox_trainer.training_data import TrainingData
from whovox_trainer.transform.linear import create_cepstral_projection
from whovox_trainer.validation_set import ValidationSet

COMPARISON_FRAME_COUNT = 256  # Exceeds any K, so that the frames span the feature space.


class GaValidation(TypedDict):
    """A base's `ga_validation` note. The errors are identification errors, as fractions."""

    error_with_ga: float
    error_without_ga: float
    is_seed: bool
    speaker_count: int


def validate_ga(
    data: TrainingData,
    held_out: Sequence[Recording],
    projection: Projection,
    base: Base,
    build_base: Callable[[Projection], Base],
) -> GaValidation:
    """Compare `base`, built from the GA's `projection`, with a base of the seed individual.

    `held_out` has the recordings of `data.held_out_speakers`, which no GA run has used.
    """
    data.progress("Validating the GA", 0, 1)
    seed_projection = build_seed_projection(data)
    features = data.speech_features[:COMPARISON_FRAME_COUNT]
    is_seed = are_projections_equivalent(projection, seed_projection, features)
    validation_set = ValidationSet(held_out, data.recipe, data.workers)
    error = validation_set.measure_error(base)
    seed_error = error if is_seed else validation_set.measure_error(build_base(seed_projection))
    data.progress("Validating the GA", 1, 1)
    return GaValidation(
        error_with_ga=round(error, 4),
        error_without_ga=round(seed_error, 4),
        is_seed=is_seed,
        speaker_count=len(data.held_out_speakers),
    )


def build_seed_projection(data: TrainingData) -> Projection:
    """Return the projection that results if every GA run returns its seed individual.

    The paper's GA has no seed individual, so its baseline is that of the method "selected".
    """
    if data.recipe.kind == "transformed":
        return create_cepstral_projection(data, data.recipe.k)
    ranking = rank_features(SEED_INDIVIDUAL[None])
    selection = FeatureSelection(create_standardised_features(data), (), ranking)
    return selection.create_projection(data.recipe.k)


def are_projections_equivalent(first: Projection, second: Projection, features: np.ndarray) -> bool:
    """Return whether the projections of `features` differ only by a rotation and a common scale.

    Neither changes the nearest centroid. The normalised Gram matrices are equal in that case.
    """
    outputs = first.apply(features), second.apply(features)
    first_gram, second_gram = (values @ values.T / np.square(values).sum() for values in outputs)
    return bool(np.allclose(first_gram, second_gram, rtol=0, atol=1e-9))
