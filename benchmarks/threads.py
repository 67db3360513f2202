"""What a second thread adds, and what the repeatable schedule costs."""

import numpy as np

from benchmarks.harness import Bench, timed
from benchmarks.throughput import ORIGINAL, network_of, rate
from pathemb import Graph
from pathemb.settings import Settings
from pathemb.threads import ThreadPool
from pathemb.training.defaults import resolve
from pathemb.training.objectives.choice import objectives_for
from pathemb.training.trainer import Trainer

SAMPLES, REPEATS = 60 * 10**6, 5


def unscheduled(graph: Graph, *, one_table: bool) -> float:
    """Millions of samples a second from two trainers of one thread each, which never wait for each other.

    On one table, that is lock-free training. On two, it is the most that the machine gives to two threads.
    """
    settings = resolve(graph, Settings(**ORIGINAL | {"threads": 1, "samples": SAMPLES}))[1]
    seeded = [settings.changed(seed=seed) for seed in range(2)]
    trainers = [Trainer(objectives_for(graph, None, each).every, each, ThreadPool(1)) for each in seeded]
    if one_table:
        trainers[1].table = trainers[0].table

    def train(number: int) -> None:
        trainers[number].run("", lambda _: None, lambda: any(each.record.samples == SAMPLES for each in trainers))

    with ThreadPool(2) as threads:
        seconds, _ = timed(lambda: threads.run(train, 2))
    return sum(trainer.record.samples for trainer in trainers) / seconds / 1e6


def threads(bench: Bench) -> None:
    """Each way's best of a few runs. The graphs and ways take turns, so that all meet the same changes in the host."""
    graphs = {"aan": network_of(bench.data / "aan"), "1M nodes": network_of(bench.generated(10**7))}

    def ways(graph: Graph) -> list[float]:
        scheduled = [rate(graph, SAMPLES, 1, threads=count) for count in (1, 2)]
        return scheduled + [unscheduled(graph, one_table=shared) for shared in (True, False)]

    runs = np.array([[ways(graph) for graph in graphs.values()] for _ in range(REPEATS)])
    for name, each in zip(graphs, runs.swapaxes(0, 1), strict=True):
        (one, two, lock_free, apart), ratios = each.max(axis=0), each[:, 1] / each[:, 0]
        detail = f"{two:.1f}M against {one:.1f}M a second; single runs {ratios.min():.2f} to {ratios.max():.2f}"
        bench.check(f"Two threads against one, {name}", two / one, "x", 1.8, detail)
        bench.note(f"Two separate trainings against one, {name}", f"{apart / one:.2f}x ({apart:.1f}M)")
        bench.check(f"The schedule against lock-free threads, {name}", two / lock_free, "x", 0.85, f"{lock_free:.1f}M")
