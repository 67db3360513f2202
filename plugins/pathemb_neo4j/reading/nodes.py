"""Reading the nodes of one label.

Internal ids only join what one operation reads. They are reused at once, so they never identify a node later.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from pathemb.plugin import Array, Keys
from pathemb_neo4j.cypher import collect_all, key_of, node_pattern, with_nulls
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.values import are_native, as_keys, compacted

_VALUES_AT_ONCE = 100_000
_FIRST_PAGE = 1000
_ENTRIES_PER_VALUE = 4  # So many entries of a list cost about as much as one key or text.


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of one type.

    Attributes:
        key: The properties that tell the nodes apart. Without any, the nodes go by their ids.
        columns: The values of further expressions, by name.
        exact_keys: The keys in the driver's own types, where Python's could lose a time zone or nanoseconds.
    """

    label: str
    ids: Array
    key: tuple[str, ...]
    keys: Keys
    columns: Mapping[str, list[Any]]
    exact_keys: list[Any] | None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Array) -> "Nodes":
        """The nodes at some ascending positions."""
        if len(rows) == len(self):
            return self
        return replace(
            self,
            ids=self.ids[rows],
            keys=self.keys.take(rows),
            columns={name: [values[row] for row in rows] for name, values in self.columns.items()},
            exact_keys=None if self.exact_keys is None else self.key_values(rows),
        )

    def key_values(self, rows: Array) -> list[Any]:
        """Some nodes' keys, as the database compares them."""
        if self.exact_keys is None:
            return list(self.keys.take(rows))
        return [self.exact_keys[row] for row in rows]

    def seek(self, variable: str, position: str = "i") -> str:
        """Cypher that finds one of the nodes in `parameters`.

        It goes by the id, which needs no index, and checks the key, in case the id has passed to another node.
        """
        has_id = f"id({variable}) = ${variable}_ids[{position}]"
        has_key = f"{key_of(variable, self.key)} = ${variable}_keys[{position}]"
        return f"MATCH {node_pattern(variable, self.label)} WHERE {has_id} AND {has_key}"

    def each(self, variable: str) -> str:
        """Cypher that finds all of the nodes in `parameters`, with `i` for the position of each."""
        return f"UNWIND range(0, size(${variable}_ids) - 1) AS i {self.seek(variable)}"

    def parameters(self, variable: str, rows: Array) -> dict[str, Any]:
        return {f"{variable}_ids": self.ids[rows], f"{variable}_keys": self.key_values(rows)}


def read_nodes(database: Database, label: str, key: tuple[str, ...], columns: Mapping[str, str]) -> Nodes:
    """The nodes of a label, with the value of each of the `columns`, which are expressions about the node `n`."""
    pages = _read_pages(database, label, key_of("n", key), list(columns.values()))
    key_values = list(chain.from_iterable(page.keys for page in pages))
    return Nodes(
        label=label,
        ids=np.fromiter(chain.from_iterable(page.ids for page in pages), np.int64, len(key_values)),
        key=key,
        keys=as_keys(key_values),
        columns={
            name: list(chain.from_iterable(page.columns[number] for page in pages))
            for number, name in enumerate(columns)
        },
        exact_keys=None if are_native(key_values) else key_values,
    )


@dataclass(frozen=True)
class _Page:
    """The nodes in a range of ids."""

    ids: list[int]
    keys: list[Any]
    columns: list[list[Any]]

    def values_per_node(self) -> float:
        entries = sum(len(value) for value in chain(*self.columns) if isinstance(value, list | np.ndarray))
        return 1 + len(self.columns) + entries / _ENTRIES_PER_VALUE / max(len(self.ids), 1)


def _read_pages(database: Database, label: str, key: str, expressions: Sequence[str]) -> list[_Page]:
    """A small first page shows how large the nodes' values are, and so how many nodes the other pages can hold."""
    match = f"MATCH {node_pattern('n', label)}"
    lowest, highest, count = database.run(f"{match} RETURN min(id(n)), max(id(n)), count(n)")[0]
    if not count:
        return []
    lists = ", ".join(f"{collect_all(each)} AS list{number}" for number, each in enumerate([key, *expressions]))

    def read_range(start: int, end: int, ids_per_page: int) -> list[_Page]:
        # Seeking each id of a page is linear. Scanning the label for each page pays where its nodes are far apart.
        cost_of_scans = count * math.ceil((end - start) / ids_per_page)
        in_page = "id(n) IN range($first, $last)" if end - start <= cost_of_scans else "$first <= id(n) <= $last"
        query = f"{match} WHERE {in_page} RETURN collect(id(n)), {lists}"

        def read_page(page: slice) -> _Page:
            ids, keys, *columns = database.run(query, first=start + page.start, last=start + page.stop - 1)[0]
            return _Page(ids, with_nulls(keys), [compacted(with_nulls(values)) for values in columns])

        return in_batches(read_page, end - start, ids_per_page)

    end_of_first = min(lowest + _FIRST_PAGE, highest + 1)
    pages = read_range(lowest, end_of_first, _FIRST_PAGE)
    nodes_per_page = _VALUES_AT_ONCE / pages[0].values_per_node()
    ids_per_node = (highest + 1 - lowest) / count
    return pages + read_range(end_of_first, highest + 1, math.ceil(nodes_per_page * ids_per_node))
