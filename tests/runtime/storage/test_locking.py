"""Concurrent changes: every call that returns keeps its effect, in any thread or task."""

import asyncio
import copy
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from whovox import Enrolment, Model, ModelError
from whovox.storage import locking


@pytest.fixture(scope="module")
def enrolment(demo_directory):
    enrolment = Enrolment(Model("compact").base)
    enrolment.add(demo_directory / "John.opus")
    return enrolment


@pytest.fixture
def model_path(tmp_path, enrolment):
    model = Model("compact")
    model.add("Old", enrolment)
    model.save(path := tmp_path / "model.wvx")
    return path


@pytest.fixture
def pool():
    """Four threads that the interpreter switches between as often as it can."""
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as executor:
        yield executor
    sys.setswitchinterval(switch_interval)


def test_edit_rejects_overlapping_tasks_and_keeps_the_first(model_path, enrolment):
    async def forget_speaker():
        with Model.edit(model_path) as model:
            await asyncio.sleep(0)
            model.forget("Old")

    async def add_speaker(name):
        with Model.edit(model_path) as model:
            await asyncio.sleep(0)
            model.add(name, enrolment)

    async def run_tasks():
        tasks = [forget_speaker(), *map(add_speaker, "ABC")]
        return await asyncio.gather(*tasks, return_exceptions=True)

    first_result, *other_results = asyncio.run(run_tasks())
    assert first_result is None
    assert [type(error) for error in other_results] == [ModelError] * 3
    assert "already being edited in this thread" in str(other_results[0])
    assert Model.load(model_path).speakers == {}


def test_save_inside_edit_accepts_only_the_edited_model(model_path, enrolment, pool):
    with Model.edit(model_path) as model:
        model.add("A", enrolment)
        model.save(model_path)
        assert list(Model.load(model_path).speakers) == ["Old", "A"]
        pool.submit(model.save, model_path).result()
        with pytest.raises(ModelError, match="already being edited"):
            copy.copy(model).save(model_path)
        model.forget("Old")
    assert list(Model.load(model_path).speakers) == ["A"]


def test_edit_applies_timeout_to_each_lock_owner(model_path, enrolment, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 1)

    def add_speaker(index):
        with Model.edit(model_path) as model:
            time.sleep(0.1)
            model.add(str(index), enrolment)

    with ThreadPoolExecutor(15) as executor:
        list(executor.map(add_speaker, range(15)))
    assert Model.load(model_path).speakers.keys() == {"Old", *map(str, range(15))}


def test_edit_times_out_when_its_owner_waits_for_it(model_path, monkeypatch, pool):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_SECONDS", 0.05)
    with Model.edit(model_path), pytest.raises(ModelError, match="another thread has held"):
        pool.submit(Model("compact").save, model_path).result()
    assert list(Model.load(model_path).speakers) == ["Old"]


def test_model_keeps_every_change_and_save_of_its_threads(model_path, enrolment, pool):
    model = Model.load(model_path)

    def change_speakers(index):
        model.add(f"kept {index}", enrolment)
        model.add(f"dropped {index}", enrolment)
        model.add("Old", enrolment)
        assert model.forget(f"dropped {index}") == f"dropped {index}"
        model.save(model_path)

    list(pool.map(change_speakers, range(36)))
    expected = {f"kept {index}": enrolment.seconds for index in range(36)}
    expected["Old"] = 37 * enrolment.seconds
    assert Model.load(model_path).speakers == model.speakers == pytest.approx(expected)


def test_enrolment_keeps_every_recording_of_its_threads(enrolment, demo_directory, pool):
    shared_enrolment = Enrolment(enrolment.base)
    list(pool.map(shared_enrolment.add, [demo_directory / "John.opus"] * 8))
    assert shared_enrolment.seconds == pytest.approx(8 * enrolment.seconds)


def test_save_does_not_replace_a_recording(tmp_path, demo_directory):
    recording = (demo_directory / "John.opus").read_bytes()
    (path := tmp_path / "John.opus").write_bytes(recording)
    with pytest.raises(ModelError, match="is not a readable whovox model"):
        Model("compact").save(path)
    assert path.read_bytes() == recording


def test_model_and_enrolment_can_be_pickled(model_path, enrolment):
    model, enrolment = pickle.loads(pickle.dumps((Model.load(model_path), enrolment)))
    model.add("A", enrolment)
    assert model.speakers["A"] == model.speakers["Old"]
