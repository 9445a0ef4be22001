"""The processors that can be emulated, and the boards that use them."""

from collections.abc import Mapping
from dataclasses import dataclass

from whovox_firmware_sim.errors import ProfileError


@dataclass(frozen=True, kw_only=True)
class Target:
    """A processor and its cycle model: one cycle per instruction, plus the penalties."""

    name: str
    triple: str  # Zig's -target
    cpu: str  # Zig's -mcpu
    load_penalty: int  # per word
    store_penalty: int  # per word
    jump_penalty: int  # per taken branch
    divide_penalty: int

    @property
    def is_arm(self) -> bool:
        """Whether the instruction set is Thumb rather than RISC-V."""
        return self.triple.startswith("thumb")


TARGETS = {
    target.name: target
    for target in (
        Target(
            name="cortex-m0plus",
            triple="thumb-freestanding-eabi",
            cpu="cortex_m0plus",
            load_penalty=1,
            store_penalty=1,
            jump_penalty=1,
            divide_penalty=0,  # It has no divide instruction.
        ),
        Target(
            name="cortex-m4",
            triple="thumb-freestanding-eabi",
            cpu="cortex_m4",
            load_penalty=1,
            store_penalty=1,
            jump_penalty=2,
            divide_penalty=11,
        ),
        Target(
            name="rv32imc",
            triple="riscv32-freestanding-none",
            cpu="generic_rv32+m+c+relax",
            load_penalty=1,
            store_penalty=0,
            jump_penalty=2,
            divide_penalty=32,
        ),
    )
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The resources that whovox may use. A limit of None is not checked."""

    flash_bytes: int | None = None
    ram_bytes: int | None = None
    mhz: float | None = None


@dataclass(frozen=True)
class Board:
    """A board's display name, its key in TARGETS, and its total resources."""

    title: str
    target: str
    limits: Limits


def _make_board(title: str, target: str, mhz: float, flash_kb: int, ram_kb: int) -> Board:
    limits = Limits(flash_bytes=1024 * flash_kb, ram_bytes=1024 * ram_kb, mhz=mhz)
    return Board(title, target, limits)


BOARDS = {
    "pico": _make_board("Raspberry Pi Pico", "cortex-m0plus", 125, 2048, 264),
    "stm32g031": _make_board("STM32G031x8", "cortex-m0plus", 64, 64, 8),
    "nrf52840": _make_board("nRF52840", "cortex-m4", 64, 1024, 256),
    "stm32f411": _make_board("STM32F411xE", "cortex-m4", 100, 512, 128),
    "esp32-c3": _make_board("ESP32-C3", "rv32imc", 160, 4096, 400),
}


def find_target(name: str) -> Target:
    """Return the target `name`, ignoring case, or raise ProfileError."""
    return _find_entry("target", name, TARGETS)


def find_board(name: str) -> Board:
    """Return the board `name`, ignoring case, or raise ProfileError."""
    return _find_entry("board", name, BOARDS)


def _find_entry[T](category: str, name: str, entries: Mapping[str, T]) -> T:
    if name.lower() not in entries:
        raise ProfileError(f"there is no {category} {name!r}; choose one of: {', '.join(entries)}")
    return entries[name.lower()]
