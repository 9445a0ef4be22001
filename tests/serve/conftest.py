"""Fixtures for the proxy's tests: a model, a fake upstream, a client and a Mosquitto broker."""

import asyncio
import inspect
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import asynccontextmanager, suppress

import aiomqtt
import pytest
from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info, Satellite

from whovox import Model
from whovox.audio import read_audio
from whovox_serve.config import Address, ProxyConfig
from whovox_serve.server import run_proxy

TEST_TIMEOUT_SECONDS = 90


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run an `async def` test in a new event loop."""
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        pyfuncitem.obj = lambda **fixtures: asyncio.run(
            asyncio.wait_for(test(**fixtures), TEST_TIMEOUT_SECONDS)
        )
    return (yield)


@pytest.fixture(scope="session")
def speech(demo_directory):
    return {name: read_audio(demo_directory / f"{name}.opus") for name in ("Linda", "John", "Cori")}


@pytest.fixture(scope="session")
def commands(speech):
    """The first 3 s of each speaker's recording."""
    return {name: samples[:48000] for name, samples in speech.items()}


@pytest.fixture(scope="session")
def model(speech):
    """Linda and John. Cori is the impostor."""
    model = Model()
    for name in ("Linda", "John"):
        model.enroll(name, speech[name], rate=16000)
    return model


@pytest.fixture
def model_path(model, default_model_path):
    model.save(default_model_path)
    return default_model_path


class FakeUpstream:
    """Transcribes a command as its byte count, and then disconnects.

    `mode` is "final", "streaming" (a chunk before `audio-stop`), "early" (the transcript after 2 s
    of audio), "crashing" (no answer) or "hanging".
    """

    def __init__(self):
        self.mode, self.port, self.events = "final", 0, []

    async def start_server(self):
        self._server = await asyncio.start_server(self._handle_client, "127.0.0.1", self.port)
        self.port = self._server.sockets[0].getsockname()[1]

    def stop_server(self):
        self._server.close()
        self._server.abort_clients()

    async def _handle_client(self, reader, writer):
        with suppress(OSError):
            async for response in self._generate_responses(reader):
                await async_write_event(response.event(), writer)
        writer.close()

    async def _generate_responses(self, reader):
        byte_count = 0
        while event := await async_read_event(reader):
            self.events.append(event)
            byte_count += len(event.payload or b"")
            is_early = self.mode == "early" and byte_count >= 64000
            if event.type == "describe":
                artifact = Attribution("Tests", ""), True, None, None
                program = AsrProgram("fake", *artifact, [AsrModel("tiny", *artifact, ["en", "de"])])
                yield Info(asr=[program], satellite=Satellite("kitchen", *artifact))
            elif event.type == "audio-start" and self.mode == "streaming":
                yield TranscriptStart()
                yield TranscriptChunk("partial")
            elif (event.type == "audio-stop" or is_early) and self.mode != "hanging":
                if self.mode != "crashing":
                    yield Transcript(f" {byte_count} bytes ü", {"turn": 1}, "en")
                if self.mode == "streaming":
                    yield TranscriptStop()
                return


class CommandClient(AsyncTcpClient):
    """The `wyoming` package's client, with the steps of a command."""

    async def send_audio(self, audio, audio_format=(16000, 2, 1), chunk_bytes=3200):
        await self.write_event(Transcribe(language="en").event())
        await self.write_event(AudioStart(*audio_format).event())
        for offset in range(0, len(audio := bytes(audio)), chunk_bytes):
            chunk = AudioChunk(*audio_format, audio[offset : offset + chunk_bytes])
            await self.write_event(chunk.event())

    async def send_command(self, *args, **options):
        await self.send_audio(*args, **options)
        await self.write_event(AudioStop().event())

    async def transcribe_audio(self, *args, **options):
        """Return the data of the first event that answers a command."""
        await self.send_command(*args, **options)
        return (await self.read_event()).data

    async def identify_speaker(self, *args, **options):
        return (await self.transcribe_audio(*args, **options))["context"]["speaker"]


@pytest.fixture
def create_client():
    return lambda port: CommandClient("127.0.0.1", port)


@pytest.fixture
def upstream():
    return FakeUpstream()


@pytest.fixture
def records():
    """The record of each command that the proxy of `open_proxy` has answered."""
    return []


@pytest.fixture
def open_proxy(upstream, model_path, records, create_client):
    """Run `upstream` and a proxy with the given options, and yield a connected client."""

    @asynccontextmanager
    async def open_proxy(mqtt_config=None, **options):
        await upstream.start_server()
        addresses = Address("127.0.0.1", 0), Address("127.0.0.1", upstream.port)
        config = ProxyConfig(*addresses, **{"model_path": model_path} | options)
        try:
            async with (
                run_proxy(config, mqtt_config, records.append) as address,
                create_client(address.port) as client,
            ):
                yield client
        finally:
            upstream.stop_server()

    return open_proxy


class Broker:
    """A Mosquitto process on a loopback port."""

    def __init__(self, executable, directory):
        self._executable, self._directory, self.process = executable, directory, None
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start_process(self, settings="allow_anonymous true"):
        # Without `user`, root would become a user who cannot read the temporary directory.
        path = self._directory / "mosquitto.conf"
        path.write_text(f"user root\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.process = subprocess.Popen([self._executable, "-c", path], stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        pytest.fail("mosquitto did not start")

    def kill_process(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @asynccontextmanager
    async def subscribe_to(self, topic, **options):
        """Yield a function that returns the next message's payload, parsed if it is an object."""
        async with aiomqtt.Client("127.0.0.1", self.port, **options) as client:
            await client.subscribe(topic)

            async def read_payload():
                payload = (await anext(client.messages)).payload.decode()
                return json.loads(payload) if payload.startswith("{") else payload

            yield read_payload


@pytest.fixture
def broker(tmp_path):
    """A `Broker` that has not been started."""
    if not (executable := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("needs mosquitto")
    yield (broker := Broker(executable, tmp_path))
    broker.kill_process()
