"""The .pathemb container: arrays and JSON, with a version and a checksum.

A file is the magic line, the arrays on 64-byte boundaries, the JSON, and a footer with the JSON's length, the format
version, and the XXH3 checksum of everything before the footer.
"""

import json
import math
import mmap
import os
import struct
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from pathemb.arrays import Array, aligned
from pathemb.errors import PathembError
from pathemb.storage.files import FilePath, replacing

FORMAT = 3
LARGEST_COPY = 128 << 20  # A larger file is mapped into memory instead, except where that would lock it.
_MAGIC = b"\x89pathemb\r\n\x1a\n"
_FOOTER = struct.Struct("<QQQ")
_ALIGNMENT = 64
_ARRAY = "\0array"
_BYTES_AT_ONCE = 16 << 20
# Linux refuses a private mapping that is larger than its memory, unless told to reserve none. Python names the flag
# only from 3.13 on.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


class Pieces:
    """A table of float32 that is never whole in memory. It is saved a few `rows` at a time, and opens as an array."""

    def __init__(self, shape: tuple[int, int], rows: Iterable[Array]) -> None:
        self.shape = shape
        self.rows = rows


@dataclass(frozen=True)
class MappedFile:
    """A file whose bytes are used in place, as it was when it was opened."""

    path: Path
    status: os.stat_result

    def check_unchanged(self) -> None:
        """Raise if the file has been written over, as by ``cp``. Replacing or deleting it does no harm."""
        try:
            now = self.path.stat()
        except OSError:
            return
        is_changed = (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns)
        if is_changed and os.path.samestat(now, self.status):
            raise PathembError(f"{self.path} was written over while it was open. Load it again.")


@dataclass(frozen=True)
class Archive:
    """An opened file. `document` is JSON in which any value may be an array, and its ``kind`` says what it holds."""

    document: dict[str, Any]
    version: int
    mapped: MappedFile | None


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._written = 0
        self._stored: dict[object, tuple[Array, list[Any]]] = {}  # Holding an array keeps its address taken.
        self.checksum = xxhash.xxh3_64()

    def put(self, data: Any) -> None:
        self.checksum.update(data)
        self._written += self._file.write(data)

    def store(self, array: Array | Pieces) -> dict[str, Any]:
        """Writes an array unless it is there already, and returns the JSON that points to it."""
        if isinstance(array, Pieces):
            return {_ARRAY: self._put_array(array.rows, np.dtype(np.float32), array.shape)}
        identity = array.ctypes.data, array.dtype, array.shape, array.strides
        if identity not in self._stored:
            self._stored[identity] = array, self._put_array([array], array.dtype, array.shape)
        _, place = self._stored[identity]
        return {_ARRAY: place}

    def _put_array(self, pieces: Iterable[Array], dtype: np.dtype[Any], shape: tuple[int, ...]) -> list[Any]:
        self.put(bytes(-self._written % _ALIGNMENT))
        start = self._written
        for piece in pieces:
            self.put(np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8).data)
        assert self._written - start == math.prod(shape) * dtype.itemsize
        return [start, dtype.str, shape]


def save(path: FilePath, document: dict[str, Any]) -> None:
    """Write JSON in which any value may be an array."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        writer = _Writer(file)
        writer.put(_MAGIC)
        text = json.dumps({**document, "format": FORMAT}, default=writer.store).encode()
        writer.put(text)
        file.write(_FOOTER.pack(len(text), FORMAT, writer.checksum.intdigest()))


def load(path: FilePath, *, is_fresh: bool = False) -> Archive:
    """Open a file and check it. Writing to one of its arrays changes only this process's copy.

    A file that `is_fresh` was written by this run. It is mapped and not checked, so only the parts in use are read.
    """
    memory, mapped = _read(Path(path), 0 if is_fresh else LARGEST_COPY)
    damaged = PathembError(f"{path} is damaged or cut short: its checksum does not match. Restore it, or train again.")
    end = max(len(memory) - _FOOTER.size, 0)
    length, version, checksum = _FOOTER.unpack(bytes(memory[end:]).ljust(_FOOTER.size))
    if not 0 < length <= end or not (is_fresh or _checksum(memory, end) == checksum):
        raise damaged

    def restore(value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return value
        offset, dtype, shape = value[_ARRAY]
        return np.frombuffer(memory, dtype, int(np.prod(shape)), offset).reshape(shape)

    # The checksum does not cover the footer, so the JSON has to bear it out.
    try:
        document = json.loads(bytes(memory[end - length : end]), object_hook=restore)
    except ValueError:
        raise damaged from None
    if document.get("format", 1) != version:
        raise damaged
    if version > FORMAT:
        raise PathembError(f"{path} is in format {version}, from a newer pathemb; this one reads {FORMAT}. Upgrade.")
    return Archive(document, version, mapped)


def content_of(path: Path) -> str | None:
    """What a file holds, read from its end alone; or None if it is no whole .pathemb file."""
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                return None
            file.seek(-_FOOTER.size, os.SEEK_END)
            length, _, _ = _FOOTER.unpack(file.read())
            file.seek(-_FOOTER.size - length, os.SEEK_END)
            return str(json.loads(file.read(length))["kind"])
    except (OSError, ValueError, OverflowError):
        return None


def _checksum(memory: memoryview, end: int) -> int:
    """Of the bytes before `end`. A mapped file's pages are let go on the way, or opening would take all its size."""
    checksum = xxhash.xxh3_64()
    for start in range(0, end, _BYTES_AT_ONCE):
        checksum.update(memory[start : min(start + _BYTES_AT_ONCE, end)])
        if isinstance(memory.obj, mmap.mmap):
            memory.obj.madvise(mmap.MADV_DONTNEED, start, _BYTES_AT_ONCE)
    return checksum.intdigest()


def _read(path: Path, largest_copy: int) -> tuple[memoryview, MappedFile | None]:
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise PathembError(f"{path} is not a pathemb file. `pathemb train` writes one.")
            status = os.fstat(file.fileno())
            if status.st_size > largest_copy and os.name != "nt":
                memory = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | _NO_RESERVE)
                return memoryview(memory), MappedFile(path.resolve(), status)
            copy = aligned(status.st_size // 4 + 1).view(np.uint8).data
            file.seek(0)
            return copy[: file.readinto(copy)], None
    except OSError as error:
        raise PathembError(f"Cannot read {path}: {error.strerror}. Check the name.") from error
