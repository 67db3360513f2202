"""Running queries on one database: again after a passing fault, and in smaller batches where they are too large."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import neo4j
from neo4j.exceptions import DriverError, Neo4jError

Result = TypeVar("Result")

RETRY_SECONDS = 30.0  # As long as the driver's own retries, which outlast a cluster's leader election.
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 3.0
_THREADS = 3


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, Neo4jError) and "Memory" in (error.code or "")


def is_timeout(error: Exception) -> bool:
    return isinstance(error, Neo4jError) and "TransactionTimedOut" in (error.code or "")


def is_forbidden(error: Neo4jError) -> bool:
    return (error.code or "").endswith("Forbidden")


def _is_too_large(error: Exception) -> bool:
    return is_out_of_memory(error) or is_timeout(error)


def retrying(attempt: Callable[[], Result], *, after_lost_connection: bool = True) -> Result:
    """Repeats `attempt` through passing faults. The driver's own retries would also repeat a query that is too large.

    Args:
        attempt: Runs one transaction.
        after_lost_connection: Whether to repeat it when nobody knows if it was committed.
    """
    deadline = time.monotonic() + RETRY_SECONDS
    pause = _FIRST_PAUSE
    while True:
        try:
            return attempt()
        except (Neo4jError, DriverError) as error:
            is_passing = error.is_retryable() and not _is_too_large(error)
            is_safe = after_lost_connection or isinstance(error, Neo4jError)
            if not is_passing or not is_safe or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


class Database:
    """One database of a server or a cluster. Each query sees the writes before it, on whichever server it runs."""

    def __init__(self, driver: neo4j.Driver, name: str | None) -> None:
        self.driver = driver
        self.name = name
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager()

    def session(self, *, write: bool = False) -> neo4j.Session:
        return self.driver.session(
            database=self.name,
            default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
            bookmark_manager=self._bookmarks,
            notifications_min_severity="OFF",
        )

    def run(self, query: str, *, write: bool = False, repeatable: bool = True, **parameters: Any) -> list[Any]:
        """The records of a query. One that is not `repeatable` would do harm if it were committed twice."""

        def attempt() -> list[Any]:
            with self.session(write=write) as session:
                return list(session.run(query, parameters))

        return retrying(attempt, after_lost_connection=repeatable)

    def value(self, query: str, **parameters: Any) -> Any:
        """The first value of the first record."""
        return self.run(query, **parameters)[0][0]

    def relationship_types(self) -> list[str]:
        return sorted(self.value("CALL db.relationshipTypes() YIELD relationshipType RETURN collect(relationshipType)"))

    def columns(self, query: str) -> list[str]:
        """The names of what a query would return."""

        def attempt() -> list[str]:
            with self.session() as session:
                return list(session.run(f"EXPLAIN {query}").keys())

        return retrying(attempt)

    def try_out(self, query: str) -> None:
        """Raises what a write would, and changes nothing."""

        def attempt() -> None:
            with self.session(write=True) as session, session.begin_transaction() as transaction:
                transaction.run(query).consume()
                transaction.rollback()

        retrying(attempt)

    def last_commit(self) -> frozenset[str]:
        """A value that changes whenever anyone writes to the database."""

        def attempt() -> frozenset[str]:
            with self.session() as session:
                session.run("RETURN 1").consume()
                return session.last_bookmarks().raw_values

        return retrying(attempt)


def in_batches(job: Callable[[slice], Result], count: int, size: int, *, threads: int = _THREADS) -> list[Result]:
    """Calls `job` on slices of ``range(count)``, a few at a time, and returns the results in order.

    The slices start with `size` entries, and shrink whenever the server runs out of memory or time.
    """
    size = max(size, 1)

    def attempt(start: int, end: int) -> list[Result]:
        nonlocal size
        if end - start <= size:
            try:
                return [job(slice(start, end))]
            except Neo4jError as error:
                if not _is_too_large(error) or end - start == 1:
                    raise
                size = min(size, (end - start + 1) // 2)
        middle = (start + end) // 2
        return attempt(start, middle) + attempt(middle, end)

    starts = range(0, count, size)
    ends = [*starts[1:], count]
    if threads == 1:  # No batch may start after an earlier one has failed.
        return [result for start, end in zip(starts, ends, strict=False) for result in attempt(start, end)]
    pool = ThreadPoolExecutor(threads)
    try:
        return [result for results in pool.map(attempt, starts, ends) for result in results]
    finally:
        pool.shutdown(cancel_futures=True)
