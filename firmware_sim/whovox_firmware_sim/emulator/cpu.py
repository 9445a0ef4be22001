"""An emulated processor with the library in its flash, whose functions Python can call."""

import ctypes
from typing import Any

import numpy as np
import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv
from unicorn.unicorn_py3.unicorn import uclib

from whovox_firmware_sim.emulator.image import Image
from whovox_firmware_sim.errors import ProfileError

INPUT_BYTES = 1 << 16

_PAGE_BYTES = 4096
_STACK_BYTES = 8192
_RETURN_ADDRESS = 0x1000  # Emulation stops when a called function returns here.
_STACK_ADDRESS = 0x3000_0000  # The adjacent pages are unmapped, so an overflow faults.
_INPUT_ADDRESS = 0x4000_0000
_STACK_FILL_BYTE = b"\xa5"

# Unicorn's model for each Arm `Target.cpu`.
_ARM_MODELS = {"cortex_m0plus": arm.UC_CPU_ARM_CORTEX_M0, "cortex_m4": arm.UC_CPU_ARM_CORTEX_M4}


class Emulator:
    """A Unicorn processor with the flash and variables of `image`, a stack and an input buffer."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._hook_data: list[np.ndarray] = []  # Keeps alive what Unicorn has only the address of.
        self._cpu: Any
        if image.target.is_arm:
            # UC_MODE_MCLASS would force a Cortex-M33, which accepts instructions that these lack.
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self._cpu.ctl_set_cpu_model(_ARM_MODELS[image.target.cpu])
            self._argument_registers = [arm.UC_ARM_REG_R0 + index for index in range(4)]
            self._sp, self._lr, self._pc = arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_PC
        else:
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            self._argument_registers = [riscv.UC_RISCV_REG_A0 + index for index in range(5)]
            self._sp, self._lr = riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA
            self._pc = riscv.UC_RISCV_REG_PC
        writable = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        executable = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        variables = [image.variables[name] for name in ("vox", "record")]
        ram_start = min(symbol.address for symbol in variables) // _PAGE_BYTES * _PAGE_BYTES
        ram_end = max(symbol.address + symbol.size for symbol in variables)
        self._map_memory(_RETURN_ADDRESS, _PAGE_BYTES, executable)
        self._map_memory(image.flash_address, len(image.flash), executable)
        self._map_memory(ram_start, ram_end - ram_start, writable)
        self._map_memory(_STACK_ADDRESS, _STACK_BYTES, writable)
        self._map_memory(_INPUT_ADDRESS, INPUT_BYTES, writable)
        self._cpu.mem_write(image.flash_address, image.flash)
        self._cpu.mem_write(_STACK_ADDRESS, _STACK_FILL_BYTE * _STACK_BYTES)

    @property
    def stack_bytes(self) -> int:
        """The stack's high-water mark: the extent over which its fill pattern is overwritten."""
        return len(self.read_memory(_STACK_ADDRESS, _STACK_BYTES).lstrip(_STACK_FILL_BYTE))

    def add_block_hook(self, hook_address: int, hook_data: np.ndarray) -> None:
        """Call a C function with (engine, address, size, hook_data) before each basic block."""
        self._hook_data.append(hook_data)
        code_range = self.image.flash_address, self.image.flash_address + self.image.code_bytes - 1
        # Unicorn's `hook_add` would wrap the function in a Python callback.
        engine, handle = self._cpu._uch, ctypes.byref(ctypes.c_size_t())
        if status := uclib.uc_hook_add(
            engine, handle, unicorn.UC_HOOK_BLOCK, hook_address, hook_data.ctypes.data, *code_range
        ):
            raise unicorn.UcError(status)
        self._cpu.ctl_flush_tb()  # Code that has already run was translated without the hook.

    def read_memory(self, address: int, size: int) -> bytes:
        """Return `size` bytes from `address`. Unlike Unicorn, this accepts a `size` of 0."""
        return bytes(self._cpu.mem_read(address, size)) if size else b""

    def write_input(self, data: np.ndarray | bytes) -> int:
        """Copy `data`, of at most INPUT_BYTES, to the input buffer, and return its address."""
        self._cpu.mem_write(_INPUT_ADDRESS, bytes(data))
        return _INPUT_ADDRESS

    def call_function(self, name: str, *arguments: int) -> int:
        """Call the C function `name` with 32-bit `arguments`, and return the result register.

        For a function that returns a large struct, the first argument is the struct's address.
        """
        thumb_bit = int(self.image.target.is_arm)
        for register, value in zip(self._argument_registers, arguments, strict=False):
            self._cpu.reg_write(register, value)
        stack_arguments = np.array(arguments[len(self._argument_registers) :], "<u4").tobytes()
        stack_pointer = (_STACK_ADDRESS + _STACK_BYTES - len(stack_arguments)) & ~7
        if stack_arguments:
            self._cpu.mem_write(stack_pointer, stack_arguments)
        self._cpu.reg_write(self._sp, stack_pointer)
        self._cpu.reg_write(self._lr, _RETURN_ADDRESS | thumb_bit)
        try:
            self._cpu.emu_start(self.image.functions[name].address | thumb_bit, _RETURN_ADDRESS)
        except unicorn.UcError as error:
            raise ProfileError(
                f"{name} crashed on {self.image.target.name} at "
                f"{self._cpu.reg_read(self._pc):#x}: {error}; please report this bug"
            ) from error
        result: int = self._cpu.reg_read(self._argument_registers[0])
        return result

    def _map_memory(self, address: int, size: int, permissions: int) -> None:
        self._cpu.mem_map(address, size + -size % _PAGE_BYTES, permissions)
