"""`serve`, `enroll --satellite` and `listen --mqtt` as processes."""

import asyncio
import json
import re

import numpy as np
import pytest


async def wait_for_match(stream, pattern):
    while line := await asyncio.to_thread(stream.readline):
        if match := re.search(pattern, line.decode()):
            return match
    pytest.fail(f"no line matches {pattern}")


async def test_serve_enrolls_identifies_and_publishes(
    spawn_cli, upstream, broker, create_client, speech, commands
):
    broker.start_process()
    await upstream.start_server()
    uris = "--uri", "tcp://127.0.0.1:0", "--upstream", f"tcp://127.0.0.1:{upstream.port}"
    server = spawn_cli("serve", *uris, "--mqtt", broker.url, "--tag")
    port = int((await wait_for_match(server.stderr, r"Listening on \S+:(\d+),"))[1])
    enroller = spawn_cli("enroll", "Linda", "--satellite", "--seconds", 4, "--json")
    await wait_for_match(enroller.stderr, "stay quiet")
    async with create_client(port) as client:
        for samples in np.split(speech["Linda"][:144000], 3):
            await client.transcribe_audio(samples)
            await wait_for_match(server.stdout, '"reason": "no_model"')
            await wait_for_match(enroller.stderr, r"Command \d: ")
        assert await asyncio.to_thread(enroller.wait) == 0
        assert json.loads(enroller.stdout.read())["speaker"] == "Linda"
        async with broker.subscribe_to("whovox/whovox/state") as read_payload:
            assert (await client.transcribe_audio(commands["Linda"]))["text"].startswith("[Linda] ")
            assert (await read_payload())["speaker"] == "Linda"
        await wait_for_match(server.stdout, '"speaker": "Linda"')
        server.stdout.close()
        for _ in range(2):
            assert await client.identify_speaker(commands["Linda"]) == "Linda"
        server.terminate()
        assert await asyncio.to_thread(server.wait) == 0
    assert b"Traceback" not in server.stderr.read()
    upstream.stop_server()


async def test_listen_publishes_each_event(spawn_cli, broker, model_path, conversation):
    broker.start_process()
    async with broker.subscribe_to("whovox/living_room/state") as read_payload:
        listener = spawn_cli("listen", "-", "--mqtt", broker.url, "--mqtt-name", "Living room")
        stdout, _ = await asyncio.to_thread(listener.communicate, bytes(conversation))
        events = [json.loads(line) for line in stdout.splitlines()]
        assert {"Linda", "John"} <= {event["speaker"] for event in events}
        assert (await read_payload())["state"] == "silence"
        for event in events:
            assert await read_payload() | {"time": event["time"]} == event


@pytest.mark.parametrize(
    ("arguments", "expected_status", "message"),
    [
        ("serve --upstream 127.0.0.1:1", 2, "expected tcp://HOST:PORT"),
        ("serve --upstream tcp://127.0.0.1:10350", 2, "equals --uri"),
        ("serve --upstream tcp://127.0.0.1:1 --closed-set --reject-unknown", 2, "--closed-set"),
        ("serve --upstream tcp://127.0.0.1:1 --mqtt-retain", 2, "need --mqtt"),
        ("enroll Ada a.wav --satellite", 2, "takes no files"),
        ("enroll Ada --timeout 5", 2, "only for --satellite"),
        ("enroll Ada --satellite", 1, "cannot reach `whovox serve`"),
    ],
)
def test_invalid_use_names_cause(run_cli, arguments, expected_status, message):
    result = run_cli(*arguments.split())
    assert result.status == expected_status
    assert message in result.stderr
