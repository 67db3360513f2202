"""The keys of one node type: what the user calls each node."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from pathemb.arrays import Array
from pathemb.errors import PathembError, unknown

_INT64 = range(-(2**63), 2**63)
_CONTAINERS = {"tuple": tuple, "frozenset": frozenset}


class Keys:
    """An immutable sequence of hashable keys, which come back as they went in: ``1`` is not ``"1"``.

    Keys that are all text or all integers live in a polars column, so that millions cost little.
    """

    def __init__(self, values: Iterable[Hashable] | pl.Series = ()) -> None:
        self._values = values._values if isinstance(values, Keys) else _pack(values)

    _values: pl.Series | list[Hashable]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __getitem__(self, position: int) -> Any:
        return self._values[int(position)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Keys):
            return NotImplemented
        return len(self) == len(other) and bool((self.find(other) == np.arange(len(self))).all())

    def __add__(self, other: Keys) -> Keys:
        if not len(other) or not len(self):
            return self if len(self) else other
        if self._alike(other):
            return Keys(pl.concat([self.series(), other.series()]))
        return Keys([*self, *other])

    def __repr__(self) -> str:
        return f"<{len(self):,} keys>"

    def series(self, name: str = "key") -> pl.Series:
        """A column of dtype String or Int64 or, for any other keys, Object."""
        if isinstance(self._values, pl.Series):
            return self._values.alias(name)
        return pl.Series(name, self._values, dtype=pl.Object)

    def texts(self) -> pl.Series:
        """The keys as people would type them."""
        if isinstance(self._values, pl.Series):
            return self._values.cast(pl.String)
        return pl.Series([str(key) for key in self._values], dtype=pl.String)

    def take(self, positions: ArrayLike) -> Keys:
        if isinstance(self._values, pl.Series):
            return Keys(self._values.gather(np.asarray(positions, np.int64)))
        return Keys([self._values[position] for position in np.asarray(positions, np.int64)])

    def unique(self) -> Keys:
        """Each key once, in order of first appearance."""
        if isinstance(self._values, pl.Series):
            return Keys(self._values.unique(maintain_order=True))
        return Keys(dict.fromkeys(self._values))

    def repeated(self) -> list[Hashable]:
        """The keys that occur more than once."""
        distinct = self.unique()
        if len(distinct) == len(self):
            return []
        return list(distinct.take(np.flatnonzero(np.bincount(distinct.find(self)) > 1)))

    def find(self, keys: Iterable[Hashable] | pl.Series) -> Array:
        """The position of each of `keys` among these unique ones, or -1."""
        wanted = Keys(keys)
        if not self._alike(wanted):
            return np.fromiter((self._positions.get(key, -1) for key in wanted), np.int32, len(wanted))
        asked = wanted.series().to_frame()
        if len(wanted) < len(self) // 16:  # A scan is cheaper than a table of every key.
            rows = self._hashes.is_in(wanted._hashes.implode()).arg_true()
            known = pl.DataFrame({"position": rows, "key": self.series().gather(rows)})
        else:
            known = self.series().to_frame().with_row_index("position")
        found = asked.join(known, on="key", how="left", maintain_order="left")["position"]
        return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def find_typed(self, keys: Iterable[Hashable] | pl.Series) -> Array:
        """As `find`, for keys from a command line or a text file, where the key 7 can only be written "7"."""
        wanted = Keys(keys)
        is_text = self.series().dtype == pl.String
        if is_text or wanted.series().dtype != pl.String:
            return self.find(wanted)
        if self.series().dtype == pl.Int64:
            numbers = wanted.series().cast(pl.Int64, strict=False)
            exact = (numbers.cast(pl.String) == wanted.series()).fill_null(False).to_numpy()
            return np.where(exact, self.find(numbers.fill_null(0)), -1)
        texts = self.texts()
        distinct = texts.is_unique().arg_true().to_numpy()
        by_text = np.append(distinct, -1).astype(np.int32)[Keys(texts.gather(distinct)).find(wanted)]
        exact = self.find(wanted)
        return np.where(exact >= 0, exact, by_text)

    def missing(self, kind: str, key: Hashable) -> PathembError:
        """The error for a key that is not here. Only a few thousand are compared for a suggestion."""
        texts = self.texts()
        alike = texts.filter(texts.str.to_lowercase().str.contains(str(key).lower()[:4], literal=True))
        return unknown(kind, key, pl.concat([alike.head(2000), texts.head(2000)]).unique(maintain_order=True))

    def to_json(self) -> bytes:
        if isinstance(self._values, pl.Series):
            return self._values.to_frame("key").write_ndjson().encode()
        return "".join(json.dumps({"key": _encode(key)}) + "\n" for key in self._values).encode()

    @classmethod
    def from_json(cls, lines: bytes, dtype: str) -> Keys:
        """The inverse of `to_json`, given the name of the dtype of `series`."""
        if dtype == "Object" or not lines:
            return cls([_decode(json.loads(line)["key"]) for line in lines.splitlines()])
        return cls(pl.read_ndjson(lines, schema={"key": getattr(pl, dtype)})["key"])

    def _alike(self, other: Keys) -> bool:
        mine, theirs = self._values, other._values
        return isinstance(mine, pl.Series) and isinstance(theirs, pl.Series) and mine.dtype == theirs.dtype

    @cached_property
    def _hashes(self) -> pl.Series:
        return self.series().hash()

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {key: position for position, key in enumerate(self)}


def _pack(values: Iterable[Hashable] | pl.Series) -> pl.Series | list[Hashable]:
    if isinstance(values, np.ndarray) and values.dtype.kind == "i":
        values = pl.Series(values)
    if isinstance(values, pl.Series) and not values.has_nulls():
        if values.dtype in (pl.String, pl.Categorical, pl.Enum):
            return values.cast(pl.String)
        if values.dtype.is_integer() and not (narrow := values.cast(pl.Int64, strict=False)).has_nulls():
            return narrow
    keys: list[Any] = values.to_list() if isinstance(values, pl.Series) else list(values)
    kinds = set(map(type, keys))
    if any(issubclass(kind, np.generic) for kind in kinds):
        return _pack([key.item() if isinstance(key, np.generic) else key for key in keys])
    if kinds <= {str}:
        return pl.Series(keys, dtype=pl.String)
    if kinds == {int} and min(keys) in _INT64 and max(keys) in _INT64:
        return pl.Series(keys, dtype=pl.Int64)
    return keys


def _encode(key: Any) -> Any:
    key = key.item() if isinstance(key, np.generic) else key
    if key is None or isinstance(key, str | int | float):
        return key
    if isinstance(key, bytes):
        return {"bytes": key.hex()}
    for name, container in _CONTAINERS.items():
        if isinstance(key, container):
            return {name: [_encode(part) for part in key]}
    raise PathembError(
        f"The node key {key!r} is a {type(key).__name__}, which a file cannot hold. "
        "Use text, numbers, bytes, or tuples or frozensets of those as keys."
    )


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, parts),) = value.items()
    return bytes.fromhex(parts) if name == "bytes" else _CONTAINERS[name](map(_decode, parts))
