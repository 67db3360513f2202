"""Reading a graph from a database that may be changing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import Array, Graph, PathembError, Provenance, Selection, property_column, unknown
from pathemb_neo4j.connection import Database
from pathemb_neo4j.cypher import UNLABELLED, key_of, name
from pathemb_neo4j.edges import EdgeReader
from pathemb_neo4j.nodes import Catalogue, Nodes, as_keys, scan
from pathemb_neo4j.properties import written_names


def read_graph(
    database: Database, selection: Selection, keys: Mapping[str, list[str]], queries: Mapping[str, str]
) -> Graph:
    before, catalogue = database.last_commit(), Catalogue(database)
    catalogue.use_keys(keys)
    kinds = None if selection.types is None else list(map(catalogue.label, selection.types))
    nodes = catalogue.read(kinds, _columns(catalogue, selection, kinds))
    if not nodes:
        raise PathembError("The database has no nodes. Check --database, or load a graph first.")
    relations = EdgeReader(database, nodes).read(selection, queries)
    if database.last_commit() != before:
        rows = {kind: _still_there(database, kind, found) for kind, found in nodes.items()}
        nodes = {kind: found.take(rows[kind]) for kind, found in nodes.items()}
        relations = tuple(replace(old, matrix=old.matrix[rows[old.source]][:, rows[old.target]]) for old in relations)

    properties = {kind: _properties(found, with_key=bool(selection.properties)) for kind, found in nodes.items()}
    for typed, title in selection.properties or ():
        if (kind := catalogue.label(typed)) in nodes and not properties[kind][title].count():
            raise unknown(f"{kind} property", title, catalogue.property_names(kind))
    provenance = Provenance(key_properties={kind: tuple(found.key or ()) for kind, found in nodes.items()})
    return Graph({kind: found.keys for kind, found in nodes.items()}, relations, properties, provenance=provenance)


def _columns(catalogue: Catalogue, selection: Selection, kinds: Sequence[str] | None) -> dict[str, dict[str, str]]:
    wanted = [(catalogue.label(kind), title) for kind, title in selection.properties or ()]
    if selection.properties is None:
        for kind in kinds or [*catalogue.labels, UNLABELLED]:
            titles = catalogue.property_names(kind)
            wanted += [(kind, title) for title in titles if title not in written_names(titles)]
    columns: dict[str, dict[str, str]] = {}
    for kind, title in wanted:
        columns.setdefault(kind, {})[title] = f"n.{name(title)}"
    return columns


def _properties(nodes: Nodes, *, with_key: bool) -> dict[str, pl.Series]:
    return {title: _column(values) for title, values in nodes.columns.items() if with_key or [title] != nodes.key}


def _column(values: list[Any]) -> pl.Series:
    if any(hasattr(kind, "to_native") for kind in set(map(type, values))):
        values = [value.to_native() if hasattr(value, "to_native") else value for value in values]
    return property_column(values)


def _still_there(database: Database, kind: str, nodes: Nodes) -> Array:
    """There is no snapshot. If an id passed to a new node during the read, its edges must not go to the old one."""
    ids, (values,) = scan(database, kind, [key_of("n", nodes.key) if nodes.key else "id(n)"])
    rows = nodes.keys.find(as_keys(values))
    return np.sort(rows[(rows >= 0) & (nodes.ids[rows] == ids)])
