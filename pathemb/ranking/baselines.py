"""What counting achieves, to set a model beside, and to rank by where the model does no better."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    as_csr,
    column_counts,
    compact,
    empty,
    from_cells,
    keep_cells,
    ones_like,
    reciprocal,
    row_counts,
    row_sums,
    scale_columns,
    unit_length,
    widened,
)
from pathemb.features.bags import side_by_side
from pathemb.kernels.walks import Edges, Frontier
from pathemb.ranking.walks import Walker, frontier_of, plain_edges, within_fanout
from pathemb.tasks.exclusions import Exclusions, own_nodes
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

POPULARITY = "popularity"
TFIDF = "tf-idf"
NEIGHBOURHOOD = "neighbourhood counts"
BASELINES = (POPULARITY, TFIDF, NEIGHBOURHOOD)

_FANOUT = 8192
_NEAREST_BY_FEATURES = 1024
_NEAREST_BY_LINKS = 200
_MOST_POPULAR = 8192
_ENTRIES_AT_ONCE = 500_000
_TIE_BREAK = 1e-9


@dataclass(frozen=True, eq=False)
class _Count:
    """A sum over walks: from the items' `rows` to their `nearest` items if there is such a step, then to targets."""

    rows: Callable[[Task], Matrix]
    to_targets: Edges
    to_items: Edges | None = None
    nearest: int = 0


