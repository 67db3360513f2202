"""Reading relationships. The client is the bottleneck, so a query returns a few long lists, not many records."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathemb.plugin import Array, PathembError, Relation
from pathemb_neo4j.cypher import UNLABELLED, collect_all, escaped, node_pattern, with_nulls
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.reading.nodes import Nodes
from pathemb_neo4j.values import as_column

_EDGES_AT_ONCE = 60_000
_QUERY_PARTS = 64
_COMMENTS = r"(?:\s|//[^\n]*|/\*.*?\*/)*"
_QUERY_OPTIONS = re.compile(rf"{_COMMENTS}(CYPHER(?:\s+(?:\d+|\w+\s*=\s*\w+))+)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class EdgeProperties:
    """The names of the properties, or of a query's columns, that hold the edges' weights and times, if any do."""

    weight: str | None
    time: str | None

    def collected(self, prefix: str) -> str:
        """Cypher for the lists `weights` and `times`, which are empty where there are none."""
        weights = f"collect(coalesce({prefix}{escaped(self.weight)}, 1))" if self.weight else "[]"
        times = collect_all(f"{prefix}{escaped(self.time)}") if self.time else "[]"
        return f"{weights} AS weights, {times} AS times"


@dataclass(frozen=True, eq=False)
class Edges:
    """Some edges between two types: the positions of their ends, and their weights and times as they are stored."""

    source_type: str
    target_type: str
    sources: Array
    targets: Array
    weights: Array | None
    times: Array | None


@dataclass(frozen=True)
class EdgesRead:
    """A relation for each pair of types that was joined, and how many relationships or rows went into them."""

    relations: list[Relation]
    count: int


class EdgeReader:
    """Reads the edges between some nodes, and leaves out those that reach any other.

    The two ends of an edge travel as one number, which halves the objects that the server and the client make.
    """

    def __init__(self, database: Database, nodes: Mapping[str, Nodes]) -> None:
        self._database = database
        self._nodes = nodes
        self._id_limit = max(int(each.ids.max()) for each in nodes.values()) + 1
        self._type_of_id = np.full(self._id_limit, -1, np.int16)
        self._position_of_id = np.zeros(self._id_limit, np.int32)
        for number, each in enumerate(nodes.values()):
            self._type_of_id[each.ids] = number
            self._position_of_id[each.ids] = np.arange(len(each))

    def stored(self, name: str, properties: EdgeProperties) -> EdgesRead:
        """The relationships of one type."""
        # The database keeps these counts, so they cost nothing.
        starts = ("()" if label == UNLABELLED else node_pattern("", label) for label in self._nodes)
        counting = " UNION ALL ".join(f"MATCH {start}-[r:{escaped(name)}]->() RETURN count(r) AS n" for start in starts)
        batches = []
        for nodes, (count,) in zip(self._nodes.values(), self._database.run(counting), strict=True):
            if count:
                batches += self._from_label(nodes, name, properties, count)
        return self._joined(name, batches)

    def queried(self, name: str, query: str, time: str | None) -> EdgesRead:
        """The rows of a user's query. If they are too many for the server's memory, it runs once for each part."""
        options, body = _split_options(query)
        columns = self._database.columns(f"{options} {body}")
        if not {"source", "target"} <= set(columns):
            raise PathembError(f"The query for {name} must end as in: RETURN a AS source, b AS target, w AS weight")
        properties = EdgeProperties("weight" if "weight" in columns else None, time if time in columns else None)
        packing = f"""{options} CALL {{\n{body}\n}}
            WITH * WHERE id(source) < $limit AND id(target) < $limit AND $first <= id(source) % {_QUERY_PARTS} < $end
            WITH collect(id(source) * $limit + id(target)) AS ends, {properties.collected("")}
            UNWIND range(0, size(ends) - 1, {_EDGES_AT_ONCE}) AS i
            RETURN ends[i..i + {_EDGES_AT_ONCE}], weights[i..i + {_EDGES_AT_ONCE}], times[i..i + {_EDGES_AT_ONCE}]"""

        def fetch(parts: slice) -> list[Edges]:
            records = self._database.run(packing, limit=self._id_limit, first=parts.start, end=parts.stop)
            return [edges for record in records for edges in self._unpack(*record, first_id=0)]

        read = self._joined(name, in_batches(fetch, _QUERY_PARTS, _QUERY_PARTS, threads=1))
        if not read.count:
            raise PathembError(f"The query for {name} returns no rows that join two nodes of the chosen labels.")
        return read

    def _from_label(self, nodes: Nodes, name: str, properties: EdgeProperties, count: int) -> list[list[Edges]]:
        query = f"""MATCH (a) WHERE id(a) IN $ids MATCH (a)-[r:{escaped(name)}]->(b) WHERE id(b) < $limit
            RETURN collect((id(a) - $first) * $limit + id(b)) AS ends, {properties.collected("r.")}"""

        def fetch(rows: slice) -> list[Edges]:
            ids = nodes.ids[rows]
            first_id = int(ids.min())
            records = self._database.run(query, ids=ids, first=first_id, limit=self._id_limit)
            return [edges for record in records for edges in self._unpack(*record, first_id=first_id)]

        nodes_at_once = min(_EDGES_AT_ONCE * len(nodes) // count, _EDGES_AT_ONCE)
        return in_batches(fetch, len(nodes), nodes_at_once)

    def _unpack(self, packed: list[int], weights: list[Any], times: list[Any], *, first_id: int) -> Iterator[Edges]:
        ends = np.fromiter(packed, np.int64, len(packed))
        if not weights and not times:
            ends.sort()  # Far quicker here than in the finished matrix.
        source_ids, target_ids = np.divmod(ends, self._id_limit)
        source_ids += first_id
        are_numbers = set(map(type, weights)) <= {int, float}
        all_weights = np.fromiter(weights, float if are_numbers else object)
        all_times = np.fromiter(with_nulls(times), object)

        types = list(self._nodes)
        source_types = self._type_of_id[source_ids].astype(np.int32)
        target_types = self._type_of_id[target_ids]
        is_known = (source_types >= 0) & (target_types >= 0)
        pairs = np.where(is_known, source_types * len(types) + target_types, -1)
        for pair in np.flatnonzero(np.bincount(pairs[is_known])):
            source_type, target_type = divmod(int(pair), len(types))
            chosen = pairs == pair
            yield Edges(
                source_type=types[source_type],
                target_type=types[target_type],
                sources=self._position_of_id[source_ids[chosen]],
                targets=self._position_of_id[target_ids[chosen]],
                weights=all_weights[chosen] if weights else None,
                times=all_times[chosen] if times else None,
            )

    def _joined(self, name: str, batches: Sequence[list[Edges]]) -> EdgesRead:
        by_types = defaultdict(list)
        count = 0
        for batch in batches:
            for edges in batch:
                by_types[edges.source_type, edges.target_type].append(edges)
                count += len(edges.sources)
        return EdgesRead([self._relation(name, parts) for parts in by_types.values()], count)

    def _relation(self, name: str, parts: list[Edges]) -> Relation:
        source_keys = self._nodes[parts[0].source_type].keys
        target_keys = self._nodes[parts[0].target_type].keys
        sources = np.concatenate([part.sources for part in parts])
        targets = np.concatenate([part.targets for part in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        times = as_column([time for part in parts if part.times is not None for time in part.times])

        def locate(edge: int) -> str:
            return f"The {name} relationship from {source_keys[sources[edge]]!r} to {target_keys[targets[edge]]!r}"

        return Relation.from_edges(
            parts[0].source_type,
            name,
            parts[0].target_type,
            sources,
            targets,
            np.concatenate(weights) if weights else None,
            shape=(len(source_keys), len(target_keys)),
            times=times if times.count() else None,
            locate=locate,
        )


def _split_options(query: str) -> tuple[str, str]:
    """A query's opening such as ``CYPHER 25``, which cannot stand inside a subquery, and the rest of it."""
    body = re.sub(r";\s*(//[^\n'\"]*\s*)*$", "", query)
    opening = _QUERY_OPTIONS.match(body)
    return (opening[1], body[opening.end() :]) if opening else ("", body)
