"""Enrolment from the commands that pass through the proxy."""

import asyncio
import socket
import stat

import numpy as np
import pytest

from whovox import Enrolment, Model
from whovox_serve.control_protocol import EnrolmentRequest, get_socket_path, request_enrolment
from whovox_serve.errors import ServeError


def split_commands(samples, seconds):
    length = round(seconds * 16000)
    return np.split(samples[: len(samples) // length * length], len(samples) // length)


async def start_enrolment(model_path, *args, **options):
    """Return the task of an enrolment that has begun, and the queue of its later progress."""
    progress, loop = asyncio.Queue(), asyncio.get_running_loop()
    task = asyncio.create_task(
        asyncio.to_thread(
            request_enrolment,
            model_path,
            EnrolmentRequest(*args, **{"timeout_seconds": 30} | options),
            lambda update: loop.call_soon_threadsafe(progress.put_nowait, update),
        )
    )
    await progress.get()
    return task, progress


@pytest.mark.parametrize("has_model", [True, False])
async def test_short_commands_add_up_without_other_speaker(
    open_proxy, model_path, speech, has_model
):
    if not has_model:
        model_path.unlink()
    targets, impostors = split_commands(speech["Cori"], 1.5), split_commands(speech["John"], 1.5)
    async with open_proxy() as client:
        task, updates = await start_enrolment(model_path, "Cori", target_seconds=8)
        for samples in [impostors[0], *targets[:3], impostors[1], targets[0] * 0, *targets[3:]]:
            assert "bytes" in (await client.transcribe_audio(samples))["text"]
            if (progress := await updates.get()).seconds >= 8:
                break
        report = await task
        assert await client.identify_speaker(speech["Cori"][-48000:]) == "Cori"
    expected = Enrolment((model := Model.load(model_path)).base)
    for samples in targets[: progress.command_count - 3]:
        expected.add(samples, rate=16000)
    assert bytes(model.enrolled_set.get_stats("Cori")) == bytes(expected.stats)
    assert report.seconds == pytest.approx(expected.seconds, abs=0.01)
    assert {path.name for path in model_path.parent.iterdir()} <= {
        "default.wvx",
        ".default.wvx.lock",
    }


async def test_timeout_with_two_commands_changes_nothing(open_proxy, model_path, speech):
    model_bytes = model_path.read_bytes()
    async with open_proxy() as client:
        task, _ = await start_enrolment(model_path, "Cori", timeout_seconds=1)
        with pytest.raises(ServeError, match="another enrolment"):
            await asyncio.to_thread(request_enrolment, model_path, EnrolmentRequest("Bob"), print)
        for samples in split_commands(speech["Cori"], 4)[:2]:
            await client.transcribe_audio(samples)
        with pytest.raises(ServeError, match=r"timed out .* nothing was changed"):
            await task
    assert model_path.read_bytes() == model_bytes


async def test_disconnection_cancels_enrolment(open_proxy, model_path, speech):
    def cancel_enrolment(_):
        raise InterruptedError

    async with open_proxy() as client:
        request = EnrolmentRequest("Cancelled", target_seconds=4)
        with pytest.raises(InterruptedError):
            await asyncio.to_thread(request_enrolment, model_path, request, cancel_enrolment)
        for samples in split_commands(speech["Cori"], 3)[:4]:
            await client.transcribe_audio(samples)
        task, _ = await start_enrolment(model_path, "Next", timeout_seconds=0)
        with pytest.raises(ServeError, match="timed out"):
            await task
    assert list(Model.load(model_path).speakers) == ["Linda", "John"]


async def test_socket_is_private_and_replaces_stale_one(open_proxy, tmp_path, monkeypatch):
    model_path = tmp_path / ("long" * 30) / "model.wvx"
    model_path.parent.mkdir()
    monkeypatch.chdir(model_path.parent)
    socket_path = get_socket_path(model_path)
    with socket.socket(socket.AF_UNIX) as stale_socket:
        stale_socket.bind(socket_path.name)
    async with open_proxy(model_path=model_path):
        assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
        task, _ = await start_enrolment(model_path, "Ada")
    with pytest.raises(ServeError, match="stopped during the enrolment"):
        await task
    assert not socket_path.exists()
