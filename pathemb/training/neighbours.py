"""How much each neighbour counts in smoothing.

A paper has many words and one venue. Were every edge to count alike, the words would drown the venue. So a relation
counts by how alike the nodes are that it brings together, and by only the square root of its number of edges.
"""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, reciprocal, row_counts, scale_rows
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.graph.metapath import Hop, hops_from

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
        fellows: The table's rows for some pairs of them that share a neighbour, as two arrays.
    """

    matrix: Matrix
    rows: slice
    fellows: Array

    def coherence(self, signs: Array) -> np.float32:
        """The mean cosine of two nodes that share a neighbour, from the packed `signs` of the table's rows."""
        if not self.fellows.size:
            return np.float32(_USUAL_COHERENCE)
        first, second = signs[self.fellows]
        # The share of signs that differ is the angle over pi. Two vectors have about `dim` positive ones between them.
        dim = np.bitwise_count(first).sum(axis=1) + np.bitwise_count(second).sum(axis=1)
        angles = np.pi * np.bitwise_count(first ^ second).sum(axis=1) / np.maximum(dim, 1)
        return np.float32(max(np.cos(angles).mean(), _LEAST_COHERENCE))


def sides_of(graph: Graph, layout: Layout, node_type: str, factors: Array) -> list[Side]:
    """A side for each relation of a node type. `factors` says how much each row of the table counts as a neighbour."""
    hops = list(hops_from(graph, node_type))
    if len(hops) == 1:
        return [Side(hops[0].matrix, layout[hops[0].end], fellows=np.empty((2, 0), np.int32))]
    sides = []
    for hop in hops:
        rows = layout[hop.end]
        damped = scale_rows(hop.matrix, reciprocal(np.sqrt(hop.matrix @ factors[rows])))
        sides.append(Side(damped, rows, layout[node_type].start + _fellows(hop)))
    return sides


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
