"""The container format of whovox's files: a checksummed header, then aligned, tagged sections.

docs/formats.md has the layout. The header is the same in every version, so that corruption is never
mistaken for a newer file.
"""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

from whovox.errors import ModelError

MAX_FILE_BYTES = 1 << 26

_HEADER = struct.Struct("<4sIII")  # magic, CRC-32 of all following bytes, version, file size
_CHECKSUM_END = 8
_SECTION_HEADER = struct.Struct("<4sI")  # tag, payload size


def pack_container(magic: bytes, version: int, sections: Mapping[bytes, bytes]) -> bytes:
    """Return a file with `sections`, by tag. Every payload starts at a multiple of four bytes."""
    body = b"".join(
        _SECTION_HEADER.pack(tag, len(payload)) + payload + bytes(-len(payload) % 4)
        for tag, payload in sections.items()
    )
    covered_bytes = _HEADER.pack(magic, 0, version, _HEADER.size + len(body))[_CHECKSUM_END:] + body
    return magic + struct.pack("<I", zlib.crc32(covered_bytes)) + covered_bytes


def unpack_container(data: bytes, magic: bytes, version: int) -> dict[bytes, bytes]:
    """Return the sections of a file of any version up to `version`, by tag.

    A ModelError's message follows the file's name.
    """
    if not data.startswith(magic):
        problem = "is not a whovox model" if data else "is empty"
        raise ModelError(f"{problem}; give another path, or move this file away")
    if len(data) < _HEADER.size:
        raise make_corrupt_error(f"it is truncated to {len(data)} bytes")
    _, expected_crc, file_version, file_size = _HEADER.unpack_from(data)
    if file_size != len(data):
        raise make_corrupt_error(f"it has {len(data):,} bytes, expected {file_size:,}")
    if (actual_crc := zlib.crc32(memoryview(data)[_CHECKSUM_END:])) != expected_crc:
        raise make_corrupt_error(f"CRC-32 is {actual_crc:08x}, expected {expected_crc:08x}")
    if not 1 <= file_version <= version:
        raise ModelError(
            f"has format version {file_version}, and this whovox reads up to version {version}; "
            "upgrade whovox"
        )
    sections, offset = {}, _HEADER.size
    while offset + _SECTION_HEADER.size <= file_size:
        tag, payload_size = _SECTION_HEADER.unpack_from(data, offset)
        offset += _SECTION_HEADER.size
        sections[tag] = data[offset : offset + payload_size]
        offset += payload_size + -payload_size % 4
    if offset != file_size:
        raise make_corrupt_error(f"its sections end at byte {offset:,}, expected {file_size:,}")
    return sections


def get_container_version(data: bytes) -> int:
    """Return the format version of a file that `unpack_container` has accepted."""
    version: int = _HEADER.unpack_from(data)[2]
    return version


def make_corrupt_error(cause: str) -> ModelError:
    """Return the error for a corrupt file. Its message follows the file's name."""
    return ModelError(f"is corrupt ({cause}); restore it from a backup, or move it away")


def read_container_bytes(path: Path) -> bytes:
    """Return up to MAX_FILE_BYTES of a file, so that `unpack_container` rejects a larger one."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES)
    except FileNotFoundError as error:
        raise ModelError(
            f"there is no model at {path}; check the path, or enroll a speaker to create one"
        ) from error
    except OSError as error:
        raise ModelError(
            f"{path} cannot be read: {error.strerror}; check the path and its permissions"
        ) from error
