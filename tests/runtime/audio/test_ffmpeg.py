"""Containers: alignment with their timestamps, and the selection and mixing of their tracks."""

import io
import tracemalloc
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from scipy import signal

from whovox.audio import SAMPLE_RATE, read_audio, read_blocks
from whovox.errors import AudioError

FRAME_LENGTH = 320


@dataclass
class Track:
    """16 kHz `samples`. `map_time` gives a packet's timestamp from its position, in seconds."""

    samples: np.ndarray
    codec: str = "pcm_s16le"
    map_time: object = float
    rate: int = SAMPLE_RATE
    layout: str = "mono"
    language: str | None = None
    is_default: bool = False
    corrupt_packets: range = field(default=range(0))


def encode_track(stream, track):
    packets = []
    for start in range(0, len(track.samples), FRAME_LENGTH):
        samples = track.samples[np.newaxis, start : start + FRAME_LENGTH]
        frame = av.AudioFrame.from_ndarray(samples, format="s16", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = SAMPLE_RATE, start, Fraction(1, SAMPLE_RATE)
        packets += stream.encode(frame)
    packets += stream.encode(None)
    for index, packet in enumerate(packets):
        time = track.map_time(float(packet.pts * packet.time_base))
        packet.pts = packet.dts = round(time / packet.time_base)
        if index in track.corrupt_packets:
            packet.update(b"\x55" * packet.size)
    return packets


def create_container(container_format, *tracks, video_seconds=0, interleave=True, **options):
    """Return the bytes of a file with `tracks`, and a video from time 0 if `video_seconds`."""
    file = io.BytesIO()
    with av.open(file, "w", format=container_format, options=options) as container:
        streams = []
        for track in tracks:
            stream = container.add_stream(track.codec, rate=track.rate, layout=track.layout)
            stream.disposition = av.stream.Disposition(int(track.is_default))
            if track.language:
                stream.metadata["language"] = track.language
            streams.append(stream)
        packets = []
        if video_seconds:
            video = container.add_stream("libvpx" if container_format == "ogg" else "mpeg4", rate=5)
            video.codec_context.width = video.codec_context.height = 16
            for index in range(5 * video_seconds):
                frame = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p")
                frame.pts = index
                packets += video.encode(frame)
            packets += video.encode(None)
        for stream, track in zip(streams, tracks, strict=True):
            packets += encode_track(stream, track)
        if interleave:
            packets.sort(key=lambda packet: packet.dts * packet.time_base)
        container.mux(packets)
    return file.getvalue()


def create_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.int16)


def create_noise(seconds, amplitude):
    return (
        np.random.default_rng(1).normal(0, amplitude, round(seconds * SAMPLE_RATE)).astype(np.int16)
    )


def find_time(samples, excerpt):
    """Return the time in seconds at which `excerpt` occurs in `samples`."""
    correlation = signal.correlate(samples.astype(float), excerpt.astype(float), "valid")
    assert correlation.max() > 0.5 * np.sum(excerpt.astype(float) ** 2)
    return correlation.argmax() / SAMPLE_RATE


def make_time_shift(start, seconds):
    """Return a `Track.map_time` that adds `seconds` to each timestamp from `start` on."""
    return lambda time: time + seconds * (time >= start)


def replace_cluster_timestamp(data, old_ms, new_ms):
    """Patch a two-byte Matroska Timestamp element, as muxers reject a backward jump."""
    old, new = (b"\xe7\x82" + value.to_bytes(2) for value in (old_ms, new_ms))
    assert data.count(old) == 1
    return data.replace(old, new)


@pytest.fixture
def decode_bytes(tmp_path):
    """A function that decodes the bytes of a file."""

    def decode_bytes(data, **options):
        (tmp_path / "file").write_bytes(data)
        return read_audio(tmp_path / "file", **options)

    return decode_bytes


@pytest.fixture(scope="module")
def john_samples(speech_samples):
    return speech_samples[SAMPLE_RATE : 4 * SAMPLE_RATE]


@pytest.fixture(scope="module")
def linda_samples(demo_directory):
    return soundfile.read(demo_directory / "Linda.opus", 4 * SAMPLE_RATE, dtype="int16")[0][
        SAMPLE_RATE:
    ]


FORMATS = [
    ("matroska", "libopus"),
    ("mp4", "aac"),
    ("mpegts", "mp2"),
    ("ogg", "libopus"),
    ("ogg", "flac"),
]


