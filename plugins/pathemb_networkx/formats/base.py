"""What every graph file format provides, and the records that pass to and from it."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import networkx as nx
import numpy as np

from pathemb.plugin import File, examples

Network: TypeAlias = "nx.Graph[Any]"
Attributes: TypeAlias = dict[str, Any]

MAX_JSON_DEPTH = 64


class FormatError(ValueError):
    """Why some bytes are not a graph, or cannot hold one. The caller adds the file's name and the remedy."""


@dataclass(frozen=True)
class Content:
    """A file's bytes, unzipped. Those that came from no `file` are in UTF-8."""

    data: bytes
    file: File | None = None

    @classmethod
    def of(cls, path: Path) -> "Content":
        file = File(path)
        return cls(bytes(file.contents()), file)

    @property
    def text(self) -> str:
        return self.data.decode(self.file.encoding if self.file else "utf-8")


@dataclass(frozen=True)
class GraphFile:
    """What a file holds, and how many of each thing in it were `skipped`.

    `key_name` says where the names of the nodes came from. `type_attribute` and `relation_attribute` are set where
    the tool that wrote the file has its own place for them.
    """

    network: Network
    skipped: Counter[str] = field(default_factory=Counter)
    key_name: str = "id"
    type_attribute: str | None = None
    relation_attribute: str | None = None


@dataclass(frozen=True)
class Annotation:
    """Node attributes to put into a graph or a file, each in the place of any that has its name.

    `nodes` lists all the nodes, in the order in which they were read. Each of the `columns` has a value, or
    None, for each of them. `notes` are texts about the whole graph, which come back in ``network.graph``.
    """

    nodes: Sequence[Hashable]
    columns: Mapping[str, Sequence[Any]]
    notes: Mapping[str, str]

    def apply(self, network: Network) -> None:
        """Do to a graph in memory what `WritableFormat.annotate` does to a file."""
        for name, values in self.columns.items():
            for node, value in zip(self.nodes, values, strict=True):
                if value is None:
                    network.nodes[node].pop(name, None)
                else:
                    network.nodes[node][name] = value
        network.graph.update(self.notes)


class Format(ABC):
    """A format that pathemb reads."""

    name: str

    def recognizes(self, start: str) -> bool:
        """Whether a file that begins so is in this format. It matters for endings that plain edge files share."""
        return True

    @abstractmethod
    def read(self, content: Content) -> GraphFile: ...


class WritableFormat(Format):
    """A format that holds node attributes. A new file is a `skeleton` that is then annotated."""

    def allows(self, attribute: str) -> bool:
        """Whether a node attribute can have this name."""
        return True

    @abstractmethod
    def skeleton(self, network: Network) -> bytes:
        """A file with the edges of `network`, and its nodes in order but without their attributes."""

    @abstractmethod
    def annotate(self, content: Content, annotation: Annotation) -> bytes:
        """The same file with the annotation in it. All else stays, whether or not pathemb understands it."""


class Node(NamedTuple):
    name: Hashable
    attributes: Attributes


class Edge(NamedTuple):
    source: Hashable
    target: Hashable
    directed: bool
    attributes: Attributes


def build_network(nodes: Sequence[Node], edges: Sequence[Edge]) -> Network:
    """A multigraph, so that no edges merge. Beside directed edges, an undirected one runs both ways."""
    repeated = [name for name, count in Counter(node.name for node in nodes).items() if count > 1]
    if repeated:
        raise FormatError(f"several nodes have the id {examples(repeated)}")
    directed = any(edge.directed for edge in edges)
    network: Network = nx.MultiDiGraph() if directed else nx.MultiGraph()
    for node in nodes:
        network.add_node(node.name)
        network.nodes[node.name].update(node.attributes)
    network.add_edges_from((edge.source, edge.target, edge.attributes) for edge in edges)
    if directed:
        undirected = (edge for edge in edges if not edge.directed and edge.source != edge.target)
        network.add_edges_from((edge.target, edge.source, edge.attributes) for edge in undirected)
    return network


def name_by_labels(network: Network) -> GraphFile:
    """For formats that number their nodes: the labels name them, unless some are missing or repeated."""
    labels = dict(network.nodes(data="label"))
    if not _tell_apart(labels.values()):
        return GraphFile(network)
    for _, attributes in network.nodes(data=True):
        del attributes["label"]
    return GraphFile(nx.relabel_nodes(network, labels), key_name="label")


def _tell_apart(labels: Iterable[Any]) -> bool:
    listed = list(labels)
    return all(isinstance(label, str | int | float) for label in listed) and len(set(listed)) == len(listed)


def parse_json(text: str) -> Any:
    """As `json.loads`, within a depth that all later steps can follow."""
    document = json.loads(text)
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        children = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return document
    raise FormatError(f"its JSON is nested more than {MAX_JSON_DEPTH} levels deep")


def parse_number(text: str) -> int | float | str | None:
    """None for the usual spellings of a missing value. Text that is no number stays, so that a message can show it."""
    if text.strip().lower() in ("", "null", "none", "na"):
        return None
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return float.fromhex(text) if "0x" in text else text  # graph-tool writes its floats in hexadecimal.


def as_text(value: Any) -> str:
    """A vector as numbers with spaces between them, a list or a record as JSON, and a date in ISO 8601."""
    if isinstance(value, np.ndarray):
        return " ".join(map(str, value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=as_text, ensure_ascii=False)
    return value.isoformat() if isinstance(value, date) else str(value)
