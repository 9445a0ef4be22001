"""Sketches of files and of streams."""

import tracemalloc

import numpy as np
import pytest

from whovox.audio import read_audio
from whovox_trainer.sketch import Design, sketch_files, sketch_stream
from whovox_trainer.workers import Workers


def test_sketch_files_uses_constant_memory(tmp_path):
    def measure_peak_bytes(point_count):
        np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(point_count, 8)))
        tracemalloc.start()
        with Workers(1) as workers:
            sketch = sketch_files([tmp_path / "a.npy"], Design(size=8), workers=workers)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sketch.point_count == point_count
        return peak_bytes

    assert measure_peak_bytes(200_000) > measure_peak_bytes(2_000_000) / 1.2


def test_sketch_files_accepts_single_string_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.random.default_rng(0).normal(size=(700, 3)))
    assert sketch_files("a.npy", Design(size=8)).point_count == 700


def test_sketch_stream_matches_sketch_files(demo_directory):
    path = demo_directory / "John.opus"
    expected = sketch_files([path], Design(size=100))
    actual = sketch_stream(np.array_split(read_audio(path), 77), expected)
    assert actual.point_count == expected.point_count > 300
    assert actual.values == pytest.approx(expected.values, abs=1e-6)
