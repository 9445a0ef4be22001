"""Episodes: small identification tasks whose enrolments and tests have different channels."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from whovox.kernels.frontend.mean_normalisation import CmnState, subtract_band_means
from whovox.kernels.parameters import BaseParameters
from whovox.native.jit import compile_function
from whovox_trainer.augmentation.perturbation import compute_equalisation_basis_q8
from whovox_trainer.augmentation.pipeline import AugmentationConfig
from whovox_trainer.features.extraction import FeatureRequest
from whovox_trainer.speaker_split import CorpusSpeaker, has_enough_speech
from whovox_trainer.training_data import TrainingData

SPEEDS = (0.88, 0.94, 1.0, 1.06, 1.12)  # Each makes a new speaker.
SESSION_SECONDS = 30
MAX_SESSION_COUNT = 500  # It bounds the memory.

EPISODE_SPEAKER_COUNT = 48
MATCHED_GROUP_SIZE = 12  # This many of them share one room, one noise and one microphone.
ENROLMENT_FRACTION = 0.6  # of a speaker's only session
ENROLMENT_CLIP_COUNT = 4
TEST_CLIP_COUNT = 3
CLIP_SECONDS = 2.8  # of speech
CLIP_FRAME_COUNT = 48  # A clip is subsampled to this many frames.
ENROLMENT_REVERBERATION_PROBABILITY = 0.15
TEST_REVERBERATION_PROBABILITY = 0.4
MEAN_EQUALISATION_DB = 1.5


class Episode(NamedTuple):
    """float32 static features: (speakers, frames, D) and (speakers, clips, frames, D)."""

    enrolments: np.ndarray
    tests: np.ndarray


class _Session(NamedTuple):
    """The unnormalised static features of one session in three acoustic conditions."""

    clean: np.ndarray
    random_room: np.ndarray
    shared_room: np.ndarray


class _Source(NamedTuple):
    """The frames that a clip is cut from, and what its microphone adds to each band."""

    frames: np.ndarray
    equalisation_q8: np.ndarray


class EpisodeSampler:
    """Holds every session at several speeds in memory, and draws episodes from them."""

    def __init__(self, data: TrainingData) -> None:
        self._front_end = front_end = data.recipe.front_end
        self._parameters = front_end.create_parameters()
        self._clip_length = round(CLIP_SECONDS * front_end.frames_per_second)
        rng = data.recipe.create_rng("episodes")
        speakers = _select_speakers(data, rng)
        augmented_speakers = list(product(speakers, SPEEDS))
        room_seeds = rng.integers(2**31, size=len(augmented_speakers) // MATCHED_GROUP_SIZE + 1)
        self._room_seeds = room_seeds[
            rng.permutation(len(augmented_speakers)) // MATCHED_GROUP_SIZE
        ]
        requests = [
            _create_requests(speaker, speed, int(room_seed), rng)
            for (speaker, speed), room_seed in zip(
                augmented_speakers, self._room_seeds, strict=True
            )
        ]
        # A clip is mean-normalised when it is drawn, from its own start and after equalisation.
        extractor, feature_count = data.unnormalised_extractor, front_end.static_feature_count
        all_requests = (
            request for sessions in requests for session in sessions for request in session
        )
        extractor.extract_missing(all_requests, data.workers, data.progress)
        self._sessions_by_speaker = [
            [
                _create_session(
                    [extractor[request][:, :feature_count].copy() for request in session]
                )
                for session in sessions
            ]
            for sessions in requests
        ]
        self._corpus_indices = np.repeat(
            [speaker.corpus_index for speaker in speakers], len(SPEEDS)
        )
        self._equalisation_basis_q8 = compute_equalisation_basis_q8(front_end.bands)

    def draw_episode(self, rng: np.random.Generator) -> Episode:
        """Return a group in one shared channel, and speakers of one corpus in random channels.

        In both parts, the channel does not identify the speaker.
        """
        group = np.flatnonzero(self._room_seeds == rng.choice(self._room_seeds))
        weights = np.where(self._corpus_indices == rng.choice(self._corpus_indices), 1, 1e-3)
        group = rng.permutation(group)[: min(MATCHED_GROUP_SIZE, len(weights) // 2)]
        weights[group] = 0
        other_count = min(EPISODE_SPEAKER_COUNT, len(weights)) - len(group)
        others = rng.choice(len(weights), other_count, replace=False, p=weights / weights.sum())
        equalisation_q8, sessions = self._draw_equalisation_q8(rng), self._sessions_by_speaker
        clips = np.array(
            [self._draw_matched_clips(sessions[index], equalisation_q8, rng) for index in group]
            + [self._draw_mismatched_clips(sessions[index], rng) for index in others],
            np.float32,
        )
        enrolments = clips[:, :ENROLMENT_CLIP_COUNT].reshape(len(clips), -1, clips.shape[-1])
        return Episode(enrolments, clips[:, ENROLMENT_CLIP_COUNT:])

    def _draw_matched_clips(
        self, sessions: list[_Session], equalisation_q8: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        source = _Source(sessions[rng.integers(len(sessions))].shared_room, equalisation_q8)
        return self._cut_clips([source] * (1 + TEST_CLIP_COUNT), ENROLMENT_FRACTION, rng)

    def _draw_mismatched_clips(
        self, sessions: list[_Session], rng: np.random.Generator
    ) -> np.ndarray:
        enrolment, *others = (sessions[index] for index in rng.permutation(len(sessions)))
        tests = [
            others[index % len(others)] if others else enrolment for index in range(TEST_CLIP_COUNT)
        ]
        sources = [self._draw_source(enrolment, ENROLMENT_REVERBERATION_PROBABILITY, rng)]
        sources += [self._draw_source(test, TEST_REVERBERATION_PROBABILITY, rng) for test in tests]
        return self._cut_clips(sources, 1 if others else ENROLMENT_FRACTION, rng)

    def _draw_source(
        self, session: _Session, reverberation_probability: float, rng: np.random.Generator
    ) -> _Source:
        frames = session.clean
        if rng.random() < reverberation_probability:
            frames = (session.random_room, session.shared_room)[rng.choice(2)]
        return _Source(frames, self._draw_equalisation_q8(rng))

    def _cut_clips(
        self, sources: list[_Source], enrolment_fraction: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return enrolment clips from the first source, and one test clip from each other source.

        A source is circular. Tests avoid its enrolled fraction, unless that is all of it.
        """
        origin, clip_fraction = rng.random(), enrolment_fraction / ENROLMENT_CLIP_COUNT
        regions = [
            (sources[0], origin + index * clip_fraction, clip_fraction)
            for index in range(ENROLMENT_CLIP_COUNT)
        ]
        test_region = origin + enrolment_fraction, 1 - enrolment_fraction or 1
        regions += [(source, *test_region) for source in sources[1:]]
        shape = len(regions), CLIP_FRAME_COUNT, self._front_end.static_feature_count
        clips, scratch = np.empty(shape, np.int32), np.empty(shape[2], np.int32)
        for clip, ((frames, equalisation_q8), start, fraction) in zip(clips, regions, strict=True):
            length = max(min(self._clip_length, int(fraction * len(frames))), 1)
            first = int(start * len(frames) + rng.random() * (fraction * len(frames) - length))
            _normalise_clip(
                CmnState(), self._parameters, frames, first, length, equalisation_q8, scratch, clip
            )
        return clips

    def _draw_equalisation_q8(self, rng: np.random.Generator) -> np.ndarray:
        basis_q8 = self._equalisation_basis_q8
        amplitudes_db = rng.normal(0, rng.exponential(MEAN_EQUALISATION_DB), len(basis_q8))
        equalisation_q8: np.ndarray = (amplitudes_db @ basis_q8).astype(np.int32)
        return equalisation_q8


