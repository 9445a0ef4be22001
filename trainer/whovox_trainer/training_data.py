"""The speakers, speech features and noise features that a base is trained on."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whovox_trainer.augmentation.perturbation import normalise_peak
from whovox_trainer.augmentation.pipeline import AugmentationConfig
from whovox_trainer.augmentation.synthesis import synthesise_noise
from whovox_trainer.cache import Cache
from whovox_trainer.data.corpus import Corpus, read_corpus
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError
from whovox_trainer.features.extraction import FeatureExtractor, FeatureRequest
from whovox_trainer.recipe import Recipe
from whovox_trainer.speaker_split import (
    CorpusSpeaker,
    collect_speakers,
    count_speech_frames,
    hold_out_speakers,
)
from whovox_trainer.workers import Progress, Workers

# The random sample of speech that a codebook is fitted to.
SAMPLE_FRAME_COUNT = 200_000
MAX_SAMPLE_SESSION_COUNT = 2000
MAX_SAMPLE_SESSION_SECONDS = 30  # A longer session gets no more weight.
REVERBERANT_FRACTION = 0.25  # of the sessions, which are added again with reverberation

SYNTHETIC_NOISE_COUNT = 150


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The speakers of the corpora, whose features are in the cache of `extractor`."""

    recipe: Recipe
    speakers: list[CorpusSpeaker]  # for training
    held_out_speakers: list[CorpusSpeaker]  # for calibration
    extractor: FeatureExtractor
    workers: Workers
    progress: Progress
    unreadable_count: int = 0  # recordings that were skipped

    @cached_property
    def speech_features(self) -> np.ndarray:
        """A shuffled sample of frames from many sessions, some of them with reverberation."""
        rng = self.recipe.create_rng("speech")
        sessions = [session for speaker in self.speakers for session in speaker.sessions]
        indices = rng.permutation(len(sessions))[:MAX_SAMPLE_SESSION_COUNT]
        requests = [sessions[index] for index in indices]
        seeds = rng.integers(2**31, size=round(REVERBERANT_FRACTION * len(requests)))
        requests += [
            FeatureRequest(
                request.recordings, AugmentationConfig(int(seed), is_reverberant=True), seconds=20
            )
            for request, seed in zip(requests, seeds, strict=False)
        ]
        self.extractor.extract_missing(requests, self.workers, self.progress)
        max_count = round(MAX_SAMPLE_SESSION_SECONDS * self.recipe.front_end.frames_per_second)
        frame_counts = np.minimum([len(self.extractor[request]) for request in requests], max_count)
        sampled_fraction = min(1, SAMPLE_FRAME_COUNT / frame_counts.sum())
        frame_counts = np.ceil(frame_counts * sampled_fraction).astype(int)
        sampled_features = [
            rng.choice(self.extractor[request], frame_count, replace=False)
            for request, frame_count in zip(requests, frame_counts, strict=True)
        ]
        return rng.permutation(np.concatenate(sampled_features))

    @cached_property
    def noise_features(self) -> np.ndarray:
        """The frames of the recipe's noise files and of synthetic noise that the VAD accepts."""
        rng, extractor = self.recipe.create_rng("noise"), self.extractor
        requests = [
            FeatureRequest((Recording(path, ""),), seconds=20)
            for path in extractor.sources.sample_noise_files(rng)
        ]
        extractor.extract_missing(requests, self.workers, self.progress)
        noises = (normalise_peak(synthesise_noise(rng), -10) for _ in range(SYNTHETIC_NOISE_COUNT))
        return np.concatenate(
            [extractor[request] for request in requests]
            + [extractor.front_end.compute_features(noise) for noise in noises]
        )

    @cached_property
    def unnormalised_extractor(self) -> FeatureExtractor:
        """An extractor without mean normalisation, for clips that are normalised after cutting."""
        front_end = replace(self.recipe.front_end, mean_normalisation=0)
        return FeatureExtractor(front_end, self.extractor.sources, self.extractor.cache)


def load_training_data(
    corpora: Sequence[Corpus], recipe: Recipe, workers: Workers, cache: Cache, progress: Progress
) -> TrainingData:
    """Read `corpora`, compute their features into `cache`, and hold out calibration speakers.

    An unreadable recording is logged as an error, and skipped.
    """
    recording_lists = [
        read_corpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus
        for corpus in corpora
    ]
    _check_corpora_disjoint(recording_lists)
    extractor = FeatureExtractor(recipe.front_end, recipe.augmentation_sources, cache)
    unreadable_count = 0
    while True:
        speakers = collect_speakers(recording_lists)
        sessions = (session for speaker in speakers for session in speaker.sessions)
        if not (errors := extractor.try_extract_missing(sessions, workers, progress)):
            break
        for message in dict.fromkeys(errors.values()):
            logging.getLogger("whovox").error(message)
        unreadable_count += len(errors)
        recording_lists = [
            [recording for recording in recordings if recording not in errors]
            for recordings in recording_lists
        ]
    speakers, held_out_speakers = hold_out_speakers(
        count_speech_frames(speakers, extractor),
        recipe.front_end.frames_per_second,
        recipe.create_rng("hold back"),
    )
    return TrainingData(
        recipe, speakers, held_out_speakers, extractor, workers, progress, unreadable_count
    )


def _check_corpora_disjoint(corpora: Sequence[Sequence[Recording]]) -> None:
    """Reject audio that is in two `corpora`.

    Its speaker would be an impostor for themselves, and could be both held out and trained on.
    """
    corpus_numbers: dict[object, int] = {}
    for corpus_number, recordings in enumerate(corpora, 1):
        for recording in recordings:
            audio_id = recording.path.resolve(), recording.span
            first_number = corpus_numbers.setdefault(audio_id, corpus_number)
            if first_number != corpus_number:
                raise CorpusError(
                    f"{recording.path} is in corpus {first_number} and in corpus {corpus_number}; "
                    "give each speaker in one corpus only"
                )
