"""Scoring a model on items that it was not trained on, and on listed candidates."""

from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Matrix, compact, row_counts
from pathemb.errors import PathembError, checked_count
from pathemb.graph import Graph
from pathemb.io import load_like, open_adapter
from pathemb.links import Listed, read_items
from pathemb.machine import ThreadPool
from pathemb.model import Model
from pathemb.ranking.metrics import DEPTH, measures, summary
from pathemb.ranking.ranker import Ranker

_ITEMS_AT_ONCE = 4096


def evaluate(
    model: Model, source: Any, *, k: int | tuple[int, ...] = (3, 10), vectors_only: bool = False, **options: Any
) -> dict[str, Any]:
    """MAP, recall and nDCG at each k, and MRR: among all targets and, if the source lists them, among candidates.

    The items are those of the source's test files or, if it has none, its items that have a target that the model
    knows. Items that the model was trained on are left out.
    """
    files = None if isinstance(source, Graph) else open_adapter(source, options).test_files(source)
    if files:
        listed = read_items(model.graph, model.ranker.task, *files)
    else:
        listed = Listed(model.items(load_like(model.graph, source, **options)), 0)
    trained = model.items().items.take(model.items().labelled)
    return score_items(model, listed, trained.match(listed.task.items) >= 0, k, vectors_only=vectors_only)


def score_items(
    model: Model, listed: Listed, seen: Any, k: int | tuple[int, ...], *, vectors_only: bool
) -> dict[str, Any]:
    ks = (k,) if isinstance(k, int) else k
    checked_count(min(ks))
    labelled = row_counts(listed.task.labels) > 0
    rows = np.flatnonzero(labelled & ~seen)
    if not len(rows):
        raise PathembError(
            "There is nothing to evaluate on: the source has no item with a known target that the model was not "
            "trained on. Name a source with later items, or a folder with test files."
        )
    parts: dict[str, list[dict[str, Any]]] = {}
    with ThreadPool() as crew:
        for some in np.array_split(rows, 1 + len(rows) // _ITEMS_AT_ONCE):
            items, scores = listed.task.take(some), dict[str, Matrix]()
            if listed.pairs is not None:
                scores["candidates"] = model.ranker.score(
                    items, compact(listed.pairs[some]), crew, vectors_only=vectors_only
                )
            # Twice the depth, so that false targets tied with a true one are there to count against it.
            scores["all"] = model.ranker.top(items, 2 * max(DEPTH, *ks), crew, vectors_only=vectors_only)
            for among, found in scores.items():
                parts.setdefault(among, []).append(measures(found, items.labels, ks))
    return {
        "items": len(rows),
        "trained_items_left_out": int(np.sum(labelled & seen)),
        "skipped_features": listed.skipped_features,
        "among": {
            among: summary({name: np.concatenate([part[name] for part in each]) for name in each[0]})
            for among, each in parts.items()
        },
    }


def score_candidates(ranker: Ranker, listed: Listed, *, vectors_only: bool) -> pl.DataFrame:
    """The columns `item`, `target`, `label` and `score`, for each line of the target file."""
    assert listed.candidates is not None and listed.pairs is not None
    with ThreadPool() as crew:
        scores = ranker.score(listed.task, listed.pairs, crew, vectors_only=vectors_only)
    lines, label = listed.candidates, pl.col("value")
    label = label.cast(pl.Int64) if (lines["value"] % 1 == 0).all() else label
    return lines.select(
        item="id", target="node", label=label, score=scores[lines["row"].to_numpy(), lines["column"].to_numpy()]
    )
