"""How good the vectors are, what each part adds, and how soon they are as good as the peers'."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse

import pathemb
from benchmarks import gds, peers, scoring
from benchmarks.harness import PATHEMB, Bench, command, timed
from benchmarks.labels import LEAST_MACRO_F1_OF_VECTORS
from pathemb.arrays import column_counts, scale_columns, unit_length, unit_rows
from pathemb.graph.layout import Layout
from pathemb.io.items import read_items
from pathemb.plugin import task_of

SEEDS = (0, 1, 2)
FLOORS = {"vis": (0.60, 0.18, 0.57, 0.16), "aan": (0.56, 0.205, 0.535, 0.19)}
LABELLED = {"acm_labels": LEAST_MACRO_F1_OF_VECTORS["acm_labels"], "aminer_labels": 0.70, "blogcatalog": 0.28}
GROWING_PASSES = [{"passes": passes, "validation": False} for passes in (1, 2, 3, 4, 6, 8, 12, 20)]
WITHOUT = {
    "recency": {"recency": 0},
    "the item as its own feature": {"own_weight": 0},
    "dropout": {"dropout": 0},
    "the default objective": {"objective": "original"},
}


def ranking(bench: Bench) -> None:
    for name, floors in FLOORS.items():
        folder = bench.data / name
        graph = pathemb.load(folder)
        models = [pathemb.train(graph, seed=seed) for seed in SEEDS]
        found = np.mean(
            [[scoring.ranking(model, folder, vectors_only=only) for only in (False, True)] for model in models], axis=0
        )
        for (how, measure), value, floor in zip(
            product(("", ", vectors alone"), ("MAP@3", "MAP@10")), found.ravel(), floors, strict=True
        ):
            bench.check(f"{measure} on {name}{how}", value, "", floor)
        for part, settings in WITHOUT.items():
            found = np.mean(
                [scoring.ranking(pathemb.train(graph, seed=seed, **settings), folder) for seed in SEEDS], axis=0
            )
            bench.note(f"{name} without {part}", "{:.3f} / {:.3f}".format(*found))
    for options, must in (((), 30), (("--search",), 180)):
        seconds, _ = command(PATHEMB, "train", bench.data / "aan", "-o", bench.work / "aan.pathemb", *options)
        bench.check(f"`{' '.join(['pathemb train', *options])}` on aan", seconds, " s", must, at_most=True)


def model_f1(folder: Path, model: pathemb.Model) -> float:
    return scoring.macro_f1(model.graph, model.table[: model.graph.node_count], folder)


def model_map_at_3(folder: Path, model: pathemb.Model) -> float:
    return scoring.ranking(model, folder)[0]


def classification(bench: Bench) -> None:
    for name, floor in LABELLED.items():
        folder = bench.data / name
        graph = pathemb.load(folder)
        runs = [timed(lambda seed=seed, graph=graph: pathemb.train(graph, dim=128, seed=seed)) for seed in SEEDS]
        seconds = np.mean([seconds for seconds, _ in runs])
        score = np.mean([model_f1(folder, model) for _, model in runs])
        bench.check(f"Macro-F1 on {name}", score, "", floor, f"{seconds:.1f} s")
        theirs, _, vectors = peers.gensim_walks(graph)
        bench.check(
            f"Time on {name}, against gensim",
            theirs / seconds,
            "x",
            1,
            f"{scoring.macro_f1(graph, vectors, folder):.3f} in {theirs:.0f} s",
        )
        theirs, vectors = peers.cleora(graph)
        quality = scoring.macro_f1(graph, vectors, folder)
        ours = time_to(quality, graph, growing_budgets(graph), partial(model_f1, folder))
        bench.note(f"Time to pycleora's {quality:.3f} on {name}", f"{ours:.2f} s against {theirs:.1f} s")
        for part, settings in {
            "smoothing": {"smoothing": 0},
            "the default objective": {"objective": "original"},
        }.items():
            bench.note(
                f"{name} without {part}",
                f"{model_f1(folder, pathemb.train(graph, **settings)):.3f}",
            )


def equal_samples(bench: Bench) -> None:
    """The original's objective and budget in both programs, and how soon the defaults reach the original's quality."""
    if not bench.original:
        return
    output = bench.work / "original.txt"
    for name in (*LABELLED, *FLOORS):
        folder = bench.data / name
        ranks = name in FLOORS
        graph = pathemb.load(folder)
        if ranks:
            flags = (
                "-samples",
                10,
                "-omega",
                0.8,
                "-lr_emb",
                0.1,
                "-pred",
                output,
                "-output",
                bench.work / "vectors.txt",
            )
            budgets = GROWING_PASSES
            of_file = scoring.map_at_3_of_file
            of_model = partial(model_map_at_3, folder)
        else:
            flags = "-samples", 10, "-output", output
            budgets = growing_budgets(graph)
            of_file = partial(scoring.macro_f1_of_file, graph, folder)
            of_model = partial(model_f1, folder)
        ours = []
        theirs = []
        seconds = []
        for seed in SEEDS:  # The original takes its seed from the clock.
            for file in (output, bench.work / "vectors.txt"):
                file.unlink(missing_ok=True)
            command(PATHEMB, "classic", *peers.original_flags(folder, *flags, "-seed", seed, task=ranks))
            ours.append(of_file(output))
            seconds.append(peers.original(bench.original, folder, *flags, task=ranks)["training"])
            theirs.append(of_file(output))
        bench.note(
            f"{'MAP@3' if ranks else 'Macro-F1'} on {name} at 10M samples, against the original",
            f"{np.mean(ours):.3f} against {np.mean(theirs):.3f} in {min(seconds):.1f} s; "
            f"the defaults reach that in {time_to(np.mean(theirs), graph, budgets, of_model):.2f} s",
        )


def growing_budgets(graph: pathemb.Graph) -> list[dict]:
    return [{"samples": graph.node_count * each} for each in (10, 30, 100, 300, 1000, 2000, 4000, 8000)]


def time_to(
    quality: float, graph: pathemb.Graph, budgets: Iterable[dict], score: Callable[[pathemb.Model], float]
) -> float:
    """The whole of `pathemb.train` with the first budget that is enough, the better of two runs."""
    for budget in budgets:
        seconds, model = min(
            (timed(lambda budget=budget: pathemb.train(graph, **budget)) for _ in range(2)), key=lambda run: run[0]
        )
        if score(model) >= quality:
            return seconds
    return float("inf")


def races(bench: Bench) -> None:
    """A peer's quality is the better of what it reaches here and what a search over its settings has reached."""
    folder = bench.data / "aan"
    graph = pathemb.load(folder)
    task = task_of(graph)
    layout = Layout(graph)
    test = read_items(graph, task, folder / "test_feature.txt", folder / "test_target.txt").task

    def race(name: str, quality: float, seconds: float, must: float) -> None:
        ours = time_to(quality, graph, GROWING_PASSES, lambda model: scoring.ranking(model, folder)[1])
        bench.check(
            f"Time to {name} MAP@10 on aan",
            seconds / ours,
            "x",
            must,
            f"{quality:.3f}: {ours:.2f} s against {seconds:.2f} s",
        )

    if bench.original:  # Its tuned runs need hand-built paths. This is its time for the plain run, which is shorter.
        flags = "-samples", 10, "-omega", 0.8, "-lr_emb", 0.1
        race("the tuned original's", 0.151, peers.original(bench.original, folder, *flags, task=True)["training"], 10)
    blocks = ([scale_columns(each.features[kind], task.idf(kind)) for kind in task.features] for each in (task, test))
    features = (unit_length(sparse.hstack(each, format="csr")) for each in blocks)
    seconds, scores = peers.lightfm(next(features), task.labels, next(features))
    race("LightFM's", max(scoring.map_at_10(scores, test), 0.076), seconds, 1)

    # GDS gets the test items with their features. Its score is a cosine times a power of the target's item count.
    links = sparse.hstack(
        [test.features.get(kind, sparse.csr_array((len(test.items), len(keys)))) for kind, keys in graph.nodes.items()]
    )
    with gds.embedder(bench.work / "gds") as server:
        server.project(sparse.block_array([[peers.adjacency(graph), links.T], [links, None]]).tocsr())
        runs = []
        for weights, strength in product(([0, 1, 1], [1, 1], [1, 1, 1, 1]), (0, -0.5)):
            seconds, vectors = server.embed(
                "fastRP", embeddingDimension=256, iterationWeights=weights, normalizationStrength=strength
            )
            cosines = unit_rows(vectors[layout.size :]) @ unit_rows(vectors[layout[task.target_type]]).T
            runs += [
                (scoring.map_at_10(cosines * column_counts(task.labels) ** power, test), seconds)
                for power in (0, 0.05, 0.1, 0.25)
            ]
        race("FastRP's best", max(max(runs)[0], 0.117), min(seconds for _, seconds in runs), 1)

        folder = bench.data / "aminer_labels"
        graph = pathemb.load(folder)
        server.project(peers.adjacency(graph))
        seconds, vectors = server.embed("node2vec", embeddingDimension=128)
    quality = max(scoring.macro_f1(graph, vectors, folder), 0.597)
    ours = time_to(quality, graph, growing_budgets(graph), partial(model_f1, folder))
    bench.check(
        "Time to Neo4j node2vec's Macro-F1 on aminer_labels",
        seconds / ours,
        "x",
        50,
        f"{quality:.3f}: {ours:.2f} s against {seconds:.0f} s",
    )
