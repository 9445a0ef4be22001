"""The add-on's launcher, against a fake Supervisor on loopback."""

import asyncio
import json
import socket
import sys
from asyncio.subprocess import PIPE

import pytest

from whovox import Model
from whovox_serve.addon import parse_request

LAUNCHER = """
import pathlib, sys
from whovox_serve.addon import run_addon
sys.exit(run_addon(pathlib.Path(sys.argv[1]), sys.argv[2], "127.0.0.1", int(sys.argv[3])))
"""


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b'{"enroll": "-m"}', ["enroll", "--satellite", "--", "-m"]),
        (b'{"enroll": "A", "replace": true}', ["enroll", "--satellite", "--replace", "--", "A"]),
        (b'"speakers"', ["speakers"]),
        (b'{"export": "A"}', None),
        (b"\xff", None),
    ],
)
def test_parse_request_allows_only_three_commands(line, expected):
    assert parse_request(line) == expected


@pytest.mark.parametrize("allow_enrolment", [False, True])
async def test_addon_serves_and_obeys_stdin_only_if_allowed(
    allow_enrolment, upstream, broker, model_path, create_client, commands, tmp_path, monkeypatch
):
    discoveries = asyncio.Queue()

    async def answer_request(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"POST /discovery ") and b"Bearer token" in head:
            discoveries.put_nowait(json.loads(await reader.readuntil(b"}}")))
        data = {"host": "127.0.0.1", "port": broker.port, "username": "a b", "password": "c"}
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"data": data}).encode())
        writer.close()

    monkeypatch.setenv("SUPERVISOR_TOKEN", "token")
    broker.start_process()
    await upstream.start_server()
    options = {"upstream": f"tcp://127.0.0.1:{upstream.port}", "unknown_speakers": "closed_set"}
    options |= {"tag": True, "allow_enrolment": allow_enrolment}
    (options_path := tmp_path / "options.json").write_text(json.dumps(options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    async with await asyncio.start_server(answer_request, "127.0.0.1", 0) as supervisor:
        url = f"http://127.0.0.1:{supervisor.sockets[0].getsockname()[1]}"
        command = sys.executable, "-c", LAUNCHER, options_path, url, str(port)
        addon = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            config = {"uri": f"tcp://{socket.gethostname()}:{port}"}
            assert await discoveries.get() == {"service": "wyoming", "config": config}
            addon.stdin.write(b'{"forget": "John"}\n')
            await (
                addon.stdout.readline() if allow_enrolment else addon.stderr.readuntil(b"ignored")
            )
            assert ("John" in Model.load(model_path).speakers) != allow_enrolment
            async with (
                create_client(port) as client,
                broker.subscribe_to("whovox/+/state") as read_payload,
            ):
                transcript = await client.transcribe_audio(commands["Linda"])
                assert transcript["text"].startswith("[Linda] ")
                assert (await read_payload())["speaker"] == "Linda"
        finally:
            addon.terminate()
            await addon.wait()
    assert addon.returncode == 0
    upstream.stop_server()
