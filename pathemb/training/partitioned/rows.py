"""Vectors in a file that all machines share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.storage.scratch import BYTES_AT_ONCE, reserve

Mapped: TypeAlias = np.memmap[Any, np.dtype[np.float32]]

_STRETCH_BYTES = 1 << 20  # It stays in the processor's cache.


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

    def read(self, rows: Array, out: Array | None = None) -> Array:
        """Some `rows`, which are in rising order.

        It maps a stretch of the file at a time, since Dask counts mapped pages against a worker's limit.
        """
        out = np.empty((len(rows), self.shape[1]), np.float32) if out is None else out
        length = max(BYTES_AT_ONCE // self._row_bytes, 1)
        start = 0
        while start < len(rows):
            first = int(rows[start])
            end = int(np.searchsorted(rows, first + length))
            shape = int(rows[end - 1]) + 1 - first, self.shape[1]
            window = np.memmap(self.path, np.float32, "r", first * self._row_bytes, shape)
            window.take(rows[start:end] - first, axis=0, out=out[start:end], mode="clip")  # Or it copies them twice.
            start = end
        return out

    def stretches_with(self, rows: Array, first: int, last: int) -> list[range]:
        """Cuts the file from `first` up to `last` into short stretches, and returns those that have some of `rows`."""
        length = max(_STRETCH_BYTES // self._row_bytes, 1)
        starts = first + length * np.flatnonzero(np.bincount((rows - first) // length))
        return [range(start, min(start + length, last)) for start in starts.tolist()]

    def read_stretches(self, stretches: Iterable[range]) -> Iterator[Array]:
        with self.path.open("rb") as file:
            for stretch in stretches:
                vectors = np.empty((len(stretch), self.shape[1]), np.float32)
                file.seek(stretch.start * self._row_bytes)
                file.readinto(vectors.data)
                yield vectors

    def write_stretches(self, stretches: Iterable[range], vectors: Iterable[Array]) -> None:
        """Other machines see them once the file is closed."""
        with self.path.open("r+b") as file:
            for stretch, own in zip(stretches, vectors, strict=True):
                file.seek(stretch.start * self._row_bytes)
                file.write(own.data)

    def refresh(self) -> None:
        """Has a network file system drop what this machine has cached, if another has written since."""
        with self.path.open("rb") as file:
            file.read(1)
