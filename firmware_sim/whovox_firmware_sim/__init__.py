"""Profiles a model on an emulated microcontroller or on the host, and checks it against limits.

from whovox_firmware_sim import check, find_board
from whovox_firmware_sim.device import profile_device  # needs the `sim` extra

board = find_board("pico")
check(profile_device(model, board.target), board.limits).fits
"""

from whovox_firmware_sim.budget import Fit, check
from whovox_firmware_sim.errors import ProfileError
from whovox_firmware_sim.targets import BOARDS, TARGETS, Board, Limits, find_board

__all__ = ["BOARDS", "TARGETS", "Board", "Fit", "Limits", "ProfileError", "check", "find_board"]
