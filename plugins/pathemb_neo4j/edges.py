"""Reading relationships. The client is the bottleneck, so a query returns one long list, not many records."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pathemb.plugin import Array, PathembError, Relation, Selection, unknown
from pathemb_neo4j.connection import Database
from pathemb_neo4j.cypher import PREDICTED, label_of, name
from pathemb_neo4j.nodes import Nodes

_EDGES_AT_ONCE = 60_000

# Some edges of one relation: its types and name, the positions of their ends, and their weights as stored, if any.
Piece = tuple[tuple[str, str, str], Array, Array, Array | None]


class EdgeReader:
    """Reads the edges between some nodes, and leaves out those that reach any other."""

    def __init__(self, database: Database, nodes: Mapping[str, Nodes]) -> None:
        self._database, self._nodes = database, nodes
        self._size = max(int(found.ids.max(initial=0)) for found in nodes.values()) + 1
        self._kind, self._position = np.full(self._size + 1, -1, np.int16), np.zeros(self._size + 1, np.int32)
        for number, found in enumerate(nodes.values()):
            self._kind[found.ids], self._position[found.ids] = number, np.arange(len(found.ids))

    def read(self, selection: Selection, queries: Mapping[str, str]) -> tuple[Relation, ...]:
        pieces: dict[tuple[str, str, str], list[Piece]] = {}
        for piece in (
            *self._stored(selection, queries),
            *(p for query in queries.items() for p in self._queried(*query)),
        ):
            pieces.setdefault(piece[0], []).append(piece)
        return tuple(map(self._joined, pieces.values()))

    def _stored(self, selection: Selection, queries: Mapping[str, str]) -> Iterator[Piece]:
        database = self._database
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
        for kind, found in self._nodes.items() if types else ():
            # The database keeps these counts, so they cost nothing.
            counts = (f"MATCH ({label_of(kind)})-[r:{name(each)}]->() RETURN count(r) AS count" for each in types)
            for relation, (count,) in zip(types, database.run(" UNION ALL ".join(counts)), strict=True):
                # Both ends in one number halves the objects that server and client make.
                query = f"""MATCH (a) WHERE id(a) IN $ids MATCH (a)-[r:{name(relation)}]->(b) WHERE id(b) < $size
                    RETURN collect((id(a) - $first) * $size + id(b)){weights}"""
                size = int(np.clip(_EDGES_AT_ONCE * len(found.ids) // max(count, 1), 1, _EDGES_AT_ONCE))
                for batch in database.in_batches(
                    partial(self._fetch, query, relation, found.ids), len(found.ids) * bool(count), size
                ):
                    yield from batch

    def _fetch(self, query: str, relation: str, ids: Array, rows: slice) -> list[Piece]:
        first = int(ids[rows].min())
        packed, *weights = self._database.run(query, ids=ids[rows], first=first, size=self._size)[0]
        ends = np.fromiter(packed, np.int64, len(packed))
        if not weights:
            ends.sort()  # Far quicker here than in the finished matrix.
        sources, targets = np.divmod(ends, self._size)
        return list(self._by_type(relation, first + sources, targets, *weights))

    def _queried(self, relation: str, query: str) -> Iterator[Piece]:
        query = query.strip().rstrip(";")
        with self._database.session() as session:
            columns = session.run(f"EXPLAIN {query}").keys()
            if not {"source", "target"} <= set(columns):
                raise PathembError(
                    f"The query for {relation} must end as in: RETURN a AS source, b AS target, w AS weight"
                )
            returned = f"id(source), id(target), {'coalesce(weight, 1)' if 'weight' in columns else 1}"
            rows = list(
                session.run(
                    f"CALL {{\n{query}\n}} WITH * WHERE source IS NOT NULL AND target IS NOT NULL RETURN {returned}"
                )
            )
        if not rows:
            raise PathembError(f"The query for {relation} returns no rows. Correct it, or leave it out.")
        sources, targets, weights = zip(*rows, strict=True)
        return self._by_type(relation, np.minimum(sources, self._size), np.minimum(targets, self._size), weights)

    def _by_type(
        self, relation: str, sources: Array, targets: Array, weights: Sequence[Any] | None = None
    ) -> Iterator[Piece]:
        kinds, starts, ends = list(self._nodes), self._kind[sources], self._kind[targets]
        values = (
            None
            if weights is None
            else np.fromiter(weights, float if set(map(type, weights)) <= {int, float} else object)
        )
        pairs = np.where((starts < 0) | (ends < 0), 0, 1 + starts.astype(np.int32) * len(kinds) + ends)
        for pair in np.flatnonzero(np.bincount(pairs)[1:]):
            (start, end), chosen = divmod(int(pair), len(kinds)), pairs == pair + 1
            places = self._position[sources[chosen]], self._position[targets[chosen]]
            yield (kinds[start], relation, kinds[end]), *places, None if values is None else values[chosen]

    def _joined(self, pieces: list[Piece]) -> Relation:
        (source, relation, target), (_, rows, columns, weights) = pieces[0][0], zip(*pieces, strict=True)
        starts, ends = np.concatenate(rows), np.concatenate(columns)
        sources, targets = self._nodes[source].keys, self._nodes[target].keys
        return Relation.from_edges(
            source,
            relation,
            target,
            starts,
            ends,
            None if weights[0] is None else np.concatenate(weights),
            shape=(len(sources), len(targets)),
            locate=lambda n: f"The {relation} relationship from {sources[starts[n]]!r} to {targets[ends[n]]!r}",
        )
