"""Copies of some rows, which several workers have trained side by side, and how they become one again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, reciprocal
from pathemb.kernels.partitions import add_steps


class Copy(NamedTuple):
    """The `values` of some `rows` of an array after training. The rows are in rising order."""

    rows: Array
    values: Array

    def within(self, first: int, last: int) -> "Copy":
        part = between(self.rows, first, last)
        return Copy(self.rows[part], self.values[part])


def between(rows: Array, first: int, last: int) -> slice:
    """Which of some rising `rows` lie from `first` up to `last`."""
    return slice(*rows.searchsorted([first, last]))


def summed(start: Array, copies: Sequence[Copy]) -> Array:
    """The array after all the steps that its copies have taken from the `start`."""
    total, _ = _steps(start, copies, 0)
    return np.asarray(start + total)


def merged(start: Array, copies: Sequence[Copy], first: int = 0) -> Array:
    """An array's rows from `first` on, after the steps that its copies have taken from the `start`.

    Steps in unrelated directions are different lessons, and add up. Steps in one direction are the same lesson, and
    their sum would overshoot, so they give their mean. Adasum (Maleki et al., 2021) merges by the same idea.
    """
    total, apart = _steps(start, copies, first)
    together = np.einsum("ij,ij->i", total, total)
    total *= np.minimum(apart * reciprocal(together), 1)[:, None]
    total += start
    return total


def _steps(start: Array, copies: Sequence[Copy], first: int) -> tuple[Array, Array]:
    """For each row, the sum of its steps, and that of their squared lengths."""
    total = np.zeros_like(start)
    squares = np.zeros(len(start), np.float32)
    for copy in copies:
        rows, values = copy.within(first, first + len(start))
        add_steps(start, rows - first, values, total, squares)
    return total, squares
