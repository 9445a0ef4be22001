"""Kernel discovery and the cache digest include subpackages at any depth."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import whovox
from whovox.native.registry import find_kernel_modules, find_kernels

PACKAGE_DIRECTORY = Path(whovox.__file__).parent
PROGRAM = """
from whovox.native.registry import compute_kernels_digest, find_kernel_modules, find_kernels

kernels = [kernel for module in find_kernel_modules() for kernel in find_kernels(module)]
print(compute_kernels_digest(), *(kernel.__name__ for kernel in kernels))
"""


def test_find_kernel_modules_lists_every_source_file():
    paths = (PACKAGE_DIRECTORY / "kernels").rglob("*.py")
    expected = {path for path in paths if path.name not in ("__init__.py", "subset.py")}
    assert {Path(module.__file__) for module in find_kernel_modules()} == expected


def test_find_kernels_gives_unique_names():
    names = [kernel.__name__ for module in find_kernel_modules() for kernel in find_kernels(module)]
    assert "run_viterbi_forward" in names
    assert [name for name, count in Counter(names).items() if count > 1] == []


def test_registry_detects_new_and_changed_kernel_in_nested_subpackage(tmp_path):
    def query_registry():
        command = [sys.executable, "-B", "-c", PROGRAM]
        digest, *names = subprocess.check_output(command, cwd=tmp_path, text=True).split()
        return digest, set(names)

    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "whovox", ignore=ignore)
    (directory := tmp_path / "whovox/kernels/frontend/nested").mkdir()
    (directory / "__init__.py").touch()
    initial_digest, initial_names = query_registry()
    assert query_registry() == (initial_digest, initial_names)

    source = "from math import floor\ndef _make_table(): ...\ndef get_constant(): return {}\n"
    digests = {initial_digest}
    for constant in (1, 2):
        (directory / "constant.py").write_text(source.format(constant))
        digest, names = query_registry()
        assert names == initial_names | {"get_constant"}
        digests.add(digest)
    assert len(digests) == 3