class Baselines:
    """The baselines that fit a question. Each index is built on first use."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.counts = column_counts(question.links)
        self.edge_counts = row_counts(question.path[0].matrix)
        self.most_nodes = max(map(len, question.graph.nodes.values()))
        self._tfidf: _Count | None = None

    def fitting(self, items: Task) -> list[str]:
        """The names of those that have something to go by for some of these items."""
        names = [POPULARITY]
        if any(matrix.nnz for matrix in items.features.values()):
            names.append(TFIDF)
        if items.labels.nnz:
            names.append(NEIGHBOURHOOD)
        return names

    def count(self, name: str, threads: ThreadPool | None = None) -> _Count | None:
        """How a baseline counts. The `threads` help to build its index, if that is still to be done."""
        if name == POPULARITY:
            return None
        if name != TFIDF:
            return self._neighbourhood
        self._tfidf = self._tfidf or self._build_tfidf(threads or ThreadPool(1))
        return self._tfidf

    @cached_property
    def by_popularity(self) -> Array:
        """The targets that have links, from the one with most."""
        return np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts)]

    def _build_tfidf(self, threads: ThreadPool) -> _Count:
        """The cosine between an item and all a target's items, times the fourth root of their number.

        Within one type, a target is described by its own features instead.
        """
        question = self.question
        task = question.task()
        widths = {name: matrix.shape[1] for name, matrix in task.features.items()}
        idfs = dict(zip(widths, threads.map(task.idf, widths), strict=True))

        def weighted(features: Mapping[str, Matrix], count: int) -> Matrix:
            blocks = [widened(features.get(name, empty(count, 0)), count, width) for name, width in widths.items()]
            bags = side_by_side(blocks, list(idfs.values()))
            return as_csr(bags.weights, bags.rows, bags.indptr, sum(widths.values()))

        def rows(items: Task) -> Matrix:
            return unit_length(weighted(items.features, len(items.items)))

        described = weighted(task.with_own(question.graph.nodes), len(task.items))
        if question.is_within_type:
            return _Count(rows, _bounded(compact(unit_length(described).T), (1 + self.counts) ** 0.25))
        links = ones_like(question.links)
        is_linked = row_counts(links) > 0

        def to_linked_items() -> Edges:
            return _bounded(compact(keep_cells(described, np.repeat(is_linked, row_counts(described))).T))

        to_items, items_of = threads.both(to_linked_items, lambda: compact(links.T))
        lengths = _profile_lengths(items_of, described, threads)
        return _Count(rows, _bounded(links, self.counts**0.25 * reciprocal(lengths)), to_items, _NEAREST_BY_FEATURES)

    @cached_property
    def _neighbourhood(self) -> _Count:
        """Adamic-Adar where links are symmetric. Otherwise, the targets of the items with the most similar links."""
        links = ones_like(self.question.links)
        if self.question.is_symmetric:
            weights = 1 / np.log(np.maximum(self.counts, 2))
            return _Count(lambda items: scale_columns(ones_like(items.labels), weights), plain_edges(links))
        to_items = _bounded(compact(links.T), np.sqrt(reciprocal(row_counts(links).astype(np.float32))))
        return _Count(lambda items: ones_like(items.labels), _bounded(links), to_items, _NEAREST_BY_LINKS)


class BaselineScorer:
    """A baseline's scores for some items. Popularity breaks its ties, and fills up a short list."""

    def __init__(self, baselines: Baselines, name: str, items: Task) -> None:
        self._baselines = baselines
        self._count = baselines.count(name)
        self._walker = Walker(baselines.most_nodes)
        self._frontier: Frontier | None = None
        # An item of which nothing is known gets no ranking, not even the popular targets.
        known = sum(map(row_counts, (items.labels, *items.features.values())))
        self._is_described = known + own_nodes(baselines.question, items) @ baselines.edge_counts > 0
        if count := self._count:
            self._frontier = frontier_of(count.rows(items))
            if count.to_items:
                itself = Exclusions(own_nodes(baselines.question, items))
                self._frontier = self._walker.advance(self._frontier, count.to_items, itself, count.nearest)

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        targets = exclusions.pairs.shape[1]
        popular = self._baselines.by_popularity
        if exclusions.is_allowed is not None:
            popular = popular[exclusions.is_allowed[popular]]
        spare = 0 if exclusions.target_times is None else _MOST_POPULAR
        popular = popular[: size + spare + row_counts(exclusions.pairs).max(initial=0)]
        hub = from_cells(np.zeros(len(popular)), popular, self._baselines.counts[popular], (1, targets))
        at_hub = frontier_of(compact(Matrix(self._is_described[:, None])))
        found = [self._walker.advance(at_hub, plain_edges(hub), exclusions, size)]
        if self._count and self._frontier:
            found.append(self._walker.advance(self._frontier, self._count.to_targets, exclusions, size))
        rows = np.concatenate([np.repeat(np.arange(len(each.indptr) - 1), np.diff(each.indptr)) for each in found])
        return from_cells(rows, np.concatenate([each.nodes for each in found]), None, exclusions.pairs.shape)

    def logits(self, pairs: Matrix, is_listed: Array) -> Array:
        counts = self._baselines.counts
        if not self._count or not self._frontier:
            return np.asarray(np.log(counts[pairs.indices] + 0.5))
        sums = self._walker.bring(self._frontier, self._count.to_targets, pairs)
        return np.asarray(np.log(sums + _TIE_BREAK * (counts[pairs.indices] + 0.5)))


def _bounded(matrix: Matrix, scales: Array | None = None) -> Edges:
    """Plain edges, of which a hub keeps those that weigh most."""
    return within_fanout(plain_edges(matrix, scales), _FANOUT, lambda cells: matrix.data[cells])


def _profile_lengths(items_of: Matrix, features: Matrix, threads: ThreadPool) -> Array:
    """The length of the sum of each target's items.

    All those sums at once would take many times the graph's memory.
    """
    work = np.cumsum(items_of @ row_counts(features).astype(np.float64))
    cuts = np.unique([0, *np.searchsorted(work, np.arange(0, work[-1], _ENTRIES_AT_ONCE)), len(work)])
    lengths = np.empty(len(work), np.float32)

    def measure(start: int, end: int) -> None:
        profiles = items_of[start:end] @ features
        lengths[start:end] = np.sqrt(row_sums(profiles, profiles.data**2))

    threads.do([partial(measure, start, end) for start, end in pairwise(cuts)])
    return lengths
