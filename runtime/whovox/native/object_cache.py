"""Compiles kernels in a subprocess, once per machine, and caches the object file.

Importing Numba takes longer than most commands run, so only that subprocess imports it.
"""

import hashlib
import logging
import os
import re
import signal
import subprocess
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from whovox.errors import ModelError, WhovoxError
from whovox.native.abi import describe_processor, make_toolchain_error
from whovox.native.registry import Kernel, compute_kernels_digest
from whovox.storage.output_file import OutputFile, write_output
from whovox.storage.output_kinds import KERNEL_CACHE


@cache
def log_compilation() -> None:
    """Explain the delay of a compilation, once per process."""
    logging.getLogger("whovox").info("Compiling for this processor. Later runs use the cache.")


def load_object_file[T](kernels: Sequence[Kernel], link: Callable[[bytes], T]) -> T:
    """Return the result of `link` on the object file that exports `kernels`.

    `link` raises WhovoxError for faulty code. Such code is never cached, and if it came from the
    cache it is compiled again. The cache is beside the package, or else in the user's cache
    directory. If neither is writable, every process compiles.
    """
    names = [f"{kernel.__module__}:{kernel.__name__}" for kernel in kernels]
    cache_paths = _get_cache_paths(names)
    if linked := _link_cached(cache_paths, link):
        return linked
    from filelock import FileLock

    object_code = None
    for path in cache_paths:
        # Processes that start together wait for one compilation, which takes 400 MB.
        with suppress(OSError, ModelError), FileLock(path.with_suffix(".lock")):
            if linked := _link_cached([path], link):
                return linked
            linked = link(object_code := object_code or _run_compiler(names))
            write_output(OutputFile(path, KERNEL_CACHE), zlib.compress(object_code))
            return linked
    return link(object_code or _run_compiler(names))


def _get_cache_paths(kernel_names: list[str]) -> list[Path]:
    target = [llvmlite.__version__, llvm.get_process_triple(), describe_processor()]
    key = repr([kernel_names, compute_kernels_digest(), target])
    file_name = f"kernels-{hashlib.sha256(key.encode()).hexdigest()[:16]}.z"
    directories = Path(__file__).with_name("__pycache__"), platformdirs.user_cache_path("whovox")
    return [directory / file_name for directory in directories]


def _link_cached[T](cache_paths: list[Path], link: Callable[[bytes], T]) -> T | None:
    for path in cache_paths:
        with suppress(OSError, zlib.error, WhovoxError):  # zlib's checksum detects a corrupt file.
            return link(zlib.decompress(path.read_bytes()))
    return None


def _run_compiler(kernel_names: list[str]) -> bytes:
    log_compilation()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    # Numba would optimise each kernel again inside each of its callers. `aot` does it once.
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", "whovox.native.aot", *kernel_names]
    try:
        process = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise WhovoxError(
            f"compiling the kernels failed: {sys.executable!r} cannot be started "
            f"({error.strerror}); sys.executable must be a Python interpreter"
        ) from error
    if process.returncode:
        raise _make_compilation_error(process.returncode, process.stderr.decode(errors="replace"))
    return process.stdout


def _make_compilation_error(exit_status: int, stderr: str) -> WhovoxError:
    if exit_status < 0:
        cause = signal.Signals(-exit_status).name
    else:
        # A Numba exception's message has many lines, so the last line does not name it.
        exceptions = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", stderr, re.MULTILINE)
        cause = (exceptions or stderr.strip().splitlines() or [f"status {exit_status}"])[-1]
    problem = f"compiling the kernels failed ({cause})"
    if cause == "SIGKILL" or re.search(r"MemoryError|bad_alloc|out of memory", stderr):
        return WhovoxError(f"{problem}; check that 400 MB of memory are free")
    return make_toolchain_error(problem)
