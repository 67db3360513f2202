"""The adapter for tables with named columns: CSV, TSV and Parquet files, and data frames."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
    Relation,
    Selection,
    Written,
    as_typed,
    check_keys,
    check_weights,
    examples,
    replacing,
    spreadsheet_safe,
)
from pathemb_text import original
from pathemb_text.frames import Table, from_frame, read_table
from pathemb_text.source import checked_numbers
from pathemb_text.vectors import check_frame, vector_frame

# A table that holds a whole graph. A row with no target is a node, and its other columns are properties.
_WHOLE = ("source_type", "source", "relation", "target_type", "target")
_SPEC = re.compile(r"(?P<name>.*?)(?::(?P<keys>[^:=,/\\]+=[^=,]+(?:,[^=,]+=[^=,]+)*))?", re.DOTALL)


@dataclass
class _Parts:
    """What the tables say, by key, until all keys are known."""

    keys: dict[str, list[pl.Series]] = field(default_factory=dict)
    edges: dict[tuple[str, str, str], list[tuple[pl.Series, pl.Series, Array]]] = field(default_factory=dict)
    properties: list[tuple[str, pl.Series, pl.Series]] = field(default_factory=list)
    key_names: dict[str, str] = field(default_factory=dict)

    def add_edges(
        self, signature: tuple[str, str, str], sources: pl.Series, targets: pl.Series, weights: Array
    ) -> None:
        present = targets.is_not_null()
        self.keys.setdefault(signature[0], []).append(sources)
        self.keys.setdefault(signature[2], []).append(targets := targets.filter(present))
        self.edges.setdefault(signature, []).append((sources.filter(present), targets, weights[present.to_numpy()]))

    def graph(self) -> Graph:
        # A text file cannot say that 7 is a number, so it matches the 7 of a typed table.
        dtypes = {
            kind: parts[0].dtype if len({p.dtype for p in parts}) == 1 else pl.String
            for kind, parts in self.keys.items()
        }

        def joined(kind: str, parts: Iterable[pl.Series]) -> pl.Series:
            return pl.concat([part.cast(dtypes[kind]) for part in parts])

        nodes = {kind: Keys(joined(kind, parts)).unique() for kind, parts in self.keys.items()}
        relations = []
        for (source, name, target), parts in self.edges.items():
            sources, targets, weights = zip(*parts, strict=True)
            ends = nodes[source].find(joined(source, sources)), nodes[target].find(joined(target, targets))
            shape = len(nodes[source]), len(nodes[target])
            relations.append(Relation.from_edges(source, name, target, *ends, np.concatenate(weights), shape=shape))
        properties: dict[str, dict[str, pl.Series]] = {kind: {} for kind in nodes}
        for kind, keys, values in self.properties:
            rows = pl.Series(Keys(joined(kind, [keys])).find(nodes[kind])).replace(-1, None)
            earlier, values = properties[kind].get(values.name), values.gather(rows)
            properties[kind][values.name] = values if earlier is None else earlier.fill_null(values)
        return Graph(nodes, tuple(relations), properties, origin={"keys": self.key_names})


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
        if graph.task:
            raise PathembError("A table cannot hold the graph's task. Write a folder or a .pathemb file instead.")
        texts, frames = {kind: graph.distinct_texts(kind) for kind in graph.nodes}, []
        for relation in graph.relations:
            rows, columns, weights = relation.edges()
            sources, targets = texts[relation.source].gather(rows), texts[relation.target].gather(columns)
            values = relation.source, sources, relation.name, relation.target, targets, weights
            frames.append(pl.DataFrame(dict(zip((*_WHOLE, "weight"), values, strict=True))))
        for kind, keys in texts.items():
            properties = {f"{kind}.{name}": values for name, values in graph.properties.get(kind, {}).items()}
            frames.append(pl.DataFrame({"source_type": kind, "source": keys, **properties}))
        _write(pl.concat(frames, how="diagonal"), destination)
        return Written([f"Wrote the graph to {destination}."])

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        check_frame(graph, _file(destination))

    def write_vectors(self, model: Model, destination: Any) -> Written:
        frame = vector_frame(model)
        if _file(destination).suffix.lower() != ".parquet":
            frame = frame.with_columns(pl.col("vector").arr.to_struct(list(map(str, range(model.dim))))).unnest(
                "vector"
            )
        _write(frame, destination)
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


def _key_column(table: Table, name: str, *, required: bool) -> pl.Series:
    values = table.column(name)
    if values.dtype.is_float() and ((values := values.fill_nan(None)) == values.round()).all():
        values = values.cast(pl.Int64)  # Whole numbers with gaps arrive as floats.
    if values.dtype.is_nested():
        raise PathembError(f"{table.name}: the key column {name!r} holds lists. Give each key a row of its own.")
    if required and values.has_nulls():
        raise PathembError(
            f"{table.place(values.is_null().arg_true()[0])}: {name} is empty. Fill it in, or remove the row."
        )
    return values.cast(pl.Int64 if values.dtype.is_integer() and values.dtype != pl.UInt64 else pl.String)


def _weights(table: Table, column: str | None) -> Array:
    if column is None:
        return np.ones(len(table.frame), np.float32)
    values = table.frame[column]
    if not values.dtype.is_numeric():
        return check_weights(checked_numbers(values.cast(pl.String), table.place), table.place)
    return check_weights(values.cast(pl.Float64).fill_null(1).to_numpy(), table.place)


def _add_table(parts: _Parts, table: Table, name: str, keys: dict[str, str], weight: str | None) -> None:
    """The first key column links to each other one. If it is unique, the remaining columns are its properties."""
    (first, kind), *others = keys.items()
    sources = _key_column(table, first, required=True)
    rest = [column for column in table.columns if column not in (*map(table.find, keys), weight if others else None)]
    describes_nodes = not others or (bool(rest or len(others) > 1) and sources.is_unique().all())
    parts.keys.setdefault(kind, []).append(sources)
    if describes_nodes:
        check_keys(kind, Keys(sources), f"Name a column of {table.name} that tells them apart.")
        parts.properties += [(kind, sources, table.values(column)) for column in rest]
        parts.key_names[kind] = first
    for column, target in others:
        parts.key_names.setdefault(target, column if target != kind else "key")
        targets = _key_column(table, column, required=not describes_nodes)
        parts.add_edges((kind, name if len(others) == 1 else column, target), sources, targets, _weights(table, weight))


def _add_whole(parts: _Parts, table: Table, weight: str | None) -> None:
    names = [str(table.find(column)) for column in _WHOLE]
    frame = as_typed(table.frame) if table.from_text else table.frame
    groups = frame.group_by(names[0], names[2], names[3], maintain_order=True)
    for (kind, relation, target), rows in sorted(groups, key=lambda group: group[0][1] is not None):
        part = Table(table.name, rows, table.from_text)
        sources = _key_column(part, "source", required=True)
        for column in ("source_type", *(("target_type", "relation") if rows[names[4]].count() else ())):
            _key_column(part, column, required=True)
        parts.keys.setdefault(kind, []).append(sources)
        if relation is None:
            check_keys(kind, Keys(sources), f"Give each one row in {table.name}.")
            own = [column for column in part.columns if column.startswith(f"{kind}.")]
            parts.properties += [(kind, sources, part.values(column).alias(column[len(kind) + 1 :])) for column in own]
        else:
            parts.add_edges(
                (kind, relation, target), sources, _key_column(part, "target", required=True), _weights(part, weight)
            )


def _file(destination: Any) -> Path:
    if not isinstance(destination, str | os.PathLike) or Path(destination).suffix.lower() == ".gz":
        raise PathembError("Tables are written to files. Name one that ends in .csv, .tsv or .parquet.")
    return Path(destination)


def _write(frame: pl.DataFrame, destination: Any) -> None:
    suffix = _file(destination).suffix.lower()
    with replacing(destination) as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
            return
        keys = pl.concat([frame[name].cast(pl.String) for name in ("source", "key") if name in frame.columns])
        if len(unfit := keys.filter(keys.str.contains(r"^\s|\s$|^$|\r"))) or any(t.is_nested() for t in frame.dtypes):
            raise PathembError(f"{suffix} cannot hold {examples(unfit) or 'lists'}. Write a .parquet file instead.")
        spreadsheet_safe(frame).write_csv(file, separator="\t" if suffix == ".tsv" else ",")
