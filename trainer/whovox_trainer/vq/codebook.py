"""Adds to a projection its codebook, its background model and its speech log odds."""

from dataclasses import dataclass, field

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox.kernels.parameters import CODEBOOK_SIZE, BaseParameters, get_frame_period
from whovox.kernels.subset import fill_buffer, view_array
from whovox.kernels.vq.layout import get_codebook_offset, get_nap_offset
from whovox_trainer.features.batch_kernels import compute_enrolment_stats
from whovox_trainer.features.projection import compute_projected_vectors, pack_int8_rows
from whovox_trainer.vq.histograms import estimate_background
from whovox_trainer.vq.kmeans import fit_kmeans
from whovox_trainer.vq.search import find_nearest_codewords

NOISE_FRACTION = 0.15  # noise frames per speech frame in the input of k-means
HALF_WEIGHT_DISTORTION_RATIO = 0.12  # the default `half_weight_distance` over the mean distortion
RELEVANCE_SECONDS = 0.6  # of the background model that are added to every enrolment


@dataclass(frozen=True, eq=False)
class Codebook:
    """The centroids, and the parameters that gradient descent can learn with them."""

    centroids: np.ndarray  # int16 (256, K) within +-127
    # The squared distance, beyond that of the nearest centroid, that halves a soft count.
    half_weight_distance: float | None = None
    # (rank, 256): the directions of nuisance attribute projection (NAP).
    nap_directions: np.ndarray = field(default_factory=lambda: np.zeros((0, CODEBOOK_SIZE)))


def fit_centroids(
    parameters: BaseParameters,
    speech_features: np.ndarray,
    noise_features: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return int16 (256, K) centroids within +-127, for the projection of `parameters`.

    Some of `noise_features` are included, so that noise gets separate codewords.
    """
    noise_sample = rng.permutation(noise_features)[: round(NOISE_FRACTION * len(speech_features))]
    points = compute_projected_vectors(parameters, np.concatenate([speech_features, noise_sample]))
    return fit_kmeans(rng.permutation(points), pass_count=12).clip(-127, 127)


def add_codebook(
    parameters: BaseParameters,
    codebook: Codebook,
    speech_features: np.ndarray,
    noise_features: np.ndarray,
) -> BaseParameters:
    """Return a copy of a projection's `parameters` that lacks only the calibration."""
    parameters, centroids = parameters.copy(), codebook.centroids
    config, tables = parameters.vq_config, parameters.vq_tables
    fill_buffer(parameters.weights, pack_int8_rows(centroids).T, get_codebook_offset(parameters))

    step_sizes = np.abs(codebook.nap_directions).max(axis=1, keepdims=True) / 127
    nap_words = np.rint(codebook.nap_directions / step_sizes).astype(np.int8).ravel().view(np.int32)
    fill_buffer(parameters.weights, nap_words, get_nap_offset(parameters))
    fill_buffer(tables.nap_gains_q29, np.rint(2**29 * step_sizes**2).clip(0, 32767))
    config.nap_rank = len(step_sizes)

    points = compute_projected_vectors(parameters, speech_features)
    residuals = points - centroids[find_nearest_codewords(points, centroids)]
    distortion = np.square(residuals, dtype=float).sum(axis=1).mean()
    distance = codebook.half_weight_distance or HALF_WEIGHT_DISTORTION_RATIO * distortion + 1e-9
    config.inverse_temperature_q16 = int(np.clip(np.rint(2**20 / distance), 1, 65535))
    log_odds = compute_speech_log_odds(parameters, centroids, speech_features, noise_features)
    fill_buffer(tables.speech_log_odds_q4, np.rint(16 * np.clip(log_odds, -6, 3)))

    counts_q10 = view_array(compute_enrolment_stats(parameters, speech_features).sums_q10)
    background = estimate_background(counts_q10 / 1024)
    fill_buffer(tables.background_q16, np.clip(np.rint(65536 * background), 1, 65535))
    config.relevance_factor = round(RELEVANCE_SECONDS * SAMPLE_RATE / get_frame_period(parameters))
    return parameters


def compute_speech_log_odds(
    parameters: BaseParameters,
    centroids: np.ndarray,
    speech_features: np.ndarray,
    noise_features: np.ndarray,
) -> np.ndarray:
    """Return log2 P(codeword | speech) / P(codeword | noise) for each of `centroids`."""

    def estimate_probabilities(features: np.ndarray) -> np.ndarray:
        points = compute_projected_vectors(parameters, features)
        codewords = find_nearest_codewords(points, centroids)
        return estimate_background(np.bincount(codewords, minlength=CODEBOOK_SIZE))

    odds = estimate_probabilities(speech_features) / estimate_probabilities(noise_features)
    log_odds: np.ndarray = np.log2(odds)
    return log_odds
