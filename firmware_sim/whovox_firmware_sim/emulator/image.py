"""Cross-compiles the exported C with Zig, and reads the linked ELF image."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import ziglang
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from whovox import Model
from whovox_export.library import C_HEADER_PATH, generate_c_library
from whovox_firmware_sim.errors import ProfileError
from whovox_firmware_sim.targets import Target

# Without -g, Zig strips the symbols.
CFLAGS = ("-std=c99", "-Os", "-g", "-ffunction-sections", "-fdata-sections", "-fomit-frame-pointer")

# The values that only the compiler knows, by their key in `Image.layout`.
_LAYOUT_EXPRESSIONS = {
    "state_offset": "offsetof(whovox, state)",
    "state_size": "sizeof(whovox_state)",
    "scores_offset": "offsetof(whovox, scores_q8)",
    "template_offset": "offsetof(whovox_record, speaker_template)",
    "stats_offset": "offsetof(whovox_record, stats)",
}
# The variables that firmware would define. `api` retains every public function, so all are counted.
_HARNESS_SOURCE = """#include "whovox.h"
whovox vox;
whovox_record record;
const size_t layout[] = {{{layout}}};
__attribute__((used, retain)) void (*api[])(void) = {{{functions}}};
__attribute__((used, retain)) const void *data[] = {{
    &vox, &record, whovox_model, &whovox_model_size, layout}};
"""


@dataclass(frozen=True)
class Symbol:
    """The address and the size in bytes of a function or a variable."""

    address: int
    size: int


@dataclass(frozen=True, eq=False)
class Image:
    """A linked library. `flash` has the code and then the constants, from `flash_address`."""

    target: Target
    flash_address: int
    flash: bytes
    code_bytes: int
    functions: dict[str, Symbol]
    variables: dict[str, Symbol]

    @property
    def model_bytes(self) -> int:
        """The size of the blob."""
        return self.variables["whovox_model"].size

    @property
    def table_bytes(self) -> int:
        """The size of the library's other constants."""
        return len(self.flash) - self.code_bytes - self.model_bytes - self.variables["layout"].size

    @property
    def layout(self) -> dict[str, int]:
        """The offsets and sizes of the members of `whovox` and `whovox_record`, in bytes."""
        start = self.variables["layout"].address - self.flash_address
        words = self.flash[start : start + self.variables["layout"].size]
        values = (int.from_bytes(words[i : i + 4], "little") for i in range(0, len(words), 4))
        return dict(zip(_LAYOUT_EXPRESSIONS, values, strict=True))


def build_image(model: Model, target: Target) -> Image:
    """Export `model`, compile it for `target` at -Os, and link it with the compiler's runtime."""
    files = generate_c_library(model)
    api_names = re.findall(r"^\w[\w ]+ \*?(whovox_\w+)\(", files[C_HEADER_PATH], re.MULTILINE)
    files["src/harness.c"] = _HARNESS_SOURCE.format(
        layout=", ".join(_LAYOUT_EXPRESSIONS.values()),
        functions=", ".join(f"(void (*)(void)){name}" for name in api_names),
    )
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for name, text in files.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(text, encoding="utf-8")
        command = [
            *(sys.executable, "-m", ziglang.__name__, "cc", *CFLAGS, "-Iinclude"),
            *("-target", target.triple, f"-mcpu={target.cpu}", "-Wl,--gc-sections"),
            *("-T", str(Path(__file__).with_name("image.ld")), "-o", "image.elf"),
            *(name for name in files if name.startswith("src/") and name.endswith(".c")),
        ]
        # Zig would otherwise keep a copy of the speaker templates in the user's cache.
        env = os.environ | {"ZIG_LOCAL_CACHE_DIR": str(directory / "cache")}
        process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        if process.returncode:
            raise ProfileError(f"the build for {target.name} failed: {process.stderr[-2000:]}")
        with (directory / "image.elf").open("rb") as file:
            return _read_image(ELFFile(file), target)


def _read_image(elf: ELFFile, target: Target) -> Image:
    sections = {section.name: section for section in elf.iter_sections()}
    code, constants, symbol_table = sections[".text"], sections[".rodata"], sections[".symtab"]
    assert isinstance(symbol_table, SymbolTableSection)
    functions, variables = {}, {}
    for symbol in symbol_table.iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC":  # Bit 0 of its value selects Thumb mode.
            functions[symbol.name] = Symbol(symbol["st_value"] & ~1, symbol["st_size"])
        elif symbol["st_info"]["type"] == "STT_OBJECT":
            variables[symbol.name] = Symbol(symbol["st_value"], symbol["st_size"])
    flash_address = code["sh_addr"]
    flash = code.data().ljust(constants["sh_addr"] - flash_address, b"\0") + constants.data()
    return Image(target, flash_address, flash, code["sh_size"], functions, variables)
