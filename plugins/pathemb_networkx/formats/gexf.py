"""GEXF, Gephi's format, in every version.

NetworkX's reader stops at much that Gephi writes: its namespaces, timestamps, lists, null values, and directed edges
beside undirected ones. So the few elements that matter are read here.
"""

import io
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import networkx as nx
from lxml import etree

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
    parse_number,
)
from pathemb_networkx.formats.xml_tree import Element, Parser, add_child, required

_DIRECTIONS = ("directed", "undirected", "mutual")
_TIMES = ("start", "end", "timestamp")


class GEXF(WritableFormat):
    name = "GEXF"

    def read(self, content: Content) -> GraphFile:
        root = xml_tree.parse(content.data, "gexf", keep_comments=False)
        graph = xml_tree.first_graph(root)
        skipped: Counter[str] = Counter()
        node_decoder = _Decoder(graph, "node", skipped)
        edge_decoder = _Decoder(graph, "edge", skipped)
        nodes = [Node(required(node, "id"), node_decoder.attributes(node)) for node in graph.iter("{*}node")]
        default_direction = graph.get("defaultedgetype", "undirected")
        edges = [_edge(edge, edge_decoder, default_direction) for edge in graph.iter("{*}edge")]
        network = build_network(nodes, edges)
        network.graph.update(_notes(root))
        has_kinds = any("kind" in edge.attrib for edge in graph.iter("{*}edge"))
        return GraphFile(network, skipped, relation_attribute="kind" if has_kinds else None)

    def skeleton(self, network: Network) -> bytes:
        file = io.BytesIO()
        nx.write_gexf(network, file)
        root = xml_tree.parse(file.getvalue(), "gexf", keep_comments=False)
        _remove_attribute(xml_tree.first_graph(root), "edge", "networkx_key")  # It only repeats the edge's id.
        return xml_tree.serialize(root)

    def annotate(self, content: Content, annotation: Annotation) -> bytes:
        root = xml_tree.parse(content.data, "gexf", keep_comments=True)
        graph = xml_tree.first_graph(root)
        nodes = xml_tree.node_elements(_child(graph, "nodes", before=graph.find("{*}edges")), annotation.nodes)
        for name, values in annotation.columns.items():
            _remove_attribute(graph, "node", name)
            _add_attribute(graph, name, nodes, values)
        notes = _notes(root) | dict(annotation.notes)
        xml_tree.remove(_note_instructions(root))
        if notes:
            graph.addprevious(etree.ProcessingInstruction("pathemb", json.dumps(notes).replace("?", r"\u003f")))
        return xml_tree.serialize(root)


class _Declaration(NamedTuple):
    title: str
    parse: Parser


class _Decoder:
    """Reads the attributes of nodes, or those of edges. One that changes over time gives its last value."""

    def __init__(self, graph: Element, owner: str, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._declared = {"weight": _Declaration("weight", parse_number)}
        self._defaults: Attributes = {}
        for attribute in _declarations(graph, owner):
            identifier = required(attribute, "id")
            title = "weight" if (owner, identifier) == ("edge", "weight") else _title(attribute)
            parse = xml_tree.parser_for(attribute.get("type", "string"))
            self._declared[identifier] = _Declaration(title, parse)
            default = attribute.findtext("{*}default")
            if default:
                self._defaults[title] = parse(default)
        titles = {declaration.title for declaration in self._declared.values()}
        self._inline = [name for name in ("label", "pid", "kind") if name not in titles]

    def attributes(self, element: Element) -> Attributes:
        values = self._defaults | {name: element.get(name) for name in self._inline} | _times(element)
        if "weight" in element.attrib:
            values["weight"] = parse_number(required(element, "weight"))
        parents = [parent.get("for") for parent in element.iterfind("{*}parents/{*}parent")]
        if parents:
            values["parents"] = parents
        seen = set()
        for attvalue in element.iterfind("{*}attvalues/{*}attvalue"):
            identifier = _declared_as(attvalue)
            title, parse = self._declared.get(identifier, _Declaration(identifier, str))
            if title in seen:
                self._skipped[f"earlier values of {title!r}, which changes over time"] += 1
            seen.add(title)
            values[title] = parse(attvalue.get("value", ""))
        return {name: value for name, value in values.items() if value not in (None, "")}


def _edge(element: Element, decoder: _Decoder, default_direction: str) -> Edge:
    attributes = decoder.attributes(element)
    direction = element.get("type", default_direction)
    if direction.lower() not in _DIRECTIONS:  # NetworkX writes an attribute called type in the direction's place.
        attributes.setdefault("type", direction)
        direction = default_direction
    return Edge(required(element, "source"), required(element, "target"), direction.lower() == "directed", attributes)


def _times(element: Element) -> Attributes:
    """When a node or an edge exists: the times on the element itself, or else those of its first spell."""
    spell = element.find("{*}spells/{*}spell")
    holders = [element] if spell is None else [spell, element]
    return {name: parse_number(holder.attrib[name]) for holder in holders for name in _TIMES if name in holder.attrib}


def _declarations(graph: Element, owner: str) -> list[Element]:
    return graph.findall(f"{{*}}attributes[@class='{owner}']/{{*}}attribute")


def _title(attribute: Element) -> str:
    return attribute.get("title") or required(attribute, "id")


def _declared_as(attvalue: Element) -> str:
    return attvalue.get("id") or required(attvalue, "for")  # GEXF 1.0 said id.


def _note_instructions(root: Element) -> list[Any]:
    """GEXF has no attributes of the graph, so notes go into a processing instruction, which other tools pass over."""
    return list(root.xpath("processing-instruction('pathemb')"))


def _notes(root: Element) -> dict[str, str]:
    return {name: text for note in _note_instructions(root) for name, text in json.loads(note.text).items()}


def _child(parent: Element, name: str, *, before: Element | None) -> Element:
    """The child of that name, which is made if there is none."""
    found = parent.find(f"{{*}}{name}")
    return add_child(parent, name, before=before) if found is None else found


def _remove_attribute(graph: Element, owner: str, title: str) -> None:
    old = [attribute for attribute in _declarations(graph, owner) if _title(attribute) == title]
    if old:
        old_ids = {attribute.get("id") for attribute in old}
        attvalues = graph.iterfind(f".//{{*}}{owner}/{{*}}attvalues/{{*}}attvalue")
        xml_tree.remove(attvalue for attvalue in attvalues if _declared_as(attvalue) in old_ids)
        xml_tree.remove(old)


def _add_attribute(graph: Element, title: str, nodes: Sequence[Element], values: Sequence[Any]) -> None:
    """Values of several types get a declaration for each."""
    free_ids = xml_tree.free_ids(graph.iterfind("{*}attributes/{*}attribute"))
    ids: dict[str, str] = {}
    for node, value in zip(nodes, values, strict=True):
        if value is None:
            continue
        value_type = xml_tree.type_name(value)
        if value_type not in ids:
            ids[value_type] = next(free_ids)
            add_child(
                _static_attributes(graph), "attribute", {"id": ids[value_type], "title": title, "type": value_type}
            )
        attvalues = _child(node, "attvalues", before=next(iter(node), None))
        add_child(attvalues, "attvalue", {"for": ids[value_type], "value": xml_tree.value_text(value)})


def _static_attributes(graph: Element) -> Element:
    for attributes in graph.iterfind("{*}attributes[@class='node']"):
        if attributes.get("mode") != "dynamic":
            return attributes
    return add_child(graph, "attributes", {"class": "node", "mode": "static"}, before=graph.find("{*}nodes"))
