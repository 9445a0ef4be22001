"""Compares sketching and fitting with pycle and with scikit-learn's EM.

    python benchmarks/sketching.py [pycle] [precision] [scale] [--pycle DIR]

pycle comes from the `bench` dependency group, or from the directory DIR that contains its package.
Everything runs sequentially on one thread. The status is 1 if a result exceeds its limit.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from trials import print_table

from whovox_trainer.mixture import Mixture, fit
from whovox_trainer.mixture.gmm import generate_random_mixture
from whovox_trainer.sketch import Design, Sketch, sketch_files
from whovox_trainer.workers import Workers

FEATURE_COUNT, FREQUENCY_COUNT = 10, 1000
POINT_COUNT, LARGE_POINT_COUNT = 300_000, 10_000_000
PYCLE_RUN_COUNT, PRECISION_RUN_COUNT = 3, 30
MIN_SPEED_UP = 20  # over pycle
MAX_KL_RATIO, MAX_TIME_RATIO, MAX_MEMORY_RATIO = 2, 1 / 2, 1 / 10  # to EM


def generate_problem(component_count, seed, point_count=POINT_COUNT):
    """Return a random mixture, and points that are sampled from it."""
    rng = np.random.default_rng([component_count, seed])
    true_mixture = generate_random_mixture(component_count, FEATURE_COUNT, rng)
    return true_mixture, true_mixture.sample(point_count, rng)[0]


def time_call(function, *arguments):
    """Return the result of the call, and an array of its CPU and wall-clock seconds."""
    start = np.array([time.process_time(), time.perf_counter()])
    return function(*arguments), [time.process_time(), time.perf_counter()] - start


def compute_sketch(points, seed):
    return Sketch.create_for_points(points, FREQUENCY_COUNT, seed=seed).add_points(points)


def compare_with_pycle():
    """Time each library's own scale estimation, sketching and fitting."""
    from pycle import compressive_learning, sketching

    def draw_pycle_frequencies(points):
        variance = sketching.estimate_Sigma(points, 500, n0=5000)
        omega = sketching.drawFrequencies("AR", FEATURE_COUNT, FREQUENCY_COUNT, variance)
        return sketching.SimpleFeatureMap("ComplexExponential", omega)

    def fit_clomp_dgmm(values, feature_map, bounds):
        solver = compressive_learning.CLOMP_dGMM(feature_map, 5, bounds, values)
        solver.fit_once()
        return solver.get_GMM()

    def fit_clompr(values, feature_map, bounds):
        return compressive_learning.CLOMPR("gmm", values, feature_map, 5, bounds)

    durations, divergences = defaultdict(list), defaultdict(list)

    def record_call(label, function, *arguments):
        result, seconds = time_call(function, *arguments)
        durations[label].append(seconds)
        return result

    fit(compute_sketch(generate_problem(5, 0, 1000)[1], 0), 5)  # It loads the compiled code.
    for seed in range(PYCLE_RUN_COUNT):
        true_mixture, points = generate_problem(5, seed)
        np.random.seed(seed)
        empty_sketch = record_call("scale", Sketch.create_for_points, points, FREQUENCY_COUNT)
        sketch = record_call("sketch", empty_sketch.add_points, points)
        mixtures = {"fit": record_call("fit", fit, sketch, 5)}
        feature_map = record_call("estimate_Sigma", draw_pycle_frequencies, points)
        values = record_call("computeSketch", sketching.computeSketch, points, feature_map)
        bounds = np.array([points.min(axis=0), points.max(axis=0)])
        for label, solve in (("CLOMP_dGMM", fit_clomp_dgmm), ("CLOMPR", fit_clompr)):
            weights, means, covariances = record_call(label, solve, values, feature_map, bounds)
            mixtures[label] = Mixture(weights / weights.sum(), means, covariances.diagonal(0, 1, 2))
        for label, mixture in mixtures.items():
            divergences[label].append(true_mixture.estimate_kl_divergence(mixture))

    rows, is_fast_enough = [], True
    median_kl = {label: np.median(values) for label, values in divergences.items()}
    for step, peer in (
        ("scale", "estimate_Sigma"),
        ("sketch", "computeSketch"),
        ("fit", "CLOMP_dGMM"),
        ("fit", "CLOMPR"),
    ):
        medians = [np.median(durations[label], axis=0) for label in (step, peer)]
        speed_ups = medians[1] / medians[0]
        time_cells = ("{:.3f} ({:.3f})".format(*seconds) for seconds in medians)
        kl_cell = f"{median_kl['fit']:.2e} / {median_kl[peer]:.2e}" if peer in median_kl else ""
        rows.append([step, peer, *time_cells, "{:.0f} ({:.0f})".format(*speed_ups), kl_cell])
        is_fast_enough &= step == "scale" or speed_ups[0] >= MIN_SPEED_UP
    time_headings = "whovox CPU (wall) s", "pycle CPU (wall) s"
    print_table(["Step", "pycle function", *time_headings, "Speed-up", "KL, whovox / pycle"], rows)
    return is_fast_enough and median_kl["fit"] == min(median_kl.values())


