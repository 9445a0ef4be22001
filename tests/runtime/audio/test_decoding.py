"""Decoding of files and pipes by their content, including header repair and invalid files."""

import contextlib
import io
import itertools
import os
import struct
import sys
import threading
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from whovox.audio import SAMPLE_RATE, read_audio, read_blocks
from whovox.errors import AudioError


def write_with_ffmpeg(path, container, codec, samples, layout="mono"):
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate=48000, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="s16", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        file.mux(stream.encode(frame) + stream.encode(None))


def encode_with_libsndfile(samples, container, encoding=None, rate=SAMPLE_RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, encoding, format=container, **options)
    return file.getvalue()


@pytest.fixture(params=["file", "pipe"])
def read_bytes(request, tmp_path):
    """A function that decodes bytes through a regular file, or through a pipe."""

    def read_file(data):
        (tmp_path / "file").write_bytes(data)
        return read_audio(tmp_path / "file")

    def read_pipe(data):
        os.mkfifo(pipe := tmp_path / "pipe")
        writer = threading.Thread(target=pipe.write_bytes, args=[data])
        writer.start()
        try:
            return read_audio(pipe)
        finally:
            writer.join()

    return {"file": read_file, "pipe": read_pipe}[request.param]


@pytest.mark.parametrize(
    ("container", "encoding", "min_snr_db"),
    [
        ("WAV", "PCM_U8", 20),
        ("WAV", "PCM_24", 90),
        ("WAV", "PCM_32", 90),
        ("WAV", "FLOAT", 90),
        ("WAV", "ULAW", 30),
        ("RF64", "PCM_16", 70),
        ("FLAC", "PCM_24", 90),
        ("OGG", "VORBIS", 12),
        ("OGG", "OPUS", 12),
        ("MP3", "MPEG_LAYER_III", 12),
    ],
)
def test_read_audio_detects_format_by_content(
    tmp_path, speech_samples, container, encoding, min_snr_db, compute_snr_db
):
    path = tmp_path / "speech.RAW"
    soundfile.write(path, speech_samples / 32768, SAMPLE_RATE, encoding, format=container)
    actual = read_audio(path)
    assert len(actual) == len(speech_samples)
    assert compute_snr_db(actual, speech_samples) > min_snr_db


def test_read_audio_decodes_mp3_continuously_across_blocks(tmp_path, speech_samples):
    soundfile.write(tmp_path / "a.mp3", np.tile(speech_samples, 3), SAMPLE_RATE)
    expected = soundfile.read(tmp_path / "a.mp3")[0] * 32768
    assert np.abs(read_audio(tmp_path / "a.mp3") - expected).max() < 1


@pytest.mark.parametrize(
    ("container", "codec", "layout"),
    [("ipod", "aac", "mono"), ("ipod", "aac", "stereo"), ("webm", "libopus", "mono")],
)
def test_read_audio_decodes_m4a_and_webm(tmp_path, speech_samples, container, codec, layout):
    write_with_ffmpeg(tmp_path / "speech.wav", container, codec, speech_samples, layout)
    actual = read_audio(tmp_path / "speech.wav")
    assert len(actual) == pytest.approx(len(speech_samples), abs=800)
    assert np.corrcoef(actual[: 9 * SAMPLE_RATE], speech_samples[: 9 * SAMPLE_RATE])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [(0, 0), (36, 0), (2084, 2048), (2**32 - 1, 0), (2**31 - 1, 2**31 - 37), (2**32 - 1,) * 2],
)
def test_header_repair_corrects_unfinalised_wav(read_bytes, speech_samples, riff_size, data_size):
    format_chunk = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
    header = b"RIFF%bWAVEfmt %bdata%b" % (
        struct.pack("<I", riff_size),
        format_chunk,
        struct.pack("<I", data_size),
    )
    assert np.array_equal(read_bytes(header + speech_samples.tobytes()), speech_samples)


