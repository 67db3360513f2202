"""The folder in which the client and the workers share a task's files, for as long as its run lasts."""

import secrets
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.training.partitioned.rows import Mapped, RowFile


class Scratch:
    """A folder that has the same `path` on every machine.

    Attributes:
        mark: A file that tells the folder from one of the user's.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.mark = path / "made by pathemb"
        self._mapped = weakref.WeakValueDictionary[RowFile, Mapped]()

    @contextmanager
    def made(self) -> Iterator[None]:
        """The folder lasts as long as this block. One that a killed run has left is emptied first."""
        if not self.mark.exists() and (self._path.is_file() or any(self._path.glob("*"))):
            raise PathembError(f"{self._path} exists, and pathemb did not make it. Move it, or name another model.")
        try:
            self._path.mkdir(exist_ok=True)
            self.mark.touch()
        except OSError as error:
            raise PathembError(f"Cannot make {self._path}: {error.strerror}. Choose another place.") from error
        for file in set(self._path.iterdir()) - {self.mark}:
            _remove(file)
        try:
            yield
        finally:
            shutil.rmtree(self._path, ignore_errors=True)

    def new_path(self, ending: str) -> Path:
        """A name is never used twice, so that the last tasks of a killed client do no harm to the next."""
        return self._path / f"{secrets.token_hex(8)}{ending}"

    def new_vectors(self, count: int, width: int) -> Array:
        """Zeros in a file, which goes when they do."""
        file = RowFile(self.new_path(".rows"), (count, width))
        memory = self._mapped[file] = file.create()
        weakref.finalize(memory, _remove, file.path)
        return np.asarray(memory)

    def new_draft(self, file: RowFile, user: object) -> RowFile:
        """Another file of the same shape, which goes when its `user` does."""
        draft = RowFile(self.new_path(".rows"), file.shape)
        draft.create()
        weakref.finalize(user, _remove, draft.path)
        return draft

    def file_of(self, values: Array) -> RowFile | None:
        """The file of an array that `new_vectors` made, with all that has been written to it. Others have none."""
        for file, memory in self._mapped.items():
            if np.may_share_memory(memory, values):
                memory.flush()
                return file
        return None

    def copy_to_file(self, values: Array) -> RowFile:
        """A new file with a row for each of some numbers."""
        file = RowFile(self.new_path(".rows"), (len(values), 1))
        file.create()
        file.write_stretches([range(len(values))], [values])
        return file


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
