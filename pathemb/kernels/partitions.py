"""Finding the partition of a node, and the bucket of a pair."""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.deal import sort_by_bucket
from pathemb.kernels.draws import uniform

CELLS = 4  # Of a bucket: a pair's source is in its low or its high partition, and so is the target.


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
def sort_into_cells(
    sources: Array,
    targets: Array,
    blocks: Array,
    buckets: Array,
    seed: int,
    scratch: Array,
    pairs: Array,
    bounds: Array,
) -> None:
    """Sorts the pairs that fall in one of some buckets by their cell.

    A pair within one partition goes to any of that partition's buckets.

    Args:
        sources, targets: The pairs' nodes. They are overwritten.
        blocks: The number of blocks of the sources' type, and of the targets'.
        buckets: The number of the bucket of any two partitions. Buckets that are not wanted share the last number.
        scratch: Two rows, with a column for each pair.
        pairs: Gets them as places in their blocks.
        bounds: Gets where the cells of each number lie in `pairs`.
    """
    count = len(buckets)
    cells = scratch[0]
    target_partitions = scratch[1]
    _locate_ends(sources, blocks[0], count, seed + 1, cells)
    _locate_ends(targets, blocks[1], count, seed + 2, target_partitions)
    for n in range(len(cells)):
        source = cells[n]
        target = target_partitions[n]
        partner = int(uniform(seed, n) * (count - 1))
        partner += partner >= source
        partner = partner if source == target else target
        low = min(source, partner)
        cells[n] = CELLS * (source * count + partner) + 2 * (source > low) + (target > low)
    for n in range(len(cells)):  # A loop of its own, so that the one above runs on many pairs at a time.
        cells[n] = CELLS * buckets.flat[cells[n] // CELLS] + cells[n] % CELLS
    sort_by_bucket(cells, 0, bounds)
    for n in range(len(cells)):
        pairs[np.uint64(cells[n]), 0] = sources[n]
        pairs[np.uint64(cells[n]), 1] = targets[n]
