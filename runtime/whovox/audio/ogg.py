"""Detects the Ogg files in which libsndfile would miss a track or a gap (RFC 3533)."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from whovox.audio.timestamps import TOLERANCE_SECONDS

# Capture pattern, flags, granule position and segment count.
_PAGE_HEADER = struct.Struct("<4sxBq12xB")
_CONTINUED_PACKET, _FIRST_PAGE, _LAST_PAGE = 1, 2, 4
_FULL_SEGMENT_BYTES = 255
_OPUS_RATE = 48000
# Samples per frame for each configuration: SILK, hybrid, CELT (RFC 6716, section 3.1).
_OPUS_FRAME_LENGTHS = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4
# Samples per packet for each first byte. 0 means that the second byte has the frame count.
_OPUS_PACKET_LENGTHS = [_OPUS_FRAME_LENGTHS[toc >> 3] * (1, 2, 2, 0)[toc & 3] for toc in range(256)]


def is_single_continuous_stream(file: BinaryIO) -> bool:
    """Return whether `file` has one stream, whose granule positions match its packet durations."""
    pages = _read_pages(file)
    _, _, _, header = next(pages, (0, 0, b"", b""))
    if header.startswith(b"OpusHead"):
        rate, packet_lengths = _OPUS_RATE, _OPUS_PACKET_LENGTHS
    elif header.startswith(b"\1vorbis") and len(header) > 28:
        rate = int.from_bytes(header[12:16], "little")
        # Encoders use mode 0 for short blocks and mode 1 for long ones. Blocks overlap by half.
        short_length, long_length = 1 << (header[28] & 15), 1 << (header[28] >> 4)
        packet_lengths = [short_length // 2 or 1] * 2 + [long_length // 2 or 1] * 2
        packet_lengths *= 64
    else:
        return False
    expected_granule = None
    for flags, granule, segment_sizes, body in pages:
        if flags & _FIRST_PAGE:
            return False
        if expected_granule is None:
            expected_granule = granule if granule > 0 else None
            continue
        offset, starts_packet = 0, not flags & _CONTINUED_PACKET
        for size in segment_sizes:
            if starts_packet and size:
                expected_granule += packet_lengths[body[offset]] or (
                    _OPUS_FRAME_LENGTHS[body[offset] >> 3] * (body[offset + (size > 1)] & 63)
                )
            offset += size
            starts_packet = size < _FULL_SEGMENT_BYTES
        # The last page's granule position trims padding, and an incomplete packet is not counted.
        is_comparable = granule >= 0 and starts_packet and not flags & _LAST_PAGE
        if is_comparable and abs(granule - expected_granule) > TOLERANCE_SECONDS * rate:
            return False
    return True


def _read_pages(file: BinaryIO) -> Iterator[tuple[int, int, bytes, bytes]]:
    """Yield each page's flags, granule position, segment sizes and body, up to an invalid one."""
    file.seek(0)
    while len(header := file.read(_PAGE_HEADER.size)) == _PAGE_HEADER.size:
        capture_pattern, flags, granule, segment_count = _PAGE_HEADER.unpack(header)
        segment_sizes = file.read(segment_count)
        body = file.read(body_size := sum(segment_sizes))
        if capture_pattern != b"OggS" or len(body) < body_size:
            return
        yield flags, granule, segment_sizes, body
