"""Vector indexes: listing, creating, awaiting and dropping them."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from neo4j.exceptions import ClientError

from pathemb.plugin import PathembError
from pathemb_neo4j.cypher import escaped
from pathemb_neo4j.database import Database

MOST_DIMENSIONS = 4096
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class VectorIndex:
    """An index of one property of a label. `state` and `failure` are the server's words."""

    name: str
    label: str
    property: str
    dimensions: int | None
    state: str = "ONLINE"
    failure: str = ""


def list_indexes(database: Database) -> list[VectorIndex]:
    query = """SHOW VECTOR INDEXES YIELD name, entityType, labelsOrTypes, properties, options, state, failureMessage
        WHERE entityType = 'NODE'
        RETURN name, labelsOrTypes[0], properties[0], options.indexConfig['vector.dimensions'], state, failureMessage"""
    return [VectorIndex(*row) for row in database.run(query)]


def check_server(database: Database) -> None:
    """Refuses a server that lacks what writing and the printed queries need."""
    try:
        database.value("RETURN vector.similarity.cosine([1.0], [1.0])")
    except ClientError as error:
        if not (error.code or "").endswith("SyntaxError"):
            raise
        raise PathembError("Writing vectors needs Neo4j 5.18 or later. Upgrade the server.") from None
    database.try_out("EXPLAIN MATCH (n) CALL db.create.setNodeVectorProperty(n, 'x', [1.0]) RETURN 1")


def check_may_create(database: Database, index: VectorIndex) -> None:
    _create(index, database.try_out)


def create_indexes(database: Database, indexes: Collection[VectorIndex]) -> None:
    """Creates those that are missing, and waits until all are online.

    It polls, since a query that waits would end at the server's transaction timeout.
    """
    for index in indexes:
        _create(index, lambda query: database.run(query, write=True))
    names = {index.name for index in indexes}
    while waiting := [each for each in list_indexes(database) if each.name in names and each.state != "ONLINE"]:
        for index in waiting:
            if index.state == "FAILED":
                cause = index.failure.partition("\n")[0]
                raise PathembError(f"The server could not build the index {index.name!r} ({cause}). Run this again.")
        time.sleep(_POLL_SECONDS)


def drop_index(database: Database, index: VectorIndex) -> None:
    database.run(f"DROP INDEX {escaped(index.name)} IF EXISTS", write=True)


def _create(index: VectorIndex, run: Callable[[str], object]) -> None:
    creation = f"""CREATE VECTOR INDEX {escaped(index.name)} IF NOT EXISTS
        FOR (n:{escaped(index.label)}) ON n.{escaped(index.property)}"""
    settings = f"`vector.dimensions`: {index.dimensions}, `vector.similarity_function`: 'cosine'"
    try:
        run(f"{creation} OPTIONS {{indexConfig: {{{settings}, `vector.quantization.enabled`: false}}}}")
    except ClientError as error:
        if "quantization" not in (error.message or ""):
            raise
        run(f"{creation} OPTIONS {{indexConfig: {{{settings}}}}}")  # Before 5.23, nothing is quantized.
