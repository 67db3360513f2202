"""Weighted sums of rows of the table."""

from pathemb.arrays import Array
from pathemb.kernels.compiler import kernel
from pathemb.kernels.rows import combine, fetch, fetch_to_write

_AHEAD = 6  # How many rows ahead to prefetch.


@kernel
def add_rows(indptr: Array, indices: Array, weights: Array, factors: Array, table: Array, out: Array) -> None:
    """out += matrix @ (factors * table), for as many rows of a CSR matrix as `out` has."""
    width = table.shape[1]
    last = indptr[len(out)] - 1
    for row in range(len(out)):
        for entry in range(indptr[row], indptr[row + 1]):
            fetch(table, indices[min(entry + _AHEAD, last)] * width, width)
            column = indices[entry]
            combine(out, row * width, 1.0, table, column * width, weights[entry] * factors[column], width)


@kernel
def spread_rows(indptr: Array, indices: Array, factors: Array, rows: Array, table: Array) -> None:
    """Adds each of `rows` to the rows of the table that a CSR matrix lists for it, each times its factor."""
    width = table.shape[1]
    last = indptr[len(rows)] - 1
    for row in range(len(rows)):
        for entry in range(indptr[row], indptr[row + 1]):
            fetch_to_write(table, indices[min(entry + _AHEAD, last)] * width, width)
            combine(table, indices[entry] * width, 1.0, rows, row * width, factors[indices[entry]], width)
