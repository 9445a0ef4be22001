"""The translation of Python to C, on kernels whose semantics differ between the two."""

import ctypes
import itertools

import numpy as np
import pytest

from whovox.kernels.subset import Int8Buffer, Int32Buffer
from whovox_export.codegen.translation import translate_kernel
from whovox_export.errors import TranslationError

STEP = -2


def mix_operators(a: int, b: int, outputs: Int32Buffer, int8_outputs: Int8Buffer) -> None:
    outputs[0] = a - (b - 3) - -a * (b + 1)
    outputs[1] = 1 if a & 6 == b & 6 else 0
    outputs[2] = (a >> 1) + b >> 2 | a ^ b & 5
    outputs[3] = 1 if not a < b and (a > 0 or b > 2) else 2 if 0 <= a < 9 else 3
    outputs[4] = abs(a) * 7 // (abs(b) + 1) % 5 * max(a, min(b, 3))
    int8_outputs[0] = a
    int8_outputs[0] += b


def nest_scopes(a: int, b: int, outputs: Int32Buffer, int8_outputs: Int8Buffer) -> None:
    if a > b:
        double = a  # The name is a C keyword.
    elif a == b:
        double = 7
    else:
        double = b
    outputs[0] = 3
    for index in range(outputs[0]):  # The bound is read once.
        outputs[0] += 1
        if index == 0:
            running_sum = a
        running_sum += double
        outputs[1] = running_sum
    tail = outputs[2:]
    for index in range(4, -1, STEP):
        tail[index >> 1] = index * b


def divide_as_float(a: int) -> int:
    return a / 2


def leak_loop_variable(a: int) -> int:
    for index in range(a):
        a += index
    return index


def read_negative_index(values: Int32Buffer) -> int:
    return values[-1]


def apply_or_to_integers(a: int) -> int:
    return a or 5


@pytest.mark.parametrize("kernel", [mix_operators, nest_scopes])
def test_translated_kernel_matches_python(run_program, export_directory, tmp_path, kernel):
    function = translate_kernel(kernel)
    code = [
        '#include "whovox.c"',
        f"#define STEP ({STEP})",
        *function.format_definition("", function.body),
    ]
    (tmp_path / "kernel.c").write_text("\n".join(code))
    flags = "-std=c99", "-Wall", "-Wconversion", "-Werror", "-shared", "-fPIC"
    includes = "-I", export_directory / "include", "-I", export_directory / "src"
    run_program("gcc", *flags, *includes, "kernel.c", "-o", "kernel.so", cwd=tmp_path)
    c_function = getattr(ctypes.CDLL(tmp_path / "kernel.so"), kernel.__name__)
    for a, b in itertools.product([-50, -3, 0, 2, 6, 11], repeat=2):
        expected = np.zeros(5, object), np.zeros(1, object)
        actual = np.zeros(5, np.int32), np.zeros(1, np.int8)
        kernel(a, b, *expected)
        c_function(a, b, *(array.ctypes for array in actual))
        assert [array.tolist() for array in actual] == [array.tolist() for array in expected]


@pytest.mark.parametrize(
    "kernel", [divide_as_float, leak_loop_variable, read_negative_index, apply_or_to_integers]
)
def test_translate_kernel_rejects_unsupported_python_with_line_number(kernel):
    with pytest.raises(TranslationError, match=r"test_translation\.py:\d+: `"):
        translate_kernel(kernel)


def test_translation_keeps_names_and_comments(export_directory):
    loop = "for (int32_t index = 0, index_end = outputs[0]; index < index_end; index++) {"
    assert f"{loop} /* The bound is read once. */" in translate_kernel(nest_scopes).body
    code = (export_directory / "src/whovox_kernels.h").read_text()
    assert "/* Return the low half of `pair`. */\nINLINE int32_t extract_low(int32_t pair)" in code
    assert "run_first_pass(const int32_t *inputs, int32_t *outputs)" in code
