"""`whovox listen -`, in a pipe and in a terminal."""

import contextlib
import errno
import io
import itertools
import json
import os
import pty
import signal

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

pytestmark = pytest.mark.usefixtures("enrolled_model_path")


@pytest.fixture
def run_listen(run_cli, tmp_path, monkeypatch):
    def run_listen(data, *args):
        (tmp_path / "stdin").write_bytes(data)
        with (tmp_path / "stdin").open() as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            return run_cli("listen", "-", *args)

    return run_listen


@pytest.fixture(scope="module")
def stereo_48k(clip_paths):
    """4 s at 48 kHz, with John on channel 1 and Cori on channel 2."""
    samples = np.stack([soundfile.read(clip_paths[name], 64000)[0] for name in ("John", "Cori")], 1)
    return (resample_poly(samples, 3, 1) * 30000).astype("<i2")


def get_speaker_sequence(events):
    speakers = (event["speaker"] for event in events if event["speaker"])
    return [name for name, _ in itertools.groupby(speakers)]


def test_listen_prints_json_line_per_change(run_listen, conversation, reference_turns):
    result = run_listen(conversation.tobytes())
    events = result.records
    assert (result.status, result.stderr) == (0, "")
    assert get_speaker_sequence(events) == [name for *_, name in reference_turns]
    for event in events:
        reason_keys = ["reason"] if event["state"] == "unknown" else []
        assert list(event) == ["time", "state", "speaker", "score", *reason_keys]
    for previous, current in itertools.pairwise(events):
        assert previous["time"] <= current["time"]
        assert (previous["state"], previous["speaker"]) != (current["state"], current["speaker"])
    assert run_listen(conversation.tobytes(), "--json").stdout == result.stdout


def test_listen_ignores_read_boundaries(run_listen, conversation, monkeypatch):
    expected = run_listen(conversation.tobytes())
    monkeypatch.setattr("whovox.audio.raw_pcm._READ_SIZE_BYTES", 333)
    assert run_listen(conversation.tobytes() + b"\x01") == expected


def test_listen_seconds_counts_audio(run_listen, conversation):
    result = run_listen(conversation.tobytes(), "--seconds", 4.5)
    assert result == run_listen(conversation[:72000].tobytes())
    assert get_speaker_sequence(result.records) == ["Linda"]


def test_listen_accepts_empty_input(run_listen):
    result = run_listen(b"")
    assert (result.status, get_speaker_sequence(result.records)) == (0, [])


