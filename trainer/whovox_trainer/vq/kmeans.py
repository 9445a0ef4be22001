"""Mini-batch k-means on 16-bit integers, which converges in about two passes."""

from typing import Any

import numpy as np

from whovox.kernels.parameters import CODEBOOK_SIZE
from whovox.native.jit import compile_function
from whovox_trainer.vq.search import (
    BLOCK_SIZE,
    allocate_search_tables,
    assign_codewords,
    pad_points,
)

BATCHES_PER_PASS = 32
# A centroid is extrapolated by this times the movement of its mean in the last quarter of a pass.
EXTRAPOLATION_FACTOR = 1.75


def fit_kmeans(points: np.ndarray, *, pass_count: float = 2.25) -> np.ndarray:
    """Return int16 (256, K) centroids for shuffled int16 `points` within +-255.

    The first 256 points are the initial centroids; fewer are repeated. As in Lloyd's algorithm, a
    mean is over the points that were last assigned to it. But the means are updated after every
    mini-batch, and the next one is assigned to extrapolated means. With the default `pass_count`,
    the distortion is within 1% of that after 15 Lloyd iterations.
    """
    if len(points) < CODEBOOK_SIZE:
        points = np.resize(points, (CODEBOOK_SIZE, points.shape[1]))
    padded_points = pad_points(points[: len(points) // BLOCK_SIZE * BLOCK_SIZE])
    point_pairs, point_count = padded_points.view(np.int32), len(padded_points)
    centroids = padded_points[:CODEBOOK_SIZE].copy()
    batch_size = max(point_count // (BATCHES_PER_PASS * BLOCK_SIZE) * BLOCK_SIZE, CODEBOOK_SIZE)
    assignments = np.full(point_count, -1, np.int16)
    _run_mini_batches(
        (padded_points, point_pairs, assignments, np.empty(batch_size, np.uint8)),
        (centroids, centroids.astype(np.float32), *allocate_search_tables(point_pairs)),
        (np.zeros(centroids.shape, np.int32), np.zeros(CODEBOOK_SIZE, np.int32)),
        round(pass_count * point_count),
    )
    return centroids[:, : points.shape[1]]


@compile_function
def _run_mini_batches(
    point_arrays: Any, centroid_arrays: Any, cluster_arrays: Any, total_count: int
) -> None:
    """Update the centroids until `total_count` points are processed. It cannot allocate arrays."""
    points, point_pairs, assignments, batch_codewords = point_arrays
    centroids, lagging_means, coefficients, biases = centroid_arrays
    sums, counts = cluster_arrays
    processed_count = 0
    while processed_count < total_count:
        start = processed_count % len(points)
        batch_size = min(len(batch_codewords), len(points) - start)
        batch_pairs = point_pairs[start : start + batch_size]
        assign_codewords(batch_pairs, centroids, coefficients, biases, batch_codewords)
        for index in range(batch_size):
            old_codeword, new_codeword = assignments[start + index], batch_codewords[index]
            point = points[start + index]
            if old_codeword != new_codeword:
                assignments[start + index] = new_codeword
                counts[new_codeword] += 1
                for k in range(len(point)):
                    sums[new_codeword, k] += point[k]
                if old_codeword >= 0:
                    counts[old_codeword] -= 1
                    for k in range(len(point)):
                        sums[old_codeword, k] -= point[k]
        processed_count += batch_size
        update_rate = np.float32(min(1, 4 * batch_size / min(processed_count, len(points))))
        extrapolation = np.float32(EXTRAPOLATION_FACTOR if processed_count < total_count else 0)
        for codeword in range(CODEBOOK_SIZE):
            if counts[codeword] > 0:
                inverse_count = np.float32(1 / counts[codeword])
                for k in range(points.shape[1]):
                    mean = np.float32(sums[codeword, k]) * inverse_count
                    lagging_means[codeword, k] += (mean - lagging_means[codeword, k]) * update_rate
                    extrapolated_mean = mean + extrapolation * (mean - lagging_means[codeword, k])
                    coordinate = np.int32(np.rint(extrapolated_mean))
                    centroids[codeword, k] = max(-255, min(coordinate, 255))
