"""What counting achieves, to set a model beside."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from pathemb.arrays import Array, Matrix, column_counts, compact, kept, ones_like, scale_columns, unit_length
from pathemb.graph import Graph
from pathemb.task import Task

_CELLS_AT_ONCE = 2**23


def popularity(task: Task, held: Task, k: int) -> Matrix:
    """The targets with most items, for every item alike."""
    counts = column_counts(task.labels).astype(np.float32)
    best = _best(lambda _: counts[None], 1, len(counts), k)
    return compact(best[np.zeros(len(held.items), int)])


def tfidf(graph: Graph, task: Task, held: Task, k: int) -> Matrix:
    """The cosine between an item and all a target's items, times the fourth root of their number."""
    features = task.with_own(graph.nodes, 1.0)
    rarity = np.concatenate([task.rarity(kind) for kind in features])
    items = scale_columns(compact(sparse.hstack(list(features.values()))), rarity)
    profiles = compact(unit_length(compact(ones_like(task.labels).T @ items)).T)
    queries = unit_length(scale_columns(compact(sparse.hstack([held.features[kind] for kind in features])), rarity))
    prior = (column_counts(task.labels) ** 0.25).astype(np.float32)
    return _best(lambda rows: ((queries[rows] @ profiles).toarray() + 0.01) * prior, len(held.items), len(prior), k)


def _best(scores_of: Callable[[slice], Array], count: int, targets: int, k: int) -> Matrix:
    k, step, values, columns = min(k, targets), max(_CELLS_AT_ONCE // targets, 1), [], []
    for start in range(0, count, step):
        scores = scores_of(slice(start, min(start + step, count)))
        columns.append(np.argpartition(scores, -k, axis=1)[:, -k:].copy())
        values.append(np.take_along_axis(scores, columns[-1], axis=1))
    cells = np.concatenate(values).ravel(), np.concatenate(columns).ravel(), np.arange(count + 1) * k
    best = compact(Matrix(cells, shape=(count, targets)))
    return kept(best, best.data > 0)
