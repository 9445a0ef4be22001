"""The sections of a `.wvx` model file and of a device blob. docs/formats.md has the layout."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from whovox.errors import ModelError, SpeakerError
from whovox.kernels.backend import count_weight_words
from whovox.kernels.checks import is_base_valid
from whovox.kernels.parameters import (
    MAX_WEIGHT_WORDS,
    BaseParameters,
    EnrolmentStats,
    SpeakerTemplate,
)
from whovox.kernels.subset import Struct
from whovox.speaker_names import check_storable_name
from whovox.storage.container import (
    get_container_version,
    make_corrupt_error,
    pack_container,
    read_container_bytes,
    unpack_container,
)
from whovox.storage.migration import migrate_version_1_base

MODEL_MAGIC = b"WVXM"
MODEL_VERSION = 2
MAX_SPEAKERS = 10_000
BLOB_TAGS = [b"BASE", b"ROWS", b"NAME"]
MODEL_TAGS = [*BLOB_TAGS, b"TALY", b"NOTE"]

_MAX_BASE_BYTES = BaseParameters.get_dtype().itemsize


@dataclass(frozen=True, eq=False)
class ModelFile:
    """The contents of a file. `templates` and `stats` are record arrays with one item per name."""

    parameters: BaseParameters
    notes: dict[str, Any]
    names: tuple[str, ...]
    templates: np.ndarray
    stats: np.ndarray


def encode_parameters(parameters: BaseParameters) -> bytes:
    """Return the bytes of `parameters`, without the unused words of its weights."""
    unused_bytes = 4 * (MAX_WEIGHT_WORDS - count_weight_words(parameters))
    return bytes(memoryview(parameters).cast("B")[: _MAX_BASE_BYTES - unused_bytes])


def compute_fingerprint(parameters: BaseParameters) -> int:
    """Return the masked CRC-32 of the parameters that a template depends on."""
    offset = BaseParameters.get_field_offset("frontend")
    checksum = zlib.crc32(encode_parameters(parameters)[offset:])
    return checksum ^ (parameters.fingerprint_mask & 0xFFFFFFFF)


def decode_parameters(data: bytes) -> BaseParameters:
    """Invert `encode_parameters`, and validate every size and index."""
    if len(data) > _MAX_BASE_BYTES:
        raise make_corrupt_error(
            f"its base model has {len(data):,} bytes, expected at most {_MAX_BASE_BYTES:,}"
        )
    parameters = BaseParameters.from_buffer_copy(data.ljust(_MAX_BASE_BYTES, b"\0"))
    if not is_base_valid(parameters) or encode_parameters(parameters) != data:
        raise make_corrupt_error("a parameter of its base model is out of range")
    return parameters


def encode_model(model_file: ModelFile, *, as_blob: bool = False) -> bytes:
    """Return the file's bytes. A blob omits the enrolment statistics and the notes."""
    sections = {
        b"BASE": encode_parameters(model_file.parameters),
        b"ROWS": model_file.templates.tobytes(),
        b"NAME": b"".join(name.encode() + b"\0" for name in model_file.names),
    }
    if not as_blob:
        sections[b"TALY"] = model_file.stats.tobytes()
        sections[b"NOTE"] = json.dumps(model_file.notes).encode()
    return pack_container(MODEL_MAGIC, MODEL_VERSION, sections)


def decode_model(data: bytes) -> ModelFile:
    """Invert `encode_model`. A ModelError's message follows the file's name."""
    sections = unpack_container(data, MODEL_MAGIC, MODEL_VERSION)
    if list(sections) == BLOB_TAGS:
        raise ModelError("is a blob for a device; use the model that it was exported from")
    if list(sections) != MODEL_TAGS:
        raise make_corrupt_error(f"its sections are not {b', '.join(MODEL_TAGS).decode()}")
    try:
        notes = json.loads(sections[b"NOTE"])
        *names, unterminated_text = sections[b"NAME"].decode().split("\0", MAX_SPEAKERS)
        for name in names:
            check_storable_name(name)
    except (ValueError, RecursionError, SpeakerError) as error:
        raise make_corrupt_error("its names or notes are not valid text") from error
    if unterminated_text or len(set(names)) < len(names) or not isinstance(notes, dict):
        raise make_corrupt_error("its names or notes are malformed")
    if get_container_version(data) == 1:  # Only the base differs between the versions.
        sections[b"BASE"] = migrate_version_1_base(sections[b"BASE"])
    return ModelFile(
        decode_parameters(sections[b"BASE"]),
        notes,
        tuple(names),
        _decode_records(sections[b"ROWS"], SpeakerTemplate, len(names)),
        _decode_records(sections[b"TALY"], EnrolmentStats, len(names)),
    )


def read_model_file(path: Path) -> ModelFile:
    """Read and validate the file at `path`."""
    data = read_container_bytes(path)
    try:
        return decode_model(data)
    except ModelError as error:
        raise ModelError(f"{path} {error}") from error


def _decode_records(data: bytes, struct_type: type[Struct], count: int) -> np.ndarray:
    if len(data) != (expected_size := count * struct_type.get_dtype().itemsize):
        raise make_corrupt_error(
            f"a section has {len(data):,} bytes, expected {expected_size:,} for {count:,} speakers"
        )
    return np.frombuffer(data, struct_type.get_dtype()).copy()
