"""Writing vectors onto nodes, in batches that are safe to repeat, and taking them off again.

Indexes are dropped before a new model's vectors go in, and created last. So a query never mixes two models, and
a write is whole exactly when its indexes exist.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pathemb.plugin import Array, Graph, Keys, Model, PathembError, Task, examples, task_of
from pathemb_neo4j.connection import Database
from pathemb_neo4j.cypher import PREDICTED, UNLABELLED, key_of, label_of, name
from pathemb_neo4j.nodes import Catalogue, Nodes, require_keys
from pathemb_neo4j.properties import Properties
from pathemb_neo4j.ranking import EXTRA_DIMENSIONS, RankingForm

_FLOATS_AT_ONCE = 128_000
_ROWS_AT_ONCE = 10_000
_MOST_DIMENSIONS = 4096
_FEW = 0.05  # Of the nodes. Writing more than these under an index takes longer than building it again.
_INDEX_WAIT = 24 * 3600


class Writer:
    """Looks at the database afresh, for the types of `graph` that it has."""

    def __init__(self, database: Database, graph: Graph, keys: Mapping[str, list[str]], properties: Properties) -> None:
        self._database, self._properties, self._task = database, properties, task_of(graph)
        read_by = {
            kind: list(key) or None
            for kind, key in graph.provenance.key_properties.items()
            if graph.provenance.adapter == "Neo4jAdapter"
        }
        require_keys(read_by)
        catalogue = Catalogue(database)
        kinds = [kind for kind in graph.nodes if kind in (*catalogue.labels, UNLABELLED) and kind not in graph.derived]
        if not kinds:
            raise PathembError(f"The database has none of the labels {examples(graph.nodes)}. Check --database.")
        catalogue.use_keys({kind: key for kind, key in read_by.items() if key and kind in kinds} | dict(keys))
        self.nodes: dict[str, Nodes] = catalogue.read(kinds, {kind: {"owner": properties.owner} for kind in kinds})
        require_keys({kind: nodes.key for kind, nodes in self.nodes.items()})
        self.keys = {kind: nodes.key or [] for kind, nodes in self.nodes.items()}
        self._owners = {kind: np.array(nodes.columns["owner"]) for kind, nodes in self.nodes.items()}
        self._typed = not read_by
        for kind, nodes in self.nodes.items():
            if set(self.keys[kind]) & {properties.own, properties.target, properties.query, properties.stamp}:
                raise PathembError(f"{properties.own!r} is the key of the {kind} nodes. Choose another --property.")
            if (self._find(kind, graph.nodes[kind]) < 0).all():
                raise PathembError(
                    f"No {kind} node has a key that the model knows: the database has {examples(nodes.keys, 2)}, the "
                    f"model {examples(graph.nodes[kind], 2)}. Name the right property with --key {kind}.property"
                )
        self._indexes = database.run("SHOW VECTOR INDEXES YIELD name, entityType, labelsOrTypes, properties")

    def check(self, dim: int, *, overwrite: bool, dry_run: bool) -> None:
        if dim + EXTRA_DIMENSIONS * bool(self._task) > _MOST_DIMENSIONS:
            raise PathembError(f"A vector index holds at most {_MOST_DIMENSIONS} dimensions. Use a smaller --dim.")
        remedy = "Choose another name with --property, or allow it with --overwrite."
        for kind, owners in self._owners.items():
            if not overwrite and len(foreign := np.flatnonzero(owners == "?")):
                raise PathembError(
                    f"{len(foreign):,} {kind} nodes, such as {self.nodes[kind].keys[foreign[0]]!r}, have a property "
                    f"{self._properties.own!r}, or one named after it, that pathemb did not write. {remedy}"
                )
        for index in self._foreign_indexes() * (not overwrite):
            covered = f"{index['labelsOrTypes'][0]}.{index['properties'][0]}"
            raise PathembError(f"The vector index {index['name']!r} already covers {covered}. {remedy}")
        self._database.run("EXPLAIN MATCH (n) CALL db.create.setNodeVectorProperty(n, 'x', [1.0]) RETURN 1", write=True)
        for kind, key in self.keys.items():
            self._database.try_out(f"MATCH (n{label_of(kind)}) WITH n LIMIT 1 SET n.{name(key[0])} = n.{name(key[0])}")
        for kind, title in self._indexed()[: not dry_run]:
            if not self._indexes_on(kind, title):
                self._database.try_out(self._creation(kind, title, dim))

    def write(self, model: Model, items: Task | None, *, dry_run: bool) -> list[str]:
        properties, lines, reindex = self._properties, [], False
        form = RankingForm(model) if model.task else None
        changes: list[tuple[str, dict[str, tuple[Array, Array]]]] = []
        for kind, owners in self._owners.items():
            vectors = {properties.own: model.vectors(kind)}
            if form and kind == model.ranker.task.target_type:
                vectors[properties.target] = form.keys, form.targets
            if form and items and kind == items.item_type:
                vectors[properties.query] = form.queries(items)
            columns = {}
            for title, (keys, values) in vectors.items():
                nodes, rows = self._find(kind, keys), np.full(len(owners), -1)
                rows[nodes[nodes >= 0]] = np.flatnonzero(nodes >= 0)
                lines.append(f"{(rows >= 0).sum():,} {kind} nodes: the property {title}, {values.shape[1]} floats")
                if title != properties.query:  # That one follows the item's links, which may have changed.
                    rows[owners == model.fingerprint] = -1
                    reindex |= (rows >= 0).sum() > _FEW * len(rows)
                columns[title] = rows, values
            changes.append((kind, columns))
        lines += [f"The vector index {properties.index(kind, title)!r}" for kind, title in self._indexed()]
        if dry_run:
            return lines

        reindex |= bool(self._foreign_indexes())
        if reindex or any(self._others(kind, model.fingerprint).size for kind in self.nodes):
            self._drop_indexes(foreign_too=True)
            self._drop_predictions()
        for kind, columns in changes:
            # A node's vectors and its stamp go in together, so nodes are grouped by which vectors they get.
            gets = sum((rows >= 0) << bit for bit, (rows, _) in enumerate(columns.values()))
            others = self._others(kind, model.fingerprint)
            self._clear(kind, others[np.asarray(gets)[others] == 0])
            for group in np.setdiff1d(gets, [0]):
                chosen = {title: column for bit, (title, column) in enumerate(columns.items()) if group >> bit & 1}
                self._set(kind, np.flatnonzero(gets == group), chosen, model.fingerprint)
        for kind, title in self._indexed():
            self._database.run(self._creation(kind, title, model.dim), write=True)
        for kind, title in self._indexed():
            self._database.run(
                "CALL db.awaitIndex($index, $seconds)",
                write=True,
                index=properties.index(kind, title),
                seconds=_INDEX_WAIT,
            )
        return lines

    def write_predictions(self, model: Model, items: Task, k: int, *, dry_run: bool) -> str:
        found = model.predict(items.take(items.unlabelled), k)
        kind, target = str(items.item_type), items.target_type
        sources, targets = self._find(kind, Keys(found["item"])), self._find(target, Keys(found["target"]))
        rows = np.flatnonzero((sources >= 0) & (targets >= 0))
        query = f"""UNWIND range(0, size($score) - 1) AS i {self._seek("a", kind)} {self._seek("b", target)}
            MERGE (a)-[p:{PREDICTED} {{property: $property}}]->(b) SET p.score = $score[i], p.rank = $rank[i]"""

        def write(batch: slice) -> None:
            ends = self._identify("a", kind, sources[rows[batch]]) | self._identify("b", target, targets[rows[batch]])
            values: dict[str, Any] = {
                column: found[column].gather(rows[batch]).to_list() for column in ("score", "rank")
            }
            self._database.run(query, write=True, property=self._properties.own, **ends, **values)

        if not dry_run:
            self._drop_predictions()
            self._database.in_batches(write, len(rows), _ROWS_AT_ONCE, threads=1)  # Two would deadlock on shared nodes.
        return f"{len(rows):,} {PREDICTED} relationships, from {kind} nodes that have no {target}"

    def remove(self, *, dry_run: bool) -> list[str]:
        ours = {kind: self._others(kind, None) for kind in self.nodes}
        if not dry_run:
            self._drop_indexes(foreign_too=False)
            self._drop_predictions()
            for kind, nodes in ours.items():
                self._clear(kind, nodes)
        return [
            *(f"The vectors of {len(nodes):,} {kind} nodes" for kind, nodes in ours.items()),
            "Their indexes and predictions",
        ]

    def _find(self, kind: str, keys: Keys) -> Array:
        """A model from text files knows the node 7 as "7"."""
        return (self.nodes[kind].keys.match if self._typed else self.nodes[kind].keys.find)(keys)

    def _others(self, kind: str, fingerprint: str | None) -> Array:
        """The nodes that pathemb wrote to, but not with this model."""
        return np.flatnonzero(~np.isin(self._owners[kind], ["", "?", fingerprint or ""]))

    def _seek(self, variable: str, kind: str) -> str:
        """By id, which needs no index, and checked by key, in case the id has passed to another node."""
        key = key_of(variable, self.keys[kind])
        return f"""MATCH ({variable}{label_of(kind)})
            WHERE id({variable}) = ${variable}_ids[i] AND {key} = ${variable}_keys[i]"""

    def _identify(self, variable: str, kind: str, nodes: Array) -> dict[str, Any]:
        return {
            f"{variable}_ids": self.nodes[kind].ids[nodes],
            f"{variable}_keys": list(self.nodes[kind].keys.take(nodes)),
        }

    def _set(self, kind: str, nodes: Array, columns: dict[str, tuple[Array, Array]], fingerprint: str) -> None:
        """`columns` has, for each property, every node's row in an array of vectors."""
        *vectors, stamp = self._properties.on()
        stale = ", ".join(
            f"{each} = CASE WHEN {stamp} STARTS WITH $model THEN {each} END"
            for each in vectors
            if each not in self._properties.on(*columns)
        )
        calls = (
            f"CALL db.create.setNodeVectorProperty(n, $titles[{n}], $vectors[{n}][i])" for n in range(len(columns))
        )
        query = f"""UNWIND range(0, size($n_ids) - 1) AS i {self._seek("n", kind)} {" ".join(calls)}
            {f"SET {stale}" * bool(stale and (self._owners[kind][nodes] != "").any())}
            SET {stamp} = $model + {self._properties.digest}"""

        # The driver packs arrays six times as fast as lists, and those of float64 fastest.
        def write(batch: slice) -> None:
            found = self._identify("n", kind, nodes[batch])
            values = [v[rows[nodes[batch]]].astype(np.float64) for rows, v in columns.values()]
            self._database.run(query, write=True, titles=list(columns), vectors=values, model=fingerprint, **found)

        self._database.in_batches(
            write, len(nodes), _FLOATS_AT_ONCE // sum(values.shape[1] for _, values in columns.values())
        )

    def _clear(self, kind: str, nodes: Array) -> None:
        query = (
            f"UNWIND range(0, size($n_ids) - 1) AS i {self._seek('n', kind)} REMOVE {', '.join(self._properties.on())}"
        )
        self._database.in_batches(
            lambda batch: self._database.run(query, write=True, **self._identify("n", kind, nodes[batch])),
            len(nodes),
            _ROWS_AT_ONCE,
        )

    def _drop_predictions(self) -> None:
        query = f"""MATCH ()-[p:{PREDICTED} {{property: $property}}]->()
            WITH p LIMIT {_ROWS_AT_ONCE} DELETE p RETURN count(*)"""
        while self._database.value(query, write=True, property=self._properties.own):
            pass

    def _indexed(self) -> list[tuple[str, str]]:
        indexed = [(kind, self._properties.own) for kind in self.nodes]
        if self._task and self._task.target_type in self.nodes:
            indexed.append((self._task.target_type, self._properties.target))
        return [(kind, title) for kind, title in indexed if kind != UNLABELLED]

    def _indexes_on(self, kind: str, title: str) -> list[Any]:
        wanted = "NODE", [kind], [title]
        return [
            index
            for index in self._indexes
            if (index["entityType"], index["labelsOrTypes"], index["properties"]) == wanted
        ]

    def _foreign_indexes(self) -> list[Any]:
        found = (
            (index, self._properties.index(*each)) for each in self._indexed() for index in self._indexes_on(*each)
        )
        return [index for index, own_name in found if index["name"] != own_name]

    def _drop_indexes(self, *, foreign_too: bool) -> None:
        properties = self._properties
        own = {properties.index(kind, title) for kind in self.nodes for title in (properties.own, properties.target)}
        for index in [index for index in self._indexes if index["name"] in own] + self._foreign_indexes() * foreign_too:
            self._database.run(f"DROP INDEX {name(index['name'])} IF EXISTS", write=True)

    def _creation(self, kind: str, title: str, dim: int) -> str:
        dimensions = dim + EXTRA_DIMENSIONS * (title == self._properties.target)
        return f"""CREATE VECTOR INDEX {name(self._properties.index(kind, title))} IF NOT EXISTS
            FOR (n:{name(kind)}) ON n.{name(title)}
            OPTIONS {{indexConfig: {{`vector.dimensions`: {dimensions}, `vector.similarity_function`: 'cosine',
                `vector.quantization.enabled`: false}}}}"""
