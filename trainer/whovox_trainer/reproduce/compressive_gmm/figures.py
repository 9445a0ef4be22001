"""Plots Figures 2 to 6."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from whovox.storage.output_kinds import write_plot
from whovox_trainer.evaluation import GmmUbmEvaluation
from whovox_trainer.evaluation.protocol import format_condition
from whovox_trainer.evaluation.report.figures import draw_det_curves
from whovox_trainer.plotting import add_legend_below, create_figure
from whovox_trainer.reproduce.compressive_gmm import protocol
from whovox_trainer.reproduce.output import Row, Tables

_KL_LABEL = "KL divergence (nats): median and quartiles"
_X_LABELS = {"ratio": "Frequencies, m / (K n)", "N": "Points, N"}
_MARKERS = "osD^x"  # Distinct and unfilled, because some methods give identical curves.


def write_figures(
    tables: Tables, evaluation: GmmUbmEvaluation | None, output_directory: Path
) -> list[Path]:
    """Write NAME.png for each table NAME, and return the paths. Figure 6 plots `evaluation`."""
    sketch_shape = f"n = {protocol.FEATURE_COUNT}, m = {protocol.FREQUENCY_COUNT:,}"
    paths = {name: output_directory / f"{name}.png" for name in tables}
    title = f"OMPRC, n = {{}}, K = {protocol.FIGURE2_COMPONENT_COUNT}"
    _write_panels(paths["figure2"], tables["figure2"], title, "n", "frequencies", "ratio")
    title = f"K = {{}}, {sketch_shape}"
    _write_panels(paths["figure4"], tables["figure4"], title, "K", "method", "N")
    with create_figure(9.6) as figure:
        for axes, column in zip(figure.subplots(1, 2), ("seconds", "megabytes"), strict=True):
            _plot_curves(axes, tables["figure3"], "method", "N", column)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))  # --quick spans few decades.
            axes.set_title(f"K = {protocol.FIGURE3_COMPONENT_COUNT}, {sketch_shape}")
            axes.set_ylabel("CPU seconds" if column == "seconds" else "Peak allocation (MB)")
        add_legend_below(figure, axes)
        write_plot(paths["figure3"], figure)
    with create_figure() as figure:
        _plot_curves(axes := figure.subplots(), tables["figure5"], "K", "ratio")
        axes.set(title=f"OMPRC, n = {protocol.FIGURE5_FEATURE_COUNT}", ylabel=_KL_LABEL)
        axes.legend(title="K")
        write_plot(paths["figure5"], figure)
    if evaluation:
        _write_det_panels(paths["figure6"], evaluation)
    return list(paths.values())


def _write_det_panels(path: Path, evaluation: GmmUbmEvaluation) -> None:
    """Write a panel for each condition, with a detection error trade-off curve for each UBM."""
    conditions = evaluation.conditions
    with create_figure(4.8 * len(conditions), 4.6) as figure:
        panels = figure.subplots(1, len(conditions), squeeze=False)[0]
        for axes, (condition, detections) in zip(panels, conditions.items(), strict=True):
            curves = {
                f"{ubm_name}: {detection.eer.value:.1%}": detection
                for ubm_name, detection in detections.items()
            }
            draw_det_curves(axes, curves)
            axes.legend(loc="upper right")
            axes.set_title(f"EER by UBM, {format_condition(condition)}")
        write_plot(path, figure)


def _write_panels(
    path: Path, rows: Sequence[Row], title: str, panel_column: str, curve_column: str, x_column: str
) -> None:
    """Write a panel of KL curves for each value in `panel_column`, which fills in `title`."""
    cases = dict.fromkeys(row[panel_column] for row in rows)
    with create_figure(9.6, 4.4) as figure:
        panels = figure.subplots(1, len(cases), sharey=True, squeeze=False)[0]
        for axes, case in zip(panels, cases, strict=True):
            case_rows = [row for row in rows if row[panel_column] == case]
            _plot_curves(axes, case_rows, curve_column, x_column)
            axes.set_title(title.format(case))
        panels[0].set_ylabel(_KL_LABEL)
        add_legend_below(figure, panels[0])
        write_plot(path, figure)


def _plot_curves(
    axes: Axes, rows: Sequence[Row], curve_column: str, x_column: str, y_column: str = "kl_median"
) -> None:
    """Plot a log-log curve for each value in `curve_column`. A KL curve has a quartile band."""
    for label, marker in zip(dict.fromkeys(row[curve_column] for row in rows), cycle(_MARKERS)):
        curve_rows = [row for row in rows if row[curve_column] == label]
        curve = {column: [row[column] for row in curve_rows] for column in rows[0]}
        x, y = curve[x_column], curve[y_column]
        (line,) = axes.loglog(x, y, marker=marker, ms=6, fillstyle="none", label=label)
        if y_column == "kl_median":
            band = curve["kl_lower_quartile"], curve["kl_upper_quartile"]
            axes.fill_between(x, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    # The default tick labels are TeX, which the plot style does not parse.
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_formatter(NullFormatter())
    if x_column == "ratio":
        axes.set_xticks(x)
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(_X_LABELS[x_column])
