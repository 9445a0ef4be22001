"""The caches of compiled kernels, their invalidation, and the errors of a failed compilation."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import whovox
from whovox.kernels.fixed_point import simd
from whovox.native.loader import load_kernels

AOT_PROGRAM = """
from whovox.kernels.fixed_point import simd
from whovox.native.loader import load_kernels

extract_high = load_kernels([simd.extract_high])[simd.extract_high]
"""
JIT_PROGRAM = """
from whovox.kernels.fixed_point import simd
from whovox.native.jit import compile_function

@compile_function
def extract_high(pair):
    return simd.extract_high(pair)
"""


@pytest.mark.parametrize("program", [AOT_PROGRAM, JIT_PROGRAM], ids=["aot", "jit"])
def test_cache_compiles_only_when_missing_stale_or_corrupt(tmp_path, program):
    shutil.copytree(
        Path(whovox.__file__).parent, tmp_path / "whovox", ignore=shutil.ignore_patterns("__py*")
    )
    (tmp_path / "program.py").write_text(
        f"import logging; logging.basicConfig(level=logging.INFO){program}"
        "print(extract_high(5 << 16))"
    )

    def run_program():
        """Return the program's result, and whether it compiled."""
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, tmp_path / "program.py"]
        process = subprocess.run(
            command, capture_output=True, text=True, check=True, env=environment
        )
        return int(process.stdout), "Compiling" in process.stderr

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(run_program) for _ in range(2 if program == AOT_PROGRAM else 1)]
    assert sorted(future.result() for future in futures) == [(5, False), (5, True)][-len(futures) :]
    kernel = tmp_path / "whovox" / "kernels" / "fixed_point" / "simd.py"
    kernel.write_text(kernel.read_text().replace("return pair >> 16", "return pair >> 15"))
    assert run_program() == (10, True)
    for cache_path in tmp_path.glob("**/__pycache__/*"):
        cache_path.write_bytes(b"")  # A power failure can leave an empty file.
    assert [run_program(), run_program()] == [(10, True), (10, False)]


def test_load_kernels_reports_compiler_exception():
    def missing_kernel() -> None: ...

    with pytest.raises(whovox.WhovoxError, match=r"failed \(\w+Error: .* numba \d") as error:
        load_kernels([missing_kernel])
    assert "memory" not in str(error.value)


@pytest.mark.parametrize(
    ("shell_script", "expected"),
    [
        ("kill -KILL $$", r"\(SIGKILL\); check that 400 MB"),
        ("kill -SEGV $$", r"\(SIGSEGV\), with numba"),
        ("echo MemoryError >&2; exit 1", r"\(MemoryError\); check that 400 MB"),
        ("printf 'numba.TypingError: no\\n  ^\\n' >&2; exit 1", r"\(numba.TypingError: no\), with"),
        (None, "cannot be started"),
    ],
)
def test_load_kernels_reports_cause_of_compiler_exit(tmp_path, monkeypatch, shell_script, expected):
    interpreter = tmp_path / "python"
    if shell_script:
        interpreter.write_text(f"#!/bin/sh\n{shell_script}\n")
        interpreter.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(interpreter))
    with pytest.raises(whovox.WhovoxError, match=expected):
        load_kernels([simd.extract_low])