def compare_precision():
    """Compare the KL divergence of each method's fit from the true mixture."""
    from whovox_trainer.mixture.em import fit_em

    rows, kl_ratios = [], {}
    for component_count in (5, 20):
        divergences = defaultdict(list)
        for seed in range(PRECISION_RUN_COUNT):
            true_mixture, points = generate_problem(component_count, seed)
            sketch = compute_sketch(points, seed)
            mixtures = {
                "OMPRC": fit(sketch, component_count, method="omprc", seed=seed, reweight=False),
                "OMPRC, reweighted": fit(sketch, component_count, method="omprc", seed=seed),
                "EM": fit_em(points, component_count, seed=seed),
            }
            for label, mixture in mixtures.items():
                divergences[label].append(true_mixture.estimate_kl_divergence(mixture))
        for label, values in divergences.items():
            ratio = np.median(values) / np.median(divergences["EM"])
            kl_ratios[component_count, label] = ratio
            cells = (f"{value:.2e}" for value in np.percentile(values, [50, 0, 100]))
            rows.append([component_count, label, *cells, f"{ratio:.2f}"])
    print_table(["K", "Method", "Median KL", "Minimum", "Maximum", "Median relative to EM's"], rows)
    return kl_ratios[5, "OMPRC"] <= MAX_KL_RATIO


def fit_from_file(method, path):
    """Return the mixture, the seconds from file to fit, and this process's peak memory in MB."""

    def sketch_and_fit():
        with Workers(1) as workers:
            return fit(sketch_files([path], Design(size=FREQUENCY_COUNT), workers=workers), 20)

    if method == "EM":
        from whovox_trainer.mixture.em import fit_em
    with threadpool_limits(1):
        function = (lambda: fit_em(np.load(path), 20)) if method == "EM" else sketch_and_fit
        mixture, seconds = time_call(function)
    units_per_mb = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return mixture, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_mb


def save_large_problem(path):
    true_mixture, points = generate_problem(20, 0, LARGE_POINT_COUNT)
    np.save(path, points)
    return true_mixture


def compare_at_scale():
    """Compare time and peak memory. The memory is the whole process's, including Python's."""
    # A child's peak memory starts at its parent's, so each child is forked from a small server.
    context = multiprocessing.get_context("forkserver")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        path = Path(directory, "points.npy")
        true_mixture = pool.submit(save_large_problem, path).result()
        methods = ("sketch and fit", "EM")
        results = {method: pool.submit(fit_from_file, method, path).result() for method in methods}
    rows = []
    for method, (mixture, seconds, peak_mb) in results.items():
        kl_cell = f"{true_mixture.estimate_kl_divergence(mixture):.2e}"
        rows.append([method, "{:.1f} ({:.1f})".format(*seconds), round(peak_mb), kl_cell])
    print_table([f"{LARGE_POINT_COUNT:,} points, K = 20", "CPU (wall) s", "Peak MB", "KL"], rows)
    (_, sketch_seconds, sketch_mb), (_, em_seconds, em_mb) = results.values()
    is_fast_enough = sketch_seconds[0] <= MAX_TIME_RATIO * em_seconds[0]
    return is_fast_enough and sketch_mb <= MAX_MEMORY_RATIO * em_mb


if __name__ == "__main__":
    parts = {"pycle": compare_with_pycle, "precision": compare_precision, "scale": compare_at_scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="the parts to run; by default all")
    parser.add_argument("--pycle", type=Path, metavar="DIR", help="the directory that has pycle")
    arguments = parser.parse_args()
    if arguments.pycle:
        sys.path.insert(0, str(arguments.pycle))
    with threadpool_limits(1):
        failed_parts = [name for name in arguments.parts or parts if not parts[name]()]
    sys.exit(f"outside the limits: {', '.join(failed_parts)}" if failed_parts else 0)
