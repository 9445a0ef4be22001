"""Instruction and cycle counts, against loops whose costs are known."""

import dataclasses

import pytest

pytest.importorskip("unicorn", reason="needs the sim extra")

from whovox import Model
from whovox_firmware_sim import TARGETS
from whovox_firmware_sim.emulator.counter import InstructionCounter
from whovox_firmware_sim.emulator.cpu import Emulator
from whovox_firmware_sim.emulator.image import Symbol, build_image


@pytest.mark.parametrize(
    ("target", "machine_code", "expected_instructions", "expected_cycles"),
    [
        # loop: ldr r2, [r1]; subs r0, #1; bne loop; bx lr
        ("cortex-m0plus", "0a68 0138 fcd1 7047", 31, 31 + 10 + 10),
        # loop: ldrd r2, r3, [r1]; subs r0, #1; it eq; moveq r2, r3; bne loop; bx lr
        ("cortex-m4", "d1e90023 0138 08bf 1a46 f9d1 7047", 51, 51 + 20 + 2 * 10),
        # loop: c.lw a2, 0(a1); addi a0, a0, -1; c.bnez a0, loop; ret
        ("rv32imc", "9041 1305f5ff 6dfd 8280", 31, 31 + 10 + 2 * 10),
    ],
)
def test_counter_is_exact_on_known_loop(
    target, machine_code, expected_instructions, expected_cycles
):
    image, flash = build_image(Model(), TARGETS[target]), bytes.fromhex(machine_code)
    functions = {"whovox_push": Symbol(image.flash_address, len(flash))}
    image = dataclasses.replace(image, flash=flash, code_bytes=len(flash), functions=functions)
    emulator = Emulator(image)
    emulator.call_function("whovox_push", 7, image.flash_address)  # It precedes the counter.
    counter = InstructionCounter(emulator)
    for _ in range(2):
        counter.push_frame(10, image.flash_address)
    costs = counter.pop_costs()
    assert costs.instructions.sum(axis=1).tolist() == [expected_instructions] * 2
    assert costs.cycles.tolist() == [expected_cycles] * 2
