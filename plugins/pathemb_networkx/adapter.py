"""Reading a NetworkX graph, exporting one, and writing vectors onto its nodes."""

from itertools import chain, compress
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from pathemb.plugin import (
    DEFAULT_RELATION,
    DEFAULT_TYPE,
    Adapter,
    Array,
    Graph,
    Keys,
    Model,
    PathembError,
    Provenance,
    Relation,
    Selection,
    Written,
    check_keys,
    check_weights,
    check_writable,
    examples,
    property_column,
    unknown,
)
from pathemb_networkx.formats import read_file, write_file

_OWN_KEY = "pathembKey"  # On an exported node whose id is not its key.
_WRITTEN = "pathembWrote"  # On the graph: the attributes that hold pathemb's vectors.


class NetworkXAdapter(Adapter):
    """`type_attribute` holds a node's type, and `relation_attribute` an edge's: by default ``type`` or ``relation``.

    A node's key is the node itself, unless `key_attribute` is given. Vectors go to the attribute `property`.
    """

    adds_to_destination = True

    def __init__(
        self,
        type_attribute: str | None = None,
        relation_attribute: str | None = None,
        key_attribute: str | None = None,
        property: str = "embedding",
        overwrite: bool = False,
    ) -> None:
        given = {
            "type_attribute": type_attribute,
            "relation_attribute": relation_attribute,
            "key_attribute": key_attribute,
        }
        self._options = {name: value for name, value in given.items() if value is not None}
        self._property, self._overwrite = property, overwrite

    def read(self, source: Any, selection: Selection) -> Graph:
        network = source if isinstance(source, nx.Graph) else read_file(Path(source))
        members, keys = _nodes(network, self._options)
        properties = {}
        for kind, nodes in members.items():
            attributes = [network.nodes[node] for node in nodes] if selection.properties != [] else []
            names = dict.fromkeys(name for data in attributes for name in data if isinstance(name, str))
            if selection.properties is None:
                own = (self._options.get("type_attribute", "type"), _OWN_KEY, *_written(network))
                names = {name: None for name in names if name not in own}
            elif all(name in names for owner, name in selection.properties if owner == kind):
                names = {name: None for _, name in selection.properties if name in names}
            properties[kind] = {name: property_column([data.get(name) for data in attributes]) for name in names}
        relations = _relations(network, members, self._options.get("relation_attribute"), selection.weight)
        return Graph(keys, relations, properties, provenance=Provenance(options=self._options))

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        if not isinstance(destination, nx.Graph):
            write_file(_export(graph, None, as_text=True), Path(destination))
            return Written([f"Wrote the graph to {destination}."])
        if len(destination):
            raise PathembError("The NetworkX graph has nodes already. Pass an empty one, such as nx.MultiDiGraph().")
        _export(graph, destination, as_text=False)
        return Written([f"Wrote {graph.node_count:,} nodes and {graph.edge_count:,} edges."])

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        if not isinstance(destination, nx.Graph):
            check_writable(destination)
            if not Path(destination).exists():
                return
            destination = read_file(Path(destination))
        self._check_attribute(destination)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        """A file that exists keeps all that it has, and gains the vectors. A new one gets the model's graph too."""
        network, options = destination, dict(model.graph.provenance.options) | self._options
        if not isinstance(destination, nx.Graph):
            exists = Path(destination).exists()
            network = read_file(Path(destination)) if exists else _export(model.graph, None, as_text=True)
            options = options if exists else {}
        self._check_attribute(network)
        members, keys = _nodes(network, options)
        found: dict[Any, Array] = {}
        for kind in members.keys() & model.graph.nodes.keys():
            known, vectors = model.vectors(kind)
            rows = known.find(keys[kind]) if network is destination else known.match(keys[kind])
            found |= {node: np.array(vectors[row]) for node, row in zip(members[kind], rows, strict=True) if row >= 0}
        if not found:
            raise PathembError("The model knows none of this graph's nodes. Write to the graph that it was trained on.")
        for _, data in network.nodes(data=True):
            data.pop(self._property, None)
        nx.set_node_attributes(network, found, self._property)
        network.graph[_WRITTEN] = "\n".join(dict.fromkeys([*_written(network), self._property]))
        if network is not destination:
            write_file(network, Path(destination))
        return Written([f"Wrote {len(found):,} vectors to the node attribute {self._property!r}."])

    def _check_attribute(self, network: Any) -> None:
        taken = [node for node, data in network.nodes(data=True) if self._property in data]
        if taken and not self._overwrite and self._property not in _written(network):
            raise PathembError(
                f"Nodes such as {examples(taken, 3)} have an attribute {self._property!r} that pathemb did not write. "
                "Choose another with the option `property`, or allow it with `overwrite`."
            )


def _written(network: Any) -> list[str]:
    return str(network.graph.get(_WRITTEN, "")).splitlines()


