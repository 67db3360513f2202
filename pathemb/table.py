"""One table holds the vectors of all nodes, type after type."""

from itertools import accumulate

import numpy as np

from pathemb.arrays import Array, Matrix, reciprocal, row_norms
from pathemb.graph import Graph
from pathemb.kernels import pool
from pathemb.kernels.lanes import LINE
from pathemb.machine import ThreadPool


def width_of(dim: int) -> int:
    """Rows are padded with zeros to whole cache lines, so that no dimension is slower than the next round one."""
    return -(-dim // LINE) * LINE


def aligned(*shape: int) -> Array:
    """Zeros of float32 that start on a cache line, and share none with another array."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 2 * LINE, np.float32)
    start = -memory.ctypes.data % (4 * LINE) // 4
    return memory[start : start + size].reshape(shape)


class Layout:
    """Which rows belong to which type."""

    def __init__(self, graph: Graph) -> None:
        self.starts = np.array([0, *accumulate(map(len, graph.nodes.values()))])
        self.numbers = {kind: number for number, kind in enumerate(graph.nodes)}
        self.size = int(self.starts[-1])

    def __getitem__(self, kind: str) -> slice:
        return slice(int(self.starts[self.numbers[kind]]), int(self.starts[self.numbers[kind] + 1]))


def add_pooled(matrix: Matrix, factors: Array, table: Array, out: Array, crew: ThreadPool, first: int = 0) -> None:
    """out += matrix[first:] @ (factors * table)"""

    def add(start: int, end: int) -> None:
        pool.add_rows(matrix.indptr[first + start :], matrix.indices, matrix.data, factors, table, out[start:end])

    crew.split(add, len(out), 2048)


def in_bytes(table: Array, crew: ThreadPool) -> tuple[Array, Array]:
    """The rows rounded to int8, and for each the size of a step and a bound on the length of its error."""
    coarse, steps = np.empty(table.shape, np.int8), np.empty((len(table), 2), np.float32)

    def round_off(start: int, end: int) -> None:
        rows = table[start:end]
        steps[start:end, 0] = step = np.abs(rows).max(axis=1) / 127
        coarse[start:end] = rounded = np.rint(rows * reciprocal(step)[:, None])
        steps[start:end, 1] = row_norms(rows - rounded * step[:, None]) + step / 8

    crew.split(round_off, len(table), 512)
    return coarse, steps
