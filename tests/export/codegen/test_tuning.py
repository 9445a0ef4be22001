"""Inlining specifiers and unroll hints."""

import re

import pytest

from whovox import Model
from whovox.kernels.subset import Int32Buffer
from whovox_export import generate_c_library
from whovox_export.codegen.translation import translate_kernel
from whovox_export.codegen.tuning import HOT_KERNELS, STAGE_ENTRY_POINTS, insert_unroll_hints
from whovox_export.errors import TranslationError


def run_nested_loops(values: Int32Buffer) -> None:
    for row in range(4):
        for column in range(8):
            values[column] += row
    for index in range(8):
        values[index] += 1


def test_insert_unroll_hints_marks_only_innermost_loops(monkeypatch):
    monkeypatch.setitem(HOT_KERNELS, run_nested_loops, (8, 2))
    function = translate_kernel(run_nested_loops)
    code = "\n".join(insert_unroll_hints(function, function.body))
    hints = re.findall(r"UNROLL\((\d)\)\s+for \(int32_t (\w+)", code)
    assert hints == [("8", "column"), ("2", "index")]


def test_insert_unroll_hints_rejects_more_factors_than_loops(monkeypatch):
    monkeypatch.setitem(HOT_KERNELS, run_nested_loops, (8, 2, 2))
    function = translate_kernel(run_nested_loops)
    with pytest.raises(TranslationError, match=r"3 unroll factors.*at most 2"):
        insert_unroll_hints(function, function.body)


def test_tuned_kernels_are_exported_with_their_specifiers():
    code = generate_c_library(Model("robust"))["src/whovox_kernels.h"]
    for macro, kernels in (("HOT", HOT_KERNELS), ("NOINLINE", STAGE_ENTRY_POINTS)):
        names = re.findall(rf"(?m)^(?:\w+ )?{macro} [\w ]+ (\w+)\(", code)
        assert set(names) == {kernel.__name__ for kernel in kernels}
