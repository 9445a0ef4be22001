"""The microphone commands, through PortAudio and a virtual device that runs in real time."""

import ctypes.util
import itertools
import json
import signal
import sys

import numpy as np
import pytest
import soundfile

from whovox import Base, Enrolment, Model
from whovox.audio import SAMPLE_RATE, read_audio


def wait_for_message(text, process):
    """Read the stderr of `process` up to the line that contains `text`."""
    received = b""
    while text not in received:
        line = process.stderr.readline()
        assert line, received.decode()
        received += line


def read_remaining_messages(process):
    """Return the remaining lines of stderr, except overflow warnings from a busy machine."""
    return [line for line in process.communicate()[1].splitlines() if b"overflowed" not in line]


def read_longest_session(directory, seconds):
    """Return the first `seconds` of the longest session in a speaker's `directory`."""
    session = max(
        directory.iterdir(), key=lambda path: sum(file.stat().st_size for file in path.iterdir())
    )
    speech = np.concatenate([read_audio(file) for file in sorted(session.iterdir())])
    assert len(speech) >= seconds * SAMPLE_RATE
    return speech[: seconds * SAMPLE_RATE]


@pytest.mark.slow
def test_listen_identifies_real_speakers_with_new_base(
    run_cli, spawn_cli, shared_directory, virtual_microphone, tmp_path
):
    speakers = sorted((shared_directory / "speech" / "train" / "librispeech").iterdir())
    corpus, base = tmp_path / "corpus", tmp_path / "base.wvx"
    corpus.mkdir()
    for directory in speakers[:16]:
        (corpus / directory.name).symlink_to(directory)
    training_options = ("--seed", 1, "--runs", 1, "--generations", 3, "--population", 8)
    training_result = run_cli("train", corpus, "-o", base, *training_options)
    assert training_result.status == 0, training_result.stderr

    target_speakers, turns = speakers[25:28], []
    for directory in target_speakers:
        enrolment_samples, test_samples = np.split(
            read_longest_session(directory, 47), [40 * SAMPLE_RATE]
        )
        soundfile.write(tmp_path / "enrol.wav", enrolment_samples, SAMPLE_RATE)
        assert run_cli("enroll", directory.name, tmp_path / "enrol.wav", "--base", base).status == 0
        turns += [test_samples, np.zeros(SAMPLE_RATE, np.int16)]
    soundfile.write(tmp_path / "turns.wav", np.concatenate(turns), SAMPLE_RATE)

    # Three generations choose features little better than chance, so scores are below the
    # default threshold. There is no impostor in this test.
    listener = spawn_cli("listen", "--threshold", 3, env=virtual_microphone.env)
    wait_for_message(b"Listening", listener)
    virtual_microphone.play(tmp_path / "turns.wav")
    listener.send_signal(signal.SIGINT)
    stdout, _ = listener.communicate()
    accepted_names = [
        event["speaker"] for event in map(json.loads, stdout.splitlines()) if event["speaker"]
    ]
    assert [name for name, _ in itertools.groupby(accepted_names)] == [
        directory.name for directory in target_speakers
    ]
    assert listener.returncode == 0


@pytest.mark.slow
def test_enroll_records_from_microphone(
    run_cli, spawn_cli, virtual_microphone, demo_directory, clip_paths, tmp_path, default_model_path
):
    soundfile.write(
        tmp_path / "john.wav",
        read_audio(demo_directory / "John.opus")[: 11 * SAMPLE_RATE],
        SAMPLE_RATE,
    )
    process = spawn_cli(
        "enroll", "John", "--seconds", 6, "--device", "def", env=virtual_microphone.env
    )
    wait_for_message(b"Read this", process)
    virtual_microphone.play(tmp_path / "john.wav")
    assert (read_remaining_messages(process), process.returncode) == ([], 0)
    assert Model.load(default_model_path).speakers == {"John": pytest.approx(6, abs=0.2)}
    target, *impostors = run_cli(
        "identify", "--json", clip_paths["John"], clip_paths["Cori"], clip_paths["Linda"]
    ).records
    assert target["scores"]["John"] > 3 + max(impostor["scores"]["John"] for impostor in impostors)


def test_devices_lists_default_microphone(spawn_cli, virtual_microphone):
    stdout, _ = spawn_cli("devices", "--json", env=virtual_microphone.env).communicate()
    [default] = [device for device in map(json.loads, stdout.splitlines()) if device["default"]]
    assert (default["name"], default["host"]) == ("default", "ALSA")


def test_listen_stops_after_seconds(spawn_cli, virtual_microphone, enrolled_model_path):
    listener = spawn_cli("listen", "--seconds", 0.5, env=virtual_microphone.env)
    wait_for_message(b"Listening", listener)
    assert (read_remaining_messages(listener), listener.returncode) == ([], 0)


def test_listen_reports_unplugged_microphone(spawn_cli, virtual_microphone, enrolled_model_path):
    listener = spawn_cli("listen", env=virtual_microphone.env)
    wait_for_message(b"Listening", listener)
    virtual_microphone.unplug()
    _, stderr = listener.communicate()
    assert listener.returncode == 1
    assert b'error: "default" stopped delivering audio' in stderr
    assert b"Traceback" not in stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere sounddevice bundles PortAudio")
def test_commands_need_portaudio_only_for_microphone(
    run_cli, enrolled_model_path, clip_paths, monkeypatch
):
    find_library = ctypes.util.find_library
    monkeypatch.setattr(
        ctypes.util,
        "find_library",
        lambda name: None if "portaudio" in name else find_library(name),
    )
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    for args in (["listen"], ["devices"], ["enroll", "Ann"]):
        result = run_cli(*args)
        assert (result.status, result.stdout) == (1, "")
        assert "apt install libportaudio2" in result.stderr
    assert run_cli("identify", "--json", clip_paths["John"]).records[0]["speaker"] == "John"


def test_sketch_add_records_until_sigint(spawn_cli, virtual_microphone, clip_paths, tmp_path):
    process = spawn_cli("sketch", "add", tmp_path / "a.wvs", "--json", env=virtual_microphone.env)
    wait_for_message(b"Recording", process)
    virtual_microphone.play(clip_paths["John"])
    process.send_signal(signal.SIGINT)
    sketched_seconds = json.loads(process.communicate()[0])["speech_seconds"]
    reference_enrolment = Enrolment(Base.load("compact"))
    reference_enrolment.add(clip_paths["John"])
    assert sketched_seconds == pytest.approx(reference_enrolment.seconds, rel=0.25)


@pytest.mark.skipif(
    sys.platform != "linux" or not ctypes.util.find_library("portaudio"),
    reason="needs libportaudio2",
)
@pytest.mark.parametrize("command", ["devices", "listen", "enroll Ann"])
def test_microphone_commands_report_portaudio_initialisation_error(
    spawn_cli, enrolled_model_path, tmp_path, command
):
    (config_path := tmp_path / "alsa.conf").write_text("pcm.unterminated {")
    process = spawn_cli(*command.split(), env={"ALSA_CONFIG_PATH": str(config_path)})
    [message] = process.communicate()[1].splitlines()
    assert message.startswith(b"error: the sound system failed to initialise")
    assert process.returncode == 1
