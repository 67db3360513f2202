"""Reading a graph. The client is the bottleneck, so every query returns a few long lists, not many records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathemb.plugin import Array, Graph, PathembError, Relation, Selection, property_column, unknown
from pathemb_neo4j.connection import Database
from pathemb_neo4j.cypher import PREDICTED, UNLABELLED, key_of, label_of, name
from pathemb_neo4j.nodes import Catalogue, Nodes, as_keys, scan
from pathemb_neo4j.properties import written_names

_EDGES_AT_ONCE = 150_000


@dataclass(frozen=True, eq=False)
class _Edges:
    """Between internal ids. `weights` is as the server gave it."""

    name: str
    sources: Array
    targets: Array
    weights: Array | None


def read_graph(
    database: Database, selection: Selection, keys: Mapping[str, list[str]], queries: Mapping[str, str]
) -> Graph:
    before, catalogue = database.last_commit(), Catalogue(database)
    catalogue.choose(keys)
    kinds = None if selection.types is None else list(map(catalogue.label, selection.types))
    nodes = catalogue.read(kinds, _columns(catalogue, selection, kinds))
    if not nodes:
        raise PathembError("The database has no nodes. Check --database, or load a graph first.")
    edges = [
        *_stored_edges(database, nodes, selection, queries),
        *(_queried(database, *query) for query in queries.items()),
    ]
    if database.last_commit() != before:
        nodes = {kind: _still_there(database, kind, found) for kind, found in nodes.items()}
    properties = {
        kind: {
            title: _column(values)
            for title, values in found.columns.items()
            if [title] != found.key or selection.properties
        }
        for kind, found in nodes.items()
    }
    for kind, title in selection.properties or ():
        if (kind := catalogue.label(kind)) in nodes and not properties[kind][title].count():
            raise unknown(f"{kind} property", title, catalogue.property_names(kind))
    found_keys = {kind: found.key for kind, found in nodes.items()}
    origin = {
        "neo4j_keys": found_keys,
        "keys": {kind: key[0] for kind, key in found_keys.items() if key and len(key) == 1},
    }
    return Graph(
        {kind: found.keys for kind, found in nodes.items()}, tuple(_relations(nodes, edges)), properties, origin=origin
    )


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


def _column(values: list[Any]) -> Any:
    if any(hasattr(kind, "to_native") for kind in set(map(type, values))):
        values = [value.to_native() if hasattr(value, "to_native") else value for value in values]
    return property_column(values)


def _stored_edges(
    database: Database, nodes: Mapping[str, Nodes], selection: Selection, queries: Mapping[str, str]
) -> Iterator[_Edges]:
    types = database.value("CALL db.relationshipTypes() YIELD relationshipType RETURN collect(relationshipType)")
    properties = database.value("CALL db.propertyKeys() YIELD propertyKey RETURN collect(propertyKey)")
    types = sorted(kind for kind in types if kind != PREDICTED and kind not in queries)
    for chosen in selection.relations or ():
        if chosen not in (*types, *queries):
            raise unknown("relationship type", chosen, [*types, *queries])
    if selection.weight and selection.weight not in properties:
        raise unknown("property", selection.weight, properties)
    types = [kind for kind in types if selection.relations is None or kind in selection.relations]
    weight = selection.weight or "weight"
    weights = f", collect(coalesce(r.{name(weight)}, 1))" * (weight in properties)
    for kind, found in nodes.items():
        # These counts are kept by the database, and cost nothing.
        counts = [f"MATCH ({label_of(kind)})-[r:{name(each)}]->() RETURN count(r) AS count" for each in types]
        for relation, (count,) in zip(types, database.run(" UNION ALL ".join(counts)) if types else (), strict=True):
            if not count:
                continue
            query = f"UNWIND $ids AS i MATCH (a) WHERE id(a) = i MATCH (a)-[r:{name(relation)}]->(b) RETURN collect(i), collect(id(b)){weights}"

            def fetch(rows: slice, query: str = query, ids: Array = found.ids, relation: str = relation) -> _Edges:
                return _edges(relation, *database.run(query, ids=ids[rows].tolist())[0])

            size = int(np.clip(_EDGES_AT_ONCE * len(found.ids) // count, 1, _EDGES_AT_ONCE))
            yield from database.in_batches(fetch, len(found.ids), size)


def _edges(relation: str, sources: list[int], targets: list[int], weights: list[Any] | None = None) -> _Edges:
    given = None
    if weights is not None:
        given = np.fromiter(weights, np.float64 if set(map(type, weights)) <= {int, float} else object, len(weights))
    return _Edges(
        relation, np.fromiter(sources, np.int64, len(sources)), np.fromiter(targets, np.int64, len(targets)), given
    )


def _queried(database: Database, relation: str, query: str) -> _Edges:
    query = query.strip().rstrip(";")
    with database.session() as session:
        columns = session.run(f"EXPLAIN {query}").keys()
        if not {"source", "target"} <= set(columns):
            raise PathembError(f"The query for {relation} must end as in: RETURN a AS source, b AS target, w AS weight")
        weight = "coalesce(weight, 1)" if "weight" in columns else "1"
        found = session.run(
            f"CALL {{\n{query}\n}} WITH * WHERE source IS NOT NULL AND target IS NOT NULL RETURN id(source), id(target), {weight}"
        )
        return _edges(relation, *(map(list, zip(*rows, strict=True)) if (rows := list(found)) else ([], [])))


def _still_there(database: Database, kind: str, nodes: Nodes) -> Nodes:
    """There is no snapshot. If an id passed to a new node during the read, its edges must not go to the old one."""
    ids, (values,) = scan(database, kind, [key_of("n", nodes.key) if nodes.key else "id(n)"])
    rows = nodes.keys.find(as_keys(values))
    return nodes.take(np.sort(rows[(rows >= 0) & (nodes.ids[rows] == ids)])) if len(nodes.ids) else nodes


def _relations(nodes: Mapping[str, Nodes], edges: Sequence[_Edges]) -> Iterator[Relation]:
    """Edges that reach a node which was not read are left out."""
    kinds, size = list(nodes), max(int(found.ids.max(initial=0)) for found in nodes.values()) + 2
    kind_of, position = np.full(size, -1, np.int16), np.zeros(size, np.int32)
    for number, found in enumerate(nodes.values()):
        kind_of[found.ids], position[found.ids] = number, np.arange(len(found.ids))
    parts: dict[tuple[int, str, int], list[tuple[Array, Array, Array]]] = {}
    for part in edges:
        sources, targets = (kind_of.take(ids, mode="clip") for ids in (part.sources, part.targets))
        pairs = np.where((sources < 0) | (targets < 0), 0, 1 + sources.astype(np.int32) * len(kinds) + targets)
        for pair in np.flatnonzero(np.bincount(pairs)[1:]):
            (source, target), chosen = divmod(int(pair), len(kinds)), pairs == pair + 1
            weights = np.ones(chosen.sum(), np.float32) if part.weights is None else part.weights[chosen]
            ends = position[part.sources[chosen]], position[part.targets[chosen]]
            parts.setdefault((source, part.name, target), []).append((*ends, weights))
    for (source, relation, target), pieces in parts.items():
        rows, columns, weights = map(np.concatenate, zip(*pieces, strict=True))
        starts, ends = nodes[kinds[source]].keys, nodes[kinds[target]].keys

        def locate(n: int) -> str:
            return f"The {relation} relationship from {starts[rows[n]]!r} to {ends[columns[n]]!r}"  # noqa: B023

        yield Relation.from_edges(
            kinds[source],
            relation,
            kinds[target],
            rows,
            columns,
            weights,
            shape=(len(starts), len(ends)),
            locate=locate,
        )
