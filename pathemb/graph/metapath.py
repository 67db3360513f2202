"""Meta-paths: their two notations, and the ones that a schema offers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from pathemb.arrays import Matrix
from pathemb.errors import PathembError, choose
from pathemb.graph.graph import Graph
from pathemb.graph.relation import Relation, quoted
from pathemb.threads import ThreadPool

_MOST_LISTED = 12
_NAME = r"`(?:[^`]|``)+`|\w+"
_NODE = re.compile(rf"\s*(?:\(\s*(?:\w*\s*:\s*)?(?P<boxed>{_NAME})\s*\)|(?P<bare>{_NAME}))\s*")
_LINK = re.compile(rf"(?P<left><)?-(?:\s*\[\s*(?:\w*\s*:\s*)?(?P<name>{_NAME})?\s*\]\s*-|-)?(?P<right>>)?")


@dataclass(frozen=True)
class Hop:
    """A relation walked forwards or backwards or, within one type, either way."""

    relation: Relation
    backwards: bool = False
    either_way: bool = False

    @property
    def start(self) -> str:
        return self.relation.target if self.backwards else self.relation.source

    @property
    def end(self) -> str:
        return self.relation.source if self.backwards else self.relation.target

    @property
    def matrix(self) -> Matrix:
        if self.either_way:
            return self.relation.both_ways
        return self.relation.transposed if self.backwards else self.relation.matrix

    def reversed(self) -> Hop:
        return self if self.either_way else Hop(self.relation, not self.backwards)

    def __str__(self) -> str:
        return pattern((self,))


Hops = tuple[Hop, ...]


def pattern(hops: Hops) -> str:
    """The path as in Cypher."""
    text = f"({quoted(hops[0].start)})"
    for hop in hops:
        link = f"-[{quoted(hop.relation.name)}]-"
        if hop.relation.directed and not hop.either_way:
            link = f"<{link}" if hop.backwards else f"{link}>"
        text += f"{link}({quoted(hop.end)})"
    return text


def build_matrices(hops: Iterable[Hop], threads: ThreadPool) -> None:
    """Builds those that the hops need, side by side, before threads come to share them."""
    threads.map(lambda hop: hop.matrix, dict.fromkeys(hops))


def reverse(hops: Hops) -> Hops:
    """The same path, walked from its end."""
    return tuple(hop.reversed() for hop in reversed(hops))


def hops_from(graph: Graph, node_type: str) -> Iterator[Hop]:
    """One hop for each relation that touches `node_type`."""
    return _hops_along(graph.relations, node_type)


def _hops_along(relations: Iterable[Relation], node_type: str) -> Iterator[Hop]:
    for relation in relations:
        if relation.source == node_type:
            yield Hop(relation, either_way=relation.target == node_type)
        elif relation.target == node_type:
            yield Hop(relation, backwards=True)


def forwards(relation: Relation) -> Hop:
    """The hop along a relation's edges: either way, if they have no direction."""
    return Hop(relation, either_way=relation.source == relation.target and not relation.directed)


def parse(graph: Graph, text: str) -> Hops:
    """Reads ``(Author)-[WROTE]->(Paper)<-[CITES]-(Paper)``, or ``Author-Paper-Venue`` where that is unambiguous."""
    types = []
    links = []
    at = 0
    while node := _NODE.match(text, at):
        types.append(_unquoted(node["boxed"] or node["bare"]))
        at = node.end()
        if not (link := _LINK.match(text, at)) or (link["left"] and link["right"]):
            break
        links.append(link)
        at = link.end()
    if at < len(text) or len(types) != len(links) + 1 or not links:
        raise PathembError(
            f"Cannot read the path {text!r} at character {at + 1}. Write it as Author-Paper-Venue or "
            "(Author)-[WROTE]->(Paper), with backticks round a name that has spaces or punctuation."
        )
    hops = []
    for number, ((start, end), link) in enumerate(zip(pairwise(types), links, strict=True), 1):
        try:
            hops.append(_resolve(graph, graph.node_type(start), link, graph.node_type(end)))
        except PathembError as error:
            raise PathembError(f"Hop {number} of {text!r}, from {start} to {end}: {error}") from None
    return tuple(hops)


def _named_hops(graph: Graph, start: str, name: str | None, end: str) -> list[Hop]:
    """The hops between two types: those of the relations called `name`, if one is given."""
    # With a path for each of a thousand relations, making every hop for each of them would take seconds.
    exact = _hops_along([relation for relation in graph.relations if relation.name == name], start)
    choices = [hop for hop in exact if hop.end == end]
    if choices:
        return choices
    leaving = list(hops_from(graph, start))
    choices = [hop for hop in leaving if hop.end == end]
    if not choices:
        raise PathembError(f"No relation joins these types. Choices: {_listed(leaving) or 'none'}.")
    if name is None:
        return choices
    name = choose("relation between them called", name, [hop.relation.name for hop in choices])
    return [hop for hop in choices if hop.relation.name == name]


def _resolve(graph: Graph, start: str, link: re.Match[str], end: str) -> Hop:
    choices = _named_hops(graph, start, _unquoted(link["name"]) if link["name"] else None, end)
    if link["left"] or link["right"]:
        backwards = bool(link["left"])
        turned = [Hop(h.relation, backwards) if h.either_way and h.relation.directed else h for h in choices]
        pointing = [hop for hop in turned if hop.backwards == backwards or not hop.relation.directed]
        if not pointing:
            raise PathembError(f"The arrow points the wrong way. Choices: {_listed(choices)}.")
        choices = pointing
    if len(choices) > 1:
        raise PathembError(f"Several relations join these types. Write one of: {_listed(choices)}.")
    return choices[0]


def _listed(hops: list[Hop]) -> str:
    listed = ", ".join(map(str, hops[:_MOST_LISTED]))
    return f"{listed}, ..." if len(hops) > _MOST_LISTED else listed


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name
