"""Atomic replacement of a file, through a temporary file in the same directory."""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from whovox.errors import ModelError

type Content = bytes | Callable[[BinaryIO], object]  # The bytes, or a function that writes them.


def check_writable(path: Path, *, create_directories: bool = False) -> None:
    """Raise ModelError if `path` could not be replaced. Nothing is created or modified.

    The directory must be writable too. It may be missing only if `create_directories` is true.
    """
    if path.is_dir():
        raise ModelError(f"{path} is a directory; give the path of a file in it")
    if path.exists() and not os.access(path, os.W_OK):
        raise make_write_error(path, "the file is read-only")
    if path.exists() and not path.is_file():
        return  # A device or a pipe is written in place, if at all.
    ancestors = path.resolve().parents
    directory = next(filter(Path.exists, ancestors), ancestors[0])
    if not directory.is_dir():
        raise make_write_error(path, f"{directory} is not a directory", "choose another path")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise make_write_error(path, f"the directory {directory} is read-only")
    if directory != ancestors[0] and not create_directories:
        remedy = "create it, or choose another path"
        raise make_write_error(path, "its directory does not exist", remedy)


def write_content(file: BinaryIO, content: Content) -> None:
    """Write `content` to an open `file`."""
    if callable(content):
        content(file)
    else:
        file.write(content)


def replace_file(path: Path, content: Content, *, private: bool, is_cache: bool = False) -> None:
    """Replace `path` atomically, and keep the owner, group and mode of an existing file.

    It does not check what it replaces, so only `output_file.write_output` may call it.
    A `private` file starts with mode 0600, and never keeps permissions for other users.
    With `is_cache`, the content is not synchronised to the disk.
    """
    check_writable(path, create_directories=True)
    if path.exists() and not path.is_file():
        raise make_write_error(path, "it is not a regular file", "choose another path")
    target_path = path.resolve()
    if private and not is_cache:
        # A fixed name, so that the next write removes the biometric data that a killed one left.
        temporary_path = target_path.with_name(f".{target_path.name}.draft")
    else:  # These writers hold no lock.
        temporary_path = target_path.with_name(f".whovox-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if private else 0o666
    try:
        target_path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.unlink(missing_ok=True)
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as file:
            if target_path.exists() and os.name == "posix":
                _copy_permissions(file.fileno(), target_path.stat(), private=private)
            write_content(file, content)
            if not is_cache:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except BaseException as error:
        with suppress(OSError):
            temporary_path.unlink()
        if not isinstance(error, OSError):
            raise
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "free some disk space, and try again"
            raise make_write_error(path, error.strerror, remedy) from error
        raise make_write_error(path, error.strerror) from error


def _copy_permissions(descriptor: int, source_status: os.stat_result, *, private: bool) -> None:
    """Copy what is permitted: only root may change an owner, and some file systems have none."""
    mode = stat.S_IMODE(source_status.st_mode) & (0o770 if private else 0o777)
    try:
        os.fchown(descriptor, -1, source_status.st_gid)
    except OSError:
        mode &= ~0o070  # Those permissions belonged to another group.
    with suppress(OSError):
        os.fchmod(descriptor, mode)
        os.fchown(descriptor, source_status.st_uid, -1)


def make_write_error(
    path: Path, cause: str | None, remedy: str = "change the permissions, or choose another path"
) -> ModelError:
    """Return the error for a `path` that cannot be written."""
    return ModelError(f"{path} cannot be written: {cause}; {remedy}")
