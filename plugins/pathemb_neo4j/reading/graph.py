"""Reading a whole graph, and saying how each part of the database was understood."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from pathemb.plugin import IGNORED, Field, Graph, PathembError, Provenance, Relation, Selection, Skipped, unknown
from pathemb_neo4j.cypher import PREDICTED, UNLABELLED, escaped, node_pattern
from pathemb_neo4j.database import Database
from pathemb_neo4j.properties import NOT_A_STAMP, PREDICTED_ENDING, STAMP_ENDING, Form, LabelProperties, Properties
from pathemb_neo4j.reading.catalogue import SAMPLE, Catalogue, Key
from pathemb_neo4j.reading.edges import EdgeProperties, EdgeReader
from pathemb_neo4j.reading.nodes import Nodes, read_nodes
from pathemb_neo4j.values import as_column


class GraphReader:
    """One read of the part of a database that `selection` asks for.

    Args:
        database: The database.
        selection: What to read.
        keys: The user's choice of key for some labels.
        earlier_keys: The labels and keys of an earlier read.
        queries: The Cypher of some relations, by name.
    """

    def __init__(
        self,
        database: Database,
        selection: Selection,
        keys: Mapping[str, Key],
        earlier_keys: Mapping[str, Key],
        queries: Mapping[str, str],
    ) -> None:
        self._database = database
        self._selection = selection
        self._queries = queries
        self._commit_before = database.last_commit()
        self._catalogue = Catalogue(database, keys, earlier_keys)
        self._types = database.relationship_types()
        self._fields: list[Field] = []
        self._skipped: list[Skipped] = []

    def read(self) -> Graph:
        chosen = self._selection.types
        labels = None if chosen is None else [self._catalogue.label(typed) for typed in chosen]
        nodes = self._catalogue.read(labels, self._wanted_columns(labels))
        if not nodes:
            raise PathembError("The database has no nodes. Check --database, or load a graph first.")
        relations = self._read_relations(nodes)
        if self._database.last_commit() != self._commit_before:
            nodes, relations = self._without_replaced_nodes(nodes, relations)
        properties = {label: self._properties(each) for label, each in nodes.items()}
        node_fields = [field for each in nodes.values() for field in self._node_fields(each, properties[each.label])]
        key_properties = {label: each.key for label, each in nodes.items()}
        earlier_keys = {label: list(key) for label, key in key_properties.items()}
        provenance = Provenance(
            key_properties=key_properties,
            # A later read has to use the same types and keys, even if others have become likelier since.
            options={"earlier_keys": earlier_keys, "queries": dict(self._queries)},
            fields=(*node_fields, *self._fields),
            skipped=(*self._catalogue.skipped, *self._skipped),
        )
        keys = {label: each.keys for label, each in nodes.items()}
        return Graph(keys, tuple(relations), properties, provenance=provenance)

    def _wanted_columns(self, labels: Sequence[str] | None) -> dict[str, dict[str, str]]:
        """For each label, the Cypher of each property to read."""
        wanted = []
        if self._selection.properties is None:
            for label in labels or [*self._catalogue.labels, UNLABELLED]:
                names = self._catalogue.property_names(label)
                ours = self._written_by_pathemb(label, names)
                wanted += [(label, name) for name in names if name not in ours]
        for owner, name in self._selection.properties or ():
            if not self._is_edge_time(owner, name):
                wanted.append((self._catalogue.label(owner), name))
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        for label, name in wanted:
            columns[label][name] = f"n.{escaped(name)}"
        return columns

    def _is_edge_time(self, owner: str, name: str) -> bool:
        relations = {relation.lower() for relation in (*self._types, *self._queries)}
        is_relation = owner not in self._catalogue.labels and owner.lower() in relations
        return is_relation and self._selection.edge_time(owner) == name

    def _written_by_pathemb(self, label: str, names: Sequence[str]) -> set[str]:
        """Those of a label's properties that come from an earlier write, and not only look as if they did."""
        conditions: list[tuple[str, str]] = []
        for stem in (name.removesuffix(STAMP_ENDING) for name in names if name.endswith(STAMP_ENDING)):
            properties = Properties(stem)
            conditions.append((properties.stamp, f"NOT {properties.read_stamp()} IN ['', '{NOT_A_STAMP}']"))
            conditions += [(properties.name(form), properties.is_ours(form)) for form in Form]
            labels = LabelProperties(stem.removesuffix(PREDICTED_ENDING))
            conditions += [(name, labels.is_stamped()) for name in labels.names]
        return {
            name
            for name, condition in conditions
            if name in names
            if self._database.run(f"MATCH {node_pattern('n', label)} WHERE {condition} RETURN 1 LIMIT 1")
        }

    def _properties(self, nodes: Nodes) -> dict[str, pl.Series]:
        if self._selection.properties is None:
            return {name: as_column(values) for name, values in nodes.columns.items() if (name,) != nodes.key}
        columns = {name: as_column(values) for name, values in nodes.columns.items()}
        for name, column in columns.items():
            if not column.count():
                raise unknown(f"{nodes.label} property", name, self._catalogue.property_names(nodes.label))
        return columns

    def _node_fields(self, nodes: Nodes, columns: Mapping[str, pl.Series]) -> list[Field]:
        label = nodes.label
        fields = [Field(label, name, f"key of {label}", len(nodes)) for name in nodes.key or ["(internal id)"]]
        names = sorted({*columns, *self._catalogue.property_names(label, sample_only=True)} - {*nodes.key})
        ours = self._written_by_pathemb(label, names)
        for name in names:
            if name in columns:
                fields.append(Field(label, name, f"property of {label}", columns[name].count()))
            else:
                fields.append(Field(label, name, "written by pathemb" if name in ours else IGNORED))
        return fields

    def _read_relations(self, nodes: Mapping[str, Nodes]) -> list[Relation]:
        selection = self._selection
        property_keys = self._database.value("CALL db.propertyKeys() YIELD propertyKey RETURN collect(propertyKey)")
        if selection.weight and selection.weight not in property_keys:
            raise unknown("property", selection.weight, property_keys)
        available = [name for name in self._types if name != PREDICTED] + list(self._queries)
        chosen = available if selection.relations is None else selection.relations
        for name in chosen:
            if name not in available:
                raise unknown("relationship type", name, available)

        reader = EdgeReader(self._database, nodes)
        relations = []
        for name in self._types:
            left_out = self._database.value(f"MATCH ()-[r:{escaped(name)}]->() RETURN count(r)")
            reason = self._reason_to_skip(name, chosen)
            if reason is None:
                properties = self._edge_properties(name, property_keys)
                read = reader.stored(name, properties)
                relations += read.relations
                left_out -= read.count
                self._fields += self._edge_fields(name, properties)
            if left_out > 0:
                reason = reason or "with an end that was not read"
                self._skipped.append(Skipped(name, f"relationships {reason}", left_out))
        for name, query in self._queries.items():
            if name in chosen:
                relations += reader.queried(name, query, selection.edge_time(name)).relations
        return relations

    def _reason_to_skip(self, name: str, chosen: Sequence[str]) -> str | None:
        if name == PREDICTED:
            return "that pathemb predicted"
        if name in self._queries:
            return "that a query of the same name replaces"
        return None if name in chosen else "of a type that was not chosen"

    def _edge_properties(self, name: str, property_keys: Sequence[str]) -> EdgeProperties:
        weight = self._selection.weight or "weight"
        time = self._selection.edge_time(name)
        return EdgeProperties(weight if weight in property_keys else None, time if time in property_keys else None)

    def _edge_fields(self, name: str, properties: EdgeProperties) -> list[Field]:
        sample = f"MATCH ()-[r:{escaped(name)}]->() WITH r LIMIT {SAMPLE}"
        present = self._database.value(f"{sample} UNWIND keys(r) AS name RETURN collect(DISTINCT name)")
        roles = {properties.weight: f"weight of {name}", properties.time: f"time of {name}"}
        return [Field(name, each, roles.get(each, IGNORED)) for each in sorted(present)]

    def _without_replaced_nodes(
        self, nodes: Mapping[str, Nodes], relations: Sequence[Relation]
    ) -> tuple[dict[str, Nodes], list[Relation]]:
        """There is no snapshot. If an id passed to a new node during the read, its edges must not go to the old one."""
        remaining = {}
        positions = {}
        for label, before in nodes.items():
            now = read_nodes(self._database, label, before.key, {})
            found = before.keys.find(now.keys)
            rows = np.unique(found[(found >= 0) & (before.ids[found] == now.ids)])
            remaining[label] = before.take(rows)
            positions[label] = np.full(len(before), -1)
            positions[label][rows] = np.arange(len(rows))
            if gone := len(before) - len(rows):
                self._skipped.append(Skipped(label, "nodes that were deleted or replaced during the read", gone))
        renumbered = []
        for relation in relations:
            shape = len(remaining[relation.source]), len(remaining[relation.target])
            renumbered.append(relation.renumbered(positions[relation.source], positions[relation.target], shape))
        return remaining, renumbered
