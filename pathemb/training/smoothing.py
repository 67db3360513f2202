"""Vectors from neighbours: smoothing after training, and vectors for nodes that training did not reach."""

import numpy as np

from pathemb.arrays import Array, aligned, compact, reciprocal, row_norms, unit_rows
from pathemb.features.pooling import add_neighbours
from pathemb.graph import Graph
from pathemb.graph.layout import Layout, degrees
from pathemb.graph.metapath import hops_from
from pathemb.kernels import pool, units
from pathemb.machine import release_memory
from pathemb.storage.scratch import pieces
from pathemb.threads import ThreadPool
from pathemb.training.neighbours import Side, all_sides, doubts

_INERTIA = 0.5
_DETAIL = 0.2
_EARLY_RANK = 4  # Directions left at which to stop, in the first third of the rounds,
_LATE_RANK = 12  # and after that.
_BLOCK = 32_768
_LEAST_PIECE = 256
_MOST_PIECE = 4096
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
        self._sides: dict[str, list[Side]] = {}
        self._sums = aligned(min(_BLOCK, len(self._table)), table.shape[1])

    def begin(self) -> Array:
        """Centres the vectors, and returns their signs for `finish`."""
        for node_type in self._graph.nodes:
            self._centre(self._layout[node_type])
        signs = np.empty((len(self._table), self._table.shape[1] // 8), np.uint8)

        def note_signs(start: int, end: int) -> None:
            signs[start:end] = signs_of(self._table[start:end])

        self._threads.split(note_signs, len(signs), self._piece(len(signs)))
        return signs

    def wants_round(self, done: int, most_rounds: int) -> bool:
        firsts, seconds = self._probes
        cosines = np.empty(len(firsts), np.float32)

        def measure(start: int, end: int) -> None:
            units.dot_rows(self._table, firsts[start:end], seconds[start:end], cosines[start:end])

        self._threads.split(measure, len(cosines), self._piece(len(cosines)))
        return _wants_round(cosines, self._table.shape[1], done, most_rounds)

    def average(self, signs: Array) -> None:
        """One round. It goes by blocks, so that no thread reads what another writes, and needs no second table."""
        if not self._sides:
            self._sides = all_sides(self._graph.uncached(), self._factors, signs, self._threads)
            release_memory()
        for node_type, sides in self._sides.items():
            rows = self._layout[node_type]
            for first in range(0, rows.stop - rows.start, _BLOCK):
                self._average_block(self._table[rows][first : first + _BLOCK], first, sides)
            self._centre(rows)

    def finish(self, signs: Array) -> None:
        doubt = doubts(self._graph)

        def add_detail(start: int, end: int) -> None:
            rows = slice(start, end)
            self._table[rows] = moved_aside(with_detail(self._table[rows], signs[rows]), doubt[rows])

        self._threads.split(add_detail, len(self._table), 2048)

    def _piece(self, rows: int) -> int:
        """How many rows make a job: enough to outweigh handing it out."""
        return min(max(-(-rows // self._threads.size), _LEAST_PIECE), _MOST_PIECE)

    def _average_block(self, block: Array, first: int, sides: list[Side]) -> None:
        def add_up(start: int, end: int) -> None:
            sums = self._sums[start:end]
            sums.fill(0)
            for side in sides:
                matrix = side.matrix
                indptr = matrix.indptr[first + start :]
                pool.add_rows(indptr, matrix.indices, matrix.data, side.factors, self._table[side.rows], sums)

        piece = self._piece(len(block))
        self._threads.split(add_up, len(block), max(piece // 4, _LEAST_PIECE))  # Hubs make the pieces uneven.
        self._threads.split(lambda start, end: _mix(block[start:end], self._sums[start:end]), len(block), piece)

    def _centre(self, rows: slice) -> None:
        vectors = self._table[rows]
        trained = self._trained[rows]
        piece = self._piece(len(vectors))
        totals = aligned(len(vectors) // piece + 1, vectors.shape[1])

        def add_up(start: int, end: int) -> None:
            units.add_up(vectors[start:end], trained[start:end], totals[start // piece])

        self._threads.split(add_up, len(vectors), piece)
        mean = _centre_of(totals.sum(axis=0), int(np.count_nonzero(trained)))
        self._threads.split(
            lambda start, end: units.centre(vectors[start:end], trained[start:end], mean), len(vectors), piece
        )


def neighbour_factors(graph: Graph) -> Array:
    """How much each node counts as a neighbour: a hub counts less."""
    factors = reciprocal(np.sqrt(degrees(graph)))
    return np.asarray(factors / factors.max())


def probe_pairs(trained: Array) -> Array:
    """The rows of some random pairs of trained nodes."""
    return np.random.default_rng(0).choice(np.flatnonzero(trained), (2, 8192))


def wants_round(probes: Array, done: int, most_rounds: int) -> bool:
    """Whether the vectors of the `probe_pairs` span enough directions for another round."""
    return _wants_round(np.einsum("ij,ij->i", *probes), probes.shape[2], done, most_rounds)


def _wants_round(cosines: Array, width: int, done: int, most_rounds: int) -> bool:
    least_rank = min(_EARLY_RANK if done < most_rounds / 3 else _LATE_RANK, width / 4)
    # For unit vectors, the mean squared cosine is one over the number of directions that they span.
    return done < most_rounds and bool(np.square(cosines).mean() <= 1 / least_rank)


def mixed(vectors: Array, neighbour_sums: Array) -> Array:
    """Each vector, moved towards its neighbours'."""
    moved = np.array(vectors)
    _mix(moved, neighbour_sums)
    return moved


def _mix(vectors: Array, neighbour_sums: Array) -> None:
    units.mix_in(vectors, _INERTIA / (1 + _INERTIA), neighbour_sums, 1 / (1 + _INERTIA))


def centred(vectors: Array, trained: Array, total: Array, count: int) -> Array:
    """Unit vectors about their type's mean, which would otherwise swamp them; and zeros for the untrained.

    The type has `count` trained vectors, which add up to `total`.
    """
    moved = np.array(vectors)
    units.centre(moved, np.array(trained), _centre_of(total, count))
    return moved


def _centre_of(total: Array, count: int) -> Array:
    """Nearly the mean. A small type has no telling mean."""
    return np.asarray(total * (0.999 / count if count >= 8 else 0), np.float32)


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
        present = known[layout[hop.end]].astype(np.float32, copy=False)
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
            known_before = known.astype(np.float32)
            for piece in pieces(len(missing), table.shape[1]):
                rows, means = neighbour_means(graph, table, known_before, node_type, missing[piece], threads)
                table[rows] = means
                known[rows] = True
