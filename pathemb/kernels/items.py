"""Items as bags of weighted features, for both ranking objectives."""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import prefetch
from pathemb.kernels.rows import clear, combine, fetch


class Bags(NamedTuple):
    """A CSR matrix from items to rows of the table, with the node type of each entry."""

    indptr: Array
    rows: Array
    weights: Array
    types: Array


@kernel
def append_rows(
    indptr: Array,
    indices: Array,
    data: Array,
    first_row: int,
    type_number: int,
    factors: Array,
    items: Array,
    ends: Array,
    bags: Bags,
) -> None:
    """Adds each item's row of a CSR matrix to its bag, which is full up to `ends`."""
    for n in range(len(items)):
        prefetch(indptr, items[min(n + 16, len(items) - 1)])
        ahead = indptr[items[min(n + 8, len(items) - 1)]]
        if ahead < len(indices):
            prefetch(indices, ahead)
            prefetch(data, ahead)
        at = np.uint64(ends[n])
        for entry in range(indptr[items[n]], indptr[items[n] + 1]):
            column = indices[np.uint64(entry)]
            weight = data[np.uint64(entry)] * (factors[np.uint64(column)] if len(factors) else np.float32(1))
            bags.rows[at] = first_row + column
            bags.weights[at] = weight
            bags.types[at] = type_number
            at += np.uint64(1)
        ends[n] = at


@helper
def fetch_bag(table: Array, bags: Bags, item: int) -> None:
    """Prefetches the first rows of a bag: more would only push each other out."""
    start = bags.indptr[item]
    for entry in range(start, min(bags.indptr[item + 1], start + 24)):
        fetch(table, bags.rows[entry] * table.shape[1], table.shape[1])


@helper
def pool_bag(out: Array, at: int, table: Array, rows: Array, weights: Array, types: Array, type_weights: Array) -> None:
    """An item's vector: the sum of its features' rows, each times its weight and that of its type."""
    width = table.shape[1]
    clear(out, at, width)
    for j in range(len(rows)):
        if weights[j] != 0:
            combine(out, at, 1.0, table, rows[j] * width, weights[j] * type_weights[types[j]], width)


@kernel
def pool_bags(table: Array, bags: Bags, type_weights: Array, out: Array) -> None:
    """A row of `out` for each bag."""
    for n in range(len(out)):
        if n + 1 < len(out):
            fetch_bag(table, bags, n + 1)
        bag = slice(bags.indptr[n], bags.indptr[n + 1])
        pool_bag(out, n * table.shape[1], table, bags.rows[bag], bags.weights[bag], bags.types[bag], type_weights)
