"""Publishes the speaker as a sensor, through Home Assistant's MQTT discovery."""

import asyncio
import json
import logging
import secrets
import socket
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self, override

import aiomqtt

from whovox_serve.mqtt_config import MqttConfig

ACKNOWLEDGEMENT_TIMEOUT_SECONDS = 0.25  # The longest that a broker can delay a transcript.
_BROKER_TIMEOUT_SECONDS = 5
_LIFE_CYCLE_TIMEOUT_SECONDS = 2  # for the first connection, and for the last messages
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.25, 4
_MAX_QUEUED_MESSAGES = 1024
_NO_SPEAKER = json.dumps({"speaker": None, "score": None})

_logger = logging.getLogger("whovox.serve")
# The client's own log repeats this module's warnings for every attempt.
_client_logger = logging.Logger("aiomqtt", logging.CRITICAL)


class _Client(aiomqtt.Client):
    """Fixes a race in aiomqtt 2.5, which defers `add_writer` with the socket's descriptor.

    If the broker disconnects meanwhile, the descriptor may already belong to a satellite.
    """

    @override
    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def write_packets() -> None:
            try:
                client.loop_write()
            except Exception as error:
                if not self._disconnected.done():
                    self._disconnected.set_exception(error)

        def add_writer_if_open() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), write_packets)

        self._loop.call_soon_threadsafe(add_writer_if_open)


class SpeakerPublisher:
    """Keeps a connection to the broker during its `async with` block. No method raises.

    Messages are not queued during an outage, because a late one would trigger automations. After
    one, the sensor is cleared, or with `is_continuous`, as for a stream, set to the latest state.
    """

    def __init__(self, config: MqttConfig, *, is_continuous: bool = False) -> None:
        self._config, self._is_continuous = config, is_continuous
        self._state_topic = f"whovox/{config.device_id}/state"
        self._availability_topic = f"whovox/{config.device_id}/availability"
        # Unique, so that processes that share a sensor do not disconnect each other.
        self._client_id = f"whovox-{secrets.token_hex(8)}"
        self._queue: deque[tuple[str, asyncio.Event]] = deque(maxlen=_MAX_QUEUED_MESSAGES)
        self._has_work, self._has_attempted = asyncio.Event(), asyncio.Event()
        self._initial_payload: str | None = None
        self._is_connected = self._is_stalled = self._is_closing = False

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._maintain_connection())
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_attempted.wait(), _LIFE_CYCLE_TIMEOUT_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_closing = True
        self._has_work.set()
        if self._is_connected:
            await asyncio.wait([self._task], timeout=_LIFE_CYCLE_TIMEOUT_SECONDS)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=_LIFE_CYCLE_TIMEOUT_SECONDS)

    def publish_state(self, fields: Mapping[str, object]) -> asyncio.Event:
        """Queue `fields`, and return an event that is set when they are delivered or dropped."""
        payload, completion = json.dumps(fields), asyncio.Event()
        if self._is_continuous:
            self._initial_payload = payload
        if self._is_connected:
            self._queue.append((payload, completion))
            self._has_work.set()
        else:
            self._drop_message(completion)
        return completion

    async def publish_and_wait(self, fields: Mapping[str, object]) -> None:
        """Publish `fields`, and wait for the broker unless it has already missed the timeout."""
        completion = self.publish_state(fields)
        if not self._is_stalled:
            try:
                await asyncio.wait_for(completion.wait(), ACKNOWLEDGEMENT_TIMEOUT_SECONDS)
            except TimeoutError:
                self._is_stalled = True

    def _drop_message(self, completion: asyncio.Event) -> None:
        if not self._is_continuous:
            self._initial_payload = _NO_SPEAKER
        completion.set()

    async def _maintain_connection(self) -> None:
        retry_seconds, last_cause = _MIN_RETRY_SECONDS, None
        while not self._is_closing:
            try:
                await self._run_session()
                return
            except Exception as error:
                if self._is_connected:
                    retry_seconds, last_cause = _MIN_RETRY_SECONDS, None
                cause = str(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)
            if cause != last_cause:
                message = "no connection to the MQTT broker %s:%d, so retrying: %s"
                _logger.warning(message, self._config.host, self._config.port, cause)
            self._is_connected, last_cause = False, cause
            self._has_attempted.set()
            while self._queue:
                self._drop_message(self._queue.popleft()[1])
            await asyncio.sleep(retry_seconds)
            retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)

    async def _run_session(self) -> None:
        config = self._config
        client = _Client(
            config.host,
            config.port,
            username=config.username,
            password=config.password,
            identifier=self._client_id,
            logger=_client_logger,
            will=aiomqtt.Will(self._availability_topic, "offline", qos=1, retain=True),
            timeout=_BROKER_TIMEOUT_SECONDS,
            keepalive=15,
            max_queued_incoming_messages=16,
            tls_context=config.tls_context,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        async with client:
            discovery_topic = f"homeassistant/sensor/{config.device_id}/speaker/config"
            await client.publish(discovery_topic, self._describe_sensor(), qos=1, retain=True)
            await client.publish(self._availability_topic, "online", qos=1, retain=True)
            await client.subscribe(self._availability_topic)
            if self._initial_payload:
                self._queue.append((self._initial_payload, asyncio.Event()))
            if not self._is_continuous:
                self._initial_payload = None
            self._is_connected = True
            self._has_attempted.set()
            _logger.info("Connected to the MQTT broker %s:%d.", config.host, config.port)
            async with asyncio.TaskGroup() as tasks:
                monitor_task = tasks.create_task(self._maintain_availability(client))
                await self._send_queued_messages(client)
                monitor_task.cancel()
            await client.publish(self._availability_topic, "offline", qos=1, retain=True)

    async def _send_queued_messages(self, client: aiomqtt.Client) -> None:
        """Send one at a time: Nagle's algorithm in a broker delays a second PUBACK by 40 ms."""
        while self._queue or not self._is_closing:
            if not self._queue:
                self._is_stalled = False
                self._has_work.clear()
                await self._has_work.wait()
                continue
            payload, completion = message = self._queue[0]
            await client.publish(self._state_topic, payload, qos=1, retain=self._config.retain)
            if self._queue[0] is message:  # A full queue has already discarded it.
                self._queue.popleft()
            completion.set()

    async def _maintain_availability(self, client: aiomqtt.Client) -> None:
        """Override the will of an earlier or another process. Raises MqttError on disconnection."""
        async for message in client.messages:
            if message.payload == b"offline":
                await client.publish(self._availability_topic, "online", qos=1, retain=True)

    def _describe_sensor(self) -> str:
        config = self._config
        return json.dumps(
            {
                "name": "Speaker",
                "unique_id": f"{config.device_id}_speaker",
                "icon": "mdi:account-voice",
                "state_topic": self._state_topic,
                "value_template": "{{ value_json.speaker }}",  # "None" is the state `unknown`.
                "json_attributes_topic": self._state_topic,
                "force_update": True,  # A second command of one speaker is an update too.
                "availability_topic": self._availability_topic,
                "device": {"identifiers": [config.device_id], "name": config.device_name},
                "origin": {"name": "whovox", "sw_version": version("whovox")},
            }
        )
