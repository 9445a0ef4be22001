"""The proxy's life cycle: it starts the services, and accepts connections up to the limit."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from whovox import Model, WhovoxError
from whovox_serve.advertising import advertise_service
from whovox_serve.config import Address, ProxyConfig
from whovox_serve.connection import ClientConnection, close_client, drop_client
from whovox_serve.control_server import ControlServer
from whovox_serve.errors import ProtocolError, ServeError
from whovox_serve.exchange import Services
from whovox_serve.model_source import ModelSource
from whovox_serve.mqtt import SpeakerPublisher
from whovox_serve.mqtt_config import MqttConfig

_logger = logging.getLogger("whovox.serve")


@asynccontextmanager
async def run_proxy(
    config: ProxyConfig,
    mqtt_config: MqttConfig | None,
    on_command: Callable[[dict[str, Any]], None],
) -> AsyncGenerator[Address]:
    """Serve during the block, and yield the bound address. `on_command` must not block."""
    models = ModelSource(config.model_path)
    models.get_model()
    try:
        Model().stream()  # It loads the kernels, which the first run must compile.
    except WhovoxError as error:
        _logger.warning("commands pass without a speaker: %s", error)
        models.is_enabled = False
    async with AsyncExitStack() as stack:
        control = await stack.enter_async_context(ControlServer(config.model_path))
        publisher = None
        if mqtt_config:
            publisher = await stack.enter_async_context(SpeakerPublisher(mqtt_config))
        acceptor = _Acceptor(Services(config, models, control, publisher, on_command))
        try:
            server = await asyncio.start_server(
                acceptor.accept_client, *config.address, backlog=512
            )
        except OSError as error:
            raise ServeError(
                f"cannot listen on {config.address.uri}: {error.strerror or error}; "
                "choose a free port on an address of this computer"
            ) from error
        stack.push_async_callback(acceptor.close_connections)
        stack.callback(server.close)
        addresses = [Address(*listener.getsockname()[:2]) for listener in server.sockets]
        if config.advertise:
            await stack.enter_async_context(advertise_service(addresses))
        yield addresses[0]


class _Acceptor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._tasks: set[asyncio.Task[None]] = set()
        self._admitted_count = 0

    def accept_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Even the refusals, which linger to deliver their error, are bounded.
        if len(self._tasks) >= 4 * self._services.config.limits.connection_count:
            writer.transport.abort()
            return
        self._tasks.add(task := asyncio.create_task(self._handle_client(reader, writer)))
        task.add_done_callback(self._tasks.discard)

    async def close_connections(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _handle_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            with suppress(OSError):
                await self._admit_client(reader, writer)
        except ProtocolError as error:
            await drop_client(reader, writer, error)
        finally:
            await close_client(writer)

    async def _admit_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if self._admitted_count >= (max_count := self._services.config.limits.connection_count):
            message = f"the limit of {max_count} connections is reached"
            raise ProtocolError("too-many-connections", message)
        self._admitted_count += 1
        try:
            await ClientConnection(self._services, reader, writer).serve_requests()
        finally:
            self._admitted_count -= 1
