"""Real audio processors from FFmpeg: codecs and filters, on 16 kHz mono float32 waveforms."""

import io
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import av
import av.filter
import numpy as np

from whovox.audio import SAMPLE_RATE


class Codec(NamedTuple):
    """An FFmpeg encoder, its sample rate in Hz, and the bit rates that are drawn for it."""

    name: str
    sample_rate: int
    bit_rates: tuple[int, ...]


def apply_codec(waveform: np.ndarray, codec: Codec, bit_rate: int) -> np.ndarray:
    """Return `waveform` after encoding and decoding, with the same length."""
    with av.open(buffer := io.BytesIO(), "w", format="nut") as container:
        options = {"compression_level": "2"} if codec.name == "libopus" else {}
        stream = container.add_stream(codec.name, codec.sample_rate, options, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.cctx.bit_rate = bit_rate
        container.mux(stream.encode(_make_frame(waveform.clip(-1, 1))))
        container.mux(stream.encode(None))
    buffer.seek(0)
    with av.open(buffer, "r") as container:
        return _join_frames(container.decode(audio=0), len(waveform))


def apply_filters(waveform: np.ndarray, *filters: str) -> np.ndarray:
    """Return `waveform` after a chain of FFmpeg `filters`, each "name=options", at its length."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(
        sample_rate=SAMPLE_RATE, format="flt", layout="mono", time_base=Fraction(1, SAMPLE_RATE)
    )
    nodes = [graph.add(*description.split("=", 1)) for description in filters]
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
    graph.push(_make_frame(waveform))
    graph.push(None)
    frames: list[av.AudioFrame] = []
    while True:
        try:
            frame = graph.pull()
        except av.EOFError:
            return _join_frames(frames, len(waveform))
        assert isinstance(frame, av.AudioFrame)
        frames.append(frame)


def _make_frame(waveform: np.ndarray) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(waveform.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts, frame.time_base = SAMPLE_RATE, 0, Fraction(1, SAMPLE_RATE)
    return frame


def _join_frames(frames: Iterable[av.AudioFrame], length: int) -> np.ndarray:
    """Return `length` finite samples at 16 kHz, padded with zeros if the `frames` have fewer."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # The FIFO rejects a gap in the timestamps.
        fifo.write(frame)
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    outputs = [*resampler.resample(fifo.read()), *resampler.resample(None)] if fifo.samples else []
    parts = [frame.to_ndarray()[0] for frame in outputs]
    waveform: np.ndarray = np.nan_to_num(np.concatenate([*parts, np.zeros(length, np.float32)]))
    return waveform[:length]
