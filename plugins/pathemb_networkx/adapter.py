"""The adapter for NetworkX graphs and for graph files."""

import os
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from pathemb.plugin import Adapter, Graph, Model, Provenance, Selection, Skipped, Written, task_of
from pathemb_networkx import formats
from pathemb_networkx.destination import Destination
from pathemb_networkx.edges import Edges
from pathemb_networkx.export import export_to_bytes, export_to_network
from pathemb_networkx.formats.base import as_text
from pathemb_networkx.nodes import Nodes
from pathemb_networkx.source import Options, Source, as_path


class NetworkXAdapter(Adapter):
    """Reads NetworkX graphs and graph files, exports to them, and writes results onto their nodes.

    Args:
        type_attribute: The node attribute that holds a node's type. By default it is ``type``; an empty name makes
            all nodes one type.
        relation_attribute: The edge attribute that names an edge's relation. By default it is ``relation`` or
            ``type``; an empty name makes all edges one relation.
        key_attribute: The node attribute that holds a node's key. By default the key is the node itself.
        property: The node attribute that vectors are written to.
        overwrite: Whether to replace an attribute of that name that is the user's own, or another task's.
        as_text: Whether to write each vector as one text, with spaces between its numbers, and not as an array.
            NetworkX can save only that as GraphML, GEXF or GML.
        weighted: False gives every edge the weight 1.
    """

    adds_to_destination = True

    def __init__(
        self,
        type_attribute: str | None = None,
        relation_attribute: str | None = None,
        key_attribute: str | None = None,
        property: str = "embedding",
        overwrite: bool = False,
        as_text: bool = False,
        weighted: bool = True,
    ) -> None:
        self._options = Options(type_attribute, relation_attribute, key_attribute, None if weighted else False)
        self._property = property
        self._overwrite = overwrite
        self._as_text = as_text

    @classmethod
    def recognizes(cls, place: Any) -> bool:
        if isinstance(place, list | tuple):
            return cls.recognizes(place[0])
        return formats.recognizes(Path(place)) if isinstance(place, str | os.PathLike) else True

    def read(self, source: Any, selection: Selection) -> Graph:
        opened = Source.open(source)
        nodes = Nodes(opened, self._options)
        edges = Edges(opened, nodes.groups, self._options, selection)
        unread = opened.file.skipped.items() if opened.file else ()
        provenance = Provenance(
            key_properties={group.node_type: (nodes.key_name(group),) for group in nodes.groups},
            options=self._options.given(),
            fields=(*nodes.fields(), *edges.fields()),
            skipped=(*(Skipped(opened.name, what, count) for what, count in unread if count), *edges.skipped()),
        )
        keys = {group.node_type: group.keys for group in nodes.groups}
        properties = {group.node_type: nodes.properties(group, selection) for group in nodes.groups}
        return Graph(keys, edges.relations, properties, provenance=provenance)

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        if isinstance(destination, nx.Graph):
            export_to_network(graph, destination)
            return Written([f"Wrote {graph.node_count:,} nodes and {graph.edge_count:,} edges."])
        path = as_path(destination)
        formats.write_bytes(path, export_to_bytes(graph, path))
        return Written([f"Wrote the graph to {path}."])

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        task = task_of(graph)
        # A new file is tried without its edges, which take most of the time.
        opened = Destination(destination, replace(graph, relations=()), task.predict if task else "", self._options)
        opened.check([self._property], overwrite=self._overwrite)
        opened.rehearse([self._property])

    def write_vectors(self, model: Model, destination: Any) -> Written:
        """A file that exists keeps all that it has, and gains the vectors. A new one gets the model's graph too."""
        opened = Destination(destination, model.graph, model.settings.predict or "", self._options)
        opened.check([self._property], overwrite=self._overwrite)
        by_node: dict[Hashable, Any] = {}
        for node_type in model.graph.nodes:
            keys, vectors = model.vectors(node_type)
            for node, row in opened.find(node_type, keys).items():
                by_node[node] = as_text(vectors[row]) if self._as_text else np.array(vectors[row])
        opened.write({self._property: by_node})
        lines = [f"Wrote {len(by_node):,} vectors to the node attribute {self._property!r}."]
        if len(by_node) < opened.node_count:
            lines.append(f"Nodes without a vector, which training did not reach: {opened.node_count - len(by_node):,}.")
        return Written(lines)
