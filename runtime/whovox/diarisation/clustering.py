"""Agglomerative clustering of a recording's speech frames by speaker.

Linkage is quadratic, so a long recording is clustered in two stages: the steps of each chunk, and
then the clusters of all chunks.
"""

import math
from collections.abc import Callable

import numpy as np

from whovox.base import BackendName, Base
from whovox.diarisation.comparison import compare_groups, group_indices
from whovox.diarisation.resegmentation import Resegmenter
from whovox.diarisation.steps import Steps, normalise_rows, sum_windows, whiten_vectors
from whovox.speech_frames import SpeechFrames

MAX_CHUNK_STEPS = 2000  # about 6 minutes of speech
MIN_STEPS = 12  # Fewer are one cluster.
WINDOW_STEPS, WINDOW_HOP_STEPS = 10, 4
INITIAL_CLUSTERS_PER_ROOT_STEP = 0.5  # 6 clusters for 30 s of speech, and 22 for a full chunk
RESEGMENTATION_COUNT = 2  # after each merge
# Two clusters merge if their similarity reaches a threshold that rises with their Ward cost. The
# similarity alone would merge speakers who share a room, and split one whose speech is noisy.
MERGE_BITS = 5.0  # at the reference cost
MERGE_BITS_PER_COST_DOUBLING = 6.0
REFERENCE_COST_SCALE, REFERENCE_COST_EXPONENT = 10.0, 0.75  # of the number of dimensions
MIN_COST_RATIO = 0.85  # Two short clusters have a low cost whoever speaks in them.
MAX_COST_STEPS = 60  # Beyond this, more speech would make the variations of one voice significant.
LINK_BITS = 6.0  # The similarity from which clusters of different chunks merge.
# A codebook's steps depend more on the words, so a change of speaker needs more evidence.
SWITCH_PENALTIES: dict[BackendName, float] = {"encoder": 12.0, "vq": 20.0}
# A change is likelier at a pause. The penalty's factor is interpolated from the pause's duration.
PAUSE_SECONDS, PAUSE_PENALTY_FACTORS = (0.2, 0.5, 1.5), (1.2, 0.7, 0.4)


