"""Drawing the two ends of a meta-path, hop by hop, and drawing negatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xxhash

from pathemb.arrays import Array, Matrix, indptr_after
from pathemb.errors import PathembError
from pathemb.graph.metapath import Hops, pattern
from pathemb.graph.relation import MAX_SIZE
from pathemb.kernels import draws, paths

_NO_SHARES = np.empty(0, np.uint32)


class EmptyPathError(PathembError):
    """The schema allows a path, but the graph has no instance of it."""


def alias_table(weights: Array, values: Array | None = None) -> Array:
    """Draws each of `values`, or else each position, in proportion to its weight."""
    possible = np.flatnonzero(weights)
    values, weights = (possible if values is None else values[possible]).astype(np.int32), weights[possible]
    table = np.empty((len(values), 3), np.int32)
    draws.fill_alias(values, weights / weights.mean(dtype=np.float64), table)
    return table


def running_shares(matrix: Matrix, ahead: Array, power: float = 0.0) -> tuple[Array, Array]:
    """What `draws.choose` needs to pick each edge by its weight times the `ahead` of its column; and the row sums."""
    mass, shares = np.empty(matrix.shape[0]), _NO_SHARES
    arguments = matrix.indptr, matrix.indices, matrix.data, power, ahead, mass
    if not paths.look_ahead(*arguments, shares):
        paths.look_ahead(*arguments, shares := np.zeros(matrix.nnz, np.uint32))
    return shares, mass


def _repeated(matrix: Matrix, ahead: Array) -> tuple[Array, Array] | None:
    """Where the weights are small counts, an index that lists each edge so many times, and so needs no shares."""
    if np.ptp(ahead[ahead > 0]) or matrix.data.sum(dtype=np.float64) > min(1.5 * matrix.nnz, MAX_SIZE):
        return None
    counts = matrix.data.astype(np.int32)
    if (counts != matrix.data).any():
        return None
    if not ahead.all():
        counts *= (ahead > 0)[matrix.indices]
    return indptr_after(matrix, counts), np.repeat(matrix.indices, counts)


def negatives_table(degrees: Array, base_degree: float, power: float) -> Array:
    """Draws by (degree + base_degree * the least degree above zero) ** power.

    The value -1 stands for a uniform draw, which carries the share that all nodes have. So nodes of degree zero need
    no rows, and memory follows the edges however many relations there are.
    """
    nodes = np.flatnonzero(degrees)
    relative = degrees[nodes] / degrees.max()
    base = base_degree * relative.min()
    floor = base**power if base or not power else 0.0
    return alias_table(np.append((relative + base) ** power - floor, floor * len(degrees)), np.append(nodes, -1))


@dataclass(frozen=True, eq=False)
class PathSampler:
    """A table of starts; for each hop, a CSR index with running shares; and the log weight of all pairs."""

    starts: Array
    steps: list[tuple[Array, Array, Array]]
    log_weight: float

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        draws.draw(self.starts, seed, piece, pieces, starts)
        nodes = starts
        for number, hop in enumerate(self.steps, 1):
            draws.step(*hop, seed + number + piece * len(self.steps), nodes, ends)
            nodes = ends


def sharing() -> Callable[[Array], Array]:
    """A function that swaps an array for an equal one that it has seen, so that paths keep one between them."""
    seen: dict[tuple[object, ...], Array] = {}
    return lambda array: seen.setdefault((xxhash.xxh3_128_intdigest(array.data), array.dtype, array.shape), array)


def path_sampler(
    hops: Hops, row_power: float = 0.0, shared: Callable[[Array], Array] | None = None
) -> tuple[PathSampler, tuple[Array, Array]]:
    """Draws a pair with exactly the probability that the product of the hops' matrices gives it.

    Each edge is weighted by all the paths that go on from its far end, so a draw never meets a dead end. Also
    returns each node's chance of being the start, and of being the end.
    """
    steps, log_weight, shared = [], 0.0, shared or sharing()
    starts = np.ones(hops[-1].matrix.shape[1])
    for matrix in (hop.matrix for hop in reversed(hops)):
        shares, mass = running_shares(matrix, starts, row_power)
        if not mass.any():
            raise EmptyPathError(f"No two nodes are joined by the path {pattern(hops)}. Leave it out.")
        if len(shares) and row_power in (0, 1) and (index := _repeated(matrix, starts)):
            steps.append((shared(index[0]), shared(index[1]), _NO_SHARES))
        else:
            steps.append((matrix.indptr, matrix.indices, shared(shares)))
        log_weight += math.log(largest := mass.max())
        starts = (mass / largest).astype(np.float32).astype(np.float64)  # Rounded, so that equal weights stay equal.
    log_weight += math.log(starts.sum())
    starts /= starts.sum()
    ends = np.ones(len(starts))
    for matrix in (hop.matrix for hop in hops):
        arrived = np.zeros(matrix.shape[1])
        paths.carry(matrix.indptr, matrix.indices, matrix.data, row_power, ends, arrived)
        ends = arrived / arrived.sum()
    possible = shared(np.flatnonzero(starts).astype(np.int32))
    even = starts.max() * len(possible) <= 1 + 1e-9
    table = possible.reshape(-1, 1) if even else alias_table(starts)
    return PathSampler(table, steps[::-1], log_weight), (starts, ends)
