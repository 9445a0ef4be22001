"""Runs the trainer's jobs in parallel, and defines its progress callback."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, Self

type Progress = Callable[[str, int, int], None]  # stage name, completed steps, total steps


def ignore_progress(_stage: str, _completed_count: int, _total_count: int) -> None:
    """Discard a progress report. This is the default `Progress` callback."""


class _Executor(Protocol):
    thread_count: int

    def close(self) -> None:
        """Cancel the pending jobs."""

    def bind_job[S, I, R](
        self, job: Callable[[S, I], R], shared: S
    ) -> Callable[[I], Callable[[], R]]:
        """Return a function that submits `job(shared, item)`, and returns a blocking getter."""


class _ThreadExecutor:
    """An `_Executor` on a local thread pool."""

    def __init__(self, thread_count: int | None) -> None:
        self.thread_count = thread_count or os.process_cpu_count() or 1
        self._pool = ThreadPoolExecutor(self.thread_count)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def bind_job[S, I, R](
        self, job: Callable[[S, I], R], shared: S
    ) -> Callable[[I], Callable[[], R]]:
        return lambda item: self._pool.submit(job, shared, item).result


class Workers:
    """Runs pure jobs on local `threads` (default: one per core), or through a Dask `scheduler`.

    Results depend on neither. With a scheduler, a job must be a top-level function of a whovox
    module, and its arguments must be picklable.
    """

    def __init__(self, threads: int | None = None, *, scheduler: str | None = None) -> None:
        self._executor: _Executor
        if scheduler is None:
            self._executor = _ThreadExecutor(threads)
        else:
            from whovox_trainer.dask_backend import DaskExecutor

            self._executor = DaskExecutor(scheduler)

    @property
    def count(self) -> int:
        """The number of jobs that run concurrently."""
        return self._executor.thread_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception_info: object) -> None:
        self._executor.close()

    def map[S, I, R](self, job: Callable[[S, I], R], shared: S, items: Iterable[I]) -> Iterator[R]:
        """Yield `job(shared, item)` for `items` in order, with about 4 * `count` jobs pending."""
        submit_item = self._executor.bind_job(job, shared)
        result_getters: deque[Callable[[], R]] = deque()
        for item in items:
            result_getters.append(submit_item(item))
            if len(result_getters) > 4 * self.count:
                yield result_getters.popleft()()
        while result_getters:
            yield result_getters.popleft()()


def use_workers(workers: Workers | None) -> AbstractContextManager[Workers]:
    """Return a context with `workers`, which it leaves open, or else with a new local pool."""
    return nullcontext(workers) if workers else Workers()
