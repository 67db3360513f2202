"""The pool of threads that runs kernels, which release the GIL."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeAlias

from pathemb.machine import processors

Job: TypeAlias = Callable[[], object]


class ThreadPool:
    """Runs jobs on `threads` threads, of which the calling thread is one. The default is every usable processor."""

    def __init__(self, threads: int | None = None) -> None:
        self.size = threads or processors()
        self._executor = ThreadPoolExecutor(max(self.size - 1, 1), thread_name_prefix="pathemb")

    def run(self, job: Callable[[int], object], count: int) -> None:
        """Calls `job` with each number below `count`, on whichever thread is free, and waits for all."""
        waiting = iter(range(count))

        def work() -> None:
            for number in waiting:
                job(number)

        others = [self._executor.submit(work) for _ in range(min(self.size, count) - 1)]
        try:
            work()
        finally:
            deque(waiting, maxlen=0)  # After Ctrl-C, the others finish their job and take no new one.
            wait(others)
        for other in others:
            other.result()

    def do(self, jobs: Sequence[Job]) -> None:
        """Calls each job, starting them in order, and waits for all."""
        self.run(lambda number: jobs[number](), len(jobs))

    def split(self, job: Callable[[int, int], object], length: int, piece: int = 8192) -> None:
        """Calls `job` with the start and end of each piece of ``range(length)``."""
        starts = range(0, length, piece)
        self.run(lambda number: job(starts[number], min(starts[number] + piece, length)), len(starts))

    def __enter__(self) -> "ThreadPool":
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
