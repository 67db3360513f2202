"""Scoring a model on items that it was not trained on, and on listed candidates."""

from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Array, Matrix, compact, row_counts
from pathemb.errors import PathembError, checked_count
from pathemb.graph import Graph
from pathemb.io.items import KeepsTestItems, read_items
from pathemb.io.loading import load_like
from pathemb.io.registry import open_adapter
from pathemb.model import Model
from pathemb.ranking.ranker import Ranker
from pathemb.tasks.listed import ListedItems
from pathemb.tasks.measures import DEPTH, measures, summary
from pathemb.threads import ThreadPool

_ITEMS_AT_ONCE = 4096


def evaluate(
    model: Model, source: Any, *, k: int | tuple[int, ...] = (3, 10), vectors_only: bool = False, **options: Any
) -> dict[str, Any]:
    """MAP, recall, nDCG and MRR, as JSON: among all targets and, if the source lists them, among candidates.

    The items are those of the source's test files or, if it has none, its items that have a target that the model
    knows. Items that the model was trained on are left out.

    Args:
        model: A model with a task.
        source: Anything that `load` takes.
        k: The cut-offs.
        vectors_only: Score as Cypher does, without the path evidence.
        **options: Options of `load` and of the source's adapter, where they differ from the model's.
    """
    adapter = None if isinstance(source, Graph) else open_adapter(source, options)
    if isinstance(adapter, KeepsTestItems) and (files := adapter.test_files(source)):
        listed = read_items(model.graph, model.ranker.task, *files)
    else:
        listed = ListedItems(model.items(load_like(model.graph, source, **options)), 0)
    trained = model.items().items.take(model.items().labelled)
    return score_items(model, listed, trained.match(listed.task.items) >= 0, k, vectors_only=vectors_only)


def score_items(
    model: Model, listed: ListedItems, seen: Array, k: int | tuple[int, ...], *, vectors_only: bool
) -> dict[str, Any]:
    """As `evaluate`, for the listed items that the mask `seen` does not mark."""
    ks = (k,) if isinstance(k, int) else k
    checked_count(min(ks))
    labelled = row_counts(listed.task.labels) > 0
    rows = np.flatnonzero(labelled & ~seen)
    if not len(rows):
        raise PathembError(
            "There is nothing to evaluate on: the source has no item with a known target that the model was not "
            "trained on. Name a source with later items, or a folder with test files."
        )
    parts: dict[str, list[dict[str, Array]]] = {}
    with ThreadPool() as threads:
        for some in np.array_split(rows, 1 + len(rows) // _ITEMS_AT_ONCE):
            items = listed.task.take(some)
            scores: dict[str, Matrix] = {}
            if listed.pairs is not None:
                pairs = compact(listed.pairs[some])
                scores["candidates"] = model.ranker.score(items, pairs, threads, vectors_only=vectors_only)
            # Twice the depth, so that false targets tied with a true one are there to count against it.
            scores["all"] = model.ranker.top(items, 2 * max(DEPTH, *ks), threads, vectors_only=vectors_only)
            for among, found in scores.items():
                parts.setdefault(among, []).append(measures(found, items.labels, ks))
    return {
        "items": len(rows),
        "trained_items_left_out": int(np.sum(labelled & seen)),
        "skipped_features": listed.skipped_features,
        "among": {among: _summed_up(each) for among, each in parts.items()},
    }


def score_candidates(ranker: Ranker, listed: ListedItems, *, vectors_only: bool) -> pl.DataFrame:
    """The columns `item`, `target`, `label` and `score`, for each line of the target file."""
    lines = listed.candidates
    assert lines is not None and listed.pairs is not None
    with ThreadPool() as threads:
        scores = ranker.score(listed.task, listed.pairs, threads, vectors_only=vectors_only)
    labels = lines["value"].cast(pl.Int64) if (lines["value"] % 1 == 0).all() else lines["value"]
    found = scores[lines["row"].to_numpy(), lines["column"].to_numpy()]
    return lines.select(item="id", target="node", label=labels, score=found)


def _summed_up(parts: list[dict[str, Array]]) -> dict[str, dict[str, float]]:
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {name: vars(interval) for name, interval in summary(joined).items()}
