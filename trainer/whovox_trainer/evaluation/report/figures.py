"""The report's figures, as SVG.

A name from the user is never drawn, because the plot's font may lack its script. The page shows
such names as HTML text, from `Figure.legend`.
"""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Concatenate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.special import ndtri

from whovox_trainer import plotting
from whovox_trainer.evaluation.metrics import Detection, Rate
from whovox_trainer.plotting import COLOURS, GREY

type ErrorCurves = Mapping[str, Mapping[float, Rate]]  # By curve name, and then by seconds.
type _Draw[**P] = Callable[Concatenate[Axes, P], None]

_DET_TICK_PERCENTS = np.array([0.1, 0.3, 1, 2, 5, 10, 20, 40, 60, 80])
_DET_POINT_COUNT = 400  # A curve is decimated to about this many points, to keep the SVG small.
_HISTOGRAM_BIN_COUNT = 50
_BAND_CAPTION = "Shaded bands are 95% confidence intervals."


@dataclass(frozen=True)
class Figure:
    """A rendered plot and its text."""

    title: str
    caption: str
    svg: bytes
    is_wide: bool
    legend: dict[str, str] = field(default_factory=dict)  # The colour, by curve name.


def _render_as_figure[**P](
    title: str, caption: str, *, is_wide: bool = False
) -> Callable[[_Draw[P]], Callable[P, Figure]]:
    """Return a decorator that makes a function that draws on axes return a Figure instead."""

    def decorate(draw: _Draw[P]) -> Callable[P, Figure]:
        @wraps(draw)
        def render_figure(*args: P.args, **kwargs: P.kwargs) -> Figure:
            with plotting.create_figure(10.8 if is_wide else 5.2, 3.9) as figure:
                draw(figure.add_subplot(), *args, **kwargs)
                svg = io.BytesIO()
                figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            return Figure(title, caption, svg.getvalue(), is_wide)

        return render_figure

    return decorate


def add_legend(figure: Figure, curve_names: Iterable[str]) -> Figure:
    """Return `figure` with `curve_names` as text below the plot, in the curves' colours."""
    return replace(figure, legend=dict(zip(curve_names, COLOURS, strict=False)))


def draw_det_curves(axes: Axes, detections: Mapping[str, Detection]) -> None:
    """Draw the DET curves of up to six named `detections`, on normal deviate scales."""
    ticks = ndtri(_DET_TICK_PERCENTS / 100)
    limits = ticks[0] - 0.1, ticks[-1] + 0.1
    axes.plot(limits, limits, color=GREY, linewidth=0.6, linestyle=":")
    for colour, (label, detection) in zip(COLOURS, detections.items(), strict=False):
        # A rate of 0 is -inf on this scale, so it is clipped to the edge.
        x = ndtri(detection.false_accept_rates).clip(*limits)
        y = ndtri(detection.miss_rates).clip(*limits)
        _, indices = np.unique(np.rint((y - x) * _DET_POINT_COUNT / 8), return_index=True)
        axes.plot(x[indices], y[indices], color=colour, label=label, clip_on=False)
        eer = ndtri(detection.eer.value).clip(*limits)
        axes.plot(eer, eer, "o", color=colour, markersize=6, clip_on=False)
    tick_labels = [f"{percent:g}" for percent in _DET_TICK_PERCENTS]
    axes.set_xticks(ticks, tick_labels)
    axes.set_yticks(ticks, tick_labels)
    axes.set(xlim=limits, ylim=limits, xlabel="False acceptance rate (%)", ylabel="Miss rate (%)")


def plot_det_curves(detections: Mapping[str, Detection]) -> Figure:
    """Return the DET curves of `detections`, whose names may come from the user."""
    caption = (
        "The detection error trade-off (DET): rejected target trials (misses) against accepted "
        "impostor trials, at every threshold. Lower left is better, and a dot marks the EER. Rates "
        "outside the axes, such as 0, are drawn on the edge."
    )
    figure = _render_as_figure("DET curve", caption)(draw_det_curves)(detections)
    return add_legend(figure, detections)


