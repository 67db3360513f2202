"""The quality measures of the data folder's tasks."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize

import pathemb
from pathemb.arrays import from_cells
from pathemb.graph.keys import Keys
from pathemb.tasks.measures import measures
from pathemb.tasks.task import Task


def ranking(model: pathemb.Model, folder: Path, *, vectors_only: bool = False) -> tuple[float, float]:
    """MAP@3 among the candidates, and MAP@10 among all targets."""
    among = pathemb.evaluate(model, folder, vectors_only=vectors_only)["among"]
    return among["candidates"]["map@3"]["mean"], among["all"]["map@10"]["mean"]


def map_at_10(scores: np.ndarray, test: Task) -> float:
    best = np.argpartition(-scores, 20, axis=1)[:, :20]
    rows = np.repeat(np.arange(len(scores)), 20)
    found = from_cells(rows, best.ravel(), scores[rows, best.ravel()] - scores.min() + 1, scores.shape)
    return float(measures(found, test.labels, (10,))["map@10"].mean())


def macro_f1(graph: pathemb.Graph, vectors: np.ndarray, folder: Path) -> float:
    """Logistic regression on unit vectors, on the folder's split or else a fixed random half."""
    rows = [line.split() for line in (folder / "labels.txt").read_text().splitlines()]
    x = normalize(vectors[sum(graph.nodes.values(), Keys()).find([row[0] for row in rows])].astype(float))
    y = MultiLabelBinarizer().fit_transform([row[1].split(",") for row in rows])
    fit = (
        np.array([row[2] == "train" for row in rows])
        if len(rows[0]) == 3
        else np.random.default_rng(0).random(len(rows)) < 0.5
    )
    scores = OneVsRestClassifier(LogisticRegression(C=10, max_iter=1000)).fit(x[fit], y[fit]).decision_function(x[~fit])
    return f1_score(y[~fit], (-scores).argsort(1).argsort(1) < y[~fit].sum(1, keepdims=True), average="macro")


def macro_f1_of_file(graph: pathemb.Graph, folder: Path, file: Path) -> float:
    from gensim.models import KeyedVectors

    found = KeyedVectors.load_word2vec_format(file)
    vectors = np.zeros((graph.node_count, 128), np.float32)
    vectors[sum(graph.nodes.values(), Keys()).find(found.index_to_key)] = found.vectors
    return macro_f1(graph, vectors, folder)


def map_at_3_of_file(file: Path) -> float:
    """From the lines of the original's -pred."""
    items, targets, labels, scores = np.loadtxt(file, str, delimiter="\t", comments=None, unpack=True)
    rows, columns = (np.unique(names, return_inverse=True)[1] for names in (items, targets))
    scores = scores.astype(float)
    shape = rows.max() + 1, columns.max() + 1
    true = from_cells(rows, columns, labels.astype(float) > 0, shape)
    return float(measures(from_cells(rows, columns, scores - scores.min() + 1, shape), true, (3,))["map@3"].mean())
