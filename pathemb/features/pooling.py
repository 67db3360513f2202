"""Weighted sums of rows of the table: an item's features, or a node's neighbours."""

from collections.abc import Sequence

import numpy as np

from pathemb.arrays import Array, Matrix, aligned
from pathemb.features.bags import Block, bag_sizes, gather
from pathemb.kernels import items, pool
from pathemb.threads import ThreadPool

_ROWS_AT_ONCE = 1024


def pool_features(blocks: Sequence[Block], rows: Array, table: Array, threads: ThreadPool) -> Array:
    """For each of some `rows` of the blocks, the weighted sum of its features' vectors."""
    pooled = aligned(len(rows), table.shape[1])
    type_weights = np.ones(max((block.type_number for block in blocks), default=0) + 1, np.float32)

    def pool_some(start: int, end: int) -> None:
        some = rows[start:end].astype(np.int32)
        items.pool_bags(table, gather(blocks, some, bag_sizes(blocks, some)), type_weights, pooled[start:end])

    threads.split(pool_some, len(rows) if blocks else 0, _ROWS_AT_ONCE)
    return pooled


def add_neighbours(
    matrix: Matrix, factors: Array, table: Array, out: Array, threads: ThreadPool, first: int = 0
) -> None:
    """out += matrix[first:] @ (factors * table)"""

    def add(start: int, end: int) -> None:
        pool.add_rows(matrix.indptr[first + start :], matrix.indices, matrix.data, factors, table, out[start:end])

    threads.split(add, len(out), _ROWS_AT_ONCE)
