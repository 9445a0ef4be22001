"""The byte signatures of audio formats and metadata tags."""

import re
from typing import BinaryIO, Literal

type ByteOrder = Literal["little", "big"]

# The first bytes of the common formats. The last three are an MP3 or AAC frame, WebM and M4A.
FILE_SIGNATURE = re.compile(
    rb"RIFF|RIFX|RF64|FORM|\.snd|caff|fLaC|OggS|ID3|\xff[\xe2-\xfd]|\x1aE\xdf\xa3|(?s:.{4})ftyp"
)
# The first bytes of an ID3v2 or APE tag, which may be long because it can contain a picture.
LONG_TAG_SIGNATURE = re.compile(rb"ID3[\2-\4]\0|APETAGEX")
# The byte order of each chunk-based format, by magic number.
CHUNKED_FORMATS: dict[bytes, ByteOrder] = {
    b"RIFF": "little",
    b"RF64": "little",
    b"RIFX": "big",
    b"FORM": "big",
}


def read_magic(file: BinaryIO) -> bytes:
    """Return the magic number of `file`: its first four bytes after any ID3v2 tag."""
    header = read_range(file, 0, 10)
    if not header.startswith(b"ID3"):
        return header[:4]
    tag_size = sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:])))
    return read_range(file, 10 + tag_size, 4)


def read_range(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    """Return up to `byte_count` bytes of `file` from `offset`."""
    file.seek(offset)
    return file.read(byte_count)
