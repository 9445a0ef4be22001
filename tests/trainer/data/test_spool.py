"""Random access to the segments of an audio file."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from whovox import AudioError, audio
from whovox_trainer.data.recording import Recording, Span


def read_span(path, start_seconds, end_seconds):
    recording = Recording(path, "a", span=Span(start_seconds, end_seconds))
    return np.concatenate([np.empty(0, np.int16), *recording.read_blocks()])


@pytest.fixture(scope="module")
def ramp_path(tmp_path_factory, ramp):
    soundfile.write(path := tmp_path_factory.mktemp("ramp") / "ramp.flac", ramp, 16000)
    return path


@given(start=st.integers(0, 20 * 16000 - 1), length=st.integers(0, 20 * 16000) | st.none())
def test_segment_has_exact_samples(ramp_path, ramp, start, length):
    end_seconds = None if length is None else (start + length) / 16000
    samples = read_span(ramp_path, start / 16000, end_seconds)
    np.testing.assert_array_equal(samples, ramp[start:][:length])


def test_segments_share_one_decoding_in_any_order_and_thread(tmp_path, ramp, monkeypatch):
    soundfile.write(path := tmp_path / "long.flac", ramp, 16000)
    monkeypatch.setattr(audio, "decode_file", decode_spy := Mock(wraps=audio.decode_file))
    start_times = 3, 19, 0, 12, 7, 12, 1
    segments = [read_span(path, start_times[0], start_times[0] + 1)]
    with ThreadPoolExecutor(3) as pool:
        segments += pool.map(lambda start: read_span(path, start, start + 1), start_times[1:])
    for start_seconds, samples in zip(start_times, segments, strict=True):
        np.testing.assert_array_equal(samples, ramp[start_seconds * 16000 :][:16000])
    assert [call.args[0] for call in decode_spy.call_args_list] == [path]


def test_segment_of_modified_file_is_decoded_again(tmp_path):
    path = tmp_path / "a.wav"
    for value in (1, 2):
        soundfile.write(path, np.full(16000, value, np.int16), 16000)
        os.utime(path, (value, value))
        assert set(read_span(path, 0, 1)) == {value}


def test_segment_past_end_of_file_raises(ramp_path):
    with pytest.raises(AudioError, match="starts at 500 s, and the file ends at 20 s"):
        read_span(ramp_path, 500, 501)


def test_segment_of_unreadable_file_raises_every_time(tmp_path):
    (tmp_path / "a.wav").write_text("not audio")
    for start_seconds in (0, 5):
        with pytest.raises(AudioError, match=r"a.wav: .* not audio"):
            read_span(tmp_path / "a.wav", start_seconds, 9)


def test_segment_of_resampled_file_leaks_nothing_at_exit(tmp_path, ramp):
    soundfile.write(tmp_path / "a.wav", np.tile(ramp, 4), 44100)
    program = (  # Like the CLI, it disables the garbage collection at exit.
        "import atexit, gc, pathlib; atexit.register(gc.freeze); "
        "from whovox_trainer.data.spool import read_segment; "
        "read_segment(pathlib.Path('a.wav'), 0, 1, None, None)"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
