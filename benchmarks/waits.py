"""Everything else that a user waits for, from Python and from the command line, at each size."""

from functools import partial

import networkx as nx
import numpy as np

import pathemb
from benchmarks import peers
from benchmarks.graphs import skewed
from benchmarks.harness import PATHEMB, Bench, command, fastest, timed

TASK = {"predict": "Paper-Author", "dim": 128}


def interfaces(bench: Bench) -> None:
    bench.check("`pathemb --help`", fastest(lambda: command(PATHEMB, "--help"), 5), " s", 0.3, at_most=True)
    bench.check("`pathemb demo`, compiled", fastest(lambda: command(PATHEMB, "demo"), 2), " s", 5, at_most=True)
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
    pathemb.convert(skewed(10**6), network := nx.MultiDiGraph())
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
        bench.check(f"Ranking one new paper{name}", 1000 * np.median(seconds[1:]), " ms", 50, detail, at_most=True)


def sizes(bench: Bench) -> None:
    """Each cell is seconds from Python, then from the command line."""
    for edges in (size for size in (10**4, 10**6) if size <= bench.largest):
        graph, saved, model_file = skewed(edges), bench.generated(edges, ".pathemb"), bench.work / "model.pathemb"

        def both(name: str, job, *arguments: object, edges: int = edges):
            seconds, result = timed(job)
            bench.note(
                f"{name}, {edges:,} edges",
                f"{seconds:.2f} s" + (f" / {command(PATHEMB, *arguments)[0]:.2f} s" if arguments else ""),
            )
            return result

        for suffix in ("", ".csv", ".parquet", ".pathemb", *[".graphml"] * (edges < 10**6)):
            path = bench.work / f"written{edges}{suffix}"
            both(
                f"Write {suffix or 'text'}",
                partial(pathemb.convert, graph, path),
                "convert",
                saved,
                path.with_stem(f"again{edges}"),
            )
            both(f"Read {suffix or 'text'}", partial(pathemb.load, path), "inspect", path)
        both(
            "Set up a sampler of 4 hops",
            partial(pathemb.train, graph, paths="Author-Paper-Word-Paper-Author", samples=1, dim=16),
        )
        both("Train without a task", partial(pathemb.train, graph), "train", saved, "-o", model_file)
        arguments = "train", saved, "--predict", "Paper-Author", "--dim", 128, "-o", model_file
        if edges < 10**6:
            both("Search for paths and train", partial(pathemb.train, graph, search=True, **TASK))
        model = both("Validate and train", partial(pathemb.train, graph, **TASK), *arguments)
        both("Save the model", partial(model.save, model_file))
        model = both("Open the model", partial(pathemb.Model.load, model_file))
        author = model.vectors("Author")[0][0]
        both("Similar nodes", partial(model.similar, "Author", author), "similar", model_file, author)
        both(
            "Rank one item",
            partial(model.rank, {"Word": ["w1", "w2"]}),
            "rank",
            model_file,
            "-f",
            "Word=w1",
            "-f",
            "Word=w2",
        )
        both("Rank 500 items", partial(model.predict, model.items().take(np.arange(500))))
        for suffix in (".txt", ".parquet"):
            path = bench.work / f"vectors{suffix}"
            both(f"Export {suffix}", partial(pathemb.write, model, path), "export", model_file, path)


def scale(bench: Bench) -> None:
    """Loading text, training with the defaults, saving and ranking, each size in processes of its own."""
    idle = command(PATHEMB, "train", bench.generated(10**4), "-o", bench.work / "model.pathemb")[1]
    found = {}
    for edges in (size for size in (10**7, 10**8) if size <= bench.largest):
        saved, model_file = bench.work / f"parsed{edges}.pathemb", bench.work / "model.pathemb"
        steps = {
            "read text": command(PATHEMB, "convert", bench.generated(edges), saved),
            "train without a task": command(PATHEMB, "train", saved, "-o", model_file),
            "train with a task": command(
                PATHEMB, "train", saved, "--predict", "Paper-Author", "--dim", 128, "-o", model_file
            ),
            "rank": command(PATHEMB, "rank", model_file, "-f", "Word=w1"),
        }
        for name, (seconds, peak) in steps.items():
            bench.note(f"{edges:,} edges: {name}", f"{seconds:.1f} s, {peak / 1e9:.2f} GB")
            if name.startswith("train"):
                beyond = (peak - idle - edges / 10 * 128 * 4) / edges
                bench.check(
                    f"Peak memory beyond the vectors, {name}, {edges:,} edges",
                    beyond,
                    " bytes an edge",
                    32,
                    at_most=True,
                )
        found[edges] = sum(seconds for seconds, _ in steps.values()), max(peak for _, peak in steps.values())
    if len(found) == 2:
        for name, small, large in zip(("Time", "Memory"), *found.values(), strict=True):
            bench.check(f"{name} from 10M to 100M edges", large / small, "x", 12, at_most=True)
