"""Rows of several matrices, side by side, as the kernels read them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix
from pathemb.kernels.items import Bags, append_rows


class Block(NamedTuple):
    """A matrix whose columns start at `first`, are of the type numbered `kind`, and may be scaled by `factors`."""

    matrix: Matrix
    first: int
    kind: int
    factors: Array = np.empty(0, np.float32)


def bag_sizes(blocks: Sequence[Block]) -> Array:
    return np.diff(sum(block.matrix.indptr for block in blocks))


def gather(blocks: Sequence[Block], items: Array, sizes: Array) -> Bags:
    """A bag for each of the `items`, given the `bag_sizes` of all."""
    indptr = np.zeros(len(items) + 1, np.int32)
    np.cumsum(sizes[items], out=indptr[1:])
    bags = Bags(indptr, *(np.empty(indptr[-1], dtype) for dtype in (np.int32, np.float32, np.uint16)))
    ends = indptr[:-1].copy()
    for matrix, first, kind, factors in blocks:
        append_rows(matrix.indptr, matrix.indices, matrix.data, first, kind, factors, items, ends, bags)
    return bags


def gather_all(blocks: Sequence[Block]) -> Bags:
    sizes = bag_sizes(blocks)
    return gather(blocks, np.arange(len(sizes), dtype=np.int32), sizes)


def side_by_side(matrices: Sequence[Matrix]) -> Bags:
    """The columns of each matrix follow on from the last's, and its type is its position."""
    firsts = [0, *accumulate(matrix.shape[1] for matrix in matrices)]
    return gather_all([Block(matrix, int(firsts[number]), number) for number, matrix in enumerate(matrices)])
