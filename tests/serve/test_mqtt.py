"""The MQTT sensor, against a real Mosquitto."""

import asyncio
import re
import signal
import ssl
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whovox import Model
from whovox_serve.mqtt import SpeakerPublisher
from whovox_serve.mqtt_config import MqttConfig

STATE_TOPIC, AVAILABILITY_TOPIC = "whovox/whovox/state", "whovox/whovox/availability"


async def test_sensor_is_announced_and_speaker_is_not_retained(
    broker, open_proxy, model_path, speech, commands
):
    with Model.edit(model_path) as model:
        model.enroll(name := 'a/#+ "{{ 1 }}" ü', speech["Cori"], rate=16000)
    broker.start_process()
    async with open_proxy(MqttConfig.parse(broker.url)) as client:
        async with broker.subscribe_to("homeassistant/sensor/+/+/config") as read_payload:
            sensor = await read_payload()
        async with broker.subscribe_to(sensor["state_topic"]) as read_payload:
            context = (await client.transcribe_audio(commands["Cori"]))["context"]
            assert await read_payload() == {"speaker": name, "score": context["score"]}
        async with broker.subscribe_to(sensor["state_topic"]) as read_payload:
            await client.transcribe_audio(commands["John"])
            assert (await read_payload())["speaker"] == "John"
        async with broker.subscribe_to(sensor["availability_topic"]) as read_payload:
            assert await read_payload() == "online"
    async with broker.subscribe_to(sensor["availability_topic"]) as read_payload:
        assert await read_payload() == "offline"


async def test_transcript_waits_for_publication(broker, open_proxy, commands, monkeypatch):
    monkeypatch.setattr("whovox_serve.mqtt.ACKNOWLEDGEMENT_TIMEOUT_SECONDS", 60)
    broker.start_process()
    async with open_proxy(MqttConfig.parse(broker.url)) as client:
        broker.process.send_signal(signal.SIGSTOP)
        identification = asyncio.create_task(client.identify_speaker(commands["John"]))
        await asyncio.wait([identification], timeout=0.5)
        assert not identification.done()
        broker.process.send_signal(signal.SIGCONT)
        assert await identification == "John"


async def test_commands_pass_while_broker_is_down_or_frozen(broker, open_proxy, commands):
    async with open_proxy(MqttConfig.parse(broker.url, retain=True)) as client:
        for _ in range(2):
            assert await client.identify_speaker(commands["Linda"]) == "Linda"
            broker.start_process()
            async with broker.subscribe_to(STATE_TOPIC) as read_payload:
                assert await read_payload() == {"speaker": None, "score": None}
                await client.transcribe_audio(commands["John"])
                assert (await read_payload())["speaker"] == "John"
            async with broker.subscribe_to(STATE_TOPIC) as read_payload:
                assert (await read_payload())["speaker"] == "John"
            broker.process.send_signal(signal.SIGSTOP)
            assert await client.identify_speaker(commands["Linda"]) == "Linda"
            broker.kill_process()


async def test_disconnection_during_publication_registers_no_closed_socket(broker, caplog):
    broker.start_process()
    async with SpeakerPublisher(MqttConfig.parse(broker.url)) as publisher:
        await asyncio.sleep(0.1)
        broker.kill_process()
        # The publication and the end of the stream are handled in one iteration of the loop.
        await publisher.publish_and_wait({"speaker": "Ada"})
    assert "no connection" in caplog.text
    assert "Exception in callback" not in caplog.text


async def test_shared_sensor_stays_available_when_one_publisher_stops(broker):
    broker.start_process()
    config = MqttConfig.parse(broker.url)
    async with SpeakerPublisher(config), broker.subscribe_to(AVAILABILITY_TOPIC) as read_payload:
        async with SpeakerPublisher(config):
            pass
        assert [await read_payload() for _ in range(4)] == ["online", "online", "offline", "online"]


async def test_tls_verifies_certificate_and_password_is_not_logged(broker, tmp_path, caplog):
    certificate_path, key_path, users_path = (tmp_path / name for name in ("crt", "key", "users"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    outputs = (
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-out",
        certificate_path,
        "-keyout",
        key_path,
    )
    subprocess.run([*request.split(), *outputs], check=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", users_path, "a@b", "sécret 1"], check=True)
    broker.start_process(
        f"certfile {certificate_path}\nkeyfile {key_path}\npassword_file {users_path}"
    )
    url, password_path = f"mqtts://a%40b@127.0.0.1:{broker.port}", tmp_path / "password"
    for password, ca_path, expected_warning in [
        ("sécret 1", None, "certificate verify failed"),
        ("sécret 2", certificate_path, "Not authorized"),
        ("\ufeffsécret 1\r\n", certificate_path, None),
    ]:
        password_path.write_text(password, encoding="utf-8")
        config = MqttConfig.parse(url, password_path=password_path, ca_path=ca_path, retain=True)
        async with SpeakerPublisher(config) as publisher:
            await publisher.publish_and_wait({"speaker": "Ada"})
        assert expected_warning is None or expected_warning in caplog.text
        assert "sécret" not in caplog.text + repr(config)
    tls_context = ssl.create_default_context(cafile=certificate_path)
    credentials = {"username": "a@b", "password": "sécret 1", "tls_context": tls_context}
    async with broker.subscribe_to(STATE_TOPIC, **credentials) as read_payload:
        assert await read_payload() == {"speaker": "Ada"}


@given(st.text())
def test_device_id_is_valid_in_discovery_topic(name):
    assert re.fullmatch("[a-z0-9_]+", MqttConfig("127.0.0.1", 1, name).device_id)


@pytest.mark.parametrize("url", ["mqtt://a:secret@127.0.0.1", "mqtt://a:secret/x@h", "a:secret@h"])
def test_url_with_password_is_rejected_without_echo(run_cli, url):
    result = run_cli("listen", "--mqtt", url)
    assert (result.status, "MQTT URL" in result.stderr) == (2, True)
    assert "secret" not in result.stderr


def test_password_defaults_to_environment(monkeypatch):
    monkeypatch.setenv("WHOVOX_MQTT_PASSWORD", "secret")
    config = MqttConfig.parse("mqtts://ada@127.0.0.1")
    assert (config.username, config.password, config.port) == ("ada", "secret", 8883)
