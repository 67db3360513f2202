"""The thread pool."""

import gc
import threading
import weakref

import numpy as np
import pytest

from pathemb.threads import ThreadPool


def test_jobs_run_side_by_side():
    everyone = threading.Barrier(4)
    places = []
    with ThreadPool(4) as threads:
        threads.run(lambda _: places.append(everyone.wait(timeout=60)), 4)
    assert sorted(places) == [0, 1, 2, 3]


def test_a_job_may_use_the_pool_itself():
    done = []
    with ThreadPool(3) as threads:
        threads.run(lambda outer: threads.run(lambda inner: done.append(5 * outer + inner), 5), 6)
    assert sorted(done) == list(range(30))


def test_an_error_on_another_thread_reaches_the_caller():
    both = threading.Barrier(2)
    caller = threading.current_thread()

    def job(_):
        both.wait(timeout=60)
        if threading.current_thread() is not caller:
            raise KeyError("elsewhere")

    with ThreadPool(2) as threads, pytest.raises(KeyError, match="elsewhere"):
        threads.run(job, 2)


def test_an_idle_pool_keeps_no_array_of_a_finished_job():
    with ThreadPool(4) as threads:
        array = np.zeros(8)
        threads.run(array.__getitem__, 8)
        alive = weakref.ref(array)
        del array
        assert alive() is None


def test_a_pool_that_was_never_closed_takes_its_threads_with_it():
    before = set(threading.enumerate())
    ThreadPool(3).run(lambda _: None, 3)
    gc.collect()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    assert set(threading.enumerate()) <= before
