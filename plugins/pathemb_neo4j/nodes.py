"""Which nodes a database has, of which type, and by which key they go.

Internal ids only join what one operation reads. They are reused at once, so they never identify a node later.
"""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from pathemb.plugin import Array, Keys, PathembError, check_keys, choose
from pathemb_neo4j.connection import Database
from pathemb_neo4j.cypher import UNLABELLED, key_of, label_of

_AT_ONCE = 100_000
_LIKELY_KEYS = ("id", "key", "uid", "uuid", "doi", "uri", "name")


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of one type. Without a `key` they go by their ids. `columns` has other expressions' values."""

    ids: Array
    key: list[str] | None
    keys: Keys
    columns: Mapping[str, list[Any]] = field(default_factory=dict)

    def take(self, rows: Array) -> "Nodes":
        if len(rows) == len(self.ids):
            return self
        columns = {title: [values[row] for row in rows] for title, values in self.columns.items()}
        return replace(self, ids=self.ids[rows], keys=self.keys.take(rows), columns=columns)


def scan(database: Database, kind: str, expressions: Sequence[str]) -> tuple[Array, list[list[Any]]]:
    """The id of each node of a label, and the value of each expression over `n`."""
    # collect() drops nulls, which would shift the lists, so an empty map stands in: no property can be one.
    lists = "".join(f", collect(coalesce({expression}, {{}})) AS c{n}" for n, expression in enumerate(expressions))
    bare = "size(labels(n)) = 0" if kind == UNLABELLED else "true"
    match, returned = f"MATCH (n{label_of(kind)}) WHERE {bare}", f"RETURN collect(id(n)){lists}"
    low, high, count = database.run(f"{match} RETURN min(id(n)), max(id(n)), count(n)")[0]
    if not count:
        return np.empty(0, np.int64), [[] for _ in expressions]
    by_seek = f"{match} AND id(n) IN range($low, $high) {returned}"
    by_scan = f"{match} AND $low <= id(n) <= $high {returned}"
    size = max(_AT_ONCE // max(len(expressions), 1) * (high + 1 - low) // count, 1)
    # Seeking each id in the range is linear, and pays unless the label's nodes are few and far between.
    query = by_seek if high - low < count * -(-(high + 1 - low) // size) else by_scan
    pages = database.in_batches(
        lambda ids: database.run(query, low=low + ids.start, high=low + ids.stop - 1)[0], high + 1 - low, size
    )
    ids, *columns = (list(chain.from_iterable(parts)) for parts in zip(*pages, strict=True))
    return np.fromiter(ids, np.int64, len(ids)), [
        [None if v == {} else v for v in values] if dict in set(map(type, values)) else values for values in columns
    ]


def as_keys(values: list[Any]) -> Keys:
    if list in set(map(type, values)):
        return Keys(
            [(None if None in value else tuple(value)) if isinstance(value, list) else value for value in values]
        )
    return Keys(values)


class Catalogue:
    """The labels and their keys."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.labels: list[str] = sorted(database.value("CALL db.labels() YIELD label RETURN collect(label)"))
        self._chosen: dict[str, list[str]] = {}
        self._constrained: dict[str, list[list[str]]] = {}
        for row in database.run("SHOW CONSTRAINTS YIELD type, entityType, labelsOrTypes, properties"):
            if row["entityType"] == "NODE" and ("UNIQUE" in row["type"] or "KEY" in row["type"]):
                self._constrained.setdefault(row["labelsOrTypes"][0], []).append(row["properties"])

    def use_keys(self, keys: Mapping[str, list[str]]) -> None:
        """These keys override those of the constraints."""
        self._chosen = {self.label(kind): key for kind, key in keys.items()}

    def label(self, typed: str) -> str:
        return typed if typed == UNLABELLED else choose("label", typed, self.labels)

    def read(self, kinds: Sequence[str] | None, columns: Mapping[str, Mapping[str, str]]) -> dict[str, Nodes]:
        """The nodes of some labels, or all. A node with several of them goes to the first; see `_ranked`."""
        labels = self.labels if kinds is None else kinds
        with ThreadPoolExecutor(2) as pool:  # One label's lists are unpacked while the server fetches the next one's.
            found = dict(
                zip(labels, pool.map(lambda kind: self._read(kind, columns.get(kind, {})), labels), strict=True)
            )
        if kinds is None:
            found = {kind: found[kind] for kind in self._ranked(found)}
        taken = np.zeros(max((int(nodes.ids.max(initial=0)) for nodes in found.values()), default=0) + 1, bool)
        for kind, nodes in found.items():
            found[kind] = nodes.take(np.flatnonzero(~taken[nodes.ids]))
            taken[nodes.ids] = True
        if kinds is None and self._database.value("MATCH (n) RETURN count(n)") > taken.sum():
            found[UNLABELLED] = self._read(UNLABELLED, columns.get(UNLABELLED, {}))
        for kind in found.keys() & self._chosen.keys():
            check_keys(kind, found[kind].keys, f"Choose a property that tells them apart: --key {kind}.property")
        return {kind: nodes for kind, nodes in found.items() if len(nodes.ids)}

    def _ranked(self, found: Mapping[str, Nodes]) -> list[str]:
        """Labels with a constraint, then larger ones; but last, one that only groups others, as Entity might."""
        every = np.concatenate([np.empty(0, np.int64), *(nodes.ids for nodes in found.values())])
        counts = np.bincount(every)

        def groups_others(kind: str) -> bool:
            ids = found[kind].ids
            smaller = (other.ids for other in found.values() if len(other.ids) < len(ids))
            return bool((counts[ids] > 1).all() and np.isin(ids, np.concatenate([ids[:0], *smaller])).all())

        return sorted(
            found, key=lambda kind: (groups_others(kind), kind not in self._constrained, -len(found[kind].ids))
        )

    def _read(self, kind: str, columns: Mapping[str, str]) -> Nodes:
        for key in self._candidates(kind):
            ids, (values, *rest) = scan(self._database, kind, [key_of("n", key) if key else "id(n)", *columns.values()])
            keys = as_keys(values)
            if kind in self._chosen or key is None or self._identifies(kind, key, values, keys):
                return Nodes(ids, key, keys, dict(zip(columns, rest, strict=True)))
        raise AssertionError

    def _identifies(self, kind: str, key: list[str], values: list[Any], keys: Keys) -> bool:
        kinds = set(map(type, values))
        if kinds == {list} and len(key) > 1:
            kinds = set(map(type, chain.from_iterable(values)))
        return kinds <= {str, int} and (key in self._constrained.get(kind, ()) or not keys.repeated())

    def _candidates(self, kind: str) -> Iterable[list[str] | None]:
        if kind in self._chosen:
            yield self._chosen[kind]
        yield from sorted(self._constrained.get(kind, ()), key=lambda key: (len(key), _preference(key[0])))
        bare = "WHERE size(labels(n)) = 0" * (kind == UNLABELLED)
        sample = f"""MATCH (n{label_of(kind)}) {bare} WITH n LIMIT 1000 WITH collect(n) AS sample
            UNWIND keys(sample[0]) AS key UNWIND sample AS n
            WITH key, size(sample) AS size, count(DISTINCT n[key]) AS distinct_values,
                 count(CASE WHEN n[key] IS :: STRING NOT NULL OR n[key] IS :: INTEGER NOT NULL THEN 1 END) AS plain
            WHERE distinct_values = size AND plain = size AND NOT key ENDS WITH '_model' RETURN collect(key)"""
        yield from ([key] for key in sorted(self._database.value(sample), key=_preference))
        yield None

    def property_names(self, kind: str) -> list[str]:
        bare = "WHERE size(labels(n)) = 0" * (kind == UNLABELLED)
        return sorted(
            self._database.value(f"MATCH (n{label_of(kind)}) {bare} UNWIND keys(n) AS key RETURN collect(DISTINCT key)")
        )


def _preference(key: str) -> tuple[int, bool, str]:
    lower = key.lower()
    return (
        _LIKELY_KEYS.index(lower) if lower in _LIKELY_KEYS[:-1] else len(_LIKELY_KEYS),
        not lower.endswith(("id", "name")),
        key,
    )


def require_keys(keys: Mapping[str, list[str] | None]) -> None:
    for kind, key in keys.items():
        if key is None:
            raise PathembError(
                f"No property tells the {kind} nodes apart, so a vector could land on the wrong one. "
                f"Give them one and name it with --key {kind}.property, or leave them out with --type."
            )
