"""Sketches files or a live stream, in one pass and constant memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np

from whovox.audio import Samples
from whovox.base import Base
from whovox.errors import AudioError
from whovox_trainer.data.recording import Recording
from whovox_trainer.sketch.errors import SketchError
from whovox_trainer.sketch.frequencies import PILOT_POINT_COUNT, Distribution
from whovox_trainer.sketch.sketch import Sketch
from whovox_trainer.sketch.sources import ArraySlice, Source, prefix_errors, resolve_sources
from whovox_trainer.sketch.speech_features import (
    extract_feature_blocks,
    extract_features,
    resolve_codebook_base,
)
from whovox_trainer.sketch.validation import check_size, convert_to_float64
from whovox_trainer.workers import Progress, Workers, ignore_progress, use_workers

# The arguments of `Sketch.add_sums`, and the error message of each unreadable recording.
type _JobResult = tuple[tuple[int, np.ndarray, np.ndarray], list[str]]

MIN_PILOT_SECONDS = 1.0  # Of speech, to estimate the scale.

_PILOT_RECORDING_COUNT = 50
_MAX_RECORDINGS_PER_JOB = 8
_MIN_BATCH_POINTS = 1024


@dataclass(frozen=True, kw_only=True)
class Design:
    """The settings of a new sketch. For speech, `base` defaults to `compact`."""

    size: int | None = None  # The frequency count m; the default grows with the feature count.
    distribution: Distribution = "adapted"
    seed: int = 0
    base: Base | None = None

    def create_sketch(self, points: np.ndarray, base: Base | None = None) -> Sketch:
        """Return an empty sketch at the scale of `points`, which are `base`'s features if given."""
        if base and (seconds := len(points) * base.frame_seconds) < MIN_PILOT_SECONDS:
            raise SketchError(
                f"found {seconds:.1f} s of speech, and a new sketch needs {MIN_PILOT_SECONDS:g} s "
                "to estimate its scale; give more speech, or check the microphone"
            )
        return Sketch.create_for_points(
            points, self.size, distribution=self.distribution, seed=self.seed, base=base
        )


