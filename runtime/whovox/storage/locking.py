"""Mutual exclusion between the writers of a file or an object. Readers need no lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from whovox.errors import ModelError
from whovox.storage.atomic_file import check_writable, make_write_error

LOCK_TIMEOUT_SECONDS = 60

_release_condition = threading.Condition()
_owner_threads: dict[Path, list[int]] = {}  # The list's identity distinguishes acquisitions.


class InstanceLock:
    """A re-entrant lock for an object that may be pickled or deep-copied; a copy is unlocked."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Exclude every other writer of `path`, in any process. It is not re-entrant."""
    from filelock import FileLock, Timeout

    check_writable(path, create_directories=True)
    target_path = path.resolve()
    lock_path = target_path.with_name(f".{target_path.name}.lock")
    lock = FileLock(lock_path, timeout=LOCK_TIMEOUT_SECONDS, mode=0o600, thread_local=False)
    with _reserve_path(target_path, LOCK_TIMEOUT_SECONDS):
        try:
            target_path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise ModelError(
                f"another program has held the lock of {path} for {LOCK_TIMEOUT_SECONDS:g} s; "
                "try again"
            ) from error
        except OSError as error:
            remedy = f"if {lock_path} is another user's, remove it while nothing is writing"
            raise make_write_error(path, error.strerror, remedy) from error
        try:
            yield
        finally:
            with suppress(OSError):
                # Root's lock file would exclude the file's owner. A waiting writer creates another.
                if lock_path.stat().st_uid != target_path.stat().st_uid:
                    lock_path.unlink()
            lock.release()


@contextmanager
def _reserve_path(path: Path, timeout_seconds: float) -> Iterator[None]:
    """Exclude the other threads and coroutines of this process from the resolved `path`.

    `timeout_seconds` applies to each owner in turn, so a queue of any length is served and a cycle
    of waiting threads still ends. A thread that owns `path` already gets a ModelError at once,
    because it could not release `path` while it waited.
    """
    thread_id = threading.get_ident()
    with _release_condition:
        while owner := _owner_threads.get(path):
            if owner == [thread_id]:
                raise ModelError(
                    f"{path} is already being edited in this thread, which cannot wait for itself; "
                    "end the earlier `edit` block first, or run each block in its own thread, as "
                    "with asyncio.to_thread"
                )
            if not _release_condition.wait_for(
                lambda: _owner_threads.get(path) is not owner, timeout_seconds
            ):
                raise ModelError(
                    f"another thread has held the lock of {path} for {timeout_seconds:g} s; "
                    "end its `edit` block, and try again"
                )
        _owner_threads[path] = [thread_id]
    try:
        yield
    finally:
        with _release_condition:
            del _owner_threads[path]
            _release_condition.notify_all()
