"""Builds an encoder's dataset: band powers of each session in several channels, and its targets.

Sessions are prepared by the workers and cached. They are then concatenated into a memory map, so
that memory does not grow with the hours of speech.
"""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox_trainer.augmentation.perturbation import normalise_peak, perturb_speed
from whovox_trainer.augmentation.pipeline import AugmentationSources, load_waveform
from whovox_trainer.augmentation.synthesis import synthesise_noise, synthesise_tones
from whovox_trainer.cache import compute_cache_key, get_file_signature
from whovox_trainer.data.recording import Recording, read_first_seconds
from whovox_trainer.encoder.band_powers import FrontEndTables
from whovox_trainer.encoder.sampler import COPY_COUNT, EncoderDataset
from whovox_trainer.encoder.teachers import Clip, Teacher
from whovox_trainer.errors import TrainingError
from whovox_trainer.training_data import SYNTHETIC_NOISE_COUNT, TrainingData

CACHE_VERSION = 3  # Increase it when `_prepare_session` would give another result.
MAX_SESSION_SECONDS = 180
# The teacher and the channels are slow, so they get an excerpt: a fraction of a long session.
TEACHER_SECONDS, TEACHER_FRACTION = 6, 0.15
COPY_SECONDS, COPY_FRACTION = 4, 0.3
POOL_SIZE = 32  # Speakers who share a room and a channel, and are each other's impostors.
SPEEDS = (1.0, 1.14, 0.88, 1.07, 0.94, 1.25, 0.8)
NOISE_SPEEDS = (1.0, 0.8, 1.25)


@dataclass(frozen=True)
class _SessionJob:
    """One session, and for each speed the seed of its speaker's room and channel."""

    recordings: tuple[Recording, ...]
    channel_seeds: tuple[tuple[int, ...], ...]


def build_dataset(
    data: TrainingData, teacher: Teacher, tables: FrontEndTables
) -> tuple[EncoderDataset, str]:
    """Return the dataset of the training speakers, and a cache key of its contents."""
    recipe, cache = data.recipe, data.extractor.cache
    speed_count = min(1 + recipe.alterations, len(SPEEDS))
    corpora = np.array([speaker.corpus_index for speaker in data.speakers])
    pools = assign_pools(corpora, speed_count)
    jobs = [
        _SessionJob(
            session.recordings,
            tuple((recipe.seed, *item) for item in enumerate(speaker_pools)),
        )
        for speaker, speaker_pools in zip(data.speakers, pools.T.tolist(), strict=True)
        for session in speaker.sessions
    ]
    keys = _cache_sessions(data, jobs, teacher, tables)
    noises = _prepare_noises(recipe.augmentation_sources, tables, recipe.create_rng("noise"))
    lengths, embeddings = [], []
    with tempfile.TemporaryFile(dir=cache.directory) as file:
        for key in keys:
            session = cache[key]
            lengths.append(session["lengths"].copy())
            embeddings.append(session["embeddings"].copy())
            session["codes"].tofile(file)
        np.concatenate(noises).tofile(file)
        # Copy-on-write, because PyTorch does not accept a read-only array.
        codes = np.asarray(np.memmap(file, np.uint8, "c")).reshape(-1, noises[0].shape[1])
    if not (size := _get_embedding_size(rows.shape[1] for rows in embeddings)):
        raise TrainingError("the teacher found no speech in the corpora; check the recordings")
    all_lengths = np.append(lengths, list(map(len, noises)))
    spans = np.column_stack([np.cumsum(all_lengths) - all_lengths, all_lengths])
    session_counts = [len(speaker.sessions) for speaker in data.speakers]
    dataset = EncoderDataset(
        codes=codes,
        session_spans=spans[: -len(noises)].reshape(len(jobs), speed_count, COPY_COUNT, 2),
        noise_spans=spans[-len(noises) :],
        session_speakers=np.repeat(np.arange(len(data.speakers)), session_counts),
        corpora=corpora,
        pools=pools,
        teacher_embeddings=np.stack([np.resize(rows, (speed_count, size)) for rows in embeddings]),
    )
    return dataset, compute_cache_key(*keys, dataset.session_speakers)


