"""Times the evaluation of one GA candidate against the k-means of scikit-learn and faiss.

    python benchmarks/candidate.py [CORPUS]    # with the `dev` and `bench` dependency groups

A candidate weights 38 features, fits 256 centroids to 35,000 frames, quantises those and 70,000
more, and scores the clips. whovox is timed on all of that. The peers are timed only on the fit (15
Lloyd iterations from the same 256 frames) and the quantisation. All are interleaved on one thread,
and compared by CPU time. The status is 1 unless whovox is 5 times as fast as the faster peer, with
a distortion within 1% of the better peer's.
"""

import argparse
import sys
import time
from pathlib import Path

import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from threadpoolctl import threadpool_limits
from trials import SPEECH_DIRECTORY

from whovox_trainer.cache import Cache, get_default_cache_directory
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.feature_selection.fitness import SpeakerGroup, apply_weights
from whovox_trainer.paper_method.protocol import ENROLMENT, VALIDATION
from whovox_trainer.reproduce.feature_selection.protocol import Protocol
from whovox_trainer.reproduce.feature_selection.utterances import (
    normalise_utterances,
    read_utterances,
)
from whovox_trainer.vq.kmeans import fit_kmeans
from whovox_trainer.workers import Workers, ignore_progress

DEFAULT_CORPUS = SPEECH_DIRECTORY / "train/librispeech"
ENROLMENT_FRAME_COUNT, VALIDATION_FRAME_COUNT = 35_000, 70_000
CENTROID_COUNT, ITERATION_COUNT = 256, 15
MIN_SPEED_UP, MAX_DISTORTION_RATIO = 5, 1.01


def load_group(corpus: Path) -> SpeakerGroup:
    """Return the MFCC features of 20 speakers, standardised as in training."""
    protocol, cache = Protocol(), Cache(get_default_cache_directory())
    with Workers() as workers:
        utterances = read_utterances(read_corpus(corpus), protocol, workers, cache, ignore_progress)
    speakers = normalise_utterances(utterances).utterances[: protocol.group_size]
    enrolment_length = ENROLMENT_FRAME_COUNT // len(speakers)
    clip_length = VALIDATION_FRAME_COUNT // (10 * len(speakers))
    group = SpeakerGroup.from_speakers(
        [np.concatenate(speaker[ENROLMENT])[:enrolment_length] for speaker in speakers],
        [list(speaker[VALIDATION][:, :clip_length]) for speaker in speakers],
        protocol.create_rng("benchmark"),
    )
    assert len(group.enrolment_frames) == ENROLMENT_FRAME_COUNT
    assert len(group.validation_frames) == VALIDATION_FRAME_COUNT
    return group


def run_scikit_learn(points: np.ndarray, validation_points: np.ndarray) -> np.ndarray:
    initial_centroids = points[:CENTROID_COUNT]
    kmeans = KMeans(
        CENTROID_COUNT, init=initial_centroids, n_init=1, max_iter=ITERATION_COUNT, tol=0
    )
    kmeans.fit(points).predict(validation_points)  # `fit` also quantises `points`.
    return kmeans.cluster_centers_


def run_faiss(points: np.ndarray, validation_points: np.ndarray) -> np.ndarray:
    kmeans = faiss.Kmeans(points.shape[1], CENTROID_COUNT, niter=ITERATION_COUNT)
    kmeans.train(points, init_centroids=points[:CENTROID_COUNT])
    kmeans.assign(points)
    kmeans.assign(validation_points)
    return kmeans.centroids


PEERS = {"scikit-learn": run_scikit_learn, "faiss": run_faiss}


def compute_distortion(points: np.ndarray, centroids: np.ndarray) -> float:
    _, distances = pairwise_distances_argmin_min(points.astype(float), centroids.astype(float))
    return float(np.square(distances).mean())


def measure_candidate(group: SpeakerGroup, weights: np.ndarray) -> dict[str, tuple[float, float]]:
    """Return each library's CPU seconds, and its distortion on the unrounded weighted frames."""
    points, validation_points = (
        (frames * (weights / weights.max())).astype(np.float32)
        for frames in (group.enrolment_frames, group.validation_frames)
    )
    start = time.process_time()
    group.compute_fitness(weights)
    seconds = time.process_time() - start
    centroids = fit_kmeans(apply_weights(group.enrolment_frames, weights, np.arange(len(weights))))
    results = {"whovox": (seconds, compute_distortion(points, centroids))}
    for name, run_peer in PEERS.items():
        start = time.process_time()
        centroids = run_peer(points, validation_points)
        results[name] = time.process_time() - start, compute_distortion(points, centroids)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description="Time one GA candidate against other libraries.")
    parser.add_argument(
        "corpus", type=Path, nargs="?", default=DEFAULT_CORPUS, help="a corpus, as for `reproduce`"
    )
    parser.add_argument("--rounds", type=int, default=15, help="the number of random candidates")
    arguments = parser.parse_args()
    group = load_group(arguments.corpus)
    candidates = np.random.default_rng(0).integers(1, 256, (1 + arguments.rounds, 38), np.uint8)
    with threadpool_limits(1):
        _warm_up, *rounds = (measure_candidate(group, weights) for weights in candidates)

    seconds = {name: np.array([results[name][0] for results in rounds]) for name in rounds[0]}
    distortions = {name: np.array([results[name][1] for results in rounds]) for name in rounds[0]}
    print(f"{'':14}{'median ms':>10}{'min':>8}{'max':>8}{'distortion':>12}")
    for name, durations in seconds.items():
        median_ms, min_ms, max_ms = 1000 * np.quantile(durations, [0.5, 0, 1])
        print(
            f"{name:14}{median_ms:10.1f}{min_ms:8.1f}{max_ms:8.1f}{distortions[name].mean():12.1f}"
        )
    faster_peer = min(PEERS, key=lambda name: np.median(seconds[name]))
    speed_up = np.median(seconds[faster_peer] / seconds["whovox"])
    ratios = distortions["whovox"] / np.min([distortions[name] for name in PEERS], axis=0)
    print(f"whovox is {speed_up:.1f} times as fast as {faster_peer} (required: {MIN_SPEED_UP})")
    print(
        f"its distortion is {ratios.mean() - 1:+.2%} from the better peer's, and at worst "
        f"{ratios.max() - 1:+.2%} (limit: {MAX_DISTORTION_RATIO - 1:+.0%})"
    )
    return int(speed_up < MIN_SPEED_UP or ratios.max() > MAX_DISTORTION_RATIO)


if __name__ == "__main__":
    sys.exit(main())
