"""How much each neighbour counts in smoothing.

A paper has many words and one venue. Were every edge to count alike, the words would drown the venue. So a relation
counts by how alike the nodes are that it brings together, and by only the square root of its number of edges.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, from_cells, reciprocal, row_counts, row_numbers, scale_rows
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.graph.metapath import Hop, build_matrices, hops_from
from pathemb.threads import ThreadPool

_MOST_SIDES = 8
_FELLOWS = 1024
_USUAL_COHERENCE = 0.3
_LEAST_COHERENCE = 0.01
_DOUBT = 0.7


@dataclass(frozen=True, eq=False)
class Side:
    """A relation as the nodes at one of its ends see it.

    Attributes:
        matrix: Their edges, weighted against those of their other relations.
        rows: The table's rows for the other end.
        factors: How much each of those counts.
    """

    matrix: Matrix
    rows: slice
    factors: Array


def all_sides(graph: Graph, factors: Array, signs: Array, threads: ThreadPool) -> dict[str, list[Side]]:
    """For each node type, a side for each of its relations, or one for them all if they are many.

    Args:
        factors: How much each row of the table counts as a neighbour.
        signs: The packed signs of the table's rows.
    """
    layout = Layout(graph)
    hops = {node_type: list(hops_from(graph, node_type)) for node_type in graph.nodes}
    every = [hop for own in hops.values() for hop in own]

    def set_up(hop: Hop) -> Side:
        rows = layout[hop.end]
        if len(hops[hop.start]) == 1:
            return Side(hop.matrix, rows, factors[rows])
        own_signs = signs[layout[hop.start]]
        return Side(weighted_edges(hop, factors[rows], lambda nodes: own_signs[nodes]), rows, factors[rows])

    build_matrices(every, threads)
    found = dict(zip(every, threads.map(set_up, every), strict=True))
    sides = {node_type: [found[hop] for hop in own] for node_type, own in hops.items()}
    return {name: [_joined(own, factors)] if len(own) > _MOST_SIDES else own for name, own in sides.items()}


def weighted_edges(hop: Hop, factors: Array, signs_of: Callable[[Array], Array]) -> Matrix:
    """A hop's edges, weighted against those of the other relations at its start.

    Args:
        factors: How much each node at its end counts.
        signs_of: Gives the packed signs of some nodes at its start.
    """
    coherence = _coherence(signs_of(_fellows(hop)))
    return scale_rows(hop.matrix, coherence * reciprocal(np.sqrt(hop.matrix @ factors)))


def _joined(sides: list[Side], factors: Array) -> Side:
    """Each side costs a pass over all the nodes, however few its edges are."""
    rows = np.concatenate([row_numbers(side.matrix) for side in sides])
    columns = np.concatenate([side.rows.start + side.matrix.indices for side in sides])
    weights = np.concatenate([side.matrix.data for side in sides])
    return Side(from_cells(rows, columns, weights, (sides[0].matrix.shape[0], len(factors))), slice(None), factors)


def _coherence(fellows_signs: Array) -> np.float32:
    """The mean cosine of two nodes that share a neighbour, from the packed signs of some such pairs."""
    if not fellows_signs.size:
        return np.float32(_USUAL_COHERENCE)
    first, second = fellows_signs
    # The share of signs that differ is the angle over pi. Two vectors have about `dim` positive ones between them.
    dim = np.bitwise_count(first).sum(axis=1) + np.bitwise_count(second).sum(axis=1)
    angles = np.pi * np.bitwise_count(first ^ second).sum(axis=1) / np.maximum(dim, 1)
    return np.float32(max(np.cos(angles).mean(), _LEAST_COHERENCE))


def doubts(graph: Graph) -> Array:
    """For each row of the table, a number that grows as its node has fewer edges than is usual in its type."""
    layout = Layout(graph)
    counts = np.zeros(layout.size, np.float32)
    for relation in graph.relations:
        counts[layout[relation.source]] += row_counts(relation.matrix)
        counts[layout[relation.target]] += column_counts(relation.matrix)
    found = reciprocal(np.sqrt(counts))
    for node_type in graph.nodes:
        own = counts[layout[node_type]]
        if own.any():
            usual = np.exp(np.average(np.log(np.maximum(own, 1)), weights=own))
            found[layout[node_type]] -= usual**-0.5
    return np.asarray(_DOUBT * np.maximum(found, 0))


def _fellows(hop: Hop) -> Array:
    """Pairs of different nodes, drawn by a step along the hop and a step back."""
    random = np.random.default_rng(0)

    def step(matrix: Matrix, nodes: Array) -> Array:
        return np.asarray(matrix.indices[random.integers(matrix.indptr[nodes], matrix.indptr[nodes + 1])])

    linked = np.flatnonzero(row_counts(hop.matrix))
    nodes = random.choice(linked, min(_FELLOWS, 4 * len(linked)))
    others = step(hop.reversed().matrix, step(hop.matrix, nodes))
    return np.stack([nodes, others])[:, nodes != others]
