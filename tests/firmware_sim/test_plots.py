"""The plots of a profile."""

from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("matplotlib", reason="needs the report extra")

from whovox_firmware_sim import plots
from whovox_firmware_sim.emulator.stages import STAGES


@pytest.mark.parametrize("absent_stage", ["codebook", "encoder"])
def test_device_plot_gives_each_stage_one_colour(absent_stage, monkeypatch):
    figures, stages = [], [stage for stage in STAGES if stage != absent_stage]
    monkeypatch.setattr(plots, "_save_figure", lambda figure, _: figures.append(figure))
    size_names = ("model", "code", "table", "ram", "stack", "record")
    profile = SimpleNamespace(
        **{"target": "", "speakers": 1, "instructions_per_second": 1, "frames_per_second": 50},
        **{f"{name}_bytes": 1 for name in size_names},
        stage_instructions_per_frame=dict.fromkeys(stages, 1),
        frame_costs=SimpleNamespace(instructions=np.ones((3, len(STAGES)))),
    )
    plots.plot_device_profile(profile, None)
    bar_axes, _, time_axes = figures[0].axes
    areas = [time_axes.collections[STAGES.index(stage)] for stage in stages]
    area_colours = [tuple(area.get_facecolor()[0]) for area in areas]
    assert [bar.get_facecolor() for bar in bar_axes.patches] == area_colours
    assert len(set(area_colours)) == len(stages)
