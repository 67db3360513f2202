"""Scores for pairs of an item and a target: from vectors alone, or blended with evidence."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pathemb.arrays import (
    Array,
    Matrix,
    best_only,
    compact,
    keep_cells,
    ones_like,
    row_norms,
    row_numbers,
    unit_rows,
    values_at,
    with_data,
)
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.ranking.blend import Blend, Shortlist, blended
from pathemb.ranking.evidence import Evidence
from pathemb.ranking.index import ExactIndex
from pathemb.ranking.queries import QueryEncoder, Scoring
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

SHORTLIST = 200
_ITEMS_AT_ONCE = 65_536
_PAIRS_AT_ONCE = 400_000


@dataclass(frozen=True, eq=False)
class Ranker:
    """A task's targets, with the vectors and the evidence that score them."""

    graph: Graph
    task: Task
    table: Array
    scoring: Scoring
    blend: Blend | None = None

    @cached_property
    def encoder(self) -> QueryEncoder:
        return QueryEncoder(self.table, Layout(self.graph), self.scoring)

    @cached_property
    def index(self) -> ExactIndex:
        targets = self.table[self.encoder.layout[self.task.target_type]]
        return ExactIndex(targets, self.scoring.target_scale, self.scoring.target_bias)

    @cached_property
    def item_vectors(self) -> Array:
        """For the nodes of the items' type. A row only says what a link to the item means, so features are added."""
        item_type = str(self.task.item_type)
        rows = self.table[self.encoder.layout[item_type]]
        if item_type == self.task.target_type:
            return rows
        vectors = unit_rows(rows)
        nodes = self.graph.nodes[item_type].find(self.task.items)
        task = replace(self.task, features=self.task.with_own(self.graph.nodes))
        with ThreadPool() as threads:
            for items in np.array_split(np.arange(len(nodes)), 1 + len(nodes) // _ITEMS_AT_ONCE):
                pooled = self.encoder.encode(task.take(items).features, len(items), threads)
                described = (nodes[items] >= 0) & pooled.any(axis=1)
                vectors[nodes[items][described]] = unit_rows(pooled[described])
        return vectors

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.graph, self.task)

    def top(self, items: Task, k: int, threads: ThreadPool, *, vectors_only: bool = False) -> Matrix:
        """The scores of each item's k best targets. An item with no usable feature has none."""

        def rank(features: Mapping[str, Matrix], queries: Array, _: Array) -> Matrix:
            if self.blend is None or vectors_only:
                return self.index.best(queries, k, threads)
            more = self.index.best(queries, k, threads) if k > SHORTLIST else None
            return best_only(
                blended(self.evidence, self.shortlist(features, queries, more, threads), self.blend, threads), k
            )

        scores = self._in_batches(items, k, rank, threads)
        return keep_cells(scores, np.isfinite(scores.data))

    def score(self, items: Task, pairs: Matrix, threads: ThreadPool, *, vectors_only: bool = False) -> Matrix:
        """The score of each stored cell of `pairs`: -inf where the target or all the item's features are unknown."""

        def rank(features: Mapping[str, Matrix], queries: Array, rows: Array) -> Matrix:
            wanted = compact(pairs[rows])
            if self.blend is None or vectors_only:
                return self.index.score(queries, wanted)
            scores = blended(self.evidence, self.shortlist(features, queries, wanted, threads), self.blend, threads)
            return with_data(wanted, values_at(scores, wanted))

        return self._in_batches(items, pairs.nnz // max(pairs.shape[0], 1), rank, threads)

    def shortlist(
        self, features: Mapping[str, Matrix], queries: Array, added: Matrix | None, threads: ThreadPool
    ) -> Shortlist:
        """The best targets by vectors, those of the items linked to, and any `added`."""
        features = self.encoder.usable(features)
        linked = best_only(self.evidence.linked_targets(features, len(queries)), SHORTLIST)
        listed = ones_like(compact(ones_like(self.index.best(queries, SHORTLIST, threads)) + linked))
        pairs = compact(listed if added is None else listed + 2 * ones_like(added))
        return Shortlist(features, self.index.score(queries, pairs), pairs.data != 2)

    def _in_batches(
        self, items: Task, each: int, rank: Callable[[Mapping[str, Matrix], Array, Array], Matrix], threads: ThreadPool
    ) -> Matrix:
        count = len(items.items)
        parts = []
        for rows in np.array_split(np.arange(count), 1 + count * (each + SHORTLIST) // _PAIRS_AT_ONCE):
            features = items.take(rows).features
            queries = self.encoder.encode(features, len(rows), threads)
            scores = rank(features, queries, rows)
            parts.append(with_data(scores, np.where(row_norms(queries)[row_numbers(scores)] > 0, scores.data, -np.inf)))
        return compact(sparse.vstack(parts)) if len(parts) > 1 else parts[0]