def test_listen_warns_about_file_header_on_stdin(run_listen, clip_paths):
    assert (
        "raw s16le with --rate 16000 --channels 1"
        in run_listen(clip_paths["John"].read_bytes()).stderr
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_listen_flushes_events_and_exits_with_0_on_signal(spawn_cli, conversation, signal_number):
    process = spawn_cli("listen", "-")
    process.stdin.write(conversation[:64000].tobytes())
    assert "Linda" in (json.loads(line)["speaker"] for line in process.stdout)
    process.send_signal(signal_number)
    assert (process.wait(), process.stderr.read()) == (0, b"")


def test_listen_exits_with_0_when_stdout_reader_closes(spawn_cli, conversation):
    process = spawn_cli("listen", "-")
    process.stdout.close()
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(conversation.tobytes())
    assert (process.wait(), process.stderr.read()) == (0, b"")


def test_listen_reloads_changed_corrupt_and_deleted_model(
    run_cli, spawn_cli, enrolled_model_path, conversation, demo_directory
):
    run_cli("forget", "John")
    linda, john = conversation[:80000].tobytes(), conversation[80000:170000].tobytes()
    process = spawn_cli("listen", "-")
    speakers = (json.loads(line)["speaker"] for line in process.stdout)
    process.stdin.write(linda)
    assert "Linda" in speakers

    run_cli("enroll", "Newcomer", demo_directory / "John.opus")
    process.stdin.write(john)
    assert "Newcomer" in speakers

    enrolled_model_path.write_bytes(b"corrupt")
    process.stdin.write(linda)
    assert "Linda" in speakers

    enrolled_model_path.unlink()
    stdout, stderr = process.communicate(john)
    assert (b'"unknown"' in stdout, b"Newcomer" in stdout) == (True, False)
    assert b"continuing with the previously loaded speakers" in stderr
    assert process.returncode == 0


def test_listen_shows_meters_and_literal_names_in_terminal(
    run_cli, spawn_cli, demo_directory, conversation, tmp_path
):
    run_cli("forget", "Linda")
    run_cli("enroll", "[/b]:smile:", demo_directory / "Linda.opus")
    (tmp_path / "stdin").write_bytes(conversation[:80000].tobytes())
    master_descriptor, slave_descriptor = pty.openpty()
    with (tmp_path / "stdin").open() as stdin:
        process = spawn_cli(
            "listen", "-", stdin=stdin, stdout=slave_descriptor, env={"TERM": "xterm"}
        )
    os.close(slave_descriptor)
    screen_bytes = b""
    with os.fdopen(master_descriptor, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while data := screen.read(4096):
            screen_bytes += data
    assert process.wait() == 0
    assert all(text in screen_bytes for text in (b"level", b" dB", b"[/b]:smile:", b"Speaking"))
    assert b'"state"' not in screen_bytes
    assert screen_bytes.rindex(b"\x1b[?25h") > screen_bytes.rindex(b"\x1b[?25l"), (
        "the cursor is shown again"
    )


@pytest.mark.parametrize(("channel", "name"), [(1, "John"), (2, "Cori")])
def test_listen_selects_channel_of_48_khz_stdin(run_listen, stereo_48k, monkeypatch, channel, name):
    args = ("--rate", 48000, "--channels", 2, "--channel", channel)
    result = run_listen(stereo_48k.tobytes(), *args)
    assert (result.status, result.stderr, get_speaker_sequence(result.records)) == (0, "", [name])
    monkeypatch.setattr("whovox.audio.raw_pcm._READ_SIZE_BYTES", 333)
    assert run_listen(stereo_48k.tobytes() + b"\1\2\3", *args) == result


def test_listen_mixes_stdin_channels(run_listen, stereo_48k):
    samples = stereo_48k * np.int16([0, 1])
    assert get_speaker_sequence(
        run_listen(samples.tobytes(), "--rate", 48000, "--channels", 2).records
    ) == ["Cori"]


def test_listen_seconds_counts_frames_at_stdin_rate(run_listen, stereo_48k):
    delayed_speech = np.pad(stereo_48k, [(4 * 48000, 0), (0, 0)]).tobytes()
    args = ("--rate", 48000, "--channels", 2, "--channel", 1)
    assert run_listen(delayed_speech, *args, "--seconds", 4).records == []
    assert get_speaker_sequence(run_listen(delayed_speech, *args, "--seconds", 6).records) == [
        "John"
    ]


def test_listen_attributes_narrowband_stdin_to_format(run_listen, stereo_48k):
    [warning] = run_listen(stereo_48k[:, 0].tobytes()).stderr.splitlines()
    assert "--rate 16000 --channels 1" in warning
    assert "higher rate or more channels" in warning
    assert "telephone" not in warning


def test_listen_attributes_8_khz_stdin_to_telephone(run_listen, stereo_48k):
    samples = resample_poly(stereo_48k[:, 0].astype(float), 1, 6).astype("<i2")
    assert "telephone" in run_listen(samples.tobytes(), "--rate", 8000, "--threshold", 99).stderr


def test_listen_reports_reason_of_unknown_events(run_cli, run_listen, demo_directory, stereo_48k):
    def get_reasons(threshold):
        result = run_listen(stereo_48k[:, 0].tobytes(), "--rate", 48000, "--threshold", threshold)
        return {event["reason"] for event in result.records if event["state"] == "unknown"}

    assert get_reasons(99) == {"below_threshold"}
    run_cli("enroll", "Twin", demo_directory / "John.opus")
    assert get_reasons(-100) == {"ambiguous"}
    for name in ("Linda", "John", "Cori", "Twin"):
        run_cli("forget", name)
    assert get_reasons(0) == {"no_speakers"}


@pytest.mark.parametrize(("platform", "status"), [("win32", 0), ("linux", 1)])
def test_listen_treats_einval_as_closed_reader_on_windows(
    run_listen, conversation, monkeypatch, tmp_path, platform, status
):
    with monkeypatch.context() as patch:

        class ClosedPipe(io.TextIOWrapper):
            def write(self, _text):
                patch.setattr("sys.platform", platform)
                raise OSError(errno.EINVAL, "Invalid argument")

        with ClosedPipe((tmp_path / "stdout").open("wb"), encoding="utf-8") as stdout:
            patch.setattr("sys.stdout", stdout)
            assert run_listen(conversation[:64000].tobytes()).status == status


def test_listen_exits_with_0_when_stderr_reader_closes(spawn_cli, clip_paths):
    process = spawn_cli("listen", "-")
    process.stderr.close()
    process.stdin.write(clip_paths["John"].read_bytes()[:1000])  # The WAV header causes a warning.
    assert process.wait() == 0
