"""Decodes an audio file by its content, with libsndfile where possible and otherwise FFmpeg."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import BinaryIO

from whovox.audio.channel_selection import round_down_to_windows
from whovox.audio.decoded_block import BLOCK_LENGTH, DecodedBlock, make_corrupt_error
from whovox.audio.ffmpeg import decode_with_ffmpeg
from whovox.audio.header_repair import split_recordings
from whovox.audio.ogg import is_single_continuous_stream
from whovox.audio.signatures import CHUNKED_FORMATS, read_magic
from whovox.audio.spooling import spool_open_file
from whovox.audio.timestamps import GapLimit
from whovox.errors import AudioError


def decode_file(
    source: str | os.PathLike[str] | BinaryIO,
    track: int | None = None,
    on_progress: Callable[[float], object] = lambda _fraction: None,
) -> Iterator[DecodedBlock]:
    """Yield the file's rate with each (samples, channels) block, as int16 or float32, and its gaps.

    `track` selects one audio track, counted from 1. Without it several tracks are mixed at 16 kHz.
    `on_progress` gets the fraction of the bytes that the decoder has read.
    """
    try:
        with _open_source(source) as file:
            gap_limit = GapLimit()
            for recording in split_recordings(file):
                gap_limit.file_size += (size := recording.seek(0, os.SEEK_END))
                with closing(_decode_recording(recording, track, gap_limit)) as blocks:
                    for block in blocks:
                        yield block
                        on_progress(min(recording.tell() / size, 1))
    except IsADirectoryError as error:
        raise AudioError("this is a directory; name the audio files in it") from error
    except OSError as error:
        raise AudioError(f"{error.strerror}; check the path and its permissions") from error


def _open_source(source: str | os.PathLike[str] | BinaryIO) -> AbstractContextManager[BinaryIO]:
    if not isinstance(source, str | os.PathLike):
        return spool_open_file(source)
    if "\0" in os.fspath(source):
        raise AudioError("a path cannot contain a zero byte; check where the name came from")
    return Path(source).open("rb", buffering=0)


def _decode_recording(
    file: BinaryIO, track: int | None, gap_limit: GapLimit
) -> Generator[DecodedBlock]:
    if (
        track not in (None, 1)
        or _needs_ffmpeg(file)
        or not (yield from _decode_with_libsndfile(file))
    ):
        yield from decode_with_ffmpeg(file, track, gap_limit)


def _needs_ffmpeg(file: BinaryIO) -> bool:
    """Return whether libsndfile would open `file` but decode only part of it.

    It stops an MP3 at a length that it estimates from the first frame, while its MP3 decoder prints
    on stderr, and it stops a WAV at 4 GiB. In an Ogg file it reads one stream, and ignores gaps.
    """
    magic = read_magic(file)
    if magic == b"OggS":
        return not is_single_continuous_stream(file)
    is_oversized_wav = magic == b"RIFF" and file.seek(0, os.SEEK_END) > 2**32
    return is_oversized_wav or magic.startswith((b"\xff", b"ID3"))


def _decode_with_libsndfile(file: BinaryIO) -> Generator[DecodedBlock, None, bool]:
    """Yield the blocks of `file` and return True, or return False if FFmpeg must decode it."""
    import soundfile

    is_header_checked = read_magic(file) in CHUNKED_FORMATS
    file.seek(0)
    try:
        # By descriptor, so that the extension is ignored. libsndfile closes it even on failure.
        sound_file = soundfile.SoundFile(os.dup(file.fileno()))
    except soundfile.LibsndfileError:
        return False
    # soundfile seeks after each read of a seekable file. That restarts a FLAC or Opus decoder,
    # which is slow, and it fails on a FLAC of unstated length.
    sound_file.seekable = lambda: False
    dtype = "int16" if sound_file.subtype == "PCM_16" else "float32"
    block_length = round_down_to_windows(BLOCK_LENGTH, sound_file.samplerate)
    with sound_file:
        # FFmpeg decodes an MP3 inside a WAV, and a file whose unchecked header states no samples.
        if sound_file.subtype.startswith("MPEG") or not (sound_file.frames or is_header_checked):
            return False
        try:
            while len(block := sound_file.read(block_length, dtype, always_2d=True)):
                yield sound_file.samplerate, block
        except soundfile.LibsndfileError as error:
            raise make_corrupt_error(error.error_string.removeprefix("Error : ")) from error
    return True
