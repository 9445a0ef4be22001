"""Replacing an exported library without losing a user's files."""

import hashlib
import os

import pytest

from whovox import Model
from whovox_export import ExportError, export
from whovox_export.writer import MANIFEST_NAME, write_library


def list_paths(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*")} - {MANIFEST_NAME}


def test_write_library_rejects_unlisted_header_of_other_format(tmp_path):
    write_library(tmp_path, {"src/whovox.h": "capacity 200"})
    (tmp_path / MANIFEST_NAME).unlink()
    with pytest.raises(ExportError, match=r"src/whovox\.h"):
        write_library(tmp_path, {"include/whovox.h": "capacity 4"})


def test_write_library_keeps_modified_and_outside_files(tmp_path):
    write_library(directory := tmp_path / "library", {"a.c": "old", "b.c": "old"})
    (directory / "a.c").write_text("user code")
    (tmp_path / "c.c").write_text("user code")
    with (directory / MANIFEST_NAME).open("a") as manifest:
        print(hashlib.sha256(b"user code").hexdigest(), "../c.c", sep="  ", file=manifest)
    write_library(directory, {"d.c": "new"})
    assert list_paths(directory) == {"a.c", "d.c"}
    assert (tmp_path / "c.c").exists()


@pytest.mark.parametrize("write_count", range(4))
def test_write_library_recovers_after_full_disk(tmp_path, monkeypatch, write_count):
    def fake_fsync(_descriptor):
        if next(remaining_writes, None) is None:
            raise OSError(28, "No space left on device")

    write_library(tmp_path, {"a.c": "first", "b.c": "first"})
    remaining_writes = iter(range(write_count))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fake_fsync)
        with pytest.raises(ExportError, match="free some disk space"):
            write_library(tmp_path, {"a.c": "second", "b.c": "second"})
    write_library(tmp_path, {"a.c": "third", "b.c": "third"})
    assert [(tmp_path / name).read_text() for name in list_paths(tmp_path)] == ["third"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"format": "C"}, "format is 'C'"), ({"format": "blob", "max_speakers": 2}, "max_speakers")],
)
def test_export_rejects_invalid_options(tmp_path, options, message):
    with pytest.raises(ExportError, match=message):
        export(Model("compact"), tmp_path / "output", **options)
    assert not list_paths(tmp_path)
