"""What is left out of an answer."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import Array, Matrix, compact, empty, one_cell_each, ones_like, row_numbers, values_at
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import Hops, parse, pattern
from pathemb.kernels.selection import Filter
from pathemb.tasks.question import Question, reach
from pathemb.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Exclusions:
    """The targets that some items must not be given.

    Attributes:
        pairs: A cell for each item and target that is left out.
        is_allowed: Marks the targets that may be given at all, if not all may.
        item_times, target_times: If given, a target that is later than an item is left out for it.
    """

    pairs: Matrix
    is_allowed: Array | None = None
    item_times: Array | None = None
    target_times: Array | None = None

    def permits(self, pairs: Matrix) -> Array:
        """Marks the stored cells of `pairs` that may be in an answer."""
        is_permitted: Array = values_at(self.pairs, pairs) == 0
        if self.is_allowed is not None:
            is_permitted &= self.is_allowed[pairs.indices]
        if self.item_times is not None and self.target_times is not None:
            is_permitted &= ~(self.target_times[pairs.indices] > self.item_times[row_numbers(pairs)])
        return is_permitted

    def within(self, is_allowed: Array) -> Exclusions:
        """These exclusions, and every target that the mask does not mark."""
        return replace(self, is_allowed=is_allowed if self.is_allowed is None else is_allowed & self.is_allowed)

    def adding(self, pairs: Matrix) -> Exclusions:
        """These exclusions, and the stored cells of `pairs`."""
        if not pairs.nnz:
            return self
        joined = compact(ones_like(self.pairs) + ones_like(pairs))
        joined.sort_indices()
        return replace(self, pairs=joined)

    def for_kernels(self) -> Filter:
        """The same rules, as arrays of the types that the kernels are compiled for."""
        return Filter(
            self.pairs.indptr,
            self.pairs.indices,
            np.empty(0, bool) if self.is_allowed is None else self.is_allowed,
            np.empty(0) if self.item_times is None else np.require(self.item_times, requirements="W"),
            np.empty(0) if self.target_times is None else np.require(self.target_times, requirements="W"),
        )

    def take(self, rows: slice) -> Exclusions:
        """The exclusions of some of the items."""
        item_times = None if self.item_times is None else self.item_times[rows]
        return replace(self, pairs=compact(self.pairs[rows]), item_times=item_times)


@dataclass(frozen=True, eq=False)
class Filters:
    """What a user asks for beyond the usual.

    Attributes:
        include_known: Whether known targets may be in the answer.
        paths: Whatever these reach from an item is left out.
        among: Marks the only targets to choose among.
    """

    include_known: bool = False
    paths: tuple[Hops, ...] = ()
    among: Array | None = None

    def exclusions(self, question: Question, items: Task) -> Exclusions:
        found = usual_exclusions(question, items, include_known=self.include_known)
        for path in self.paths:
            found = found.adding(_reached(question, items, path))
        return found if self.among is None else found.within(self.among)

    @property
    def are_usual(self) -> bool:
        return not self.include_known and not self.paths and self.among is None


def usual_exclusions(question: Question, items: Task, *, include_known: bool = False) -> Exclusions:
    """An item's known targets, the item itself and, where links look back in time, all that is later."""
    exclusions = Exclusions(empty(*items.labels.shape))
    if not include_known:
        exclusions = exclusions.adding(items.labels)
    if question.is_within_type:
        exclusions = exclusions.adding(compact(own_nodes(question, items)[:, : items.labels.shape[1]]))
    if question.looks_back and items.times is not None:
        exclusions = replace(exclusions, item_times=items.times, target_times=question.node_times(question.target_type))
    return exclusions


def own_nodes(question: Question, items: Task) -> Matrix:
    """A cell for each item that is a node of the question's graph, in that node's column."""
    keys = question.graph.nodes[question.item_type]
    found = keys.find(items.items) if items.item_type else np.full(len(items.items), -1)
    return one_cell_each(found, len(keys))


def excluded_path(graph: Graph, text: str, start: str, end: str) -> Hops:
    """A path whose ends a user wants left out. It must lead from the type `start` to the type `end`."""
    path = parse(graph, text)
    if (path[0].start, path[-1].end) != (start, end):
        raise PathembError(
            f"The path {text!r} leads from {path[0].start} to {path[-1].end}, so it leaves nothing out. "
            f"Name one from {start} to {end}."
        )
    return path


def _reached(question: Question, items: Task, path: Hops) -> Matrix:
    """All that a path reaches. It starts from an item's edges in the graph, and from those that the item was given."""
    first, *others = path
    starts = own_nodes(question, items) @ first.matrix
    if len(question.path) == 1 and _covers(path, question.path):
        starts = starts + _as_wide(items.labels, starts)
    elif first.end in items.features and any(_covers(path, (hop,)) for hop in question.features):
        starts = starts + _as_wide(items.features[first.end], starts)
    matrices = [compact(starts), *(hop.matrix for hop in others)]
    return compact(reach([ones_like(matrix) for matrix in matrices], pattern(path))[:, : items.labels.shape[1]])


def _covers(path: Hops, other: Hops) -> bool:
    """Whether the first hop of a path walks all the edges that the first hop of another does."""
    return path[0] == other[0] or (path[0].either_way and path[0].relation is other[0].relation)


def _as_wide(matrix: Matrix, like: Matrix) -> Matrix:
    return Matrix((matrix.data, matrix.indices, matrix.indptr), shape=like.shape)
