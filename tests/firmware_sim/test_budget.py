"""Memory limits and the real-time simulation."""

from types import SimpleNamespace

import numpy as np
import pytest

from whovox_firmware_sim import BOARDS, TARGETS, Limits, ProfileError, check, find_board
from whovox_firmware_sim.budget import simulate_queue


def make_profile(cycles):
    """Return a fake profile of 50 frames per second, which take `cycles` each."""
    return SimpleNamespace(
        **{"flash_bytes": 20_000, "ram_bytes": 4000, "stack_bytes": 300, "frames_per_second": 50},
        estimated_cycles_per_second=50 * np.mean(cycles),
        frame_costs=SimpleNamespace(cycles=np.array(cycles)),
    )


def test_check_counts_stack_and_is_exact_to_one_byte():
    assert check(make_profile([1]), Limits(flash_bytes=20_000, ram_bytes=4300)).fits
    fit = check(make_profile([1]), Limits(flash_bytes=19_999, ram_bytes=4299))
    assert (fit.flash_headroom_bytes, fit.ram_headroom_bytes, len(fit.problems)) == (-1, -1, 2)


def test_check_scales_load_and_latency_by_clock_and_stall_factor():
    timing = check(make_profile([80_000] * 20), Limits(mhz=10)).timing
    assert (timing.estimated_load, timing.estimated_latency_ms, timing.overruns) == (0.5, 10, 0)
    assert "5.0 MHz" in check(make_profile([80_000] * 20), Limits(mhz=4)).problems[0]


def test_check_reports_overrun_from_one_long_frame_at_low_load():
    profile = make_profile([8000] * 9 + [400_000] + [8000] * 10)
    assert "overrun" in check(profile, Limits(mhz=10)).problems[0]
    assert check(profile, Limits(mhz=10), buffer_frames=4).fits


def test_check_counts_buffer_beyond_two_frames_as_ram():
    fit = check(make_profile([1]), Limits(ram_bytes=5000), buffer_frames=4)
    assert (fit.fits, fit.ram_headroom_bytes) == (False, 5000 - 4300 - 2 * 320 * 2)


def test_simulate_queue_holds_slot_until_frame_is_processed():
    # Frame 0 arrives at time 1 and finishes at 3.5. Frames 2 and 3 begin before that.
    assert simulate_queue([2.5, 0.25, 0.25, 0.25, 0.25], 1, 2) == (2, 2.5)
    assert simulate_queue([1, 1, 1, 1], 1, 2) == (0, 1)


def test_find_board_ignores_case_and_lists_boards_on_error():
    assert {board.target for board in BOARDS.values()} == set(TARGETS)
    assert find_board("nRF52840").target == "cortex-m4"
    with pytest.raises(ProfileError, match="pico"):
        find_board("uno")
