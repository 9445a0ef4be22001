"""Generates the files of each export format, as a mapping from relative path to text."""

import re
from importlib.metadata import version
from pathlib import Path

import numpy as np

from whovox import Model
from whovox.kernels.parameters import SAMPLE_RATE
from whovox.kernels.recognition.decision import CLOSED_SET_THRESHOLD_Q8
from whovox.kernels.state import STATUS_SILENCE, STATUS_SPEAKER, STATUS_UNKNOWN
from whovox.storage.model_file import MAX_SPEAKERS, MODEL_MAGIC, MODEL_VERSION
from whovox_export.codegen.declarations import define_array
from whovox_export.codegen.translation import generate_header_structs, generate_kernels
from whovox_export.errors import ExportError

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
MODEL_SOURCE_PATH = "src/whovox_model.c"
C_HEADER_PATH = "include/whovox.h"
ARDUINO_HEADER_PATH = "src/whovox.h"
DEFAULT_EXTRA_SPEAKERS = 4  # The default capacity for speakers who are enrolled on the device.


def encode_blob(model: Model) -> bytes:
    """Return `model` in the form that a device uses in place from flash."""
    return model.enrolled_set.to_bytes(as_blob=True)


def generate_c_library(model: Model, *, max_speakers: int | None = None) -> dict[str, str]:
    """Return the files of a library for CMake, ESP-IDF and Zephyr."""
    build_files = ("CMakeLists.txt", "README.md", "zephyr/module.yml")
    examples = ("examples/listen.c", "examples/command.c", "examples/enrol.c")
    files = {name: _render_template(name) for name in (*build_files, *examples)}
    return files | _generate_sources(model, C_HEADER_PATH, max_speakers)


def generate_arduino_library(model: Model, *, max_speakers: int | None = None) -> dict[str, str]:
    """Return the files of a library for an Arduino sketchbook's `libraries` directory."""
    release = re.split(r"\.?[a-z]", version("whovox"))[0]  # Arduino accepts no version suffix.
    return {
        "library.properties": _render_template("arduino/library.properties", RELEASE=release),
        "examples/PdmListen/PdmListen.ino": _render_template("arduino/PdmListen.ino"),
        **_generate_sources(model, ARDUINO_HEADER_PATH, max_speakers),
    }


def _generate_sources(model: Model, header_path: str, max_speakers: int | None) -> dict[str, str]:
    """Return the header, the API's source, the kernels and the model, which all libraries have."""
    speaker_count = len(model.speakers)
    capacity = speaker_count + DEFAULT_EXTRA_SPEAKERS if max_speakers is None else max_speakers
    min_capacity, max_capacity = max(speaker_count, 1), MAX_SPEAKERS + DEFAULT_EXTRA_SPEAKERS
    if not min_capacity <= capacity <= max_capacity:
        raise ExportError(
            f"max_speakers is {capacity}, and the model has {speaker_count} speakers; "
            f"choose a value from {min_capacity:,} to {max_capacity:,}"
        )
    has_encoder = model.base.backend == "encoder"
    header = _render_template(
        "whovox.h",
        RATE=SAMPLE_RATE,
        MAX_SPEAKERS=capacity,
        ENCODERS=int(has_encoder),
        CLOSED_SET=CLOSED_SET_THRESHOLD_Q8,
        SILENCE=STATUS_SILENCE,
        UNKNOWN=STATUS_UNKNOWN,
        SPEAKER=STATUS_SPEAKER,
        STRUCTS=generate_header_structs(model.base.parameters, has_encoder=has_encoder),
    )
    magic = f"0x{int.from_bytes(MODEL_MAGIC, 'little'):08X}"
    api_source = _render_template("whovox.c", MAGIC=magic, VERSION=MODEL_VERSION)
    kernels = generate_kernels(api_source, has_encoder=has_encoder)
    return {
        header_path: header,
        "src/whovox.c": api_source,
        "src/whovox_kernels.h": _render_template("whovox_kernels.h", KERNELS=kernels),
        MODEL_SOURCE_PATH: _generate_model_source(model),
    }


def _generate_model_source(model: Model) -> str:
    """Return the blob as an array of words, which is aligned and needs no escaping of names."""
    words = [f"0x{word:08X}" for word in np.frombuffer(encode_blob(model), "<u4")]
    lines = [
        f"/* Base {model.base.fingerprint:08x} and {len(model.speakers)} speakers. "
        "Their names and speaker templates are personal data. */",
        '#include "whovox.h"',
        "",
        *define_array("const uint32_t whovox_model", words),
        "const size_t whovox_model_size = sizeof whovox_model;",
    ]
    return "\n".join(lines) + "\n"


def _render_template(name: str, **values: object) -> str:
    """Return the template file `name` with every @KEY@ replaced by values[KEY]."""
    text = (TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8")
    return re.sub("@([A-Z_]+)@", lambda match: str(values[match[1]]), text)
