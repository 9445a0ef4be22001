"""Plots of a profile's costs. They need the `report` extra."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from whovox.errors import ModelError
from whovox.storage.output_kinds import write_plot
from whovox_firmware_sim.emulator.stages import STAGES
from whovox_firmware_sim.errors import ProfileError

if TYPE_CHECKING:
    from whovox_firmware_sim.device import DeviceProfile
    from whovox_firmware_sim.host import HostProfile

# A base has either a codebook or an encoder, so those two stages have the same colour.
_PALETTE = ("#999999", "#56b4e9", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#e69f00", "#d55e00")
_COLOURS = dict(zip(STAGES, _PALETTE, strict=True))


def plot_device_profile(profile: DeviceProfile, path: Path) -> None:
    """Plot the instructions by stage, the memory by use, and the cost of each frame."""
    figure = Figure((10, 6.5), layout="constrained")
    figure.suptitle(
        f"{profile.target}, {profile.speakers} enrolled speakers: "
        f"{profile.instructions_per_second / 1e6:.2f} M instructions per second of speech"
    )
    axes = figure.subplot_mosaic([["stages", "bytes"], ["time", "time"]])
    stages = profile.stage_instructions_per_frame
    stage_colours = [_COLOURS[stage] for stage in stages]
    _draw_bars(axes["stages"], "Instructions per frame of speech", stages, stage_colours)
    memory_bytes = {
        **{"flash: model": profile.model_bytes, "flash: code": profile.code_bytes},
        **{"flash: tables": profile.table_bytes, "RAM: state": profile.ram_bytes},
        **{"RAM: stack": profile.stack_bytes, "RAM: enrolment": profile.record_bytes},
    }
    _draw_bars(axes["bytes"], "Memory in bytes", memory_bytes, ["#374151"] * 3 + ["#9ca3af"] * 3)

    kilo_instructions = profile.frame_costs.instructions.T / 1000
    seconds = np.arange(kilo_instructions.shape[1]) / profile.frames_per_second
    axes["time"].stackplot(seconds, kilo_instructions, colors=_PALETTE, step="post", linewidth=0)
    axes["time"].set(xlabel="seconds of audio", ylabel="thousands of instructions", xmargin=0)
    _set_title(axes["time"], "Instructions in each frame, coloured by stage")
    _save_figure(figure, path)


def plot_host_profile(profile: HostProfile, path: Path) -> None:
    """Plot a histogram of the latency of `Stream.push` to `path`."""
    figure = Figure((7, 4), layout="constrained")
    axes, latencies_us = figure.subplots(), np.maximum(profile.latencies_us, 0.1)
    bin_edges = np.geomspace(latencies_us.min(), latencies_us.max() + 0.1, 60)
    axes.hist(latencies_us, bin_edges.tolist(), log=True, color=_PALETTE[2])
    axes.set(xscale="log", xlabel="microseconds", ylabel="chunks")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,g}")
    _set_title(axes, f"Latency of a {profile.chunk_ms:g} ms chunk")
    _save_figure(figure, path)


def _draw_bars(axes: Axes, title: str, values: dict[str, int], colours: list[str]) -> None:
    bars = axes.barh(list(values), list(values.values()), color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xticks=[], xlim=(0, 1.15 * max(values.values())))
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)
    _set_title(axes, title)


def _set_title(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)


def _save_figure(figure: Figure, path: Path) -> None:
    try:
        write_plot(path, figure, dpi=130)
    except ModelError as error:
        raise ProfileError(str(error)) from error
