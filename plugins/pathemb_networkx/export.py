"""A pathemb graph as a NetworkX graph, or as the content of a file."""

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import networkx as nx

from pathemb.plugin import Graph, PathembError
from pathemb_networkx import notes
from pathemb_networkx.formats import editing
from pathemb_networkx.formats.base import Annotation, Content, Network

ByType = Mapping[str, Sequence[Hashable]]


def export_to_network(graph: Graph, network: Network) -> None:
    """Fill an empty graph. A node is its key or, if two types share a key, the pair of its type and key."""
    if len(network):
        raise PathembError("The NetworkX graph has nodes already. Pass an empty one, such as nx.MultiDiGraph().")
    keys = {node_type: list(each) for node_type, each in graph.nodes.items()}
    ids = keys
    if len(set(chain.from_iterable(keys.values()))) < graph.node_count:
        ids = {node_type: [(node_type, key) for key in each] for node_type, each in keys.items()}
    _add_structure(graph, ids, network)
    if network.number_of_edges() < graph.edge_count:
        network.clear()
        raise PathembError(f"A {type(network).__name__} would merge some of the edges. Pass an nx.MultiDiGraph().")
    _attributes(graph, ids, keys, allows=lambda name: True).apply(network)


def export_to_bytes(graph: Graph, path: Path) -> bytes:
    """What the file `path` should hold. A node's id is its key as text or, if two types share one, ``Type:key``."""
    with editing(path) as file_format:
        keys = {node_type: graph.distinct_texts(node_type).to_list() for node_type in graph.nodes}
        ids = {node_type: names.to_list() for node_type, names in graph.names(graph.nodes).items()}
        directed = any(relation.directed for relation in graph.relations)
        network: Network = nx.MultiDiGraph() if directed else nx.MultiGraph()
        _add_structure(graph, ids, network)
        skeleton = Content(file_format.skeleton(network))
        return file_format.annotate(skeleton, _attributes(graph, ids, keys, file_format.allows))


def _add_structure(graph: Graph, ids: ByType, network: Network) -> None:
    """The nodes, and the edges with their attributes. A multigraph's edge keys become ids in files, so all differ."""
    network.add_nodes_from(chain.from_iterable(ids.values()))
    edge_ids = count()
    for relation in graph.relations:
        rows, columns, weights = relation.edges()
        sources = [ids[relation.source][row] for row in rows.tolist()]
        targets = [ids[relation.target][column] for column in columns.tolist()]
        attributes = [{"relation": relation.name, "weight": weight} for weight in weights.tolist()]
        if relation.times is not None:
            for each, time in zip(attributes, relation.times.tolist(), strict=True):
                if not math.isnan(time):
                    each["time"] = time
        if network.is_multigraph():
            network.add_edges_from(zip(sources, targets, edge_ids, attributes, strict=False))  # type: ignore[arg-type]
        else:
            network.add_edges_from(zip(sources, targets, attributes, strict=True))


def _attributes(graph: Graph, ids: ByType, keys: ByType, allows: Callable[[str], bool]) -> Annotation:
    """Each node's type, its properties, and its key where its id is not that."""
    names = list(dict.fromkeys(chain.from_iterable(graph.properties.values())))
    attribute_of = _attribute_names(names, allows)
    columns: dict[str, list[Any]] = {}
    start = 0
    for node_type, nodes in ids.items():
        properties = graph.properties.get(node_type, {})
        values = {attribute_of[name]: column.to_list() for name, column in properties.items()}
        values["type"] = [node_type] * len(nodes)
        if nodes != keys[node_type]:
            values[notes.OWN_KEY] = list(keys[node_type])
        for attribute, own_values in values.items():
            column = columns.setdefault(attribute, [None] * graph.node_count)
            column[start : start + len(nodes)] = own_values
        start += len(nodes)
    renamed = {attribute: name for name, attribute in attribute_of.items() if attribute != name}
    return Annotation(list(chain.from_iterable(ids.values())), columns, notes.export_note(renamed))


def _attribute_names(names: list[str], allows: Callable[[str], bool]) -> dict[str, str]:
    """The attribute for each property. Where a name means something else, as ``id`` can, ``node_id`` stands in."""
    attribute_of = {}
    taken = set(names)
    for name in names:
        attribute = name
        if name in ("type", notes.OWN_KEY) or not allows(name):
            attribute = "node_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            while attribute in taken:
                attribute += "_"
        taken.add(attribute)
        attribute_of[name] = attribute
    return attribute_of
