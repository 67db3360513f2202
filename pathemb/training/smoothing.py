"""Vectors from neighbours: smoothing after training, and vectors for nodes that training did not reach."""

from collections.abc import Iterator

import numpy as np

from pathemb.arrays import Array, Matrix, compact, reciprocal, unit_rows
from pathemb.graph import Graph
from pathemb.graph.metapath import hops_from
from pathemb.machine import ThreadPool, release_memory
from pathemb.table import Layout, add_pooled, aligned

_INERTIA = 0.5
_DETAIL = 0.2
_EARLY_RANK, _LATE_RANK = 4, 12  # Directions left at which to stop: in the first third of the rounds, and after.
_BLOCK = 32_768
_FILL_ROUNDS = 4


def degrees(graph: Graph) -> Array:
    """The summed weight of each node's edges."""
    layout, found = Layout(graph), np.zeros(graph.node_count, np.float32)
    for relation in graph.relations:
        found[layout[relation.source]] += relation.matrix.sum(axis=1)
        found[layout[relation.target]] += relation.matrix.sum(axis=0)
    return found


def smooth(graph: Graph, table: Array, trained: Array, most_rounds: int, crew: ThreadPool) -> Iterator[None]:
    """Averages each vector with its neighbours', in place, yielding after each round.

    It stops early if the vectors come to span only a few directions, since they would soon all be alike.
    Then the signs of each starting vector are added back, which keeps a node's nearest neighbours apart from the rest.
    """
    release_memory()
    layout, factors = Layout(graph), reciprocal(np.sqrt(degrees(graph)))
    factors /= factors.max()

    def restore(start: int, end: int) -> None:
        rows, signs = table[start:end], np.unpackbits(detail[start:end], axis=1) - np.float32(0.5)
        table[start:end] = unit_rows(rows + _DETAIL * unit_rows(signs * (rows != 0)))

    for kind in graph.nodes:
        _centre(table[layout[kind]], trained[layout[kind]], crew)
    detail = np.concatenate(
        [np.packbits(part > 0, axis=1) for part in np.array_split(table[: layout.size], 1 + layout.size // _BLOCK)]
    )
    private = graph.uncached()
    hops = {kind: [(hop.matrix, layout[hop.end]) for hop in hops_from(private, kind)] for kind in graph.nodes}
    release_memory()
    pairs = np.random.default_rng(0).choice(np.flatnonzero(trained), (2, 8192))
    for done in range(most_rounds):
        least = min(_EARLY_RANK if done < most_rounds / 3 else _LATE_RANK, table.shape[1] / 4)
        # For unit vectors, the mean squared cosine is one over the number of directions that they span.
        if np.square(np.einsum("ij,ij->i", *table[pairs])).mean() > 1 / least:
            break
        for kind in graph.nodes:
            _average(table, layout[kind], hops[kind], factors, crew)
            _centre(table[layout[kind]], trained[layout[kind]], crew)
        yield
    crew.split(restore, layout.size, 2048)


def _average(table: Array, rows: slice, hops: list[tuple[Matrix, slice]], factors: Array, crew: ThreadPool) -> None:
    """A block at a time, so that threads read nothing that another writes, and no second table is needed."""
    for first in range(0, rows.stop - rows.start, _BLOCK):
        block = table[rows][first : first + _BLOCK]
        sums = aligned(*block.shape)
        for matrix, neighbours in hops:
            add_pooled(matrix, factors[neighbours], table[neighbours], sums, crew, first)

        def mix(start: int, end: int, block: Array = block, sums: Array = sums) -> None:
            block[start:end] = (unit_rows(sums[start:end]) + _INERTIA * block[start:end]) / (1 + _INERTIA)

        crew.split(mix, len(block), 1024)


def _centre(vectors: Array, trained: Array, crew: ThreadPool) -> None:
    """Unit vectors about their mean, which would otherwise swamp them. A type with few nodes has no telling mean."""
    count = trained.sum()
    mean = np.einsum("i,ij->j", trained.astype(np.float32), vectors) / np.float32(count) if count >= 8 else 0

    def centre(start: int, end: int) -> None:
        vectors[start:end] = unit_rows(vectors[start:end] - np.float32(0.999) * mean) * trained[start:end, None]

    crew.split(centre, len(vectors), 1024)


def neighbour_means(
    graph: Graph, table: Array, known: Array, kind: str, nodes: Array, crew: ThreadPool
) -> tuple[Array, Array]:
    """Of some nodes of a type, the rows of those with `known` neighbours, and the weighted means of these."""
    layout = Layout(graph)
    sums, weights = aligned(len(nodes), table.shape[1]), np.zeros(len(nodes), np.float32)
    for hop in hops_from(graph, kind) if len(nodes) else ():
        matrix, present = compact(hop.matrix[nodes]), known[layout[hop.end]].astype(np.float32)
        add_pooled(matrix, present, table[layout[hop.end]], sums, crew)
        weights += matrix @ present
    linked = weights > 0
    return layout[kind].start + nodes[linked], sums[linked] / weights[linked, None]


def fill(graph: Graph, table: Array, known: Array, crew: ThreadPool) -> None:
    """Gives each node that is not `known` the mean of its neighbours that are, and marks it."""
    layout, linked = Layout(graph), degrees(graph) > 0
    for _ in range(_FILL_ROUNDS):
        for kind in graph.nodes:
            missing = np.flatnonzero(linked[layout[kind]] & ~known[layout[kind]])
            rows, table[rows] = neighbour_means(graph, table, known, kind, missing, crew)
            known[rows] = True
