"""The one guarded, atomic write of every file that whovox produces.

Call `check_outputs` with all of a command's outputs before it computes them, and `write_output`
for each afterwards. An existing file is replaced only if it is empty or its content is of the same
`OutputKind`. Symbolic links are followed.

    base, report = OutputFile(path, BASE, force=force), OutputFile(report_path, REPORT)
    check_outputs(base, report)
    write_output(report, html)
"""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import BinaryIO

from whovox.errors import ModelError
from whovox.storage import atomic_file


@dataclass(frozen=True)
class OutputKind:
    """A file format that whovox writes, and how to recognise it by content."""

    description: str  # Completes "PATH exists and is not ...".
    matches: Callable[[BinaryIO], bool]  # Gets a non-empty regular file at offset 0.
    private: bool = False  # Biometric data: mode 0600, and never written to a pipe or device.
    is_cache: bool = False  # Can be recomputed, and has concurrent writers that hold no lock.
    remedy: str = "choose another path, or remove the file"


@dataclass(frozen=True)
class OutputFile:
    """A path to write. With `force`, a regular file of any content is replaced."""

    path: Path
    kind: OutputKind
    force: bool = False


def check_outputs(
    *outputs: OutputFile | None, inputs: Iterable[Path] = (), create_directories: bool = False
) -> None:
    """Raise a ModelError unless every output can be written without losing data.

    `None` stands for an option that was not given. No output may be the same file as another
    output or as one of `inputs`. A missing parent directory is an error unless
    `create_directories` is true. Nothing is created or modified.
    """
    files = [output for output in outputs if output and not _is_stream(output)]
    for first, second in combinations(files, 2):
        if _is_same_file(first.path, second.path):
            raise ModelError(
                f"the outputs {first.path} and {second.path} are the same file; "
                "give each output a different path"
            )
    for input_path in inputs:
        for output in files:
            if _is_same_file(output.path, input_path):
                raise ModelError(
                    f"the output {output.path} is the input {input_path}; choose another path"
                )
    for output in files:
        atomic_file.check_writable(output.path, create_directories=create_directories)
        _check_content(output)


def write_output(output: OutputFile, content: atomic_file.Content) -> None:
    """Check `output` again, and replace it atomically, creating any missing parent directory.

    `content` is bytes, or a function that writes them to a binary file. A pipe, a terminal or the
    process's own stdout is appended to. The caller holds `locking.lock_file` for a model or sketch.
    """
    path, kind = output.path, output.kind
    if not _is_stream(output):
        check_outputs(output, create_directories=True)
        atomic_file.replace_file(path, content, private=kind.private, is_cache=kind.is_cache)
        return
    sys.stdout.flush()
    descriptor = _find_standard_descriptor(path.stat())
    try:
        # Reopening a redirected stdout would give it a second, independent file offset.
        with open(descriptor or path, "ab", closefd=not descriptor) as stream:
            atomic_file.write_content(stream, content)
    except OSError as error:
        raise ModelError(
            f"{path} cannot be written: {error.strerror}; choose another path"
        ) from error


def _is_stream(output: OutputFile) -> bool:
    """Return whether `output` is a stream, or raise ModelError for an unsuitable special file."""
    try:
        status = output.path.stat()
    except OSError:
        return False
    mode = status.st_mode
    if not output.kind.private and (
        stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or _find_standard_descriptor(status)
    ):
        return True
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        raise ModelError(
            f"{output.path} cannot be written: it is not a regular file; choose another path"
        )
    return False


def _find_standard_descriptor(status: os.stat_result) -> int | None:
    """Return 1 or 2 if stdout or stderr is open on the file that has `status`."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return first.resolve() == second.resolve()


def _check_content(output: OutputFile) -> None:
    if output.force:
        return
    path, kind = output.path, output.kind
    try:
        with path.open("rb") as file:
            if not file.peek(1) or kind.matches(file):
                return
    except FileNotFoundError:
        return
    except OSError as error:
        raise ModelError(
            f"{path} cannot be read to check its content: {error.strerror}; {kind.remedy}"
        ) from error
    raise ModelError(
        f"{path} exists and is not {kind.description}, so it is not replaced; {kind.remedy}"
    )
