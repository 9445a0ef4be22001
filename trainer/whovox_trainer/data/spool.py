"""Random access to the segments of an audio file, through a decoded temporary copy.

Seeking instead would not work in every format, and would give different samples after a lossy
decoder or a resampler.
"""

import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Generator
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from whovox import audio
from whovox.audio import SAMPLE_RATE, Samples
from whovox.errors import AudioError
from whovox_trainer.errors import CorpusError


def read_segment(
    path: Path,
    start_seconds: float,
    end_seconds: float | None,
    channel: int | None,
    track: int | None,
) -> Samples:
    """Return a memory-mapped segment of `path`. `end_seconds` may be None or past the file's end.

    Segments can be read in any order and from any thread, and share one decoding of the file.
    """
    modification_time_ns = path.stat().st_mtime_ns if path.exists() else 0
    spool = _open_spool(path.absolute(), modification_time_ns, channel, track)
    stop = sys.maxsize if end_seconds is None else round(end_seconds * SAMPLE_RATE)
    return spool.map_samples(round(start_seconds * SAMPLE_RATE), stop)


class _Spool:
    """A file that is decoded once, on demand, into an anonymous temporary file of int16."""

    def __init__(self, path: Path, channel: int | None, track: int | None) -> None:
        self._path = path
        self._blocks = audio.read_blocks(path, channel=channel, track=track)
        # The suspended generator holds a resampler, which nanobind reports as leaked at exit.
        weakref.finalize(self, cast(Generator[Samples], self._blocks).close)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._sample_count = 0
        self._error: Exception | None = None

    def map_samples(self, start: int, stop: int) -> Samples:
        """Return the samples from index `start` to `stop`, or to the end of the file."""
        with self._lock:
            self._decode_samples(max(stop, start + 1))
            if self._sample_count < stop and self._error:
                raise self._error.with_traceback(None)
            if start >= self._sample_count:
                raise AudioError(
                    f"{self._path}: a segment starts at {start / SAMPLE_RATE:g} s, and the file "
                    f"ends at {self._sample_count / SAMPLE_RATE:g} s; give segments in seconds"
                )
            if (length := min(stop, self._sample_count) - start) <= 0:
                return np.empty(0, np.int16)
            return np.asarray(np.memmap(self._file, np.int16, "r", 2 * start, length))

    def _decode_samples(self, min_sample_count: int) -> None:
        """Extend the spool to `min_sample_count`, the end of the file or the first error."""
        try:
            self._file.seek(0, os.SEEK_END)
            while self._sample_count < min_sample_count and not self._error:
                if (block := next(self._blocks, None)) is None:
                    return
                self._file.write(block.tobytes())
                self._file.flush()
                self._sample_count += len(block)
        except AudioError as error:
            self._error = AudioError(str(error))  # The original's traceback holds the resampler.
        except OSError as error:
            self._error = CorpusError(
                f"{self._path} cannot be decoded into {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a directory with 120 MB free for each hour of a file"
            )


@lru_cache(maxsize=8 + (os.process_cpu_count() or 1))
def _open_spool(
    path: Path, _modification_time_ns: int, channel: int | None, track: int | None
) -> _Spool:
    return _Spool(path, channel, track)
