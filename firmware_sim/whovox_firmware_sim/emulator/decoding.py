"""Decodes the length and the slow operations of Thumb and RV32IMC instructions."""

from typing import NamedTuple

import numpy as np

from whovox_firmware_sim.targets import Target


class Operations(NamedTuple):
    """The operations of an instruction that take additional cycles. Transfers are in words."""

    load_count: int = 0
    store_count: int = 0
    divide_count: int = 0


def compute_suffix_costs(code: bytes, target: Target) -> np.ndarray:
    """Return the instructions and cycles, without jump penalties, from each halfword to the end.

    The shape is (halfwords + 2, 2). A basic block costs the row of its start minus the row of its
    end. Literal pools in `code` are decoded as instructions too, and cancel in that difference.
    """
    halfwords = [*np.frombuffer(code, "<u2").tolist(), 0]
    suffix_costs = [(0, 0)] * (len(halfwords) + 1)
    for index in reversed(range(len(halfwords) - 1)):
        first, second = halfwords[index : index + 2]
        if target.is_arm:
            is_32_bit = first >= 0xE800
            operations = _decode_thumb_32(first, second) if is_32_bit else _decode_thumb_16(first)
        else:
            is_32_bit = first & 3 == 3
            operations = _decode_riscv_32(first, second) if is_32_bit else _decode_riscv_16(first)
        penalty = (
            operations.load_count * target.load_penalty
            + operations.store_count * target.store_penalty
            + operations.divide_count * target.divide_penalty
        )
        instructions, cycles = suffix_costs[index + 1 + is_32_bit]
        suffix_costs[index] = instructions + 1, cycles + 1 + penalty
    return np.array(suffix_costs)


def _make_transfer(word_count: int, is_load: int) -> Operations:
    return Operations(load_count=word_count) if is_load else Operations(store_count=word_count)


def _decode_thumb_16(halfword: int) -> Operations:
    if halfword >> 11 == 0b01001:  # LDR from a literal pool
        return Operations(load_count=1)
    if halfword >> 12 == 0b0101:  # a transfer with a register offset; opcodes 0 to 2 are stores
        return _make_transfer(1, halfword >> 9 & 7 >= 3)
    if 0x6000 <= halfword < 0xA000:  # a transfer with an immediate offset
        return _make_transfer(1, halfword & 0x800)
    if halfword & 0xF600 == 0xB400:  # PUSH, POP
        return _make_transfer((halfword & 0x1FF).bit_count(), halfword & 0x800)
    if halfword >> 12 == 0b1100:  # STM, LDM
        return _make_transfer((halfword & 0xFF).bit_count(), halfword & 0x800)
    return Operations()


def _decode_thumb_32(first: int, second: int) -> Operations:
    if first & 0xFE00 == 0xE800:  # LDRD and STRD, or LDM and STM
        return _make_transfer(2 if first & 0x40 else second.bit_count(), first & 0x10)
    if first & 0xFE00 == 0xF800:  # a single load or store
        return _make_transfer(1, first & 0x10)
    return Operations(divide_count=int(first & 0xFFD0 == 0xFB90))  # SDIV, UDIV


def _decode_riscv_16(halfword: int) -> Operations:
    if halfword & 0x6001 == 0x4000:  # C.LW, C.SW, C.LWSP, C.SWSP
        return _make_transfer(1, halfword < 0x8000)
    return Operations()


def _decode_riscv_32(first: int, second: int) -> Operations:
    opcode = first & 0x7F
    is_divide = opcode == 0x33 and second >> 9 == 1 and first & 0x4000 != 0
    return Operations(int(opcode == 0x03), int(opcode == 0x23), int(is_divide))
