"""Plots the tables. Error bars and bands are 95% confidence intervals."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whovox.storage.output_kinds import write_plot
from whovox_trainer.plotting import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    RED,
    add_legend_below,
    create_figure,
)
from whovox_trainer.reproduce.feature_selection.future_work import (
    JOINT_SEARCH,
    SAME_GROUPS,
    SEARCHED_AGAIN,
)
from whovox_trainer.reproduce.feature_selection.protocol import TEST_ENROLMENT_COUNTS
from whovox_trainer.reproduce.output import Row, Tables

_ERROR_LABEL = "Error (%), 95% interval"
_K_LABEL = "Selected features, K"
_ENROLMENT_LABEL = "Enrolment utterances per speaker"


def write_figures(tables: Tables, output_directory: Path) -> list[Path]:
    """Write NAME.png for each plot NAME in `PLOTS`, and return the paths."""
    for name, (plot_tables, height) in PLOTS.items():
        with create_figure(9, height) as figure:
            plot_tables(figure, tables)
            write_plot(output_directory / f"{name}.png", figure, dpi=100)
    return [output_directory / f"{name}.png" for name in PLOTS]


def _plot_weighting_errors(figure: Figure, tables: Tables) -> None:
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, utterance_set in zip(panels, ("test", "validation"), strict=True):
        rows = _filter_rows(tables["table2"], part=utterance_set)
        names = [f"{row['enrolled']}U {row['system']}" for row in rows]
        error, error_bars = _get_error_bars(rows, "error")
        axes.errorbar(error, names, xerr=error_bars, fmt="o", label="this corpus")
        axes.plot(_get_column(rows, "published"), names, "D", color=GREY, label="published")
        axes.set(title=f"{utterance_set.capitalize()} utterances", xlabel=_ERROR_LABEL)
    panels[0].invert_yaxis()
    add_legend_below(figure, panels[0])


def _plot_weights(figure: Figure, tables: Tables) -> None:
    axes = _plot_feature_values(figure, tables["table3"], "weight")
    axes.set(ylabel="Average weight, 95% interval", ylim=(0, 260))


def _plot_ranks(figure: Figure, tables: Tables) -> None:
    axes = _plot_feature_values(figure, _filter_rows(tables["table4"], series="2U+3U"), "rank")
    axes.set(ylabel="Average rank, 95% interval", ylim=(39, 0))


def _plot_feature_values(figure: Figure, rows: list[Row], column: str) -> Axes:
    axes, names = figure.subplots(), [row["feature"] for row in rows]
    axes.errorbar(names, *_get_error_bars(rows, column), fmt="o", label="this corpus")
    axes.plot(names, _get_column(rows, "published"), "D", color=GREY, label="published")
    axes.tick_params("x", rotation=90)
    axes.margins(x=0.02)
    add_legend_below(figure, axes)
    return axes


def _plot_subset_errors(figure: Figure, tables: Tables) -> None:
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    for axes, enrolment_count in zip(panels, TEST_ENROLMENT_COUNTS, strict=True):
        for system, colour, line in (("unweighted", RED, ":"), ("weighted", BLUE, "--")):
            rows = _filter_rows(tables["table5"], system=system, enrolled=enrolment_count)
            _plot_error_curve(axes, rows, "k", system, colour)
            published_curve = _get_column(rows, "k"), _get_column(rows, "published")
            axes.plot(*published_curve, line, color=GREY, label=f"{system}, published")
        axes.set(
            title=f"{enrolment_count} enrolment utterances", xlabel=_K_LABEL, ylabel=_ERROR_LABEL
        )
        axes.label_outer()
    add_legend_below(figure, panels[0])


def _plot_error_by_subset_size(figure: Figure, tables: Tables) -> None:
    measured_axes, published_axes = _create_comparison_panels(figure, _K_LABEL)
    for enrolment_count, colour in zip(TEST_ENROLMENT_COUNTS, COLOURS, strict=False):
        rows = _filter_rows(tables["table5"], system="weighted", enrolled=enrolment_count)
        _plot_error_curve(
            measured_axes, rows, "k", f"{enrolment_count} enrolment utterances", colour
        )
        published_axes.plot(
            _get_column(rows, "k"), _get_column(rows, "published"), "o-", color=colour
        )
    measured_axes.set_ylim(bottom=0)
    add_legend_below(figure, measured_axes)


def _plot_error_by_enrolment(figure: Figure, tables: Tables) -> None:
    """Plot error against the number of enrolment utterances, with quadratic trends as published."""
    measured_axes, published_axes = _create_comparison_panels(figure, _ENROLMENT_LABEL)
    trend_x = np.linspace(min(TEST_ENROLMENT_COUNTS), max(TEST_ENROLMENT_COUNTS))
    for k, colour in ((38, BLUE), (10, RED)):
        rows = _filter_rows(tables["table5"], system="weighted", k=k)
        counts = _get_column(rows, "enrolled")
        error, error_bars = _get_error_bars(rows, "error")
        measured_axes.errorbar(
            counts, error, error_bars, fmt="o", color=colour, label=f"{k} features"
        )
        published_axes.plot(counts, _get_column(rows, "published"), "o", color=colour)
        for axes, column in ((measured_axes, "error"), (published_axes, "published")):
            trend = np.polynomial.Polynomial.fit(counts, _get_column(rows, column), 2)
            axes.plot(trend_x, trend(trend_x), color=colour)
    measured_axes.set(xticks=TEST_ENROLMENT_COUNTS, ylim=(0, None))
    add_legend_below(figure, measured_axes)


def _create_comparison_panels(figure: Figure, label: str) -> tuple[Axes, Axes]:
    measured_axes, published_axes = figure.subplots(1, 2, sharex=True, sharey=True)
    measured_axes.set(title="This corpus, weighted", xlabel=label, ylabel=_ERROR_LABEL)
    published_axes.set(title="Published, weighted", xlabel=label)
    return measured_axes, published_axes


def _plot_controls(figure: Figure, tables: Tables) -> None:
    rows = _filter_rows(tables["table5"] + tables["controls"], enrolled=max(TEST_ENROLMENT_COUNTS))
    panels = {
        "unweighted": ["random K", "first K", "Fisher ratio", "Fisher ratio of spreads"],
        "weighted": ["random search, weighted", "first K, liftered", "published ranking, weighted"],
    }
    for axes, (ga_system, control_systems) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        _plot_error_curve(
            axes, _filter_rows(rows, system=ga_system), "k", f"the GA's, {ga_system}", BLUE
        )
        for system, colour in zip(control_systems, COLOURS[1:], strict=False):
            _plot_error_curve(axes, _filter_rows(rows, system=system), "k", system, colour)
        title = f"{ga_system.capitalize()}, {max(TEST_ENROLMENT_COUNTS)} enrolment utterances"
        axes.set(title=title, xlabel=_K_LABEL, ylabel=_ERROR_LABEL)
        axes.label_outer()
        axes.legend()


def _plot_future_work(figure: Figure, tables: Tables) -> None:
    subset_sizes = sorted({row["k"] for row in tables["future"]}, reverse=True)
    systems = {
        "weighted": ("the paper's method", BLUE),
        SAME_GROUPS: ("with as few runs", GREEN),
        SEARCHED_AGAIN: ("weights searched again", ORANGE),
        JOINT_SEARCH: ("joint search", RED),
    }
    [panels] = figure.subplots(1, len(subset_sizes), sharey=True, squeeze=False)
    for axes, k in zip(panels, subset_sizes, strict=True):
        for index, (system, (label, colour)) in enumerate(systems.items()):
            rows = _filter_rows(tables["table5"] + tables["future"], system=system, k=k)
            offset_x = _get_column(rows, "enrolled") + 0.14 * (index - 1.5)
            axes.errorbar(
                offset_x, *_get_error_bars(rows, "error"), fmt="o", color=colour, label=label
            )
        axes.set(
            title=f"K = {k}",
            xlabel=_ENROLMENT_LABEL,
            ylabel=_ERROR_LABEL,
            xticks=TEST_ENROLMENT_COUNTS,
        )
        axes.label_outer()
    panels[0].set_ylim(bottom=0)
    add_legend_below(figure, panels[0])


def _plot_error_curve(axes: Axes, rows: list[Row], x_column: str, label: str, colour: str) -> None:
    x, error, low, high = (_get_column(rows, name) for name in (x_column, "error", "low", "high"))
    axes.plot(x, error, "o-", color=colour, label=label)
    axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)


def _filter_rows(rows: list[Row], **conditions: Any) -> list[Row]:
    return [row for row in rows if conditions.items() <= row.items()]


def _get_column(rows: list[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], float)


def _get_error_bars(rows: list[Row], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the column `name`, and its distances to the columns `low` and `high`."""
    values = _get_column(rows, name)
    return values, np.abs([_get_column(rows, "low"), _get_column(rows, "high")] - values)


# By file name: the function that draws the plot, and its height in inches.
PLOTS: dict[str, tuple[Callable[[Figure, Tables], None], float]] = {
    "table2": (_plot_weighting_errors, 4.2),
    "table3": (_plot_weights, 3.4),
    "table4": (_plot_ranks, 3.4),
    "table5": (_plot_subset_errors, 5.6),
    "figure1": (_plot_error_by_subset_size, 3.8),
    "figure2": (_plot_error_by_enrolment, 3.8),
    "controls": (_plot_controls, 4.2),
    "future": (_plot_future_work, 3.4),
}
