"""Creating a graph in a database that does not have its labels yet."""

from typing import Any

import numpy as np

from pathemb.plugin import Array, Graph, PathembError, Relation, examples, task_of
from pathemb_neo4j.connection import Database
from pathemb_neo4j.cypher import name

_ROWS_AT_ONCE = 20_000


def create_graph(database: Database, graph: Graph) -> None:
    """Each label gets a uniqueness constraint on its key, and relationships a `weight` unless all weigh 1."""
    if task_of(graph):
        raise PathembError("Neo4j cannot hold a task from files. Convert the network alone, and train with --predict.")
    present = [kind for kind in graph.nodes if database.value(f"MATCH (n:{name(kind)}) RETURN count(n)")]
    if present:
        raise PathembError(
            f"The database already has nodes labelled {examples(present)}. Delete them, or use an empty one."
        )
    keys = {kind: _storable_keys(graph, kind) for kind in graph.nodes}
    ids = {kind: _create_nodes(database, graph, kind, keys[kind]) for kind in graph.nodes}
    for relation in graph.relations:
        _create_edges(database, relation, ids)


def _storable_keys(graph: Graph, kind: str) -> list[Any]:
    keys = list(graph.nodes[kind])
    plain = all(isinstance(key, str) or (type(key) is int and key.bit_length() < 64) for key in keys)
    return keys if plain else graph.distinct_texts(kind).to_list()


def _create_nodes(database: Database, graph: Graph, kind: str, keys: list[Any]) -> Array:
    columns, key = (
        dict(graph.properties.get(kind, {})),
        "_".join(graph.provenance.key_properties.get(kind, ())) or "key",
    )
    while key in columns:
        key += "_"
    database.run(f"CREATE CONSTRAINT IF NOT EXISTS FOR (n:{name(kind)}) REQUIRE n.{name(key)} IS UNIQUE", write=True)
    assigned = "".join(f", {name(title)}: $columns[{number}][i]" for number, title in enumerate(columns))
    query = f"""UNWIND range(0, size($keys) - 1) AS i
        CREATE (n:{name(kind)} {{{name(key)}: $keys[i]{assigned}}}) RETURN collect(id(n))"""

    def create(rows: slice) -> Any:
        values = [column[rows].to_list() for column in columns.values()]
        return database.value(query, write=True, repeatable=False, keys=keys[rows], columns=values)

    return np.array(
        [each for batch in database.in_batches(create, len(keys), _ROWS_AT_ONCE) for each in batch], np.int64
    )


def _create_edges(database: Database, relation: Relation, ids: dict[str, Array]) -> None:
    rows, columns, weights = relation.edges()
    weighted = bool((weights != 1).any())
    query = f"""UNWIND range(0, size($a) - 1) AS i MATCH (a) WHERE id(a) = $a[i] MATCH (b) WHERE id(b) = $b[i]
        CREATE (a)-[:{name(relation.name)}{" {weight: $weights[i]}" * weighted}]->(b)"""

    def create(edges: slice) -> None:
        ends = {"a": ids[relation.source][rows[edges]], "b": ids[relation.target][columns[edges]]}
        database.run(query, write=True, repeatable=False, weights=weights[edges].tolist() * weighted, **ends)

    database.in_batches(create, len(rows), _ROWS_AT_ONCE, threads=1)  # Two would deadlock on shared nodes.