@pytest.mark.parametrize("stated_length", [0, 1024])
@pytest.mark.parametrize(
    ("container", "encoding"), [("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("AIFF", "PCM_16")]
)
def test_header_repair_corrects_stale_data_size(
    read_bytes, speech_samples, container, encoding, stated_length
):
    stale_file = encode_with_libsndfile(speech_samples[:stated_length], container, encoding)
    data = (
        stale_file + encode_with_libsndfile(speech_samples, container, encoding)[len(stale_file) :]
    )
    assert np.array_equal(read_bytes(data), speech_samples)


ID3V1_TAG = b"TAG" + b"x" * 125
ID3V2_TAG = b"ID3\3\0\0\0\1\0\0" + np.random.default_rng(5).bytes(2**14)


@pytest.mark.parametrize("length", [0, 999, 1000])
@pytest.mark.parametrize("is_in_riff_size", [True, False])
@pytest.mark.parametrize(
    "metadata", [b"LIST\x10\0\0\0INFOINAM\4\0\0\0Ada\0", ID3V1_TAG, ID3V2_TAG], ids=len
)
def test_header_repair_does_not_treat_metadata_as_samples(
    tmp_path, speech_samples, length, is_in_riff_size, metadata
):
    data = bytearray(encode_with_libsndfile(speech_samples[:length], "WAV", "PCM_U8") + metadata)
    if is_in_riff_size:
        data[4:8] = struct.pack("<I", len(data) - 8)
    (tmp_path / "a.wav").write_bytes(data)
    assert len(read_audio(tmp_path / "a.wav")) == length


def test_header_repair_skips_id3_tags_of_flac(read_bytes, speech_samples):
    assert np.array_equal(
        read_bytes(ID3V2_TAG + encode_with_libsndfile(speech_samples, "FLAC") + ID3V1_TAG),
        speech_samples,
    )


@pytest.mark.parametrize(
    ("container", "encoding"), [("WAV", None), ("AIFF", None), ("OGG", "VORBIS"), ("OGG", "OPUS")]
)
def test_header_repair_splits_concatenated_files(
    read_bytes, speech_samples, container, encoding, compute_snr_db
):
    first = encode_with_libsndfile(speech_samples[:SAMPLE_RATE], container, encoding)
    actual = read_bytes(
        first + encode_with_libsndfile(np.zeros((4000, 2)), container, encoding, 8000) + first
    )
    assert len(actual) == 2.5 * SAMPLE_RATE
    assert compute_snr_db(actual[-SAMPLE_RATE:], speech_samples) > 12


def test_read_audio_decodes_concatenated_mp3s_without_output(read_bytes, speech_samples, capfd):
    actual = read_bytes(
        (ID3V2_TAG + encode_with_libsndfile(speech_samples[: 2 * SAMPLE_RATE], "MP3") + ID3V1_TAG)
        * 2
    )
    assert 4 <= len(actual) / SAMPLE_RATE < 4.3
    assert capfd.readouterr() == ("", "")


def test_read_audio_decodes_vbr_mp3_without_xing_header(read_bytes):
    noise = np.random.default_rng(6).normal(0, 0.2, SAMPLE_RATE)
    data = encode_with_libsndfile(
        np.r_[noise, np.zeros(3 * SAMPLE_RATE)], "MP3", bitrate_mode="VARIABLE", compression_level=0
    )
    second_frame = data.index(data[:2], data.index(b"Xing") + 160)
    assert 4 <= len(read_bytes(data[second_frame:])) / SAMPLE_RATE < 4.2


def test_read_audio_rejects_mp3_with_missing_frames(read_bytes, speech_samples):
    data = bytearray(encode_with_libsndfile(speech_samples, "MP3"))
    data[9000:19000] = bytes(10_000)
    with pytest.raises(AudioError, match="frames are missing"):
        read_bytes(data)


def test_read_audio_decodes_64_bit_wav(tmp_path, speech_samples):
    format_chunk = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 8 * SAMPLE_RATE, 8, 64)
    data = (speech_samples.astype("<i8") << 48).tobytes()
    body = b"WAVEfmt %bdata%b%b" % (format_chunk, struct.pack("<I", len(data)), data)
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    assert np.array_equal(read_audio(tmp_path / "a.wav"), speech_samples)


def test_read_audio_does_not_import_ffmpeg_for_common_formats(
    tmp_path, speech_samples, monkeypatch
):
    monkeypatch.setitem(sys.modules, "av", None)
    for format_and_encoding in [("WAV", "PCM_16"), ("FLAC", "PCM_16"), ("OGG", "OPUS")]:
        (tmp_path / "a").write_bytes(
            encode_with_libsndfile(speech_samples[:SAMPLE_RATE], *format_and_encoding)
        )
        assert len(read_audio(tmp_path / "a")) == SAMPLE_RATE


def test_read_audio_decodes_flac_of_unknown_length(tmp_path, speech_samples):
    soundfile.write(tmp_path / "a.flac", speech_samples, SAMPLE_RATE)
    data = bytearray((tmp_path / "a.flac").read_bytes())
    data[22:42] = bytes(20)  # STREAMINFO's sample count and checksum, which a pipe leaves at zero.
    (tmp_path / "a.flac").write_bytes(data)
    assert np.array_equal(read_audio(tmp_path / "a.flac"), speech_samples)


def test_read_audio_rejects_non_audio_pipe_before_its_end(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pipe.open("r+b", buffering=0) as writer:
        writer.write(bytes(99))
        with pytest.raises(AudioError, match="raw samples"):
            read_audio(pipe)


def test_read_blocks_uses_constant_memory(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 48000, 2) as file:
        for _ in range(200):
            file.write(np.ones((48000, 2), np.int16))
    tracemalloc.start()
    length = sum(map(len, read_blocks(tmp_path / "long.wav")))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 200 * SAMPLE_RATE
    assert peak_bytes < (tmp_path / "long.wav").stat().st_size / 3


def test_read_audio_accepts_zero_samples(tmp_path):
    soundfile.write(tmp_path / "empty.wav", np.empty((0, 2)), 44100)
    assert read_audio(tmp_path / "empty.wav").shape == (0,)
    assert read_audio(np.empty((0, 2), np.float32), rate=44100).shape == (0,)


def test_read_audio_decodes_sample_files_completely(shared_directory):
    paths = [path for path in (shared_directory / "formats").iterdir() if path.suffix != ".md"]
    assert paths
    for path in paths:
        assert len(read_audio(path)) == pytest.approx(
            soundfile.info(path).duration * SAMPLE_RATE, abs=1
        ), path


def test_read_audio_agrees_across_sixteen_encodings(shared_directory, compute_snr_db):
    reference = soundfile.read(shared_directory / "formats" / "pluck-pcm32.wav")[0][:, 1]
    expected = signal.resample_poly(reference, SAMPLE_RATE, 11025) * 32768
    paths = sorted((shared_directory / "formats").glob("pluck-*"))
    assert len(paths) == 16
    assert all(compute_snr_db(read_audio(path, channel=2), expected) > 18 for path in paths)
    assert all(
        compute_snr_db(read_audio(a), read_audio(b)) > 18 for a, b in itertools.pairwise(paths)
    )


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "empty"),
        (
            lambda path: path.write_bytes(
                encode_with_libsndfile([0.0] * 999, "WAV").replace(b"\1\0\1\0", b"zz\1\0", 1)
            ),
            "codec",
        ),
        (lambda path: path.write_text("Notes, not sound.\n" * 99), "known format"),
        (lambda path: soundfile.write(path, [0, np.nan], SAMPLE_RATE, "FLOAT"), "NaN"),
    ],
)
def test_read_audio_error_names_file_and_cause(tmp_path, create_file, cause):
    create_file(tmp_path / "bad.wav")
    with pytest.raises(AudioError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav")


def test_read_audio_rejects_raw_samples_despite_extension(tmp_path, speech_samples):
    (tmp_path / "a.sw").write_bytes(speech_samples.tobytes())
    with pytest.raises(AudioError, match="known format"):
        read_audio(tmp_path / "a.sw")


def test_read_audio_does_not_follow_playlist(tmp_path, speech_samples, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.wav", speech_samples, SAMPLE_RATE)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError):
        read_audio("list.wav")


@pytest.fixture(scope="module")
def encoded_files(tmp_path_factory, speech_samples):
    directory = tmp_path_factory.mktemp("encoded")
    for name in ("a.wav", "a.flac", "a.ogg", "a.mp3"):
        soundfile.write(directory / name, speech_samples[:8000], SAMPLE_RATE)
    write_with_ffmpeg(directory / "a.m4a", "ipod", "aac", speech_samples[:8000])
    write_with_ffmpeg(directory / "a.webm", "webm", "libopus", speech_samples[:8000])
    return directory, [path.read_bytes() for path in sorted(directory.iterdir())]


@settings(max_examples=200)
@given(
    file_index=st.integers(0, 5),
    offset=st.integers(-900, 900),
    byte=st.integers(0, 255),
    should_truncate=st.booleans(),
)
def test_read_audio_raises_only_audio_error_for_corrupt_file(
    encoded_files, file_index, offset, byte, should_truncate
):
    directory, originals = encoded_files
    data = bytearray(originals[file_index])
    data[offset] = byte
    (directory / "corrupt").write_bytes(data[:offset] if should_truncate else data)
    with contextlib.suppress(AudioError):
        assert read_audio(directory / "corrupt").dtype == np.int16
