"""Decodes MP3, containers and every format that libsndfile lacks, with FFmpeg through PyAV."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, BinaryIO

from whovox.audio.conversion import Samples, convert_blocks
from whovox.audio.decoded_block import BLOCK_LENGTH, DecodedBlock, Gap, make_corrupt_error
from whovox.audio.signatures import LONG_TAG_SIGNATURE
from whovox.audio.timestamps import (
    GapLimit,
    align_frames,
    demux_stream,
    find_common_origin,
    get_origin,
)
from whovox.audio.track_mixing import mix_tracks
from whovox.audio.tracks import select_streams
from whovox.errors import AudioError
from whovox.kernels.parameters import SAMPLE_RATE

if TYPE_CHECKING:
    import av

# An MP3 may lose a few frames, as at a splice: a quarter of a second at 128 kbit/s.
_MAX_MP3_GAP_BYTES = 4096
_SUGGESTED_FORMATS = "WAV, FLAC, MP3, Ogg, Opus, M4A or WebM"


class _UndecodableTrackError(AudioError):
    """No packet of a track could be decoded."""


def decode_with_ffmpeg(
    file: BinaryIO, track: int | None, gap_limit: GapLimit
) -> Iterator[DecodedBlock]:
    """Yield the blocks and gaps of `track`, counted from 1, or else of the mix of all tracks."""
    with _open_container(file) as container:
        if not container.streams.audio:
            raise AudioError("the file has no audio track; check that it is the right file")
        streams = select_streams(container.streams.audio, track)
        if not streams:
            raise AudioError(
                f"the audio's codec is unknown or copy-protected; export it as {_SUGGESTED_FORMATS}"
            )
        if len(streams) == 1 and container.format.name != "ogg":
            frames = _decode_frames(container, streams[0])
            yield from _convert_frames(frames, streams[0], get_origin(container), gap_limit)
            return
        # This consumes packets, so the file is opened again below.
        origin = find_common_origin(container, streams)
        track_indices = [container.streams.audio.index(stream) for stream in streams]
    if len(track_indices) > 1:
        for block in _decode_tracks(file, track_indices, origin, gap_limit):
            yield SAMPLE_RATE, block
        return
    with _open_container(file) as container:
        stream = container.streams.audio[track_indices[0]]
        yield from _convert_frames(_decode_frames(container, stream), stream, origin, gap_limit)


def _decode_tracks(
    file: BinaryIO, track_indices: list[int], origin: float | None, gap_limit: GapLimit
) -> Iterator[Samples]:
    """Yield the mix of several tracks, the default one first, without the undecodable ones.

    Each track has its own demuxer, so memory use does not depend on how they are interleaved.
    """
    errors = []

    def decode_track(track_index: int) -> Generator[Samples]:
        try:
            with _open_container(file) as container:
                stream = container.streams.audio[track_index]
                is_default = track_index == track_indices[0]
                frames = _decode_valid_frames(container, stream, is_default=is_default)
                yield from convert_blocks(_convert_frames(frames, stream, origin, gap_limit), None)
        except _UndecodableTrackError as error:
            errors.append(error)
        except AudioError as error:
            raise AudioError(f"track {track_index + 1}: {error}") from error
        if len(errors) == len(track_indices):
            raise errors[0]

    with contextlib.ExitStack() as stack:
        tracks = [
            stack.enter_context(contextlib.closing(decode_track(index))) for index in track_indices
        ]
        yield from mix_tracks([_preserve_file_offset(file, blocks) for blocks in tracks])


def _preserve_file_offset(file: BinaryIO, blocks: Iterator[Samples]) -> Iterator[Samples]:
    """Restore the offset of `file` before resuming `blocks`, as demuxers share its descriptor."""
    for block in blocks:
        offset = file.tell()
        yield block
        file.seek(offset)


@contextlib.contextmanager
def _open_container(file: BinaryIO) -> Iterator[av.container.InputContainer]:
    """Open `file` with FFmpeg, and translate FFmpeg's errors to AudioError while it is open."""
    import av

    file.seek(0)
    # Opened again by descriptor, so that FFmpeg sees no extension.
    with open(file.fileno(), "rb", buffering=0, closefd=False) as unnamed_file:
        try:
            # With no protocol allowed, a playlist cannot open other files or the network.
            container = av.open(unnamed_file, "r", options={"protocol_whitelist": "none"})
        except (av.FFmpegError, OSError) as error:
            raise AudioError(
                f"the file is truncated, or not audio in a known format; use {_SUGGESTED_FORMATS}"
            ) from error
        try:
            with container:
                yield container
        except av.FFmpegError as error:
            raise make_corrupt_error(str(error.strerror)) from error


