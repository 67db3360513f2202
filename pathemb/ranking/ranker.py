"""Scores for pairs of an item and a target: from vectors alone, or blended with evidence."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pathemb.arrays import Array, Matrix, best_only, compact, kept, ones_like, row_numbers, values_at, with_data
from pathemb.graph import Graph
from pathemb.machine import Crew
from pathemb.ranking.encoder import Encoder
from pathemb.ranking.evidence import Evidence
from pathemb.ranking.scan import Scanner
from pathemb.task import Task

SHORTLIST = 200
_TEAM = 20
_PAIRS_AT_ONCE = 400_000


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Pairs with their signals: the vector score, then the direct evidence. `listed` marks those not added by hand."""

    pairs: Matrix
    listed: Array
    signals: Array


@dataclass(frozen=True, eq=False)
class Ranker:
    """`blend` has two sets of weights. The first finds an item's likely targets, which are evidence for the second."""

    graph: Graph
    task: Task
    encoder: Encoder
    scanner: Scanner
    blend: tuple[Array, Array] | None = None

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.graph, self.task)

    def top(self, items: Task, k: int, crew: Crew, *, vectors_only: bool = False) -> Matrix:
        """The scores of each item's k best targets. An item with no usable feature has none."""

        def rank(features: Mapping[str, Matrix], queries: Array, _: Array) -> Matrix:
            if self.blend is None or vectors_only:
                return self.scanner.best(queries, k, crew)
            more = self.scanner.best(queries, k, crew) if k > SHORTLIST else None
            return best_only(self.blended(self.shortlist(features, queries, more, crew), self.blend, crew), k)

        scores = self._in_batches(items, k, rank, crew)
        return kept(scores, np.isfinite(scores.data))

    def score(self, items: Task, pairs: Matrix, crew: Crew, *, vectors_only: bool = False) -> Matrix:
        """The score of each stored cell of `pairs`: -inf where the target or all the item's features are unknown."""

        def rank(features: Mapping[str, Matrix], queries: Array, rows: Array) -> Matrix:
            wanted = compact(pairs[rows])
            if self.blend is None or vectors_only:
                return self.scanner.score(queries, wanted)
            scores = self.blended(self.shortlist(features, queries, wanted, crew), self.blend, crew)
            return with_data(wanted, values_at(scores, wanted))

        return self._in_batches(items, pairs.nnz // max(pairs.shape[0], 1), rank, crew)

    def shortlist(self, features: Mapping[str, Matrix], queries: Array, added: Matrix | None, crew: Crew) -> Shortlist:
        """The best targets by vectors, those of the items linked to, and any `added`."""
        features = self.encoder.usable(features)
        linked = best_only(self.evidence.linked_targets(features, len(queries)), SHORTLIST)
        listed = ones_like(compact(ones_like(self.scanner.best(queries, SHORTLIST, crew)) + linked))
        pairs = compact(listed if added is None else listed + 2 * ones_like(added))
        signals = [self.scanner.score(queries, pairs).data[:, None], self.evidence.direct(features, pairs, crew)]
        return Shortlist(pairs, pairs.data != 2, np.hstack(signals))

    def with_teams(self, shortlist: Shortlist, weights: Array, crew: Crew) -> Array:
        """The signals, followed by the evidence from the targets that `weights` find likely."""
        scores = with_data(shortlist.pairs, self._weighed(shortlist, shortlist.signals, weights))
        likely = softmax_rows(best_only(kept(scores, shortlist.listed), _TEAM))
        return np.hstack([shortlist.signals, self.evidence.through_teams(likely, shortlist.pairs, crew)])

    def blended(self, shortlist: Shortlist, blend: tuple[Array, Array], crew: Crew) -> Matrix:
        signals = self.with_teams(shortlist, blend[0], crew)
        return with_data(shortlist.pairs, self._weighed(shortlist, signals, blend[1]))

    @staticmethod
    def _weighed(shortlist: Shortlist, signals: Array, weights: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(shortlist.signals[:, 0]), np.einsum("ij,j->i", signals, weights), -np.inf)

    def _in_batches(
        self, items: Task, each: int, rank: Callable[[Mapping[str, Matrix], Array, Array], Matrix], crew: Crew
    ) -> Matrix:
        count, parts = len(items.items), []
        for rows in np.array_split(np.arange(count), 1 + count * (each + SHORTLIST) // _PAIRS_AT_ONCE):
            features = items.take(rows).features
            queries = self.encoder.encode(features, len(rows), crew)
            scores = rank(features, queries, rows)
            parts.append(with_data(scores, np.where(queries.any(axis=1)[row_numbers(scores)], scores.data, -np.inf)))
        return compact(sparse.vstack(parts)) if len(parts) > 1 else parts[0]


def softmax_rows(scores: Matrix) -> Matrix:
    rows, highest = row_numbers(scores), np.full(scores.shape[0], -np.inf, np.float32)
    np.maximum.at(highest, rows, scores.data)
    odds = np.exp(scores.data - highest[rows])
    return with_data(scores, odds / np.bincount(rows, odds)[rows])
