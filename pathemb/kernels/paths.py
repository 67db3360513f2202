"""Path counts, one hop at a time, without a copy of the edges.

With a `power` above zero, an edge weighs (its weight / its row's total) ** power.
"""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import WHOLE


@helper
def _row_total(data: Array, start: int, end: int) -> float:
    total = 0.0
    for edge in range(start, end):
        total += data[np.uint64(edge)]
    return total


@helper
def _weight(value: float, row_total: float, power: float) -> float:
    if power == 0:
        return value
    return value / row_total if power == 1 else (value / row_total) ** power


@kernel
def look_ahead(
    indptr: Array, indices: Array, data: Array, power: float, ahead: Array, out: Array, shares: Array
) -> bool:
    """Given the weight of the paths that go on from each column, the weight of those from each row.

    Returns whether the edges of every row are equally likely. Unless `shares` is empty, it gets each row's running
    shares, for which `out` must hold the result of an earlier call.
    """
    even = True
    for row in range(len(out)):
        start = indptr[row]
        end = indptr[row + 1]
        row_total = _row_total(data, start, end)
        mass = 0.0
        least = np.inf
        for edge in range(start, end):
            weight = _weight(data[np.uint64(edge)], row_total, power) * ahead[np.uint64(indices[np.uint64(edge)])]
            mass += weight
            least = min(least, weight)
            if len(shares) and out[row] > 0:
                shares[edge] = int(min(mass / out[row], 1.0) * WHOLE + 0.5)
        out[row] = mass
        if end > start and mass > least * (end - start) * (1 + 1e-9):
            even = False
    return even


@kernel
def carry(indptr: Array, indices: Array, data: Array, power: float, arrived: Array, out: Array) -> None:
    """Given the weight of the paths that reach each row, adds that of the paths that reach each column."""
    for row in range(len(arrived)):
        start = indptr[row]
        end = indptr[row + 1]
        row_total = _row_total(data, start, end)
        for edge in range(start, end):
            out[np.uint64(indices[np.uint64(edge)])] += arrived[row] * _weight(data[np.uint64(edge)], row_total, power)
