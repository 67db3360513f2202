"""Drawing the two ends of a meta-path, hop by hop, and drawing noise nodes."""

import math

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.kernels import draws, paths
from pathemb.metapath import Hops, pattern
from pathemb.settings import MetaPath

_NO_EDGES = np.empty(0, np.float32)


class EmptyPathError(PathembError):
    """The schema allows a path, but the graph has no instance of it."""


def alias_table(weights: Array, values: Array | None = None) -> Array:
    """Draws each of `values`, or else each position, in proportion to its weight."""
    if values is None:
        values = np.flatnonzero(weights)
        weights = weights[values]
    indptr = np.array([0, len(values)], np.int32)
    return row_tables(indptr, values.astype(np.int32), (weights / weights.max()).astype(np.float32))


def row_tables(indptr: Array, values: Array, weights: Array) -> Array:
    """An alias table for each row of a CSR matrix, end to end."""
    table = np.empty((len(values), 3), np.int32)
    draws.fill_alias(indptr, values, weights, table)
    return table


def noise_table(degrees: Array, base_degree: float, power: float) -> Array:
    """Draws by (degree + base_degree * the least degree above zero) ** power.

    The value -1 stands for a uniform draw, which carries the share that all nodes have. So nodes of degree zero need
    no rows, and memory follows the edges however many relations there are.
    """
    nodes = np.flatnonzero(degrees)
    relative = degrees[nodes] / degrees.max()
    base = base_degree * relative.min()
    floor = base**power if base or not power else 0.0
    return alias_table(np.append((relative + base) ** power - floor, floor * len(degrees)), np.append(nodes, -1))


class PathSampler:
    """Draws a pair with exactly the probability that the product of the hops' matrices gives it.

    Each edge is weighted by all the paths that go on from its far end, so a draw never meets a dead end. For the
    start and the end of the path, `reached` marks the nodes that can be drawn and `noise` has the noise table, which
    the two share if they are of one type. `crowding` is the chance that two draws share a node, at the worse end.
    """

    def __init__(self, hops: Hops, path: MetaPath) -> None:
        self._steps: list[tuple[Array, Array]] = []
        self.log_weight = 0.0
        starts = np.ones(hops[-1].matrix.shape[1])
        for matrix in (hop.matrix for hop in reversed(hops)):
            mass = np.empty(matrix.shape[0])
            arguments = matrix.indptr, matrix.indices, matrix.data, path.row_power, starts, mass
            table = matrix.indices.reshape(-1, 1)
            if not paths.look_ahead(*arguments, _NO_EDGES):
                paths.look_ahead(*arguments, edges := np.empty(matrix.nnz, np.float32))
                table = row_tables(matrix.indptr, matrix.indices, edges)
            if not mass.any():
                raise EmptyPathError(f"No two nodes are joined by the path {pattern(hops)}. Leave it out.")
            self._steps.insert(0, (matrix.indptr, table))
            self.log_weight += math.log(total := mass.sum())
            starts = mass / total
        self._start = alias_table(starts)

        ends = np.ones(len(starts))
        for matrix in (hop.matrix for hop in hops):
            arrived = np.zeros(matrix.shape[1])
            paths.carry(matrix.indptr, matrix.indices, matrix.data, path.row_power, ends, arrived)
            ends = arrived / arrived.sum()
        self.reached = starts > 0, ends > 0
        self.crowding = max(np.square(starts).sum(), np.square(ends).sum())
        degrees = [starts + ends] if hops[0].start == hops[-1].end else [starts, ends]
        self.noise = [noise_table(side, path.base_degree, path.noise_power) for side in degrees]

    def draw(self, seed: int, starts: Array, ends: Array) -> None:
        draws.draw(self._start, seed, starts)
        nodes = starts
        for number, (indptr, table) in enumerate(self._steps, 1):
            draws.step(indptr, table, seed + number, nodes, ends)
            nodes = ends
