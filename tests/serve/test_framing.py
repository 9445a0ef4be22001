"""The framing and the PCM decoding, against the `wyoming` package and the file decoder."""

import io
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from wyoming.event import Event, read_event, write_event

from whovox.audio import read_audio
from whovox_serve.config import Limits
from whovox_serve.errors import ProtocolError
from whovox_serve.framing import EventParser, encode_event
from whovox_serve.pcm import ChunkFormat, PcmDecoder

EVENTS = st.builds(
    Event,
    st.text(max_size=5),
    st.dictionaries(st.text(max_size=5), st.none() | st.integers() | st.text(), max_size=3),
    st.none() | st.binary(min_size=1),
)


@given(st.lists(EVENTS, max_size=4), st.integers(1, 200))
def test_parser_matches_wyoming_writer_at_any_read_size(events, read_size):
    file, parser, parsed = io.BytesIO(), EventParser(Limits()), []
    for event in events:
        write_event(event, file)
    file.seek(0)
    while received := file.read(read_size):
        parsed += parser.parse_events(received)
    assert [event for event, _ in parsed] == events
    assert b"".join(frame for _, frame in parsed) == file.getvalue()


@given(EVENTS)
def test_encode_event_matches_wyoming_reader(event):
    assert read_event(io.BytesIO(encode_event(event))) == event


@given(EVENTS, st.integers(0, 80), st.binary(max_size=4))
def test_parser_raises_only_protocol_error_on_corrupt_event(event, offset, replacement):
    frame = bytearray(encode_event(event))
    frame[offset : offset + 2] = replacement
    with suppress(ProtocolError):
        parsed = EventParser(Limits()).parse_events(frame)
        assert frame.startswith(b"".join(event_bytes for _, event_bytes in parsed))


def test_parser_merges_data_over_header_data():
    frame = b'{"type": "t", "data": {"a": 1, "b": 1}, "data_length": 8}\n{"b": 2}'
    assert list(EventParser(Limits()).parse_events(frame)) == [
        (Event("t", {"a": 1, "b": 2}), frame)
    ]


@pytest.mark.parametrize(
    ("rate", "width", "channel_count"),
    [(16000, 2, 1), (16000, 1, 1), (44100, 3, 2), (48000, 4, 6), (8000, 2, 2)],
)
def test_pcm_decoder_matches_wav_decoder(rate, width, channel_count, commands, tmp_path):
    samples = np.zeros((rate, channel_count), np.int16)
    samples[:, -1] = commands["Linda"][:rate]
    subtype = {1: "PCM_U8", 2: "PCM_16", 3: "PCM_24", 4: "PCM_32"}[width]
    soundfile.write(path := tmp_path / "clip.wav", samples, rate, subtype)
    audio = path.read_bytes()[-samples.size * width :]
    decoder, blocks = PcmDecoder(ChunkFormat(rate, width, channel_count)), []
    for offset in range(0, len(audio), 1001):
        if decoder.append_payload(audio[offset : offset + 1001]):
            blocks.append(decoder.decode_samples())
    blocks.append(decoder.decode_samples(is_last=True))
    np.testing.assert_array_equal(np.concatenate(blocks), read_audio(path))
