"""Learns the matrix, the centroids and the NAP directions jointly, by gradient descent."""

import numpy as np

from whovox.kernels.parameters import CODEBOOK_SIZE
from whovox_trainer.features.projection import TARGET_DEVIATION, Projection
from whovox_trainer.training_data import TrainingData
from whovox_trainer.transform.episodes import Episode, EpisodeSampler
from whovox_trainer.transform.linear import (
    compute_principal_axes,
    create_centred_projection,
    create_cepstral_projection,
    get_static_features,
)
from whovox_trainer.transform.loss import TransformParameters, compute_loss_and_gradient
from whovox_trainer.vq.codebook import Codebook, compute_speech_log_odds, fit_centroids

LEARNING_RATES = (0.0025, 0.03, 0.001, 0.01)  # for the fields of `TransformParameters`
WARM_UP_STEPS = 20
MAX_NOISE_LOG_ODDS = -2  # A codeword with these log2 odds of speech, or lower, models noise.


def learn_transform(data: TrainingData) -> tuple[Projection, Codebook]:
    """Start from cepstra and their k-means codebook, and take one Adam step per episode."""
    recipe, sampler = data.recipe, EpisodeSampler(data)
    cepstra, static_features = create_cepstral_projection(data, recipe.k), get_static_features(data)
    mean = static_features.mean(axis=0).astype(np.float32)
    # On nearly white inputs, one learning rate suits every direction.
    variances, axes = np.linalg.eigh(np.cov(static_features.T))
    whitening = (axes / np.sqrt(variances + 0.02 * variances.mean())).astype(np.float32)

    rng, base_parameters = recipe.create_rng("descent"), cepstra.create_parameters()
    features = data.speech_features, data.noise_features
    centroids = fit_centroids(base_parameters, *features, rng)
    # Episodes have no noise, so the centroids that model it are frozen to stop them drifting.
    is_trainable = (
        compute_speech_log_odds(base_parameters, centroids, *features) > MAX_NOISE_LOG_ODDS
    )
    initial_values = (
        np.linalg.solve(whitening, cepstra.coefficients.T) / TARGET_DEVIATION,
        centroids / TARGET_DEVIATION,
        rng.normal(0, 0.01, (recipe.nap_rank, CODEBOOK_SIZE)),
        np.log(8),
    )
    parameters = TransformParameters(*(np.asarray(value, np.float32) for value in initial_values))
    optimiser, background = _Adam(parameters), np.full(CODEBOOK_SIZE, 1 / CODEBOOK_SIZE)
    for step in range(recipe.steps):
        episode = Episode(*((frames - mean) @ whitening for frames in sampler.draw_episode(rng)))
        _, gradient, episode_background = compute_loss_and_gradient(parameters, episode, background)
        gradient.centroids[~is_trainable] = 0
        background += (episode_background + 1e-5 - background) / min(step + 1, 20)
        schedule = (
            min((step + 1) / WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * step / recipe.steps)) / 2
        )
        parameters = optimiser.update(parameters, gradient, schedule)
        data.progress("Learning the transform", step + 1, recipe.steps)

    rotation = compute_principal_axes(parameters.centroids)
    scale = 127 / float(np.abs(parameters.centroids @ rotation).max())
    projection = create_centred_projection(
        data, scale * (whitening @ parameters.matrix @ rotation).T
    )
    centroids = np.rint(scale * parameters.centroids @ rotation).astype(np.int16)
    return projection, Codebook(centroids, 2 * np.log(2) * scale**2, parameters.nap_directions)


class _Adam:
    """Adam (Kingma and Ba, 2015), with decay rates of 0.9 and 0.99."""

    def __init__(self, parameters: TransformParameters) -> None:
        self._step_count = 0
        self._first_moments = [np.zeros(value.shape) for value in parameters]
        self._second_moments = [np.zeros(value.shape) for value in parameters]

    def update(
        self, parameters: TransformParameters, gradient: TransformParameters, rate_factor: float
    ) -> TransformParameters:
        """Return `parameters` after one step, with the learning rates times `rate_factor`."""
        self._step_count += 1
        new_values = []
        for value, derivative, first_moment, second_moment, learning_rate in zip(
            parameters,
            gradient,
            self._first_moments,
            self._second_moments,
            LEARNING_RATES,
            strict=True,
        ):
            first_moment += 0.1 * (derivative - first_moment)
            second_moment += 0.01 * (derivative * derivative - second_moment)
            rms = np.sqrt(second_moment / (1 - 0.99**self._step_count)) + 1e-9
            update = rate_factor * learning_rate * first_moment / (1 - 0.9**self._step_count) / rms
            new_values.append(np.asarray(value - update, np.float32))
        return TransformParameters(*new_values)