def _nodes(network: Any, options: dict[str, Any]) -> tuple[dict[str, list[Any]], dict[str, Keys]]:
    """The nodes of each type, and their keys."""
    attribute, members = options.get("type_attribute", "type"), dict[Any, list[Any]]()
    for node, kind in network.nodes(data=attribute):
        members.setdefault(kind if kind is None else str(kind), []).append(node)
    if list(members) == [None] and "type_attribute" in options:
        raise unknown("node attribute", attribute, {name for _, data in network.nodes(data=True) for name in data})
    if list(members) == [None]:
        members = {DEFAULT_TYPE: members[None]}
    if untyped := members.get(None):
        raise PathembError(
            f"The nodes {examples(untyped)} have no {attribute!r}, and others do. Give every node a type."
        )
    keys, key = {}, options.get("key_attribute")
    for kind, nodes in members.items():
        if key or _OWN_KEY in network.nodes[nodes[0]]:
            keys[kind] = Keys([network.nodes[node].get(key or _OWN_KEY) for node in nodes])
            check_keys(kind, keys[kind], "Choose a key_attribute that tells them apart, or none.")
        else:
            keys[kind] = Keys(nodes)
    return members, keys


def _relations(
    network: Any, members: dict[str, list[Any]], name: str | None, weight: str | None
) -> tuple[Relation, ...]:
    nodes, kinds = list(chain.from_iterable(members.values())), list(members)
    starts = np.cumsum([0, *map(len, members.values())])
    number = {node: place for place, node in enumerate(nodes)}
    # Whole adjacency dicts at a time: NetworkX's edge views cost several times as much.
    owners, neighbours = zip(*network.adjacency(), strict=True) if nodes else ((), ())
    sources = np.repeat(np.array([number[owner] for owner in owners], np.int32), list(map(len, neighbours)))
    targets = np.fromiter(map(number.__getitem__, chain.from_iterable(neighbours)), np.int32, len(sources))
    data = list(chain.from_iterable(each.values() for each in neighbours))
    if not network.is_directed():  # Each edge is listed from both ends.
        once = sources <= targets
        sources, targets, data = sources[once], targets[once], list(compress(data, once.tolist()))
    if network.is_multigraph():
        parallel = list(map(len, data))
        sources, targets = np.repeat(sources, parallel), np.repeat(targets, parallel)
        data = list(chain.from_iterable(each.values() for each in data))

    present = set(chain.from_iterable(data))
    for chosen in (name, weight):
        if chosen is not None and chosen not in present:
            raise unknown("edge attribute", chosen, present)
    weights: Array = np.ones(len(data), np.float32)
    if (weight := weight or "weight") in present:
        given = [each.get(weight) for each in data]
        weights = check_weights(
            [1 if value is None else value for value in given],
            lambda n: f"The edge {nodes[sources[n]]!r} - {nodes[targets[n]]!r}",
        )
    name = name or next((choice for choice in ("relation", "type") if choice in present), None)
    names: dict[Any, int] = {}
    labels = np.array([names.setdefault(each.get(name), len(names)) for each in data] if name else 0, np.int64)

    source_types, target_types = (np.searchsorted(starts, ends, side="right") - 1 for ends in (sources, targets))
    groups = (labels * len(kinds) + source_types) * len(kinds) + target_types
    order, relations = np.argsort(groups, kind="stable"), []
    for edges in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else ():
        source = source_types[edges[0]]
        target = target_types[edges[0]]
        label = data[edges[0]].get(name) if name else None
        relations.append(
            Relation.from_edges(
                kinds[source],
                DEFAULT_RELATION if label is None else str(label),
                kinds[target],
                sources[edges] - starts[source],
                targets[edges] - starts[target],
                weights[edges],
                shape=(len(members[kinds[source]]), len(members[kinds[target]])),
                directed=network.is_directed(),
            )
        )
    return tuple(relations)


def _export(graph: Graph, network: Any, *, as_text: bool) -> Any:
    """A node's id is its key or, if two types share a key, has the type in it too."""
    if network is None:
        network = nx.MultiDiGraph() if any(relation.directed for relation in graph.relations) else nx.MultiGraph()
    if as_text:
        keys = {kind: graph.distinct_texts(kind).to_list() for kind in graph.nodes}
        ids: dict[str, list[Any]] = {kind: names.to_list() for kind, names in graph.names(graph.nodes).items()}
    else:
        ids = keys = {kind: list(each) for kind, each in graph.nodes.items()}
        if len(set(chain.from_iterable(keys.values()))) < graph.node_count:
            ids = {kind: [(kind, key) for key in each] for kind, each in keys.items()}
    for kind, nodes in ids.items():
        columns: dict[str, Any] = {
            "node_" * (name == "type") + name: values for name, values in graph.properties.get(kind, {}).items()
        }
        columns |= {"type": [kind] * len(nodes)} | ({_OWN_KEY: keys[kind]} if nodes != keys[kind] else {})
        rows = zip(*columns.values(), strict=True)
        attributes = (
            {name: value for name, value in zip(columns, row, strict=True) if value is not None} for row in rows
        )
        network.add_nodes_from(zip(nodes, attributes, strict=True))
    for relation in graph.relations:
        sources, targets = ids[relation.source], ids[relation.target]
        edges = zip(*(part.tolist() for part in relation.edges()), strict=True)
        network.add_edges_from((sources[a], targets[b], {"relation": relation.name, "weight": w}) for a, b, w in edges)
    if network.number_of_edges() < graph.edge_count:
        network.clear()
        raise PathembError(f"A {type(network).__name__} would merge some of the edges. Pass an nx.MultiDiGraph().")
    return network
