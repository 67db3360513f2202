"""The Neo4j adapter and its options."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pathemb.plugin import Adapter, Graph, Model, PathembError, Selection, Task, Written, load_like, split_property
from pathemb_neo4j.connection import connect
from pathemb_neo4j.database import Database
from pathemb_neo4j.properties import Properties
from pathemb_neo4j.reading.catalogue import Key
from pathemb_neo4j.reading.graph import GraphReader
from pathemb_neo4j.writing.destination import keys_in_neo4j
from pathemb_neo4j.writing.export import Export
from pathemb_neo4j.writing.new_graph import create_graph


class Neo4jAdapter(Adapter):
    """Reads from and writes to the database of a URL or a ``neo4j.Driver``.

    Args:
        database: The database's name, if it is not in the URL or NEO4J_DATABASE, and not the user's home database.
        auth: A user and a password, or anything else that the driver takes as `auth`.
        keys: The properties that tell a label's nodes apart, as in ``["Author.orcid"]``.
        queries: Cypher that returns `source`, `target` and perhaps `weight`, by the name of the relation it makes.
        property: The stem of the names that results are written under.
        overwrite: Whether to replace properties and indexes that are the user's, or another task's.
        dry_run: Whether to only say what would be written and removed.
        predictions: How many predicted relationships each item gets. None renews those that are there.
        remove: Whether to remove what was written under `property`, and write nothing.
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
        property: str = "embedding",
        overwrite: bool = False,
        dry_run: bool = False,
        predictions: int | None = None,
        remove: bool = False,
        tolerance: float = 0.1,
        earlier_keys: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if not isinstance(tolerance, int | float) or not 0 <= tolerance < 1:
            raise PathembError(f"The tolerance is {tolerance!r}. Use a number from 0 to less than 1.")
        if not isinstance(predictions, int | None) or (predictions or 0) < 0:
            raise PathembError(f"The number of predictions is {predictions!r}. Use a whole number, or 0 for none.")
        if not isinstance(property, str) or not property:
            raise PathembError(f"{property!r} cannot be a property's name. Choose another --property.")
        self._database = database
        self._auth = auth
        self._keys = _keys_by_label([keys] if isinstance(keys, str) else keys)
        self._earlier_keys = {label: tuple(key) for label, key in (earlier_keys or {}).items()}
        self._queries = _queries_by_name([queries] if isinstance(queries, str) else queries)
        self._remove = remove
        self._export = Export(Properties(property), self._keys, predictions, tolerance, overwrite, dry_run)

    def read(self, source: Any, selection: Selection) -> Graph:
        with self._connect(source, "reading") as database:
            return GraphReader(database, selection, self._keys, self._earlier_keys, self._queries).read()

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        with self._connect(destination, "creating the graph") as database:
            return Written(create_graph(database, graph, dry_run=self._export.dry_run))

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        with self._connect(destination, "checking that it can be written") as database:
            self._export.check(database, graph, dim)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        with self._connect(destination, "writing") as database:
            if self._remove:
                return self._export.remove(database, model)
            return self._export.write(database, model, _current_items(database, model))

    def _connect(self, place: Any, doing: str) -> AbstractContextManager[Database]:
        return connect(place, self._database, self._auth, doing)


def _current_items(database: Database, model: Model) -> Task | None:
    """The task's items as the database has them now, if the model was trained on one, so that later ones count."""
    earlier_keys = keys_in_neo4j(model.graph)
    if model.task is None or not earlier_keys:
        return model.task
    graph = load_like(model.graph, database.driver, database=database.name, earlier_keys=earlier_keys, time=None)
    return model.items(graph)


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
