"""The quality of link predictions on task folders, through the command line.

A task folder holds tables, `arguments.txt` (what follows `pathemb train`, run inside the folder) and `answers.csv`,
with the columns `item` and `target`. Folders that ask for a property are passed over.

    python -m benchmarks.links TASKS [--only NAME ...] [--seeds 3] [--race NAME] [--plain EDGE_LIST]
"""

import argparse
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import pathemb
from benchmarks.harness import PATHEMB, command, timed
from pathemb.graph import Keys
from pathemb.machine import processors

_DEPTH = 20
_ALS_SETTINGS = [
    {"factors": factors, "alpha": alpha, "regularization": regularization, "iterations": 15}
    for factors in (128, 256)
    for alpha, regularization in ((10, 10), (20, 50), (40, 100))
]


def figures(ranking: pl.DataFrame, folder: Path) -> np.ndarray:
    """MAP@10, Recall@20 and nDCG@20, worked out without pathemb's measures. Ties count against the ranking."""
    answers = pl.read_csv(folder / "answers.csv", infer_schema=False).unique()
    marked = ranking.cast({"item": str, "target": str}).join(answers.with_columns(hit=1), ["item", "target"], "left")
    marked = marked.fill_null(0).sort("item", "score", "hit", descending=[False, True, False])
    hits_of = dict(marked.group_by("item", maintain_order=True).agg("hit").iter_rows())
    places = np.arange(1, _DEPTH + 1)
    discounts = 1 / np.log2(places + 1)
    rows = []
    for item, count in answers.group_by("item").len().iter_rows():
        hits = np.resize([*hits_of.get(item, ()), *[0] * _DEPTH], _DEPTH)
        average_precision = (hits * hits.cumsum() / places)[:10].sum() / min(count, 10)
        rows.append((average_precision, hits.sum() / count, hits @ discounts / discounts[:count].sum()))
    return np.mean(rows, axis=0)


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def arguments_of(folder: Path) -> list[str]:
    return shlex.split((folder / "arguments.txt").read_text(encoding="utf-8"))


def predicted_by(folder: Path) -> str:
    arguments = arguments_of(folder)
    return arguments[arguments.index("--predict") + 1]


def ranked(model: Path, *options: str) -> pl.DataFrame:
    output = model.with_suffix(".parquet")
    arguments = [PATHEMB, "rank", model, "--all", "-k", str(_DEPTH), "-o", output, *options]
    subprocess.run(arguments, check=True, capture_output=True)
    return pl.read_parquet(output)


def quality(folder: Path, seeds: int, work: Path) -> None:
    """A line of the table: the means over seeds, with and without the evidence."""
    model = work / "model.pathemb"
    runs = []
    for seed in range(seeds):
        with inside(folder):
            seconds, _ = command(PATHEMB, "train", *arguments_of(folder), "--seed", seed, "-o", model)
        runs.append([*figures(ranked(model), folder), *figures(ranked(model, "--vectors-only"), folder), seconds])
    *means, seconds = np.mean(runs, axis=0)
    texts = [f"{mean:.3f}" for mean in means]
    print(f"| {folder.name} | {' / '.join(texts[:3])} | {' / '.join(texts[3:])} | {seconds:.0f} s |", flush=True)


def race(folder: Path) -> None:
    """The time that pathemb's vectors take to reach the recall of implicit's best ALS, on a task of one table."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with inside(folder):
        graph = pathemb.load(arguments_of(folder)[0])
    (relation,) = graph.relations
    links = sparse.csr_matrix(relation.matrix)
    items: Keys = graph.nodes[relation.source]
    results = []
    for settings in _ALS_SETTINGS:
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(**settings, num_threads=processors(), random_state=0)
            seconds, _ = timed(lambda als=als: als.fit(links, show_progress=False))
        targets, scores = als.recommend(np.arange(len(items)), links, _DEPTH)
        columns = {
            "item": items.take(np.repeat(np.arange(len(items)), _DEPTH)).series(),
            "target": graph.nodes[relation.target].take(targets.ravel()).series(),
            "score": scores.ravel(),
        }
        results.append((figures(pl.DataFrame(columns), folder)[1], seconds, settings))
    recall, als_seconds, settings = max(results, key=lambda result: result[0])
    print(f"\nALS, best of {len(results)}: Recall@20 {recall:.3f} in {als_seconds:.1f} s, with {settings}", flush=True)

    def trained(passes: int) -> pathemb.Model:
        return pathemb.train(graph, predict=predicted_by(folder), passes=passes, validation=False)

    trained(1)  # Compiles the kernels.
    for passes in (2, 4, 6, 8, 10, 12, 16, 24, 40):
        seconds, model = timed(lambda passes=passes: trained(passes))
        reached = figures(model.predict(model.items(), _DEPTH), folder)[1]
        if reached >= recall:
            speed = f"{als_seconds / seconds:.1f} times as fast"
            print(f"pathemb: Recall@20 {reached:.3f} in {seconds:.1f} s, with {passes} passes: {speed}")
            return
    print("pathemb's vectors do not reach that.")


def plain(edge_list: Path) -> None:
    """A random tenth of an undirected graph's edges, ranked by the model and by Adamic-Adar."""
    graph = pathemb.load(edge_list)
    (relation,) = graph.relations
    rest = relation.with_edges(np.random.default_rng(0).random(len(relation)) >= 0.1)
    predict = f"({relation.source})-[{relation.name}]-({relation.target})"
    model = pathemb.train(replace(graph, relations=(rest,)), predict=predict)
    comparison = pathemb.evaluate(model, graph, k=10)["groups"]["known"]
    means = {name: found["map@10"]["mean"] for name, found in comparison["systems"].items()}
    print(f"\n{edge_list}, MAP@10: {means['the model']:.3f}; Adamic-Adar {means['neighbourhood counts']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.links", description="Prints a Markdown table.")
    parser.add_argument("tasks", type=Path, nargs="+", help="folders of task folders")
    parser.add_argument("--only", nargs="*", metavar="NAME", help="the task folders for the table")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--race", metavar="NAME", help="a task folder on which to race implicit's ALS")
    parser.add_argument("--plain", type=Path, metavar="EDGE_LIST", help="an undirected graph, for Adamic-Adar")
    arguments = parser.parse_args()
    found = (file.parent.resolve() for tasks in arguments.tasks for file in sorted(tasks.glob("*/arguments.txt")))
    folders = {folder.name: folder for folder in found if "." not in predicted_by(folder)}
    print("| Task | MAP@10 / Recall@20 / nDCG@20 | From vectors alone | `train` |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as work:
        for name in folders if arguments.only is None else arguments.only:
            quality(folders[name], arguments.seeds, Path(work))
    if arguments.race:
        race(folders[arguments.race])
    if arguments.plain:
        plain(arguments.plain)


if __name__ == "__main__":
    main()
