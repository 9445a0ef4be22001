"""Runs jobs on the workers of a Dask scheduler. It needs the `cluster` extra.

The scheduler receives only bytes and functions of the standard library, so it needs no whovox.
"""

import hashlib
import io
import operator
import pickle
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from typing import Any

import distributed
from distributed.client import ClosedClientError
from distributed.exceptions import WorkerStartTimeoutError

import whovox
from whovox.errors import WhovoxError
from whovox_trainer.errors import TrainingError

CONNECT_TIMEOUT_SECONDS = 3
WORKER_TIMEOUT_SECONDS = 30  # for the first worker, or for a replacement of the last one

# Their versions affect the results that are cached.
_NUMERIC_LIBRARIES = ("av", "numba", "numpy", "scipy", "soundfile", "soxr")
_INSTALL_ADVICE = "install the same whovox[cluster] on every worker, and restart them"


class DaskExecutor:
    """A connection to the scheduler at `address`, whose workers have this client's versions."""

    def __init__(self, address: str) -> None:
        self.address = address
        try:
            self._client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise TrainingError(
                f"no Dask scheduler responds at {address!r}; start one with `dask scheduler`, "
                "and give the address that it prints, such as tcp://HOST:8786"
            ) from error
        self._job_future: Any = None
        try:
            with self._translate_errors():
                self.thread_count = len(slots := self._wait_for_slots())
                for future in [*map(self._submit_version_check, set(slots))]:
                    self._wait_for_result(future)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Cancel the pending jobs, and leave the cluster running."""
        self._client.close()

    def bind_job[S, I, R](
        self, job: Callable[[S, I], R], shared: S
    ) -> Callable[[I], Callable[[], R]]:
        """Return a function that submits `job(shared, item)`, and returns a blocking getter."""
        with self._translate_errors():
            slots = self._wait_for_slots()
            self.thread_count, round_robin = len(slots), cycle(slots)
            job_future = self._upload_job(_serialise_value((job, shared)))

        def submit_item(item: I) -> Callable[[], R]:
            # By default, the scheduler would queue short jobs on the worker that has the data.
            affinity = {"workers": next(round_robin), "allow_other_workers": True}
            with self._translate_errors():
                future = self._client.submit(
                    operator.call, job_future, _serialise_value(item), pure=False, **affinity
                )
            return partial(self._wait_for_result, future)

        return submit_item

    def _submit_version_check(self, worker_address: str) -> Any:
        """Return a future that fails unless the worker has this client's versions.

        It is a task, because `Client.run` blocks and then fails if a worker has just terminated.
        """
        submit = partial(
            self._client.submit, pure=False, workers=worker_address, allow_other_workers=True
        )
        check_future = submit(pickle.loads, pickle.dumps(_check_versions))
        return submit(operator.call, check_future, _collect_versions())

    def _upload_job(self, payload: bytes) -> Any:
        """Return a future of the job and shared data in `payload`. A repeat is not sent again.

        It is sent as a task, which the scheduler can rerun. Scattered data is lost with its worker.
        """
        versions = _collect_versions()
        task_key = f"whovox-{hashlib.sha256(payload + repr(versions).encode()).hexdigest()}"
        if self._job_future is None or self._job_future.key != task_key:
            pickled_job = pickle.dumps(partial(_run_job, versions, payload))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._job_future = self._client.submit(pickle.loads, pickled_job, key=task_key)
        return self._job_future

    def _wait_for_result(self, future: Any) -> Any:
        with self._translate_errors():
            while True:
                with suppress(TimeoutError):
                    future.exception(timeout=1)  # Blocks without fetching the result.
                if future.done():
                    return future.result()
                self._wait_for_slots()

    def _wait_for_slots(self) -> list[str]:
        """Wait for a worker, and return the workers' addresses, interleaved, once per thread."""
        self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        thread_counts = self._client.nthreads()
        return [
            address
            for thread_index in range(max(thread_counts.values(), default=0))
            for address, thread_count in thread_counts.items()
            if thread_index < thread_count
        ] or self._wait_for_slots()

    @contextmanager
    def _translate_errors(self) -> Generator[None]:
        """Convert Dask's exceptions to errors that name the cluster and the remedy."""
        cluster = f"the cluster at {self.address}"
        try:
            yield
        except WorkerStartTimeoutError as error:
            raise TrainingError(
                f"{cluster} has had no workers for {WORKER_TIMEOUT_SECONDS} s; "
                f"start some with `dask worker {self.address}`, and run again to resume"
            ) from error
        except ImportError as error:
            raise TrainingError(
                f"a worker of {cluster} cannot import whovox: {error}; {_INSTALL_ADVICE}"
            ) from error
        except distributed.KilledWorker as error:
            raise TrainingError(
                f"several workers of {cluster} terminated during one job; give them more memory, "
                "and run again to resume"
            ) from error
        except (CancelledError, ClosedClientError, OSError) as error:
            raise TrainingError(f"{cluster} failed ({error}); run again to resume") from error
        except WhovoxError as error:
            raise type(error)(f"on a worker of {cluster}: {error}") from error


class _AbsolutePathPickler(pickle.Pickler):
    """Makes paths absolute, because a worker has a different working directory."""

    def reducer_override(self, value: object) -> Any:
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else NotImplemented


def _serialise_value(value: object) -> bytes:
    buffer = io.BytesIO()
    _AbsolutePathPickler(buffer).dump(value)
    return buffer.getvalue()


@cache
def _collect_versions() -> dict[str, str]:
    """Return the versions that a job's result depends on, by package name.

    Two checkouts can have the same version number, so whovox's includes a digest of its source.
    """
    digest = hashlib.sha256()
    for module_file in (whovox.__file__, __file__):
        for path in sorted(Path(module_file).parent.rglob("*.py")):
            digest.update(path.read_text(encoding="utf-8").encode())
    whovox_version = f"{version('whovox')} with source {digest.hexdigest()[:8]}"
    return {"whovox": whovox_version} | {name: version(name) for name in _NUMERIC_LIBRARIES}


def _check_versions(expected_versions: dict[str, str]) -> None:
    for name, actual_version in _collect_versions().items():
        if actual_version != (expected_version := expected_versions.get(name)):
            raise TrainingError(
                f"{name} is {actual_version}, expected {expected_version}; {_INSTALL_ADVICE}"
            )


_load_payload = lru_cache(maxsize=2)(pickle.loads)


def _run_job(expected_versions: dict[str, str], payload: bytes, pickled_item: bytes) -> Any:
    _check_versions(expected_versions)  # The worker may have joined after the first check.
    job, shared = _load_payload(payload)
    return job(shared, pickle.loads(pickled_item))
