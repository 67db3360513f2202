"""What counting achieves, to set a model beside."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from pathemb.arrays import (
    Matrix,
    best_only,
    column_counts,
    compact,
    empty,
    from_cells,
    keep_cells,
    ones_like,
    row_counts,
    row_numbers,
    scale_columns,
    unit_length,
    with_data,
)
from pathemb.graph import Graph
from pathemb.tasks.task import Task

_ENTRIES_AT_ONCE = 50_000


def popularity(task: Task, held: Task, k: int) -> Matrix:
    """The targets with most items, for every item alike."""
    best = best_only(compact(Matrix(column_counts(task.labels)[None])), k)
    return compact(best[np.zeros(len(held.items), int)])


def tfidf(graph: Graph, task: Task, held: Task, k: int) -> Matrix:
    """The cosine between an item and all a target's items, times the fourth root of their number.

    Profiles are made for a few targets at a time: all of them would take many times the graph's memory.
    """
    features, items_of = task.with_own(graph.nodes), compact(ones_like(task.labels).T)
    idf = np.concatenate([task.idf(node_type) for node_type in features])
    queries = unit_length(
        scale_columns(compact(sparse.hstack([held.features[node_type] for node_type in features])), idf)
    )
    used = np.unique(queries.indices)
    queries, prior = compact(queries[:, used].T), row_counts(items_of) ** 0.25
    work = np.cumsum(
        items_of @ np.sum([*map(row_counts, features.values())], axis=0, dtype=np.float32), dtype=np.float64
    )
    cuts = np.unique([0, *np.searchsorted(work, np.arange(0, work[-1], _ENTRIES_AT_ONCE)), len(work)])
    best, floors, waiting = empty(*held.labels.shape), np.zeros(len(held.items)), []
    for start, end in pairwise(cuts):
        profiles = compact(sparse.hstack([items_of[start:end] @ matrix for matrix in features.values()]))
        cosines = unit_length(scale_columns(profiles, idf))[:, used] @ queries
        scores = with_data(cosines, (cosines.data + 0.01) * prior[start + row_numbers(cosines)])
        scores = keep_cells(scores, scores.data >= floors[scores.indices])
        waiting.append((scores.indices, start + row_numbers(scores), scores.data))
        if end == len(work) or sum(len(cells[0]) for cells in waiting) > k * len(floors):
            rows, columns, values = map(np.concatenate, zip(*waiting, strict=True))
            best = best_only(compact(best + from_cells(rows, columns, values, best.shape)), k)
            full, waiting = row_counts(best) == k, []
            floors[full] = best[full].data.reshape(-1, k).min(axis=1)
    return best
