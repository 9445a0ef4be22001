"""Output for a server, which must continue when its stdout or stderr is full or closed."""

import io
import os
import queue
import sys
import threading
from collections.abc import Generator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO, cast, override

_MAX_QUEUED_WRITES = 4096
_FLUSH_TIMEOUT_SECONDS = 1


@contextmanager
def write_output_in_background() -> Generator[None]:
    """Write stdout and stderr from threads during the block, and drop what they do not accept."""
    with (
        closing(_BackgroundWriter(sys.stdout)) as stdout,
        closing(_BackgroundWriter(sys.stderr)) as stderr,
        redirect_stdout(cast(TextIO, stdout)),
        redirect_stderr(cast(TextIO, stderr)),
    ):
        yield


class _BackgroundWriter(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._queue: queue.Queue[str] = queue.Queue(_MAX_QUEUED_WRITES)
        self._thread = threading.Thread(target=self._write_queued_text, daemon=True)
        self._thread.start()

    @override
    def write(self, text: str) -> int:
        with suppress(queue.Full):
            self._queue.put_nowait(text)
        return len(text)

    @override
    def close(self) -> None:
        if not self.closed:
            self._queue.shutdown()
            self._thread.join(_FLUSH_TIMEOUT_SECONDS)
        super().close()

    def _write_queued_text(self) -> None:
        # Not through the stream's buffer, whose lock a blocked thread would hold at exit.
        with suppress(queue.ShutDown):
            while True:
                data = self._queue.get().encode(self._stream.encoding, "backslashreplace")
                with suppress(OSError):
                    while data:
                        data = data[os.write(self._stream.fileno(), data) :]
