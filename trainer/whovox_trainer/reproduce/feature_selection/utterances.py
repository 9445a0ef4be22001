"""Splits one session of each speaker into the protocol's utterances, and computes their MFCCs."""

from collections.abc import Sequence

import numpy as np

from whovox.audio import SAMPLE_RATE
from whovox.kernels.vq.projection import MAX_PROJECTED_VALUE
from whovox_trainer.cache import Cache, compute_cache_key, get_file_signature
from whovox_trainer.data.recording import Recording, read_first_samples
from whovox_trainer.errors import CorpusError
from whovox_trainer.features.projection import FEATURE_NAMES, TARGET_DEVIATION
from whovox_trainer.paper_method.protocol import MAX_SPEAKER_COUNT
from whovox_trainer.paper_method.search import UtteranceFeatures
from whovox_trainer.reproduce.feature_selection.mfcc import compute_mfcc, subtract_means
from whovox_trainer.reproduce.feature_selection.protocol import (
    UTTERANCE_COUNT,
    UTTERANCE_SECONDS,
    Protocol,
)
from whovox_trainer.speaker_split import collect_speakers
from whovox_trainer.workers import Progress, Workers

FEATURES_VERSION = 1  # It is part of the cache keys.

type Sessions = list[list[Recording]]


def read_utterances(
    recordings: Sequence[Recording],
    protocol: Protocol,
    workers: Workers,
    cache: Cache,
    progress: Progress,
) -> dict[str, np.ndarray]:
    """Return unnormalised (25, frames, 38) features for each speaker with a long enough session.

    Reading stops at `MAX_SPEAKER_COUNT` speakers.
    """
    rng, speakers = protocol.create_rng("recordings"), collect_speakers([recordings])
    requests: dict[str, tuple[str, Sessions]] = {}
    for speaker in (speakers[index] for index in rng.permutation(len(speakers))):
        # Shuffled, so that test and validation utterances are equally far from the enrolment.
        sessions = [
            [session.recordings[index] for index in rng.permutation(len(session.recordings))]
            for session in speaker.sessions
        ]
        signatures = [
            [(get_file_signature(recording.path), recording.span) for recording in session]
            for session in sessions
        ]
        requests[speaker.name] = compute_cache_key(__name__, FEATURES_VERSION, signatures), sessions
    missing = {key: sessions for key, sessions in requests.values() if key not in cache}
    utterance_length = round(UTTERANCE_SECONDS * SAMPLE_RATE)
    results = workers.map(_extract_utterances, utterance_length, missing.values())
    pending_keys, utterances = set(missing), {}
    for completed, (name, (key, _)) in enumerate(requests.items(), 1):
        if key in pending_keys:
            cache[key] = next(results)
            pending_keys.remove(key)
        if len(features := cache[key]):
            utterances[name] = features
        total = min(completed + MAX_SPEAKER_COUNT - len(utterances), len(requests))
        progress("Computing features", completed, total)
        if len(utterances) == MAX_SPEAKER_COUNT:
            break
    if len(utterances) < protocol.group_size:
        raise CorpusError(
            f"the paper's protocol needs {protocol.group_size} speakers with "
            f"{UTTERANCE_COUNT * UTTERANCE_SECONDS:.0f} s of audio in one session, and found "
            f"{len(utterances)}; give a larger corpus"
        )
    return dict(sorted(utterances.items()))


def normalise_utterances(utterances: dict[str, np.ndarray]) -> UtteranceFeatures:
    """Subtract each utterance's mean, standardise each feature, and quantise to int16."""
    speakers = [subtract_means(features) for features in utterances.values()]
    variances = np.mean([features.var(axis=(0, 1), dtype=float) for features in speakers], axis=0)
    scales = np.maximum(np.sqrt(variances), 1e-9)
    rounded = (np.rint(features * (TARGET_DEVIATION / scales)) for features in speakers)
    quantised = [
        features.clip(-MAX_PROJECTED_VALUE, MAX_PROJECTED_VALUE).astype(np.int16)
        for features in rounded
    ]
    return UtteranceFeatures(tuple(utterances), np.array(quantised), scales)


def _extract_utterances(utterance_length: int, sessions: Sessions) -> np.ndarray:
    """Return the features of the first session that is long enough, or an empty array."""
    sample_count = UTTERANCE_COUNT * utterance_length
    for session in sessions:
        if len(samples := read_first_samples(session, sample_count)) == sample_count:
            utterances = samples.reshape(UTTERANCE_COUNT, utterance_length)
            return np.array([compute_mfcc(utterance) for utterance in utterances])
    return np.empty((0, 0, len(FEATURE_NAMES)), np.float32)
