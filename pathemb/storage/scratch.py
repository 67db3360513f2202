"""Arrays that are worked out from a table, which may be larger than memory."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from pathemb.arrays import Array, aligned

LARGEST_IN_MEMORY = 64 << 20
BYTES_AT_ONCE = 16 << 20


def pieces(count: int, width: int) -> Iterator[slice]:
    """Cuts so many vectors into stretches whose temporary arrays stay small."""
    length = max(BYTES_AT_ONCE // (4 * width), 1)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))


def zeros_beside(table: Array, count: int, width: int) -> Array:
    """Vectors of zeros. If they are many and `table` lies in a file, they lie in a temporary one, given the room."""
    size = 4 * count * width
    if size > LARGEST_IN_MEMORY and _is_mapped(table):
        with suppress(OSError), tempfile.TemporaryFile() as file:
            reserve(file, size)
            return np.asarray(np.memmap(file, np.float32, "r+", shape=(count, width)))
    return aligned(count, width)


def computed_beside(table: Array, count: int, width: int, compute: Callable[[slice], Array]) -> Array:
    """As `zeros_beside`, with the vectors that `compute` gives for each stretch of the rows."""
    vectors = zeros_beside(table, count, width)
    for piece in pieces(count, width):
        vectors[piece] = compute(piece)
    return vectors


def taken(table: Array, rows: Array) -> Array:
    """``table[rows]``, beside the table."""
    return computed_beside(table, len(rows), table.shape[1], lambda piece: table[rows[piece]])


def reserve(file: BinaryIO, size: int) -> None:
    """Takes a file's room now. A full disk would kill the process that writes to a mapped file without it."""
    file.truncate(size)
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)


def _is_mapped(array: Array) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)
