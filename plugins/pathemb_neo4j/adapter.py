"""The Neo4j adapter and its options."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from pathemb.plugin import (
    Adapter,
    Graph,
    Model,
    PathembError,
    Selection,
    Task,
    Written,
    load_like,
    split_property,
    task_of,
)
from pathemb_neo4j.connection import Database, connect
from pathemb_neo4j.cypher import PREDICTED
from pathemb_neo4j.loading import create_graph
from pathemb_neo4j.properties import Properties
from pathemb_neo4j.ranking import printed_queries
from pathemb_neo4j.reading import read_graph
from pathemb_neo4j.writing import Writer


class Neo4jAdapter(Adapter):
    """docs/neo4j.md explains the options. `keys` is as ``["Author.orcid"]``, and `queries` has Cypher by name."""

    adds_to_destination = True

    def __init__(
        self,
        database: str | None = None,
        auth: Any = None,
        keys: str | Sequence[str] = (),
        queries: Mapping[str, str] | Sequence[str] = (),
        property: str = "embedding",
        overwrite: bool = False,
        dry_run: bool = False,
        predictions: int = 0,
        remove: bool = False,
    ) -> None:
        self._database, self._auth, self._properties = database, auth, Properties.called(property)
        self._overwrite, self._dry_run, self._predictions, self._remove = overwrite, dry_run, predictions, remove
        self._key_specs, self._keys = [keys] if isinstance(keys, str) else list(keys), dict[str, list[str]]()
        for kind, title in map(split_property, self._key_specs):
            self._keys.setdefault(kind, []).append(title)
        self._queries = dict(queries if isinstance(queries, Mapping) else map(_named_query, queries))

    def read(self, source: Any, selection: Selection) -> Graph:
        with self._connect(source, "reading") as database:
            graph = read_graph(database, selection, self._keys, self._queries)
        # A later read has to use the same keys, even if another property has become unique since.
        keys = [f"{kind}.{title}" for kind, key in graph.provenance.key_properties.items() for title in key]
        return replace(graph, provenance=replace(graph.provenance, options={"keys": keys, "queries": self._queries}))

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        with self._connect(destination, "creating the graph (delete what was created first)") as database:
            if not self._dry_run:
                create_graph(database, graph)
        verb = "Would create" if self._dry_run else "Created"
        return Written([f"{verb} {graph.node_count:,} nodes and {graph.edge_count:,} relationships."])

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        with self._connect(destination, "checking that it can be written") as database:
            self._checked_writer(database, graph, dim)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        dry_run = self._dry_run
        with self._connect(destination, "writing") as database:
            if self._remove:
                lines = Writer(database, model.graph, self._keys, self._properties).remove(dry_run=dry_run)
                return Written(["Would remove:" if dry_run else "Removed:", *(f"  {line}" for line in lines)])
            writer = self._checked_writer(database, model.graph, model.dim)
            items = self._items(model, destination, writer)
            lines = writer.write(model, items, dry_run=dry_run)
            if items and self._predictions:
                lines.append(writer.write_predictions(model, items, self._predictions, dry_run=dry_run))
        queries = printed_queries(model, writer.keys, self._properties, predictions=bool(self._predictions))
        return Written(["Would write:" if dry_run else "Wrote:", *(f"  {line}" for line in lines)], queries)

    def _checked_writer(self, database: Database, graph: Graph, dim: int) -> Writer:
        writer = Writer(database, graph, self._keys, self._properties)
        if self._predictions and not (
            (task := task_of(graph)) and {task.item_type, task.target_type} <= writer.nodes.keys()
        ):
            raise PathembError(f"{PREDICTED} relationships need a task between two labels. Train with --predict.")
        writer.check(dim, overwrite=self._overwrite, dry_run=self._dry_run)
        return writer

    def _items(self, model: Model, destination: Any, writer: Writer) -> Task | None:
        """As the database has them now, if the model was trained on one, so that later items are among them."""
        task = model.task
        if task is None or task.item_type not in writer.nodes:
            return None
        if model.graph.provenance.adapter != "Neo4jAdapter":
            return task
        return model.items(load_like(model.graph, destination, database=self._database, auth=self._auth, time=None))

    def _connect(self, place: Any, doing: str) -> AbstractContextManager[Database]:
        return connect(place, self._database, self._auth, doing)


def _named_query(text: str) -> tuple[str, str]:
    relation, _, query = text.partition("=")
    if not query or "(" in relation:
        raise PathembError(
            f"The query {text!r} has no name. Write it as NAME=MATCH ... RETURN a AS source, b AS target"
        )
    return relation.strip(), query
