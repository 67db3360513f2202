"""The Neo4j adapter and its options."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pathemb.plugin import Adapter, Graph, Model, PathembError, Selection, Written, split_property, task_of
from pathemb_neo4j.connection import connect
from pathemb_neo4j.database import Database
from pathemb_neo4j.reading.catalogue import Key
from pathemb_neo4j.reading.graph import GraphReader
from pathemb_neo4j.writing.label_export import LabelExport
from pathemb_neo4j.writing.new_graph import create_graph
from pathemb_neo4j.writing.options import WriteOptions
from pathemb_neo4j.writing.vector_export import VectorExport


class Neo4jAdapter(Adapter):
    """Reads from and writes to the database of a URL or a ``neo4j.Driver``.

    Args:
        database: The database's name, if it is not in the URL or NEO4J_DATABASE, and not the user's home database.
        auth: A user and a password, or anything else that the driver takes as `auth`.
        keys: The properties that tell a label's nodes apart, as in ``["Author.orcid"]``.
        queries: Cypher that returns `source`, `target` and perhaps `weight`, by the name of the relation it makes.
        property: The stem of the names that results are written under. The default is ``embedding`` or, for
            a model that predicts a property, that property's name.
        overwrite: Whether to replace properties and indexes that are the user's, or another task's.
        dry_run: Whether to only say what would be written and removed.
        predictions: How many predicted relationships each item gets. None renews those that are there.
        remove: Whether to remove what was written under `property`, and write nothing.
        all_items: Whether items that have targets get predictions too.
        tolerance: An update leaves a stored vector that is off by no more than this share of its length.
        earlier_keys: The labels and keys of an earlier read, which a model remembers.
    """

    adds_to_destination = True

    def __init__(
        self,
        database: str | None = None,
        auth: Any = None,
        keys: str | Sequence[str] = (),
        queries: Mapping[str, str] | Sequence[str] = (),
        property: str | None = None,
        overwrite: bool = False,
        dry_run: bool = False,
        predictions: int | None = None,
        remove: bool = False,
        all_items: bool = False,
        tolerance: float = 0.15,
        earlier_keys: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._database = database
        self._auth = auth
        self._keys = _keys_by_label([keys] if isinstance(keys, str) else keys)
        self._earlier_keys = {label: tuple(key) for label, key in (earlier_keys or {}).items()}
        self._queries = _queries_by_name([queries] if isinstance(queries, str) else queries)
        self._remove = remove
        self._options = WriteOptions(property, self._keys, predictions, all_items, tolerance, overwrite, dry_run)

    def read(self, source: Any, selection: Selection) -> Graph:
        with self._connect(source, "reading") as database:
            return GraphReader(database, selection, self._keys, self._earlier_keys, self._queries).read()

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        with self._connect(destination, "creating the graph") as database:
            return Written(create_graph(database, graph, dry_run=self._options.dry_run))

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        with self._connect(destination, "checking that it can be written") as database:
            label = graph.provenance.reading.label
            if label and not task_of(graph):
                LabelExport(self._options, graph, label).check(database, graph)
            else:
                VectorExport(self._options).check(database, graph, dim)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        with self._connect(destination, "writing") as database:
            options = self._options
            export = (
                LabelExport(options, model.graph, model.settings.predict) if model.labels else VectorExport(options)
            )
            return export.remove(database, model) if self._remove else export.write(database, model)

    def _connect(self, place: Any, doing: str) -> AbstractContextManager[Database]:
        return connect(place, self._database, self._auth, doing)


def _keys_by_label(specs: Sequence[str]) -> dict[str, Key]:
    keys: dict[str, Key] = {}
    for label, name in map(split_property, specs):
        keys[label] = (*keys.get(label, ()), name)
    return keys


def _queries_by_name(queries: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    if isinstance(queries, Mapping):
        return dict(queries)
    by_name = {}
    for text in queries:
        name, _, query = text.partition("=")
        if not query or not name.strip() or "(" in name:
            raise PathembError(
                f"The query {text!r} has no name. Write it as NAME=MATCH ... RETURN a AS source, b AS target"
            )
        by_name[name.strip()] = query
    return by_name