def _convert_frames(
    frames: Iterator[av.AudioFrame],
    stream: av.AudioStream,
    origin: float | None,
    gap_limit: GapLimit,
) -> Iterator[DecodedBlock]:
    """Yield `frames` as float32 blocks, aligned with their timestamps unless `origin` is None."""
    import av

    items = frames if origin is None else align_frames(frames, stream, origin, gap_limit)
    # Frames of some 20 ms are joined into blocks, which cost far less to convert.
    fifo = av.AudioFifo()
    for item in items:
        if isinstance(item, Gap):
            yield from _drain_fifo(fifo)
            yield item
            continue
        item.pts = None  # The FIFO rejects a timestamp jump.
        try:
            fifo.write(item)
        except ValueError:  # The rate, sample format or layout has changed.
            yield from _drain_fifo(fifo)
            fifo = av.AudioFifo()
            fifo.write(item)
        if fifo.samples >= BLOCK_LENGTH:
            yield from _drain_fifo(fifo)
    yield from _drain_fifo(fifo)


def _drain_fifo(fifo: av.AudioFifo) -> Iterator[DecodedBlock]:
    """Yield the samples in `fifo`, if any, as one float32 block."""
    import av

    if block := fifo.read():
        float_frame = av.AudioResampler("flt").resample(block)[0]
        yield block.sample_rate, float_frame.to_ndarray().reshape(float_frame.samples, -1)


def _decode_frames(
    container: av.container.InputContainer, stream: av.AudioStream
) -> Iterator[av.AudioFrame]:
    if container.format.name == "mp3":
        return _decode_mp3_frames(container, stream)
    return itertools.chain.from_iterable(map(stream.decode, demux_stream(container, stream)))


def _decode_valid_frames(
    container: av.container.InputContainer, stream: av.AudioStream, *, is_default: bool
) -> Iterator[av.AudioFrame]:
    """Decode one of several tracks, and skip its corrupt packets, which then become gaps.

    Corruption after the first frame of the default track is an error, as in a single-track file.
    """
    import av

    has_frames, error_message = False, None
    for packet in demux_stream(container, stream):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError as error:
            if is_default and has_frames:
                raise
            error_message = str(error.strerror)
            continue
        has_frames = has_frames or bool(frames)
        yield from frames
    if error_message and not has_frames:
        raise _UndecodableTrackError(
            f"no audio track can be decoded ({error_message}); "
            f"export the audio as {_SUGGESTED_FORMATS}"
        )


def _decode_mp3_frames(
    container: av.container.InputContainer, stream: av.AudioStream
) -> Iterator[av.AudioFrame]:
    import av

    # The tags between concatenated MP3s arrive as undecodable packets, and are not a gap.
    gap_bytes, is_concatenated = 0, False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames = []
        gap_bytes += packet.size
        if not frames:
            is_concatenated = is_concatenated or bool(LONG_TAG_SIGNATURE.search(bytes(packet)))
            continue
        if gap_bytes > _MAX_MP3_GAP_BYTES and not is_concatenated:
            raise make_corrupt_error("some of its frames are missing")
        gap_bytes = 0
        yield from frames
