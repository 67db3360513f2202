"""Edge tables, each between two node types, put together as one graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from pathemb.plugin import (
    DEFAULT_RELATION,
    IGNORED,
    Array,
    Field,
    Graph,
    Keys,
    PathembError,
    Provenance,
    Relation,
    Selection,
    Skipped,
    check_weights,
    property_column,
    unknown,
)
from pathemb_arrays.edge_table import EdgeTable, Ends


@dataclass(frozen=True)
class Part:
    """A table, and what messages call it. Without a `relation`, its edges may name their own."""

    place: str
    table: EdgeTable
    source_type: str
    relation: str | None
    target_type: str


class Assembly:
    """Makes the graph, and records how each column was understood."""

    def __init__(self, parts: Sequence[Part], selection: Selection, *, directed: bool | None, weighted: bool) -> None:
        self._parts = parts
        self._selection = selection
        self._directed = directed
        self._weight_column = (selection.weight or "weight") if weighted else None
        self._nodes: dict[str, Keys] = {}
        self._fields: list[Field] = []
        self._skipped: list[Skipped] = []

    def graph(self, options: Mapping[str, Any]) -> Graph:
        for part in self._parts:
            self._add_nodes(part.source_type, part.table.sources.keys)
            self._add_nodes(part.target_type, part.table.targets.keys)
        relations = tuple(relation for part in self._parts for relation in self._relations(part))
        self._check_named_columns(relations)
        provenance = Provenance(
            key_properties=dict.fromkeys(self._nodes, ("id",)),
            options=options,
            fields=tuple(self._fields),
            skipped=tuple(self._skipped),
        )
        return Graph(self._nodes, relations, provenance=provenance)

    def _add_nodes(self, node_type: str, keys: Keys) -> None:
        self._nodes[node_type] = (self._nodes.get(node_type, Keys()) + keys).unique()

    def _relations(self, part: Part) -> Iterator[Relation]:
        table = part.table
        rows = self._nodes[part.source_type].find(table.sources.keys)[table.sources.positions]
        columns = self._nodes[part.target_type].find(table.targets.keys)[table.targets.positions]
        shape = (len(self._nodes[part.source_type]), len(self._nodes[part.target_type]))
        weights = self._weights(part)
        is_mirrored = (
            table.lists_both_ways
            and not self._directed
            and part.source_type == part.target_type
            and _is_symmetric(rows, columns, weights, shape)
        )
        roles = {self._weight_column: "weight"}
        relation_column = next((name for name in ("relation", "type") if name in table.columns), None)
        if relation_column and part.relation is None:
            roles[relation_column] = "relation"
            edges_by_name = _edges_by_name(table.columns[relation_column])
        else:
            edges_by_name = {part.relation or DEFAULT_RELATION: np.arange(len(table))}
        for name, all_edges in edges_by_name.items():
            edges = all_edges[rows[all_edges] <= columns[all_edges]] if is_mirrored else all_edges
            time_column = self._selection.edge_time(name)
            roles[time_column] = "time"
            yield Relation.from_edges(
                part.source_type,
                name,
                part.target_type,
                rows[edges],
                columns[edges],
                weights[edges],
                shape=shape,
                directed=not is_mirrored if self._directed is None else self._directed,
                times=_times(table, time_column, edges),
            )
        self._record(part, roles, weights)

    def _weights(self, part: Part) -> Array:
        table = part.table
        if self._weight_column is None or self._weight_column not in table.columns:
            return np.ones(len(table), np.float32)

        def locate(edge: int) -> str:
            source = table.sources.keys[table.sources.positions[edge]]
            target = table.targets.keys[table.targets.positions[edge]]
            return f"In {part.place}, the edge {source!r} - {target!r}"

        try:
            return check_weights(table.columns[self._weight_column], locate)
        except PathembError as error:
            raise PathembError(f"{error} To ignore all weights, set the option weighted to false.") from None

    def _record(self, part: Part, roles: Mapping[str | None, str], weights: Array) -> None:
        table = part.table
        self._fields.append(Field(part.place, "row" if table.shape else "source", f"key of {part.source_type}"))
        self._fields.append(Field(part.place, "column" if table.shape else "target", f"key of {part.target_type}"))
        self._fields += [Field(part.place, name, roles.get(name, IGNORED), len(table)) for name in table.columns]
        zeros = int(np.count_nonzero(weights == 0))
        if zeros:
            self._skipped.append(Skipped(part.place, "edges of weight 0", zeros))
        if table.shape:
            left_out = sum(table.shape) - len(table.sources.keys) - len(table.targets.keys)
            if left_out:
                self._skipped.append(Skipped(part.place, "empty rows and columns", left_out))

    def _check_named_columns(self, relations: Sequence[Relation]) -> None:
        present = {name for part in self._parts for name in part.table.columns}
        times = (self._selection.edge_time(relation.name) for relation in relations)
        for name in (self._selection.weight, *times):
            if name and name not in present:
                raise unknown("column of edges called", name, sorted(present))


def _is_symmetric(rows: Array, columns: Array, weights: Array, shape: tuple[int, int]) -> bool:
    matrix = sparse.csr_array((weights, (rows, columns)), shape=shape)
    return not (matrix - matrix.T).count_nonzero()


def _edges_by_name(relations: Sequence[Any] | Array) -> dict[str, Array]:
    names = Ends.from_keys(Keys(DEFAULT_RELATION if name is None else _as_name(name) for name in relations))
    order = np.argsort(names.positions, kind="stable")
    ends = np.cumsum(np.bincount(names.positions))
    return dict(zip(names.keys, np.split(order, ends[:-1]), strict=False))


def _as_name(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _times(table: EdgeTable, name: str | None, edges: Array) -> pl.Series | None:
    if name is None or name not in table.columns:
        return None
    values = table.columns[name]
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values[edges])
    return property_column([values[edge] for edge in edges.tolist()])
