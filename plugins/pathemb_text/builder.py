"""Making one graph of what all the tables say.

Until the last table is read, keys, types and relation names are numbers in one vocabulary. Then the rows are grouped
by type and relation, and each type's keys are renumbered from 0 in their order of appearance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import Array, Keys, PathembError, Relation, Selection, Skipped, ThreadPool
from pathemb_text.grouping import Rows, first_row, groups, renumber
from pathemb_text.vocabulary import Vocabulary

_UNKNOWN = -1
_SEVERAL = -2


@dataclass(frozen=True, eq=False)
class KeyCells:
    """A column of keys, as words. `types` has the word for each one's type, unless all are of `node_type`."""

    place: str
    node_type: str
    words: Array
    types: Array | None
    dtype: Any


class NodeCells(NamedTuple):
    """If `prefixed`, properties are named Type.property."""

    keys: KeyCells
    properties: Sequence[pl.Series]
    prefixed: bool = False


class EdgeCells(NamedTuple):
    """A target of -1 is no edge, but its source is still a node. `relations` has the word for each edge's name."""

    sources: KeyCells
    targets: KeyCells
    relations: Array
    weights: Array | None
    times: pl.Series | None
    directed: bool


class _Part(NamedTuple):
    """Edges of one relation. Once the nodes are numbered, the ends are positions."""

    sources: Array
    targets: Array
    weights: Array | None
    times: pl.Series | None
    directed: bool


@dataclass(eq=False)
class _NodeType:
    """`columns` are all the cells that name nodes of the type. Each property has the cells that it describes."""

    columns: list[Array] = field(default_factory=list)
    dtypes: set[Any] = field(default_factory=set)
    properties: list[tuple[str, Array, pl.Series]] = field(default_factory=list)


class GraphBuilder:
    def __init__(self, selection: Selection) -> None:
        self.vocabulary = Vocabulary()
        self.cells: list[NodeCells | EdgeCells] = []
        self.skipped: list[Skipped] = []
        self._selection = selection
        self._types: dict[str, _NodeType] = {}
        self._parts: dict[tuple[str, str, str], list[_Part]] = {}
        self._type_of_word: dict[str, Array] = {}

    def constant(self, text: str, length: int) -> Array:
        """A column that repeats one word, and takes no memory."""
        return np.broadcast_to(self.vocabulary.number(pl.Series([text])), length)

    def build(self) -> tuple[dict[str, Keys], tuple[Relation, ...], dict[str, dict[str, pl.Series]]]:
        """The nodes, the relations and the properties."""
        self._learn_types()
        while self.cells:
            cells = self.cells.pop(0)
            if isinstance(cells, NodeCells):
                self._add_nodes(cells)
            else:
                self._add_edges(cells)
        nodes = dict(self._numbered_nodes())
        properties = {name: self._properties(name, len(keys)) for name, keys in nodes.items()}
        signatures = list(self._parts)
        relations: dict[int, Relation] = {}

        def build_relation(number: int) -> None:
            source, _, target = signature = signatures[number]
            shape = len(nodes[source]), len(nodes[target])
            relations[number] = _relation(signature, self._parts.pop(signature), shape)

        with ThreadPool() as pool:
            pool.run(build_relation, len(signatures))
        return nodes, tuple(relations[number] for number in range(len(signatures))), properties

    def _learn_types(self) -> None:
        """Notes each key's own type, where another column names such keys without one."""
        columns = [keys for cells in self.cells for keys in cells if isinstance(keys, KeyCells)]
        untyped = {keys.node_type for keys in columns if keys.types is None}
        for keys in columns:
            if keys.types is None or keys.node_type not in untyped:
                continue
            if keys.node_type not in self._type_of_word:
                self._type_of_word[keys.node_type] = np.full(len(self.vocabulary.words) + 1, _UNKNOWN, np.int32)
            known = self._type_of_word[keys.node_type]
            is_typed = (keys.words >= 0) & (keys.types >= 0)
            words = keys.words[is_typed]
            types = keys.types[is_typed]
            is_new = known[words] == _UNKNOWN
            known[words[is_new]] = types[is_new]
            known[words[known[words] != types]] = _SEVERAL

    def _types_of(self, keys: KeyCells) -> Array:
        types = keys.types
        if types is None and keys.node_type in self._type_of_word:
            types = self._type_of_word[keys.node_type][keys.words]
            if (types == _SEVERAL).any():
                key = self.vocabulary.words[int(keys.words[np.argmax(types == _SEVERAL)])]
                raise PathembError(
                    f"{keys.place}: nodes of several types have the key {key!r}. Give the column one of those types, "
                    "or name a column with its types as @type."
                )
        default = self.constant(keys.node_type, len(keys.words))
        if types is None:
            return default
        return np.where(types < 0, default, types) if types.min(initial=0) < 0 else types

    def _name(self, words: Array, rows: Rows) -> str:
        return str(self.vocabulary.words[int(words[first_row(rows)])])

    def _add_keys(self, node_type: str, keys: KeyCells, rows: Rows) -> Array:
        found = self._types.setdefault(node_type, _NodeType())
        found.columns.append(keys.words[rows])
        found.dtypes.add(keys.dtype)
        return found.columns[-1]

    def _add_nodes(self, cells: NodeCells) -> None:
        types = self._types_of(cells.keys)
        for rows in groups(types):
            node_type = self._name(types, rows)
            words = self._add_keys(node_type, cells.keys, rows)
            prefix = f"{node_type}." if cells.prefixed else ""
            for column in cells.properties:
                if not column.name.startswith(prefix):
                    continue
                values = column[rows].alias(column.name.removeprefix(prefix))
                if values.count() or cells.prefixed or cells.keys.types is None:  # Otherwise it is another type's.
                    self._types[node_type].properties.append((cells.keys.place, words, values))

    def _add_edges(self, cells: EdgeCells) -> None:
        source_types = self._types_of(cells.sources)
        target_types = self._types_of(cells.targets)
        for rows in groups(source_types, cells.relations, target_types):
            source = self._name(source_types, rows)
            sources = self._add_keys(source, cells.sources, rows)
            if cells.targets.words[rows].max() < 0:
                continue
            name = self._name(cells.relations, rows)
            target = self._name(target_types, rows)
            targets = self._add_keys(target, cells.targets, rows)
            weights = None if cells.weights is None else cells.weights[rows]
            times = cells.times[rows] if cells.times is not None and self._selection.edge_time(name) else None
            part = _Part(sources, targets, weights, times, cells.directed)
            self._parts.setdefault((source, name, target), []).append(part)

    def _numbered_nodes(self) -> Iterator[tuple[str, Keys]]:
        """Also turns the words in every column into positions among these keys."""
        words = self.vocabulary.words
        positions = np.full(len(words), -1, np.int32)
        distinct = np.empty(len(words), np.int32)
        for name, node_type in self._types.items():
            count = 0
            for column in node_type.columns:
                count = renumber(column, positions, distinct, count)
            positions[distinct[:count]] = -1
            node_type.columns.clear()
            yield name, _as_they_came(words.gather(distinct[:count]), node_type.dtypes)

    def _properties(self, node_type: str, count: int) -> dict[str, pl.Series]:
        """Where two tables give a node the same property, the first value stays."""
        properties: dict[str, pl.Series] = {}
        for place, positions, values in self._types[node_type].properties:
            rows = np.full(count, len(values), np.uint32)
            rows[positions] = np.arange(len(values))
            values = values.extend_constant(None, 1).gather(rows)
            if values.name in properties:
                both = joined([properties[values.name], values], f"{node_type}.{values.name}")
                earlier = both.head(count)
                later = both.tail(count)
                if conflicts := int((earlier != later).sum()):
                    what = f"values of {node_type}.{values.name} that differ from an earlier table's"
                    self.skipped.append(Skipped(place, what, conflicts))
                values = earlier.fill_null(later)
            properties[values.name] = values
        return properties