@pytest.mark.parametrize(("container_format", "codec"), [*FORMATS, ("mov", "pcm_s16le")])
def test_read_audio_starts_late_audio_at_its_timestamp(
    decode_bytes, john_samples, container_format, codec
):
    track = Track(john_samples, codec, lambda time: time + 4)
    samples = decode_bytes(create_container(container_format, track, video_seconds=8))
    assert find_time(samples, john_samples[: SAMPLE_RATE // 2]) == pytest.approx(4, abs=0.04)
    assert find_time(samples, john_samples[-SAMPLE_RATE : -SAMPLE_RATE // 10]) == pytest.approx(
        6, abs=0.04
    )


@pytest.mark.parametrize(("container_format", "codec"), FORMATS)
def test_read_audio_fills_gap_with_silence(decode_bytes, speech_samples, container_format, codec):
    track = Track(speech_samples, codec, make_time_shift(4, 10), layout="stereo")
    samples = decode_bytes(create_container(container_format, track), channel=2)
    assert find_time(samples, speech_samples[SAMPLE_RATE : 2 * SAMPLE_RATE]) == pytest.approx(
        1, abs=0.04
    )
    assert find_time(samples, speech_samples[6 * SAMPLE_RATE : 8 * SAMPLE_RATE]) == pytest.approx(
        16, abs=0.04
    )
    assert not samples[6 * SAMPLE_RATE : 13 * SAMPLE_RATE].any()


def test_read_audio_fills_ogg_vorbis_gap(decode_bytes, speech_samples):
    file = io.BytesIO()
    soundfile.write(file, speech_samples, SAMPLE_RATE, "VORBIS", format="OGG")
    output = io.BytesIO()
    with av.open(io.BytesIO(file.getvalue())) as source, av.open(output, "w", "ogg") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts + SAMPLE_RATE // 2 * (
                    packet.pts > 4 * SAMPLE_RATE
                )
                packet.stream = stream
                target.mux(packet)
    samples = decode_bytes(output.getvalue())
    assert find_time(samples, speech_samples[6 * SAMPLE_RATE : 8 * SAMPLE_RATE]) == pytest.approx(
        6.5, abs=0.04
    )


def test_read_audio_applies_edit_list_without_video(decode_bytes, john_samples):
    samples = decode_bytes(
        create_container("mov", Track(john_samples, map_time=lambda time: time + 4))
    )
    assert np.array_equal(samples, np.r_[create_silence(4), john_samples])


@pytest.mark.parametrize(
    ("container_format", "codec"), [pair for pair in FORMATS if pair[0] != "mp4"]
)
def test_read_audio_starts_stream_capture_at_zero(
    decode_bytes, john_samples, container_format, codec
):
    samples = decode_bytes(
        create_container(container_format, Track(john_samples, codec, lambda time: time + 20000))
    )
    assert find_time(samples, john_samples[SAMPLE_RATE : 2 * SAMPLE_RATE]) == pytest.approx(
        1, abs=0.04
    )


def test_read_audio_ignores_timestamp_jitter(decode_bytes, speech_samples):
    track = Track(speech_samples, map_time=lambda time: time + 0.05 + 0.04 * np.sin(10 * time))
    assert np.array_equal(
        decode_bytes(create_container("matroska", track, video_seconds=1)), speech_samples
    )


@pytest.mark.parametrize("timestamp_ms", [500, 60000])
def test_read_audio_ignores_one_corrupt_cluster_timestamp(
    decode_bytes, speech_samples, timestamp_ms
):
    data = create_container("matroska", Track(speech_samples), cluster_time_limit="1000")
    assert np.array_equal(
        decode_bytes(replace_cluster_timestamp(data, 3000, timestamp_ms)), speech_samples
    )


def test_read_audio_keeps_overlap_and_realigns_at_next_gap(decode_bytes, speech_samples):
    track = Track(speech_samples[: 5 * SAMPLE_RATE], map_time=make_time_shift(4, 5))
    data = create_container("matroska", track, cluster_time_limit="1000")
    data = replace_cluster_timestamp(replace_cluster_timestamp(data, 2000, 1500), 3000, 2500)
    expected = np.r_[
        speech_samples[: 4 * SAMPLE_RATE],
        create_silence(5),
        speech_samples[4 * SAMPLE_RATE : 5 * SAMPLE_RATE],
    ]
    assert np.array_equal(decode_bytes(data), expected)


@pytest.mark.parametrize("clock_ratio", [0.995, 1.005])
def test_read_audio_corrects_clock_drift(decode_bytes, john_samples, clock_ratio):
    track = Track(
        np.r_[create_noise(100, 50), john_samples], map_time=lambda time: time * clock_ratio
    )
    samples = decode_bytes(create_container("matroska", track))
    assert len(samples) / SAMPLE_RATE == pytest.approx(103 * clock_ratio, abs=0.11)
    assert np.square(samples, dtype=float).sum() == pytest.approx(
        np.square(track.samples, dtype=float).sum(), rel=0.02
    )


@pytest.mark.parametrize("second_start", [0, 50000, 2**33 / 90000 - 3])
def test_read_audio_continues_across_mpeg_ts_clock_reset(
    decode_bytes, john_samples, linda_samples, second_start
):
    first = create_container("mpegts", Track(john_samples, "mp2"))
    second_track = Track(linda_samples, "mp2", lambda time: time + second_start + 2 * (time > 1.5))
    samples = decode_bytes(first + create_container("mpegts", second_track))
    assert find_time(samples, linda_samples[:SAMPLE_RATE]) == pytest.approx(3.05, abs=0.1)
    assert find_time(samples, linda_samples[-SAMPLE_RATE : -SAMPLE_RATE // 10]) == pytest.approx(
        7.05, abs=0.1
    )


@pytest.mark.parametrize(("rate", "layout"), [(48000, "mono"), (SAMPLE_RATE, "stereo")])
def test_read_audio_follows_format_change(decode_bytes, john_samples, linda_samples, rate, layout):
    first = create_container("mpegts", Track(john_samples, "mp2"))
    second = create_container("mpegts", Track(linda_samples, "mp2", rate=rate, layout=layout))
    assert find_time(
        decode_bytes(first + second), linda_samples[SAMPLE_RATE : 2 * SAMPLE_RATE]
    ) == pytest.approx(4.05, abs=0.1)


def test_read_audio_keeps_long_mpeg_ts_gap_while_video_continues(decode_bytes, john_samples):
    track = Track(john_samples, "mp2", make_time_shift(1.5, 90))
    samples = decode_bytes(create_container("mpegts", track, video_seconds=94))
    assert find_time(samples, john_samples[-SAMPLE_RATE : -SAMPLE_RATE // 10]) == pytest.approx(
        92, abs=0.04
    )


def test_read_blocks_yields_long_gap_in_constant_memory(tmp_path, john_samples):
    track = Track(john_samples, map_time=make_time_shift(1, 10000))
    (tmp_path / "file").write_bytes(create_container("matroska", track))
    tracemalloc.start()
    blocks = list(read_blocks(tmp_path / "file"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(map(len, blocks)) == 10003 * SAMPLE_RATE
    assert peak_bytes < 5e6


def test_read_audio_rejects_gaps_over_limit(decode_bytes, john_samples):
    with pytest.raises(AudioError, match=r"1000000000 s of gaps.*limit.*108\d\d s"):
        decode_bytes(
            create_container("matroska", Track(john_samples, map_time=make_time_shift(1, 1e9)))
        )


def test_read_blocks_applies_gap_limit_across_chained_streams(tmp_path, speech_samples):
    data = create_container("ogg", Track(speech_samples, "flac", make_time_shift(4, 7200)))
    (tmp_path / "file").write_bytes(data * 2)
    with pytest.raises(AudioError, match="14400 s of gaps"):
        list(read_blocks(tmp_path / "file"))


@pytest.mark.parametrize("amplitude", [0, 300])
@pytest.mark.parametrize("speech_index", [0, 1, 2])
def test_read_audio_ignores_silent_and_noise_tracks(
    decode_bytes, speech_samples, amplitude, speech_index
):
    tracks = [Track(create_noise(10, amplitude))] * 2
    tracks.insert(speech_index, Track(speech_samples))
    samples = decode_bytes(create_container("matroska", *tracks))
    assert np.array_equal(samples[SAMPLE_RATE:], speech_samples[SAMPLE_RATE:])


def test_read_audio_ignores_clicks_on_default_track(decode_bytes, speech_samples):
    clicks = create_noise(10, 5000) * (np.arange(10 * SAMPLE_RATE) % (SAMPLE_RATE // 3) < 200)
    samples = decode_bytes(create_container("matroska", Track(clicks), Track(speech_samples)))
    assert np.array_equal(samples[SAMPLE_RATE:], speech_samples[SAMPLE_RATE:])


@pytest.mark.parametrize("container_format", ["matroska", "mov"])
@pytest.mark.parametrize("attenuation", [1, 8])
def test_read_audio_prefers_default_track(
    decode_bytes, john_samples, linda_samples, container_format, attenuation
):
    default_track = Track(linda_samples // attenuation, is_default=True)
    samples = decode_bytes(create_container(container_format, Track(john_samples), default_track))
    assert np.array_equal(samples, default_track.samples)


def test_read_audio_ignores_crosstalk_on_default_track(decode_bytes, john_samples):
    data = create_container("matroska", Track(john_samples // 100), Track(john_samples))
    assert np.array_equal(decode_bytes(data), john_samples)


@pytest.mark.parametrize(("container_format", "codec"), FORMATS)
def test_read_audio_mixes_tracks_of_different_formats(
    decode_bytes, john_samples, linda_samples, container_format, codec
):
    other_codec = "libopus" if container_format == "ogg" else "aac"
    late_track = Track(linda_samples, other_codec, lambda time: time + 3, 48000, "stereo")
    samples = decode_bytes(
        create_container(container_format, Track(john_samples, codec), late_track)
    )
    assert find_time(samples, john_samples[:SAMPLE_RATE]) == pytest.approx(0, abs=0.04)
    assert find_time(samples, linda_samples[: SAMPLE_RATE // 2]) == pytest.approx(3, abs=0.04)
    assert len(samples) / SAMPLE_RATE == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize(
    ("languages", "is_mixed"),
    [(("eng", "fra"), False), (("eng", "eng"), True), (("und", "eng"), True)],
)
def test_read_audio_treats_languages_as_alternatives(
    decode_bytes, john_samples, linda_samples, languages, is_mixed
):
    first = Track(np.r_[create_silence(3), john_samples], language=languages[0])
    second = Track(linda_samples, language=languages[1], is_default=True)
    samples = decode_bytes(create_container("matroska", first, second))
    assert np.array_equal(samples[: 2 * SAMPLE_RATE], linda_samples[: 2 * SAMPLE_RATE])
    assert np.array_equal(
        samples[4 * SAMPLE_RATE :], john_samples[SAMPLE_RATE:] if is_mixed else []
    )


def test_read_blocks_reads_uninterleaved_tracks_in_constant_memory(
    tmp_path, john_samples, linda_samples
):
    late_track = Track(np.r_[create_silence(400), john_samples], "flac", lambda time: time + 4)
    early_track = Track(np.r_[linda_samples, create_silence(400)], "flac")
    data = create_container(
        "matroska", late_track, early_track, interleave=False, max_interleave_delta="1"
    )
    (tmp_path / "file").write_bytes(data)
    tracemalloc.start()
    sample_count = sum(map(len, read_blocks(tmp_path / "file")))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sample_count == 407 * SAMPLE_RATE
    assert peak_bytes < 400 * SAMPLE_RATE * 2
    samples = read_audio(tmp_path / "file")
    assert np.array_equal(samples[SAMPLE_RATE : 3 * SAMPLE_RATE], linda_samples[SAMPLE_RATE:])
    assert np.array_equal(samples[-2 * SAMPLE_RATE :], john_samples[SAMPLE_RATE:])


@pytest.mark.parametrize("has_known_codec", [True, False])
@pytest.mark.parametrize("corrupt_index", [0, 1])
def test_read_audio_skips_undecodable_track(
    decode_bytes, john_samples, linda_samples, corrupt_index, has_known_codec
):
    tracks = [Track(john_samples)]
    tracks.insert(corrupt_index, Track(linda_samples, "flac", corrupt_packets=range(999)))
    data = create_container("matroska", *tracks)
    if not has_known_codec:
        data = data.replace(b"A_FLAC", b"A_NONE")
    assert np.array_equal(decode_bytes(data), john_samples)


def test_read_audio_rejects_file_without_decodable_track(decode_bytes, john_samples):
    track = Track(john_samples, "aac", corrupt_packets=range(999))
    with pytest.raises(AudioError, match="no audio track can be decoded"):
        decode_bytes(create_container("matroska", track, track))


def test_read_audio_rejects_corruption_only_in_default_track(
    decode_bytes, john_samples, linda_samples
):
    corrupt_track = Track(linda_samples, "aac", corrupt_packets=range(20, 30))
    assert np.array_equal(
        decode_bytes(create_container("mov", Track(john_samples), corrupt_track))[:-1024],
        john_samples[:-1024],
    )
    with pytest.raises(AudioError, match=r"track 1: .*corrupt"):
        decode_bytes(create_container("mov", corrupt_track, Track(john_samples)))


def test_read_audio_selects_track_and_channel(decode_bytes, john_samples, linda_samples):
    data = create_container("matroska", Track(john_samples), Track(linda_samples, is_default=True))
    assert np.array_equal(decode_bytes(data, track=1), john_samples)
    assert np.array_equal(decode_bytes(data, track=2, channel=1), linda_samples)
    assert np.array_equal(decode_bytes(data, channel=1), john_samples)


@pytest.mark.parametrize("track", [-1, 0, 2])
def test_read_audio_rejects_missing_track(decode_bytes, john_samples, track):
    data = create_container("wav", Track(john_samples))
    assert np.array_equal(decode_bytes(data, track=1), john_samples)
    assert np.array_equal(read_audio(john_samples, rate=SAMPLE_RATE, track=1), john_samples)
    with pytest.raises(AudioError, match=f"no audio track {track}.* has 1"):
        decode_bytes(data, track=track)
    with pytest.raises(AudioError, match=f"no audio track {track}.* has 1"):
        read_audio(john_samples, rate=SAMPLE_RATE, track=track)
