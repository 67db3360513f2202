"""Properties in and out: labels on real and on generated graphs, and ranking by encoded titles."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import pathemb
from benchmarks import scoring
from benchmarks.graphs import skewed
from benchmarks.harness import PATHEMB, Bench, command

SEEDS = (0, 1, 2)
LEAST_MACRO_F1 = {"hgb_dblp": 0.949, "hgb_imdb": 0.68}
MOST_SECONDS = 20
LEAST_MACRO_F1_OF_VECTORS = {"acm_words": 0.88, "acm_labels": 0.80}
TITLES = {"vis": (2022, 0.10), "aan": (2010, 0.12)}  # The first year to test on, and the least MAP@10.
ENCODER = "Xenova/all-MiniLM-L6-v2"
MOST_GROWTH = 12
GENERATED_LABELS = 5


def labels(bench: Bench) -> None:
    """Each folder has tables, `arguments.txt` with what follows ``pathemb train``, and `answers.csv`."""
    model_file = bench.work.resolve() / "labels.pathemb"
    for name, least in LEAST_MACRO_F1.items():
        folder = bench.data.resolve() / name
        words = shlex.split((folder / "arguments.txt").read_text())
        arguments = [folder / word if (folder / word.partition(":")[0]).exists() else word for word in words]
        scores = []
        seconds = []
        for seed in SEEDS:
            taken, _ = command(PATHEMB, "train", *arguments, "--seed", seed, "--threads", 2, "-o", model_file)
            seconds.append(taken)
            scores.append(_macro_f1(pathemb.Model.load(model_file).classify(), folder / "answers.csv"))
        bench.check(f"Macro-F1 on {name}", np.mean(scores), "", least, ", ".join(f"{each:.4f}" for each in scores))
        bench.check(f"Whole train on {name}", np.median(seconds), " s", MOST_SECONDS, at_most=True)


def label_growth(bench: Bench) -> None:
    """The whole of ``pathemb train`` on a saved graph of 1M edges, and on one of 10M."""
    costs = []
    for edges in (10**6, 10**7):
        graph_file = bench.work / f"labelled{edges}.pathemb"
        pathemb.convert(_with_labels(skewed(edges)), graph_file)
        model_file = bench.work / "labels.pathemb"
        costs.append(command(PATHEMB, "train", graph_file, "--predict", "Paper.field", "-o", model_file))
    (small_seconds, small_bytes), (large_seconds, large_bytes) = costs
    times = f"{small_seconds:.1f} s and {large_seconds:.1f} s"
    sizes = f"{small_bytes / 1e6:,.0f} MB and {large_bytes / 1e6:,.0f} MB"
    bench.check("Labels, time at 10M against 1M", large_seconds / small_seconds, "x", MOST_GROWTH, times, at_most=True)
    bench.check("Labels, memory at 10M against 1M", large_bytes / small_bytes, "x", MOST_GROWTH, sizes, at_most=True)


def unlabelled_vectors(bench: Bench) -> None:
    """Logistic regression on vectors that were trained with no task."""
    for name, least in LEAST_MACRO_F1_OF_VECTORS.items():
        graph = pathemb.load(bench.data / name)
        models = (pathemb.train(graph, seed=seed) for seed in SEEDS)
        scores = [scoring.macro_f1(graph, model.table, bench.data / name) for model in models]
        bench.check(f"Macro-F1 of vectors on {name}", np.mean(scores), "", least)


def titles(bench: Bench) -> None:
    """Who wrote each later paper, by its title and venue alone? The folders have tables over all years."""
    for name, (first_test_year, least) in TITLES.items():
        papers = pl.read_csv(bench.data / name / "papers.csv", infer_schema=False).cast({"year": pl.Int32})
        wrote = pl.read_csv(bench.data / name / "authorships.csv", infer_schema=False)
        early = wrote.join(papers.filter(pl.col("year") < first_test_year), on="paper", how="semi")
        later = wrote.join(early, on="paper", how="anti").join(early, on="author", how="semi")
        papers.write_parquet(bench.work / "papers.parquet")
        early.write_parquet(bench.work / "WROTE.parquet")
        tables = [f"{bench.work}/papers.parquet:paper=Paper", f"{bench.work}/WROTE.parquet:author=Author,paper=Paper"]
        graph = pathemb.load(tables, text="Paper.title", encoder=ENCODER, category="Paper.venue", time="Paper.year")
        rankings = (pathemb.train(graph, predict="Paper-Author", seed=seed).predict() for seed in SEEDS)
        score = np.mean([_map_at_10(ranking, later) for ranking in rankings])
        bench.check(f"MAP@10 on {name} from titles, with the encoder", score, "", least)


def _map_at_10(ranking: pl.DataFrame, wrote: pl.DataFrame) -> float:
    hits = ranking.join(wrote, left_on=["item", "target"], right_on=["paper", "author"], how="semi")
    precisions = hits.group_by("item").agg(total=(pl.col("rank").rank() / pl.col("rank")).sum())
    papers = wrote.unique().group_by("paper").len().join(precisions, left_on="paper", right_on="item", how="left")
    return (papers["total"].fill_null(0) / papers["len"].clip(upper_bound=10)).mean()


def _macro_f1(predicted: pl.DataFrame, answers_file: Path) -> float:
    answers = pl.read_csv(answers_file, infer_schema=False).group_by("item").agg("target")
    guesses = predicted.select(pl.col("node", "label").cast(pl.String)).group_by("node").agg("label")
    both = answers.join(guesses, left_on="item", right_on="node", how="left")
    columns = MultiLabelBinarizer()
    truth = columns.fit_transform(both["target"].to_list())
    return f1_score(truth, columns.transform(both["label"].fill_null([]).to_list()), average="macro")


def _with_labels(graph: pathemb.Graph) -> pathemb.Graph:
    """Each author leans to some fields, and a paper is in the one that its authors lean to most. Half are known."""
    random = np.random.default_rng(0)
    wrote = graph.relations[0].matrix
    fields = (wrote @ random.normal(size=(wrote.shape[1], GENERATED_LABELS))).argmax(axis=1)
    known = pl.Series(fields).scatter(np.arange(0, len(fields), 2), None)
    return replace(graph, properties={"Paper": {"field": known}})
