"""Values on their way between Neo4j's types and Python's."""

import json
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from neo4j.time import Duration

from pathemb.plugin import Keys, property_column

_NATIVE = {str, int, float, bool, bytes, type(None)}
_STORABLE = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null, pl.Float32, pl.Float64)


def compacted(values: list[Any]) -> list[Any]:
    """The values with each list of floats as an array, which takes a quarter of the memory."""
    if list not in set(map(type, values)):
        return values
    return [np.array(value) if _is_vector(value) else value for value in values]


def _is_vector(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], float)  # A stored list has one type.


def as_column(values: list[Any]) -> pl.Series:
    """A property's values, as the driver gave them or `compacted`, as a column."""
    if set(map(type, values)) - {type(None)} == {np.ndarray}:
        return pl.Series([None if value is None else pl.Series(value) for value in values], dtype=pl.List(pl.Float64))
    return property_column(values if are_native(values) else [native(value) for value in values])


def as_keys(values: list[Any]) -> Keys:
    """A key's values, as the driver gave them, as keys. A list with a missing part is no key."""
    if set(map(type, values)) <= _NATIVE:
        return Keys(values)
    return Keys([_key(native(value)) for value in values])


def are_native(values: list[Any]) -> bool:
    """Whether none of the values, or of their entries, is of a type of the driver's."""
    classes = set(map(type, values))
    if list in classes:
        entries = chain.from_iterable(value for value in values if isinstance(value, list))
        classes = (classes - {list}) | set(map(type, entries))
    return classes <= _NATIVE


def native(value: Any) -> Any:
    """A value of the driver's, or a `compacted` one, in Python's own types."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Duration):  # Python's timedelta has no months.
        return value.iso_format()
    if isinstance(value, list | tuple):
        return [native(entry) for entry in value]
    return value.to_native() if hasattr(value, "to_native") else value


def _key(value: Any) -> Any:
    if isinstance(value, list):
        return None if None in value else tuple(map(_key, value))
    return value.isoformat() if isinstance(value, time) else value


@dataclass(frozen=True, eq=False)
class StorableColumn:
    """A column that Neo4j can hold. `stored_as` names its new type, if it had to change."""

    values: pl.Series
    stored_as: str | None = None


def storable(column: pl.Series) -> StorableColumn:
    """The column in a type of Neo4j's that loses nothing: its own, floating-point numbers, text, or else JSON."""
    if _is_storable(column) or column.dtype == pl.Binary:
        return StorableColumn(column)
    if isinstance(column.dtype, pl.List | pl.Array):
        lists = column.cast(pl.List(column.dtype.inner)).drop_nulls()
        entries = lists.filter(lists.list.len() > 0).explode()
        if _is_storable(entries) and not entries.has_nulls():
            return StorableColumn(column)
    values = column.to_list()
    if column.dtype.is_nested():
        texts = [None if value is None else json.dumps(value, ensure_ascii=False, default=str) for value in values]
        return StorableColumn(pl.Series(texts, dtype=pl.String), "JSON text")
    if column.dtype.is_decimal() and all(value is None or Decimal(str(float(value))) == value for value in values):
        numbers = [None if value is None else float(value) for value in values]
        return StorableColumn(pl.Series(numbers, dtype=pl.Float64), "floating-point numbers")
    texts = [None if value is None else str(value) for value in values]
    return StorableColumn(pl.Series(texts, dtype=pl.String), "text")


def _is_storable(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return column.cast(pl.Int64, strict=False).null_count() == column.null_count()
    return column.dtype.is_temporal() or column.dtype in _STORABLE


def is_storable_key(key: Any) -> bool:
    return isinstance(key, str | date) or (type(key) is int and key.bit_length() < 64)
