"""For a cluster: the partition of a node, the bucket of a pair, and the steps that copies of a row have taken."""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.deal import sort_by_bucket
from pathemb.kernels.draws import uniform


class End(NamedTuple):
    """A node type in a bucket's table. It has so many `blocks`, and its second starts `stride` rows after its first."""

    blocks: int
    first_row: int
    stride: int


@helper
def _place_of(node: int, partitions: int) -> int:
    """``node // partitions``, in floats, which the processor divides many at a time."""
    return int((node + 0.5) / partitions)


@helper
def _partition_of(node: int, place: int, partitions: int) -> int:
    shifted = node - place * partitions + int(uniform(0, place) * partitions)
    return shifted if shifted < partitions else shifted - partitions


@kernel
def locate(nodes: Array, count: int, partitions: Array, places: Array) -> None:
    """Each node's partition, of `count`, and its place there."""
    for n in range(len(nodes)):
        places[n] = _place_of(nodes[n], count)
        partitions[n] = _partition_of(nodes[n], places[n], count)


@helper
def _locate_ends(nodes: Array, blocks: int, count: int, seed: int, partitions: Array) -> None:
    """Turns nodes into places. One of a type with a single block goes to any of the `count` partitions."""
    if blocks == 1:
        for n in range(len(nodes)):
            partitions[n] = int(uniform(seed, n) * count)
        return
    for n in range(len(nodes)):
        place = _place_of(nodes[n], count)
        partitions[n] = _partition_of(nodes[n], place, count)
        nodes[n] = place


@kernel
def sort_into_buckets(
    sources: Array,
    targets: Array,
    source_end: End,
    target_end: End,
    buckets: Array,
    sides: Array,
    seed: int,
    scratch: Array,
    pairs: Array,
    bounds: Array,
) -> None:
    """Sorts pairs of nodes by their bucket. A pair within one partition goes to any of that partition's buckets.

    Args:
        sources, targets: The pairs' nodes. They are overwritten.
        source_end, target_end: Their types.
        buckets: The number of the bucket of any two partitions. Buckets that are not wanted share the last number.
        sides: For any two partitions, 0 if the one comes first in their bucket, and 1 if the other does.
        scratch: Two rows, with a column for each pair.
        pairs: Gets them as rows of their bucket's table.
        bounds: Gets where the pairs of each number lie in `pairs`.
    """
    count = len(buckets)
    places = scratch[0]
    crosses = scratch[1]
    _locate_ends(sources, source_end.blocks, count, seed + 1, places)
    _locate_ends(targets, target_end.blocks, count, seed + 2, crosses)
    for n in range(len(places)):
        source = places[n]
        target = crosses[n]
        partner = int(uniform(seed, n) * (count - 1))
        partner += partner >= source
        places[n] = source * count + (partner if source == target else target)
        crosses[n] = source != target
    for n in range(len(places)):  # A loop of its own, so that the one above runs on many pairs at a time.
        side = sides.flat[np.uint64(places[n])]
        sources[n] += source_end.first_row + side * source_end.stride
        targets[n] += target_end.first_row + (side ^ crosses[n]) * target_end.stride
        places[n] = buckets.flat[np.uint64(places[n])]
    sort_by_bucket(places, 0, bounds)
    for n in range(len(places)):
        pairs[np.uint64(places[n]), 0] = sources[n]
        pairs[np.uint64(places[n]), 1] = targets[n]


@kernel
def add_steps(start: Array, rows: Array, trained: Array, total: Array, squares: Array) -> None:
    """Adds up the steps from some `rows` of `start` to their `trained` copies, and their squared lengths."""
    for n in range(len(rows)):
        row = np.uint64(rows[n])
        square = np.float32(0)
        for column in range(start.shape[1]):
            step = trained[n, column] - start[row, column]
            total[row, column] += step
            square += step * step
        squares[row] += square
