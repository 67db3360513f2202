"""Drawing the two ends of a meta-path, hop by hop, and drawing negatives.

A pair must be drawn with exactly the probability that it has in the product of the hops' matrices, but that product
can be far larger than the graph. So a pass from the path's last hop to its first works out, for each node, the summed
weight of all the ways on from it. A draw then picks a start by that sum, and each edge by its own weight times the sum
at its far end. The sums cancel along the way, which leaves the product's probability, and no draw meets a dead end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from pathemb.arrays import LARGEST_INT32, Array, Matrix, indptr_after
from pathemb.errors import PathembError
from pathemb.graph.metapath import Hops, pattern
from pathemb.kernels import draws, paths

_NO_SHARES = np.empty(0, np.uint32)


class EmptyPathError(PathembError):
    """The schema allows a path, but the graph has no instance of it."""


class HopIndex(NamedTuple):
    """Each node's neighbours, as in CSR, and their running shares, which are empty if all are equally likely."""

    indptr: Array
    indices: Array
    shares: Array


class EndChances(NamedTuple):
    """Each node's chance of being the start of a drawn pair, and of being its end."""

    starts: Array
    ends: Array


@dataclass(frozen=True, eq=False)
class PathSampler:
    """An alias table of the starts, an index for each hop, and the log of the summed weight of all pairs."""

    starts: Array
    steps: list[HopIndex]
    log_weight: float

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        """Fills `starts` and `ends` with one of several `pieces` of the pairs for a seed."""
        draws.draw(self.starts, seed, piece, pieces, starts)
        nodes = starts
        for number, hop in enumerate(self.steps, 1):
            # A step notes its edges where their ends will be, and a very large relation's need more than 32 bits.
            arrived = ends if hop.indptr.dtype == ends.dtype else np.empty(len(ends), hop.indptr.dtype)
            draws.step(*hop, seed + number + piece * len(self.steps), nodes, arrived)
            ends[:] = arrived
            nodes = ends


def alias_table(weights: Array, values: Array | None = None) -> Array:
    """Draws each of `values`, or else each position, in proportion to its weight."""
    possible = np.flatnonzero(weights)
    values = possible if values is None else values[possible]
    weights = weights[possible]
    table = np.empty((len(values), 3), np.int32)
    draws.fill_alias(values.astype(np.int32), weights / weights.mean(dtype=np.float64), table)
    return table


def negatives_table(degrees: Array, base_degree: float, power: float) -> Array:
    """Draws by (degree + base_degree * the least degree above zero) ** power.

    One entry stands for a uniform draw, which carries the share that all nodes have. So nodes of degree zero need no
    rows, and memory follows the edges however many relations there are.
    """
    nodes = np.flatnonzero(degrees)
    relative = degrees[nodes] / degrees.max()
    base = base_degree * relative.min()
    floor = base**power if base or not power else 0.0
    weights = np.append((relative + base) ** power - floor, floor * len(degrees))
    return alias_table(weights, np.append(nodes, draws.ANY_NODE))


def running_shares(matrix: Matrix, ahead: Array, power: float = 0.0) -> tuple[Array, Array]:
    """What `draws.choose` needs to pick each edge by its weight times the `ahead` of its column; and the row sums."""
    sums = np.empty(matrix.shape[0])
    is_even = paths.look_ahead(matrix.indptr, matrix.indices, matrix.data, power, ahead, sums, _NO_SHARES)
    if is_even:
        return _NO_SHARES, sums
    shares = np.zeros(matrix.nnz, np.uint32)
    paths.look_ahead(matrix.indptr, matrix.indices, matrix.data, power, ahead, sums, shares)
    return shares, sums


def sharing() -> Callable[[Array], Array]:
    """A function that swaps an array for an equal one that it has seen, so that paths keep one between them."""
    seen: dict[tuple[object, ...], Array] = {}
    return lambda array: seen.setdefault((xxhash.xxh3_128_intdigest(array.data), array.dtype, array.shape), array)


def path_sampler(
    hops: Hops, row_power: float = 0.0, shared: Callable[[Array], Array] | None = None
) -> tuple[PathSampler, EndChances]:
    """A sampler for a path, and each node's chance of being either end of a pair.

    Args:
        hops: The path.
        row_power: If above zero, an edge weighs (its weight / its row's total) ** row_power.
        shared: What `sharing` returned, if several samplers are to keep equal arrays once.
    """
    shared = shared or sharing()
    steps: list[HopIndex] = []
    log_weight = 0.0
    ahead = np.ones(hops[-1].matrix.shape[1])
    for hop in reversed(hops):
        index, sums = _hop_index(hop.matrix, ahead, row_power, shared)
        largest = sums.max(initial=0)
        if largest == 0:
            raise EmptyPathError(f"No two nodes are joined by the path {pattern(hops)}. Leave it out.")
        steps.insert(0, index)
        log_weight += math.log(largest)
        ahead = (sums / largest).astype(np.float32).astype(np.float64)  # Rounded, so that equal weights stay equal.
    log_weight += math.log(ahead.sum())
    starts = ahead / ahead.sum()
    sampler = PathSampler(_start_table(starts, shared), steps, log_weight)
    return sampler, EndChances(starts, _end_chances(hops, row_power))


def _hop_index(
    matrix: Matrix, ahead: Array, row_power: float, shared: Callable[[Array], Array]
) -> tuple[HopIndex, Array]:
    """A hop's index, and the summed weight of the ways on from each of its rows."""
    shares, sums = running_shares(matrix, ahead, row_power)
    copies = _small_counts(matrix, ahead) if len(shares) and row_power in (0, 1) else None
    if copies is None:
        return HopIndex(matrix.indptr, matrix.indices, shared(shares)), sums
    # An index that lists each edge so many times needs no shares.
    return HopIndex(shared(indptr_after(matrix, copies)), shared(np.repeat(matrix.indices, copies)), _NO_SHARES), sums


def _small_counts(matrix: Matrix, ahead: Array) -> Array | None:
    """The weights, with 0 for a dead end, if they are small whole numbers and nothing else sets the edges apart."""
    if np.ptp(ahead[ahead > 0]) or matrix.data.sum(dtype=np.float64) > min(1.5 * matrix.nnz, LARGEST_INT32):
        return None
    counts = matrix.data.astype(np.int32)
    if (counts != matrix.data).any():
        return None
    if not ahead.all():
        counts[(ahead == 0)[matrix.indices]] = 0
    return counts


def _start_table(chances: Array, shared: Callable[[Array], Array]) -> Array:
    possible = np.flatnonzero(chances)
    is_even = chances.max() * len(possible) <= 1 + 1e-9
    return shared(possible.astype(np.int32)).reshape(-1, 1) if is_even else alias_table(chances)


def _end_chances(hops: Hops, row_power: float) -> Array:
    chances = np.ones(hops[0].matrix.shape[0])
    for hop in hops:
        matrix = hop.matrix
        arrived = np.zeros(matrix.shape[1])
        paths.carry(matrix.indptr, matrix.indices, matrix.data, row_power, chances, arrived)
        chances = arrived / arrived.sum()
    return chances
