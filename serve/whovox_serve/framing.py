"""Wyoming's framing: a JSON header line, then optional JSON data and an optional payload.

`wyoming.event`'s reader has no size limits, reports a malformed event as the end of the stream,
and discards the bytes, which a proxy forwards unchanged.
"""

import json
from collections.abc import Iterator
from typing import Any

from wyoming.event import Event

from whovox_serve.config import Limits
from whovox_serve.errors import ProtocolError

READ_SIZE_BYTES = 1 << 16


class EventParser:
    """Splits one byte stream into events. It buffers at most one event and one read."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._buffer = bytearray()
        self._header: dict[str, Any] | None = None
        self._data_offset = self._payload_offset = self._end_offset = 0

    def parse_events(self, received: bytes) -> Iterator[tuple[Event, bytes]]:
        """Yield each event that `received` completes, with its bytes, or raise ProtocolError."""
        self._buffer += received
        while self._buffer:
            self._header = header = self._header or self._parse_header()
            if header is None or len(self._buffer) < self._end_offset:
                return
            frame = bytes(self._buffer[: self._end_offset])
            del self._buffer[: self._end_offset]
            self._header, data = None, header.get("data") or {}
            if data_bytes := frame[self._data_offset : self._payload_offset]:
                data |= _parse_object(data_bytes, "data")
            yield Event(header["type"], data, frame[self._payload_offset :] or None), frame

    def _parse_header(self) -> dict[str, Any] | None:
        limits = self._limits
        self._data_offset = self._buffer.find(b"\n", 0, limits.header_bytes) + 1
        if not self._data_offset:
            if len(self._buffer) < limits.header_bytes:
                return None
            message = f"an event's header exceeds the limit of {limits.header_bytes:,} bytes"
            raise ProtocolError("event-too-large", message)
        header = _parse_object(self._buffer[: self._data_offset], "header")
        if type(header.get("type")) is not str or type(header.get("data") or {}) is not dict:
            message = "an event's header needs a string as `type`, and an object as any `data`"
            raise ProtocolError("malformed-event", message)
        data_length = _get_length(header, "data_length", limits.data_bytes)
        payload_length = _get_length(header, "payload_length", limits.payload_bytes)
        self._payload_offset = self._data_offset + data_length
        self._end_offset = self._payload_offset + payload_length
        return header


def encode_event(event: Event) -> bytes:
    """Return the bytes of `event`. Its JSON is ASCII, which can represent a lone surrogate."""
    data, payload = json.dumps(event.data).encode(), event.payload or b""
    header = {"type": event.type, "data_length": len(data), "payload_length": len(payload)}
    return json.dumps(header).encode() + b"\n" + data + payload


def _parse_object(text: bytes | bytearray, part_name: str) -> dict[str, Any]:
    try:
        value = json.loads(text.decode())
    except ValueError, RecursionError:
        value = None
    if not isinstance(value, dict):
        message = f"an event's {part_name} is not a JSON object; expected the Wyoming protocol"
        raise ProtocolError("malformed-event", message)
    return value


def _get_length(header: dict[str, Any], key: str, max_bytes: int) -> int:
    length = header.get(key) or 0
    if type(length) is not int or length < 0:
        raise ProtocolError("malformed-event", f"`{key}` is not a non-negative integer")
    if length > max_bytes:
        message = f"`{key}` is {length:,}, which exceeds the limit of {max_bytes:,} bytes"
        raise ProtocolError("event-too-large", message)
    return length
