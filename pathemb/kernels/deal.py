"""Dealing pairs of rows into cells: a salted hash splits the rows into parts, and a cell joins two of them."""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel


@helper
def _part_of(row: int, salt: int, parts: int) -> int:
    mixed = (np.uint64(row) ^ np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((mixed >> np.uint64(32)) * np.uint64(parts) >> np.uint64(32))


@kernel
def deal(
    ends: Array, firsts: Array, masks: Array, cells: Array, salt: int, at: int, pairs: Array, bounds: Array
) -> None:
    """Sorts the pairs ``ends[0], ends[1]`` by cell into `pairs`, from `at` on, as rows. ``ends[2]`` is scratch."""
    for cell in range(len(bounds)):
        bounds[cell] = 0
    for n in range(ends.shape[1]):
        ends[0, n] += firsts[0]
        ends[1, n] += firsts[1]
        source, target = ends[0, n] & masks[0], ends[1, n] & masks[1]
        ends[2, n] = _part_of(source, salt, len(cells)) * len(cells) + _part_of(target, salt, len(cells))
    for n in range(ends.shape[1]):
        ends[2, n] = cells.flat[ends[2, n]]
        bounds[np.uint64(ends[2, n] + 1)] += 1
    for cell in range(1, len(bounds)):
        bounds[cell], at = at, at + bounds[cell]
        if cell == 1:
            bounds[0] = bounds[1]
    for n in range(ends.shape[1]):
        cell = np.uint64(ends[2, n] + 1)
        place = np.uint64(bounds[cell])
        pairs[place, 0], pairs[place, 1] = ends[0, n], ends[1, n]
        bounds[cell] += 1
