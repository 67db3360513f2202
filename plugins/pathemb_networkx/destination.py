"""A graph or a file whose nodes gain attributes, while all else in it stays as it is."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx

from pathemb.plugin import Graph, Keys, PathembError, check_writable, examples
from pathemb_networkx import notes
from pathemb_networkx.export import export_to_bytes
from pathemb_networkx.formats import editing, write_bytes
from pathemb_networkx.formats.base import Annotation, Content
from pathemb_networkx.nodes import Nodes
from pathemb_networkx.source import Options, Source, as_path

ByNode = Mapping[Hashable, Any]


class Destination:
    """Where a model's results go. A file that does not exist yet starts as an export of the model's `graph`.

    `task` is what the model predicts, if anything.
    """

    def __init__(self, place: Any, graph: Graph, task: str, options: Options) -> None:
        self._path = None if isinstance(place, nx.Graph) else as_path(place)
        self._content = Content(b"") if self._path is None else _content(self._path, graph)
        self._source = Source.open(place, self._content)
        self._graph = graph
        self._task = task
        self._nodes = Nodes(self._source, self._options_for_graph(options))

    def _options_for_graph(self, given: Options) -> Options:
        """Nodes are typed and keyed as they were when `graph` was read, but an export has pathemb's own attributes."""
        if notes.is_export(self._source.network):
            return Options()
        remembered = {name: value for name, value in self._graph.provenance.options.items() if hasattr(given, name)}
        return replace(Options(**remembered), **given.given())

    @property
    def node_count(self) -> int:
        return len(self._source.network)

    def find(self, node_type: str, keys: Keys) -> dict[Hashable, int]:
        """The nodes here that are among the keys of a type, each with the position of its key."""
        for group in self._nodes.groups:
            if group.node_type == node_type:
                positions = keys.match(group.keys).tolist()
                return {node: row for node, row in zip(group.members, positions, strict=True) if row >= 0}
        return {}

    def check(self, attributes: Iterable[str], *, overwrite: bool) -> None:
        """Refuse attributes that are not pathemb's to set, and a graph that has none of the nodes."""
        identifying = {self._nodes.type_attribute, *(group.key_attribute for group in self._nodes.groups)}
        for attribute in attributes:
            if attribute in identifying or not self._allows(attribute):
                raise PathembError(
                    f"The nodes of {self._source.name} cannot take results in an attribute called {attribute!r}. "
                    "Choose another with the option `property`."
                )
            if not overwrite:
                self._check_free(attribute)
        if not any(self.find(node_type, keys) for node_type, keys in self._graph.nodes.items()):
            raise PathembError(
                f"The model knows none of the nodes of {self._source.name}. Write to the graph that it was trained "
                "on, or to a new file."
            )

    def rehearse(self, attributes: Iterable[str]) -> None:
        """Edit a file in memory only, to meet now whatever would stop `write`."""
        if self._path is not None:
            check_writable(self._path)
            self._edited(self._path, self._annotation({attribute: {} for attribute in attributes}))

    def write(self, columns: Mapping[str, ByNode]) -> None:
        """Set attributes. A node without a value loses the attribute, so that nothing stale stays."""
        annotation = self._annotation(columns)
        if self._path is None:
            annotation.apply(self._source.network)
        else:
            write_bytes(self._path, self._edited(self._path, annotation))

    def _check_free(self, attribute: str) -> None:
        network = self._source.network
        taken = [node for node, values in network.nodes(data=True) if attribute in values]
        earlier_task = notes.task_of_attribute(network, attribute)
        if attribute not in notes.written_attributes(network):
            cause = "that pathemb did not write"
        elif earlier_task not in ("", self._task):
            cause = f"with the results of another task, {earlier_task}"
        else:
            return
        if taken:
            raise PathembError(
                f"Nodes such as {examples(taken, 3)} have an attribute {attribute!r} {cause}. "
                "Choose another with the option `property`, or allow it with `overwrite`."
            )

    def _allows(self, attribute: str) -> bool:
        if self._path is None:
            return True
        with editing(self._path) as file_format:
            return bool(attribute) and file_format.allows(attribute)

    def _annotation(self, columns: Mapping[str, ByNode]) -> Annotation:
        network = self._source.network
        values = {attribute: [by_node.get(node) for node in network] for attribute, by_node in columns.items()}
        return Annotation(list(network), values, notes.written_notes(network, columns, self._task))

    def _edited(self, path: Path, annotation: Annotation) -> bytes:
        with editing(path) as file_format:
            return file_format.annotate(self._content, annotation)


def _content(path: Path, graph: Graph) -> Content:
    return Content.of(path) if path.is_file() and path.stat().st_size else Content(export_to_bytes(graph, path))
