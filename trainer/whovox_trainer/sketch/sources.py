"""Resolves corpora, audio files and `.npy` arrays into the inputs of parallel jobs."""

import os
import re
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whovox_trainer.data.corpus import find_audio_files, read_corpus
from whovox_trainer.data.kaldi import is_kaldi_directory
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError
from whovox_trainer.sketch.errors import SketchError
from whovox_trainer.sketch.validation import check_points, check_size

type Source = str | os.PathLike[str] | Recording

MAX_SLICE_VALUES = 1 << 20

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class ArraySlice:
    """The rows from `start` up to `stop` of a `.npy` file."""

    path: Path
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def read_points(self) -> np.ndarray:
        """Return the rows from a new memory map, so that no other rows stay resident."""
        return _map_array(self.path)[self.start : self.stop]


def resolve_sources(sources: Source | Iterable[Source]) -> tuple[list[Recording], list[ArraySlice]]:
    """Return the distinct recordings or array slices of `sources`, sorted by path."""
    recordings: list[Recording] = []
    array_paths: set[Path] = set()
    for source in [sources] if isinstance(sources, str | os.PathLike | Recording) else sources:
        if isinstance(source, Recording):
            recordings.append(source)
        elif (path := Path(source)).suffix.lower() == ".npy":
            array_paths.add(path.resolve())
        else:
            recordings += _find_recordings(path)
    if recordings and array_paths:
        raise SketchError("the sources mix speech and arrays; create a separate sketch for each")
    distinct = {
        (recording.path.resolve(), str(recording.span)): recording for recording in recordings
    }
    return [distinct[key] for key in sorted(distinct)], list(_slice_arrays(sorted(array_paths)))


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Prefix `path` to the message of a SketchError."""
    try:
        yield
    except SketchError as error:
        raise SketchError(f"{path}: {error}") from error


def _find_recordings(path: Path) -> list[Recording]:
    if not path.exists():
        raise CorpusError(f"{path} does not exist; give a corpus, an audio file or a .npy file")
    if path.suffix.lower() == ".wvs":
        raise SketchError(f"{path} is a sketch; combine sketches with `whovox sketch merge`")
    is_table = path.is_file() and path.suffix.lower() in _TABLE_SUFFIXES
    if path.suffix.lower() == ".npz" or (is_table and _is_numeric_table(path)):
        raise SketchError(
            f"{path} contains numeric data, which is read only from a .npy file; "
            "write it with numpy.save, with shape (points, features)"
        )
    if is_table or is_kaldi_directory(path):
        return read_corpus(path, missing_ok=True)
    # A sketch needs no speaker labels, so a directory may have any layout.
    audio_paths = find_audio_files(path) if path.is_dir() else [path]
    if not audio_paths:
        raise CorpusError(f"{path} contains no audio files; list .npy files individually")
    return [Recording(audio_path, "") for audio_path in audio_paths]


def _is_numeric_table(path: Path) -> bool:
    """Return whether the first rows after the header have digits, and no letter but exponents."""
    with path.open("rb") as file:
        rows = file.read(4096).partition(b"\n")[2]
    return bool(re.search(rb"\d", rows)) and not re.search(rb"[a-df-z]", rows.lower())


def _slice_arrays(paths: Iterable[Path]) -> Iterator[ArraySlice]:
    feature_count = None
    for path in paths:
        array = _map_array(path)
        with prefix_errors(path):
            check_points(array, feature_count)
            check_size(1, feature_count := array.shape[1])
        if not len(array):
            raise SketchError(f"{path} has no rows; omit it")
        slice_length = MAX_SLICE_VALUES // feature_count
        for start in range(0, len(array), slice_length):
            yield ArraySlice(path, start, min(start + slice_length, len(array)))


def _map_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise SketchError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise SketchError(
            f"{path} is not a complete numeric array, and pickles are never loaded; "
            "write it with numpy.save"
        ) from error
