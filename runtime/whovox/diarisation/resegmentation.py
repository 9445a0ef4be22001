"""Reassigns steps to clusters, by Viterbi decoding of a hidden Markov model (HMM).

Each cluster is a state, whose steps are Gaussian with unit variance around its mean. A step's
neighbours are left out of the mean that it is compared with. Their noise is correlated with its
own, which would otherwise hold the step in a small cluster and make that cluster look distinct.
"""

from itertools import pairwise

import numpy as np

from whovox.kernels.recognition.viterbi import run_viterbi_forward
from whovox.native.bindings import get_native_function

NEIGHBOUR_STEPS = 4  # on each side
PRIOR_STEPS = 5  # A mean of this many steps is shrunk halfway to the recording's mean.
MIN_MEAN_SEGMENT_STEPS = 6
MAX_EMISSION = 4096  # nats; in Q16, the penalty plus three of these fit 32 bits


class Resegmenter:
    """Works on the features of `whiten_vectors`. Labels number the clusters from 0."""

    def __init__(self, features: np.ndarray, weights: np.ndarray, penalties: np.ndarray) -> None:
        """`penalties` has the cost of a change of speaker just before each step, in nats."""
        self._features, self._weights = features, weights
        self._penalties_q16 = (penalties * 65536).astype(np.int32)
        offsets = np.arange(-NEIGHBOUR_STEPS, NEIGHBOUR_STEPS + 1)
        neighbours = np.arange(len(features))[:, None] + offsets
        self._neighbours = neighbours.clip(0, len(features) - 1)
        is_inside = self._neighbours == neighbours
        products = [np.vecdot(features, features[column]) for column in self._neighbours.T]
        self._neighbour_products = np.transpose(products) * is_inside
        self._neighbour_weights = weights[self._neighbours] * is_inside

    def reassign_steps(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels on the Viterbi path. A cluster that it does not visit disappears.

        So does one that it visits only briefly, which is a kind of sound and not a speaker.
        """
        products, weights, mean_products = self._compare_with_clusters(labels)
        emissions = products / (weights + 1) - np.outer(self._weights, mean_products.diagonal()) / 2
        emissions *= weights / (weights + PRIOR_STEPS)
        emissions = emissions.clip(-MAX_EMISSION, MAX_EMISSION)
        while True:
            emissions_q16 = np.ascontiguousarray(emissions * 65536, np.int32)
            firsts, ends = np.transpose(find_segments(emissions_q16, self._penalties_q16))
            states, segment_labels = np.unique_inverse(np.add.reduceat(emissions, firsts).argmax(1))
            labels = np.repeat(segment_labels, ends - firsts)
            mean_lengths = np.bincount(labels, self._weights) / np.bincount(segment_labels)
            if len(states) == 1 or mean_lengths.min() >= MIN_MEAN_SEGMENT_STEPS:
                return labels
            emissions = emissions[:, np.delete(states, mean_lengths.argmin())]

    def compute_squared_distances(self, labels: np.ndarray) -> np.ndarray:
        """Return estimates for each pair of cluster means, without the bias from their noise."""
        *_, mean_products = self._compare_with_clusters(labels)
        squared_norms = mean_products.diagonal()
        distances: np.ndarray = squared_norms[:, None] + squared_norms - 2 * mean_products
        return distances

    def _compare_with_clusters(self, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return three arrays, all of which leave out the pairs of neighbouring steps.

        They are each step's dot product with each cluster's sum, the weight of that sum, and the
        dot product of each pair of cluster means.
        """
        membership = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        cells = np.arange(len(labels))[:, None] * membership.shape[1] + labels[self._neighbours]

        def sum_neighbours(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(cells.ravel(), values.ravel(), membership.size)
            return sums.reshape(membership.shape)

        products = self._features @ (self._features.T @ membership)
        products = products - sum_neighbours(self._neighbour_products)
        weights = (self._weights @ membership - sum_neighbours(self._neighbour_weights)).clip(0)
        pair_weights = membership.T @ (weights * self._weights[:, None])
        return products, weights, membership.T @ products / (pair_weights + 1)


def find_segments(emissions_q16: np.ndarray, penalties_q16: np.ndarray) -> list[tuple[int, int]]:
    """Return the (first, end) frames of each run of one state on the Viterbi path.

    The arguments are int32: (frames, states) scores, and the cost of a change before each frame.
    """
    frame_count, state_count = emissions_q16.shape
    backpointers = np.empty(frame_count, np.int32)
    paths = *np.zeros((2, state_count), np.int32), state_count
    run_forward = get_native_function(run_viterbi_forward)
    run_forward(*paths, penalties_q16, emissions_q16, backpointers, frame_count)
    boundaries = [frame_count]
    while boundaries[-1]:
        boundaries.append(int(backpointers[boundaries[-1] - 1]))
    return list(pairwise(reversed(boundaries)))
