"""Samples a second, beside the original and gensim, and where the limits and cliffs are."""

import numpy as np

import pathemb
from benchmarks import peers
from benchmarks.graphs import skewed
from benchmarks.harness import Bench, fastest
from pathemb.plugin import Graph, GraphWithTask, Keys, Relation, Task, from_cells
from pathemb.threads import ThreadPool

ORIGINAL = {"objective": "original", "dim": 128, "threads": 2, "validation": False}


def rate(graph: Graph, samples: int, repeats: int = 3, **settings: object) -> float:
    """Millions of samples a second, drawing included, in the best of a few runs."""
    records = (pathemb.train(graph, samples=samples, **ORIGINAL | settings).history.training for _ in range(repeats))
    return max(record.samples / record.seconds for record in records) / 1e6


def network_of(folder) -> Graph:
    return pathemb.load(folder / "network.txt", node_types=folder / "node_type.txt")


def throughput(bench: Bench) -> None:
    aan, large = bench.data / "aan", bench.generated(10**7)
    rates = {"aan": rate(network_of(aan), 40 * 10**6), "large": rate(network_of(large), 40 * 10**6)}
    joint = rate(pathemb.load(aan), 20 * 10**6, network_share=0.8, task_rate=0.1)

    def against(name: str, ours: float, theirs: float, must: float) -> None:
        bench.check(name, ours / theirs, "x", must, f"{ours:.1f}M against {theirs:.2f}M a second")

    if bench.original:
        for name, folder, must in (("aan", aan, 10), ("large", large, 8)):
            theirs = 10 / peers.original(bench.original, folder, "-samples", 10)["training"]
            against(
                f"Network samples, {name.replace('large', '1M nodes and 10M edges')}, against the original",
                rates[name],
                theirs,
                must,
            )
        theirs = (
            10
            / peers.original(bench.original, aan, "-samples", 10, "-omega", 0.8, "-lr_emb", 0.1, task=True)["training"]
        )
        against("Joint training, aan, against the original", joint, theirs, 8)
    seconds, pairs, _ = peers.gensim_walks(network_of(aan), walks=2)
    against("Network samples, aan, against gensim", rates["aan"], pairs / seconds / 1e6, 5)
    limits(bench, rates)


def limits(bench: Bench, rates: dict[str, float]) -> None:
    """A sample reads and writes two rows of 512 bytes, and takes three multiply-adds a dimension for 6 targets."""
    block, square = np.ones((2, 2**27), np.float32), np.ones((2048, 2048), np.float32)
    with ThreadPool(2) as threads:
        bandwidth = (
            2 * block.nbytes / fastest(lambda: threads.run(lambda n: np.add(block[n], 1, out=block[n]), 2)) / 1e9
        )
    arithmetic = 2 * 2048**3 / fastest(lambda: square @ square) / 1e9
    bench.note(
        "Memory traffic, 1M nodes",
        f"{rates['large'] * 2.048 * (1 + 5 / 32):.0f} GB/s; a sequential update reaches {bandwidth:.0f}",
    )
    bench.note(
        "Arithmetic, aan", f"{rates['aan'] * 6 * 3 * 2 * 0.128:.0f} GFLOP/s; a BLAS product reaches {arithmetic:.0f}"
    )


def cliffs(bench: Bench) -> None:
    graph, random, nodes = skewed(10**6), np.random.default_rng(0), 50_000

    def uniform(*targets: int, hub: bool = False) -> Graph:
        edges, relations = 10**6 // len(targets), []
        for number, size in enumerate(targets):
            columns = random.integers(size, size=edges) * (random.random(edges) > 0.5 * hub)
            relations.append(
                Relation.from_edges(
                    "A", f"r{number}", "B", random.integers(nodes, size=edges), columns, shape=(nodes, size)
                )
            )
        return Graph({"A": Keys(np.arange(nodes)), "B": Keys(np.arange(targets[0]))}, tuple(relations))

    cases = {f"{dim} dimensions": (graph, {"dim": dim}) for dim in (50, 64, 100, 128, 300)}
    cases |= {"no skew": (uniform(nodes), {}), "a hub with half the edges": (uniform(nodes, hub=True), {})}
    cases |= {"a type with five nodes": (uniform(5), {}), "300 relations": (uniform(*[nodes] * 300), {})}
    cases |= {"hinge loss": (graph, {"network_loss": "hinge"}), "scaling vectors": (graph, {"scale_rate": 0.01})}
    cases |= {"a path of 4 hops": (graph, {"paths": "Author-Paper-Word-Paper-Author"})}
    cases |= {
        f"the task alone, {loss}": (graph, {"predict": "Paper-Author", "paths": [], "task_loss": loss})
        for loss in ("hinge", "bpr", "logistic")
    }
    for name, (case, settings) in cases.items():
        bench.note(
            f"Samples a second, {name}",
            f"{rate(case, 10**7 // (5 if 'predict' in settings else 1), 2, **settings):.1f}M",
        )
    for each in (20, 2000):
        items, base = 2 * 10**6 // each, uniform(nodes)
        features = from_cells(
            np.repeat(np.arange(items), each), random.integers(nodes, size=items * each), None, (items, nodes)
        )
        labels = from_cells(np.arange(items), random.integers(nodes, size=items), None, (items, nodes))
        case = GraphWithTask(
            base.nodes, base.relations, task=Task(Keys(np.arange(items)), {"A": features}, "B", labels)
        )
        bench.note(
            f"Features a second, softmax, {each} an item",
            f"{each * rate(case, 0, 2, objective='default', passes=5):.1f}M",
        )
