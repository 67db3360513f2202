"""The arrays that the kernels of walks read, and calls to those kernels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathemb.arrays import LARGEST_INT32, Array, Matrix, ones, reciprocal, row_sums, with_data
from pathemb.kernels import walks
from pathemb.kernels.walks import MEASURES, Cells, Edges, Frontier, Tally
from pathemb.tasks.exclusions import Exclusions

_DAMPING = 0.25  # Overlap falls with this power of the degree at each end of an edge.
_WIDEST = 1e4
_NO_VALUES = np.empty(0, np.float32)


class Weights(NamedTuple):
    """A matrix, and the weight in it that counts as 1, so that the user's unit does not matter."""

    matrix: Matrix
    unit: np.float32


def end_damping(weights: Weights) -> Array:
    """What overlap is multiplied by on arriving at each column."""
    arriving = np.full(weights.matrix.shape[0], 1 / weights.unit, np.float32) @ weights.matrix
    return np.asarray(np.where(arriving > 0, arriving, 1) ** -_DAMPING, np.float32)


def damped_edges(
    weights: Weights, recency: Array | None, entering: Array, fanout: int, *, follows_latest: bool
) -> Edges:
    """A matrix's edges. A hub keeps the `fanout` that weigh most, but is damped as the hub that it is."""
    matrix = weights.matrix
    edges = rows_as_edges(weights, recency, entering, follows_latest=follows_latest)

    def worth(cells: slice) -> Array:
        """Of edges that are otherwise alike, those to the nodes with fewest edges say most."""
        values: Array = matrix.data[cells] * entering[matrix.indices[cells]] ** 0.1
        return values if recency is None else values * recency[cells]

    return within_fanout(edges, fanout, worth)


def within_fanout(edges: Edges, fanout: int, worth: Callable[[slice], Array]) -> Edges:
    """Of each node's edges, the `fanout` that are worth most."""
    every = edges.every
    is_hub = np.diff(every.indptr) > fanout
    if not is_hub.any():
        return edges

    def best_of(hub: int) -> Array:
        start, end = every.indptr[hub : hub + 2]
        return np.asarray(start + np.sort(np.argpartition(-worth(slice(start, end)), fanout)[:fanout]))

    kept = np.concatenate([best_of(hub) for hub in np.flatnonzero(is_hub).tolist()])
    indptr = np.zeros_like(every.indptr)
    np.cumsum(is_hub, out=indptr[1:])
    indptr *= fanout
    recency = every.recency[kept] if len(every.recency) else every.recency
    return edges._replace(of_hubs=Cells(indptr, every.indices[kept], every.weights[kept], recency), fanout=fanout)


def mean_weight(matrix: Matrix) -> np.float32:
    return np.float32(matrix.data.mean(dtype=np.float64) if matrix.nnz else 1)


def in_units(matrix: Matrix, unit: np.float32) -> Weights:
    """The weights, within a range in which the product of a few fits a float. Most need no change for that."""
    is_plain = 1 / _WIDEST < unit < _WIDEST
    if is_plain and unit / _WIDEST <= matrix.data.min(initial=unit) <= matrix.data.max(initial=unit) <= unit * _WIDEST:
        return Weights(matrix, unit)
    with np.errstate(over="ignore"):
        scaled = matrix.data / unit
    return Weights(with_data(matrix, np.clip(scaled, 1 / _WIDEST, _WIDEST, out=scaled)), np.float32(1))


def rows_as_edges(weights: Weights, recency: Array | None, entering: Array, *, follows_latest: bool) -> Edges:
    """All the edges of a matrix, with a given damping at their ends. See `Question` for `follows_latest`."""
    matrix, unit = weights
    shares = reciprocal(row_sums(matrix))
    leaving = (shares * unit) ** _DAMPING / unit
    recent_shares = shares if recency is None else reciprocal(row_sums(matrix, matrix.data * recency**2))
    calming = np.sqrt(recent_shares / unit)
    if follows_latest and recency is not None:
        shares = reciprocal(row_sums(matrix, matrix.data * recency))
    every = Cells(matrix.indptr, matrix.indices, matrix.data, _NO_VALUES if recency is None else recency)
    return Edges(every, every, LARGEST_INT32, shares, calming, leaving, entering)


def plain_edges(matrix: Matrix, scales: Array | None = None) -> Edges:
    """Edges along which overlap is multiplied by the weights and by the `scales` of the ends, and by nothing else."""
    unscaled = ones(matrix.shape[0])
    entering = ones(matrix.shape[1]) if scales is None else scales.astype(np.float32, copy=False)
    every = Cells(matrix.indptr, matrix.indices, matrix.data, _NO_VALUES)
    return Edges(every, every, LARGEST_INT32, unscaled, unscaled, unscaled, entering)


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

    def leading(self, nodes: Array, edges: Edges, ends: Array) -> Array:
        """Those of the `nodes` that have an edge to one of the `ends`."""
        leads_on = np.empty(len(nodes), bool)
        walks.mark_leading(nodes, edges, ends, self._tally.places, leads_on)
        return np.asarray(nodes[leads_on])

    def bring(self, frontier: Frontier, edges: Edges, pairs: Matrix, measure: str = "overlap") -> Array:
        """One measure that the last step brings to each stored cell of `pairs`."""
        measures = np.zeros((pairs.nnz, len(MEASURES)), np.float32)
        self.arrive(frontier, edges, pairs, measures, 0)
        return measures[:, MEASURES.index(measure)]
