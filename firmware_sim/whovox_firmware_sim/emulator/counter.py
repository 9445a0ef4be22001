"""Counts an emulator's instructions by stage, and estimates their cycles."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.ccallback import CFunc

from whovox.native.jit import enable_disk_cache
from whovox_firmware_sim.emulator.cpu import Emulator
from whovox_firmware_sim.emulator.decoding import compute_suffix_costs
from whovox_firmware_sim.emulator.stages import SHARED_STAGE, STAGES, map_functions_to_stages

_MAX_CODE_HALFWORDS = 1 << 16  # It is ten times the code of any base.

# The hook's data: the counters of one call, then two tables that are indexed by halfword of code.
_HOOK_DATA_DTYPE = np.dtype(
    [
        ("instructions", int, len(STAGES)),
        ("cycles", int),
        ("jump_count", int),
        ("current_stage", int),
        ("fallthrough_address", int),
        ("flash_address", int),
        ("stage_indices", int, _MAX_CODE_HALFWORDS),
        ("suffix_costs", int, (_MAX_CODE_HALFWORDS, 2)),
    ]
)


@dataclass(frozen=True, eq=False)
class FrameCosts:
    """The cost of each of a sequence of frames."""

    instructions: np.ndarray  # (frames, stages)
    cycles: np.ndarray  # (frames,), estimated without wait states
    is_active: np.ndarray  # (frames,): whether the VAD's energy detector accepted the frame


class InstructionCounter:
    """Counts what `emulator` executes in each `push_frame`."""

    def __init__(self, emulator: Emulator) -> None:
        self._emulator, image = emulator, emulator.image
        self._frame_instructions: list[np.ndarray] = []
        self._frame_cycles: list[int] = []
        memory = np.zeros(1, _HOOK_DATA_DTYPE)
        self._hook_data = hook_data = memory.view(np.recarray)[0]
        suffix_costs = compute_suffix_costs(image.flash[: image.code_bytes], image.target)
        hook_data.flash_address = image.flash_address
        hook_data.suffix_costs[: len(suffix_costs)] = suffix_costs
        hook_data.stage_indices = SHARED_STAGE
        stage_indices = map_functions_to_stages()
        for name, symbol in image.functions.items():
            start = (symbol.address - image.flash_address) // 2
            stage_index = stage_indices.get(name, SHARED_STAGE)
            hook_data.stage_indices[start : start + symbol.size // 2] = stage_index
        emulator.add_block_hook(_compile_block_hook().address, memory)

    def push_frame(self, *arguments: int) -> int:
        """Return `whovox_push(*arguments)`, and store its cost as that of one frame."""
        hook_data = self._hook_data
        hook_data.instructions = hook_data.cycles = 0
        hook_data.jump_count = hook_data.fallthrough_address = 0
        result = self._emulator.call_function("whovox_push", *arguments)
        self._frame_instructions.append(hook_data.instructions.copy())
        jump_cycles = hook_data.jump_count * self._emulator.image.target.jump_penalty
        self._frame_cycles.append(hook_data.cycles + jump_cycles)
        return result

    def pop_costs(self) -> FrameCosts:
        """Return the stored costs, and clear them."""
        instructions = np.array(self._frame_instructions, int).reshape(-1, len(STAGES))
        is_active = instructions[:, STAGES.index("spectrum")] > 0
        costs = FrameCosts(instructions, np.array(self._frame_cycles), is_active)
        self._frame_instructions, self._frame_cycles = [], []
        return costs


@cache
def _compile_block_hook() -> CFunc:
    """Return `_count_block` as a C function. It runs millions of times, too often for Python."""
    argument_types = types.voidptr, types.int64, types.int32, from_dtype(_HOOK_DATA_DTYPE)
    hook = CFunc(_count_block, (argument_types, types.void), locals={}, options={})
    enable_disk_cache(hook)
    hook.compile()
    return hook


def _count_block(_engine: Any, address: int, size: int, data: Any) -> None:
    """Add the basic block of `size` bytes at `address` to the counters in `data`."""
    start = (address - data.flash_address) >> 1
    end = start + (size >> 1)
    if data.stage_indices[start] != SHARED_STAGE:
        data.current_stage = data.stage_indices[start]
    data.instructions[data.current_stage] += data.suffix_costs[start, 0] - data.suffix_costs[end, 0]
    data.cycles += data.suffix_costs[start, 1] - data.suffix_costs[end, 1]
    data.jump_count += address != data.fallthrough_address
    data.fallthrough_address = address + size
