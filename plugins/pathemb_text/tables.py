"""The adapter for tables with named columns: CSV, TSV and Parquet files, and data frames."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import (
    DEFAULT_RELATION,
    DEFAULT_TYPE,
    Adapter,
    Array,
    Graph,
    Keys,
    Model,
    PathembError,
    Provenance,
    Relation,
    Selection,
    Written,
    check_keys,
    check_weights,
    examples,
    replacing,
    spreadsheet_safe,
    task_of,
)
from pathemb_text import original
from pathemb_text.frames import Table, categorical, from_frame, read_table
from pathemb_text.source import checked_numbers
from pathemb_text.vectors import check_frame, vector_frame

# A table that holds a whole graph. A row with no target is a node, and its other columns are properties.
_WHOLE = ("source_type", "source", "relation", "target_type", "target")
_NAMES = ("source_type", "relation", "target_type")
_SPEC = re.compile(r"(?P<name>.*?)(?::(?P<keys>[^:=,/\\]+=[^=,]+(?:,[^=,]+=[^=,]+)*))?", re.DOTALL)


class _Coded(NamedTuple):
    """A column's distinct values in order of appearance, and the position of each cell among them; -1 if empty."""

    distinct: pl.Series
    codes: Array

    def cells(self) -> pl.Series:
        return self.distinct.gather(self.codes)


@dataclass
class _Parts:
    """What the tables say, by key, until all keys are known."""

    keys: dict[str, list[pl.Series]] = field(default_factory=dict)
    edges: dict[tuple[str, str, str], list[tuple[_Coded, _Coded, Array]]] = field(default_factory=dict)
    properties: list[tuple[str, pl.Series, pl.Series]] = field(default_factory=list)
    key_names: dict[str, str] = field(default_factory=dict)

    def add_edges(self, signature: tuple[str, str, str], sources: _Coded, targets: _Coded, weights: Array) -> None:
        self.keys.setdefault(signature[2], []).append(targets.distinct)
        present = targets.codes >= 0
        sources, targets = (_Coded(end.distinct, end.codes[present]) for end in (sources, targets))
        self.edges.setdefault(signature, []).append((sources, targets, weights[present]))

    def graph(self) -> Graph:
        # A text file cannot say that 7 is a number, so it matches the 7 of a typed table.
        dtypes = {
            kind: parts[0].dtype if len({p.dtype for p in parts}) == 1 else pl.String
            for kind, parts in self.keys.items()
        }

        def joined(kind: str, parts: Iterable[pl.Series]) -> pl.Series:
            return pl.concat([part.cast(dtypes[kind]) for part in parts])

        def positions(kind: str, parts: Iterable[_Coded]) -> Array:
            return np.concatenate([nodes[kind].find(joined(kind, [part.distinct]))[part.codes] for part in parts])

        nodes = {kind: Keys(joined(kind, parts)).unique() for kind, parts in self.keys.items()}
        relations = []
        for (source, name, target), parts in self.edges.items():
            sources, targets, weights = zip(*parts, strict=True)
            cells = positions(source, sources), positions(target, targets), np.concatenate(weights)
            shape = len(nodes[source]), len(nodes[target])
            relations.append(Relation.from_edges(source, name, target, *cells, shape=shape))
        properties: dict[str, dict[str, pl.Series]] = {kind: {} for kind in nodes}
        for kind, keys, values in self.properties:
            rows = pl.Series(Keys(joined(kind, [keys])).find(nodes[kind])).replace(-1, None)
            earlier, values = properties[kind].get(values.name), values.gather(rows)
            properties[kind][values.name] = values if earlier is None else earlier.fill_null(values)
        return Graph(
            nodes,
            tuple(relations),
            properties,
            provenance=Provenance(key_properties={name: (key,) for name, key in self.key_names.items()}),
        )


