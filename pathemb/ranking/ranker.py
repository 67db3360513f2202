"""Scores for pairs of an item and a target: from vectors alone, or blended with evidence."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
    values_at,
    with_data,
)
from pathemb.graph import Graph
from pathemb.machine import ThreadPool
from pathemb.ranking.blend import Shortlist, Weights, blended
from pathemb.ranking.encoder import Encoder
from pathemb.ranking.evidence import Evidence
from pathemb.ranking.scan import Scanner
from pathemb.task import Task

SHORTLIST = 200
_PAIRS_AT_ONCE = 400_000


@dataclass(frozen=True, eq=False)
class Ranker:
    graph: Graph
    task: Task
    encoder: Encoder
    scanner: Scanner
    blend: Weights | None = None

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.graph, self.task)

    def top(self, items: Task, k: int, crew: ThreadPool, *, vectors_only: bool = False) -> Matrix:
        """The scores of each item's k best targets. An item with no usable feature has none."""

        def rank(features: Mapping[str, Matrix], queries: Array, _: Array) -> Matrix:
            if self.blend is None or vectors_only:
                return self.scanner.best(queries, k, crew)
            more = self.scanner.best(queries, k, crew) if k > SHORTLIST else None
            return best_only(blended(self.evidence, self.shortlist(features, queries, more, crew), self.blend, crew), k)

        scores = self._in_batches(items, k, rank, crew)
        return keep_cells(scores, np.isfinite(scores.data))

    def score(self, items: Task, pairs: Matrix, crew: ThreadPool, *, vectors_only: bool = False) -> Matrix:
        """The score of each stored cell of `pairs`: -inf where the target or all the item's features are unknown."""

        def rank(features: Mapping[str, Matrix], queries: Array, rows: Array) -> Matrix:
            wanted = compact(pairs[rows])
            if self.blend is None or vectors_only:
                return self.scanner.score(queries, wanted)
            scores = blended(self.evidence, self.shortlist(features, queries, wanted, crew), self.blend, crew)
            return with_data(wanted, values_at(scores, wanted))

        return self._in_batches(items, pairs.nnz // max(pairs.shape[0], 1), rank, crew)

    def shortlist(
        self, features: Mapping[str, Matrix], queries: Array, added: Matrix | None, crew: ThreadPool
    ) -> Shortlist:
        """The best targets by vectors, those of the items linked to, and any `added`."""
        features = self.encoder.usable(features)
        linked = best_only(self.evidence.linked_targets(features, len(queries)), SHORTLIST)
        listed = ones_like(compact(ones_like(self.scanner.best(queries, SHORTLIST, crew)) + linked))
        pairs = compact(listed if added is None else listed + 2 * ones_like(added))
        return Shortlist(features, self.scanner.score(queries, pairs), pairs.data != 2)

    def _in_batches(
        self, items: Task, each: int, rank: Callable[[Mapping[str, Matrix], Array, Array], Matrix], crew: ThreadPool
    ) -> Matrix:
        count, parts = len(items.items), []
        for rows in np.array_split(np.arange(count), 1 + count * (each + SHORTLIST) // _PAIRS_AT_ONCE):
            features = items.take(rows).features
            queries = self.encoder.encode(features, len(rows), crew)
            scores = rank(features, queries, rows)
            parts.append(with_data(scores, np.where(row_norms(queries)[row_numbers(scores)] > 0, scores.data, -np.inf)))
        return compact(sparse.vstack(parts)) if len(parts) > 1 else parts[0]
