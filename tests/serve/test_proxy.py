"""The proxy between the `wyoming` client and a fake upstream: results, failures and limits."""

import asyncio
import time

import pytest
import soxr
from wyoming.audio import AudioChunk, AudioStop
from wyoming.event import Event, async_read_event
from wyoming.info import Describe, Info, SelectProgram
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

from whovox import Model, Stream
from whovox_serve.config import Limits

TEXT = " 96000 bytes ü"
HIGH_THRESHOLD = 1000  # bits, at which everyone is an impostor


async def test_describe_returns_only_upstream_speech_to_text(open_proxy, upstream, commands):
    async with open_proxy() as client:
        await client.write_event(Describe().event())
        info = Info.from_event(await client.read_event())
        [program] = info.asr
        assert (program.name, program.models[0].languages) == ("fake + whovox", ["en", "de"])
        assert info.satellite is None
        await client.write_event(SelectProgram(program.name).event())
        for _ in range(2):
            assert await client.identify_speaker(commands["John"]) == "John"
    selections = [event.data for event in upstream.events if event.type == "select-program"]
    assert selections == [{"name": "fake"}] * 2


async def test_transcript_keeps_text_and_gains_context(
    open_proxy, upstream, records, commands, model
):
    async with open_proxy() as client:
        await client.write_event(custom_event := Event("custom", {"a": [1]}))
        transcript = await client.transcribe_audio(commands["Linda"], chunk_bytes=333)
    score = model.identify(commands["Linda"], rate=16000).scores["Linda"]
    context = {"turn": 1, "speaker": "Linda", "score": score}
    assert transcript == {"text": TEXT, "language": "en", "context": context}
    assert upstream.events[:2] == [custom_event, Event("transcribe", {"language": "en"})]
    assert b"".join(event.payload or b"" for event in upstream.events[1:]) == bytes(
        commands["Linda"]
    )
    [record] = records
    assert record.items() >= {"speaker": "Linda", "score": score, "seconds": 3}.items()


async def test_format_may_change_within_command(open_proxy, commands):
    async with open_proxy() as client:
        await client.send_audio(commands["John"][:800])
        stereo = soxr.resample(commands["John"], 16000, 48000).repeat(2)
        await client.write_event(AudioChunk(48000, 2, 2, bytes(stereo)).event())
        await client.write_event(AudioStop().event())
        assert (await client.read_event()).data["context"]["speaker"] == "John"


@pytest.mark.parametrize(
    ("options", "expected_text", "expected_speaker"),
    [
        ({"tag": True}, f"[Linda] {TEXT}", "Linda"),
        ({"tag": True, "threshold": HIGH_THRESHOLD}, TEXT, None),
        ({"reject_unknown": True}, TEXT, "Linda"),
        ({"reject_unknown": True, "threshold": HIGH_THRESHOLD}, "", None),
    ],
)
async def test_options_change_text(open_proxy, commands, options, expected_text, expected_speaker):
    async with open_proxy(**options) as client:
        transcript = await client.transcribe_audio(commands["Linda"])
    assert (transcript["text"], transcript["context"]["speaker"]) == (
        expected_text,
        expected_speaker,
    )


async def test_reject_unknown_passes_ambiguous_speaker(open_proxy, model_path, speech, commands):
    with Model.edit(model_path) as model:
        model.enroll("Twin", speech["Linda"], rate=16000)
    async with open_proxy(reject_unknown=True) as client:
        transcript = await client.transcribe_audio(commands["Linda"])
    assert (transcript["text"], transcript["context"]["speaker"]) == (TEXT, None)


async def test_closed_set_names_impostor_but_not_silence(open_proxy, commands):
    async with open_proxy(closed_set=True) as client:
        assert await client.identify_speaker(commands["Cori"]) in ("Linda", "John")
        assert await client.identify_speaker(bytes(32000)) is None


async def test_streamed_transcript_arrives_before_audio_stop(open_proxy, upstream, commands):
    upstream.mode = "streaming"
    async with open_proxy() as client:
        await client.send_audio(commands["Linda"])
        events = [await client.read_event() for _ in range(2)]
        await client.write_event(AudioStop().event())
        events += [await client.read_event() for _ in range(2)]
    suffixes = [event.type.removeprefix("transcript") for event in events]
    assert suffixes == ["-start", "-chunk", "", "-stop"]


@pytest.mark.parametrize(
    ("threshold", "expected_texts"),
    [(None, [None, "partial", TEXT, None]), (HIGH_THRESHOLD, [None, "", None])],
)
async def test_reject_unknown_withholds_streamed_text(
    open_proxy, upstream, commands, threshold, expected_texts
):
    upstream.mode = "streaming"
    async with open_proxy(reject_unknown=True, threshold=threshold) as client:
        await client.send_command(commands["Linda"])
        texts = [(await client.read_event()).data.get("text") for _ in expected_texts]
    assert texts == expected_texts


async def test_transcript_before_audio_stop_has_speaker(open_proxy, upstream, records, commands):
    upstream.mode = "early"
    async with open_proxy() as client:
        for name in ("Linda", "John"):
            await client.send_audio(commands[name][:32000])
            assert (await client.read_event()).data["context"]["speaker"] == name
            await client.write_event(AudioChunk(16000, 2, 1, bytes(320)).event())
            await client.write_event(AudioStop().event())
    assert len(records) == 2


