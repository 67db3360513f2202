"""The arrays that the kernels of walks read, and calls to those kernels."""

from collections.abc import Callable

import numpy as np

from pathemb.arrays import Array, Matrix, keep_cells, reciprocal, row_counts, row_sums, with_data
from pathemb.kernels import walks
from pathemb.kernels.walks import MEASURES, Edges, Frontier, Tally
from pathemb.tasks.exclusions import Exclusions

_DAMPING = 0.25  # Overlap falls with this power of the degree at each end of an edge.
_WIDEST = 1e4
_NO_VALUES = np.empty(0, np.float32)


def end_damping(matrix: Matrix, unit: np.float32) -> Array:
    """What overlap is multiplied by on arriving at each column."""
    arriving = np.ones(matrix.shape[0], np.float32) @ in_units(matrix, unit)
    return np.asarray(np.where(arriving > 0, arriving, 1) ** -_DAMPING, np.float32)


def damped_edges(matrix: Matrix, recency: Array | None, entering: Array, fanout: int, *, follows_latest: bool) -> Edges:
    """A matrix's edges. A hub keeps the `fanout` that weigh most, but is damped as the hub that it is."""
    edges = rows_as_edges(matrix, recency, entering, follows_latest=follows_latest)

    def worth(cells: slice) -> Array:
        """Of edges that are otherwise alike, those to the nodes with fewest edges say most."""
        values: Array = matrix.data[cells] * entering[matrix.indices[cells]] ** 0.1
        return values if recency is None else values * recency[cells]

    keep = within_fanout(matrix, fanout, worth)
    kept = keep_cells(matrix, keep)
    kept_recency = edges.recency if recency is None or kept is matrix else recency[keep]
    return edges._replace(indptr=kept.indptr, indices=kept.indices, weights=kept.data, recency=kept_recency)


def within_fanout(matrix: Matrix, fanout: int, worth: Callable[[slice], Array]) -> Array:
    """Marks the `fanout` cells of each row that are worth most."""
    keep = np.ones(matrix.nnz, bool)
    for hub in np.flatnonzero(row_counts(matrix) > fanout):
        cells = slice(matrix.indptr[hub], matrix.indptr[hub + 1])
        keep[cells][np.argpartition(-worth(cells), fanout)[fanout:]] = False
    return keep


def mean_weight(matrix: Matrix) -> np.float32:
    """Weights are divided by this, so that their unit does not matter."""
    return np.float32(matrix.data.mean(dtype=np.float64) if matrix.nnz else 1)


def in_units(matrix: Matrix, unit: np.float32) -> Matrix:
    """The weights as multiples of `unit`, within a range in which the product of a few fits a float."""
    if unit == 1 and (matrix.data == 1).all():
        return matrix
    with np.errstate(over="ignore"):
        weights = matrix.data / unit
    return with_data(matrix, np.clip(weights, 1 / _WIDEST, _WIDEST, out=weights))


def rows_as_edges(matrix: Matrix, recency: Array | None, entering: Array, *, follows_latest: bool) -> Edges:
    """All the edges of a matrix, with a given damping at their ends. See `Question` for `follows_latest`."""
    shares = reciprocal(row_sums(matrix))
    leaving = shares**_DAMPING
    if recency is None:
        return Edges(matrix.indptr, matrix.indices, matrix.data, _NO_VALUES, shares, np.sqrt(shares), leaving, entering)
    if follows_latest:
        shares = reciprocal(row_sums(matrix, matrix.data * recency))
    calming = np.sqrt(reciprocal(row_sums(matrix, matrix.data * recency**2)))
    return Edges(matrix.indptr, matrix.indices, matrix.data, recency, shares, calming, leaving, entering)


def plain_edges(matrix: Matrix, scales: Array | None = None) -> Edges:
    """Edges along which overlap is multiplied by the weights and by the `scales` of the ends, and by nothing else."""
    ones = np.ones(matrix.shape[0], np.float32)
    entering = np.ones(matrix.shape[1], np.float32) if scales is None else scales.astype(np.float32, copy=False)
    return Edges(matrix.indptr, matrix.indices, matrix.data, _NO_VALUES, ones, ones, ones, entering)


def frontier_of(matrix: Matrix) -> Frontier:
    """Walks that start at the cells of each row."""
    return Frontier(matrix.indptr, matrix.indices, matrix.data, matrix.data, matrix.data)


class Walker:
    """Takes steps for one thread, among node types of at most `most_nodes` nodes."""

    def __init__(self, most_nodes: int) -> None:
        # The kernel's places count from 1.
        self._tally = Tally(
            places=np.zeros(most_nodes, np.int32),
            nodes=np.empty(most_nodes + 1, np.int32),
            sums=np.empty((most_nodes + 1, 3), np.float32),
            strengths=np.empty(most_nodes + 1, np.float32),
        )

    def advance(self, frontier: Frontier, edges: Edges, exclusions: Exclusions, beam: int) -> Frontier:
        """The `beam` best nodes that each query reaches next, but for the excluded ones."""
        beam = min(beam, len(edges.entering))
        room = (len(frontier.indptr) - 1) * beam + 1
        values = np.empty((3, room), np.float32)
        out = Frontier(np.zeros(len(frontier.indptr), np.int32), np.empty(room, np.int32), *values)
        walks.advance(frontier, edges, exclusions.for_kernels(), beam, self._tally, out)
        count = out.indptr[-1]
        return Frontier(out.indptr, out.nodes[:count], *values[:, :count])

    def arrive(self, frontier: Frontier, edges: Edges, pairs: Matrix, out: Array, column: int) -> None:
        """Adds the measures of the last step to the row of `out` for each stored cell of `pairs`."""
        walks.arrive(frontier, edges, pairs.indptr, pairs.indices, self._tally.places, out, column)

    def bring(self, frontier: Frontier, edges: Edges, pairs: Matrix, measure: str = "overlap") -> Array:
        """One measure that the last step brings to each stored cell of `pairs`."""
        measures = np.zeros((pairs.nnz, len(MEASURES)), np.float32)
        self.arrive(frontier, edges, pairs, measures, 0)
        return measures[:, MEASURES.index(measure)]
