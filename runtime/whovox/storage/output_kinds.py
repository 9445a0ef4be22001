"""The kinds of file that whovox writes, and how each is recognised by its content."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from whovox.errors import ModelError
from whovox.storage import container
from whovox.storage.output_file import OutputFile, OutputKind, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_plot(path: Path, figure: Figure, *, dpi: int | None = None) -> None:
    """Write `figure` as a `PLOT`, in the format of the suffix of `path`: .png, .svg or .pdf."""
    image_format = path.suffix.lower().removeprefix(".") or "png"
    metadata = {"Software" if image_format == "png" else "Creator": "whovox"}
    figure.savefig(buffer := BytesIO(), format=image_format, dpi=dpi, metadata=metadata)
    write_output(OutputFile(path, PLOT), buffer.getvalue())


def read_sections(file: BinaryIO, magic: bytes, version: int) -> dict[bytes, bytes]:
    """Return the sections of `file` by tag, or {} if it is corrupt or of another format."""
    with suppress(ModelError):
        return container.unpack_container(file.read(container.MAX_FILE_BYTES), magic, version)
    return {}


def _read_model_sections(file: BinaryIO) -> dict[bytes, bytes]:
    from whovox.storage import model_file  # It imports NumPy, which `whovox --help` must not.

    return read_sections(file, model_file.MODEL_MAGIC, model_file.MODEL_VERSION)


def _is_base(file: BinaryIO) -> bool:
    sections = _read_model_sections(file)
    return b"TALY" in sections and sections.get(b"NAME") == b""


def _is_scores(file: BinaryIO) -> bool:
    """Several score columns require the header, to differ from a Kaldi `segments` file."""
    lines = iter(partial(file.readline, 1 << 16), b"")
    first_line = next(lines)
    score_pattern = rb" (?:-?\d+\.\d\d(?:\d\d)?|-inf|nan)"
    if first_line.startswith(f"{SCORES_HEADER} ".encode()):
        score_pattern = rb"(?:%b){2,}" % score_pattern
    else:
        lines = chain([first_line], lines)
    return all(map(re.compile(rb"\S+ \S+%b\r?\n" % score_pattern).fullmatch, lines))


def _is_mixture(file: BinaryIO) -> bool:
    with suppress(ValueError, RecursionError):
        document = json.loads(file.read(container.MAX_FILE_BYTES))
        expected_keys = {"file", "method", "unexplained", "weights", "means", "variances"}
        return isinstance(document, dict) and document.keys() == expected_keys
    return False


def _make_matcher(pattern: bytes, byte_count: int) -> Callable[[BinaryIO], bool]:
    """Return a predicate: whether the first `byte_count` bytes of a file start with `pattern`."""
    return lambda file: bool(re.match(pattern, file.read(byte_count), re.DOTALL))


SCORES_HEADER = "# enrolment test"  # Followed by the bases' names, if there are several.

MODEL = OutputKind(
    "a readable whovox model", lambda file: b"TALY" in _read_model_sections(file), private=True
)
BASE = OutputKind(
    "a base without enrolled speakers",
    _is_base,
    private=True,
    remedy="choose another path, or add --force",
)
BLOB = OutputKind(
    "a blob",
    lambda file: list(_read_model_sections(file)) == [b"BASE", b"ROWS", b"NAME"],
    private=True,
)
SCORES = OutputKind("a whovox scores file", _is_scores)
MIXTURE = OutputKind("a mixture from `whovox sketch fit`", _is_mixture)
REPORT = OutputKind(
    "a whovox report",
    _make_matcher(
        rb'<!doctype html>.{,100}<meta name="generator" content="whovox">'
        # A report from the first release has no generator tag.
        rb"|<!doctype html>.*default-src 'none'; img-src data:.*"
        rb'</h1>\s+<p class="quiet">Base .*?[0-9a-f]{8}\)?: \d+ features in ',
        1 << 16,
    ),
)
PLOT = OutputKind(
    "a whovox plot",
    _make_matcher(  # The metadata that `write_plot` stores in each format.
        rb"\x89PNG.{,200}tEXtSoftware\0whovox"
        rb"|<\?xml.{,2000}<dc:creator>\s*<cc:Agent>\s*<dc:title>whovox<"
        rb"|%PDF.*/Creator \(whovox\)",
        container.MAX_FILE_BYTES,
    ),
)
ARRAY_CACHE = OutputKind(
    "a cached array", _make_matcher(rb"\x93NUMPY", 6), private=True, is_cache=True
)
# The file is named by a digest and never by the user, and a corrupt one must be replaced.
KERNEL_CACHE = OutputKind("compiled kernels", lambda _: True, is_cache=True)
