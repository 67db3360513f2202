"""The immutable typed graph."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Array, widened
from pathemb.errors import PathembError, choose, examples
from pathemb.graph.dense import DenseProperty
from pathemb.graph.keys import Keys
from pathemb.graph.properties import folded, split_property
from pathemb.graph.provenance import Provenance
from pathemb.graph.relation import Relation
from pathemb.graph.times import parse_times

DEFAULT_TYPE = "Node"
DEFAULT_RELATION = "LINK"


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Node types, each with its keys, and the relations between them. A node is a type and a key.

    `pathemb.load` makes one from any source.

    Attributes:
        nodes: The keys of each node type.
        relations: The edges, one `Relation` for each name and pair of node types.
        properties: For each node type, columns with one value a node.
        derived: The node types that were made from properties, and that the source has no nodes for.
        provenance: How the source was read and understood.
        dense: The properties that are inputs as numbers, vectors or encoded text, once scaled.

    Example:
        >>> import pathemb
        >>> len(pathemb.load("demo://").nodes["Paper"])
        2000
    """

    nodes: Mapping[str, Keys]
    relations: tuple[Relation, ...]
    properties: Mapping[str, Mapping[str, pl.Series]] = field(default_factory=dict)
    derived: tuple[str, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)
    dense: tuple[DenseProperty, ...] = ()

    @property
    def node_count(self) -> int:
        """The number of nodes of all types."""
        return sum(map(len, self.nodes.values()))

    @property
    def edge_count(self) -> int:
        """The number of edges of all relations."""
        return sum(map(len, self.relations))

    @property
    def anchor_types(self) -> set[str]:
        """The derived node types that stand for ranges of numbers or clusters of vectors. Their keys are arbitrary."""
        return {each.anchor_type for each in self.dense}

    def node_type(self, name: str) -> str:
        """The node type that the user means by `name`, which may be in another letter case."""
        return choose("node type", name, self.nodes)

    def column(self, spec: str) -> tuple[str, pl.Series]:
        """The node type and the values of the property `spec`, which is written as ``Paper.title``."""
        type_name, name = split_property(spec)
        node_type = self.node_type(type_name)
        columns = self.properties.get(node_type, {})
        return node_type, columns[choose(f"{node_type} property", name, columns)].alias(name)

    def node_times(self, node_type: str) -> Array | None:
        """The time of each node of `node_type`, NaN where it has none; or None if that type has no times."""
        return self._node_times.get(node_type)

    def display_names(self, node_type: str) -> pl.Series | None:
        """What to show beside each key of `node_type`, if `load` was given a `name` for that type."""
        names = self._columns(self.provenance.reading.name).get(node_type)
        return (
            None
            if names is None
            else pl.Series([None if name is None else str(name) for name in names], dtype=pl.String)
        )

    def spelled(self, node_type: str, keys: Iterable[Hashable] | pl.Series) -> Keys:
        """`keys` as the graph spells those of `node_type`: words and categories are in lower case."""
        given = Keys(keys)
        if node_type in self.derived and given.series().dtype == pl.String:
            return Keys(folded(given.series()))
        return given

    def find_names(self, node_type: str, names: pl.Series) -> Array:
        """The position among the nodes of `node_type`, or -1, of each of `names`: a typed key, or ``Type:key``."""
        keys = self.nodes[node_type]
        found = keys.match(self.spelled(node_type, names))
        prefix = f"{node_type}:"
        prefixed = np.flatnonzero((found < 0) & names.str.starts_with(prefix).to_numpy())
        found[prefixed] = keys.match(self.spelled(node_type, names.gather(prefixed).str.strip_prefix(prefix)))
        return found

    def find_node(self, name: str) -> tuple[str, Hashable]:
        """The type and key of the one node that `name` stands for: a typed key, or ``Type:key``."""
        found = {node_type: self.find_names(node_type, pl.Series([name]))[0] for node_type in self.nodes}
        node_types = [node_type for node_type, position in found.items() if position >= 0]
        if not node_types:
            raise Keys(pl.concat([keys.texts() for keys in self.nodes.values()])).missing("node", name)
        if len(node_types) > 1:
            raise PathembError(ambiguous_name(name, node_types))
        (node_type,) = node_types
        return node_type, self.nodes[node_type][found[node_type]]

    def names(self, node_types: Iterable[str]) -> dict[str, pl.Series]:
        """A distinct text for each node of `node_types`: its key or, if two types share one, ``Type:key``."""
        texts = {node_type: self.nodes[node_type].texts() for node_type in node_types}
        if pl.concat(texts.values()).is_unique().all():
            return texts
        return {node_type: f"{node_type}:" + self.distinct_texts(node_type) for node_type in texts}

    def distinct_texts(self, node_type: str) -> pl.Series:
        """The keys of `node_type` as text, or an error if two of them would look the same."""
        keys = self.nodes[node_type]
        texts = keys.texts()
        if keys.series().dtype == pl.Object and (repeated := Keys(texts).repeated()):
            raise PathembError(
                f"Different {node_type} keys look the same as text ({examples(repeated)}), so this format would mix "
                "them up. A .pathemb file keeps them apart."
            )
        return texts

    def uncached(self) -> Graph:
        """The same graph, which keeps the transposed matrices that it comes to need to itself."""
        return replace(self, relations=tuple(map(replace, self.relations)))

    def with_nodes(self, nodes: Mapping[str, Keys]) -> Graph:
        """The same edges over `nodes`, in which each type begins with the keys that it has now."""
        relations = tuple(
            replace(relation, matrix=widened(relation.matrix, len(nodes[relation.source]), len(nodes[relation.target])))
            for relation in self.relations
        )
        properties = {
            node_type: {
                name: values.extend_constant(None, len(nodes[node_type]) - len(values)) for name, values in own.items()
            }
            for node_type, own in self.properties.items()
        }
        dense = tuple(each.widened(len(nodes[each.node_type])) for each in self.dense)
        return replace(self, nodes=nodes, relations=relations, properties=properties, dense=dense)

    def with_types(self, node_types: Collection[str]) -> Graph:
        """Only the nodes of `node_types`, and the edges between them."""
        return replace(
            self,
            nodes={name: keys for name, keys in self.nodes.items() if name in node_types},
            relations=tuple(each for each in self.relations if each.source in node_types and each.target in node_types),
            properties={name: columns for name, columns in self.properties.items() if name in node_types},
            dense=tuple(each for each in self.dense if {each.node_type, each.anchor_type} <= set(node_types)),
        )

    def with_type_names(self, names: Mapping[str, str]) -> Graph:
        """The same graph, with the name that `names` has for each of its node types."""
        if all(old == new for old, new in names.items()):
            return self
        relations = (replace(each, source=names[each.source], target=names[each.target]) for each in self.relations)
        return replace(
            self,
            nodes={names[old]: keys for old, keys in self.nodes.items()},
            relations=tuple(relations),
            properties={names[old]: columns for old, columns in self.properties.items() if old in names},
            derived=tuple(names[old] for old in self.derived if old in names),
            dense=tuple(replace(each, node_type=names[each.node_type]) for each in self.dense),
        )

    def subgraph(self, node_type: str, keep: Array) -> Graph:
        """Without those nodes of `node_type` that the mask `keep` does not mark, and without their edges."""
        rows = np.flatnonzero(keep)
        nodes = {**self.nodes, node_type: self.nodes[node_type].take(rows)}
        places = {name: np.arange(len(keys)) for name, keys in self.nodes.items()}
        places[node_type] = np.where(keep, np.cumsum(keep) - 1, -1)

        def renumbered(relation: Relation) -> Relation:
            if node_type not in (relation.source, relation.target):
                return relation
            shape = len(nodes[relation.source]), len(nodes[relation.target])
            return relation.renumbered(places[relation.source], places[relation.target], shape)

        columns = {name: values.gather(rows) for name, values in self.properties.get(node_type, {}).items()}
        properties = {**self.properties, node_type: columns}
        dense = tuple(each.take(rows) if each.node_type == node_type else each for each in self.dense)
        relations = tuple(map(renumbered, self.relations))
        return replace(self, nodes=nodes, relations=relations, properties=properties, dense=dense)

    def for_model(self) -> Graph:
        """What a model keeps of its graph. Of the properties, that is the dense ones, the times and the names."""
        reading = self.provenance.reading
        properties: dict[str, dict[str, pl.Series]] = {}
        for spec in filter(None, (reading.time, *reading.name)):
            for node_type, values in self._columns([spec]).items():
                properties.setdefault(node_type, {})[values.name] = values
        return Graph(self.nodes, self.uncached().relations, properties, self.derived, self.provenance, self.dense)

    def describe(self) -> dict[str, Any]:
        """The schema and its sizes, as JSON."""
        relations = [
            {"pattern": repr(relation), "source": relation.source, "target": relation.target, "edges": len(relation)}
            for relation in self.relations
        ]
        return {"nodes": {node_type: len(keys) for node_type, keys in self.nodes.items()}, "relations": relations}

    def _columns(self, specs: Iterable[str]) -> dict[str, pl.Series]:
        """By node type, those of some properties that the graph has."""
        present = {f"{node_type}.{name}".lower() for node_type, columns in self.properties.items() for name in columns}
        return dict(self.column(spec) for spec in specs if spec.lower() in present)

    @cached_property
    def _node_times(self) -> dict[str, Array]:
        spec = self.provenance.reading.time or ""
        return {node_type: parse_times(values, spec) for node_type, values in self._columns([spec]).items()}

    def _repr_html_(self) -> str:
        """A notebook shows the graph as it shows a data frame."""
        rows = [(node_type, len(keys)) for node_type, keys in self.nodes.items()]
        rows += [(repr(relation), len(relation)) for relation in self.relations]
        with pl.Config(tbl_rows=60, fmt_str_lengths=200):
            return pl.DataFrame(rows, ["Nodes and relations", "Count"], orient="row")._repr_html_()

    def __repr__(self) -> str:
        types = ", ".join(f"{len(keys):,} {node_type}" for node_type, keys in self.nodes.items())
        return f"<Graph: {types}; {self.edge_count:,} edges in {len(self.relations)} relations>"


def ambiguous_name(name: str, node_types: Iterable[str]) -> str:
    """The message for a name that nodes of several types have."""
    choices = " or ".join(f"{node_type}:{name}" for node_type in node_types)
    return f"Nodes of several types are called {name!r}. Write {choices}."
