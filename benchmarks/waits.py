"""The waits that have bounds of their own: starting, reading, and ranking one item."""

import networkx as nx
import numpy as np

import pathemb
from benchmarks import peers
from benchmarks.graphs import skewed
from benchmarks.harness import PATHEMB, Bench, command, fastest, timed


def interfaces(bench: Bench) -> None:
    bench.check("`pathemb --help`", fastest(lambda: command(PATHEMB, "--help"), 5), " s", 0.3, at_most=True)
    bench.check("`pathemb demo`, compiled", fastest(lambda: command(PATHEMB, "demo"), 2), " s", 5, at_most=True)
    small = bench.work / "small.pathemb"
    command(PATHEMB, "train", "demo://", "--predict", "Paper-Author", "--text", "Paper.title", "-o", small)
    for arguments in (("rank", small, "-f", "Word=mesh"), ("similar", small, "mesh")):
        seconds = min(command(PATHEMB, *arguments)[0] for _ in range(5))
        bench.check(f"`pathemb {arguments[0]}` on a small model", seconds, " s", 0.5, at_most=True)
    folder = bench.generated(10**7)
    ours = fastest(lambda: pathemb.load(folder))
    if bench.original:
        theirs = peers.original(bench.original, folder, "-samples", 0, "-size", 16)["reading"]
        bench.check(
            "Reading 10M edges of text, against the original",
            theirs / ours,
            "x",
            3,
            f"{ours:.2f} s against {theirs:.1f} s",
        )
    network = nx.MultiDiGraph()
    pathemb.convert(skewed(10**6), network)
    bench.check("Loading 1M edges from NetworkX", fastest(lambda: pathemb.load(network)), " s", 2, at_most=True)
    bench.check(
        "Loading 1M edges from CSV",
        fastest(lambda: pathemb.load(bench.generated(10**6, ".csv"))),
        " s",
        2,
        at_most=True,
    )

    model = pathemb.train(skewed(23 * 10**6), predict="Paper-Author", passes=1)
    items = model.items()
    features = [
        {kind: list(model.graph.nodes[kind].take(matrix[[row]].indices)) for kind, matrix in items.features.items()}
        for row in range(21)
    ]
    for name, only in (("", False), (", vectors alone", True)):
        seconds = [timed(lambda each=each, only=only: model.rank(each, vectors_only=only))[0] for each in features]
        detail = (
            f"{len(model.graph.nodes['Author']):,} authors, {model.dim} dimensions; the first call {seconds[0]:.1f} s"
        )
        bench.check(f"Ranking one new paper{name}", 1000 * np.median(seconds[1:]), " ms", 12, detail, at_most=True)
