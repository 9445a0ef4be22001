"""Open binary files as audio, and the progress of reading a file."""

import io
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from whovox import AudioError
from whovox.audio import read_audio, read_blocks


@pytest.mark.parametrize("extension", ["wav", "mp3"])
def test_read_audio_reads_open_files_like_paths(speech_samples, tmp_path, extension):
    soundfile.write(path := tmp_path / f"a.{extension}", speech_samples, 16000)
    data, expected = path.read_bytes(), read_audio(path)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, "member")
    (offset_file := io.BytesIO(b"header" + data)).seek(6)
    unseekable_file = SimpleNamespace(read=io.BytesIO(data).read)
    with path.open("rb") as file, zipfile.ZipFile(tmp_path / "a.zip") as archive:
        for source in (file, offset_file, unseekable_file, archive.open("member")):
            assert np.array_equal(read_audio(source), expected)
        assert not file.closed
    fractions = []
    list(read_blocks(path, on_progress=fractions.append))
    assert fractions == sorted(fractions)
    assert fractions[-1] > 0.9


def test_read_audio_names_the_fault_of_an_open_file(demo_directory):
    with (demo_directory / "John.opus").open("rb") as file:
        read_audio(file)
        with pytest.raises(AudioError, match=r"John\.opus: .* seek\(0\)"):
            read_audio(file)
    for source, message in (
        (file, "closed"),
        (io.StringIO(), "text mode"),
        (io.BytesIO(), "empty"),
    ):
        with pytest.raises(AudioError, match=message):
            read_audio(source)
