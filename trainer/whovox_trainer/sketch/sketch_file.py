"""Reads, writes, extends and merges `.wvs` sketch files. docs/formats.md has the layout."""

import hashlib
import logging
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from whovox.base import Base
from whovox.enrolled_set import EnrolledSet
from whovox.errors import ModelError
from whovox.model import PathLike
from whovox.storage.container import (
    make_corrupt_error,
    pack_container,
    read_container_bytes,
    unpack_container,
)
from whovox.storage.locking import lock_file
from whovox.storage.model_file import decode_model
from whovox.storage.output_file import OutputFile, OutputKind, check_outputs, write_output
from whovox.storage.output_kinds import read_sections
from whovox_trainer.sketch.errors import SketchError
from whovox_trainer.sketch.frequencies import DISTRIBUTIONS, Distribution, Frequencies
from whovox_trainer.sketch.sketch import Sketch
from whovox_trainer.sketch.validation import MAX_MAGNITUDE, check_size

MAGIC = b"WVSK"
VERSION = 1

_HEADER = struct.Struct("<QIII")  # point count, frequency count, feature count, distribution index
_TAGS = [b"HEAD", b"FREQ", b"AXES", b"SUMS", b"MOMS", b"BASE"]

SKETCH = OutputKind(
    "a readable whovox sketch", lambda file: bool(read_sections(file, MAGIC, VERSION)), private=True
)


def load(path: PathLike) -> Sketch:
    """Read and validate the sketch at `path`."""
    path = Path(path)
    if not path.exists():
        raise SketchError(f"there is no sketch at {path}; create one with `whovox sketch add`")
    try:
        data = read_container_bytes(path)
    except ModelError as error:
        raise SketchError(str(error)) from error
    if not data.startswith(MAGIC):
        raise SketchError(f"{path} is not a whovox sketch; give a file from `whovox sketch add`")
    try:
        return decode_sketch(data)
    except ModelError as error:
        raise SketchError(f"{path} {error}") from error


def save(sketch: Sketch, path: PathLike) -> None:
    """Write `sketch` atomically. An existing file at `path` must be empty or a sketch."""
    check_outputs(output := OutputFile(Path(path), SKETCH), create_directories=True)
    with lock_file(output.path):
        write_output(output, encode_sketch(sketch))


def is_sketch_file(path: PathLike) -> bool:
    """Return whether `path` has a sketch's magic number or the suffix `.wvs`."""
    with suppress(OSError), Path(path).open("rb") as file:
        if file.read(len(MAGIC)) == MAGIC:
            return True
    return Path(path).suffix.lower() == ".wvs"


def load_reference(
    path: Path,
    like_path: Path | None = None,
    *,
    size: int | None = None,
    distribution: Distribution | None = None,
    seed: int | None = None,
    base: Base | None = None,
) -> Sketch | None:
    """Return the sketch that an addition to `path` must match, or None if it needs a new design.

    That is the sketch at `like_path`, or else at `path`. The keywords are the fields of `Design`;
    one that contradicts the sketch raises SketchError.
    """
    reference = load(path) if path.exists() else None
    if like_path:
        existing, reference = reference, load(like_path)
        if existing and (mismatch := existing.find_mismatch(reference)):
            raise SketchError(f"{path} exists, and is incompatible with {like_path}: {mismatch}")
    if reference is None:
        return None
    reference_path, frequencies = like_path or path, reference.frequencies
    for name, requested, actual in (
        ("size", size, len(frequencies)),
        ("distribution", distribution, frequencies.distribution),
        ("base", base and base.to_bytes(), reference.base and reference.base.to_bytes()),
    ):
        if requested not in (None, actual):
            raise SketchError(
                f"{reference_path} has a different {name}; omit --{name}, or create a new sketch"
            )
    if seed is not None:
        logging.getLogger("whovox.sketch").warning(
            f"--seed has no effect, because the frequencies come from {reference_path}"
        )
    return reference


def add_to_file(path: PathLike, sketch: Sketch) -> Sketch:
    """Add `sketch` to the one at `path`, or create that file, and return the total.

    The file is locked, so concurrent calls lose no data.
    """
    with lock_file(path := Path(path)):
        if path.exists():
            sketch = load(path) + sketch
        write_output(OutputFile(path, SKETCH), encode_sketch(sketch))
    return sketch


