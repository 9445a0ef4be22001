"""The style of every figure. It needs matplotlib, and uses neither pyplot nor its backend."""

from collections.abc import Generator
from contextlib import contextmanager

import matplotlib.style
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The Okabe-Ito palette, which is distinguishable with every common colour vision deficiency.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = COLOURS = (
    *("#0072b2", "#d55e00", "#009e73"),
    *("#e69f00", "#cc79a7", "#56b4e9"),
)
GREY = "#6b7280"

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "font.size": 10,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "lines.markersize": 4,
    "savefig.dpi": 150,
    "svg.hashsalt": "whovox",  # Makes the element IDs, and so the file, deterministic.
    "text.parse_math": False,  # Dollar signs in a speaker's name are literal.
}


@contextmanager
def create_figure(width: float = 6.4, height: float = 4.0) -> Generator[Figure]:
    """Yield a figure of `width` by `height` inches, in a style that ignores matplotlibrc.

    The style applies only inside the block, so save the figure there:

        with create_figure() as figure:
            figure.subplots().plot(x, y)
            write_plot(path, figure)
    """
    with matplotlib.style.context(["default", _STYLE]):
        yield Figure((width, height), layout="constrained")


def add_legend_below(figure: Figure, axes: Axes) -> None:
    """Add the legend of `axes` below all subplots of `figure`, where it overlaps no data."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
