"""Runs the MQTT publisher in a thread, for the synchronous loop of `whovox listen`."""

import asyncio
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager

from whovox import Event
from whovox_serve.mqtt import SpeakerPublisher
from whovox_serve.mqtt_config import MqttConfig


@contextmanager
def publish_in_thread(config: MqttConfig) -> Generator[Callable[[Event], None]]:
    """Yield a function that publishes a stream's event without blocking."""
    loop = asyncio.SelectorEventLoop()  # aiomqtt needs this kind, which is not Windows' default.
    thread = threading.Thread(target=loop.run_forever, name="mqtt", daemon=True)
    publisher = SpeakerPublisher(config, is_continuous=True)

    def publish_event(event: Event) -> None:
        fields = {"state": event.state, "speaker": event.speaker, "score": event.score}
        reason_field = {"reason": event.reason} if event.reason else {}
        loop.call_soon_threadsafe(publisher.publish_state, fields | reason_field)

    thread.start()
    try:
        publish_event(Event(0, "silence", None, None))
        asyncio.run_coroutine_threadsafe(publisher.__aenter__(), loop).result()
        try:
            yield publish_event
        finally:
            asyncio.run_coroutine_threadsafe(publisher.__aexit__(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
