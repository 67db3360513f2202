"""Writing vectors and graphs, through whichever adapter claims the destination."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pathemb.graph import Graph
from pathemb.io.adapter import Written
from pathemb.io.loading import READING_OPTIONS, load
from pathemb.io.registry import open_adapter, option_names, share_options
from pathemb.model import Model
from pathemb.storage.outputs import Content, check_not_input, check_replaceable, output


def write(model: Model, destination: Any, *, overwrite: bool = False, **options: Any) -> Written:
    """Write a model's vectors to a file, or onto the nodes of a NetworkX graph or a Neo4j database.

    Args:
        model: A trained model.
        destination: A file, whose ending decides its format; a NetworkX graph; or a Neo4j URL or driver.
        overwrite: Replace a file, property or index that pathemb did not write.
        **options: Options of the destination's adapter, such as ``property="vector"``.

    Returns:
        Lines that say what was written and, for Neo4j, queries that use it.

    Example:
        >>> import pathemb
        >>> model = pathemb.train("demo://100", dim=8)
        >>> written = pathemb.write(model, "vectors.parquet")
    """
    return Destination(destination, options, overwrite=overwrite).write_vectors(model)


def convert(source: Any, destination: Any, *, overwrite: bool = False, **options: Any) -> Written:
    """Write a graph, with all its properties, in another format.

    Args:
        source: Anything that `load` takes.
        destination: A file or new folder, an empty NetworkX graph, or a Neo4j database without the graph's labels.
        overwrite: Replace a file that is not a graph which pathemb wrote.
        **options: Options of `load` and of the two adapters. Each gets those that it knows.

    Returns:
        Lines that say what was written.

    Example:
        >>> import pathemb
        >>> written = pathemb.convert("demo://100", "graph.parquet")
    """
    reading = {name: options.pop(name) for name in READING_OPTIONS if name in options}
    if not isinstance(source, Graph):
        source_options, options = share_options(options, source, destination)
        reading |= source_options
    writer = Destination(destination, options, overwrite=overwrite)
    if writer.is_file:
        check_not_input(destination, [source])
        check_replaceable(destination, "graph", overwrite=overwrite)
    return writer.write_graph(load(source, all_properties=True, **reading))


class Destination:
    """A place with its adapter, under the rule for outputs."""

    def __init__(self, place: Any, options: Mapping[str, Any], *, overwrite: bool) -> None:
        if "overwrite" in option_names(place):
            options = {**options, "overwrite": overwrite}
        self.place = place
        self._adapter = open_adapter(place, options)
        self._overwrite = overwrite

    @property
    def is_file(self) -> bool:
        """Whether the place is a path, and neither a URL nor an object."""
        return isinstance(self.place, str | os.PathLike) and "://" not in os.fspath(self.place)

    @property
    def is_replaced_by_vectors(self) -> bool:
        """Whether writing vectors makes a new file of the place."""
        return self.is_file and not self._adapter.adds_to_destination

    def check_vectors(self, graph: Graph, dim: int) -> None:
        """Raise now, before training, whatever `write_vectors` would raise after it."""
        if self.is_replaced_by_vectors:
            check_replaceable(self.place, "vectors", overwrite=self._overwrite)
        self._adapter.check_vectors(graph, dim, self.place)

    def write_vectors(self, model: Model) -> Written:
        with self._output("vectors") if self.is_replaced_by_vectors else nullcontext():
            return self._adapter.write_vectors(model, self.place)

    def write_graph(self, graph: Graph) -> Written:
        with self._output("graph") if self.is_file else nullcontext():
            return self._adapter.write_graph(graph, self.place)

    def _output(self, content: Content) -> AbstractContextManager[None]:
        return output(self.place, content, overwrite=self._overwrite)
