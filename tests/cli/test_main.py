"""Start-up, usage errors and exit statuses of the commands."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest


def test_help_lists_commands_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "whovox_cli", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "rich", "scipy", "pydantic"}
    for name in (
        *("demo", "enroll", "identify", "listen", "verify", "speakers", "forget", "devices"),
        *("inspect", "export", "profile", "train", "evaluate", "sketch", "reproduce"),
    ):
        assert f"\n  {name} " in process.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("identify", "Missing argument 'AUDIO'"),
        ("identify a.wav --json --rttm", "give either --rttm or --json"),
        ("identify a.wav --channel 0", "Invalid value for '--channel'"),
        ("identify a.wav --threshold nan", "is nan, expected a finite number"),
        ("enroll", "give either a NAME or --from CORPUS"),
        ("enroll Ann --from people", "give either a NAME or --from CORPUS"),
        ("enroll Ann a.wav --device usb", "--device and --seconds are for the microphone"),
        ("enroll Ann --seconds 0.1", "--seconds is 0.1, expected at least"),
        ("enroll Ann --track 1", "--track is for files"),
        ("identify a.wav --track 0", "Invalid value for '--track'"),
        ("listen a.wav", "use `whovox identify --timeline FILE`"),
        ("listen --rate 48000", "--rate and --channels describe stdin"),
        ("listen --channels 2", "--rate and --channels describe stdin"),
        ("listen - --device usb", "--device is for the microphone"),
        ("listen --seconds inf", "is inf, expected a finite number"),
        ("inspect compact --model a.wvx", "give either NAME|FILE or --model"),
    ],
)
def test_main_reports_usage_error(run_cli, line, message):
    result = run_cli(*line.split())
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("line", ["identify a.wav", "verify Ann a.wav", "listen", "forget Ann"])
def test_main_advises_enrolment_without_model(run_cli, line, default_model_path):
    result = run_cli(*line.split())
    assert (result.status, result.stdout) == (1, "")
    assert str(default_model_path) in result.stderr
    assert "enrol" in result.stderr


def test_main_rejects_and_keeps_corrupt_model(
    run_cli, enrolled_model_path, clip_paths, demo_directory
):
    enrolled_model_path.write_bytes(corrupt_bytes := enrolled_model_path.read_bytes()[:-9])
    for args in (("identify", clip_paths["John"]), ("enroll", "Ann", demo_directory / "John.opus")):
        result = run_cli(*args)
        assert (result.status, result.stdout) == (1, "")
        assert str(enrolled_model_path) in result.stderr
    assert enrolled_model_path.read_bytes() == corrupt_bytes


def test_demo_identifies_turns_and_writes_no_model(run_cli, reference_turns, default_model_path):
    result = run_cli("demo")
    accepted_names = [event["speaker"] for event in result.records if event["speaker"]]
    assert [name for name, _ in itertools.groupby(accepted_names)] == [
        name for *_, name in reference_turns
    ]
    assert result.status == 0
    assert "synthetic" in result.stderr
    assert not default_model_path.parent.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_main_reports_full_stdout_in_one_line(spawn_cli, enrolled_model_path):
    with Path("/dev/full").open("w") as full_device:
        process = spawn_cli("speakers", stdout=full_device)
    [line] = process.communicate()[1].splitlines()
    assert line.startswith(b"error: the results cannot be written: No space left on device; ")
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("stream", "line", "status", "message"),
    [
        ("stdout", "speakers", 0, ""),
        ("stderr", "forget Nobody", 1, ""),
        ("stdin", "listen -", 2, "needs audio on stdin"),
    ],
)
def test_main_tolerates_closed_stream(
    run_cli, enrolled_model_path, monkeypatch, stream, line, status, message
):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        result = run_cli(*line.split())
        assert result.status == status
        assert message in result.stderr
        if null_stream := getattr(sys, stream):
            null_stream.close()


def test_listen_accepts_huge_seconds(run_cli, enrolled_model_path, tmp_path, monkeypatch):
    (tmp_path / "quiet.raw").write_bytes(bytes(3200))
    with (tmp_path / "quiet.raw").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert run_cli("listen", "-", "--seconds", 1e308).status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rate 48", "--rate is 48, expected 1000 to 768000 Hz"),
        ("--channels 0", "--channels is 0, expected 1 to 64"),
        ("--channels 65", "--channels is 65, expected 1 to 64"),
        ("--channel 2", "--channel 2 exceeds --channels 1"),
    ],
)
def test_listen_rejects_invalid_stdin_format(run_cli, options, message):
    result = run_cli("listen", "-", *options.split())
    assert result.status == 2
    assert message in result.stderr
