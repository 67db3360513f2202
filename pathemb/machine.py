"""What this process may use: processors and memory, within a container's limits."""

import ctypes
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import TracebackType

import psutil

CGROUP = Path("/sys/fs/cgroup")


def _limit(*files: str) -> list[int]:
    """The numbers in a control group's files, or none where there is no limit."""
    try:
        numbers = [int(word) for file in files for word in (CGROUP / file).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if min(numbers) > 0 else []


def processors() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(count, max(1, math.floor(quota[0] / quota[1]))) if quota else count


def free_memory() -> int:
    used = psutil.Process().memory_info().rss
    limits = _limit("memory.max") + _limit("memory/memory.limit_in_bytes")
    return int(min([psutil.virtual_memory().available, *(limit - used for limit in limits)]))


def release_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB for reuse. Before the vectors are allocated, it is asked to let go."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class ThreadPool:
    """Threads for kernels, which release the GIL. The calling thread is one of them."""

    def __init__(self, threads: int | None = None) -> None:
        self.size = threads or processors()
        self._pool = ThreadPoolExecutor(max(self.size - 1, 1), thread_name_prefix="pathemb")

    def run(self, job: Callable[[int], object], count: int) -> None:
        """Calls `job` with each number below `count`, on whichever thread is free, and waits for all."""
        waiting = iter(range(count))

        def work() -> None:
            for number in waiting:
                job(number)

        others = [self._pool.submit(work) for _ in range(min(self.size, count) - 1)]
        try:
            work()
        finally:
            deque(waiting, maxlen=0)  # After Ctrl-C, the others finish their job and take no new one.
            wait(others)
        for other in others:
            other.result()

    def do(self, jobs: Sequence[Callable[[], object]]) -> None:
        self.run(lambda number: jobs[number](), len(jobs))

    def split(self, job: Callable[[int, int], object], length: int, piece: int = 8192) -> None:
        """Calls `job` with the start and end of each piece of a range."""
        self.run(lambda number: job(number * piece, min((number + 1) * piece, length)), -(-length // piece))

    def __enter__(self) -> "ThreadPool":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._pool.shutdown()