def sketch_files(
    sources: Source | Iterable[Source],
    like: Sketch | Design | None = None,
    *,
    on_unreadable: Callable[[str], None] | None = None,
    workers: Workers | None = None,
    progress: Progress = ignore_progress,
) -> Sketch:
    """Return the sketch of `sources`: either corpora and audio files, or `.npy` arrays.

    A sketch as `like` supplies the frequencies and the base, but none of its data. Otherwise the
    frequencies are drawn at the scale of a pilot sample. An unreadable recording raises AudioError,
    or is skipped and its error message passed to `on_unreadable`.
    """
    like = like or Design()
    recordings, slices = resolve_sources(sources)
    if not recordings and not slices:
        raise SketchError("there are no sources; give a corpus, an audio file or a .npy file")
    if slices and like.base:
        raise SketchError("a sketch with a base is of speech; create a separate one for arrays")
    if isinstance(like, Sketch):
        empty = like.copy_empty()
    elif slices:
        empty = like.create_sketch(_sample_arrays(slices))
    else:
        base = _resolve_speech_base(like)
        pilot = _sample_speech(base, recordings, skip_unreadable=on_unreadable is not None)
        empty = like.create_sketch(pilot, base)

    total = empty
    with use_workers(workers) as pool:
        if slices:
            job_count, results = len(slices), pool.map(_sum_array_slice, empty, slices)
        else:
            _resolve_speech_base(empty)  # Rejects a sketch of arrays before any job starts.
            job_size = min(len(recordings) // 64 + 1, _MAX_RECORDINGS_PER_JOB)
            jobs = list(batched(recordings, job_size, strict=False))
            job_count, results = len(jobs), pool.map(_sum_recordings, empty, jobs)
        for completed_count, (sums, errors) in enumerate(results, 1):
            for error in errors:
                if on_unreadable is None:
                    raise AudioError(error)
                on_unreadable(error)
            total = total.add_sums(*sums)
            progress("Sketching", completed_count, job_count)
    return total


def sketch_stream(chunks: Iterable[Samples], like: Sketch | Design | None = None) -> Sketch:
    """Return the sketch of one recording's 16 kHz mono int16 `chunks`; see `sketch_files`."""
    like = like or Design()
    base = _resolve_speech_base(like)
    blocks = extract_feature_blocks(base, chunks)
    if isinstance(like, Sketch):
        sketch = like.copy_empty()
    else:
        pilot = next(_batch_points(blocks, PILOT_POINT_COUNT), np.empty((0, 0)))
        sketch, blocks = like.create_sketch(pilot, base), chain([pilot], blocks)
    for batch in _batch_points(blocks, _MIN_BATCH_POINTS):
        sketch = sketch.add_points(batch)
    return sketch


def _resolve_speech_base(like: Sketch | Design) -> Base:
    if isinstance(like, Design):
        base = resolve_codebook_base(like.base)
        check_size(1 if like.size is None else like.size, base.parameters.vector_size)
        return base
    if like.base is None:
        raise SketchError("the sketch is of arrays; create a separate one for speech")
    return like.base


def _batch_points(blocks: Iterable[np.ndarray], min_point_count: int) -> Iterator[np.ndarray]:
    """Concatenate `blocks` into batches. Only the last has fewer than `min_point_count` rows."""
    pending_blocks, point_count = [], 0
    for block in filter(len, blocks):
        pending_blocks.append(block)
        if (point_count := point_count + len(block)) >= min_point_count:
            yield np.concatenate(pending_blocks)
            pending_blocks, point_count = [], 0
    if pending_blocks:
        yield np.concatenate(pending_blocks)


def _sample_speech(
    base: Base, recordings: Sequence[Recording], *, skip_unreadable: bool
) -> np.ndarray:
    """Return a pilot sample: the first speech frames of randomly chosen `recordings`."""
    blocks, frame_count = [extract_features(base, [])], 0
    frames_per_recording = PILOT_POINT_COUNT // min(len(recordings), _PILOT_RECORDING_COUNT)
    for index in np.random.default_rng(0).permutation(len(recordings)):
        with suppress(AudioError) if skip_unreadable else nullcontext():
            blocks.append(
                extract_features(base, recordings[index].read_blocks(), frames_per_recording)
            )
            if (frame_count := frame_count + len(blocks[-1])) >= PILOT_POINT_COUNT:
                break
    return np.concatenate(blocks)


def _sample_arrays(slices: Sequence[ArraySlice]) -> np.ndarray:
    """Return a pilot sample: rows drawn uniformly from all `slices`."""
    rng, blocks = np.random.default_rng(0), []
    sample_counts = lengths = np.array([len(array_slice) for array_slice in slices])
    if lengths.sum() > PILOT_POINT_COUNT:
        sample_counts = rng.multinomial(PILOT_POINT_COUNT, lengths / lengths.sum())
    for array_slice, length, sample_count in zip(slices, lengths, sample_counts, strict=True):
        if sample_count:
            with prefix_errors(array_slice.path):
                indices = rng.choice(length, min(sample_count, length), replace=False)
                blocks.append(convert_to_float64(array_slice.read_points()[indices]))
    return np.concatenate(blocks)


def _sum_array_slice(empty: Sketch, array_slice: ArraySlice) -> _JobResult:
    with prefix_errors(array_slice.path):
        return (len(array_slice), *empty.frequencies.compute_sums(array_slice.read_points())), []


def _sum_recordings(empty: Sketch, recordings: Sequence[Recording]) -> _JobResult:
    """Return the sums without the large frequency matrix. A recording that fails adds nothing."""
    total, errors = empty, []
    for recording in recordings:
        try:
            sketch = sketch_stream(recording.read_blocks(), empty)
            total = total.add_sums(sketch.point_count, sketch.sums, sketch.moments)
        except AudioError as error:
            errors.append(str(error))
    return (total.point_count, total.sums, total.moments), errors