class TableAdapter(Adapter):
    def read(self, source: Any, selection: Selection) -> Graph:
        parts, weighted = _Parts(), False
        for table, name, keys in _tables(source):
            weight = table.find(selection.weight or "weight")
            weighted |= weight is not None
            if keys:
                _add_table(parts, table, name, keys, weight)
            elif all(map(table.find, _WHOLE)):
                _add_whole(parts, table, weight)
            elif table.find("source") and table.find("target"):
                _add_table(parts, table, DEFAULT_RELATION, dict.fromkeys(("source", "target"), DEFAULT_TYPE), weight)
            else:
                example = ",".join(f"{column}=Type" for column in table.columns[:2])
                raise PathembError(f"{table.name}: give each key column a node type, as in {table.name}:{example}")
        if selection.weight and not weighted:
            raise PathembError(f"No table has the weight column {selection.weight!r}. Check its name.")
        return parts.graph()

    def read_links(self, source: Any, known: Keys) -> pl.DataFrame:
        return original.read_links(Path(source), known)

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        if task_of(graph):
            raise PathembError("A table cannot hold the graph's task. Write a folder or a .pathemb file instead.")
        nodes, edges, dtype = {}, [], categorical()
        for kind in graph.nodes:
            properties = {f"{kind}.{name}": values for name, values in graph.properties.get(kind, {}).items()}
            columns = {"source_type": kind, "source": graph.distinct_texts(kind), **properties}
            nodes[kind] = _fitted(pl.DataFrame(columns), destination)
        keys = {kind: frame["source"].cast(dtype) for kind, frame in nodes.items()}
        for relation in graph.relations:
            rows, others, weights = relation.edges()
            ends = {"source": keys[relation.source].gather(rows), "target": keys[relation.target].gather(others)}
            names = _fitted(pl.DataFrame([relation.signature], _NAMES, orient="row"), destination).row(0, named=True)
            frame = pl.LazyFrame({**ends, "weight": weights}).cast(dict.fromkeys(ends, pl.String))
            edges.append(frame.with_columns(**{k: pl.lit(v) for k, v in names.items()}).select(*_WHOLE, "weight"))
        _write(pl.concat([*edges, *(frame.lazy() for frame in nodes.values())], how="diagonal"), destination)
        return Written([f"Wrote the graph to {destination}."])

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        check_frame(graph, _file(destination))

    def write_vectors(self, model: Model, destination: Any) -> Written:
        frame = vector_frame(model)
        if _file(destination).suffix.lower() != ".parquet":
            frame = frame.with_columns(pl.col("vector").arr.to_struct(list(map(str, range(model.dim))))).unnest(
                "vector"
            )
        _write(_fitted(frame, destination).lazy(), destination)
        return Written([f"Wrote {len(frame):,} vectors to {destination}."])


def _tables(source: Any) -> Iterator[tuple[Table, str, dict[str, str]]]:
    """Each table, the name of its relation, and the type of each key column."""
    specs: Any = source if isinstance(source, Mapping | list | tuple) else [source]
    for spec in specs:
        frame = specs[spec] if isinstance(specs, Mapping) else None if isinstance(spec, str | os.PathLike) else spec
        parsed = _SPEC.fullmatch("The data frame" if frame is spec else os.fspath(spec))
        assert parsed
        pairs = (pair.split("=") for pair in (parsed["keys"] or "").split(",") if pair)
        keys, path = {column.strip(): kind.strip() for column, kind in pairs}, Path(parsed["name"])
        if frame is None:
            yield (
                read_table(path, [list(keys)] if keys else [_WHOLE, ("source", "target")]),
                path.name.split(".")[0],
                keys,
            )
        else:
            yield from_frame(parsed["name"], frame), parsed["name"], keys


def _coded(values: pl.Series) -> _Coded:
    distinct = values.unique(maintain_order=True).drop_nulls()
    if isinstance(values.dtype, pl.Categorical):
        known = distinct.to_physical().to_numpy()
        positions = np.full(int(known.max(initial=0)) + 2, -1, np.int32)
        positions[known] = np.arange(len(known))
        return _Coded(distinct, positions[values.to_physical().fill_null(len(positions) - 1).to_numpy()])
    codes = np.full(len(values), -1, np.int32)
    codes[values.is_not_null().to_numpy()] = Keys(distinct).find(values.drop_nulls())
    return _Coded(distinct, codes)


def _key_column(table: Table, name: str, *, required: bool) -> _Coded:
    values = table.column(name)
    if values.dtype.is_float() and ((values := values.fill_nan(None)) == values.round()).all():
        values = values.cast(pl.Int64)  # Whole numbers with gaps arrive as floats.
    if values.dtype.is_nested():
        raise PathembError(f"{table.name}: the key column {name!r} holds lists. Give each key a row of its own.")
    if required and values.has_nulls():
        raise PathembError(
            f"{table.place(values.is_null().arg_true()[0])}: {name} is empty. Fill it in, or remove the row."
        )
    if values.dtype.is_integer() and values.dtype != pl.UInt64:
        return _coded(values.cast(pl.Int64))
    distinct, codes = _coded(values if isinstance(values.dtype, pl.Categorical) else values.cast(pl.String))
    return _Coded(table.as_text(distinct), codes)


