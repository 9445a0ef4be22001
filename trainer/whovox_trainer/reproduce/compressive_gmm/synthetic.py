"""Figures 2 to 5: Kullback-Leibler (KL) divergence and cost of fits to known random mixtures."""

import logging
import time
import tracemalloc
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from whovox_trainer.mixture import Mixture, fit
from whovox_trainer.mixture.em import fit_em
from whovox_trainer.mixture.fitting import LOGGER_NAME
from whovox_trainer.mixture.gmm import generate_random_mixture
from whovox_trainer.reproduce.compressive_gmm.protocol import (
    FEATURE_COUNT,
    FIGURE2_COMPONENT_COUNT,
    FIGURE2_FEATURE_COUNTS,
    FIGURE3_COMPONENT_COUNT,
    FIGURE5_FEATURE_COUNT,
    FREQUENCY_COUNT,
    Protocol,
)
from whovox_trainer.reproduce.output import Row
from whovox_trainer.sketch import Sketch
from whovox_trainer.sketch.frequencies import DISTRIBUTIONS, Distribution
from whovox_trainer.workers import Progress, Workers

type _Divergences = dict[tuple[Any, ...], float]  # By the values of a row's key columns.
type _Job = tuple[int, int]  # The value of n or K, and the index of the run.

_KL_COLUMNS = ("kl_median", "kl_lower_quartile", "kl_upper_quartile")
TABLE_COLUMNS = {
    "figure2": ("n", "frequencies", "ratio", *_KL_COLUMNS),
    "figure3": ("method", "N", "seconds", "megabytes"),
    "figure4": ("K", "method", "N", *_KL_COLUMNS),
    "figure5": ("K", "ratio", *_KL_COLUMNS),
}
_KL_SAMPLE_COUNT = 20_000  # Monte Carlo samples for each divergence.

_fit_as_published = partial(fit, method="omprc", reweight=False)


def compare_distributions(protocol: Protocol, workers: Workers, progress: Progress) -> list[Row]:
    """Return Figure 2: KL against m / (K n), for each frequency distribution and each n."""
    cases = FIGURE2_FEATURE_COUNTS
    return _collect_quartiles(2, _run_distributions_job, cases, protocol, workers, progress)


def measure_costs(protocol: Protocol, progress: Progress) -> list[Row]:
    """Return Figure 3: CPU time and peak memory against N. The process must be otherwise idle."""
    rng, component_count = protocol.create_rng(3), FIGURE3_COMPONENT_COUNT
    true_mixture = generate_random_mixture(component_count, FEATURE_COUNT, rng)
    point_counts, rows = protocol.figure3_point_counts, []

    def compute_sketch(points: np.ndarray) -> Sketch:
        return Sketch.create_for_points(points, FREQUENCY_COUNT).add_points(points)

    fit(compute_sketch(true_mixture.sample(1000, rng)[0]), component_count)  # JIT warm-up
    for completed, point_count in enumerate(point_counts):
        progress("Figure 3", completed, len(point_counts))
        points, _ = true_mixture.sample(point_count, rng)
        sketch, sketch_seconds = _measure_cpu_time(partial(compute_sketch, points))
        _, fit_seconds = _measure_cpu_time(partial(fit, sketch, component_count))
        _, em_seconds = _measure_cpu_time(partial(fit_em, points, component_count))
        sketch_peak = _measure_peak_megabytes(partial(compute_sketch, points))
        fit_peak = _measure_peak_megabytes(partial(fit, sketch, component_count))
        # EM reaches its peak by the second iteration, and needs all the points in memory too.
        em_peak = _measure_peak_megabytes(partial(fit_em, points, component_count, tolerance=1e9))
        costs = {
            "fit alone": (fit_seconds, fit_peak),
            "sketch and fit": (sketch_seconds + fit_seconds, max(sketch_peak, fit_peak)),
            "EM": (em_seconds, em_peak + points.nbytes / 1e6),
        }
        rows += [
            {"method": method, "N": point_count, "seconds": seconds, "megabytes": megabytes}
            for method, (seconds, megabytes) in costs.items()
        ]
    progress("Figure 3", len(point_counts), len(point_counts))
    return rows


def compare_methods(protocol: Protocol, workers: Workers, progress: Progress) -> list[Row]:
    """Return Figure 4: KL against N, for each method and each K."""
    cases = protocol.figure4_component_counts
    return _collect_quartiles(4, _run_methods_job, cases, protocol, workers, progress)


