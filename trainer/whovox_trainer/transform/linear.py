"""The classical transforms that the feature selection paper names, and a GA on the matrix."""

import warnings

import numpy as np
from scipy import linalg

from whovox_trainer.feature_selection.fitness import SpeakerGroup
from whovox_trainer.feature_selection.search import run_ga_on_groups
from whovox_trainer.features.projection import TARGET_DEVIATION, Projection, compute_dct_rows
from whovox_trainer.training_data import TrainingData
from whovox_trainer.transform.episodes import EpisodeSampler

LDA_EPISODE_COUNT = 100
ICA_FRAME_COUNT = 50_000
MAX_GENE_COEFFICIENT = 0.15  # The largest multiple of one cepstrum that a gene adds to another.


def get_static_features(data: TrainingData) -> np.ndarray:
    """Return the training speech's (frames, D) log-mel features, without their deltas."""
    return data.speech_features[:, : data.recipe.front_end.static_feature_count]


def create_centred_projection(data: TrainingData, matrix: np.ndarray) -> Projection:
    """Return the projection by a (K, D) `matrix`, whose outputs have zero mean on the speech."""
    means = matrix @ get_static_features(data).mean(axis=0)
    return Projection(data.recipe.front_end, matrix, np.zeros(len(matrix), int), means)


def create_cepstral_projection(data: TrainingData, k: int) -> Projection:
    """Return the first `k` standardised cepstra. After the tenth, cepstrum n has weight 10 / n."""
    projection = create_centred_projection(data, compute_dct_rows(data.recipe.front_end, k))
    weights = np.minimum(1, 10 / np.arange(1, k + 1))
    return projection.standardise(data.speech_features).select_outputs(np.arange(k), weights)


def fit_pca(data: TrainingData) -> Projection:
    """Return the principal components, each scaled to the square root of its deviation."""
    variances, axes = linalg.eigh(np.cov(get_static_features(data).T))
    indices = np.argsort(-variances)[: data.recipe.k]
    return _rotate_and_scale(data, (axes[:, indices] / variances[indices] ** 0.25).T)


def fit_lda(data: TrainingData) -> Projection:
    """Return the linear discriminants of speakers, against the variance of channels and words."""
    sampler, rng = EpisodeSampler(data), data.recipe.create_rng("discriminant")
    size = data.recipe.front_end.static_feature_count
    within_scatter, between_scatter = np.zeros((2, size, size))
    for _ in range(LDA_EPISODE_COUNT):
        enrolments, tests = sampler.draw_episode(rng)
        frames = np.concatenate([enrolments, tests.reshape(len(tests), -1, size)], axis=1)
        speaker_means = frames.mean(axis=1)
        within_scatter += np.cov((frames - speaker_means[:, None]).reshape(-1, size).T)
        between_scatter += np.cov(speaker_means.T)
    regularisation = 1e-3 * np.diag(within_scatter).mean() * np.eye(size)
    ratios, axes = linalg.eigh(between_scatter, within_scatter + regularisation)
    return _rotate_and_scale(data, axes[:, np.argsort(-ratios)[: data.recipe.k]].T)


def fit_ica(data: TrainingData) -> Projection:
    """Return the independent components with the largest mixing vectors, by FastICA."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    front_end, input_count = data.recipe.front_end, data.recipe.front_end.bands + 1
    seed = int(data.recipe.create_rng("independent").integers(2**31))
    ica = FastICA(max_iter=1000, tol=1e-3, random_state=seed)
    # Nearly Gaussian directions never converge, and any rotation of them is equally independent.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ica.fit(get_static_features(data)[:ICA_FRAME_COUNT, :input_count].astype(float))
    indices = np.argsort(-linalg.norm(ica.mixing_, axis=0))[: data.recipe.k]
    padding = front_end.static_feature_count - input_count
    return _rotate_and_scale(data, np.pad(ica.components_[indices], [(0, 0), (0, padding)]))


def evolve_transform(data: TrainingData) -> Projection:
    """Return the mean result of GA runs, with a gene for each cepstrum's weight in each output."""
    cepstra = create_cepstral_projection(data, data.recipe.front_end.bands - 1)
    cepstrum_count = len(cepstra.coefficients)
    seed_individual = np.full(data.recipe.k * cepstrum_count, 128, np.uint8)  # the identity
    runs = run_ga_on_groups(data, cepstra, _compute_matrix_fitness, seed_individual)
    mean_genes = np.mean([run.best_individual for run in runs], axis=0)
    return _rotate_and_scale(
        data, _decode_matrix(mean_genes, cepstrum_count) @ cepstra.coefficients
    )


def compute_principal_axes(points: np.ndarray) -> np.ndarray:
    """Return the rotation onto the principal axes of `points`, in order of decreasing variance.

    It preserves distances, and lets a partial distance search prune after a few dimensions.
    """
    axes: np.ndarray = linalg.eigh(np.atleast_2d(np.cov(points.T)))[1][:, ::-1]
    return axes


def _decode_matrix(genes: np.ndarray, column_count: int) -> np.ndarray:
    offsets = MAX_GENE_COEFFICIENT * (genes.reshape(-1, column_count) / 128 - 1)
    matrix: np.ndarray = np.eye(*offsets.shape) + offsets
    return matrix


def _compute_matrix_fitness(group: SpeakerGroup, genes: np.ndarray) -> float:
    # With integers below 2^24, the float32 product is exact on any number of threads.
    matrix = _decode_matrix(genes, group.enrolment_frames.shape[1])
    matrix_q8 = np.rint(256 * matrix).astype(np.float32).T
    scores = group.score_transform(
        lambda frames: np.rint(frames @ matrix_q8 / 256).clip(-255, 255).astype(np.int16)
    )
    return group.compute_fitness_from_scores(scores)


def _rotate_and_scale(data: TrainingData, matrix: np.ndarray) -> Projection:
    """Return the projection by `matrix` on its principal axes, at a scale for int8 centroids."""
    outputs = create_centred_projection(data, matrix).apply(data.speech_features)
    matrix = compute_principal_axes(outputs).T @ matrix
    outputs = create_centred_projection(data, matrix).apply(data.speech_features)
    return create_centred_projection(data, matrix * TARGET_DEVIATION / outputs.std(axis=0).max())
