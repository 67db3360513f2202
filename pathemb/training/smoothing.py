"""Vectors from neighbours: smoothing after training, and vectors for nodes that training did not reach."""

from functools import cached_property

import numpy as np

from pathemb.arrays import Array, aligned, compact, reciprocal, row_norms, unit_rows
from pathemb.features.pooling import add_neighbours
from pathemb.graph import Graph
from pathemb.graph.layout import Layout, degrees
from pathemb.graph.metapath import hops_from
from pathemb.machine import release_memory
from pathemb.threads import ThreadPool
from pathemb.training.neighbours import Side, doubts, sides_of

_INERTIA = 0.5
_DETAIL = 0.2
_EARLY_RANK = 4  # Directions left at which to stop, in the first third of the rounds,
_LATE_RANK = 12  # and after that.
_BLOCK = 32_768
FILL_ROUNDS = 4
_VANISHED = 1e-9


class Smoother:
    """Averages each vector with its neighbours', in place, a round at a time.

    Averaging spreads what each node learned to those around it, but in the end would make all vectors alike. So it
    stops once they span only a few directions, and then the signs of each starting vector are added back, which
    keeps a node's nearest neighbours apart from the rest.
    """

    def __init__(self, graph: Graph, table: Array, trained: Array, threads: ThreadPool) -> None:
        release_memory()
        self._graph = graph
        self._layout = Layout(graph)
        self._table = table[: self._layout.size]
        self._trained = trained
        self._threads = threads
        self._factors = neighbour_factors(graph)
        self._probes = probe_pairs(trained)

    def begin(self) -> Array:
        """Centres the vectors, and returns their signs for `finish`."""
        for node_type in self._graph.nodes:
            self._centre(self._layout[node_type])
        blocks = np.array_split(self._table, 1 + len(self._table) // _BLOCK)
        return np.concatenate([signs_of(block) for block in blocks])

    def wants_round(self, done: int, most_rounds: int) -> bool:
        return wants_round(self._table[self._probes], done, most_rounds)

    def average(self, signs: Array) -> None:
        """One round. It goes by blocks, so that no thread reads what another writes, and needs no second table."""
        for node_type, sides in self._sides.items():
            rows = self._layout[node_type]
            factors = [self._factors[side.rows] * side.coherence(signs) for side in sides]
            for first in range(0, rows.stop - rows.start, _BLOCK):
                self._average_block(self._table[rows][first : first + _BLOCK], first, sides, factors)
            self._centre(rows)

    def finish(self, signs: Array) -> None:
        doubt = doubts(self._graph)

        def add_detail(start: int, end: int) -> None:
            rows = slice(start, end)
            self._table[rows] = moved_aside(with_detail(self._table[rows], signs[rows]), doubt[rows])

        self._threads.split(add_detail, len(self._table), 2048)

    @cached_property
    def _sides(self) -> dict[str, list[Side]]:
        graph = self._graph.uncached()
        found = {node_type: sides_of(graph, self._layout, node_type, self._factors) for node_type in graph.nodes}
        release_memory()
        return found

    def _average_block(self, block: Array, first: int, sides: list[Side], factors: list[Array]) -> None:
        sums = aligned(*block.shape)
        for side, side_factors in zip(sides, factors, strict=True):
            add_neighbours(side.matrix, side_factors, self._table[side.rows], sums, self._threads, first)

        def mix(start: int, end: int) -> None:
            block[start:end] = mixed(block[start:end], sums[start:end])

        self._threads.split(mix, len(block), 1024)

    def _centre(self, rows: slice) -> None:
        vectors = self._table[rows]
        trained = self._trained[rows]
        total = np.einsum("i,ij->j", trained.astype(np.float32), vectors)
        count = int(trained.sum())

        def centre(start: int, end: int) -> None:
            vectors[start:end] = centred(vectors[start:end], trained[start:end], total, count)

        self._threads.split(centre, len(vectors), 1024)


def neighbour_factors(graph: Graph) -> Array:
    """How much each node counts as a neighbour: a hub counts less."""
    factors = reciprocal(np.sqrt(degrees(graph)))
    return np.asarray(factors / factors.max())


def probe_pairs(trained: Array) -> Array:
    """The rows of some random pairs of trained nodes."""
    return np.random.default_rng(0).choice(np.flatnonzero(trained), (2, 8192))


def wants_round(probes: Array, done: int, most_rounds: int) -> bool:
    """Whether the vectors of the `probe_pairs` span enough directions for another round."""
    least_rank = min(_EARLY_RANK if done < most_rounds / 3 else _LATE_RANK, probes.shape[2] / 4)
    # For unit vectors, the mean squared cosine is one over the number of directions that they span.
    cosines = np.einsum("ij,ij->i", *probes)
    return done < most_rounds and bool(np.square(cosines).mean() <= 1 / least_rank)


def mixed(vectors: Array, neighbour_sums: Array) -> Array:
    """Each vector, moved towards its neighbours'."""
    return np.asarray((unit_rows(neighbour_sums) + _INERTIA * vectors) / (1 + _INERTIA))


def centred(vectors: Array, trained: Array, total: Array, count: int) -> Array:
    """Unit vectors about their type's mean, which would otherwise swamp them; and zeros for the untrained.

    The type has `count` trained vectors, which add up to `total`. A small type has no telling mean.
    """
    mean = total / np.float32(count) if count >= 8 else 0
    units = unit_rows(vectors - np.float32(0.999) * mean)
    units[~trained] = 0
    return units


def signs_of(vectors: Array) -> Array:
    """A bit for each entry."""
    return np.packbits(vectors > 0, axis=1)


def with_detail(vectors: Array, signs: Array) -> Array:
    """Smoothed vectors, with a little of the signs that they started with."""
    detail = np.where(vectors != 0, np.unpackbits(signs, axis=1) - np.float32(0.5), np.float32(0))
    return unit_rows(vectors + _DETAIL * unit_rows(detail))


def moved_aside(vectors: Array, doubt: Array) -> Array:
    """Unit vectors, each moved along one shared direction by its `doubt`.

    A film with one rating has little more than its rater's vector, and thousands of such films would crowd round the
    well-known ones. Moved aside together, they keep what is known of them.
    """
    direction = unit_rows((vectors != 0).astype(np.float32))
    return unit_rows(vectors + doubt[:, None] * direction)


def revive(vectors: Array, trained: Array, seed: int) -> None:
    """Gives a random direction to each trained vector that has shrunk to nothing.

    That is the optimum where all nodes are alike, as in a triangle, but a vector of zeros has no cosines.
    """
    vanished = np.flatnonzero(trained & (row_norms(vectors) < _VANISHED))
    vectors[vanished] = unit_rows(np.random.default_rng(seed).standard_normal((len(vanished), vectors.shape[1])))


def neighbour_means(
    graph: Graph, table: Array, known: Array, node_type: str, nodes: Array, threads: ThreadPool
) -> tuple[Array, Array]:
    """Of some nodes of a type, the rows of those with `known` neighbours, and the weighted means of these."""
    layout = Layout(graph)
    sums = aligned(len(nodes), table.shape[1])
    weights = np.zeros(len(nodes), np.float32)
    for hop in hops_from(graph, node_type) if len(nodes) else ():
        matrix = compact(hop.matrix[nodes])
        present = known[layout[hop.end]].astype(np.float32)
        add_neighbours(matrix, present, table[layout[hop.end]], sums, threads)
        weights += matrix @ present
    linked = weights > 0
    return layout[node_type].start + nodes[linked], sums[linked] / weights[linked, None]


def fill(graph: Graph, table: Array, known: Array, threads: ThreadPool) -> None:
    """Gives each node that is not `known` the mean of its neighbours that are, and marks it."""
    layout = Layout(graph)
    linked = degrees(graph) > 0
    for _ in range(FILL_ROUNDS):
        for node_type in graph.nodes:
            missing = np.flatnonzero(linked[layout[node_type]] & ~known[layout[node_type]])
            rows, means = neighbour_means(graph, table, known, node_type, missing, threads)
            table[rows] = means
            known[rows] = True
