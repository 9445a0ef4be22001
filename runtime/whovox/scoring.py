"""The scoring layer: statistics from audio, templates from statistics, and scores from both.

It knows speakers by index only. `Model`, diarisation and evaluation are all built on it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from whovox.audio import Samples
from whovox.base import Base
from whovox.errors import WhovoxError
from whovox.kernels import backend
from whovox.kernels import state as codes
from whovox.kernels.frontend import bandwidth
from whovox.kernels.parameters import MAX_ENROLMENT_FRAMES, EnrolmentStats, SpeakerTemplate
from whovox.kernels.recognition import enrolment, recording, streaming, utterance
from whovox.kernels.recognition.calibration import MIN_TEST_FRAMES
from whovox.kernels.recognition.decision import compute_default_threshold_q8
from whovox.kernels.state import State
from whovox.kernels.subset import fill_buffer, view_array
from whovox.native.bindings import get_native_function
from whovox.results import Reason
from whovox.speech_frames import SpeechFrames

MIN_LEVEL_DB = -96.0
MAX_THRESHOLD = 1e6  # bits; in Q8 it fits 32 bits with room for the margins

_REASONS: dict[int, Reason] = {
    codes.BELOW_THRESHOLD: "below_threshold",
    codes.AMBIGUOUS: "ambiguous",
    codes.INSUFFICIENT_SPEECH: "insufficient_speech",
    codes.NO_SPEAKERS: "no_speakers",
}


class SpeechStatistics:
    """The accumulated statistics of one speaker's speech, and the state of its audio stream."""

    def __init__(self, base: Base) -> None:
        self.base = base
        self.state = State()

    @classmethod
    def from_blocks(cls, base: Base, blocks: Iterable[Samples]) -> Self:
        """Return the statistics of a whole recording."""
        statistics = cls(base)
        for block in blocks:
            statistics.add_samples(block)
        return statistics

    @classmethod
    def from_frames(cls, base: Base, frames: SpeechFrames) -> Self:
        """Return the statistics of speech `frames` that were extracted with `base`."""
        statistics = cls(base)
        statistics.add_frames(frames)
        return statistics

    @property
    def frame_count(self) -> int:
        """The number of speech frames. In a stream, it is the sum of their decayed weights."""
        return backend.get_statistics_weight(self.state, self.base.parameters)

    @property
    def is_narrowband(self) -> bool:
        """Whether there is enough speech for a decision, and it is limited to 4 kHz."""
        is_limited = bandwidth.is_narrowband(self.state.frontend.bandwidth)
        return is_limited and self.frame_count >= MIN_TEST_FRAMES

    @property
    def level_db(self) -> float:
        """The RMS level of the last 25 ms, without its DC offset, in dB relative to full scale."""
        rms = float(view_array(self.state.frontend.framing.samples)[:-1].std()) / 32768
        return max(MIN_LEVEL_DB, 20 * math.log10(rms)) if rms else MIN_LEVEL_DB

    def add_samples(self, samples: Samples) -> None:
        """Add the speech in the next `samples`."""
        accumulate = get_native_function(utterance.accumulate_utterance)
        accumulate(self.state, self.base.parameters, samples, len(samples))

    def add_frames(self, frames: SpeechFrames) -> None:
        """Add speech `frames` that were extracted with this base."""
        accumulate = get_native_function(recording.accumulate_recorded_frames)
        accumulate(self.state, self.base.parameters, *frames.backend_columns, len(frames))

    def add_enrolment_samples(self, samples: Samples, stats: EnrolmentStats) -> None:
        """Add the speech in the next `samples`, both here and to `stats`."""
        accumulate = get_native_function(enrolment.accumulate_enrolment)
        accumulate(self.state, self.base.parameters, stats, samples, len(samples))

    def begin_utterance(self) -> None:
        """Discard the statistics, and keep the noise floor."""
        get_native_function(utterance.begin_utterance)(self.state, self.base.parameters)

    def copy_for_new_recording(self) -> Self:
        """Return the same statistics with a new audio stream, which has its own noise floor."""
        statistics = type(self)(self.base)
        statistics.state.vq = self.state.vq
        statistics.state.encoder.statistics = self.state.encoder.statistics
        return statistics


def compute_template(base: Base, stats: EnrolmentStats) -> SpeakerTemplate:
    """Return the template of the speaker with the enrolment statistics `stats`, of any length."""
    template = SpeakerTemplate()
    get_native_function(backend.compute_template)(base.parameters, stats, template)
    return template