async def test_concurrent_and_pipelined_commands_keep_their_speakers(
    open_proxy, create_client, commands
):
    async def identify_commands(port, names):
        async with create_client(port) as client:
            for name in names:
                await client.send_command(commands[name])
            return [(await client.read_event()).data["context"]["speaker"] for _ in names]

    name_lists = [["Linda", "John", "Linda"], ["John", "John", "Linda"]] * 4
    async with open_proxy() as vanishing_client:
        await vanishing_client.send_audio(commands["Cori"])
        await vanishing_client.disconnect()
        tasks = [identify_commands(vanishing_client.port, names) for names in name_lists]
        assert await asyncio.gather(*tasks) == name_lists


async def test_model_changes_apply_and_unusable_model_passes_commands(
    open_proxy, model_path, model, speech, commands
):
    model_path.unlink()
    async with open_proxy(reject_unknown=True) as client:

        async def get_outcome(name):
            transcript = await client.transcribe_audio(commands[name])
            return transcript["text"], transcript["context"]["speaker"]

        assert await get_outcome("Linda") == (TEXT, None)
        model.save(model_path)
        assert await get_outcome("Linda") == (TEXT, "Linda")
        with Model.edit(model_path) as edited_model:
            edited_model.forget("Linda")
            edited_model.enroll("Cori", speech["Cori"], rate=16000)
        assert await get_outcome("Cori") == (TEXT, "Cori")
        assert (await get_outcome("Linda"))[1] != "Linda"
        Model().save(model_path)
        assert await get_outcome("Cori") == (TEXT, None)
        model_path.write_bytes(model_path.read_bytes()[:-100])
        assert await get_outcome("Cori") == (TEXT, None)


async def test_failed_analysis_passes_command(open_proxy, records, commands, monkeypatch):
    async with open_proxy(reject_unknown=True) as client:
        assert (await client.transcribe_audio(commands["John"], (0, 7, "x")))["text"] == TEXT
        monkeypatch.setattr(Stream, "push", lambda *_: 1 / 0)
        assert (await client.transcribe_audio(commands["John"]))["text"] == TEXT
    assert [record["reason"] for record in records] == ["not_analysed"] * 2


@pytest.mark.parametrize(
    ("mode", "expected_code"),
    [
        ("stopped", "upstream-unavailable"),
        ("crashing", "upstream-failed"),
        ("hanging", "upstream-timeout"),
    ],
)
async def test_upstream_failure_gives_one_error_and_next_command_works(
    open_proxy, upstream, records, commands, mode, expected_code
):
    upstream.mode = mode
    async with open_proxy(limits=Limits(upstream_seconds=1)) as client:
        if mode == "stopped":
            upstream.stop_server()
        assert (await client.transcribe_audio(commands["Linda"]))["code"] == expected_code
        upstream.mode = "final"
        if mode == "stopped":
            await upstream.start_server()
        assert await client.identify_speaker(commands["John"]) == "John"
    assert [record.get("error") for record in records] == [expected_code, None]


async def test_describe_without_upstream_gives_error_and_disconnects(open_proxy, upstream):
    async with open_proxy() as client:
        upstream.stop_server()
        await client.write_event(Describe().event())
        assert (await client.read_event()).data["code"] == "upstream-unavailable"
        assert await client.read_event() is None


async def test_invalid_event_drops_only_its_client(open_proxy, commands):
    async with open_proxy() as client:
        await client.send_audio(commands["John"])
        for request, expected_code in [
            (b"x" * 200_000, "event-too-large"),
            (b'{"type": "a", "payload_length": 2097153}\n', "event-too-large"),
            (b'{"type": "a", "data_length": 1048577}\n', "event-too-large"),
            (b'{"type": "a", "payload_length": -1}\n', "malformed-event"),
            (b'{"type": "a", "data_length": 2}\n[]', "malformed-event"),
            (b'{"data": {}}\n', "malformed-event"),
            (b"GET / HTTP/1.1\r\n", "malformed-event"),
        ]:
            reader, writer = await asyncio.open_connection("127.0.0.1", client.port)
            writer.write(request)
            assert (await async_read_event(reader)).data["code"] == expected_code
            assert await reader.read() == b""
            writer.close()
        await client.write_event(AudioStop().event())
        assert (await client.read_event()).data["context"]["speaker"] == "John"


async def test_limits_on_connections_and_command_length(open_proxy, create_client, commands):
    async with open_proxy(limits=Limits(connection_count=1, command_seconds=10)) as client:
        async with create_client(client.port) as refused_client:
            error = await refused_client.transcribe_audio(commands["John"])
            assert error["code"] == "too-many-connections"
        assert (await client.transcribe_audio(bytes(330_000)))["code"] == "command-too-long"
        async with create_client(client.port) as next_client:
            assert await next_client.identify_speaker(commands["John"]) == "John"


async def test_idle_limit_does_not_apply_while_upstream_transcribes(open_proxy, upstream):
    upstream.mode = "hanging"
    async with open_proxy(limits=Limits(idle_seconds=0.5, upstream_seconds=1)) as client:
        start_time = time.monotonic()
        assert (await client.transcribe_audio(bytes(320)))["code"] == "upstream-timeout"
        assert (await client.read_event()).data["code"] == "idle-timeout"
        assert time.monotonic() - start_time >= 1.5


async def test_zeroconf_advertises_bound_address(open_proxy):
    names, service_type = asyncio.Queue(), "_wyoming._tcp.local."
    async with (
        AsyncZeroconf(interfaces=["127.0.0.1"]) as resolver,
        AsyncServiceBrowser(
            resolver.zeroconf, service_type, [lambda name, **_: names.put_nowait(name)]
        ),
        open_proxy(advertise=True) as client,
    ):
        while f"-{client.port}." not in (name := await names.get()):
            pass
        info = await resolver.async_get_service_info(service_type, name)
        assert (info.parsed_addresses(), info.port) == (["127.0.0.1"], client.port)