def _select_speakers(data: TrainingData, rng: np.random.Generator) -> list[CorpusSpeaker]:
    """Return speakers with enough speech, up to MAX_SESSION_COUNT, preferring several sessions."""
    frame_rate = data.recipe.front_end.frames_per_second
    speakers = [data.speakers[index] for index in rng.permutation(len(data.speakers))]
    speakers = [speaker for speaker in speakers if has_enough_speech(speaker, frame_rate)]
    speakers.sort(key=lambda speaker: len(speaker.sessions) < 2)
    session_counts = np.cumsum([len(speaker.sessions) for speaker in speakers])
    return speakers[: np.searchsorted(session_counts, MAX_SESSION_COUNT, side="right")]


def _create_requests(
    speaker: CorpusSpeaker, speed: float, shared_seed: int, rng: np.random.Generator
) -> list[list[FeatureRequest]]:
    """Return, for each session, the requests for the fields of `_Session`."""
    requests = []
    for session in speaker.sessions:
        clean_seed, room_seed = rng.integers(2**31, size=2).tolist()
        configs = (
            AugmentationConfig(clean_seed, speed),
            AugmentationConfig(room_seed, speed, is_reverberant=True),
            AugmentationConfig(shared_seed, speed, is_reverberant=True),
        )
        requests.append(
            [FeatureRequest(session.recordings, config, SESSION_SECONDS) for config in configs]
        )
    return requests


def _create_session(conditions: list[np.ndarray]) -> _Session:
    """The longest of the `conditions` replaces any in which the VAD found no frame."""
    longest = max([*conditions, np.zeros((1, conditions[0].shape[1]), np.int16)], key=len)
    return _Session(*(frames if len(frames) else longest for frames in conditions))


@compile_function
def _normalise_clip(
    cmn: CmnState,
    base: BaseParameters,
    frames: Any,
    first: int,
    length: int,
    equalisation_q8: Any,
    log_mel_q8: Any,
    clip: Any,
) -> None:
    """Equalise and mean-normalise `length` of the `frames`, and subsample them evenly to `clip`."""
    row = 0
    for offset in range(length):
        frame = frames[(first + offset) % len(frames)]
        for _ in range(base.frontend.frame_subsampling):  # The runtime's mean sees skipped frames.
            for index in range(len(frame)):
                log_mel_q8[index] = frame[index]
            for band in range(len(equalisation_q8)):
                log_mel_q8[band] += equalisation_q8[band]
            subtract_band_means(cmn, base, log_mel_q8)
        while row < len(clip) and row * length < (offset + 1) * len(clip):
            for index in range(len(frame)):
                clip[row, index] = log_mel_q8[index]
            row += 1
