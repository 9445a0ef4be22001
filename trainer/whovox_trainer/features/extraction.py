"""Computes the features of recordings once, and serves them from the cache."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox.errors import AudioError
from whovox_trainer.augmentation.pipeline import (
    NO_AUGMENTATION,
    AugmentationConfig,
    AugmentationSources,
)
from whovox_trainer.cache import Cache, compute_cache_key, get_file_signature
from whovox_trainer.data.recording import Recording, read_first_seconds
from whovox_trainer.features.frontend import FrontEnd
from whovox_trainer.workers import Progress, Workers

type ReadErrors = dict[Recording, str]  # the error message of each unreadable recording

CACHE_VERSION = 2  # Increase it when the same request would give different features.


@dataclass(frozen=True)
class FeatureRequest:
    """The first `seconds` of one session's `recordings`, with one `augmentation`."""

    recordings: tuple[Recording, ...]
    augmentation: AugmentationConfig = NO_AUGMENTATION
    seconds: float = 180


class FeatureExtractor:
    """Maps a request to its features. They are loaded from `cache` at every lookup."""

    def __init__(self, front_end: FrontEnd, sources: AugmentationSources, cache: Cache) -> None:
        self.front_end, self.sources, self.cache = front_end, sources, cache
        source_files = sources.impulse_responses + sources.noises
        self.sources_key = compute_cache_key(*map(get_file_signature, source_files))
        self._cache_keys: dict[FeatureRequest, str] = {}

    def extract_missing(
        self, requests: Iterable[FeatureRequest], workers: Workers, progress: Progress
    ) -> None:
        """Compute the `requests` that are not cached. Raises AudioError for an unreadable file."""
        for message in self.try_extract_missing(requests, workers, progress).values():
            raise AudioError(message)

    def try_extract_missing(
        self, requests: Iterable[FeatureRequest], workers: Workers, progress: Progress
    ) -> ReadErrors:
        """Compute the `requests` that are not cached, except those with an unreadable recording.

        The requests for one session share one decoding.
        """
        errors: ReadErrors = {}
        requests_by_session: dict[tuple[Recording, ...], list[FeatureRequest]] = {}
        for request in dict.fromkeys(requests):
            if self._get_cache_key(request) not in self.cache:
                requests_by_session.setdefault(request.recordings, []).append(request)
        batches = requests_by_session.values()
        results = workers.map(_extract_session, (self.front_end, self.sources), batches)
        for completed_count, (batch, result) in enumerate(zip(batches, results, strict=True), 1):
            if isinstance(result, dict):
                errors |= result
            else:
                for request, features in zip(batch, result, strict=True):
                    self.cache[self._get_cache_key(request)] = features
            progress("Computing features", completed_count, len(batches))
        return errors

    def __getitem__(self, request: FeatureRequest) -> np.ndarray:
        return self.cache[self._get_cache_key(request)]

    def _get_cache_key(self, request: FeatureRequest) -> str:
        if request not in self._cache_keys:
            signatures = [
                (get_file_signature(recording.path), *recording.span)
                for recording in request.recordings
            ]
            uses_sources = request.augmentation.is_reverberant or request.augmentation.is_distorted
            self._cache_keys[request] = compute_cache_key(
                CACHE_VERSION,
                self.front_end,
                signatures,
                request.augmentation,
                request.seconds,
                self.sources_key if uses_sources else None,
            )
        return self._cache_keys[request]


def _extract_session(
    settings: tuple[FrontEnd, AugmentationSources], requests: Sequence[FeatureRequest]
) -> list[np.ndarray] | ReadErrors:
    """Return the features of `requests`, which have the same recordings, or the read errors."""
    front_end, sources = settings
    recordings, seconds = requests[0].recordings, max(request.seconds for request in requests)
    try:
        samples = read_first_seconds(recordings, seconds)
    except AudioError:
        if errors := dict(_find_read_errors(recordings, seconds)):
            return errors
        raise
    return [
        front_end.compute_features(
            request.augmentation.apply(samples[: round(request.seconds * SAMPLE_RATE)], sources)
        )
        for request in requests
    ]


def _find_read_errors(
    recordings: Sequence[Recording], seconds: float
) -> Iterator[tuple[Recording, str]]:
    for recording in recordings:
        try:
            read_first_seconds([recording], seconds)
        except AudioError as error:
            yield recording, str(error)
