"""Creating a graph in a database that does not have its labels yet, or completing one that was begun."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import xxhash

from pathemb.plugin import Array, Graph, PathembError, Relation, examples, task_of
from pathemb_neo4j.cypher import escaped
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.values import StorableColumn, is_storable_key, storable
from pathemb_neo4j.writing.claim import claimed, was_left_unfinished

_ROWS_AT_ONCE = 20_000
_LONGEST_KEY_BYTES = 8000  # What an index entry holds.


@dataclass(frozen=True, eq=False)
class _NewNodes:
    """The nodes of one label, in types that Neo4j can hold."""

    label: str
    key: str
    keys: list[Any]
    columns: Mapping[str, StorableColumn]


def create_graph(database: Database, graph: Graph, *, dry_run: bool) -> list[str]:
    """Creates the graph, once all of it is known to fit, and returns the lines of a report.

    Each label gets a uniqueness constraint on its key. Relationships get a `weight` unless all weigh 1, and a
    `time` if they have one.
    """
    if task_of(graph):
        raise PathembError("Neo4j cannot hold a task from files. Convert the network alone, and train with --predict.")
    new_nodes = [_prepared(graph, label) for label in graph.nodes]
    _check_names(graph)
    subject = f"graph {_digest(graph)}"
    if dry_run:
        if not was_left_unfinished(database, subject):
            _check_labels_are_new(database, graph)
    else:
        with claimed(database, subject) as ours:
            if not ours.is_resuming:
                _check_labels_are_new(ours, graph)
            ids = {nodes.label: _create_nodes(ours, nodes) for nodes in new_nodes}
            for relation in graph.relations:
                _create_edges(ours, relation, ids)

    verb = "Would create" if dry_run else "Created"
    lines = [f"{verb} {graph.node_count:,} nodes and {graph.edge_count:,} relationships."]
    for nodes in new_nodes:
        for name, column in nodes.columns.items():
            if column.stored_as:
                lines.append(f"Neo4j has no type for {nodes.label}.{name}, so it is stored as {column.stored_as}.")
    return lines


def _prepared(graph: Graph, label: str) -> _NewNodes:
    columns = {name: storable(column) for name, column in graph.properties.get(label, {}).items()}
    key = "_".join(graph.provenance.key_properties.get(label, ())) or "key"
    while key in columns:
        key += "_"
    keys = list(graph.nodes[label])
    if not all(map(is_storable_key, keys)):
        keys = graph.distinct_texts(label).to_list()
    texts = graph.nodes[label].texts()
    if len(too_long := texts.filter(texts.str.len_bytes() > _LONGEST_KEY_BYTES)):
        raise PathembError(
            f"The key of the {label} {too_long[0][:40]!r}... is longer than the {_LONGEST_KEY_BYTES:,} bytes that "
            "Neo4j can index. Choose another column as the key."
        )
    return _NewNodes(label, key, keys, columns)


def _check_names(graph: Graph) -> None:
    relations = (relation.name for relation in graph.relations)
    for name in chain(graph.nodes, relations, *graph.properties.values()):
        if not name or "\0" in name:
            raise PathembError(f"Neo4j cannot have a label, relationship type or property called {name!r}. Rename it.")


def _check_labels_are_new(database: Database, graph: Graph) -> None:
    present = [label for label in graph.nodes if database.value(f"MATCH (n:{escaped(label)}) RETURN count(n)")]
    if present:
        raise PathembError(
            f"The database already has nodes labelled {examples(present)}. Delete them, or use an empty one."
        )


def _digest(graph: Graph) -> str:
    """The same only for graphs with the same nodes and edges in the same order."""
    digest = xxhash.xxh3_64()
    for label, keys in graph.nodes.items():
        digest.update(pl.DataFrame({label: keys.texts()}).write_csv().encode())
    for relation in graph.relations:
        digest.update(repr(relation).encode())
        for values in relation.edges():
            digest.update(values.tobytes())
    return digest.hexdigest()


def _create_nodes(database: Database, nodes: _NewNodes) -> Array:
    """Returns the id of each node."""
    label = escaped(nodes.label)
    key = escaped(nodes.key)
    database.run(f"CREATE CONSTRAINT IF NOT EXISTS FOR (n:{label}) REQUIRE n.{key} IS UNIQUE", write=True)
    entries = ", ".join(f"{escaped(name)}: $columns[{number}][i]" for number, name in enumerate(nodes.columns))
    query = f"""UNWIND range(0, size($keys) - 1) AS i
        MERGE (n:{label} {{{key}: $keys[i]}}) SET n += {{{entries}}} RETURN collect(id(n))"""

    def create(rows: slice) -> Any:
        columns = [column.values[rows].to_list() for column in nodes.columns.values()]
        return database.value(query, write=True, keys=nodes.keys[rows], columns=columns)

    return np.fromiter(chain.from_iterable(in_batches(create, len(nodes.keys), _ROWS_AT_ONCE)), np.int64)


def _create_edges(database: Database, relation: Relation, ids: Mapping[str, Array]) -> None:
    """The edges go in one batch after another, so the number that are there already says where to go on."""
    name = escaped(relation.name)
    pattern = f"(:{escaped(relation.source)})-[r:{name}]->(:{escaped(relation.target)})"
    done = database.value(f"MATCH {pattern} RETURN count(r)")
    rows, columns, weights = relation.edges()
    properties = {}
    if (weights != 1).any():
        properties["weight"] = pl.Series(weights)
    if relation.times is not None:
        properties["time"] = pl.Series(relation.times).fill_nan(None)
    entries = ", ".join(f"{each}: ${each}[i]" for each in properties)
    query = f"""UNWIND range(0, size($a) - 1) AS i MATCH (a) WHERE id(a) = $a[i] MATCH (b) WHERE id(b) = $b[i]
        CREATE (a)-[:{name} {{{entries}}}]->(b)"""

    def create(batch: slice) -> None:
        edges = slice(done + batch.start, done + batch.stop)
        values: dict[str, Any] = {each: column[edges].to_list() for each, column in properties.items()}
        sources = ids[relation.source][rows[edges]]
        targets = ids[relation.target][columns[edges]]
        database.run(query, write=True, repeatable=False, a=sources, b=targets, **values)

    in_batches(create, len(rows) - done, _ROWS_AT_ONCE, threads=1)  # Two would also deadlock on shared nodes.
