"""The pool of threads that runs kernels, which release the GIL."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar, cast

from pathemb.machine import processors

Job: TypeAlias = Callable[[], object]
Item = TypeVar("Item")
Result = TypeVar("Result")


class cached(Generic[Result]):
    """A `functools.cached_property`. Before Python 3.12, that lets only one thread at a time fill it, on any object."""

    def __init__(self, find: Callable[[Any], Result]) -> None:
        self._find = find
        self.__doc__ = find.__doc__

    def __get__(self, instance: Any, _: object = None) -> Result:
        if instance is None:
            return cast(Result, self)
        return cast(Result, vars(instance).setdefault(self._find.__name__, self._find(instance)))


class _Batch:
    """Numbered jobs, which the caller and up to so many `helpers` take in order."""

    def __init__(self, job: Callable[[int], object], count: int, helpers: int) -> None:
        self._job = job
        self._waiting = iter(range(count))
        self._helpers = helpers
        self._places = iter(range(helpers))
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(self) -> None:
        try:
            for number in self._waiting:
                self._job(number)
        finally:
            deque(self._waiting, maxlen=0)  # After an error or Ctrl-C, the others finish their job and take no more.

    def help(self) -> None:
        if next(self._places, None) is None:
            return
        try:
            self.work()
        except BaseException as error:
            self._outcomes.put(error)
        else:
            self._outcomes.put(None)

    def close(self) -> list[BaseException]:
        """Waits for the helpers that have begun, turns the others away, and returns what was raised."""
        begun = self._helpers - len(list(self._places))
        outcomes = [self._outcomes.get() for _ in range(begun)]
        del self._job  # A helper may hold the batch for a while yet, but should not hold the job's arrays.
        return [outcome for outcome in outcomes if outcome is not None]


class ThreadPool:
    """Runs jobs on `threads` threads, of which the calling thread is one. The default is every usable processor.

    Training hands out thousands of batches a second, for which the futures of a ThreadPoolExecutor cost too much.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.size = threads or processors()
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._dismiss = weakref.finalize(self, _dismiss, self._batches, self._helpers)

    def run(self, job: Callable[[int], object], count: int) -> None:
        """Calls `job` with each number below `count`, on whichever thread is free, and waits for all."""
        helpers = max(min(self.size, count) - 1, 0) if self._dismiss.alive else 0
        while len(self._helpers) < helpers:
            self._helpers.append(threading.Thread(target=_serve, args=(self._batches,), name="pathemb", daemon=True))
            self._helpers[-1].start()
        batch = _Batch(job, count, helpers)
        try:
            for _ in range(helpers):
                self._batches.put(batch)
            batch.work()
        finally:
            errors = batch.close()
        if errors:
            raise errors[0]

    def do(self, jobs: Sequence[Job]) -> None:
        """Calls each job, starting them in order, and waits for all."""
        self.run(lambda number: jobs[number](), len(jobs))

    def map(self, job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """What `job` returns for each of the `items`, in their order."""
        waiting = list(items)
        results: dict[int, Result] = {}

        def find(number: int) -> None:
            results[number] = job(waiting[number])

        self.run(find, len(waiting))
        return [results[number] for number in range(len(waiting))]

    def both(self, first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
        """What each of two jobs returns."""
        jobs: list[Job] = [first, second]
        return cast(tuple[Item, Result], tuple(self.map(lambda job: job(), jobs)))

    def split(self, job: Callable[[int, int], object], length: int, piece: int = 8192) -> None:
        """Calls `job` with the start and end of each piece of ``range(length)``."""
        starts = range(0, length, piece)
        self.run(lambda number: job(starts[number], min(starts[number] + piece, length)), len(starts))

    def __enter__(self) -> "ThreadPool":
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss()
        for helper in self._helpers:
            helper.join()


def _serve(batches: "SimpleQueue[_Batch | None]") -> None:
    for batch in iter(batches.get, None):
        batch.help()


def _dismiss(batches: "SimpleQueue[_Batch | None]", helpers: list[threading.Thread]) -> None:
    for _ in helpers:
        batches.put(None)
