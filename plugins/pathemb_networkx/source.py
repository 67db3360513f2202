"""A NetworkX graph to be read, and which of its attributes give types, relations and weights."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networkx as nx

from pathemb.plugin import PathembError, examples, unknown
from pathemb_networkx.formats import read_file
from pathemb_networkx.formats.base import Content, GraphFile, Network

_DIRECTIONS = {"directed", "undirected", "mutual", "mixed"}


@dataclass(frozen=True)
class Options:
    """How the user wants a graph read. None leaves the choice to pathemb, and an empty name means none."""

    type_attribute: str | None = None
    relation_attribute: str | None = None
    key_attribute: str | None = None
    weighted: bool | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Source:
    """A graph, and what messages call it. One that came from a `file` follows the habits of the tool that wrote it."""

    network: Network
    name: str = "the NetworkX graph"
    file: GraphFile | None = None

    @classmethod
    def open(cls, place: Any, content: Content | None = None) -> "Source":
        if isinstance(place, nx.Graph):
            return cls(place)
        path = as_path(place)
        file = read_file(path, content)
        return cls(file.network, path.name, file)

    def type_attribute(self, named: str | None, present: Collection[Hashable]) -> str | None:
        """The node attribute that holds types, among those that are `present`."""
        if named is not None or self.file is None:
            return _chosen("node attribute", named, ["type"], present)
        complete = [
            name
            for name in _in_any_case(["type", "node_type"], present)
            if all(attributes.get(name) is not None for _, attributes in self.network.nodes(data=True))
        ]
        return _chosen("node attribute", None, [self.file.type_attribute, "type", *complete], present)

    def relation_attribute(self, named: str | None, present: Collection[Hashable]) -> str | None:
        if named is not None or self.file is None:
            return _chosen("edge attribute", named, ["relation", "type"], present)
        usual = [
            name
            for name in _in_any_case(["relation", "type", "edge_type", "interaction"], present)
            # Gephi's column Type says whether an edge is directed.
            if not {str(value).lower() for value in self._edge_values(name)} <= _DIRECTIONS
        ]
        return _chosen("edge attribute", None, [self.file.relation_attribute, *usual], present)

    def weight_attribute(self, named: str | None, present: Collection[Hashable]) -> str | None:
        if named is not None or self.file is None:
            return _chosen("edge attribute", named, ["weight"], present)
        usual = _in_any_case(["weight"], present)
        # GML and D3 call a weight value, but signed networks keep their signs under that name.
        if "value" in present and all(_is_positive(value) for value in self._edge_values("value")):
            usual.append("value")
        return _chosen("edge attribute", None, usual, present)

    def _edge_values(self, name: str) -> Iterable[Any]:
        return (each[name] for _, _, each in self.network.edges(data=True) if each.get(name) is not None)


def as_path(place: Any) -> Path:
    if isinstance(place, list | tuple) and len(place) == 1:
        return as_path(place[0])
    if isinstance(place, str) or hasattr(place, "__fspath__"):
        return Path(place)
    if isinstance(place, list | tuple | dict):
        raise PathembError(f"These are several graphs: {examples(place, 3)}. Join them into one, as nx.compose does.")
    raise PathembError(f"This {type(place).__name__} is not a NetworkX graph. Pass the graph itself.")


def _chosen(what: str, named: str | None, usual: Iterable[str | None], present: Collection[Hashable]) -> str | None:
    if named is None:
        return next((name for name in usual if name is not None and name in present), None)
    if named and named not in present:
        raise unknown(what, named, present)
    return named or None


def _in_any_case(names: list[str], present: Collection[Hashable]) -> list[str]:
    """The present spellings of the names, with lower case first."""
    texts = sorted((each for each in present if isinstance(each, str)), reverse=True)
    return [text for name in names for text in texts if text.lower() == name]


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < float("inf")
