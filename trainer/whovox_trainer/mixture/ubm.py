"""Universal background models (UBMs) for speaker verification, from a sketch or by EM."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from whovox.base import Base
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError
from whovox_trainer.mixture.fitting import check_component_count, fit
from whovox_trainer.mixture.gmm import Mixture
from whovox_trainer.sketch import SketchError, is_sketch_file, load
from whovox_trainer.sketch.sources import Source, resolve_sources
from whovox_trainer.sketch.speech_features import extract_features, resolve_codebook_base
from whovox_trainer.workers import Progress, Workers, ignore_progress

DEFAULT_COMPONENT_COUNT = 64
MIN_FRAMES_PER_COMPONENT = 10
MAX_EM_POSTERIOR_COUNT = 64_000_000  # Frames times components; EM then uses about 3 GB.


def train_ubms(
    sources: Sequence[str | os.PathLike[str]],
    component_count: int = DEFAULT_COMPONENT_COUNT,
    base: Base | None = None,
    *,
    seed: int = 0,
    workers: Workers,
    progress: Progress = ignore_progress,
) -> tuple[dict[str, Mixture], Base]:
    """Return a UBM for each `.wvs` file or corpus in `sources`, and the base of their features.

    All sketches and `base` must agree on that base, which defaults to `compact`. A corpus is fitted
    by EM, which needs the `report` extra.
    """
    check_component_count(component_count)
    paths = list(dict.fromkeys(os.fspath(source) for source in sources))
    sketches = {path: load(path) for path in paths if is_sketch_file(path)}
    for path, sketch in sketches.items():
        if sketch.base is None:
            raise SketchError(f"{path} is a sketch of arrays; a UBM needs a sketch of speech")
        if sketch.base.to_bytes() != (base := base or sketch.base).to_bytes():
            raise SketchError(f"{path} has the features of another base; evaluate it separately")
    base, ubms = resolve_codebook_base(base), {}
    if len(sketches) < len(paths):
        import sklearn  # noqa: F401  # If it is missing, fail before any work.
    for path in paths:
        if path in sketches:
            ubms[path] = fit(sketches[path], component_count, seed=seed, progress=progress)
        else:
            frames = extract_corpus_features([path], base, workers, progress)
            progress("EM", 0, 1)
            ubms[path] = train_ubm_by_em(frames, component_count, seed)
            progress("EM", 1, 1)
    return ubms, base


def train_ubm_by_em(frames: np.ndarray, component_count: int, seed: int = 0) -> Mixture:
    """Fit a UBM to (N, n) `frames`, or to a random subset within MAX_EM_POSTERIOR_COUNT."""
    from whovox_trainer.mixture.em import fit_em

    if len(frames) < (min_frame_count := MIN_FRAMES_PER_COMPONENT * component_count):
        raise CorpusError(
            f"{len(frames):,} speech frames are too few for a UBM of {component_count} components, "
            f"which needs {min_frame_count:,}; give more recordings"
        )
    max_frame_count = MAX_EM_POSTERIOR_COUNT // component_count
    subset = np.random.default_rng(seed).permutation(frames)[:max_frame_count]
    return fit_em(subset, component_count, seed=seed)


def extract_corpus_features(
    sources: Iterable[Source], base: Base, workers: Workers, progress: Progress = ignore_progress
) -> np.ndarray:
    """Return the int16 (frames, n) features of `sources`: the points that their sketch sums."""
    recordings, _ = resolve_sources(sources)
    blocks = [extract_features(base, [])]
    results = workers.map(_extract_recording_features, base, recordings)
    for completed_count, features in enumerate(results, 1):
        blocks.append(features)
        progress("Computing features", completed_count, len(recordings))
    return np.concatenate(blocks)


def _extract_recording_features(base: Base, recording: Recording) -> np.ndarray:
    return extract_features(base, recording.read_blocks())
