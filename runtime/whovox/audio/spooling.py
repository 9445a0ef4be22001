"""Copies a pipe or a byte range to an anonymous temporary file, for decoders that must seek.

A file-like view written in Python would lose Ctrl-C and read errors inside a decoder's callback.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import BinaryIO

from whovox.audio.signatures import FILE_SIGNATURE, read_range
from whovox.errors import AudioError

READ_SIZE = 2**16  # bytes


def spool_range(file: BinaryIO, start: int, end: int) -> AbstractContextManager[BinaryIO]:
    """Return a temporary copy of the bytes of `file` from offset `start` up to `end`."""
    offsets = range(start, end, READ_SIZE)
    return _spool(read_range(file, offset, min(READ_SIZE, end - offset)) for offset in offsets)


def spool_pipe(pipe: BinaryIO) -> AbstractContextManager[BinaryIO]:
    """Return a temporary copy of `pipe`. It may be endless, so it must have an audio signature."""
    return _spool(_read_pipe(pipe))


def spool_open_file(file: BinaryIO) -> AbstractContextManager[BinaryIO]:
    """Return a temporary copy of the rest of a caller's `file`, which needs only `read`."""
    try:
        is_binary = isinstance(file.read(0), bytes)
    except (OSError, ValueError) as error:
        raise AudioError(f"it cannot be read ({error}); open it with the mode 'rb'") from error
    if not is_binary:
        raise AudioError("it is in text mode; open it with the mode 'rb'")
    if not (hasattr(file, "seekable") and file.seekable()):
        return spool_pipe(file)
    if not (first_block := file.read(READ_SIZE)) and file.tell():
        raise AudioError("its position is at its end; rewind it with seek(0)")
    return _spool(chain([first_block], iter(lambda: file.read(READ_SIZE), b"")))


def _read_pipe(pipe: BinaryIO) -> Iterator[bytes]:
    header = b""
    while len(header) < 8 and (data := pipe.read(READ_SIZE)):
        header += data
    if header and not FILE_SIGNATURE.match(header):
        raise AudioError(
            "the pipe does not start with the signature of a common audio format; "
            "save it to a file, or send raw samples to `whovox listen -`"
        )
    yield header
    yield from iter(lambda: pipe.read(READ_SIZE), b"")


@contextmanager
def _spool(blocks: Iterable[bytes]) -> Iterator[BinaryIO]:
    """Yield a temporary file of `blocks`. It is unbuffered, as decoders seek its descriptor."""
    import tempfile

    with tempfile.TemporaryFile(buffering=0) as temporary_file:
        try:
            with open(temporary_file.fileno(), "wb", closefd=False) as writer:
                writer.writelines(blocks)
        except OSError as error:
            raise AudioError(
                f"reading it needs a temporary copy in {tempfile.gettempdir()}, which failed "
                f"({error.strerror}); free some space there, or set TMPDIR to another directory"
            ) from error
        yield temporary_file
