"""Prints results to stdout and messages to stderr, with names and paths escaped."""

import errno
import io
import json
import logging
import os
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from whovox.errors import WhovoxError
from whovox.escaping import escape_unprintable as escape_unprintable
from whovox.speaker_names import format_speaker as format_speaker
from whovox.time_ranges import format_timestamp as format_timestamp

if TYPE_CHECKING:
    from whovox.results import Reason

NARROWBAND_WARNING = (
    "the speech is limited to 4 kHz, as on a telephone or a Bluetooth headset, so it may match "
    "only speakers who were enrolled from such audio; enroll them from it in a separate model"
)
REASON_DESCRIPTIONS: dict[Reason, str] = {
    "below_threshold": "score below the threshold",
    "ambiguous": "too close to a second speaker",
    "insufficient_speech": "too little speech",
    "other_speaker": "another enrolled speaker scores higher",
    "no_speakers": "nobody is enrolled",
}


def format_reason(reason: Reason | None, separator: str = "  ") -> str:
    """Return `separator` and the description of `reason`, or "" for None."""
    return "" if reason is None else separator + REASON_DESCRIPTIONS[reason]


def make_reason_field(reason: Reason | None) -> dict[str, Reason]:
    """Return the JSON field for `reason`, which only unknown and rejected records have."""
    return {} if reason is None else {"reason": reason}


def print_result(line: str) -> None:
    """Print `line` to stdout, and flush it."""
    try:
        _write_line(sys.stdout, line)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WhovoxError(
            f"the results cannot be written: {error.strerror}; redirect stdout elsewhere"
        ) from error


def set_utf8_stdout() -> None:
    """Write stdout as UTF-8 with LF line endings, whatever the locale and the platform."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")


def print_json(fields: Mapping[str, object]) -> None:
    """Print `fields` as one line of JSON. It is ASCII, so it contains no control characters."""
    print_result(json.dumps(fields, allow_nan=False))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` in aligned columns, without wrapping or truncation, so that grep works."""
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(_measure_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded_cells = (
            cell + " " * (width - _measure_width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        print_result("  ".join(padded_cells).rstrip())


def print_message(text: object) -> None:
    """Print `text` to stderr on one line."""
    _write_line(sys.stderr, escape_unprintable(text))


def print_warning(text: object) -> None:
    print_message(f"warning: {text}")


def print_error(error: object) -> None:
    print_message(f"error: {error}")


def redirect_closed_streams() -> None:
    """Redirect stdout and stderr to the null device if they are closed (None), as after `>&-`."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115


@contextmanager
def forward_library_logs() -> Generator[None]:
    """Print the records of the `whovox` logger, from INFO upwards, as messages."""
    logger, handler = logging.getLogger("whovox"), _MessageHandler()
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        printers = {logging.ERROR: print_error, logging.WARNING: print_warning}
        printers.get(record.levelno, print_message)(record.getMessage())


def _write_line(stream: TextIO, line: str) -> None:
    """Write and flush `line`. Raises BrokenPipeError on any platform if the reader has closed."""
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError as error:
        # Python flushes the stream once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno == errno.EINVAL and sys.platform == "win32":
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


def _measure_width(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)
