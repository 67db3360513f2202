"""The adapter for NetworkX graphs and for graph files."""

import os
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from pathemb.plugin import Adapter, Graph, Model, Provenance, Selection, Skipped, Written, choose, examples, task_of
from pathemb_networkx import formats
from pathemb_networkx.destination import Destination
from pathemb_networkx.edges import Edges
from pathemb_networkx.export import export_to_bytes, export_to_network
from pathemb_networkx.formats.base import as_text
from pathemb_networkx.nodes import Nodes
from pathemb_networkx.source import Options, Source, as_path

_VECTORS = "embedding"


class NetworkXAdapter(Adapter):
    """Reads NetworkX graphs and graph files, exports to them, and writes results onto their nodes.

    Args:
        type_attribute: The node attribute that holds a node's type. By default it is ``type``; an empty name makes
            all nodes one type.
        relation_attribute: The edge attribute that names an edge's relation. By default it is ``relation`` or
            ``type``; an empty name makes all edges one relation.
        key_attribute: The node attribute that holds a node's key. By default the key is the node itself.
        property: The node attribute that vectors are written to; by default ``embedding``. Predicted labels go to two
            attributes that begin with it, or else with the label's name, as in ``area_predicted`` and ``area_chance``.
        overwrite: Whether to replace an attribute of that name that is the user's own, or another task's.
        as_text: Whether to write each vector as one text, with spaces between its numbers, and each list of labels
            as JSON. NetworkX can save only that as GraphML, GEXF or GML.
        weighted: False gives every edge the weight 1.
    """

    adds_to_destination = True

    def __init__(
        self,
        type_attribute: str | None = None,
        relation_attribute: str | None = None,
        key_attribute: str | None = None,
        property: str | None = None,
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
        label = graph.provenance.reading.label
        if label:
            node_type, column = graph.column(label)
            name = choose("property", column.name, graph.properties[node_type])
            task = f"{node_type}.{name}"
            attributes = self._label_attributes(name)
        else:
            ranking = task_of(graph)
            task = ranking.predict if ranking else ""
            attributes = [self._property or _VECTORS]
        # A new file is tried without its edges, which take most of the time.
        opened = Destination(destination, replace(graph, relations=()), task, self._options)
        opened.check(attributes, overwrite=self._overwrite)
        opened.rehearse(attributes)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        """A file that exists keeps all that it has, and gains the results. A new one gets the model's graph too."""
        if model.labels:
            opened = Destination(destination, model.graph, model.labels.known.spec, self._options)
            return self._write_labels(model, self._label_attributes(model.labels.known.name), opened)
        opened = Destination(destination, model.graph, model.settings.predict or "", self._options)
        return self._write_vectors(model, self._property or _VECTORS, opened)

    def _write_vectors(self, model: Model, attribute: str, destination: Destination) -> Written:
        destination.check([attribute], overwrite=self._overwrite)
        by_node: dict[Hashable, Any] = {}
        for node_type in model.graph.nodes:
            keys, vectors = model.vectors(node_type)
            for node, row in destination.find(node_type, keys).items():
                by_node[node] = as_text(vectors[row]) if self._as_text else np.array(vectors[row])
        destination.write({attribute: by_node})
        lines = [f"Wrote {len(by_node):,} vectors to the node attribute {attribute!r}."]
        left_out = destination.node_count - len(by_node)
        if left_out:
            lines.append(f"Nodes without a vector, which training did not reach: {left_out:,}.")
        return Written(lines)

    def _label_attributes(self, label_property: str) -> list[str]:
        stem = self._property or label_property
        return [f"{stem}_predicted", f"{stem}_chance"]

    def _write_labels(self, model: Model, attributes: list[str], destination: Destination) -> Written:
        destination.check(attributes, overwrite=self._overwrite)
        predicted = model.predicted_labels()
        rows = destination.find(predicted.node_type, predicted.keys)
        columns = {}
        for attribute, series in zip(attributes, (predicted.labels, predicted.chances), strict=True):
            values = [as_text(each) if self._as_text and isinstance(each, list) else each for each in series.to_list()]
            columns[attribute] = {node: values[row] for node, row in rows.items()}
        destination.write(columns)
        return Written([f"Wrote the predictions for {len(rows):,} nodes to the attributes {examples(attributes)}."])
