"""The most that a whole `train` could gain from many cores, measured on any machine.

The jobs of each parallel region run one after another, each timed by the CPU clock, and are then dealt in their order
to so many idle cores. All that happens between the regions counts in full. Real cores also share memory and the GIL,
and take time to wake, so they gain less: this is a ceiling.
"""

import heapq
import time
from collections.abc import Callable
from unittest.mock import patch

from threadpoolctl import threadpool_limits

import pathemb
from benchmarks.harness import Bench, fastest
from pathemb.threads import ThreadPool

CORES = 16


class IdleCores:
    """Stands in for every thread pool, and counts the seconds that its threads would have saved."""

    def __init__(self) -> None:
        self.saved = 0.0
        self._is_busy = False

    def run(self, pool: ThreadPool, job: Callable[[int], object], count: int) -> None:
        if self._is_busy:  # A region within a job finds no idle cores.
            for number in range(count):
                job(number)
            return
        began = time.thread_time()
        self._is_busy = True
        free_at = [0.0] * pool.size
        for number in range(count):
            job_began = time.thread_time()
            job(number)
            heapq.heapreplace(free_at, free_at[0] + time.thread_time() - job_began)
        self._is_busy = False
        self.saved += time.thread_time() - began - max(free_at)


def seconds_on(cores: int, graph: pathemb.Graph, settings: dict) -> float:
    """What training would take on so many idle cores. The threads of libraries count as serial."""
    idle = IdleCores()
    with patch.object(ThreadPool, "run", lambda *arguments: idle.run(*arguments)), threadpool_limits(1):
        began = time.process_time()
        pathemb.train(graph.uncached(), threads=cores, **settings)
        return time.process_time() - began - idle.saved


def kinds_of_training(**task: object) -> dict[str, dict]:
    return {"the default task": task, "the original's joint objective": task | {"objective": "original"}}


def small_cases(bench: Bench) -> dict[str, tuple[pathemb.Graph, dict]]:
    aan = pathemb.load(bench.data / "aan")
    cases = {f"aan, {kind}": (aan, settings) for kind, settings in kinds_of_training().items()}
    return cases | {"aminer_labels, no task": (pathemb.load(bench.data / "aminer_labels"), {})}


def check_ceiling(bench: Bench, name: str, graph: pathemb.Graph, settings: dict, must: float) -> None:
    one = seconds_on(1, graph, settings)
    many = seconds_on(CORES, graph, settings)
    bench.check(f"Ceiling at {CORES} cores, {name}", one / many, "x", must, f"{one:.1f} s on one, {many:.2f} s")


def load_kernels() -> None:
    graph = pathemb.load("demo://", text="Paper.title")
    for settings in ({}, *kinds_of_training(predict="Paper-Author").values()):
        pathemb.train(graph, dim=16, threads=2, **settings)


def ceiling(bench: Bench) -> None:
    """On the real graphs, with the ceiling at two cores beside the real gain."""
    load_kernels()
    for name, (graph, settings) in small_cases(bench).items():
        check_ceiling(bench, name, graph, settings, 6)
        expected = seconds_on(2, graph, settings)
        real = fastest(lambda graph=graph, settings=settings: pathemb.train(graph.uncached(), threads=2, **settings), 1)
        bench.note(f"Two cores, {name}", f"{real:.2f} s; by the ceiling {expected:.2f} s")


def large_ceiling(bench: Bench) -> None:
    """On a generated graph of up to 10M edges."""
    load_kernels()
    edges = min(bench.largest, 10**7)
    graph = pathemb.load(bench.generated(edges, ".pathemb"))
    for kind, settings in (kinds_of_training(predict="Paper-Author", dim=128) | {"no task": {}}).items():
        check_ceiling(bench, f"{edges:,} edges, {kind}", graph, settings, 10)
