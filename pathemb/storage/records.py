"""Typed records as the JSON and arrays of an archive, and back.

A record is a dataclass or a pydantic model, and is stored under its class's name with its fields by name. So a new
field needs only a default, while renaming a class or a field needs a migration. Opening a file builds no class but
those that the expected record's annotations lead to.
"""

import io
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
import polars as pl
from pydantic import BaseModel

from pathemb.arrays import Matrix
from pathemb.errors import PathembError
from pathemb.graph import Keys
from pathemb.storage import archive
from pathemb.storage.files import FilePath
from pathemb.storage.migration import from_format_1
from pathemb.storage.outputs import Content, check_ending, check_replaceable
from pathemb.storage.tags import COLUMN, KEYS, MATRIX, RECORD, TUPLE

Record = TypeVar("Record")

NOT_STORED = {"stored": False}  # The metadata of a field that a file does not keep.


def check_archive(path: FilePath, content: Content, *, overwrite: bool) -> None:
    """Refuse a name that `save_record` would refuse."""
    check_ending(path, content, [".pathemb"])
    check_replaceable(path, content, overwrite=overwrite)


def save_record(path: FilePath, content: Content, record: object, *, overwrite: bool = False) -> None:
    """Write a record to a .pathemb file, under the rule for outputs."""
    check_archive(path, content, overwrite=overwrite)
    archive.save(path, {"kind": content, "record": _Packer().pack(record)})


def load_record(path: FilePath, content: Content, expected: type[Record]) -> tuple[Record, archive.MappedFile | None]:
    """The record in a file of any released format, and the file itself if the record's arrays lie in it."""
    opened = archive.load(path)
    if (held := opened.document["kind"]) != content:
        raise PathembError(f"{path} holds a {held}, not a {content}. Name another file.")
    packed = from_format_1(opened.document) if opened.version == 1 else opened.document["record"]
    return _Unpacker(_classes_in(expected)).unpack(packed), opened.mapped


def map_record(path: FilePath, expected: type[Record]) -> Record:
    """The record in a file that this run has written, at a cost that does not grow with its arrays."""
    record: Record = _Unpacker(_classes_in(expected)).unpack(archive.load(path, is_fresh=True).document["record"])
    return record


class _Packer:
    def __init__(self) -> None:
        self._keys: dict[int, dict[str, Any]] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return {RECORD: type(value).__name__, **value.model_dump()}
        if is_dataclass(value):
            stored = (field.name for field in fields(value) if field.metadata != NOT_STORED)
            return {RECORD: type(value).__name__} | {name: self.pack(getattr(value, name)) for name in stored}
        if isinstance(value, Keys):
            return self._pack_keys(value)
        if isinstance(value, Matrix):
            return {MATRIX: [value.data, value.indices, value.indptr, [int(size) for size in value.shape]]}
        if isinstance(value, pl.Series):
            buffer = io.BytesIO()
            value.to_frame().write_parquet(buffer)
            return {COLUMN: [np.frombuffer(buffer.getvalue(), np.uint8), value.name]}
        if isinstance(value, Mapping):
            return {name: self.pack(part) for name, part in value.items()}
        if isinstance(value, tuple):
            return {TUPLE: [self.pack(part) for part in value]}
        if isinstance(value, list):
            return [self.pack(part) for part in value]
        return value.item() if isinstance(value, np.generic) else value

    def _pack_keys(self, keys: Keys) -> dict[str, Any]:
        """A task's items are often a type's own keys, and are then stored once."""
        if id(keys) not in self._keys:
            self._keys[id(keys)] = {KEYS: [np.frombuffer(keys.to_json(), np.uint8), str(keys.series().dtype)]}
        return self._keys[id(keys)]


class _Unpacker:
    def __init__(self, classes: Mapping[str, type]) -> None:
        self._classes = classes
        self._keys: dict[tuple[int, int], Keys] = {}

    def unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.unpack(part) for part in value]
        if not isinstance(value, dict):
            return value
        if KEYS in value:
            lines, dtype = value[KEYS]
            place = lines.ctypes.data, len(lines)
            if place not in self._keys:
                self._keys[place] = Keys.from_json(lines.tobytes(), dtype)
            return self._keys[place]
        if MATRIX in value:
            # The constructor would copy arrays that are views of something much larger.
            data, indices, indptr, shape = value[MATRIX]
            matrix = Matrix(tuple(shape), dtype=np.float32)
            matrix.data = data
            matrix.indices = indices
            matrix.indptr = indptr
            return matrix
        if COLUMN in value:
            parquet, name = value[COLUMN]
            return pl.read_parquet(parquet.tobytes())[name]
        if TUPLE in value:
            return tuple(self.unpack(value[TUPLE]))
        parts = {name: self.unpack(part) for name, part in value.items() if name != RECORD}
        return self._classes[value[RECORD]](**parts) if RECORD in value else parts


def _classes_in(root: type) -> dict[str, type]:
    """By name, the records that a record of the class `root` may hold, with their subclasses."""
    classes: dict[str, type] = {}
    waiting: list[Any] = [root]
    while waiting:
        annotation = waiting.pop()
        if arguments := get_args(annotation):
            waiting += arguments
        elif isinstance(annotation, type) and annotation.__name__ not in classes:
            if is_dataclass(annotation):
                classes[annotation.__name__] = annotation
                waiting += [*get_type_hints(annotation).values(), *annotation.__subclasses__()]
            elif issubclass(annotation, BaseModel):
                classes[annotation.__name__] = annotation
    return classes