def cluster_frames(
    base: Base,
    frames: SpeechFrames,
    speaker_count: int | None = None,
    *,
    uses_linkage: bool = True,
    on_progress: Callable[[float], object] = lambda _fraction: None,
) -> np.ndarray:
    """Return each frame's cluster, numbered from 0 in order of first appearance.

    There are `speaker_count` clusters if it is given and the speech is long enough for so many.
    Without `uses_linkage`, each window starts as a cluster, which suits only a short recording and
    needs no SciPy.
    """
    steps = Steps.from_frames(base, frames)
    if not len(steps):
        return np.empty(0, np.intp)
    chunks = steps.split_evenly(math.ceil(len(steps) / MAX_CHUNK_STEPS))
    min_count = math.ceil((speaker_count or 1) / len(chunks))
    chunk_labels, cluster_count = [], 0
    for chunk in chunks:
        counts = range(min_count, (speaker_count or len(steps)) + 1)
        labels = _cluster_chunk(chunk, counts, uses_linkage=uses_linkage)
        chunk_labels.append(np.repeat(cluster_count + labels, chunk.frame_counts))
        cluster_count += labels.max() + 1
        on_progress(len(chunk_labels) / len(chunks))
    labels = np.concatenate(chunk_labels)
    if len(chunks) > 1:
        groups = group_indices(labels)
        labels = link_groups(base, frames, groups, LINK_BITS, speaker_count)[labels]
    _, first_indices, labels = np.unique(labels, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[labels]


def link_groups(
    base: Base,
    frames: SpeechFrames,
    groups: list[np.ndarray],
    threshold: float,
    speaker_count: int | None = None,
) -> np.ndarray:
    """Return a label from 0 for each of two or more `groups` of frames, by average linkage."""
    similarities = compare_groups(base, frames, groups)
    if speaker_count is None and similarities.min() >= threshold:
        return np.zeros(len(groups), np.intp)  # Importing SciPy takes longer than an enrolment.
    from scipy.cluster.hierarchy import cut_tree, fcluster, linkage
    from scipy.spatial.distance import squareform

    max_similarity = max(float(similarities.max()), threshold)
    tree = linkage(squareform(max_similarity - similarities, checks=False), "average")
    labels: np.ndarray = fcluster(tree, max_similarity - threshold, "distance") - 1
    if speaker_count is None:
        return labels
    if labels.max() < speaker_count:
        return np.ravel(cut_tree(tree, min(speaker_count, len(groups))))
    # Cutting the tree higher would merge real speakers before it absorbs the short outliers.
    longest_labels = np.argsort(-np.bincount(labels, list(map(len, groups))))[:speaker_count]
    membership = labels[:, None] == longest_labels
    nearest_indices = (similarities @ (membership / membership.sum(axis=0))).argmax(axis=1)
    is_kept, kept_indices = membership.any(axis=1), membership.argmax(axis=1)
    return np.asarray(np.where(is_kept, kept_indices, nearest_indices))


def cluster_steps(
    steps: Steps,
    vectors: np.ndarray,
    counts: range,
    compare_clusters: Callable[[np.ndarray], np.ndarray],
    *,
    uses_linkage: bool = True,
) -> np.ndarray:
    """Return each step's cluster, given its vector. The number of clusters ends in `counts`.

    It starts with too many, then resegments and merges in turn. `compare_clusters` takes labels,
    and returns the similarity of each pair in bits. Of the pairs that are similar enough, the one
    with the lowest Ward cost merges. While there are too many clusters, any pair may.
    """
    features, min_count = whiten_vectors(vectors, weights := steps.weights), counts.start
    factors = np.interp(steps.gap_seconds, PAUSE_SECONDS, PAUSE_PENALTY_FACTORS)
    resegmenter = Resegmenter(features, weights, SWITCH_PENALTIES[steps.base.backend] * factors)
    reference_cost = REFERENCE_COST_SCALE * features.shape[1] ** REFERENCE_COST_EXPONENT
    if uses_linkage:
        labels = _link_steps(features, min_count)
    else:
        labels = np.arange(len(steps)) * math.ceil(len(steps) / WINDOW_STEPS) // len(steps)
    while True:
        for _ in range(RESEGMENTATION_COUNT):
            if (new_labels := resegmenter.reassign_steps(labels)).max() + 1 >= min_count:
                labels = new_labels
        if (cluster_count := labels.max() + 1) <= min_count:
            return labels
        inverse_weights = 1 / np.bincount(labels, weights)
        pair_weights = 1 / np.add.outer(inverse_weights, inverse_weights)
        distances = resegmenter.compute_squared_distances(labels)
        ward_costs = distances * pair_weights
        cost_ratios = distances * np.minimum(pair_weights, MAX_COST_STEPS) / reference_cost
        doublings = np.log2(np.maximum(cost_ratios, MIN_COST_RATIO))
        thresholds = MERGE_BITS + MERGE_BITS_PER_COST_DOUBLING * doublings
        is_pair = ~np.tri(cluster_count, dtype=bool)
        can_merge = is_pair & (compare_clusters(labels) >= thresholds)
        if not can_merge.any():
            if cluster_count in counts:
                return labels
            can_merge = is_pair
        kept, removed = divmod(np.where(can_merge, ward_costs, np.inf).argmin(), cluster_count)
        labels = np.where(labels == removed, kept, labels - (labels > removed))


def link_windows(windows: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return a label from 0 for each row of `windows`, by Ward's linkage of their directions."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    windows = normalise_rows(windows)
    distances = np.sqrt((2 - 2 * windows @ windows.T).clip(0))  # A matrix product outruns `pdist`.
    tree = linkage(squareform(distances, checks=False), "ward")
    return fcluster(tree, cluster_count, "maxclust").astype(np.intp) - 1


def _cluster_chunk(steps: Steps, counts: range, *, uses_linkage: bool) -> np.ndarray:
    def compare_clusters(labels: np.ndarray) -> np.ndarray:
        groups = group_indices(np.repeat(labels, steps.frame_counts))
        return compare_groups(steps.base, steps.frames, groups)

    if len(steps) < MIN_STEPS or counts[-1] == 1:
        return np.zeros(len(steps), np.intp)
    vectors = steps.compute_vectors()
    return cluster_steps(steps, vectors, counts, compare_clusters, uses_linkage=uses_linkage)


def _link_steps(features: np.ndarray, min_count: int) -> np.ndarray:
    """Return more than `min_count` clusters of steps, if there are enough steps."""
    count = math.ceil(INITIAL_CLUSTERS_PER_ROOT_STEP * math.sqrt(len(features)))
    windows = sum_windows(features, WINDOW_STEPS)[WINDOW_HOP_STEPS // 2 :: WINDOW_HOP_STEPS]
    labels = link_windows(windows, max(count, min_count + min_count // 2))
    return labels.take(np.arange(len(features)) // WINDOW_HOP_STEPS, mode="clip")
