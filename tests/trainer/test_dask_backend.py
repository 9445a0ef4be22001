"""A real Dask scheduler and real worker processes, on the loopback interface."""

import contextlib
import json
import operator
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import whovox.audio
import whovox_trainer
from whovox.errors import AudioError
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import group_by_speaker
from whovox_trainer.errors import TrainingError
from whovox_trainer.recipe import Recipe
from whovox_trainer.training import train
from whovox_trainer.workers import Workers

distributed = pytest.importorskip("distributed")

LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class LoopbackCluster:
    """A scheduler process, and the worker processes that a test starts."""

    def __init__(self, directory, exit_stack):
        self.directory, self.exit_stack = directory, exit_stack
        path = directory / "scheduler.json"
        self.scheduler = self._start_process("scheduler", "--port", "0", "--scheduler-file", path)
        while not (path.exists() and path.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(path.read_text())["address"]

    def start_worker(self, import_directory=None):
        """Start a worker with one thread, and with `import_directory` first on its PYTHONPATH."""
        options = "--no-nanny", "--nthreads", "1", "--local-directory", self.directory
        return self._start_process(
            "worker", self.address, *options, import_directory=import_directory
        )

    def wait_for_workers(self, worker_count):
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=90)

    def _start_process(self, program, *arguments, import_directory=None):
        module = f"distributed.cli.dask_{program}"
        command = [sys.executable, "-m", module, *arguments, *LOOPBACK_OPTIONS]
        python_path = filter(None, [import_directory, os.environ.get("PYTHONPATH")])
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, python_path))}
        process = subprocess.Popen(command, cwd=self.directory, env=environment)
        self.exit_stack.enter_context(process)
        self.exit_stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as exit_stack:
        yield LoopbackCluster(tmp_path_factory.mktemp("cluster"), exit_stack)


@pytest.mark.slow
def test_train_matches_local_result_after_worker_is_killed(
    cluster, shared_directory, tmp_path, monkeypatch
):
    killed_worker, _ = cluster.start_worker(), cluster.start_worker()
    monkeypatch.setattr("whovox_trainer.training_data.SYNTHETIC_NOISE_COUNT", 10)
    monkeypatch.chdir(shared_directory)  # Paths are relative, and workers have another directory.
    speakers = group_by_speaker(read_corpus("speech/train/librispeech-short"))
    corpus = [recordings[-1] for recordings in speakers.values()][:24]
    recipe = Recipe.of("selected", runs=1, population=12, generations=4)
    with Workers(1) as workers:
        local = train([corpus], recipe, workers=workers, cache=tmp_path / "local")

    def kill_worker_midway(stage, completed_count, total_count):
        if stage.startswith("Running the GA") and completed_count == total_count // 2:
            killed_worker.kill()

    cluster.wait_for_workers(2)
    with Workers(scheduler=cluster.address) as workers:
        assert workers.count == 2
        remote = train(
            [corpus],
            recipe,
            workers=workers,
            cache=tmp_path / "remote",
            progress=kill_worker_midway,
        )
        assert workers.count == 1
    assert remote.base.to_bytes() == local.base.to_bytes()
    assert np.array_equal(remote.selection.runs[0].fitness, local.selection.runs[0].fitness)


def test_shared_data_is_sent_once_and_survives_loss_of_all_workers(cluster, monkeypatch):
    sent_sizes, original_submit = [], distributed.Client.submit

    def submit_and_count_bytes(client, *arguments, **options):
        sent_sizes.extend(len(argument) for argument in arguments if isinstance(argument, bytes))
        return original_submit(client, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", submit_and_count_bytes)
    squares, first_worker = np.arange(200_000) ** 2, cluster.start_worker()
    with Workers(scheduler=cluster.address) as workers:
        assert list(workers.map(operator.getitem, squares, [3, 4])) == [9, 16]
        results = workers.map(operator.getitem, squares, range(40))
        assert next(results) == 0
        first_worker.kill()
        cluster.start_worker()
        assert list(results) == [index * index for index in range(1, 40)]
        assert squares.nbytes < sum(sent_sizes) < 1.1 * squares.nbytes

        squares[3] = -1
        assert list(workers.map(operator.getitem, squares, [3])) == [-1]


def test_map_distributes_jobs_over_all_workers(cluster):
    processes = cluster.start_worker(), cluster.start_worker()
    cluster.wait_for_workers(2)
    with Workers(scheduler=cluster.address) as workers:
        process_ids = set(workers.map(operator.call, operator.call, [os.getpid] * 20))
    assert process_ids == {process.pid for process in processes}


def test_map_reports_missing_file_and_lost_scheduler(cluster, tmp_path):
    cluster.start_worker()
    with Workers(scheduler=cluster.address) as workers:
        with pytest.raises(AudioError, match=r"on a worker of the cluster .*missing\.wav"):
            list(workers.map(operator.call, whovox.audio.read_audio, [tmp_path / "missing.wav"]))
        results = workers.map(operator.call, time.sleep, [0] + [0.5] * 20)
        next(results)
        cluster.scheduler.kill()
        with pytest.raises(TrainingError, match="run again to resume"):
            list(results)


def test_version_check_rejects_worker_that_joins_before_or_after_client(cluster, tmp_path):
    package = shutil.copytree(Path(whovox_trainer.__file__).parent, tmp_path / "whovox_trainer")
    (package / "vq/kmeans.py").write_text("# Another version.\n")
    matching_worker = cluster.start_worker()
    with Workers(scheduler=cluster.address) as workers:
        cluster.start_worker(import_directory=tmp_path)
        cluster.wait_for_workers(2)
        with pytest.raises(TrainingError, match=r"whovox is .* install the same"):
            list(workers.map(operator.mul, 2, range(8)))
    matching_worker.kill()
    with pytest.raises(TrainingError, match=r"whovox is .* install the same"):
        Workers(scheduler=cluster.address)


def test_connect_reports_missing_workers_and_missing_package(cluster, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("whovox_trainer.dask_backend.WORKER_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(TrainingError, match=f"no workers .*dask worker {cluster.address}"):
            Workers(scheduler=cluster.address)
    (tmp_path / "whovox_trainer.py").touch()  # Shadows the package.
    cluster.start_worker(import_directory=tmp_path)
    with pytest.raises(TrainingError, match="cannot import whovox"):
        Workers(scheduler=cluster.address)


@pytest.mark.parametrize("scheme", ["tcp", "unsupported"])
def test_connect_reports_unreachable_scheduler(scheme, monkeypatch):
    monkeypatch.setattr("whovox_trainer.dask_backend.CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as idle_socket:
        idle_socket.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{idle_socket.getsockname()[1]}"
        with pytest.raises(TrainingError, match=f"no Dask scheduler responds at '{address}'"):
            Workers(scheduler=address)


def test_sketch_from_cluster_matches_local_sketch(cluster, run_cli, demo_directory, tmp_path):
    cluster.start_worker()
    for name, options in (("local.wvs", ()), ("remote.wvs", ("--scheduler", cluster.address))):
        result = run_cli("sketch", "add", tmp_path / name, demo_directory, "-m", 200, *options)
        assert result.status == 0
    assert (tmp_path / "remote.wvs").read_bytes() == (tmp_path / "local.wvs").read_bytes()
