"""Converts the payloads of `audio-chunk` events to 16 kHz mono int16."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from whovox.audio import Converter, Samples
from whovox.audio.conversion import MAX_CHANNELS, MAX_RATE, MIN_RATE

_VALID_RANGES = {"rate": (MIN_RATE, MAX_RATE), "width": (1, 4), "channels": (1, MAX_CHANNELS)}
_FORMAT_DESCRIPTION = ", ".join(
    f"{key} {minimum} to {maximum}" for key, (minimum, maximum) in _VALID_RANGES.items()
)
UNSUPPORTED_FORMAT = f"the audio format is unsupported; expected integers: {_FORMAT_DESCRIPTION}"


class ChunkFormat(NamedTuple):
    rate: int
    width: int  # bytes per sample
    channel_count: int

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self | None:
        """Return the format in an event's `data`, or None if it is unsupported."""
        for key, (minimum, maximum) in _VALID_RANGES.items():
            if type(value := data.get(key)) is not int or not minimum <= value <= maximum:
                return None
        return cls(data["rate"], data["width"], data["channels"])

    @property
    def bytes_per_second(self) -> int:
        return self.rate * self.width * self.channel_count


class PcmDecoder:
    """Decodes one stream in `chunk_format`. A payload may end within a sample."""

    def __init__(self, chunk_format: ChunkFormat) -> None:
        self.format = chunk_format
        self._converter = Converter(chunk_format.rate)
        self._buffer = bytearray()

    def append_payload(self, payload: bytes) -> bool:
        """Buffer `payload`, and return whether 0.2 s are buffered, which amortises a call."""
        self._buffer += payload
        return 5 * len(self._buffer) >= self.format.bytes_per_second

    def decode_samples(self, *, is_last: bool = False) -> Samples:
        """Return the buffered audio. With `is_last`, that includes the resampler's delay."""
        _, width, channel_count = self.format
        byte_count = len(self._buffer) - len(self._buffer) % (width * channel_count)
        data = bytes(self._buffer[:byte_count])
        del self._buffer[:byte_count]
        samples: np.ndarray
        if width <= 2:
            samples = np.frombuffer(data, np.uint8 if width == 1 else np.int16)
        else:
            words = np.zeros((byte_count // width, 4), np.uint8)
            words[:, 4 - width :] = np.frombuffer(data, np.uint8).reshape(-1, width)
            samples = words.view("<i4").astype(np.float32) / 2**31
        shape = (-1,) if channel_count == 1 else (-1, channel_count)
        converted = self._converter.convert(samples.reshape(shape))
        return np.concatenate([converted, self._converter.flush()]) if is_last else converted
