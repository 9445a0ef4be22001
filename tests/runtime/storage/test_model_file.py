"""The `.wvx` file: round trips, permissions, atomic updates and the rejection of corrupt files."""

import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whovox import Base, Enrolment, Model, ModelError
from whovox.enrolled_set import EnrolledSet
from whovox.kernels.parameters import BaseParameters, FrontEndConfig
from whovox.storage.atomic_file import check_writable
from whovox.storage.model_file import decode_model


@pytest.fixture
def model_path(model, tmp_path):
    model.save(tmp_path / "model.wvx")
    return tmp_path / "model.wvx"


def recompute_checksum(data):
    """Return `data` with the CRC-32 that docs/formats.md specifies."""
    return bytes(data[:4]) + struct.pack("<I", zlib.crc32(data[8:])) + bytes(data[8:])


def test_load_restores_saved_model(model, model_path, turn_clips):
    loaded_model = Model.load(model_path)
    assert loaded_model.speakers == model.speakers
    assert loaded_model.base.describe() == model.base.describe()
    clip = turn_clips["John"][0]
    assert loaded_model.identify(clip, rate=16000) == model.identify(clip, rate=16000)
    assert loaded_model.enrolled_set.to_bytes() == model_path.read_bytes()


def test_save_creates_owner_only_file(model, model_path):
    model_path.unlink()
    previous_umask = os.umask(0)
    try:
        model.save(model_path)
    finally:
        os.umask(previous_umask)
    assert model_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("initial_mode", "expected_mode"), [(0o640, 0o640), (0o666, 0o660)])
def test_edit_keeps_ownership_and_removes_other_permissions(
    model, model_path, initial_mode, expected_mode
):
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(model_path, *owner)
    model_path.chmod(initial_mode)
    with Model.edit(model_path) as edited_model:
        edited_model.forget("John")
    status = model_path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, expected_mode)
    paths_including_lock = model_path.parent.iterdir()
    assert {path.stat().st_uid for path in paths_including_lock} == {owner[0]}


def test_check_writable_rejects_read_only_directory(model_path, monkeypatch):
    # Permissions would not stop root.
    monkeypatch.setattr(os, "access", lambda path, _: path != model_path.parent)
    with pytest.raises(ModelError, match=f"directory {model_path.parent} is read-only"):
        check_writable(model_path)


def test_save_does_not_replace_fifo(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(ModelError, match="not a regular file"):
        model.save(pipe)
    assert pipe.is_fifo()


def test_forget_leaves_no_speaker_data(model, model_path):
    speaker_data = [
        b"John",
        model.enrolled_set.templates[1].tobytes(),
        model.enrolled_set.stats[1].tobytes(),
    ]
    assert all(data in model_path.read_bytes() for data in speaker_data)
    with Model.edit(model_path) as edited_model:
        edited_model.forget("John")
    remaining_bytes = b"".join(file.read_bytes() for file in model_path.parent.iterdir())
    assert not any(data in remaining_bytes for data in speaker_data)


@given(position=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_decode_model_detects_any_bit_flip(enrolled_model, position, bit):
    data = bytearray(enrolled_model.enrolled_set.to_bytes())
    data[int(position * len(data))] ^= 1 << bit
    with pytest.raises(ModelError, match=r"corrupt|not a whovox model"):
        decode_model(bytes(data))


@given(
    edits=st.lists(st.tuples(st.integers(12, 1600), st.integers(0, 255)), min_size=1, max_size=4)
)
def test_decode_model_rejects_or_returns_usable_model(enrolled_model, turn_clips, edits):
    data = bytearray(enrolled_model.enrolled_set.to_bytes())
    for offset, value in edits:
        data[offset] = value
    try:
        model_file = decode_model(recompute_checksum(data))
    except ModelError:
        return
    model = Model.from_enrolled_set(EnrolledSet.from_model_file(model_file))
    scores = model.identify(turn_clips["John"][0], rate=16000).scores
    assert np.isfinite(list(scores.values())).all()


@pytest.mark.parametrize(
    ("offset", "value"),
    [
        (BaseParameters.frontend.offset + FrontEndConfig.hop_length.offset, 0),
        (BaseParameters.frame_stride.offset, 0),
        (BaseParameters.vector_size.offset, 193),
        (BaseParameters.layer_count.offset, -1),
    ],
)
def test_decode_model_rejects_parameter_out_of_range(model_path, offset, value):
    data = bytearray(model_path.read_bytes())
    struct.pack_into("<i", data, 24 + offset, value)  # The parameters start at byte 24.
    with pytest.raises(ModelError, match="out of range"):
        decode_model(recompute_checksum(data))


@pytest.mark.parametrize(
    ("corrupt_bytes", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:10], "truncated to 10 bytes"),
        (lambda data: data[:-100], r"has [\d,]+ bytes, expected"),
        (lambda data: b"RIFF" + data[4:], "not a whovox model"),
        (
            lambda data: recompute_checksum(data[:8] + b"\3\0\0\0" + data[12:]),
            "version 3.*upgrade whovox",
        ),
    ],
)
def test_edit_reports_and_preserves_invalid_file(model_path, corrupt_bytes, message):
    model_path.write_bytes(corrupt_data := corrupt_bytes(model_path.read_bytes()))
    with (
        pytest.raises(ModelError, match=f"model.wvx .*{message}"),
        Model.edit(model_path, create=True),
    ):
        pass
    assert model_path.read_bytes() == corrupt_data


def test_decode_model_rejects_device_blob(model):
    with pytest.raises(ModelError, match="blob for a device"):
        decode_model(model.enrolled_set.to_bytes(as_blob=True))


def test_edit_preserves_file_when_disk_is_full(model_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    original_bytes = model_path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(ModelError, match="No space left"), Model.edit(model_path) as model:
        model.forget("John")
    assert model_path.read_bytes() == original_bytes
    assert not list(model_path.parent.glob("*.draft"))


def test_edit_saves_nothing_after_exception(model_path):
    def forget_and_fail():
        with Model.edit(model_path) as model:
            model.forget("John")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        forget_and_fail()
    assert "John" in Model.load(model_path).speakers


def test_edit_keeps_speakers_of_concurrent_writers(tmp_path, demo_directory):
    enrolment = Enrolment(Base.load())
    enrolment.add(demo_directory / "John.opus")

    def add_speaker(index):
        with Model.edit(tmp_path / "new" / "model.wvx", create=True) as model:
            model.add(f"speaker {index}", enrolment)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_speaker, range(16)))
    assert len(Model.load(tmp_path / "new" / "model.wvx").speakers) == 16


def test_edit_preserves_symbolic_link(model_path):
    (link := model_path.with_name("link.wvx")).symlink_to(model_path)
    with Model.edit(link) as model:
        model.forget("John")
    assert link.is_symlink()
    assert "John" not in Model.load(model_path).speakers


def test_save_does_not_replace_source_of_base(model_path):
    with pytest.raises(ModelError, match=r"Model\.load"):
        Model(model_path).save(model_path)
    assert "John" in Model.load(model_path).speakers


def test_edit_rejects_other_base(model_path):
    with (
        pytest.raises(ModelError, match=r"model\.wvx has another base than selected"),
        Model.edit(model_path, base="selected"),
    ):
        pass


def test_base_load_lists_shipped_bases_for_unknown_name():
    with pytest.raises(ModelError, match="compact, large, robust, selected"):
        Base.load("tiny")
