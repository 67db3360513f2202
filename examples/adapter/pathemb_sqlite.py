"""Reads a SQLite table edges(source, target, weight), and writes vectors to a new table beside it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pathemb.plugin import Adapter, Graph, Keys, Model, PathembError, Relation, Selection, Written


@contextmanager
def _opened(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=rw", uri=True)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise PathembError(f"{path}: {error}. It needs a table called edges, and none called vectors.") from error


class SQLiteAdapter(Adapter):
    adds_to_destination = True

    def __init__(self, node_type: str = "Node") -> None:
        self._kind = node_type

    def read(self, source: str, selection: Selection) -> Graph:
        with _opened(source) as database:
            rows = database.execute("SELECT source, target, weight FROM edges").fetchall()
        sources, targets, weights = ([row[column] for row in rows] for column in range(3))
        keys = Keys(sources + targets).unique()
        ends = keys.find(sources), keys.find(targets)
        relation = Relation.from_edges(self._kind, "edges", self._kind, *ends, weights, shape=(len(keys), len(keys)))
        return Graph({self._kind: keys}, (relation,))

    def write_vectors(self, model: Model, destination: str) -> Written:
        keys, vectors = model.vectors(self._kind)
        with _opened(destination) as database:
            database.execute("CREATE TABLE vectors (key, vector BLOB)")
            database.executemany("INSERT INTO vectors VALUES (?, ?)", zip(keys, map(bytes, vectors), strict=True))
        return Written([f"Wrote {len(keys):,} vectors to {destination}."])