def _as_they_came(texts: pl.Series, dtypes: set[Any]) -> Keys:
    """A text file cannot say that 7 is a number, so a type's keys are text if any of its columns is."""
    if dtypes == {pl.Binary}:
        return Keys(texts.str.decode("hex").to_list())
    if dtypes == {pl.Int64} and not (integers := texts.cast(pl.Int64, strict=False)).has_nulls():
        return Keys(integers)
    return Keys(texts)


def joined(columns: Sequence[pl.Series], what: str) -> pl.Series:
    """End to end, in a type that holds them all."""
    if any(column.count() for column in columns):  # The type of an empty column says nothing.
        columns = [
            column if column.count() else pl.Series(column.name, [None]).new_from_index(0, len(column))
            for column in columns
        ]
    try:
        return pl.concat([column.to_frame(columns[0].name) for column in columns], how="vertical_relaxed").to_series()
    except pl.exceptions.PolarsError:
        dtypes = " and ".join(sorted({str(column.dtype) for column in columns}))
        raise PathembError(f"{what} has values of the types {dtypes}. Keep to one of them.") from None


def _relation(signature: tuple[str, str, str], parts: list[_Part], shape: tuple[int, int]) -> Relation:
    source, name, target = signature
    directed = any(part.directed for part in parts)
    if directed and source == target:  # Among directed edges, an undirected one goes both ways.
        parts += [_backwards(part) for part in parts if not part.directed]
    whole = parts[0] if len(parts) == 1 else _together(parts, name)
    if whole.targets.min() < 0:
        whole = _only(whole, whole.targets >= 0)
    ends = whole.sources, whole.targets
    return Relation.from_edges(*signature, *ends, whole.weights, shape=shape, directed=directed, times=whole.times)


def _together(parts: list[_Part], name: str) -> _Part:
    weights = [np.ones(len(part.sources), np.float32) if part.weights is None else part.weights for part in parts]
    times = None
    if any(part.times is not None for part in parts):
        columns = [pl.repeat(None, len(p.sources), eager=True) if p.times is None else p.times for p in parts]
        times = joined(columns, f"The time of {name}")
    sources = np.concatenate([part.sources for part in parts])
    targets = np.concatenate([part.targets for part in parts])
    return _Part(sources, targets, np.concatenate(weights), times, parts[0].directed)


def _only(part: _Part, keep: Array) -> _Part:
    weights = None if part.weights is None else part.weights[keep]
    times = None if part.times is None else part.times.filter(keep)
    return _Part(part.sources[keep], part.targets[keep], weights, times, part.directed)


def _backwards(part: _Part) -> _Part:
    others = _only(part, (part.sources != part.targets) & (part.targets >= 0))
    return others._replace(sources=others.targets, targets=others.sources)