def compare_sketch_sizes(protocol: Protocol, workers: Workers, progress: Progress) -> list[Row]:
    """Return Figure 5, the phase transition: KL against m / (K n), for each K."""
    cases = protocol.figure5_component_counts
    return _collect_quartiles(5, _run_sketch_sizes_job, cases, protocol, workers, progress)


@contextmanager
def suppress_fit_warnings() -> Generator[None]:
    """Disable the warning that a sketch is too small, which these experiments cause on purpose."""
    logger = logging.getLogger(LOGGER_NAME)
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = False


def _collect_quartiles(
    figure_number: int,
    run_job: Callable[[Protocol, _Job], _Divergences],
    cases: Sequence[int],
    protocol: Protocol,
    workers: Workers,
    progress: Progress,
) -> list[Row]:
    """Run a job for each case and run, and return the quartiles of each divergence over runs."""
    jobs = [(case, run_index) for run_index in range(protocol.run_count) for case in cases]
    samples: dict[tuple[Any, ...], list[float]] = {}
    for completed, divergences in enumerate(workers.map(run_job, protocol, jobs), 1):
        for key, divergence in divergences.items():
            samples.setdefault(key, []).append(divergence)
        progress(f"Figure {figure_number}", completed, len(jobs))
    columns = TABLE_COLUMNS[f"figure{figure_number}"]
    return [
        dict(zip(columns, (*key, *np.percentile(values, [50, 25, 75]).tolist()), strict=True))
        for key, values in samples.items()
    ]


def _run_distributions_job(protocol: Protocol, job: _Job) -> _Divergences:
    feature_count, _ = job
    return {
        (feature_count, distribution, ratio): divergence
        for distribution in DISTRIBUTIONS
        for ratio, divergence in _sweep_sketch_size(
            protocol,
            FIGURE2_COMPONENT_COUNT,
            feature_count,
            protocol.create_rng(2, *job),
            distribution,
        )
    }


def _run_sketch_sizes_job(protocol: Protocol, job: _Job) -> _Divergences:
    (component_count, _), rng = job, protocol.create_rng(5, *job)
    sweep = _sweep_sketch_size(protocol, component_count, FIGURE5_FEATURE_COUNT, rng)
    return {(component_count, ratio): divergence for ratio, divergence in sweep}


def _sweep_sketch_size(
    protocol: Protocol,
    component_count: int,
    feature_count: int,
    rng: np.random.Generator,
    distribution: Distribution = "adapted",
) -> Iterator[tuple[float, float]]:
    """Yield each m / (K n) of `protocol`, and the KL divergence of a fit to one random mixture."""
    true_mixture = generate_random_mixture(component_count, feature_count, rng)
    points, _ = true_mixture.sample(protocol.point_count, rng)
    frequency_counts = {
        ratio: round(ratio * component_count * feature_count) for ratio in protocol.size_ratios
    }
    sketch = Sketch.create_for_points(
        points, max(frequency_counts.values()), distribution=distribution, seed=rng
    ).add_points(points)
    for ratio, frequency_count in frequency_counts.items():
        mixture = _fit_as_published(sketch.truncate(frequency_count), component_count, seed=rng)
        yield ratio, true_mixture.estimate_kl_divergence(mixture, _KL_SAMPLE_COUNT)


def _run_methods_job(protocol: Protocol, job: _Job) -> _Divergences:
    (component_count, run_index), rng = job, protocol.create_rng(4, *job)
    true_mixture = generate_random_mixture(component_count, FEATURE_COUNT, rng)
    divergences = {}
    for point_count in protocol.figure4_point_counts:
        points, _ = true_mixture.sample(point_count, rng)
        sketch = Sketch.create_for_points(points, FREQUENCY_COUNT, seed=rng).add_points(points)
        mixtures: dict[str, Mixture] = {
            "IHT": _fit_as_published(sketch, component_count, method="iht", seed=run_index),
            "OMPC": _fit_as_published(sketch, component_count, method="ompc", seed=run_index),
            "OMPRC": _fit_as_published(sketch, component_count, seed=run_index),
            "OMPRC, reweighted": fit(sketch, component_count, method="omprc", seed=run_index),
            "EM": fit_em(points, component_count, seed=run_index),
        }
        for method, mixture in mixtures.items():
            divergence = true_mixture.estimate_kl_divergence(mixture, _KL_SAMPLE_COUNT)
            divergences[component_count, method, point_count] = divergence
    return divergences


def _measure_cpu_time[R](function: Callable[[], R]) -> tuple[R, float]:
    """Return the result of `function`, and the CPU seconds that the process spent on it."""
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def _measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Return the peak allocation of `function`. Tracing is slow, so it is timed separately."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