def _weights(table: Table, column: str | None) -> Array:
    if column is None:
        return np.ones(len(table.frame), np.float32)
    if table.frame[column].dtype.is_numeric():
        return check_weights(table.frame[column].cast(pl.Float64).fill_null(1).to_numpy(), table.place)
    texts, codes = _key_column(table, column, required=False)
    values = checked_numbers(texts, lambda n: table.place(int(np.argmax(codes == n))))
    return check_weights(np.append(values, 1)[codes], table.place)


def _add_table(parts: _Parts, table: Table, name: str, keys: dict[str, str], weight: str | None) -> None:
    """The first key column links to each other one. If it is unique, the remaining columns are its properties."""
    (first, kind), *others = keys.items()
    sources = _key_column(table, first, required=True)
    rest = [column for column in table.columns if column not in (*map(table.find, keys), weight if others else None)]
    describes_nodes = not others or (bool(rest or len(others) > 1) and len(sources.distinct) == len(sources.codes))
    parts.keys.setdefault(kind, []).append(sources.distinct)
    if describes_nodes:
        check_keys(kind, Keys(sources.cells()), f"Name a column of {table.name} that tells them apart.")
        parts.properties += [(kind, sources.distinct, table.values(column)) for column in rest]
        parts.key_names[kind] = first
    for column, target in others:
        parts.key_names.setdefault(target, column if target != kind else "key")
        targets = _key_column(table, column, required=not describes_nodes)
        parts.add_edges((kind, name if len(others) == 1 else column, target), sources, targets, _weights(table, weight))


def _add_whole(parts: _Parts, table: Table, weight: str | None) -> None:
    table, names = replace(table, escaped=table.from_text), [str(table.find(column)) for column in _NAMES]
    groups = table.frame.partition_by(names)
    for rows in sorted(groups, key=lambda rows: rows[names[1]][0] is not None):
        part = replace(table, frame=rows)
        sources, first = _key_column(part, "source", required=True), replace(table, frame=rows.head(1))
        kind, relation, target = (table.as_text(first.column(name)).item() for name in _NAMES)
        for column in _NAMES if part.column("target").count() else _NAMES[:1]:
            _key_column(first, column, required=True)
        parts.keys.setdefault(kind, []).append(sources.distinct)
        if relation is None:
            check_keys(kind, Keys(sources.cells()), f"Give each one row in {table.name}.")
            own = [column for column in part.columns if column.startswith(f"{kind}.")]
            parts.properties += [(kind, sources.distinct, part.values(c).alias(c[len(kind) + 1 :])) for c in own]
        else:
            targets = _key_column(part, "target", required=True)
            parts.add_edges((kind, relation, target), sources, targets, _weights(part, weight))


def _file(destination: Any) -> Path:
    if not isinstance(destination, str | os.PathLike) or Path(destination).suffix.lower() == ".gz":
        raise PathembError("Tables are written to files. Name one that ends in .csv, .tsv or .parquet.")
    return Path(destination)


def _fitted(frame: pl.DataFrame, destination: Any) -> pl.DataFrame:
    """The frame as the destination's format can hold it."""
    if (suffix := _file(destination).suffix.lower()) == ".parquet":
        return frame
    keys = next((column for column in frame if column.name in ("source", "key")), pl.Series()).cast(pl.String)
    if len(unfit := keys.filter(keys.str.contains(r"^\s|\s$|^$|\r"))) or any(t.is_nested() for t in frame.dtypes):
        raise PathembError(f"{suffix} cannot hold {examples(unfit) or 'lists'}. Write a .parquet file instead.")
    return spreadsheet_safe(frame)


def _write(frame: pl.LazyFrame, destination: Any) -> None:
    suffix = _file(destination).suffix.lower()
    with replacing(destination) as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            frame.sink_parquet(file)
        else:
            frame.sink_csv(file, separator="\t" if suffix == ".tsv" else ",")
