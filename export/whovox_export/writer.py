"""Writes an export to disk. It replaces only the unmodified files of a previous export."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from whovox.errors import ModelError
from whovox.storage.output_file import OutputFile, OutputKind, check_outputs, write_output
from whovox.storage.output_kinds import BLOB
from whovox_export.errors import ExportError
from whovox_export.library import ARDUINO_HEADER_PATH, C_HEADER_PATH, MODEL_SOURCE_PATH

MANIFEST_NAME = ".whovox-export"  # It has one entry per file, in the format of sha256sum.

_MANIFEST_KIND = OutputKind(
    "the manifest of an export",
    lambda file: all(re.fullmatch(rb"[0-9a-f]{64}  .+\n?", line) for line in file),
)


def write_blob(path: Path, blob: bytes) -> None:
    """Write `blob` to `path`, readable only by its owner."""
    with _convert_errors(path):
        write_output(OutputFile(path, BLOB), blob)


def write_library(directory: Path, files: Mapping[str, str]) -> None:
    """Replace the export in `directory` with `files`, or write nothing if any file conflicts."""
    contents = {name: text.encode() for name, text in files.items()}
    new_entries = {_make_entry(name, data) for name, data in contents.items()}
    if directory.is_file():
        raise ExportError(f"{directory} is a file, expected a directory; choose another path")
    with _convert_errors(directory):
        manifest_path = directory / MANIFEST_NAME
        check_outputs(OutputFile(manifest_path, _MANIFEST_KIND), create_directories=True)
        old_entries = set(manifest_path.read_bytes().splitlines() if manifest_path.exists() else [])
        all_entries = old_entries | new_entries
        # A stale header of the other format could be included instead, with other struct sizes.
        for name in (*contents, C_HEADER_PATH, ARDUINO_HEADER_PATH):
            path = directory / name
            if path.exists() and _make_entry(name, path.read_bytes()) not in all_entries:
                raise ExportError(
                    f"{path} was modified, or was not written by an export; "
                    "move it, or choose another directory"
                )
        outputs = {
            name: OutputFile(directory / name, _make_library_kind(name, all_entries))
            for name, data in contents.items()
            # Rewriting an unchanged file would make the firmware rebuild.
            if name == MODEL_SOURCE_PATH
            or not (directory / name).exists()
            or (directory / name).read_bytes() != data
        }
        check_outputs(*outputs.values(), create_directories=True)
        # Both versions of a file are listed until the end, so an interrupted export can be rerun.
        _write_manifest(manifest_path, all_entries)
        for entry in old_entries:
            if (name := entry.partition(b"  ")[2].decode(errors="replace")) not in contents:
                _remove_stale_file(directory, name, entry)
        for name, output in outputs.items():
            write_output(output, contents[name])
        _write_manifest(manifest_path, new_entries)


def _remove_stale_file(directory: Path, name: str, entry: bytes) -> None:
    """Remove the file `name` if it still matches `entry`, and then its empty parent directories."""
    path = directory / name
    is_inside = not Path(name).anchor and ".." not in Path(name).parts
    if is_inside and path.is_file() and _make_entry(name, path.read_bytes()) == entry:
        path.unlink()
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (directory / parent).rmdir()


def _write_manifest(path: Path, entries: Iterable[bytes]) -> None:
    lines = sorted(entries, key=lambda entry: entry.partition(b"  ")[::-1])
    write_output(OutputFile(path, _MANIFEST_KIND), b"".join(line + b"\n" for line in lines))


def _make_entry(name: str, data: bytes) -> bytes:
    """Return a file's manifest line. The digest ignores CRLF line endings, which Git may add."""
    digest = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
    return f"{digest}  {name}".encode()


def _make_library_kind(name: str, entries: set[bytes]) -> OutputKind:
    """Return the kind of the library file `name`, which matches if its digest is in `entries`."""
    return OutputKind(
        "an unchanged file of an export",
        lambda file: _make_entry(name, file.read()) in entries,
        private=name == MODEL_SOURCE_PATH,
    )


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    """Re-raise storage errors as ExportError. `path` is reported if an OSError names no file."""
    try:
        yield
    except ModelError as error:
        raise ExportError(str(error)) from error
    except OSError as error:
        raise ExportError(
            f"{error.filename or path} cannot be replaced: {error.strerror}; "
            "move it, or choose another path"
        ) from error
