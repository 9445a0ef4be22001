"""Identifies the speaker of one command while its audio passes."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from wyoming.event import Event

from whovox import Stream
from whovox.audio import SAMPLE_RATE, Samples
from whovox_serve.config import ProxyConfig
from whovox_serve.model_source import ModelSource
from whovox_serve.pcm import UNSUPPORTED_FORMAT, ChunkFormat, PcmDecoder
from whovox_serve.satellite_enrolment import MAX_COMMAND_SECONDS, SatelliteEnrolment

_logger = logging.getLogger("whovox.serve")


@dataclass(frozen=True)
class Identification:
    """`reason` is a `Decision`'s, or "no_model" or "not_analysed" if there was no decision."""

    speaker: str | None = None
    score: float | None = None  # of the best speaker
    reason: str | None = None

    @property
    def is_impostor(self) -> bool:
        """Whether a model found no enrolled speaker. An ambiguous result has found two."""
        return self.reason in ("below_threshold", "insufficient_speech")

    def to_fields(self) -> dict[str, Any]:
        fields = {"speaker": self.speaker, "score": self.score}
        return fields if self.reason is None else fields | {"reason": self.reason}


class CommandIdentifier:
    """Accumulates one command. No method raises, because a failure must not lose the command.

    The samples are kept, in memory, only for an `enrolment`.
    """

    def __init__(
        self, config: ProxyConfig, models: ModelSource, enrolment: SatelliteEnrolment | None
    ) -> None:
        self.start_time = time.monotonic()
        self.seconds = 0.0
        self.result: Identification | None = None
        self._models, self._enrolment = models, enrolment
        self._enrolment_blocks: list[Samples] = []
        self._enrolment_capacity = MAX_COMMAND_SECONDS * SAMPLE_RATE if enrolment else 0
        self._decoder: PcmDecoder | None = None
        self._stream: Stream | None = None
        try:
            if model := models.get_model():
                self._stream = model.stream(
                    threshold=config.threshold, closed_set=config.closed_set
                )
                self._stream.begin_utterance()
        except Exception as error:
            self._abandon_analysis(error)

    def add_chunk(self, event: Event) -> None:
        """Add the audio of an `audio-chunk` event, whose format may differ from the last one's."""
        chunk_format, payload = ChunkFormat.from_data(event.data), event.payload or b""
        if chunk_format:
            self.seconds += len(payload) / chunk_format.bytes_per_second
        if self.result or not (self._stream or self._enrolment):
            return
        if not chunk_format:
            self._abandon_analysis(UNSUPPORTED_FORMAT)
            return
        try:
            if not self._decoder or self._decoder.format != chunk_format:
                self._process_audio(is_last=True)
                self._decoder = PcmDecoder(chunk_format)
            if self._decoder.append_payload(payload):
                self._process_audio(is_last=False)
        except Exception as error:
            self._abandon_analysis(error)

    def finish_command(self) -> Identification:
        """Return the result on the audio before the first call."""
        if self.result:
            return self.result
        try:
            self._process_audio(is_last=True)
            self.result = self._make_decision()
            if self._enrolment and self._enrolment_blocks:
                self._enrolment.submit_command(self._enrolment_blocks)
        except Exception as error:
            return self._abandon_analysis(error)
        self._enrolment_blocks = []
        return self.result

    def _process_audio(self, *, is_last: bool) -> None:
        if not self._decoder:
            return
        samples = self._decoder.decode_samples(is_last=is_last)
        if self._stream:
            self._stream.push(samples)
        if len(block := samples[: self._enrolment_capacity]):
            self._enrolment_blocks.append(block)
            self._enrolment_capacity -= len(block)

    def _make_decision(self) -> Identification:
        model = self._models.get_model()  # A speaker may have been forgotten during the command.
        if not (self._stream and model):
            return Identification(reason="no_model")
        self._stream.use(model)
        decision = self._stream.finish_utterance()
        best_score = next(iter(decision.scores.values()), None)
        return Identification(decision.speaker, best_score, decision.reason)

    def _abandon_analysis(self, cause: object) -> Identification:
        _logger.warning("a command passes without a speaker: %s", cause)
        self.result = Identification(reason="not_analysed")
        return self.result
