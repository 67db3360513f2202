"""The keys of one node type: what the user calls each node."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from pathemb.arrays import Array, ranges
from pathemb.errors import PathembError, examples, unknown

_INT64 = range(-(2**63), 2**63)
_CONTAINERS = {"tuple": tuple, "frozenset": frozenset}
_FEW = 256  # So many keys are found sooner by a dictionary than by a join.
_SCANS = 8
_MOMENTS: dict[str, type[date]] = {"datetime": datetime, "date": date}


class Keys:
    """An immutable sequence of hashable keys, which come back as they went in: ``1`` is not ``"1"``.

    Keys that are all text or all integers live in a polars column, so that millions cost little.
    """

    _values: pl.Series | list[Hashable]
    _searches = 0

    def __init__(self, values: Iterable[Hashable] | pl.Series = ()) -> None:
        self._values = values._values if isinstance(values, Keys) else _pack(values)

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
        """The keys at some positions."""
        if isinstance(self._values, pl.Series):
            return Keys(self._values[pl.Series(np.asarray(positions, np.int64))])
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
        if keys is self:
            return np.arange(len(self), dtype=np.int32)
        wanted = Keys(keys)
        if not self._alike(wanted):
            return np.fromiter((self._positions.get(key, -1) for key in wanted), np.int32, len(wanted))
        if len(wanted) <= _FEW:
            rows = self._rows_hashed_like(wanted)
            known = dict(zip(self.take(rows), rows.tolist(), strict=True))
            return np.fromiter((known.get(key, -1) for key in wanted), np.int32, len(wanted))
        if len(wanted) < len(self) // 16:  # That is cheaper than a table of every key.
            rows = self._rows_hashed_like(wanted)
            table = pl.DataFrame({"position": rows, "key": self.series().gather(rows)})
        else:
            table = self.series().to_frame().with_row_index("position")
        found = wanted.series().to_frame().join(table, on="key", how="left", maintain_order="left")["position"]
        return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def _rows_hashed_like(self, wanted: Keys) -> Array:
        """The first searches scan the hashes. Sorting them pays only where searches go on."""
        self._searches += 1
        if self._searches <= _SCANS:
            return self._hashes.is_in(wanted._hashes.implode()).arg_true().to_numpy()
        hashes, order = self._sorted_hashes
        sought = np.unique(wanted._hashes.to_numpy())
        return np.asarray(order[ranges(np.searchsorted(hashes, sought), np.searchsorted(hashes, sought, "right"))])

    def match(self, keys: Iterable[Hashable] | pl.Series) -> Array:
        """As `find`, for keys from another source. This is the one rule by which sources are matched.

        A key finds its equal. Failing that, it finds the one key that is spelled like it, since a text file can only
        write the key 7 as "7". Two different keys never find the same node.
        """
        wanted = Keys(keys)
        if not len(wanted):
            return np.empty(0, np.int32)
        if self._alike(wanted):
            return self.find(wanted)
        if pl.Object not in (self.series().dtype, wanted.series().dtype):
            return self._match_text_and_integers(wanted)
        found = self.find(wanted)
        free = np.setdiff1d(np.arange(len(self)), found)
        spellings = self.take(free)._spellings()
        is_clear = spellings.is_unique()
        unmatched = np.flatnonzero(found < 0)
        by_spelling = Keys(spellings.filter(is_clear)).find(wanted.take(unmatched)._spellings())
        found[unmatched] = np.append(free[is_clear.to_numpy()], -1)[by_spelling]
        return found

    def _match_text_and_integers(self, wanted: Keys) -> Array:
        if self.series().dtype == pl.String:
            return self.find(wanted.texts())
        numbers = wanted.series().cast(pl.Int64, strict=False)
        spelled_alike = (numbers.cast(pl.String) == wanted.series()).fill_null(False)  # 007 is not 7.
        return np.where(spelled_alike.to_numpy(), self.find(numbers.fill_null(0)), -1)

    def _spellings(self) -> pl.Series:
        return Keys([int(key) if isinstance(key, float) and key.is_integer() else key for key in self]).texts()

    def missing(self, node_type: str, key: Hashable) -> PathembError:
        """The error for a key that is not here. Only a few thousand are compared for a suggestion."""
        texts = self.texts()
        alike = texts.filter(texts.str.to_lowercase().str.contains(str(key).lower()[:4], literal=True))
        return unknown(node_type, key, pl.concat([alike.head(2000), texts.head(2000)]).unique(maintain_order=True))

    def to_json(self) -> bytes:
        """A line of JSON for each key."""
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
        """Whether both are columns of one dtype, which polars can compare."""
        if isinstance(self._values, pl.Series) and isinstance(other._values, pl.Series):
            return self._values.dtype == other._values.dtype
        return False

    @cached_property
    def _hashes(self) -> pl.Series:
        return self.series().hash()

    @cached_property
    def _sorted_hashes(self) -> tuple[Array, Array]:
        order = self._hashes.arg_sort()
        return self._hashes.gather(order).to_numpy(), order.to_numpy()

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {key: position for position, key in enumerate(self)}


def check_keys(node_type: str, keys: Keys, remedy: str) -> None:
    """Refuse keys that do not tell the nodes of a type apart, since two nodes must never become one."""
    if keys.series().dtype == pl.Object and (missing := sum(key is None for key in keys)):
        raise PathembError(f"{missing:,} of the {len(keys):,} {node_type} nodes have no key. {remedy}")
    if repeated := keys.repeated():
        raise PathembError(f"Several {node_type} nodes share one key: {examples(repeated)}. {remedy}")


def _pack(values: Iterable[Hashable] | pl.Series) -> pl.Series | list[Hashable]:
    if isinstance(values, np.ndarray) and values.dtype.kind == "i":
        values = pl.Series(values)
    if isinstance(values, pl.Series) and not values.has_nulls():
        if values.dtype in (pl.String, pl.Categorical, pl.Enum):
            return values.cast(pl.String)
        if values.dtype.is_integer() and not (narrow := values.cast(pl.Int64, strict=False)).has_nulls():
            return narrow
    keys: list[Any] = values.to_list() if isinstance(values, pl.Series) else list(values)
    classes = set(map(type, keys))
    if any(issubclass(each, np.generic) for each in classes):
        return _pack([key.item() if isinstance(key, np.generic) else key for key in keys])
    if classes <= {str}:
        return pl.Series(keys, dtype=pl.String)
    if classes == {int} and min(keys) in _INT64 and max(keys) in _INT64:
        return pl.Series(keys, dtype=pl.Int64)
    return keys


def _encode(key: Any) -> Any:
    key = key.item() if isinstance(key, np.generic) else key
    if key is None or isinstance(key, str | int | float):
        return key
    if isinstance(key, bytes):
        return {"bytes": key.hex()}
    for name, moment in _MOMENTS.items():
        if isinstance(key, moment):
            return {name: key.isoformat()}
    for name, container in _CONTAINERS.items():
        if isinstance(key, container):
            return {name: [_encode(part) for part in key]}
    raise PathembError(
        f"The node key {key!r} is a {type(key).__name__}, which a file cannot hold. "
        "Use text, numbers, dates, bytes, or tuples or frozensets of those as keys."
    )


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, parts),) = value.items()
    if name == "bytes":
        return bytes.fromhex(parts)
    if name in _MOMENTS:
        return _MOMENTS[name].fromisoformat(parts)
    return _CONTAINERS[name](map(_decode, parts))
