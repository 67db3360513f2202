"""Rows of several matrices, side by side, as the kernels read them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, index_type
from pathemb.kernels.items import Bags, append_rows


class Block(NamedTuple):
    """A matrix from items to the nodes of one type, whose rows of the table start at `first_row`.

    Unless `factors` is empty, it scales the weight of each node.
    """

    matrix: Matrix
    first_row: int
    type_number: int
    factors: Array = np.empty(0, np.float32)


def bag_sizes(blocks: Sequence[Block], items: Array) -> Array:
    """How many features each of the `items` has."""
    return np.asarray(sum(block.matrix.indptr[items + 1] - block.matrix.indptr[items] for block in blocks))


def gather(blocks: Sequence[Block], items: Array, sizes: Array) -> Bags:
    """A bag for each of the `items`, given their `bag_sizes`."""
    indptr = np.zeros(len(items) + 1, index_type(int(sizes.sum())))
    np.cumsum(sizes, out=indptr[1:])
    count = indptr[-1]
    bags = Bags(indptr, np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.uint16))
    ends = indptr[:-1].copy()
    for matrix, first_row, type_number, factors in blocks:
        append_rows(matrix.indptr, matrix.indices, matrix.data, first_row, type_number, factors, items, ends, bags)
    return bags


def gather_all(blocks: Sequence[Block]) -> Bags:
    """A bag for every item."""
    items = np.arange(blocks[0].matrix.shape[0], dtype=np.int32)
    return gather(blocks, items, bag_sizes(blocks, items))


def side_by_side(matrices: Sequence[Matrix], factors: Sequence[Array]) -> Bags:
    """The columns of each matrix follow on from the last's, and its type is its position. `factors` scale them."""
    firsts = [0, *accumulate(matrix.shape[1] for matrix in matrices)]
    return gather_all([Block(matrix, int(firsts[n]), n, factors[n]) for n, matrix in enumerate(matrices)])
