"""Reading one table, piece by piece, into the cells that a graph is built from."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import IGNORED, Array, Field, PathembError, Skipped, as_typed, check_weights, examples
from pathemb_text import lists
from pathemb_text.builder import EdgeCells, GraphBuilder, KeyCells, NodeCells, joined
from pathemb_text.cells import EMPTY_LISTS, Growing, WordColumn, as_text, without_zero_decimals
from pathemb_text.layout import Edges, Key, Layout, Nodes
from pathemb_text.naming import TableOptions
from pathemb_text.numerals import checked_numbers, typed
from pathemb_text.table import LINE, Table, exactly, reach, read_ahead, unpack

_WORD = "\0word"
_TYPE = "\0type"


class _KeyColumns(NamedTuple):
    key: Key
    words: WordColumn
    types: WordColumn


class _NodeColumns(NamedTuple):
    layout: Nodes
    keys: _KeyColumns
    properties: list[pl.DataFrame]


class _EdgeColumns(NamedTuple):
    layout: Edges
    sources: _KeyColumns
    targets: _KeyColumns
    relations: WordColumn
    weights: Growing
    times: list[pl.Series]


class TableReader:
    """After `read`, `key_columns` can be looked over, and then `finish` hands the cells to the builder."""

    def __init__(self, table: Table, layout: Layout, options: TableOptions, builder: GraphBuilder) -> None:
        self.table = table
        self.layout = layout
        self.key_columns: list[tuple[str, WordColumn]] = []
        self._options = options
        self._builder = builder
        self._counts = Counter[str]()
        self._skipped = Counter[str]()
        self._nodes = [_NodeColumns(nodes, self._key_columns(nodes.key), []) for nodes in layout.nodes]
        self._edges = [self._edge_columns(edges) for edges in layout.edges]

    def _key_columns(self, key: Key) -> _KeyColumns:
        columns = _KeyColumns(key, WordColumn(self._builder.vocabulary), WordColumn(self._builder.vocabulary))
        self.key_columns.append((key.column, columns.words))
        return columns

    def _edge_columns(self, edges: Edges) -> _EdgeColumns:
        ends = self._key_columns(edges.source), self._key_columns(edges.target)
        return _EdgeColumns(edges, *ends, WordColumn(self._builder.vocabulary), Growing(np.float32), [])

    def read(self) -> None:
        needed = dict.fromkeys(self.table.paths[column][0] for column, _ in self.layout.roles())
        for piece in read_ahead(self.table.pieces(list(needed))):
            self._counts.update({column.name: column.count() for column in piece})
            for nodes in self._nodes:
                self._read_nodes(_only(piece, nodes.layout.rows), nodes)
            for edges in self._edges:
                self._read_edges(_only(piece, edges.layout.rows), edges)

    def _read_nodes(self, rows: pl.DataFrame, columns: _NodeColumns) -> None:
        nodes = columns.layout
        rows = self._with_fields(rows, [nodes.key.column], [nodes.key.type_column], nodes.properties)
        if nodes.one_row_each:
            rows = self._with_first_key(rows, nodes.key)
        else:  # Its edges report the empty keys.
            rows = _only(rows, exactly(nodes.key.column).is_not_null())
        self._append_keys(rows, columns.keys)
        columns.properties.append(pl.DataFrame([rows[column] for column in nodes.properties]))

    def _read_edges(self, rows: pl.DataFrame, columns: _EdgeColumns) -> None:
        edges = columns.layout
        names = [edges.relation, edges.source.type_column, edges.target.type_column]
        rows = self._with_fields(rows, [edges.source.column, edges.target.column], names, [edges.weight, edges.time])
        rows = self._with_first_key(rows, edges.source)
        targets = rows[edges.target.column]
        self._skipped[f"rows with an empty {targets.name}"] += targets.null_count()
        for name in filter(None, names):
            if rows[name].has_nulls():
                self._require(_only(rows, exactly(targets.name).is_not_null()), name, "Fill it in, or remove the row.")
        self._append_keys(rows, columns.sources)
        self._append_keys(rows, columns.targets)
        if edges.relation:
            columns.relations.append(rows[edges.relation])
        if edges.weight:
            columns.weights.append(self._weights(rows, edges.weight))
        if edges.time:
            columns.times.append(typed(rows[edges.time]))

    def _with_fields(
        self, rows: pl.DataFrame, keys: list[str], names: list[str | None], others: Iterable[str | None]
    ) -> pl.DataFrame:
        """A column for each field, and a row for each item of the lists of `keys` and `names`."""
        unpacked = list(dict.fromkeys(filter(None, [*keys, *names])))
        fields = list(dict.fromkeys(filter(None, [*unpacked, *others])))
        rows = rows.select(exactly(LINE, *dict.fromkeys(self.table.paths[name][0] for name in fields)))
        for name in fields:
            rows = reach(rows, self.table.paths[name])
            if separator := self.layout.lists.get(name):
                rows = rows.with_columns(lists.split(rows[name], separator))
        for name in unpacked:
            rows = unpack(rows, name)
            if rows[name].dtype.is_nested():
                raise PathembError(f"{self.table.name}: {name} holds records in some rows. Name a field inside them.")
        return rows.with_columns(self._without_marks(rows[name]) for name in keys)

    def _holds_lists(self, column: str) -> bool:
        return column in self.layout.lists or self.table.is_list(column)

    def _without_marks(self, keys: pl.Series) -> pl.Series:
        if keys.dtype.is_float():
            keys = keys.fill_nan(None)
        marks = [*(self._options.missing or ()), *(EMPTY_LISTS if self._holds_lists(keys.name) else ())]
        if not marks:
            return keys
        return keys.set(as_text(keys).is_in(marks).fill_null(False), None)

    def _with_first_key(self, rows: pl.DataFrame, key: Key) -> pl.DataFrame:
        """An empty first key is a fault, unless the user has said that keys are missing, or it is a list."""
        if not rows[key.column].has_nulls():
            return rows
        if self._options.missing is None and not self._holds_lists(key.column):
            self._require(rows, key.column, "Fill it in, or skip such rows with --option 'missing=[]'.")
        self._skipped[f"rows with an empty {key.column}"] += rows[key.column].null_count()
        return _only(rows, exactly(key.column).is_not_null())

    def _require(self, rows: pl.DataFrame, column: str, remedy: str) -> None:
        if rows[column].has_nulls():
            place = self.table.place(rows, rows[column].is_null().arg_true()[0])
            raise PathembError(f"{place}: {column} is empty. {remedy}")

    def _append_keys(self, rows: pl.DataFrame, columns: _KeyColumns) -> None:
        columns.words.append(rows[columns.key.column])
        if columns.key.type_column:
            columns.types.append(rows[columns.key.type_column])

    def _weights(self, rows: pl.DataFrame, column: str) -> Array:
        def locate(row: int) -> str:
            return self.table.place(rows, row)

        values = rows[column]
        if values.dtype in (pl.String, pl.Categorical, pl.Enum):
            weights = check_weights(checked_numbers(values.cast(pl.String), locate), locate)
        elif values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
            weights = check_weights(values.cast(pl.Float64).fill_null(1).to_numpy(), locate)
        else:
            raise PathembError(
                f"{self.table.name}: the weight {column} holds {values.dtype}. Name a column of numbers."
            )
        self._skipped["edges of weight 0"] += len(weights) - int(np.count_nonzero(weights))
        return weights

    def finish(self, named_properties: set[str]) -> None:
        """`named_properties` are those that the user asked for, in lower case."""
        for nodes in self._nodes:
            self._builder.cells.append(self._node_cells(nodes, named_properties))
        for edges in self._edges:
            self._builder.cells.append(self._edge_cells(edges))
        skipped = self.table.skipped + self._skipped
        self._builder.skipped += [Skipped(self.table.name, what, int(count)) for what, count in skipped.items()]
        self._nodes.clear()
        self._edges.clear()
        self.key_columns.clear()

    def _edge_cells(self, columns: _EdgeColumns) -> EdgeCells:
        edges = columns.layout
        sources = self._key_cells(columns.sources)
        targets = self._key_cells(columns.targets)
        if edges.relation:
            self._unescape(columns.relations)
            names = columns.relations.words()
        else:
            names = self._builder.constant(edges.name, len(sources.words))
        weights = columns.weights.array() if edges.weight else None
        times = joined(columns.times, f"{self.table.name}: {edges.time}") if edges.time else None
        return EdgeCells(sources, targets, names, weights, times, edges.directed)

    def _unescape(self, column: WordColumn) -> None:
        """Takes off the apostrophes with which pathemb kept a spreadsheet from running the text."""
        is_escaped = self.layout.is_whole_graph and self.table.from_text
        if is_escaped and self._builder.vocabulary.words.str.starts_with("'").any():
            column.rewrite(lambda texts: as_typed(texts.to_frame()).to_series())

    def _key_cells(self, columns: _KeyColumns) -> KeyCells:
        self._unescape(columns.words)
        self._unescape(columns.types)
        if self.table.from_text and not self.layout.is_whole_graph:
            columns.words.rewrite(without_zero_decimals)
        if columns.key.type_column and self.layout.label_separator:
            self._skipped["further labels of nodes"] += columns.types.choose_labels(self.layout.label_separator)
        types = columns.types.words() if columns.key.type_column else None
        return KeyCells(self.table.name, columns.key.node_type, columns.words.words(), types, columns.words.dtype)

    def _node_cells(self, columns: _NodeColumns, named_properties: set[str]) -> NodeCells:
        nodes = columns.layout
        keys = self._key_cells(columns.keys)
        frame = pl.DataFrame({_WORD: keys.words, _TYPE: 0 if keys.types is None else keys.types})
        for column in nodes.properties:
            values = joined([piece[column] for piece in columns.properties], f"{self.table.name}: {column}")
            frame = frame.with_columns(values)
        repeated = frame.select(_WORD, _TYPE).is_duplicated()
        if repeated.any():
            frame = self._merged_rows(frame, repeated, nodes, named_properties)
        types = None if keys.types is None else frame[_TYPE].to_numpy(writable=True)
        keys = KeyCells(keys.place, keys.node_type, frame[_WORD].to_numpy(writable=True), types, keys.dtype)
        properties = [self._property(frame[column]).alias(name) for column, name in nodes.properties.items()]
        return NodeCells(keys, properties, prefixed=self.layout.is_whole_graph)

    def _merged_rows(self, frame: pl.DataFrame, repeated: pl.Series, nodes: Nodes, named: set[str]) -> pl.DataFrame:
        """One row for each node. The values of a field inside a list become a list, if a node has several."""
        node_type = nodes.key.node_type
        words = self._builder.vocabulary.words
        if nodes.one_row_each:
            keys = words.gather(frame[_WORD].filter(repeated).unique(maintain_order=True).head(6))
            remedy = f"Name a column of {self.table.name} that tells them apart."
            raise PathembError(f"Several {node_type} nodes share one key: {examples(keys)}. {remedy}")
        distinct = pl.all().drop_nulls().unique(maintain_order=True)
        merged = frame.group_by(_WORD, _TYPE, maintain_order=True).agg(distinct)
        for column, name in nodes.properties.items():
            has_several = merged[column].list.len() > 1
            if has_several.any() and self.table.is_inside_list(column) and not self._holds_lists(nodes.key.column):
                continue
            if has_several.any() and name.lower() in named and not self._holds_lists(nodes.key.column):
                key = words[merged[_WORD].filter(has_several)[0]]
                raise PathembError(
                    f"{self.table.name}: the {node_type} {key!r} has several values of {column}, so that column "
                    f"belongs to the edges. Put the property in a table with one row for each {node_type}."
                )
            self._skipped[f"further values of {column} for one {node_type}"] += int(has_several.sum())
            merged = merged.with_columns(merged[column].list.first())
        return merged

    def _property(self, values: pl.Series) -> pl.Series:
        if values.dtype in (pl.Categorical, pl.Enum):
            values = values.cast(pl.String)
        if not self.table.from_text:
            return values
        if self.layout.is_whole_graph:
            values = as_typed(values.to_frame()).to_series()
        return typed(values, decimal_commas=bool(self.table.header and self.table.header.separator == ";"))

    def fields(self) -> list[Field]:
        roles: dict[str, dict[str, None]] = {}
        for column, role in self.layout.roles():
            roles.setdefault(column, {})[role] = None
        fields = []
        for column in self.table.columns:
            used = [name for name in roles if self.table.paths[name][0] == column]
            for name in used:
                role = ", ".join(roles[name])
                if separator := self.layout.lists.get(name):
                    role += ", a list" if separator == lists.BRACKETS else f", split at {separator!r}"
                fields.append(Field(self.table.name, name, role, self._counts.get(name)))
            if not used and self._counts.get(column) != 0:
                fields.append(Field(self.table.name, column, IGNORED, self._counts.get(column)))
        return fields


def _only(rows: pl.DataFrame, condition: pl.Expr | None) -> pl.DataFrame:
    if condition is None:
        return rows
    is_met = rows.select(condition).to_series()
    return rows if is_met.all() else rows.filter(is_met)
