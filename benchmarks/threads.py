"""What a second thread adds, what the repeatable schedule costs, and whether many threads cost quality."""

from functools import partial

import numpy as np

import pathemb
from benchmarks import scoring
from benchmarks.harness import Bench, timed
from benchmarks.throughput import ORIGINAL, network_of, rate
from pathemb import Graph
from pathemb.settings import Settings
from pathemb.threads import ThreadPool
from pathemb.training.defaults import resolve
from pathemb.training.objectives.choice import objectives_for
from pathemb.training.trainer import Trainer

SAMPLES = 60 * 10**6
REPEATS = 5
THREAD_COUNTS = 1, 4, 16, 64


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
        one, two, lock_free, apart = each.max(axis=0)
        ratios = each[:, 1] / each[:, 0]
        detail = f"{two:.1f}M against {one:.1f}M a second; single runs {ratios.min():.2f} to {ratios.max():.2f}"
        bench.check(f"Two threads against one, {name}", two / one, "x", 1.8, detail)
        bench.note(f"Two separate trainings against one, {name}", f"{apart / one:.2f}x ({apart:.1f}M)")
        bench.check(f"The schedule against lock-free threads, {name}", two / lock_free, "x", 0.85, f"{lock_free:.1f}M")


def thread_quality(bench: Bench) -> None:
    """The result depends on the number of threads and not on the cores, so any machine can measure this."""
    aan = bench.data / "aan"
    aminer = bench.data / "aminer_labels"

    def map_at_10(**settings: object) -> float:
        return scoring.ranking(pathemb.train(pathemb.load(aan), validation=False, **settings), aan)[1]

    def macro_f1(**settings: object) -> float:
        model = pathemb.train(pathemb.load(aminer), **settings)
        return scoring.macro_f1(model.graph, model.table, aminer)

    measures = {
        "Macro-F1 on aminer_labels, no task": macro_f1,
        "MAP@10 on aan, the original's joint objective": partial(map_at_10, objective="original"),
        "MAP@10 on aan, the default task's vectors": map_at_10,
    }
    for name, measure in measures.items():
        scores = [measure(threads=count) for count in THREAD_COUNTS]
        detail = ", ".join(f"{score:.3f} on {count}" for score, count in zip(scores, THREAD_COUNTS, strict=True))
        bench.check(f"{name}: the worst against one thread", min(scores) / scores[0], "x", 0.97, detail)
