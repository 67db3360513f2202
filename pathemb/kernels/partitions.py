"""Finding the partition of a node, and the bucket of a pair."""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import uniform

CELLS = 4  # Of a bucket: a pair's source is in its low or its high partition, and so is the target.


@helper
def _place_of(node: int, partitions: int) -> int:
    return np.int64(np.uint32(node) // np.uint32(partitions))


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


@kernel
def find_cells(
    sources: Array, targets: Array, counts: Array, buckets: Array, seed: int, pairs: Array, cells: Array
) -> int:
    """Keeps the pairs that fall in one of some buckets, as places in `pairs` with their `cells`. Returns how many.

    `counts` has the number of blocks of the sources' and the targets' type, and `buckets` has the number of the bucket
    of any two partitions, or -1. A node of a type with one block goes to any partition, and a pair within one partition
    to any of that partition's buckets.
    """
    count = len(buckets)
    kept = 0
    for n in range(len(sources)):
        pairs[kept, 0] = _place_of(sources[n], counts[0])
        pairs[kept, 1] = _place_of(targets[n], counts[1])
        source = _partition_of(sources[n], pairs[kept, 0], count)
        target = _partition_of(targets[n], pairs[kept, 1], count)
        if counts[0] == 1:
            source = int(uniform(seed, 3 * n) * count)
        if counts[1] == 1:
            target = int(uniform(seed, 3 * n + 1) * count)
        partner = int(uniform(seed, 3 * n + 2) * (count - 1))
        partner += partner >= source
        partner = partner if source == target else target
        low = min(source, partner)
        bucket = buckets[source, partner]
        cells[kept] = CELLS * bucket + 2 * (source > low) + (target > low)
        kept += bucket >= 0
    return kept
