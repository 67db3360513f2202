"""Pajek's networks (.net) and projects (.paj): sections of lines, each under a heading such as ``*Arcs``.

NetworkX's reader takes all that follows the first ``*Arcs`` or ``*Edges`` for edges of that section, and merges
vertices that share a label, so the sections are read here.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pathemb_networkx.formats.base import (
    Attributes,
    Content,
    Edge,
    Format,
    FormatError,
    GraphFile,
    Node,
    build_network,
    name_by_labels,
    parse_number,
)

MAX_VERTICES = 10_000_000  # A heading alone can ask for any number.
_LINK_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_VALUE_SECTIONS = ("partition", "vector")
_OBJECT_SECTIONS = ("network", "permutation", "cluster", "hierarchy", *_VALUE_SECTIONS)


class _Line(NamedTuple):
    number: int
    words: list[str]


@dataclass
class _Section:
    """`keyword` is in lower case and without its star, and `heading` is the rest of its line."""

    keyword: str
    heading: _Line
    lines: list[_Line] = field(default_factory=list)


class Pajek(Format):
    name = "Pajek"

    def recognizes(self, start: str) -> bool:
        return bool(re.search(r"^[ \t]*\*(vertices|network|arcs|edges)", start, re.IGNORECASE | re.MULTILINE))

    def read(self, content: Content) -> GraphFile:
        """The first network, with the partitions and vectors that have a value for each of its vertices."""
        objects = _objects(content.text)
        network = next((sections for sections in objects if sections[0].keyword in ("network", "vertices")), [])
        vertices = next((section for section in network if section.keyword == "vertices"), None)
        if vertices is None:
            raise FormatError("it has no *Vertices line")
        nodes = _nodes(vertices)
        relation_names = dict(_relation_names(network))
        skipped: Counter[str] = Counter()
        edges: list[Edge] = []
        for section in network:
            if section.keyword in _LINK_SECTIONS:
                edges += _edges(section, nodes, relation_names)
            elif section.keyword not in ("network", "vertices"):
                skipped[f"lines under *{section.keyword}"] += len(section.lines)
        for sections in objects:
            if sections is not network and not _add_values(sections, nodes):
                skipped[f"further *{sections[0].keyword} sections"] += 1
        return replace(name_by_labels(build_network(nodes, edges)), skipped=skipped)


def _objects(text: str) -> list[list[_Section]]:
    """The sections of each network, partition or vector. Text above the first heading is a title."""
    objects: list[list[_Section]] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]
        if not words or line.lstrip().startswith(("%", "#")):
            continue
        if line.lstrip().startswith("*"):
            section = _Section(words[0][1:].lower(), _Line(number, words[1:]))
            if not objects or section.keyword in _OBJECT_SECTIONS or _repeats_vertices(objects[-1], section):
                objects.append([])
            objects[-1].append(section)
        elif objects:
            objects[-1][-1].lines.append(_Line(number, words))
    return objects


def _repeats_vertices(sections: list[_Section], new: _Section) -> bool:
    return new.keyword == "vertices" and any(section.keyword == "vertices" for section in sections)


def _nodes(section: _Section) -> list[Node]:
    """``*Vertices 15 10`` is a two-mode network, whose first 10 vertices are the rows of its matrix."""
    sizes = [int(word) for word in section.heading.words[:2] if word.isdecimal()]
    if not sizes or sizes[0] > MAX_VERTICES:
        raise FormatError(f"line {section.heading.number} must give the number of vertices, up to {MAX_VERTICES:,}")
    nodes = [Node(number, {}) for number in range(1, sizes[0] + 1)]
    if len(sizes) == 2:
        for position, node in enumerate(nodes):
            node.attributes["type"] = "Row" if position < sizes[1] else "Column"
    for line in section.lines:
        node = nodes[_vertex(line.words[0], line, len(nodes)) - 1]
        if node.attributes.get("label") is not None:
            raise FormatError(f"line {line.number} lists the vertex {node.name} again")
        if len(line.words) > 1:
            node.attributes["label"] = line.words[1]
    return nodes


def _vertex(word: str, line: _Line, vertex_count: int) -> int:
    if not word.isdecimal() or not 1 <= int(word) <= vertex_count:
        raise FormatError(f"line {line.number} has {word!r} where a vertex from 1 to {vertex_count} should be")
    return int(word)


def _relation_number(section: _Section) -> str | None:
    """The 2 of ``*Arcs :2 "likes"``."""
    words = section.heading.words
    return words[0][1:] if words and words[0].startswith(":") else None


def _relation_names(sections: list[_Section]) -> Iterator[tuple[str, str]]:
    for section in sections:
        number = _relation_number(section)
        if number and len(section.heading.words) > 1:
            yield number, " ".join(section.heading.words[1:])


def _edges(section: _Section, nodes: list[Node], relation_names: dict[str, str]) -> Iterator[Edge]:
    directed = not section.keyword.startswith("edges")
    lines = _matrix_cells(section, nodes) if section.keyword == "matrix" else section.lines
    for line in lines:
        relation = _relation_number(section)
        words = line.words
        if words[0].endswith(":"):  # As in "2: 1 3", for an edge of the second relation.
            relation = words[0].removesuffix(":")
            words = words[1:]
        attributes: Attributes = {"relation": relation_names.get(relation, relation)} if relation else {}
        if section.keyword.endswith("list"):
            targets = words[1:]
        elif len(words) < 2:
            raise FormatError(f"line {line.number} has no second vertex")
        else:
            targets = words[1:2]
            if len(words) > 2 and re.match(r"[-+.\d]", words[2]):  # Other words say how to draw the edge.
                attributes["weight"] = parse_number(words[2])
        for target in targets:
            yield Edge(_vertex(words[0], line, len(nodes)), _vertex(target, line, len(nodes)), directed, attributes)


def _matrix_cells(section: _Section, nodes: list[Node]) -> Iterator[_Line]:
    """The cells that are not 0, as lines of an ``*Arcs`` section. A long row may run over several lines."""
    first_mode_size = sum(node.attributes.get("type") == "Row" for node in nodes)
    row_count = first_mode_size or len(nodes)
    column_count = len(nodes) - first_mode_size
    words = [word for line in section.lines for word in line.words]
    if first_mode_size and len(words) == len(nodes) ** 2:  # Some tools write the whole square.
        first_mode_size = 0
        row_count = column_count = len(nodes)
    if len(words) != row_count * column_count:
        raise FormatError(
            f"the matrix at line {section.heading.number} has {len(words):,} cells, not {row_count} by {column_count}"
        )
    for position, word in enumerate(words):
        row, column = divmod(position, column_count)
        if parse_number(word) != 0:
            yield _Line(section.heading.number, [str(row + 1), str(first_mode_size + column + 1), word])


def _add_values(sections: list[_Section], nodes: list[Node]) -> bool:
    """Make a partition or a vector an attribute, if it has a value for each node and its name is free."""
    head = sections[0]
    values = [word for section in sections for line in section.lines for word in line.words]
    name = " ".join(head.heading.words) or head.keyword
    if head.keyword not in _VALUE_SECTIONS or len(values) != len(nodes) or not nodes or name in nodes[0].attributes:
        return False
    for node, value in zip(nodes, values, strict=True):
        node.attributes[name] = parse_number(value)
    return True
