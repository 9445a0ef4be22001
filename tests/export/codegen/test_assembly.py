"""The inline assembly of the SIMD primitives. QEMU and the emulator test its results."""

import pytest

from whovox.kernels.fixed_point import simd
from whovox_export.codegen.assembly import format_assembly
from whovox_export.codegen.translation import translate_kernel
from whovox_export.errors import TranslationError


def test_format_assembly_binds_operands_in_order():
    assert format_assembly(
        translate_kernel(simd.pack_16x2), ["pkhbt pair, low, high, lsl #16"]
    ) == [
        "int32_t pair;",
        '__asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(pair) : "r"(low), "r"(high));',
        "return pair;",
    ]


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("smlad sum, a, b, total", "mac_16x2 reads 'total'.*accumulator, a, b"),
        ("smlad sum, a, b, sum", "reads 'sum'"),
        ("smlad accumulator, a, b, accumulator", "overwrites 'accumulator'"),
        ("smlad sum, a, a, accumulator", "never reads its parameter 'b'"),
    ],
)
def test_format_assembly_rejects_wrong_operand_name(instruction, message):
    with pytest.raises(TranslationError, match=message):
        format_assembly(translate_kernel(simd.mac_16x2), [instruction])