def merge_files(
    paths: Sequence[PathLike], output_path: PathLike, *, replace: bool = False
) -> Sketch:
    """Write the sum of the sketches at `paths` to `output_path`, and return it.

    Without `replace`, an existing `output_path` must be empty or one of `paths`.
    """
    if not paths:
        raise SketchError("there are no sketches to merge; give at least one")
    with lock_file(output_path := Path(output_path)):
        total, paths_by_digest = load(paths[0]).copy_empty(), dict[bytes, PathLike]()
        for path in paths:
            if mismatch := total.find_mismatch(sketch := load(path)):
                raise SketchError(
                    f"{paths[0]} and {path} cannot be merged: {mismatch}; "
                    "create compatible sketches with `whovox sketch add --like`"
                )
            digest = hashlib.sha256(sketch.sums.tobytes()).digest()
            if sketch.point_count and digest in paths_by_digest:
                raise SketchError(
                    f"{paths_by_digest[digest]} and {path} contain the same data; omit one"
                )
            total, paths_by_digest[digest] = total + sketch, path
        has_content = output_path.exists() and output_path.stat().st_size > 0
        if has_content and not replace and not any(map(output_path.samefile, paths)):
            raise SketchError(
                f"{output_path} exists, and its data would be lost; "
                "merge it too, choose another output or add --force"
            )
        write_output(OutputFile(output_path, SKETCH, force=replace), encode_sketch(total))
    return total


def encode_sketch(sketch: Sketch) -> bytes:
    """Return the bytes of the `.wvs` file of `sketch`."""
    frequencies = sketch.frequencies
    distribution_index = DISTRIBUTIONS.index(frequencies.distribution)
    payloads = (
        _HEADER.pack(sketch.point_count, *frequencies.standardised.shape, distribution_index),
        frequencies.standardised.astype("<f4").tobytes(),
        np.array([frequencies.centre, frequencies.scales], "<f8").tobytes(),
        sketch.sums.astype("<c16").tobytes(),
        sketch.moments.astype("<f8").tobytes(),
        EnrolledSet(sketch.base).to_bytes() if sketch.base else b"",
    )
    return pack_container(MAGIC, VERSION, dict(zip(_TAGS, payloads, strict=True)))


def decode_sketch(data: bytes) -> Sketch:
    """Invert `encode_sketch`. A ModelError's message follows the file's name."""
    sections = unpack_container(data, MAGIC, VERSION)
    if list(sections) != _TAGS or len(sections[b"HEAD"]) != _HEADER.size:
        raise make_corrupt_error("its sections are not those of a sketch")
    point_count, size, feature_count, distribution_index = _HEADER.unpack(sections[b"HEAD"])
    try:
        check_size(size, feature_count)
    except SketchError as error:
        raise make_corrupt_error(str(error)) from error

    def decode_array(tag: bytes, dtype: str, shape: tuple[int, ...], bound: float) -> np.ndarray:
        payload, expected_size = sections[tag], np.prod(shape) * np.dtype(dtype).itemsize
        if len(payload) != expected_size:
            raise make_corrupt_error(
                f"its {tag.decode()} section has {len(payload):,} bytes, expected {expected_size:,}"
            )
        values = np.frombuffer(payload, dtype).reshape(shape)
        if not (np.abs(values) <= bound).all():
            raise make_corrupt_error(f"its {tag.decode()} section has a value out of range")
        return values.copy()

    standardised = decode_array(b"FREQ", "<f4", (size, feature_count), 100)
    centre, scales = decode_array(b"AXES", "<f8", (2, feature_count), 100 * MAX_MAGNITUDE)
    sums = decode_array(b"SUMS", "<c16", (size,), 1.001 * point_count)
    moments = decode_array(b"MOMS", "<f8", (2, feature_count), 1.001e30 * point_count)
    model_bytes = sections[b"BASE"]
    base = EnrolledSet.from_model_file(decode_model(model_bytes)).base if model_bytes else None
    if point_count > 2**60 or distribution_index >= len(DISTRIBUTIONS) or scales.min() <= 0:
        raise make_corrupt_error("its point count, distribution or scale is out of range")
    if base and (base.backend != "vq" or base.parameters.vector_size != feature_count):
        raise make_corrupt_error(f"its base is not a codebook with {feature_count} features")
    frequencies = Frequencies(standardised, centre, scales, DISTRIBUTIONS[distribution_index])
    return Sketch(frequencies, point_count, sums, moments, base)
