"""A `.wvs` file round-trips exactly, or is rejected."""

import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from whovox.storage.container import pack_container, unpack_container
from whovox_trainer.sketch import Sketch, SketchError, add_to_file, load, merge_files, save
from whovox_trainer.sketch.sketch_file import MAGIC

POINTS = np.random.default_rng(0).normal(size=(100, 3))


@pytest.fixture
def sketch_path(tmp_path):
    save(Sketch.create_for_points(POINTS, 20).add_points(POINTS), tmp_path / "a.wvs")
    return tmp_path / "a.wvs"


def replace_header(data, *fields):
    sections = unpack_container(data, MAGIC, 1) | {b"HEAD": struct.pack("<QIII", *fields)}
    return pack_container(MAGIC, 1, sections)


def test_save_round_trips_with_owner_only_permissions(sketch_path):
    expected = Sketch.create_for_points(POINTS, 20).add_points(POINTS)
    assert np.array_equal(load(sketch_path).values, expected.values)
    assert sketch_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("corrupt_bytes", "expected_message"),
    [
        (lambda data: b"", "not a whovox sketch"),
        (lambda data: data[:-8], r"it has \d+ bytes, expected"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "CRC-32"),
        (lambda data: pack_container(data[:4], 2, {}), "version 2.*upgrade"),
        (lambda data: replace_header(data, 100, 2**32 - 1, 3, 0), "500,000 frequencies"),
        (lambda data: replace_header(data, 100, 21, 3, 0), "FREQ .* 240 bytes, expected 252"),
        (lambda data: replace_header(data, 1, 20, 3, 0), "out of range"),
    ],
)
def test_add_to_file_rejects_and_preserves_unreadable_file(
    sketch_path, corrupt_bytes, expected_message
):
    sketch = load(sketch_path)
    sketch_path.write_bytes(corrupt_data := corrupt_bytes(sketch_path.read_bytes()))
    with pytest.raises(SketchError, match=expected_message):
        add_to_file(sketch_path, sketch)
    assert sketch_path.read_bytes() == corrupt_data


def test_add_to_file_keeps_concurrent_additions(sketch_path):
    one_point_sketch = load(sketch_path).copy_empty().add_points(POINTS[:1])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_to_file, [sketch_path] * 16, [one_point_sketch] * 16))
    assert load(sketch_path).point_count == 116


def test_merge_files_rejects_duplicate_data(sketch_path, tmp_path):
    with pytest.raises(SketchError, match="the same data"):
        merge_files([sketch_path, sketch_path], tmp_path / "merged.wvs")


def test_merge_files_overwrites_only_an_input(sketch_path, tmp_path):
    save(load(sketch_path).copy_empty().add_points(POINTS[:5]), other_path := tmp_path / "b.wvs")
    with pytest.raises(SketchError, match="would be lost"):
        merge_files([sketch_path], other_path)
    total = merge_files([sketch_path, other_path], other_path)
    assert total.point_count == load(other_path).point_count == 105
