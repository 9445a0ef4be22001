"""Commands under SIGKILL, concurrent writes, a full disk and unwritable caches."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import whovox
from whovox import Model

# Runs a command line, and kills it just before write number KILL_AT_WRITE to a directory.
FAULT_INJECTION_PROGRAM = """
import os, signal, sys
from whovox_cli.main import main
directory, *args = sys.argv[1:]
remaining_count = int(os.environ["KILL_AT_WRITE"])

def count_write():
    global remaining_count
    if (remaining_count := remaining_count - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)

def on_event(event, event_args):
    if event in ("open", "os.rename", "os.remove") and str(event_args[0]).startswith(directory):
        if event != "open" or event_args[2] & (os.O_WRONLY | os.O_RDWR):
            count_write()

def on_call(_frame, event, function):
    if event == "c_call" and function.__name__ == "flush" and is_watched_file(function):
        count_write()

def is_watched_file(function):
    return str(getattr(function.__self__, "name", "")).startswith(directory)

sys.addaudithook(on_event)
sys.setprofile(on_call)
main(args)
"""


def read_contents_after_kills(path, *args):
    """Yield the content of `path` after a kill at each write, and after a complete execution."""
    old_content = path.read_bytes()
    for write_index in count():
        path.write_bytes(old_content)
        command = [sys.executable, "-c", FAULT_INJECTION_PROGRAM, path.parent, *map(str, args)]
        process = subprocess.run(
            command, env=os.environ | {"KILL_AT_WRITE": str(write_index)}, capture_output=True
        )
        assert process.returncode in (0, -signal.SIGKILL), process.stderr.decode()
        yield path.read_bytes()
        if process.returncode == 0:
            return


def check_atomic_write(path, *args):
    old_content = path.read_bytes()
    *killed_contents, new_content = read_contents_after_kills(path, *args)
    assert len(killed_contents) >= 4
    assert new_content != old_content
    assert set(killed_contents) <= {old_content, new_content}
    assert not list(path.parent.glob("*.draft"))


@pytest.mark.parametrize("command", ["enroll", "forget"])
def test_model_write_is_atomic_under_sigkill(command, enrolled_model_path, demo_directory):
    check_atomic_write(
        enrolled_model_path,
        command,
        "John",
        *[demo_directory / "John.opus"] * (command == "enroll"),
    )


@pytest.mark.slow
def test_sketch_write_is_atomic_under_sigkill(run_cli, tmp_path):
    (path := tmp_path / "site" / "a.wvs").parent.mkdir()
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(50, 2)))
    assert run_cli("sketch", "add", path, tmp_path / "a.npy").status == 0
    check_atomic_write(path, "sketch", "add", path, tmp_path / "a.npy")


@pytest.mark.slow
def test_base_write_is_atomic_under_sigkill(run_cli, demo_directory, tmp_path):
    Model("compact").save(path := tmp_path / "site" / "a.wvx")
    assert (
        run_cli("sketch", "add", tmp_path / "a.wvs", demo_directory / "John.opus", "-m", 64).status
        == 0
    )
    check_atomic_write(path, "train", "--from-sketch", tmp_path / "a.wvs", "-o", path)


def test_enroll_keeps_model_on_full_disk(enrolled_model_path, demo_directory):
    resource = pytest.importorskip("resource")
    old_content = enrolled_model_path.read_bytes()
    process = subprocess.run(
        [sys.executable, "-m", "whovox_cli", "enroll", "Ann", demo_directory / "John.opus"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(old_content),) * 2),
        capture_output=True,
    )
    assert (process.returncode, b"cannot be written" in process.stderr) == (1, True)
    assert enrolled_model_path.read_bytes() == old_content
    assert not list(enrolled_model_path.parent.glob("*.draft"))


def test_enroll_keeps_all_concurrent_enrolments(spawn_cli, enrolled_model_path, demo_directory):
    processes = [
        spawn_cli("enroll", f"guest {index}", demo_directory / "John.opus") for index in range(20)
    ]
    assert [process.wait() for process in processes] == [0] * 20
    assert len(Model.load(enrolled_model_path).speakers) == 23


@pytest.mark.slow
def test_identify_works_without_writable_cache(enrolled_model_path, clip_paths, tmp_path):
    package_directory = tmp_path / "site" / "whovox"
    shutil.copytree(
        Path(whovox.__file__).parent, package_directory, ignore=shutil.ignore_patterns("__py*")
    )
    # A file in place of each cache directory blocks root too, unlike permissions.
    (package_directory / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    invalid_directories = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(home))
    python_path = os.pathsep.join([str(package_directory.parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "whovox_cli", "identify", clip_paths["John"]]
    environment = os.environ | invalid_directories | {"PYTHONPATH": python_path}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, "Compiling" in process.stderr) == (0, True)
    assert ": John" in process.stdout
