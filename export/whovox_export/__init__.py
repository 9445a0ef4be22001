"""Exports a model for a microcontroller: as a blob, a C99 library or an Arduino library."""

import os
from pathlib import Path
from typing import Literal

from whovox import Model
from whovox_export.errors import ExportError
from whovox_export.library import encode_blob, generate_arduino_library, generate_c_library
from whovox_export.writer import write_blob, write_library

__all__ = ["ExportError", "encode_blob", "export", "generate_arduino_library", "generate_c_library"]


def export(
    model: Model,
    path: str | os.PathLike[str],
    *,
    format: Literal["blob", "c", "arduino"] = "c",
    max_speakers: int | None = None,
) -> None:
    """Write `model` to `path`, which is a file for a blob and a directory for a library.

    `max_speakers` is a library's capacity, including the speakers who are enrolled on the device.
    """
    generators = {"c": generate_c_library, "arduino": generate_arduino_library}
    if format in generators:
        write_library(Path(path), generators[format](model, max_speakers=max_speakers))
    elif format != "blob":
        raise ExportError(f"format is {format!r}, expected 'blob', 'c' or 'arduino'")
    elif max_speakers is not None:
        raise ExportError("max_speakers applies only to a library, not to a blob; omit it")
    else:
        write_blob(Path(path), encode_blob(model))
