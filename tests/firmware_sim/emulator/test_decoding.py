"""The instruction decoder, against GNU objdump."""

import re
import shutil
import subprocess

import pytest

pytest.importorskip("unicorn", reason="needs the sim extra")

from whovox import Model
from whovox.kernels.frontend.fft import run_butterflies
from whovox_firmware_sim import TARGETS
from whovox_firmware_sim.emulator.decoding import compute_suffix_costs
from whovox_firmware_sim.emulator.image import build_image


@pytest.mark.skipif(not shutil.which("arm-none-eabi-objdump"), reason="needs gcc-arm-none-eabi")
def test_suffix_costs_match_disassembly_of_thumb_code(tmp_path):
    image = build_image(Model(), TARGETS["cortex-m4"])
    symbol = image.functions[run_butterflies.__name__]
    code = image.flash[symbol.address - image.flash_address :][: symbol.size]
    (tmp_path / "code").write_bytes(code)
    command = ["arm-none-eabi-objdump", "-D", "-bbinary", "-marm", "-Mforce-thumb", "code"]
    listing = subprocess.check_output(command, cwd=tmp_path, text=True)
    instructions = re.findall(r"(?m)^ +\w+:\t[\w ]+\t(\S+)(.*)", listing)
    transferred_words = sum(
        operands.partition("{")[2].count(",") + 1 + mnemonic.endswith("rd")
        for mnemonic, operands in instructions
        if mnemonic.startswith(("ld", "st", "push", "pop"))
    )
    expected = [len(instructions), len(instructions) + transferred_words]
    assert compute_suffix_costs(code, image.target)[0].tolist() == expected
