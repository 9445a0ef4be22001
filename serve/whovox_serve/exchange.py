"""One request and its response, on a connection of its own to the upstream.

Many upstreams close their connection after a transcript. A new connection for each request also
means that no transcript can be paired with another command's speaker.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wyoming.error import Error
from wyoming.event import Event

from whovox_serve.config import ProxyConfig
from whovox_serve.control_server import ControlServer
from whovox_serve.errors import ProtocolError
from whovox_serve.framing import READ_SIZE_BYTES, EventParser, encode_event
from whovox_serve.identification import CommandIdentifier, Identification
from whovox_serve.model_source import ModelSource
from whovox_serve.mqtt import SpeakerPublisher
from whovox_serve.rewriting import rewrite_info, rewrite_transcript

# These detect an upstream whose host has lost power after 11 s, even while it transcribes.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
_STREAM_END_TIMEOUT_SECONDS = 1  # from `transcript` to `transcript-stop`

_logger = logging.getLogger("whovox.serve")


@dataclass(frozen=True)
class Services:
    """What all connections share. `on_command` receives the JSON record of each command."""

    config: ProxyConfig
    models: ModelSource
    control: ControlServer
    publisher: SpeakerPublisher | None
    on_command: Callable[[dict[str, Any]], None]


class Exchange:
    """Forwards a command or a `describe` to the upstream, and the response to `client`.

    A failure of the upstream becomes an `error` event, and the rest of the request is discarded.
    """

    def __init__(self, services: Services, client: asyncio.StreamWriter) -> None:
        self._services, self._config, self._client = services, services.config, client
        self._upstream: asyncio.StreamWriter | None = None
        self._relay_task: asyncio.Task[None] | None = None
        self._identifier: CommandIdentifier | None = None
        self._is_command = self._is_request_complete = self._is_blocked = False
        self._answered, self._stream_ended = asyncio.Event(), asyncio.Event()
        self._stream_ended.set()
        self._unsent_frames: list[bytes] = []
        self._withheld_chunks = bytearray()
        self.last_event_time = time.monotonic()

    @property
    def is_waiting_for_upstream(self) -> bool:
        return (self._is_request_complete or self._is_blocked) and not self._answered.is_set()

    def is_next_request(self, event: Event) -> bool:
        """Return whether the client's `event` belongs to another exchange."""
        if self._answered.is_set() and not self._is_command:
            return True
        is_over = self._is_request_complete or self._answered.is_set()
        match event.type:
            case "transcribe" | "select-program":
                return is_over
            case "audio-start":
                return is_over and (self._identifier is not None or self._is_request_complete)
            case "audio-chunk":
                return self._is_request_complete
            case "audio-stop":
                return False
        return self._answered.is_set() and self._is_request_complete

    async def forward_event(self, event: Event, frame: bytes) -> None:
        """Send the client's `frame` to the upstream, and analyse its `event`.

        Audio is queued until `flush_events`, so that the chunks of one read take one system call.
        """
        self.last_event_time = time.monotonic()
        self._is_command |= event.type in ("transcribe", "audio-start", "audio-chunk")
        if event.type == "audio-stop" or (event.type == "describe" and not self._is_command):
            self._is_request_complete = True
        if not (self._upstream or self._answered.is_set()):
            await self._connect_upstream()
        self._unsent_frames.append(frame)
        if event.type != "audio-chunk":
            self._send_frames()
        self._analyse_event(event)

    async def flush_events(self) -> None:
        """Send the queued events, and wait while the upstream does not read."""
        self._send_frames()
        if self._upstream and self._upstream.transport.get_write_buffer_size():
            self._is_blocked = True
            with suppress(OSError):  # The relay task reports it.
                await self._upstream.drain()
            self._is_blocked = False

    async def wait_for_response(self) -> None:
        """Return when a complete request has its whole response, or has failed."""
        if self._is_request_complete:
            await self._answered.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stream_ended.wait(), _STREAM_END_TIMEOUT_SECONDS)

    def report_failure(self, code: str, cause: str) -> None:
        """Disconnect from the upstream, and send an `error` unless the request has its answer."""
        self.close()
        self._stream_ended.set()
        if self._answered.is_set():
            return
        text = f"the speech-to-text service at {self._config.upstream.uri} {cause}"
        _logger.warning("%s", text)
        self._write_to_client(encode_event(Error(text, code).event()))
        self._mark_answered(error=code)
        if not self._is_command:
            self._client.close()  # Home Assistant ignores an `error` in response to `describe`.

    def close(self) -> None:
        if self._relay_task:
            self._relay_task.cancel()
            self._relay_task = None  # Its traceback would keep this exchange in a reference cycle.
        if self._upstream:
            self._upstream.transport.abort()

    def _send_frames(self) -> None:
        if self._upstream and not self._upstream.is_closing():
            self._upstream.write(b"".join(self._unsent_frames))
        self._unsent_frames.clear()

    def _analyse_event(self, event: Event) -> None:
        if event.type == "audio-start" or (event.type == "audio-chunk" and not self._identifier):
            services = self._services
            enrolment = services.control.enrolment
            self._identifier = CommandIdentifier(self._config, services.models, enrolment)
        if not (identifier := self._identifier):
            return
        if event.type == "audio-stop":
            identifier.finish_command()
        elif event.type == "audio-chunk":
            identifier.add_chunk(event)
        max_seconds = self._config.limits.command_seconds
        seconds = max(identifier.seconds, time.monotonic() - identifier.start_time)
        if seconds > max_seconds and not self._is_request_complete:
            message = f"the command exceeds the limit of {max_seconds:g} s"
            raise ProtocolError("command-too-long", message)

    async def _connect_upstream(self) -> None:
        timeout_seconds = self._config.limits.connect_seconds
        try:
            async with asyncio.timeout(timeout_seconds):
                reader, self._upstream = await asyncio.open_connection(*self._config.upstream)
            upstream_socket = self._upstream.get_extra_info("socket")
            upstream_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE_OPTIONS.items():
                if hasattr(socket, name):
                    upstream_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        except OSError as error:
            cause = str(error) or f"no connection within {timeout_seconds:g} s"
            self.report_failure("upstream-unavailable", f"is unreachable: {cause}")
        else:
            self._relay_task = asyncio.create_task(self._relay_responses(reader))

    async def _relay_responses(self, reader: asyncio.StreamReader) -> None:
        parser, cause = EventParser(self._config.limits), "closed the connection without an answer"
        try:
            while received := await reader.read(READ_SIZE_BYTES):
                for event, frame in parser.parse_events(received):
                    self.last_event_time = time.monotonic()
                    await self._relay_event(event, frame)
                with suppress(OSError):  # The connection's own task handles a vanished client.
                    await self._client.drain()
        except (OSError, ProtocolError) as error:
            cause = f"failed: {error}"
        if self._is_command or self._is_request_complete:
            self.report_failure("upstream-failed", cause)
        else:
            self._answered.set()  # Nothing is pending, and the next event reconnects.

    async def _relay_event(self, event: Event, frame: bytes) -> None:
        match event.type:
            case "transcript":
                await self._relay_transcript(event)
            case "transcript-chunk" if self._config.reject_unknown:
                if len(self._withheld_chunks) < self._config.limits.data_bytes:
                    self._withheld_chunks += frame
                if self._identifier and self._identifier.result:
                    self._release_chunks(self._identifier.result)
            case "info":
                self._write_to_client(encode_event(rewrite_info(event)))
                if not self._is_command:
                    self._answered.set()
            case _:
                self._write_to_client(frame)
                if event.type == "error":
                    self._mark_answered(error="upstream-error")
                elif event.type == "transcript-start":
                    self._stream_ended.clear()
                elif event.type == "transcript-stop":
                    self._stream_ended.set()

    async def _relay_transcript(self, event: Event) -> None:
        # An upstream with its own voice activity detector answers before `audio-stop`.
        identifier = self._identifier
        result = (
            identifier.finish_command() if identifier else Identification(reason="not_analysed")
        )
        # Published now and not at `audio-stop`, so that the sensor describes this transcript
        # while the commands of other satellites are still being transcribed.
        if publisher := self._services.publisher:
            await publisher.publish_and_wait(result.to_fields())
        self._release_chunks(result)
        is_rejected = self._is_rejected(result)
        transcript = rewrite_transcript(
            event, result, tag=self._config.tag, is_rejected=is_rejected
        )
        self._write_to_client(encode_event(transcript))
        self._mark_answered(rejected=is_rejected)

    def _is_rejected(self, result: Identification) -> bool:
        return self._config.reject_unknown and result.is_impostor

    def _release_chunks(self, result: Identification) -> None:
        if self._withheld_chunks and not self._is_rejected(result):
            self._write_to_client(bytes(self._withheld_chunks))
        self._withheld_chunks.clear()

    def _mark_answered(self, **outcome: object) -> None:
        if self._is_command and not self._answered.is_set():
            identifier = self._identifier
            result = (identifier and identifier.result) or Identification()
            timestamp = datetime.now().astimezone().isoformat(timespec="milliseconds")
            seconds = round(identifier.seconds, 2) if identifier else 0.0
            record = {"time": timestamp, "seconds": seconds} | result.to_fields()
            self._services.on_command(record | outcome)
        self._answered.set()

    def _write_to_client(self, frame: bytes) -> None:
        if not self._client.is_closing():
            self._client.write(frame)
