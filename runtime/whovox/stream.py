"""Identification on live audio: continuously, or one utterance at a time."""

from typing import Protocol

import numpy as np

from whovox.audio import SAMPLE_RATE, Converter, Samples
from whovox.enrolled_set import EnrolledSet
from whovox.errors import WhovoxError
from whovox.kernels.recognition.streaming import ONSET_MARGIN_Q8, RELEASE_MARGIN_Q8
from whovox.results import Decision, Event
from whovox.scoring import ScoringResult, SpeechStatistics, convert_to_bits

# A stream accepts a speaker this far above the threshold, and releases them this far below it.
ONSET_MARGIN_BITS, RELEASE_MARGIN_BITS = ONSET_MARGIN_Q8 / 256, RELEASE_MARGIN_Q8 / 256

_MAX_COPY_SAMPLES = 1 << 14  # The kernels take bytes, which are copied again after each event.
_NARROWBAND_MIN_FRAMES = 64  # A first word may have no high frequencies.


class HasEnrolledSet(Protocol):
    """What a stream needs of a `Model`."""

    enrolled_set: EnrolledSet


class Stream:
    """Takes chunks of audio and returns events, which do not depend on the sizes of the chunks.

    It starts in silence. Create one with `Model.stream`, and use it from one thread at a time.
    """

    def __init__(
        self,
        model: HasEnrolledSet,
        *,
        rate: int = SAMPLE_RATE,
        channel: int | None = None,
        threshold: float | None = None,
    ) -> None:
        self._converter = Converter(rate, channel=channel)
        self._threshold = threshold
        self._statistics = SpeechStatistics(model.enrolled_set.base)
        self._bind_speakers(model.enrolled_set)
        self._sample_count = 0  # at 16 kHz
        self._pending_events: list[Event] = []
        self._is_in_utterance = False

    @property
    def scores(self) -> dict[str, float]:
        """Every speaker's latest score, in descending order. It is empty in silence."""
        return self._enrolled_set.rank_scores(self._get_result())

    @property
    def level_db(self) -> float:
        """The level of the last 25 ms, in dB relative to full scale."""
        return self._statistics.level_db

    @property
    def narrowband(self) -> bool:
        """Whether the current speaker's signal is limited to 4 kHz, as on a telephone."""
        frame_count = self._statistics.state.frontend.cmn.frame_count
        return frame_count >= _NARROWBAND_MIN_FRAMES and self._statistics.is_narrowband

    def push(self, chunk: np.ndarray) -> list[Event]:
        """Return the events of the next `chunk`, of shape (samples,) or (samples, channels)."""
        return self._process_samples(self._converter.convert(chunk))

    def finish(self) -> list[Event]:
        """End the stream, and return the events in the samples that the resampler had buffered."""
        return self._process_samples(self._converter.flush())

    def begin_utterance(self) -> None:
        """Accumulate the following chunks for one decision, and return no events until then.

        The noise floor is kept, and the previous speaker's statistics are discarded. The audio need
        not be contiguous with the previous audio, so a wake word detector's buffer may be pushed.
        """
        self._sample_count += len(self._converter.flush())
        self._reset_to_silence()
        self._is_in_utterance = True

    def finish_utterance(self) -> Decision:
        """Return the decision on the speech since `begin_utterance`, and resume streaming."""
        if not self._is_in_utterance:
            raise WhovoxError("no utterance has begun; call begin_utterance first")
        self._process_samples(self._converter.flush())
        result = self._scorer.score_utterance(self._statistics)
        decision = self._enrolled_set.make_decision(result, self._statistics)
        self._statistics.begin_utterance()
        self._is_in_utterance = False
        return decision

    def use(self, model: HasEnrolledSet) -> None:
        """Continue with the speakers of `model`, for example after an enrolment."""
        old_set, new_set = self._enrolled_set, model.enrolled_set
        name = old_set.get_speaker_name(self._get_result())
        scores_q8 = dict(zip(old_set.names, self._scorer.scores_q8.tolist(), strict=True))
        is_other_base = new_set.base.fingerprint != old_set.base.fingerprint
        if is_other_base or name not in (None, *new_set.names):
            self._reset_to_silence()
        speaker_index = new_set.names.index(name) if name in new_set.names else -1
        self._statistics.state.decision.speaker_index = speaker_index
        self._statistics.base = new_set.base
        self._bind_speakers(new_set)
        self._scorer.scores_q8[:] = [scores_q8.get(name, 0) for name in new_set.names]

    def _bind_speakers(self, enrolled_set: EnrolledSet) -> None:
        self._enrolled_set = enrolled_set
        self._scorer = enrolled_set.create_scorer(self._threshold)
        self._track_samples = self._scorer.bind_stream(self._statistics)

    def _reset_to_silence(self) -> None:
        if self._get_result().has_speech:
            self._pending_events.append(Event(self._get_time(), "silence", None, None))
        self._statistics.begin_utterance()

    def _process_samples(self, samples: Samples) -> list[Event]:
        if self._is_in_utterance:
            self._statistics.add_samples(samples)
            self._sample_count += len(samples)
            return []
        events, self._pending_events = self._pending_events, []
        while True:
            block = samples if len(samples) <= _MAX_COPY_SAMPLES else samples[:_MAX_COPY_SAMPLES]
            change_offset = self._track_samples(block.tobytes(), len(block))
            self._sample_count += change_offset or len(block)
            if change_offset:
                events.append(self._make_event())
            elif block is samples:
                return events
            samples = samples[change_offset or _MAX_COPY_SAMPLES :]

    def _make_event(self) -> Event:
        result, time = self._get_result(), self._get_time()
        if not result.has_speech:
            return Event(time, "silence", None, None)
        decision = self._statistics.state.decision
        score = convert_to_bits(decision.score_q8) if decision.speaker_index >= 0 else None
        name = self._enrolled_set.get_speaker_name(result)
        return Event(time, "unknown" if name is None else "speaker", name, score, result.reason)

    def _get_result(self) -> ScoringResult:
        return self._scorer.get_latest_result(self._statistics)

    def _get_time(self) -> float:
        """Return the stream's duration in seconds, rounded down to two decimals."""
        return self._sample_count // (SAMPLE_RATE // 100) / 100
