"""The identification loss of a VQ system with soft codeword assignment, and its gradient."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from whovox_trainer.calibration.fitting import KL_WEIGHT
from whovox_trainer.transform.episodes import Episode
from whovox_trainer.vq.histograms import smooth_counts

# The runtime assigns test frames to one codeword, and enrolment frames softly.
TEST_INVERSE_TEMPERATURE = 2.0
ENROLMENT_FRAME_COUNT = 600  # The real length that an episode's enrolment represents.
RELEVANCE_FACTOR = 24


class TransformParameters(NamedTuple):
    """The learned values. A frame's weight for a centroid is exp(-distance^2 / 2)."""

    matrix: np.ndarray  # (D, K)
    centroids: np.ndarray  # (256, K)
    nap_directions: np.ndarray  # (rank, 256); in order, table -= (table . direction) * direction
    log_scale: np.ndarray  # of the scores, in the loss only


def compute_posteriors(
    points: np.ndarray, centroids: np.ndarray, inverse_temperature: float = 1
) -> np.ndarray:
    """Return (..., 256): the softmax over `centroids` of each point's -distance^2 / 2, scaled."""
    values: np.ndarray = points @ (inverse_temperature * centroids.T)
    values -= inverse_temperature / 2 * np.square(centroids).sum(axis=1)
    values -= values.max(axis=-1, keepdims=True)
    np.exp(np.maximum(values, -30, out=values), out=values)  # Denormal numbers would be very slow.
    values *= 1 / values.sum(axis=-1, keepdims=True)
    return values


class _SoftHistograms:
    """The mean posteriors of `frames` (speakers, clips, frames, D), with their backward pass."""

    def __init__(
        self, frames: np.ndarray, parameters: TransformParameters, inverse_temperature: float
    ) -> None:
        self._frames, self._centroids = frames, parameters.centroids
        self._inverse_temperature, self._points = inverse_temperature, frames @ parameters.matrix
        # One speaker at a time fits the processor's cache.
        self._posteriors = [
            compute_posteriors(points, self._centroids, inverse_temperature)
            for points in self._points
        ]
        self.means = np.array([posteriors.mean(axis=1) for posteriors in self._posteriors])

    def backpropagate(self, means_gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients of the matrix and of the centroids."""
        centroids, (*_, frame_count, size) = self._centroids, self._points.shape
        points_gradient, centroids_gradient = np.empty_like(self._points), np.zeros_like(centroids)
        gradients = means_gradient.astype(centroids.dtype) * (
            self._inverse_temperature / frame_count
        )
        for speaker, (posteriors, gradient) in enumerate(
            zip(self._posteriors, gradients, strict=True)
        ):
            logits_gradient = gradient[:, None] - posteriors @ gradient[:, :, None]
            logits_gradient *= posteriors
            points_gradient[speaker] = logits_gradient @ centroids
            rows = logits_gradient.reshape(-1, len(centroids))
            centroids_gradient += rows.T @ self._points[speaker].reshape(-1, size)
            centroids_gradient -= rows.sum(axis=0)[:, None] * centroids
        frames = self._frames.reshape(-1, self._frames.shape[-1])
        return frames.T @ points_gradient.reshape(-1, size), centroids_gradient


def compute_loss_and_gradient(
    parameters: TransformParameters, episode: Episode, background: np.ndarray
) -> tuple[float, TransformParameters, np.ndarray]:
    """Return the loss, its gradient, and the codeword distribution of the episode's enrolments."""
    enrolments = _SoftHistograms(episode.enrolments[:, None], parameters, 1.0)
    tests = _SoftHistograms(episode.tests, parameters, TEST_INVERSE_TEMPERATURE)
    counts = smooth_counts(
        ENROLMENT_FRAME_COUNT * enrolments.means[:, 0], background, RELEVANCE_FACTOR
    )
    # The LLR tables before NAP, and after each direction.
    tables = [np.log(counts / ((ENROLMENT_FRAME_COUNT + RELEVANCE_FACTOR) * background))]
    for direction in parameters.nap_directions:
        tables.append(tables[-1] - np.outer(tables[-1] @ direction, direction))
    scale, histograms = np.exp(parameters.log_scale), tests.means.reshape(-1, len(background))
    test_llrs = np.log(histograms / background + 1e-9)
    kl_divergences = (histograms * test_llrs).sum(axis=1, keepdims=True)
    scores = scale * (histograms @ tables[-1].T - KL_WEIGHT * kl_divergences)
    loss, scores_gradient = _compute_identification_loss(scores)

    tables_gradient = scale * scores_gradient.T @ histograms
    nap_gradient = np.empty_like(parameters.nap_directions)
    for index, direction in reversed(list(enumerate(parameters.nap_directions))):
        projections = tables_gradient @ direction
        nap_gradient[index] = (
            -(tables[index] @ direction) @ tables_gradient - projections @ tables[index]
        )
        tables_gradient = tables_gradient - np.outer(projections, direction)
    histograms_gradient = (
        scores_gradient @ tables[-1]
        - KL_WEIGHT * scores_gradient.sum(axis=1, keepdims=True) * test_llrs
    )
    matrix_gradient, centroids_gradient = map(
        np.add,
        enrolments.backpropagate((ENROLMENT_FRAME_COUNT * tables_gradient / counts)[:, None]),
        tests.backpropagate((scale * histograms_gradient).reshape(tests.means.shape)),
        strict=True,
    )
    scale_gradient = np.array((scores_gradient * scores).sum())
    gradient = TransformParameters(
        matrix_gradient, centroids_gradient, nap_gradient, scale_gradient
    )
    return loss, gradient, enrolments.means.mean(axis=(0, 1))


def _compute_identification_loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean of two softmax losses of (clips, speakers) `scores`, and its gradient.

    One is against each clip's own impostors. The other is against those of all clips, because one
    threshold must serve them all.
    """
    clip_count, speaker_count = scores.shape
    is_target = np.repeat(np.eye(speaker_count, dtype=bool), clip_count // speaker_count, axis=0)
    clip_posteriors = softmax(scores, axis=1)
    odds = np.exp(scores - scores.max())
    normalisers = odds[is_target] + odds[~is_target].sum() / clip_count
    global_posteriors = odds * (1 / normalisers).mean()
    global_posteriors[is_target] = odds[is_target] / normalisers
    loss = -np.log(clip_posteriors[is_target] * global_posteriors[is_target] + 1e-300).mean() / 2
    return float(loss), ((clip_posteriors + global_posteriors) / 2 - is_target) / clip_count
