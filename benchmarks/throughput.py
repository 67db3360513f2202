"""Samples a second, beside the original and gensim, and where the limits and cliffs are."""

from pathlib import Path

import numpy as np

import pathemb
from benchmarks import peers
from benchmarks.graphs import skewed, uniform
from benchmarks.harness import Bench, fastest
from pathemb.plugin import Graph, GraphWithTask, Keys, Task, from_cells
from pathemb.threads import ThreadPool

ORIGINAL = {"objective": "original", "dim": 128, "threads": 2, "validation": False}
LARGE = "1M nodes and 10M edges"
NODES = 50_000
# A sample reads and writes two rows, and its share of a block's 5 negatives. It takes three multiply-adds in each
# dimension for each of 6 targets.
BYTES_PER_SAMPLE = 2 * 512 * (2 + 5 / 16)
OPERATIONS_PER_SAMPLE = 2 * 3 * 128 * 6


def rate(graph: Graph, samples: int | None, repeats: int = 3, **settings: object) -> float:
    """Millions of samples a second, drawing included, in the best of a few runs."""
    records = (pathemb.train(graph, samples=samples, **ORIGINAL | settings).history.training for _ in range(repeats))
    return max(record.samples / record.seconds for record in records) / 1e6


def network_of(folder: Path) -> Graph:
    return pathemb.load(folder / "network.txt", node_types=folder / "node_type.txt")


def throughput(bench: Bench) -> None:
    aan = bench.data / "aan"
    folders = {"aan": aan, LARGE: bench.generated(10**7)}
    rates = {name: rate(network_of(folder), 40 * 10**6) for name, folder in folders.items()}
    joint = rate(pathemb.load(aan), 20 * 10**6, network_share=0.8, task_rate=0.1)

    def against(name: str, ours: float, theirs: float, must: float) -> None:
        bench.check(name, ours / theirs, "x", must, f"{ours:.1f}M against {theirs:.2f}M a second")

    def original_rate(folder: Path, *flags: object, task: bool = False) -> float:
        return 10 / peers.original(bench.original, folder, "-samples", 10, *flags, task=task)["training"]

    if bench.original:
        for name, folder in folders.items():
            against(f"Network samples, {name}, against the original", rates[name], original_rate(folder), 20)
        theirs = original_rate(aan, "-omega", 0.8, "-lr_emb", 0.1, task=True)
        against("Joint training, aan, against the original", joint, theirs, 14)
    seconds, pairs, _ = peers.gensim_walks(network_of(aan), walks=2)
    against("Network samples, aan, against gensim", rates["aan"], pairs / seconds / 1e6, 5)
    limits(bench, rates["aan"], rates[LARGE])


def limits(bench: Bench, small_rate: float, large_rate: float) -> None:
    """A graph that fits the cache is bound by arithmetic, and a large one by memory."""
    block = np.ones((2, 2**27), np.float32)
    with ThreadPool(2) as threads:
        seconds = fastest(lambda: threads.run(lambda n: np.add(block[n], 1, out=block[n]), 2))
    traffic = large_rate * BYTES_PER_SAMPLE / 1e3
    bench.note(
        f"Memory traffic, {LARGE}",
        f"{traffic:.0f} GB/s; a sequential update reaches {2e-9 * block.nbytes / seconds:.0f}",
    )
    square = np.ones((2048, 2048), np.float32)
    arithmetic = 2 * 2048**3 / fastest(lambda: square @ square) / 1e9
    reached = small_rate * OPERATIONS_PER_SAMPLE / 1e3
    bench.note("Arithmetic, aan", f"{reached:.0f} GFLOP/s; a BLAS product reaches {arithmetic:.0f}")


def relations(bench: Bench) -> None:
    """The same edges in few relations and in many."""
    small = {count: uniform(40_000, 2000, 2000, relations=count) for count in (100, 1000)}
    few, many = (fastest(lambda graph=graph: pathemb.train(graph), 2) for graph in small.values())
    detail = f"{many:.1f} s against {few:.1f} s"
    bench.check("Training on 40,000 edges in 1,000 relations, against 100", many / few, "x", 2, detail, at_most=True)
    usual, many = (rate(uniform(10**6, NODES, NODES, relations=count), 40 * 10**6, 2) for count in (1, 1000))
    detail = f"{many:.1f}M against {usual:.1f}M a second"
    bench.check("Samples a second with 1M edges in 1,000 relations, against one", many / usual, "x", 0.5, detail)


def cliffs(bench: Bench) -> None:
    graph = skewed(10**6)
    cases = {f"{dim} dimensions": (graph, {"dim": dim}) for dim in (50, 64, 100, 128, 300)}
    cases |= {
        "no skew": (uniform(10**6, NODES, NODES), {}),
        "a hub with half the edges": (uniform(10**6, NODES, NODES, hub_share=0.5), {}),
        "a type with five nodes": (uniform(10**6, NODES, 5), {}),
        "hinge loss": (graph, {"network_loss": "hinge"}),
        "scaling vectors": (graph, {"scale_rate": 0.01}),
        "a path of 4 hops": (graph, {"paths": "Author-Paper-Word-Paper-Author"}),
    }
    for name, (case, settings) in cases.items():
        bench.note(f"Samples a second, {name}", f"{rate(case, 10**7, 2, **settings):.1f}M")
    for loss in ("hinge", "bpr", "logistic"):
        found = rate(graph, 2 * 10**6, 2, predict="Paper-Author", paths=[], task_loss=loss)
        bench.note(f"Samples a second, the task alone, {loss}", f"{found:.1f}M")
    for each in (20, 2000):
        found = each * rate(_with_features(each), None, 2, objective="default", passes=5)
        bench.note(f"Features a second, softmax, {each} an item", f"{found:.1f}M")


def _with_features(each: int) -> Graph:
    """A task of 2M features, so many to an item."""
    random = np.random.default_rng(0)
    items = np.arange(2 * 10**6 // each)
    shape = len(items), NODES
    features = from_cells(np.repeat(items, each), random.integers(NODES, size=len(items) * each), None, shape)
    labels = from_cells(items, random.integers(NODES, size=len(items)), None, shape)
    graph = uniform(10**6, NODES, NODES)
    return GraphWithTask(graph.nodes, graph.relations, task=Task(Keys(items), {"A": features}, "B", labels))
