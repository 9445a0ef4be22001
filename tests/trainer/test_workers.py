"""The local thread pool."""

import itertools
import operator
import threading

import pytest

from whovox_trainer.workers import Workers, use_workers


def test_map_preserves_order_when_later_job_finishes_first():
    def run_job(later_job_finished, item):
        if item == 0:
            assert later_job_finished.wait(30)
        else:
            later_job_finished.set()
        return item

    with Workers(2) as workers:
        assert list(workers.map(run_job, threading.Event(), range(20))) == list(range(20))


def test_map_bounds_pending_jobs():
    items = itertools.count()
    with Workers(2) as workers:
        assert list(itertools.islice(workers.map(operator.mul, 3, items), 3)) == [0, 3, 6]
    assert next(items) < 20


def test_map_propagates_job_exception():
    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        list(workers.map(operator.truediv, 1, [1, 0, 2]))


def test_use_workers_closes_only_pool_that_it_created():
    with use_workers(None) as created_workers:
        with use_workers(created_workers) as borrowed_workers:
            assert borrowed_workers is created_workers
        assert list(created_workers.map(operator.mul, 2, [3])) == [6]
    with pytest.raises(RuntimeError, match="after shutdown"):
        list(created_workers.map(operator.mul, 2, [3]))
