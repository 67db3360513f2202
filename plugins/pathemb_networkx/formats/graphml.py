"""GraphML, as NetworkX, Gephi, yEd, igraph, TinkerPop and Neo4j's APOC write it."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import networkx as nx
from lxml import etree
from networkx.readwrite.graphml import GraphMLReader

from pathemb_networkx.formats import xml_tree
from pathemb_networkx.formats.base import (
    Annotation,
    Attributes,
    Content,
    Edge,
    GraphFile,
    Network,
    Node,
    WritableFormat,
    build_network,
)
from pathemb_networkx.formats.xml_tree import Element, add_child, required


class GraphML(WritableFormat):
    name = "GraphML"

    def read(self, content: Content) -> GraphFile:
        """The nodes and edges of the first graph, and of all the graphs that are nested in it."""
        root = xml_tree.parse(content.data, "graphml", keep_comments=False)
        graph = xml_tree.first_graph(root)
        decoder = _Decoder(root)
        nodes = [Node(required(node, "id"), decoder.attributes(node, "node")) for node in graph.iter("{*}node")]
        edges = [
            Edge(required(edge, "source"), required(edge, "target"), _directed(edge), decoder.attributes(edge, "edge"))
            for edge in graph.iter("{*}edge")
        ]
        from_neo4j = any(str(node.attributes.get("labels")).startswith(":") for node in nodes)
        if from_neo4j:
            _choose_labels(nodes)
        network = build_network(nodes, edges)
        network.graph.update(decoder.attributes(graph, "graph"))
        skipped = Counter(
            {
                "hyperedges": len(graph.findall(".//{*}hyperedge")),
                "graphs after the first": len(root.findall("{*}graph")) - 1,
            }
        )
        if from_neo4j:
            return GraphFile(network, skipped, type_attribute="labels", relation_attribute="label")
        if any("labelV" in node.attributes for node in nodes):
            return GraphFile(network, skipped, type_attribute="labelV", relation_attribute="labelE")
        return GraphFile(network, skipped)

    def skeleton(self, network: Network) -> bytes:
        file = io.BytesIO()
        nx.write_graphml(network, file)
        return file.getvalue()

    def annotate(self, content: Content, annotation: Annotation) -> bytes:
        root = xml_tree.parse(content.data, "graphml", keep_comments=True)
        graph = xml_tree.first_graph(root)
        nodes = xml_tree.node_elements(graph, annotation.nodes)
        for name, values in annotation.columns.items():
            _set_attribute(root, "node", name, nodes, values)
        for name, text in annotation.notes.items():
            _set_attribute(root, "graph", name, [graph], [text])
        return xml_tree.serialize(root)


class _Decoder:
    """Reads the <data> of an element through NetworkX, which knows yEd's drawings, and fills in the defaults."""

    def __init__(self, root: Element) -> None:
        self._reader = GraphMLReader()
        self._reader.NS_GRAPHML = etree.QName(root).namespace or ""  # type: ignore[misc]
        # APOC uses keys that it does not declare.
        self._keys = {data.get("key"): {"name": data.get("key"), "type": str} for data in root.iter("{*}data")}
        self._defaults: dict[str, Attributes] = {"node": {}, "edge": {}, "graph": {}}
        for key in root.iterfind("{*}key"):
            self._declare(key)

    def _declare(self, key: Element) -> None:
        name = _attribute_name(key)
        listed = key.get("attr.list")
        parse: Any = xml_tree.parser_for(f"list{listed}" if listed else key.get("attr.type", "string"))
        self._keys[key.get("id")] = {"name": name, "type": parse}
        default = key.findtext("{*}default", "")
        for owner, defaults in self._defaults.items():
            if default.strip() and key.get("for", "all") in (owner, "all"):
                defaults[name] = parse(default)

    def attributes(self, element: Element, owner: str) -> Attributes:
        # APOC gives labels as XML attributes, and not always as <data> too.
        inline = {name: element.get(name) for name in ("labels", "label") if name in element.attrib}
        data = self._reader.decode_data_elements(self._keys, element)  # type: ignore[no-untyped-call]
        values = self._defaults[owner] | data | inline
        return {name: value for name, value in values.items() if value not in (None, "")}


def _attribute_name(key: Element) -> str:
    return key.get("attr.name") or required(key, "id")


def _directed(edge: Element) -> bool:
    stated = edge.get("directed")
    if stated is not None:
        return stated in ("true", "1")
    return next(edge.iterancestors("{*}graph")).get("edgedefault") == "directed"


def _choose_labels(nodes: Sequence[Node]) -> None:
    """Turn Neo4j's ``:Person:Actor`` into one type for each node, and keep the whole list where there are several.

    The label with the most nodes wins. One that only groups others comes last: all nodes have it, or it begins with
    an underscore, as LangChain's ``__Entity__`` does.
    """
    labels_of = [[label for label in node.attributes.get("labels", "").split(":") if label] for node in nodes]
    sizes = Counter(label for labels in labels_of for label in labels)
    grouping = {label for label, size in sizes.items() if size == len(nodes) or label.startswith("_")}
    several = any(len(labels) > 1 for labels in labels_of)
    for node, labels in zip(nodes, labels_of, strict=True):
        if not labels:
            continue
        candidates = [label for label in labels if label not in grouping] or labels
        node.attributes["labels"] = max(sorted(candidates), key=lambda label: sizes[label])
        if several:
            node.attributes.setdefault("all_labels", labels)


def _set_attribute(root: Element, owner: str, name: str, elements: Sequence[Element], values: Sequence[Any]) -> None:
    """Replace an attribute of nodes or of the graph. Values of several types get a <key> for each."""
    old_keys = [key for key in root.iterfind("{*}key") if _attribute_name(key) == name]
    old_ids = {key.get("id") for key in old_keys}
    xml_tree.remove(data for data in _data_of(elements) if data.get("key") in old_ids)
    xml_tree.remove(key for key in old_keys if key.get("for") == owner)
    free_ids = xml_tree.free_ids(root.iterfind("{*}key"))
    key_ids: dict[str, str] = {}
    for element, value in zip(elements, values, strict=True):
        if value is None:
            continue
        value_type = xml_tree.type_name(value)
        if value_type not in key_ids:
            key_ids[value_type] = next(free_ids)
            _add_key(root, {"id": key_ids[value_type], "for": owner, "attr.name": name}, value_type)
        # The schema wants <data> before a nested graph.
        data = add_child(element, "data", {"key": key_ids[value_type]}, before=element.find("{*}graph"))
        data.text = xml_tree.value_text(value)


def _data_of(elements: Sequence[Element]) -> Iterator[Element]:
    for element in elements:
        yield from element.iterchildren("{*}data")


def _add_key(root: Element, attributes: dict[str, str], value_type: str) -> None:
    """GraphML has no lists, so they are declared as APOC declares them."""
    typed = {"attr.type": "string", "attr.list": "string"} if value_type == "liststring" else {"attr.type": value_type}
    key = add_child(root, "key", attributes | typed, before=next(root.iterchildren("{*}data", "{*}graph")))
    key.tail = "\n"
