"""Vectors in a file that all machines share, and the merging of several workers' changes to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from pathemb.arrays import Array, reciprocal
from pathemb.errors import PathembError
from pathemb.storage.scratch import BYTES_AT_ONCE, reserve

Mapped: TypeAlias = np.memmap[Any, np.dtype[np.float32]]


@dataclass(frozen=True)
class RowFile:
    """A file of float32 with this `shape`, and no header."""

    path: Path
    shape: tuple[int, int]

    @property
    def _row_bytes(self) -> int:
        return 4 * self.shape[1]

    def create(self) -> Mapped:
        """Fills the file with zeros, and maps all of it."""
        try:
            with self.path.open("wb") as file:
                reserve(file, self.shape[0] * self._row_bytes)
        except OSError as error:
            raise PathembError(
                f"Cannot write {self.path}: {error.strerror}. Choose another place, or make room there."
            ) from error
        return np.memmap(self.path, np.float32, "r+", shape=self.shape)

    def read(self, rows: Array) -> Array:
        """Some `rows`, which are in rising order."""
        out = np.empty((len(rows), self.shape[1]), np.float32)
        for window, places, part in self._windows(rows, "r"):
            window.take(places, axis=0, out=out[part], mode="clip")  # The default mode would copy them twice.
        return out

    def write(self, rows: Array, vectors: Array) -> None:
        """Replaces some `rows`, which are in rising order."""
        for window, places, part in self._windows(rows, "r+"):
            window[places] = vectors[part]
            window.flush()

    def refresh(self) -> None:
        """Has a network file system drop what this machine has cached, if another has written since."""
        with self.path.open("rb") as file:
            file.read(1)

    def _windows(self, rows: Array, mode: Literal["r", "r+"]) -> Iterator[tuple[Mapped, Array, slice]]:
        """Maps a stretch of the file at a time, since Dask counts mapped pages against a worker's limit.

        With each stretch come the places of some of the `rows` in it, and which of the `rows` those are.
        """
        length = max(BYTES_AT_ONCE // self._row_bytes, 1)
        start = 0
        while start < len(rows):
            first = int(rows[start])
            end = int(np.searchsorted(rows, first + length))
            shape = int(rows[end - 1]) + 1 - first, self.shape[1]
            window = np.memmap(self.path, np.float32, mode, first * self._row_bytes, shape)
            yield window, rows[start:end] - first, slice(start, end)
            start = end


class Change(NamedTuple):
    """What to add to some `rows` of an array. They are in rising order, and each has a row of `steps`."""

    rows: Array
    steps: Array


def union(parts: Sequence[Array]) -> Array:
    """The distinct numbers of all parts, in rising order. Sorting finds them several times faster than `np.unique`."""
    numbers = np.sort(np.concatenate(parts))
    return numbers[np.diff(numbers, prepend=-1) > 0]


def summed(changes: Sequence[Change]) -> Change:
    """The changes, one after another."""
    rows = union([change.rows for change in changes])
    steps = np.zeros((len(rows), changes[0].steps.shape[1]), np.float32)
    for change in changes:
        steps[np.searchsorted(rows, change.rows)] += change.steps
    return Change(rows, steps)


def merged(changes: Sequence[Change]) -> Change:
    """One change from several that were found side by side, from the same start.

    Steps in unrelated directions are different lessons, and add up. Steps in one direction are the same lesson, and
    their sum would overshoot, so they give their mean. Adasum (Maleki et al., 2021) merges by the same idea.
    """
    total = summed(changes)
    apart = summed([Change(change.rows, _squared_lengths(change.steps)) for change in changes]).steps
    together = _squared_lengths(total.steps)
    total.steps[:] *= np.minimum(apart * reciprocal(together), 1)
    return total


def _squared_lengths(steps: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", steps, steps)[:, None])