@_render_as_figure(
    "Score distributions",
    "Each histogram sums to 100%. Less overlap between target and impostor trials is better. "
    "Trials without speech have no score.",
)
def plot_score_histograms(
    axes: Axes,
    detections: Mapping[str, Detection],
    thresholds: Mapping[str, float],
    unit: str = "bits",
) -> None:
    """Plot the target scores of each of `detections`, the pooled impostors and `thresholds`."""
    scores = np.concatenate([detection.thresholds for detection in detections.values()])
    impostor_counts = [detection.impostor_counts for detection in detections.values()]
    histograms = {
        f"targets, {name}": (detection.thresholds, detection.target_counts)
        for name, detection in detections.items()
    } | {"impostors": (scores, np.concatenate(impostor_counts))}
    edges = np.histogram_bin_edges(scores[np.isfinite(scores)], _HISTOGRAM_BIN_COUNT)
    colours = [*COLOURS[: len(detections)], GREY]
    for colour, (label, (values, counts)) in zip(colours, histograms.items(), strict=True):
        percents = 100 * np.histogram(values, edges, weights=counts)[0] / counts.sum()
        axes.stairs(percents, edges, fill=True, color=colour, alpha=0.5, label=label)
    for style, (label, threshold) in zip(("--", ":"), thresholds.items(), strict=False):
        axes.axvline(threshold, color="black", linewidth=1, linestyle=style, label=label)
    axes.set(xlabel=f"Score ({unit})", ylabel="Trials (%)")
    axes.get_figure(root=True).legend(loc="outside upper center", ncols=2)  # type: ignore[union-attr]


@_render_as_figure(
    "Error by clip duration",
    "Each speaker's test audio is concatenated and cut into clips of each duration. A curve has "
    f"the same speakers at every point. {_BAND_CAPTION}",
)
def plot_error_by_clip_duration(axes: Axes, curves: ErrorCurves, candidate_count: int) -> None:
    """Plot identification error among `candidate_count` speakers against clip duration."""
    _draw_error_curves(axes, curves, candidate_count)
    axes.set_xlabel("Test clip duration (s)")


@_render_as_figure(
    "Error by enrolment duration",
    "The same test clips are scored against the first eighth, quarter and half of each enrolment, "
    f"and against all of it. {_BAND_CAPTION}",
)
def plot_error_by_enrolment_duration(axes: Axes, curves: ErrorCurves, candidate_count: int) -> None:
    """Plot identification error among `candidate_count` speakers against enrolment duration."""
    _draw_error_curves(axes, curves, candidate_count)
    axes.set_xlabel("Median enrolment duration (s)")


def _draw_error_curves(axes: Axes, curves: ErrorCurves, candidate_count: int) -> None:
    for colour, curve in zip(COLOURS, curves.values(), strict=False):
        percents = [(100 * rate.value, 100 * rate.low, 100 * rate.high) for rate in curve.values()]
        values, lows, highs = np.reshape(percents, (-1, 3)).T
        axes.fill_between(list(curve), lows, highs, color=colour, alpha=0.15, linewidth=0)
        axes.plot(list(curve), values, "o-", color=colour, clip_on=False)
    durations = max((list(curve) for curve in curves.values()), key=len)
    axes.set_xscale("log")
    axes.set_xticks(durations, [f"{seconds:g}" for seconds in durations])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(ylim=(0, None), ylabel=f"Identification error among {candidate_count} speakers (%)")


@_render_as_figure(
    "GA fitness by generation",
    "The genetic algorithm (GA) searches for feature weights. Each colour is one run, on its own "
    "speakers: the best individual is solid, and the population mean is dotted.",
    is_wide=True,
)
def plot_ga_fitness(axes: Axes, fitness_by_run: Sequence[np.ndarray]) -> None:
    """Plot the best and the mean of each run's (generations, individuals) fitness."""
    for run_index, fitness in enumerate(fitness_by_run):
        generations, colour = np.arange(len(fitness)) + 1, COLOURS[run_index % len(COLOURS)]
        axes.plot(generations, fitness.max(axis=1), ".-", color=colour)
        axes.plot(generations, fitness.mean(axis=1), ":", color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Generation", ylabel="Fitness")


@_render_as_figure(
    "Feature ranking",
    "Features are ordered by their mean rank over the GA's runs, best first. The base uses the "
    "blue features.",
    is_wide=True,
)
def plot_feature_ranking(
    axes: Axes, ranked_weights: Mapping[str, float], selected_count: int
) -> None:
    """Plot `ranked_weights` as bars, and highlight the first `selected_count`."""
    ranks = range(len(ranked_weights))
    colours = [plotting.BLUE if rank < selected_count else GREY for rank in ranks]
    axes.bar(ranks, list(ranked_weights.values()), color=colours)
    axes.set_xticks(ranks, list(ranked_weights), rotation=90)
    axes.grid(visible=False, axis="x")
    axes.set(ylabel="Mean weight (0 to 255)", xlim=(-1, len(ranks)))
