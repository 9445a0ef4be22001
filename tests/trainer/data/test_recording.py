"""Reading and grouping lists of recordings."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from whovox_trainer.data.recording import (
    Recording,
    group_by_session,
    group_by_speaker,
    read_first_seconds,
)


@pytest.fixture
def recordings(tmp_path, ramp):
    """The first two seconds of `ramp`, in one file per second."""
    paths = [tmp_path / "0.wav", tmp_path / "1.wav"]
    for index, path in enumerate(paths):
        soundfile.write(path, ramp[16000 * index :][:16000], 16000)
    return [Recording(path, "a") for path in paths]


@pytest.mark.parametrize(("seconds", "expected_count"), [(0, 0), (1.5, 24000), (9, 32000)])
def test_read_first_seconds_concatenates_and_truncates(recordings, ramp, seconds, expected_count):
    np.testing.assert_array_equal(read_first_seconds(recordings, seconds), ramp[:expected_count])


def test_read_first_seconds_does_not_open_unneeded_file(recordings):
    recordings[1].path.unlink()
    assert len(read_first_seconds(recordings, 1)) == 16000


def test_grouping_keeps_order_of_first_appearance():
    first, second, third = recordings = [
        Recording(Path("1.wav"), "bo", "tue"),
        Recording(Path("2.wav"), "ada", "tue"),
        Recording(Path("3.wav"), "bo", "mon"),
    ]
    assert [*group_by_speaker(recordings).items()] == [("bo", [first, third]), ("ada", [second])]
    assert [*group_by_session([first, third]).items()] == [("tue", [first]), ("mon", [third])]
