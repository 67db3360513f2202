"""Finding the relations that say again what the predicted links say, and so would give held-out links away.

CITED_BY restates CITES, edge for edge. CO_AUTHOR restates the route Author-Paper-Author, and a user's LIKES_GENRE may
restate User-Movie-Genre. A relation is tested against each route of one or two hops that uses the predicted links:
how many of its edges lie along the route, beyond what chance gives, and how much of the route do they cover?
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    compact,
    ones_like,
    row_counts,
    row_numbers,
    values_at,
    with_data,
)
from pathemb.graph import Graph, Relation
from pathemb.graph.metapath import Hop, Hops, forwards
from pathemb.tasks.question import Question

_MOSTLY = 0.5
_NEARLY_ALL = 0.9
_SAMPLE = 400
_LEAST_EDGES = 10
_PAIRS_AT_ONCE = 2048
_MOST_RELATIONS = 24


@dataclass(frozen=True, eq=False)
class Restatement:
    """A relation whose edges follow from a `route`. If it `adds_edges`, many of them do not."""

    relation: Relation
    route: Hops
    adds_edges: bool = False

    def pruned(self, changed: dict[Relation, Relation]) -> Relation:
        """The relation as it would be, had it been worked out from the `changed` relations."""
        relation = changed.get(self.relation, self.relation)
        before = [ones_like(hop.matrix) for hop in self.route]
        after = [ones_like(replace(hop, relation=changed.get(hop.relation, hop.relation)).matrix) for hop in self.route]
        lost = compact(before[0] - after[0])
        if len(self.route) == 2:
            lost = compact(lost @ before[1] + after[0] @ (before[1] - after[1]))
        is_undirected = forwards(relation).either_way
        if is_undirected:
            lost = compact(lost + lost.T)
        lost.sort_indices()
        losses = values_at(lost, relation.matrix)
        touched = np.flatnonzero(losses)
        rows, columns, weights = relation.edges()
        left = _walks(after, rows[touched], columns[touched])
        if is_undirected:
            left += _walks(after, columns[touched], rows[touched])
        weights = weights.copy()
        weights[touched] *= left / (left + losses[touched])
        return replace(relation, matrix=with_data(relation.matrix, weights)).with_edges(weights > 0)


def restatements(question: Question) -> list[Restatement]:
    """The relations that restate the question's links. One with times of its own is cut off by them instead."""
    on_path = {hop.relation for hop in question.path}
    is_timed = question.path[0].relation.times is not None
    suspects = [
        relation
        for relation in question.graph.relations
        if relation not in on_path and len(relation) and not (is_timed and relation.times is not None)
    ]
    found = {relation: each for relation in suspects if (each := _copy_of_links(question, relation))}
    hops = [hop for hop in largest_hops(question.graph) if hop.relation not in found]
    coverages: dict[Restatement, float] = {}
    for relation in suspects:
        if relation not in found and len(relation) >= _LEAST_EDGES:
            for route in _routes(question, relation, [hop for hop in hops if hop.relation is not relation]):
                if _follows_from(forwards(relation), route):
                    coverages[Restatement(relation, route)] = _coverage(forwards(relation), route)
    # Two relations may each lie along a route through the other. The one that was worked out covers more of its route.
    for each in sorted(coverages, key=coverages.__getitem__, reverse=True):
        if not any(relation in found for relation in (each.relation, *(hop.relation for hop in each.route))):
            found[each.relation] = each
    return list(found.values())


def origin(question: Question, restated: Sequence[Restatement]) -> Hops | None:
    """The route that the predicted relation itself was worked out from, as BOUGHT is from Customer-Order-Product."""
    target, *more = question.path
    if more or len(target.relation) < _LEAST_EDGES:
        return None
    unusable = {target.relation, *(each.relation for each in restated)}
    hops = [hop for hop in largest_hops(question.graph) if hop.relation not in unusable]
    for route in _joining(hops, hops, target.start, target.end):
        if _precision(target, route) >= _NEARLY_ALL and _coverage(target, route) >= _NEARLY_ALL:
            return route
    return None


def is_mirrored(relation: Relation) -> bool:
    """Whether a directed relation holds nearly every edge both ways, and so is an undirected one written out."""
    if relation.source != relation.target or not relation.directed or not len(relation):
        return False
    rows, columns = _sample(relation.matrix)
    return bool(np.mean(relation.matrix[columns, rows] > 0) >= _NEARLY_ALL)


def largest_hops(graph: Graph) -> list[Hop]:
    """Each way along the relations with most edges. Their number is bounded, since routes grow with its square."""
    relations = sorted(graph.relations, key=len, reverse=True)[:_MOST_RELATIONS]
    return [hop for relation in graph.relations if relation in relations for hop in both_ways(relation)]