def assign_pools(corpora: np.ndarray, speed_count: int) -> np.ndarray:
    """Return `EncoderDataset.pools` for ascending `corpora`. Each speed has other boundaries."""
    ranks = np.arange(len(corpora)) - np.searchsorted(corpora, corpora)
    shifts = POOL_SIZE * np.arange(speed_count)[:, None] // speed_count
    pools: np.ndarray = corpora * (ranks.max() // POOL_SIZE + 2) + (ranks + shifts) // POOL_SIZE
    return pools


def _cache_sessions(
    data: TrainingData, jobs: Sequence[_SessionJob], teacher: Teacher, tables: FrontEndTables
) -> list[str]:
    """Prepare the `jobs` that are not in the cache, and return the cache key of each job."""
    cache, settings = data.extractor.cache, (tables.hop_length, tables.mel_weights)
    common_key = compute_cache_key(CACHE_VERSION, teacher, *settings, data.extractor.sources_key)
    keys = [
        compute_cache_key(common_key, job, *(get_file_signature(r.path) for r in job.recordings))
        for job in jobs
    ]
    missing_jobs = {key: job for key, job in zip(keys, jobs, strict=True) if key not in cache}
    context = data.recipe.augmentation_sources, teacher, tables
    sessions = data.workers.map(_prepare_session, context, missing_jobs.values())
    for count, (key, session) in enumerate(zip(missing_jobs, sessions, strict=True), 1):
        cache[key] = session
        data.progress("Preparing the sessions", count, len(missing_jobs))
    return keys


def _prepare_session(
    context: tuple[AugmentationSources, Teacher, FrontEndTables], job: _SessionJob
) -> np.ndarray:
    """Return a record of the `codes` and `lengths` of all copies, and `embeddings` by speed."""
    sources, teacher, tables = context
    samples = read_first_seconds(job.recordings, MAX_SESSION_SECONDS)
    copies: list[np.ndarray] = []
    clips = []
    for speed, seed in zip(SPEEDS, job.channel_seeds, strict=False):
        waveform = samples.astype(np.float32) if speed == 1 else perturb_speed(samples, speed)
        rng = np.random.default_rng([*seed, len(samples)])
        in_room, in_channel = (
            _draw_excerpt(waveform, COPY_SECONDS, COPY_FRACTION, rng) for _ in range(2)
        )
        in_room = sources.reverberate(in_room, np.random.default_rng([*seed, 0]))
        in_channel = sources.apply_channel(in_channel, np.random.default_rng([*seed, 1]), rng)
        copies += map(tables.compute_codes, (waveform, in_room, in_channel))
        excerpt = _draw_excerpt(waveform, TEACHER_SECONDS, TEACHER_FRACTION, rng)
        clips.append(Clip(normalise_peak(excerpt, -3), job.recordings[0], speed != 1))
    vectors = teacher.embed_clips(clips)
    size = _get_embedding_size(len(vector) for vector in vectors if vector is not None)
    embeddings = np.zeros((len(clips), size), np.float16)
    for row, vector in zip(embeddings, vectors, strict=True):
        if vector is not None:
            row[:] = vector / max(float(np.linalg.norm(vector)), 1e-9)
    arrays = {
        "codes": np.concatenate(copies),
        "lengths": np.array(list(map(len, copies))),
        "embeddings": embeddings,
    }
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    return np.array(tuple(arrays.values()), fields)


def _draw_excerpt(
    waveform: np.ndarray, seconds: float, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a random `fraction` of `waveform`, or `seconds` of it if that is longer."""
    length = min(round(max(seconds * SAMPLE_RATE, fraction * len(waveform))), len(waveform))
    return waveform[rng.integers(len(waveform) - length + 1) :][:length]


def _get_embedding_size(sizes: Iterable[int]) -> int:
    """Return the common value of the non-zero `sizes`, or 0 if there is none."""
    if len(distinct_sizes := set(sizes) - {0}) > 1:
        raise TrainingError(
            f"the teacher's embeddings have from {min(distinct_sizes)} to {max(distinct_sizes)} "
            "values; use a teacher that returns one vector of a fixed size per clip"
        )
    return max(distinct_sizes, default=0)


def _prepare_noises(
    sources: AugmentationSources, tables: FrontEndTables, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the codes of synthetic noises, and of recorded ones at several speeds and in rooms."""
    noises = [
        tables.compute_codes(synthesise(rng))
        for synthesise in (synthesise_noise, synthesise_noise, synthesise_tones)
        for _ in range(SYNTHETIC_NOISE_COUNT)
    ]
    for waveform in filter(np.any, map(load_waveform, sources.sample_noise_files(rng))):
        for speed in NOISE_SPEEDS:
            altered = perturb_speed(waveform, speed)
            noises += map(tables.compute_codes, (altered, sources.reverberate(altered, rng)))
    return noises
