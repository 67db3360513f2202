"""Graphs in JSON: the node-link layout of NetworkX and D3, Cytoscape's layout, and Graphology's, which Gephi uses."""

import json
import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from pathemb.plugin import examples
from pathemb_networkx.formats.base import (
    Annotation,
    Attributes,
    Content,
    Edge,
    FormatError,
    GraphFile,
    Network,
    Node,
    WritableFormat,
    as_text,
    build_network,
    parse_json,
)

Record = dict[str, Any]


class JSON(WritableFormat):
    name = "JSON graph"

    def read(self, content: Content) -> GraphFile:
        layout = _layout(parse_json(content.text))
        nodes = [layout.node(record, position) for position, record in enumerate(layout.nodes)]
        edges = [layout.edge(record) for record in layout.edges]
        network = build_network(nodes, _by_name(edges, nodes))
        network.graph.update({name: value for name, value in layout.notes.items() if isinstance(value, str)})
        return GraphFile(network, key_name=layout.id_field)

    def allows(self, attribute: str) -> bool:
        return attribute != "id"

    def skeleton(self, network: Network) -> bytes:
        return json.dumps(nx.node_link_data(network, edges="edges")).encode()

    def annotate(self, content: Content, annotation: Annotation) -> bytes:
        text = content.text
        document = json.loads(text, object_pairs_hook=_without_repeats)
        layout = _layout(document)
        for name in annotation.nodes[len(layout.nodes) :]:  # Only edges mention it.
            layout.nodes.append({layout.id_field: name})
        for name, values in annotation.columns.items():
            for record, value in zip(layout.nodes, values, strict=True):
                attributes = record.setdefault("attributes", {}) if layout.nested else record
                attributes.pop(name, None)
                if value is not None:
                    attributes[name] = value
        layout.notes.update(annotation.notes)
        indent = re.match(r"\s*\{\r?\n([ \t]*)", text)
        return json.dumps(
            document, default=_encodable, indent=indent[1] if indent else None, ensure_ascii=text.isascii()
        ).encode()


@dataclass(frozen=True)
class _Layout:
    """Where a document keeps its graph. The records are the document's own, so that changing one edits it.

    A record holds its attributes itself or, if they are `nested`, under the name ``attributes``.
    """

    nodes: list[Record]
    edges: list[Record]
    notes: Record
    directed: bool
    id_field: str = "id"
    nested: bool = False

    def node(self, record: Record, position: int) -> Node:
        return Node(_name(record.get(self.id_field, position)), self._attributes(record, [self.id_field]))

    def edge(self, record: Record) -> Edge:
        ends = ["from", "to"] if "from" in record and "source" not in record else ["source", "target"]
        if any(record.get(end) is None for end in ends):
            raise FormatError(f"the edge {json.dumps(record)} has no source or no target")
        source, target = (_name(record[end]) for end in ends)
        directed = self.directed and not record.get("undirected")
        return Edge(source, target, directed, self._attributes(record, [*ends, "key"]))

    def _attributes(self, record: Record, structure: list[str]) -> Attributes:
        if self.nested:
            return dict(record.get("attributes", {}))
        return {name: value for name, value in record.items() if name not in structure}


def _layout(document: Any) -> _Layout:
    if not isinstance(document, dict):
        raise FormatError('it is a list of records, whose key fields must be named, as in "FILE:id=Paper,by=Author"')
    notes = document["graph"] if isinstance(document.get("graph"), dict) else document
    if "elements" in document:
        return _cytoscape_layout(document, notes)
    nodes = _records(document, "nodes")
    edges = _records(document, "links" if "links" in document else "edges")
    layout = _Layout(nodes, edges, notes, bool(document.get("directed")))
    if nodes and all("key" in node and "id" not in node for node in nodes):
        directed = document.get("options", {}).get("type") != "undirected"
        return replace(layout, directed=directed, id_field="key", nested=True)
    return layout


def _cytoscape_layout(document: Record, notes: Record) -> _Layout:
    elements = document["elements"]
    if isinstance(elements, dict):
        nodes = [element["data"] for element in _records(elements, "nodes")]
        edges = [element["data"] for element in _records(elements, "edges")]
    else:
        nodes = [element["data"] for element in elements if "source" not in element["data"]]
        edges = [element["data"] for element in elements if "source" in element["data"]]
    return _Layout(nodes, edges, notes, bool(document.get("directed", True)))


def _records(holder: Record, name: str) -> list[Record]:
    records = holder.get(name)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise FormatError(f"it has no list of records called {name!r}")
    return records


def _name(value: Any) -> Hashable:
    """JSON has no tuples, so NetworkX writes a node that is one as a list."""
    return tuple(map(_name, value)) if isinstance(value, list) else value


def _by_name(edges: list[Edge], nodes: list[Node]) -> list[Edge]:
    """Edges may give their ends as numbers where the ids are text, or, as in D3, as positions in the list of nodes."""
    names = {node.name for node in nodes}
    ends = {end for edge in edges for end in (edge.source, edge.target)}
    if not ends.isdisjoint(names):
        return edges
    by_text = {str(name): name for name in names}
    if all(str(end) in by_text for end in ends):
        meant = {end: by_text[str(end)] for end in ends}
    elif ends <= set(range(len(nodes))):
        meant = {position: node.name for position, node in enumerate(nodes)}
    elif nodes:
        raise FormatError(f"its edges join {examples(ends, 3)}, and no node has such an id")
    else:
        return edges
    return [edge._replace(source=meant[edge.source], target=meant[edge.target]) for edge in edges]


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise FormatError(f"one of its records has the field {repeated!r} twice, and one of the two would be lost")
    return record


def _encodable(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else as_text(value)
