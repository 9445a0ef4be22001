"""One client's connection: a sequence of exchanges, under the limits on time."""

import asyncio
import logging
import time
from contextlib import suppress

from wyoming.error import Error
from wyoming.event import Event

from whovox_serve.errors import ProtocolError
from whovox_serve.exchange import Exchange, Services
from whovox_serve.framing import READ_SIZE_BYTES, EventParser, encode_event
from whovox_serve.rewriting import rewrite_selection

_LINGER_SECONDS = 1

_logger = logging.getLogger("whovox.serve")


class ClientConnection:
    def __init__(
        self, services: Services, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._services, self._limits = services, services.config.limits
        self._reader, self._writer = reader, writer
        self._exchange = Exchange(services, writer)
        self._selection: Event | None = None  # It applies to every later exchange.
        self._timer: asyncio.TimerHandle | None = None

    async def serve_requests(self) -> None:
        """Return at the end of the client's stream. Raises ProtocolError and OSError."""
        try:
            async with asyncio.timeout(None) as idle_timeout:
                self._check_timeouts(idle_timeout)
                await self._forward_events()
        except TimeoutError as error:
            message = f"no event for {self._limits.idle_seconds:g} s, which is the idle limit"
            raise ProtocolError("idle-timeout", message) from error
        finally:
            self._exchange.close()
            if self._timer:
                self._timer.cancel()

    async def _forward_events(self) -> None:
        parser = EventParser(self._limits)
        while received := await self._reader.read(READ_SIZE_BYTES):
            for event, frame in parser.parse_events(received):
                if self._exchange.is_next_request(event):
                    await self._begin_exchange(event)
                if event.type == "select-program":
                    self._selection = rewrite_selection(event)
                    frame = encode_event(self._selection)
                await self._exchange.forward_event(event, frame)
            await self._exchange.flush_events()
        await self._exchange.wait_for_response()  # The client may have closed only its output.

    async def _begin_exchange(self, first_event: Event) -> None:
        await self._exchange.wait_for_response()
        await self._writer.drain()
        self._exchange.close()
        self._exchange = Exchange(self._services, self._writer)
        if self._selection and first_event.type != "select-program":
            await self._exchange.forward_event(self._selection, encode_event(self._selection))

    def _check_timeouts(self, idle_timeout: asyncio.Timeout) -> None:
        """Poll the time since the last event, which is cheaper than a timer for each event."""
        limits, exchange = self._limits, self._exchange
        idle_seconds = time.monotonic() - exchange.last_event_time
        if exchange.is_waiting_for_upstream:
            if idle_seconds > limits.upstream_seconds:
                cause = f"did not answer within {limits.upstream_seconds:g} s"
                exchange.report_failure("upstream-timeout", cause)
                exchange.last_event_time = time.monotonic()
        elif idle_seconds > limits.idle_seconds:
            idle_timeout.reschedule(0)
            return
        interval_seconds = min(limits.idle_seconds, limits.upstream_seconds, 10) / 10
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(interval_seconds, self._check_timeouts, idle_timeout)


async def drop_client(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, error: ProtocolError
) -> None:
    """Send `error`, then discard input briefly, because a close with unread input would lose it."""
    _logger.warning("dropped the client %s: %s", writer.get_extra_info("peername"), error)
    with suppress(OSError):
        writer.write(encode_event(Error(str(error), error.code).event()))
        writer.write_eof()
        async with asyncio.timeout(_LINGER_SECONDS):
            while await reader.read(READ_SIZE_BYTES):
                pass


async def close_client(writer: asyncio.StreamWriter) -> None:
    """Close the connection, even if the client does not read the remaining output."""
    writer.close()
    try:
        with suppress(OSError):
            await asyncio.wait_for(writer.wait_closed(), _LINGER_SECONDS)
    finally:
        writer.transport.abort()
