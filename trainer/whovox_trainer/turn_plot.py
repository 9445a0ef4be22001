"""Plots the turns of diarised recordings. It needs matplotlib."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from whovox.escaping import escape_unprintable
from whovox.results import Turn
from whovox.speaker_names import format_turn_speaker
from whovox.storage.output_kinds import write_plot
from whovox.time_ranges import format_timestamp
from whovox_trainer.plotting import COLOURS, GREY, create_figure

MAX_ROWS = 20  # for one recording; the speakers with the least speech share the last row
MAX_LABEL_LENGTH = 40


def plot_turns(path: Path, turns_by_file: Mapping[str, Sequence[Turn]]) -> None:
    """Write a chart with a subplot for each file, and a row of bars for each of its speakers."""
    all_rows = list(map(_group_by_speaker, turns_by_file.values()))
    heights = [0.9 + 0.32 * max(len(rows), 1) for rows in all_rows]
    with create_figure(10, sum(heights)) as figure, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        subplots = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
        for axes, file, rows in zip(subplots.flat, turns_by_file, all_rows, strict=True):
            axes.set_title(escape_unprintable(file)[-2 * MAX_LABEL_LENGTH :])
            _draw_rows(axes, rows)
        write_plot(path, figure)


def _group_by_speaker(turns: Sequence[Turn]) -> dict[str, list[Turn]]:
    rows = defaultdict(list)
    for turn in turns:
        rows[format_turn_speaker(turn)].append(turn)
    if len(rows) > MAX_ROWS:
        rare_labels = sorted(rows, key=lambda label: _sum_seconds(rows[label]))[: 1 - MAX_ROWS]
        rare_turns = [turn for label in rare_labels for turn in rows.pop(label)]
        rows[f"({len(rare_labels)} others)"] = rare_turns
    return rows


def _draw_rows(axes: Axes, rows: Mapping[str, Sequence[Turn]]) -> None:
    total_seconds, tick_labels = sum(map(_sum_seconds, rows.values())), []
    for index, (label, turns) in enumerate(rows.items()):
        bars = [(turn.start, turn.end - turn.start) for turn in turns]
        colour = GREY if turns[0].speaker is None else COLOURS[index % len(COLOURS)]
        axes.broken_barh(bars, (index - 0.35, 0.7), color=colour, linewidth=0)
        fraction = _sum_seconds(turns) / (total_seconds or 1)
        tick_labels.append(f"{label[:MAX_LABEL_LENGTH]}  {fraction:.0%}")
    axes.set_yticks(range(len(rows)), tick_labels)
    axes.set(xlim=(0, None), ylim=(max(len(rows), 1) - 0.5, -0.5), xlabel="Minutes and seconds")
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 1.2, 3, 6, 10], integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: format_timestamp(time)[:-3]))
    axes.grid(axis="y", visible=False)


def _sum_seconds(turns: Sequence[Turn]) -> float:
    return sum(turn.end - turn.start for turn in turns)
