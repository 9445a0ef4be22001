"""Splits concatenated recordings and repairs stale headers, which a decoder would trust.

libsndfile stops without an error at the size that a WAV or AIFF header states, and at the end of an
Ogg file's first stream. It reports a FLAC file's ID3v1 tag as corruption.
"""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from whovox.audio.signatures import (
    CHUNKED_FORMATS,
    LONG_TAG_SIGNATURE,
    ByteOrder,
    read_magic,
    read_range,
)
from whovox.audio.spooling import READ_SIZE, spool_pipe, spool_range
from whovox.errors import AudioError

_ID3V1_SIZE = 128
# An Ogg page's capture pattern, version and flags (RFC 3533).
_OGG_FIRST_PAGE, _OGG_DATA_PAGE = b"OggS\0\2", b"OggS\0\0"
_MAX_CHUNK_COUNT = 1000
_CHUNK_ID = re.compile(rb"[ -~]{4}")


class _Extent(NamedTuple):
    """A recording's end offset in its file, and a patch at an offset from the recording's start."""

    end: int
    patch: bytes = b""
    patch_offset: int = 0


def split_recordings(file: BinaryIO) -> Iterator[BinaryIO]:
    """Yield each recording in the unbuffered `file` as a seekable file with a correct header.

    A seekable file with one intact recording is yielded itself. Anything else is copied.
    """
    if not file.seekable():
        with spool_pipe(file) as copy:
            yield from split_recordings(copy)
        return
    start, file_size = 0, file.seek(0, os.SEEK_END)
    if not file_size:
        raise AudioError("the file is empty; record or copy it again")
    whole_file = _Extent(file_size)
    if read_magic(file) == b"fLaC" and _is_id3v1_tag(file, file_size - _ID3V1_SIZE, file_size):
        file_size -= _ID3V1_SIZE
    while start < file_size:
        extent = _find_extent(file, start, file_size)
        if not start and extent == whole_file:
            yield file
        else:
            with spool_range(file, start, extent.end) as copy:
                copy.seek(extent.patch_offset)
                copy.write(extent.patch)
                yield copy
        start = extent.end


def _find_extent(file: BinaryIO, start: int, file_size: int) -> _Extent:
    magic = read_range(file, start, 4)
    if magic in CHUNKED_FORMATS:
        return _find_chunked_extent(file, start, file_size, CHUNKED_FORMATS[magic])
    if magic == b"OggS":
        # The first pages of multiplexed streams all precede the first data page.
        data_offset = _find_bytes(file, _OGG_DATA_PAGE, start, file_size)
        return _Extent(_find_bytes(file, _OGG_FIRST_PAGE, data_offset, file_size))
    return _Extent(file_size)


def _find_chunked_extent(file: BinaryIO, start: int, file_size: int, order: ByteOrder) -> _Extent:
    """Return the extent of the WAV, RF64 or AIFF at `start`, with a patch for a stale data size.

    In a finalised file, the stated samples are followed by nothing, metadata or another recording.
    Any other bytes are samples that a killed recorder did not add to the header.
    """
    header = read_range(file, start, 36)
    if not (data_start := _find_data_offset(file, start, order)):
        return _Extent(file_size)
    if header.startswith(b"RF64"):  # Its sizes are in the ds64 chunk, which comes first.
        form_size_field, field_offset, field_width = header[20:28], 28, 8
    else:
        form_size_field, field_offset, field_width = header[4:8], data_start - 4 - start, 4
    stated_size = int.from_bytes(read_range(file, start + field_offset, field_width), order)
    data_end = data_start + stated_size
    padded_end = data_end + stated_size % 2
    form_end = max(start + 8 + int.from_bytes(form_size_field, order), data_end)
    for offset in (form_end, form_end + 1):  # Not every writer pads to an even size.
        if offset < file_size and read_range(file, offset, 4) in CHUNKED_FORMATS:
            return _Extent(offset)
    actual_size = min(file_size - data_start, 256**field_width - 1)
    if (
        padded_end >= file_size
        or (stated_size and form_end == file_size)
        or any(_is_metadata(file, offset, file_size, order) for offset in {data_end, padded_end})
        or actual_size <= stated_size
    ):
        return _Extent(file_size)
    return _Extent(file_size, actual_size.to_bytes(field_width, order), field_offset)


def _find_data_offset(file: BinaryIO, start: int, order: ByteOrder) -> int | None:
    """Return the offset of the payload of the `data` or `SSND` chunk, if there is one."""
    offset = start + 12
    for _ in range(_MAX_CHUNK_COUNT):
        header = read_range(file, offset, 8)
        if len(header) < 8:
            break
        if header.startswith((b"data", b"SSND")):
            return offset + 8
        chunk_size = int.from_bytes(header[4:], order)
        offset += 8 + chunk_size + chunk_size % 2
    return None


def _is_metadata(file: BinaryIO, offset: int, file_size: int, order: ByteOrder) -> bool:
    """Return whether `offset` starts a tag, or a chunk with a printable ID and a size that fits."""
    header = read_range(file, offset, 8)
    chunk_end = offset + 8 + int.from_bytes(header[4:], order)
    if _CHUNK_ID.match(header) and chunk_end <= file_size:
        return True
    return bool(LONG_TAG_SIGNATURE.match(header)) or _is_id3v1_tag(file, offset, file_size)


def _is_id3v1_tag(file: BinaryIO, offset: int, file_size: int) -> bool:
    return 0 < offset == file_size - _ID3V1_SIZE and read_range(file, offset, 3) == b"TAG"


def _find_bytes(file: BinaryIO, pattern: bytes, start: int, file_size: int) -> int:
    """Return the first offset of `pattern` from `start`, or `file_size` if it is absent."""
    for offset in range(start, file_size, READ_SIZE):
        if (index := read_range(file, offset, READ_SIZE + len(pattern)).find(pattern)) >= 0:
            return offset + index
    return file_size