def compute_embedding(base: Base, stats: EnrolmentStats) -> np.ndarray:
    """Return a float32 unit vector whose dot product with another is higher for one speaker.

    An encoder's is its embedding without the uncertainty dimension. A codebook's is its table of
    log-likelihood ratios, centred and weighted by the background model.
    """
    parameters = base.parameters
    if base.backend == "encoder":
        vector = view_array(stats.sums_q10)[: parameters.vector_size - 1].astype(np.float64)
    else:
        background = view_array(parameters.vq_tables.background_q16).astype(np.float64)
        llr_table = view_array(compute_template(base, stats).values)
        vector = (llr_table - np.average(llr_table, weights=background)) * np.sqrt(background)
    embedding: np.ndarray = (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
    return embedding


def sum_enrolment_stats(base: Base, frames: SpeechFrames, group_indices: np.ndarray) -> np.ndarray:
    """Return an `EnrolmentStats` record for each group of `frames`, given each frame's group."""
    stats = np.zeros(group_indices.max(initial=0) + 1, EnrolmentStats.get_dtype())
    accumulate = get_native_function(recording.accumulate_recorded_enrolments)
    indices = group_indices.astype(np.int32)
    accumulate(State(), base.parameters, *frames.backend_columns, len(frames), indices, stats)
    return stats


def merge_enrolment_stats(first: EnrolmentStats, second: EnrolmentStats) -> EnrolmentStats:
    """Return the sum of two enrolments, scaled down to at most MAX_ENROLMENT_FRAMES."""
    merged, frame_count = EnrolmentStats(), first.frame_count + second.frame_count
    merged.frame_count = min(frame_count, MAX_ENROLMENT_FRAMES)
    sums_q10 = view_array(first.sums_q10).astype(np.int64) + view_array(second.sums_q10)
    fill_buffer(merged.sums_q10, sums_q10 * merged.frame_count // frame_count)
    return merged


def convert_to_bits(score_q8: int) -> float:
    """Return a kernel's score to two decimals. Ties round up, as in the exported C examples."""
    return ((int(score_q8) * 100 + 128) >> 8) / 100


@dataclass(frozen=True, eq=False, slots=True)
class ScoringResult:
    """A decision among the templates of a `Scorer`."""

    speaker_index: int | None  # of the accepted speaker
    scores_q8: np.ndarray  # in the order of the templates; undefined without speech
    has_speech: bool
    reason: Reason | None

    @property
    def scores(self) -> list[float]:
        """Each template's score in bits, or minus infinity without speech."""
        if not self.has_speech:
            return [-math.inf] * len(self.scores_q8)
        return list(map(convert_to_bits, self.scores_q8.tolist()))

    @property
    def best_score(self) -> float | None:
        """The highest score in bits, or None without speech or without templates."""
        is_defined = self.has_speech and len(self.scores_q8) > 0
        return convert_to_bits(self.scores_q8.max()) if is_defined else None


class Scorer:
    """Scores statistics against fixed `templates`, a record array from `SpeakerTemplate.stack`.

    `threshold` is in bits, and replaces the calibrated default. Use a scorer from one thread.
    """

    def __init__(self, base: Base, templates: np.ndarray, threshold: float | None = None) -> None:
        if threshold is None:
            self.threshold_q8 = compute_default_threshold_q8(base.parameters, len(templates))
        elif abs(threshold) <= MAX_THRESHOLD:
            self.threshold_q8 = round(threshold * 256)
        else:
            raise WhovoxError(f"the threshold {threshold} is not a score; try one from 0 to 20")
        self.base, self.templates = base, templates
        self.scores_q8 = np.zeros(len(templates), np.int32)  # The kernels write the latest here.
        self._arguments = base.parameters, templates, len(templates), self.threshold_q8

    def score_utterance(self, statistics: SpeechStatistics) -> ScoringResult:
        """Return the decision on all speech in `statistics`."""
        decide = get_native_function(utterance.decide_utterance)
        decide(statistics.state, *self._arguments, self.scores_q8)
        return self.get_latest_result(statistics)

    def bind_stream(self, statistics: SpeechStatistics) -> Callable[[bytes, int], int]:
        """Return `track_samples` on `statistics`, as a function of int16 bytes and their count."""
        track_samples = get_native_function(streaming.track_samples)
        return track_samples.bind_arguments(statistics.state, *self._arguments, self.scores_q8)

    def get_latest_result(self, statistics: SpeechStatistics) -> ScoringResult:
        """Return the latest decision that this scorer made on `statistics`."""
        decision = statistics.state.decision
        is_accepted = decision.status == codes.STATUS_SPEAKER
        return ScoringResult(
            speaker_index=decision.speaker_index if is_accepted else None,
            scores_q8=self.scores_q8.copy(),
            has_speech=decision.status != codes.STATUS_SILENCE,
            reason=None if is_accepted else _REASONS.get(decision.reason),
        )
