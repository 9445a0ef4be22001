"""Shared fixtures: recordings, CLI runners and a virtual microphone."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import soundfile
from hypothesis import settings

REPOSITORY_ROOT = Path(__file__).parent.parent
PROCESS_TIMEOUT_SECONDS = 90

NO_SHARED_DIRECTORY = "needs the recordings in ../shared"
# The skip reason for each module that pyproject.toml leaves out on this Python.
MISSING_BUILDS = {
    name: f"needs {name}, which has no build for Python 3.{sys.version_info.minor}"
    for name in ("atheris", "onnxruntime")
    if sys.version_info >= (3, 15)
}
# CI cannot install these, so they are the only skips that it accepts.
ALLOWED_CI_SKIPS = (NO_SHARED_DIRECTORY, *MISSING_BUILDS.values())

# A shell's background job ignores SIGINT, and the tests' subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("whovox", derandomize=True, deadline=None, database=None)
settings.load_profile("whovox")


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("requires_module"):
        if not find_spec(name := marker.args[0]):
            reason = marker.kwargs.get("reason", f"needs {name}")
            pytest.skip(MISSING_BUILDS.get(name, reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci[R: (pytest.TestReport, pytest.CollectReport)](report: R) -> R:
    if (
        os.environ.get("CI")
        and report.skipped
        and isinstance(report.longrepr, tuple)
        and not report.longrepr[2].endswith(ALLOWED_CI_SKIPS)
    ):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one was skipped. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def shared_directory() -> Path:
    """The directory of real speech and sample files next to the repository."""
    path = REPOSITORY_ROOT.parent / "shared"
    if not (path / "speech").is_dir():
        pytest.skip(NO_SHARED_DIRECTORY)
    return path


@pytest.fixture(scope="session")
def demo_directory() -> Path:
    """The directory of the demo's Linda.opus, John.opus, Cori.opus and conversation.opus."""
    return REPOSITORY_ROOT / "cli" / "whovox_cli" / "voices"


@pytest.fixture(scope="session")
def conversation(demo_directory):
    """The demo conversation as 16 kHz int16 samples."""
    return soundfile.read(demo_directory / "conversation.opus", dtype="int16")[0]


@pytest.fixture(scope="session")
def reference_turns(demo_directory):
    """The conversation's RTTM reference, as (start seconds, end seconds, speaker) tuples."""
    rows = map(str.split, (demo_directory / "conversation.rttm").read_text().splitlines())
    return [(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


@pytest.fixture(scope="session")
def padded_conversation(conversation):
    """The conversation zero-padded to 36 s, for tests that repeat it."""
    return np.pad(conversation, (0, 36 * 16000 - len(conversation)))


@pytest.fixture(autouse=True)
def default_model_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Redirect the default model and the cache to `tmp_path`, isolating the user's files."""
    monkeypatch.setenv("WHOVOX_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "data" / "default.wvx"
    monkeypatch.setenv("WHOVOX_MODEL", str(path))
    return path


@dataclass(frozen=True)
class CliResult:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self) -> list[Any]:
        """`stdout` parsed as JSON Lines."""
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def run_cli(capsys: pytest.CaptureFixture[str]) -> Callable[..., CliResult]:
    """Run a `whovox` command line in this process."""
    from whovox_cli.main import main

    def run_cli(*args: object) -> CliResult:
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(arg) for arg in args])
        return CliResult(int(exit_info.value.code or 0), *capsys.readouterr())

    return run_cli


@pytest.fixture
def spawn_cli() -> Iterator[Callable[..., subprocess.Popen[bytes]]]:
    """Start a `whovox` command line as a subprocess with pipes.

    The process is killed at teardown, or after PROCESS_TIMEOUT_SECONDS if the test blocks on it.
    """
    processes = []
    watchdog = threading.Timer(
        PROCESS_TIMEOUT_SECONDS, lambda: [process.kill() for process in processes]
    )

    def spawn_cli(*args: object, env: Mapping[str, str] | None = None, **streams: Any) -> Any:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "whovox_cli", *map(str, args)]
        environment = {**os.environ, "PYTHONUNBUFFERED": "", **(env or {})}
        processes.append(subprocess.Popen(command, env=environment, bufsize=0, **pipes | streams))
        if len(processes) == 1:
            watchdog.start()
        return processes[-1]

    yield spawn_cli
    watchdog.cancel()
    for process in processes:
        with process:
            process.kill()


@dataclass(frozen=True)
class VirtualMicrophone:
    """PortAudio's default input for a process that is started with `env`."""

    env: dict[str, str]
    server: subprocess.Popen[bytes]

    def play(self, wav_path: Path) -> None:
        """Play `wav_path` into the microphone in real time."""
        subprocess.run(["paplay", "-d", "room", wav_path], env=os.environ | self.env, check=True)

    def unplug(self) -> None:
        self.server.kill()
        self.server.wait()


@pytest.fixture
def virtual_microphone() -> Iterator[VirtualMicrophone]:
    """A private PulseAudio server whose null sink, 48 kHz stereo, is ALSA's default input."""
    has_libraries = ctypes.util.find_library("portaudio") and any(
        any(Path("/usr").glob(f"{directory}/alsa-lib/libasound_module_pcm_pulse.so"))
        for directory in ("lib*", "lib/*")
    )
    if not (has_libraries and shutil.which("pulseaudio") and shutil.which("paplay")):
        pytest.skip("needs libportaudio2, pulseaudio, pulseaudio-utils and libasound2-plugins")
    # Not under tmp_path, which can exceed the length limit of a Unix socket path.
    with tempfile.TemporaryDirectory() as temporary_directory:
        home = Path(temporary_directory)
        socket_path = home / "socket"
        (home / "alsa.conf").write_text("pcm.default { type pulse device room.monitor }\n")
        env = {
            "ALSA_CONFIG_PATH": str(home / "alsa.conf"),
            "PULSE_SERVER": f"unix:{socket_path}",
            "PULSE_COOKIE": str(home / "cookie"),
        }
        command = [
            *("pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"),
            *("--disable-shm=yes", "--realtime=no", "--high-priority=no"),
            # Without rewinds the idle sink runs 50 ms ahead instead of 2 s.
            "--load=module-null-sink sink_name=room rate=48000 channels=2 norewinds=1",
            f"--load=module-native-protocol-unix socket={socket_path} auth-anonymous=1",
        ]
        server_env = {
            "PATH": os.environ["PATH"],
            "HOME": temporary_directory,
            "XDG_RUNTIME_DIR": temporary_directory,
        }
        with (
            (home / "log").open("w") as log,
            subprocess.Popen(command, env=server_env, stderr=log) as server,
        ):
            try:
                while not socket_path.exists():
                    assert server.poll() is None, (home / "log").read_text()
                    time.sleep(0.02)
                yield VirtualMicrophone(env, server)
            finally:
                server.kill()
