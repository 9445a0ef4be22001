"""The proxy's control socket, which only the model's owner can open. It starts enrolments."""

import asyncio
import json
import logging
import os
import socket
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

from whovox import EnrolmentReport, WhovoxError
from whovox_serve.control_protocol import (
    EnrolmentRequest,
    encode_message,
    get_socket_path,
    open_socket_address,
)
from whovox_serve.errors import ServeError
from whovox_serve.satellite_enrolment import SatelliteEnrolment

_logger = logging.getLogger("whovox.serve")


class ControlServer:
    """Listens during its `async with` block, if it can. `enrolment` is the one in progress."""

    def __init__(self, model_path: Path) -> None:
        self._model_path = model_path
        self._cleanup = ExitStack()
        self._tasks: set[asyncio.Task[None]] = set()
        self.enrolment: SatelliteEnrolment | None = None

    async def __aenter__(self) -> Self:
        path = get_socket_path(self._model_path)
        try:
            listener = self._bind_socket(path)
            server = await asyncio.start_unix_server(self._accept_client, sock=listener)
            self._cleanup.callback(server.close)
        except OSError as error:
            _logger.warning("`enroll --satellite` is unavailable, because of %s: %s", path, error)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(OSError):
            self._cleanup.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _bind_socket(self, path: Path) -> socket.socket:
        path.parent.mkdir(parents=True, exist_ok=True)
        address = self._cleanup.enter_context(open_socket_address(path))
        if path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(address) == 0:
                    raise OSError("another `whovox serve` uses this model")
            path.unlink()  # A killed process left it.
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        self._cleanup.callback(path.unlink, missing_ok=True)
        path.chmod(0o600)  # Connections are refused until `listen`, which comes later.
        if os.geteuid() == 0 and self._model_path.exists():
            os.chown(path, self._model_path.stat().st_uid, -1, follow_symlinks=False)
        return listener

    def _accept_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.add(task := asyncio.create_task(self._handle_client(reader, writer)))
        task.add_done_callback(self._tasks.discard)

    async def _handle_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer):
            try:
                request = EnrolmentRequest(**json.loads(await reader.readline()))
                report = await self._run_enrolment(request, reader, writer)
                writer.write(encode_message(report=asdict(report)))
            except (WhovoxError, OSError, TypeError, ValueError) as error:
                writer.write(encode_message(error=str(error)))

    async def _run_enrolment(
        self, request: EnrolmentRequest, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> EnrolmentReport:
        if self.enrolment:
            raise ServeError("another enrolment is in progress; wait for it, or cancel it")
        self.enrolment = enrolment = SatelliteEnrolment(self._model_path, request)
        collection = asyncio.create_task(
            enrolment.collect_commands(
                lambda progress: writer.write(encode_message(progress=asdict(progress)))
            )
        )
        disconnection = asyncio.create_task(_wait_for_disconnection(reader))
        try:
            await asyncio.wait([collection, disconnection], return_when=asyncio.FIRST_COMPLETED)
            if disconnection.done():
                raise ServeError("the enrolment was cancelled")
            collection.result()
        finally:
            self.enrolment = None
            collection.cancel()
            disconnection.cancel()
        return await asyncio.to_thread(enrolment.save_speaker)


async def _wait_for_disconnection(reader: asyncio.StreamReader) -> None:
    with suppress(OSError):
        await reader.read(1)