def both_ways(relation: Relation) -> list[Hop]:
    """The hops along a relation: one if it is undirected within a type, and otherwise two."""
    return list(dict.fromkeys([forwards(relation), forwards(relation).reversed()]))


def _copy_of_links(question: Question, relation: Relation) -> Restatement | None:
    if len(question.path) > 1:
        return None
    target = question.path[0].relation
    for hop in both_ways(target):
        if (hop.start, hop.end) == (relation.source, relation.target):
            own = forwards(relation).matrix
            shared = ones_like(own).multiply(hop.matrix).nnz
            if shared and shared >= _MOSTLY * min(own.nnz, hop.matrix.nnz):
                return Restatement(relation, (hop,), adds_edges=shared < _NEARLY_ALL * own.nnz)
    return None


def _routes(question: Question, relation: Relation, hops: Sequence[Hop]) -> Iterator[Hops]:
    """The routes between a relation's types that use the first hop of the question, whose edges are held out."""
    held = both_ways(question.path[0].relation)
    yield from ((hop,) for hop in held if (hop.start, hop.end) == (relation.source, relation.target))
    if _new_items_have(question, relation):
        return
    yield from _joining(held, hops, relation.source, relation.target)
    yield from _joining([hop for hop in hops if hop not in held], held, relation.source, relation.target)


def _new_items_have(question: Question, relation: Relation) -> bool:
    """A relation that items have before they have any link was not worked out from links."""
    if question.is_within_type or question.target_type in (relation.source, relation.target):
        return False
    is_new = row_counts(question.path[0].matrix) == 0
    if relation.source == question.item_type:
        return bool(row_counts(relation.matrix)[is_new].any())
    return relation.target == question.item_type and bool(column_counts(relation.matrix)[is_new].any())


def _joining(firsts: Sequence[Hop], seconds: Sequence[Hop], start: str, end: str) -> Iterator[Hops]:
    for first in firsts:
        for second in seconds:
            if first.start == start and first.end == second.start and second.end == end:
                yield first, second


def _follows_from(hop: Hop, route: Hops) -> bool:
    precision = _precision(hop, route)
    return precision >= _NEARLY_ALL or (precision >= _MOSTLY and _coverage(hop, route) >= _MOSTLY)


def _precision(hop: Hop, route: Hops) -> float:
    """The share of a hop's edges that lie along a route, on a scale where the same edges shuffled get 0."""
    rows, columns = _sample(hop.matrix)
    matrices = [each.matrix for each in route]
    last = route[-1].reversed().matrix if len(route) == 2 else None
    found = np.mean(_walks(matrices, rows, columns, last) > 0)
    if found < _MOSTLY:
        return 0.0
    by_chance = np.mean(_walks(matrices, rows, np.random.default_rng(0).permutation(columns), last) > 0)
    return float((found - by_chance) / (1 - by_chance)) if by_chance < _NEARLY_ALL else 0.0


def _coverage(hop: Hop, route: Hops) -> float:
    """The share of the pairs that a route joins, from some starts, that are edges of a hop."""
    starts = np.unique(_sample(route[0].matrix)[0])[:: _SAMPLE // 50]
    joined = ones_like(route[0].matrix[starts])
    for each in route[1:]:
        joined = compact(joined @ each.matrix)
    is_pair = starts[row_numbers(joined)] != joined.indices if hop.start == hop.end else np.ones(joined.nnz, bool)
    return float(np.mean(values_at(hop.matrix[starts], joined)[is_pair] > 0)) if is_pair.any() else 0.0


def _sample(matrix: Matrix) -> tuple[Array, Array]:
    """The rows and columns of evenly spaced cells."""
    cells = np.linspace(0, matrix.nnz - 1, min(matrix.nnz, _SAMPLE)).astype(np.int64)
    return np.searchsorted(matrix.indptr, cells, "right") - 1, matrix.indices[cells]


def _walks(matrices: Sequence[Matrix], starts: Array, ends: Array, last_reversed: Matrix | None = None) -> Array:
    """The number of walks along one or two matrices from each start to its end."""
    counts = np.zeros(len(starts), np.float32)
    if len(matrices) == 2 and last_reversed is None:
        last_reversed = compact(matrices[1].T)
    for first in range(0, len(starts), _PAIRS_AT_ONCE):
        some = slice(first, first + _PAIRS_AT_ONCE)
        if last_reversed is None:
            counts[some] = matrices[0][starts[some], ends[some]] > 0
        else:
            counts[some] = row_counts(compact(matrices[0][starts[some]].multiply(last_reversed[ends[some]])))
    return counts
