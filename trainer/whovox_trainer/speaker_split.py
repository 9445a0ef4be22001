"""Collects the speakers of corpora, and splits them into a training set and a calibration set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whovox_trainer.data.recording import Recording, group_by_session, group_by_speaker
from whovox_trainer.errors import CorpusError
from whovox_trainer.features.extraction import FeatureExtractor, FeatureRequest

MAX_SESSION_COUNT = 6  # per speaker; further sessions add little
MIN_SPEAKER_COUNT = 8
MIN_SPEAKER_SECONDS = 8.0  # of speech, to both enroll and test a speaker
HELD_OUT_FRACTION = 0.2
MAX_HELD_OUT_COUNT = 200  # speakers per corpus
MULTI_SESSION_PERIOD = 12  # At least one in this many speakers with several sessions is held out.


@dataclass(frozen=True)
class CorpusSpeaker:
    """One speaker of one corpus. Corpora are assumed to have no speaker in common."""

    corpus_index: int
    name: str
    sessions: tuple[FeatureRequest, ...]
    frame_counts: tuple[int, ...] = ()  # per session; set by `count_speech_frames`


def collect_speakers(corpora: Sequence[Sequence[Recording]]) -> list[CorpusSpeaker]:
    """Return the speakers of `corpora` in order, with their first MAX_SESSION_COUNT sessions."""
    speakers = []
    for corpus_index, corpus in enumerate(corpora):
        for name, recordings in group_by_speaker(corpus).items():
            sessions = list(group_by_session(recordings).values())[:MAX_SESSION_COUNT]
            requests = tuple(FeatureRequest(tuple(session)) for session in sessions)
            speakers.append(CorpusSpeaker(corpus_index, name, requests))
    return speakers


def count_speech_frames(
    speakers: Sequence[CorpusSpeaker], extractor: FeatureExtractor
) -> list[CorpusSpeaker]:
    """Return `speakers` with `frame_counts`, and with their sessions sorted longest first.

    Sessions without speech are removed, and so are speakers without any speech.
    """
    counted_speakers = []
    for speaker in speakers:
        counts = {
            session: frame_count
            for session in speaker.sessions
            if (frame_count := len(extractor[session]))
        }
        if sessions := tuple(sorted(counts, key=lambda session: -counts[session])):
            frame_counts = tuple(counts[session] for session in sessions)
            counted_speakers.append(replace(speaker, sessions=sessions, frame_counts=frame_counts))
    return counted_speakers


def hold_out_speakers(
    speakers: Sequence[CorpusSpeaker], frames_per_second: float, rng: np.random.Generator
) -> tuple[list[CorpusSpeaker], list[CorpusSpeaker]]:
    """Split `speakers` into a training set and a held-out calibration set.

    Calibration needs only impostor trials, so speakers with one session are held out first.
    Speakers with several sessions are scarce, and training depends on them, so only a few are held
    out for validation.
    """
    eligible = [speaker for speaker in speakers if has_enough_speech(speaker, frames_per_second)]
    if len(eligible) < MIN_SPEAKER_COUNT:
        raise CorpusError(
            f"training needs {MIN_SPEAKER_COUNT} speakers with {MIN_SPEAKER_SECONDS:g} s of speech "
            f"each in their first {MAX_SESSION_COUNT} sessions, and found {len(eligible)}; "
            "to recognise a few people, enroll them with a shipped base"
        )
    fraction = max(HELD_OUT_FRACTION, MIN_SPEAKER_COUNT / 2 / len(eligible))
    candidates = [eligible[index] for index in rng.permutation(len(eligible))]
    multi_session = [speaker for speaker in candidates if len(speaker.sessions) > 1]
    validation_count = len(multi_session) // MULTI_SESSION_PERIOD
    single_session = [speaker for speaker in candidates if len(speaker.sessions) == 1]
    candidates = (
        multi_session[:validation_count] + single_session + multi_session[validation_count:]
    )
    held_out = []
    for corpus_index in dict.fromkeys(speaker.corpus_index for speaker in eligible):
        in_corpus = [speaker for speaker in candidates if speaker.corpus_index == corpus_index]
        held_out += in_corpus[: min(round(fraction * len(in_corpus)), MAX_HELD_OUT_COUNT)]
    if len(held_out) < MIN_SPEAKER_COUNT // 2:
        held_out = candidates[: MIN_SPEAKER_COUNT // 2]
    held_out_ids = {(speaker.corpus_index, speaker.name) for speaker in held_out}
    training_speakers = [
        speaker for speaker in speakers if (speaker.corpus_index, speaker.name) not in held_out_ids
    ]
    return training_speakers, held_out


def has_enough_speech(speaker: CorpusSpeaker, frames_per_second: float) -> bool:
    """Return whether `speaker` has enough speech for an enrolment and a disjoint test."""
    return sum(speaker.frame_counts) >= MIN_SPEAKER_SECONDS * frames_per_second
