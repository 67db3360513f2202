"""Scaling rows of the table to unit length, as smoothing does in each round."""

import math

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.rows import assign, combine, dot, fetch


@helper
def _inverse_length(rows: Array, row: int) -> float:
    width = rows.shape[1]
    squares = dot(rows, row * width, rows, row * width, width)
    return 1 / math.sqrt(squares) if squares > 0 else 0.0


@kernel
def mix_in(vectors: Array, keep: float, others: Array, share: float) -> None:
    """Each vector becomes `keep` times itself, plus `share` times the direction of its row of `others`."""
    width = vectors.shape[1]
    for row in range(len(vectors)):
        combine(vectors, row * width, keep, others, row * width, share * _inverse_length(others, row), width)


@kernel
def add_up(vectors: Array, chosen: Array, out: Array) -> None:
    """Adds the `chosen` vectors to `out`."""
    width = vectors.shape[1]
    for row in range(len(vectors)):
        if chosen[row]:
            combine(out, 0, 1.0, vectors, row * width, 1.0, width)


@kernel
def centre(vectors: Array, chosen: Array, mean: Array) -> None:
    """Each `chosen` vector becomes its direction from the `mean`, and the others become zero."""
    width = vectors.shape[1]
    for row in range(len(vectors)):
        combine(vectors, row * width, 1.0, mean, 0, -1.0, width)
        assign(vectors, row * width, vectors, row * width, _inverse_length(vectors, row) if chosen[row] else 0.0, width)


@kernel
def dot_rows(table: Array, firsts: Array, seconds: Array, out: Array) -> None:
    """The dot product of each of the rows `firsts` with its row of `seconds`."""
    width = table.shape[1]
    for n in range(len(out)):
        ahead = min(n + 4, len(out) - 1)
        fetch(table, firsts[ahead] * width, width)
        fetch(table, seconds[ahead] * width, width)
        out[n] = dot(table, firsts[n] * width, table, seconds[n] * width, width)
