"""Cuts a cohort's speech into enrolments and tests of given lengths, and gives their raw scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from whovox.base import BackendName, Base
from whovox.kernels.parameters import (
    CODEBOOK_SIZE,
    TEMPLATE_SIZE,
    BaseParameters,
    EnrolmentStats,
    SpeakerTemplate,
)
from whovox.kernels.subset import fill_buffer
from whovox.kernels.vq.pooling import get_vq_weight
from whovox.kernels.vq.scoring import compute_kl_penalty_q11
from whovox.kernels.vq.state import VqState
from whovox.native.jit import compile_function
from whovox.scoring import compute_template
from whovox_trainer.features.batch_kernels import (
    BackendOutput,
    compute_enrolment_stats,
    select_speech,
)
from whovox_trainer.vq.histograms import score_histograms

MAX_SEGMENT_COUNT = 6  # of each length, from each speaker


class Enrolments(NamedTuple):
    """Templates of shape (segments, TEMPLATE_SIZE), in units of 16 steps, and their speakers."""

    templates: np.ndarray
    speakers: np.ndarray


class PooledTests(NamedTuple):
    """Pooled statistics, for which raw score = statistics . template - penalty."""

    statistics: np.ndarray
    penalties: np.ndarray
    speakers: np.ndarray

    def compute_raw_scores(self, enrolments: Enrolments) -> np.ndarray:
        """Return the raw scores as (tests, enrolments)."""
        products = score_histograms(self.statistics, enrolments.templates)
        scores: np.ndarray = products - self.penalties[:, None]
        return scores


class CohortSpeech:
    """The speech frames that `base` finds in one recording's features for each speaker."""

    def __init__(self, base: Base, recordings: Sequence[np.ndarray]) -> None:
        self._base = base
        self._speech = [select_speech(base.parameters, features) for features in recordings]
        self.speaker_count = sum(len(features) > 0 for features, _ in self._speech)  # with speech

    def create_enrolments(self, frame_count: int) -> Enrolments:
        """Return the templates of segments of `frame_count` frames."""
        speakers, segments = zip(*self._cut_segments(frame_count), strict=True)
        compute_stats = _ENROLMENT_FUNCTIONS[self._base.backend]
        recordings = (self._speech[speaker] for speaker in speakers)
        all_stats = (
            compute_stats(self._base.parameters, features, output, segment)
            for (features, output), segment in zip(recordings, segments, strict=True)
        )
        templates = SpeakerTemplate.stack([compute_template(self._base, s) for s in all_stats])
        return Enrolments(templates["values"] / 16, np.array(speakers))

    def create_tests(self, frame_count: int) -> PooledTests:
        """Return the statistics of segments of `frame_count` frames."""
        speakers, segments = zip(*self._cut_segments(frame_count), strict=True)
        pool_frames = _POOLING_FUNCTIONS[self._base.backend]
        results = (
            pool_frames(self._base.parameters, self._speech[speaker][1], segment)
            for speaker, segment in zip(speakers, segments, strict=True)
        )
        statistics, penalties = map(np.array, zip(*results, strict=True))
        return PooledTests(statistics, penalties, np.array(speakers))

    def _cut_segments(self, length: int) -> list[tuple[int, slice]]:
        """Return evenly spaced segments with their speakers. A short recording is one segment."""
        segments = []
        for speaker, (features, _) in enumerate(self._speech):
            count = np.clip(len(features) // length, min(len(features), 1), MAX_SEGMENT_COUNT)
            starts = np.linspace(0, max(len(features) - length, 0), count, dtype=int)
            segments += [(speaker, slice(start, start + length)) for start in starts]
        return segments


def _enroll_codewords(
    parameters: BaseParameters, features: np.ndarray, _output: BackendOutput, segment: slice
) -> EnrolmentStats:
    return compute_enrolment_stats(parameters, features[segment])


def _enroll_embeddings(
    _parameters: BaseParameters, _features: np.ndarray, output: BackendOutput, segment: slice
) -> EnrolmentStats:
    """Sum the embeddings, because the speech frames alone are not the network's whole input."""
    stats, vectors = EnrolmentStats(), output.vectors[segment]
    stats.frame_count = len(vectors)
    fill_buffer(stats.sums_q10, vectors.sum(axis=0))
    return stats


_ENROLMENT_FUNCTIONS: dict[
    BackendName, Callable[[BaseParameters, np.ndarray, BackendOutput, slice], EnrolmentStats]
] = {"vq": _enroll_codewords, "encoder": _enroll_embeddings}


def _pool_codewords(
    parameters: BaseParameters, output: BackendOutput, segment: slice
) -> tuple[np.ndarray, float]:
    """Return the relative frequencies of the codewords, and the KL penalty in bits."""
    histogram, vq = np.bincount(output.codewords[segment], minlength=CODEBOOK_SIZE), VqState()
    fill_buffer(vq.histogram, histogram)
    return histogram / histogram.sum(), _compute_kl_penalty_q11(parameters, vq) / 2048


def _pool_embeddings(
    _parameters: BaseParameters, output: BackendOutput, segment: slice
) -> tuple[np.ndarray, float]:
    """Return the unit embedding, scaled so that its product with a template is their cosine."""
    embedding = output.vectors[segment].sum(axis=0)
    embedding = embedding / max(np.linalg.norm(embedding), 1) / 16
    return np.pad(embedding, (0, TEMPLATE_SIZE - len(embedding))), 0.0


_POOLING_FUNCTIONS: dict[
    BackendName, Callable[[BaseParameters, BackendOutput, slice], tuple[np.ndarray, float]]
] = {"vq": _pool_codewords, "encoder": _pool_embeddings}


@compile_function
def _compute_kl_penalty_q11(base: BaseParameters, vq: VqState) -> int:
    return compute_kl_penalty_q11(base, vq.histogram, get_vq_weight(vq))
