"""A connection to one database, whose failures come out as one clear message."""

import os
import re
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import neo4j
from neo4j import exceptions

from pathemb.plugin import PathembError

Result = TypeVar("Result")

_RETRIES = 4
_THREADS = 3


def _is_out_of_memory(error: exceptions.Neo4jError) -> bool:
    return "Memory" in (error.code or "")


class Database:
    def __init__(self, driver: neo4j.Driver, name: str | None) -> None:
        self._driver, self._name = driver, name
        self.bookmarks = neo4j.GraphDatabase.bookmark_manager()

    def session(self, *, write: bool = False) -> neo4j.Session:
        """Writes always go through `bookmarks`, so that a later read sees them on any server of a cluster."""
        return self._driver.session(
            database=self._name,
            default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
            bookmark_manager=self.bookmarks,
            notifications_min_severity="OFF",
        )

    def run(self, query: str, *, write: bool = False, repeatable: bool = True, **parameters: Any) -> list[Any]:
        """Retries passing faults. The driver's own retries would also repeat a query that is too large, for 30 s."""
        for attempt in range(_RETRIES):
            try:
                with self.session(write=write) as session:
                    return list(session.run(query, parameters))
            except (exceptions.Neo4jError, exceptions.DriverError) as error:
                refused = isinstance(error, exceptions.Neo4jError)  # Otherwise it may have been committed.
                too_large = isinstance(error, exceptions.Neo4jError) and _is_out_of_memory(error)
                if too_large or not error.is_retryable() or not (repeatable or refused) or attempt == _RETRIES - 1:
                    raise
                time.sleep(0.2 * 2**attempt)
        raise AssertionError

    def value(self, query: str, **parameters: Any) -> Any:
        return self.run(query, **parameters)[0][0]

    def try_out(self, query: str) -> None:
        """Raises what a write would, and changes nothing."""
        with self.session(write=True) as session, session.begin_transaction() as transaction:
            transaction.run(query).consume()
            transaction.rollback()

    def last_commit(self) -> frozenset[str]:
        with self.session() as session:
            session.run("RETURN 1").consume()
            return session.last_bookmarks().raw_values

    def in_batches(
        self, job: Callable[[slice], Result], count: int, size: int, *, threads: int = _THREADS
    ) -> list[Result]:
        """Calls `job` on slices of a range, a few at a time. Where the server runs out of memory, they shrink."""

        def attempt(start: int, end: int) -> list[Result]:
            nonlocal size
            if end - start <= size:
                try:
                    return [job(slice(start, end))]
                except exceptions.Neo4jError as error:
                    if not _is_out_of_memory(error) or end - start == 1:
                        raise
                    size = min(size, (end - start + 1) // 2)
            return attempt(start, (start + end) // 2) + attempt((start + end) // 2, end)

        pool, starts = ThreadPoolExecutor(threads), range(0, count, size)
        try:
            batches = pool.map(attempt, starts, [*starts[1:], count])
            return [result for batch in batches for result in batch]
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def connect(place: Any, database: str | None, auth: Any, doing: str) -> Iterator[Database]:
    """`place` is a driver or a URL. What a URL leaves out comes from the environment: ``neo4j://`` is NEO4J_URI."""
    address, connected = "Neo4j", False
    try:
        with ExitStack() as stack:
            driver, in_url = place, ""
            if not isinstance(place, neo4j.Driver):
                address, from_url, in_url = _settings(place)
                options: dict[str, Any] = {"connection_timeout": 10, "telemetry_disabled": True}
                driver = stack.enter_context(neo4j.GraphDatabase.driver(address, auth=auth or from_url, **options))
            with driver.session(database=database or in_url or os.environ.get("NEO4J_DATABASE") or None) as session:
                # One attempt only, since a few wrong passwords lock the user out. It also names the home database.
                name = session.run("RETURN 1").consume().database
            address, connected = f"{address} while {doing}", True
            yield Database(driver, name)
    except exceptions.Neo4jError as error:
        raise PathembError(f"{address}: {_explain(error)}") from None
    except (exceptions.DriverError, ValueError) as error:
        if connected and isinstance(error, ValueError):
            raise
        lost = "Lost the connection to" if connected else "Cannot reach"
        cause = str(error).partition("\n")[0].rstrip(".:")
        if "CERTIFICATE_VERIFY_FAILED" in "".join(traceback.format_exception(error)):
            cause = "its certificate is not trusted; neo4j+ssc:// accepts a self-signed one"
        raise PathembError(f"{lost} {address} ({cause}). Check the server and the URL, and run this again.") from None


def _settings(place: Any) -> tuple[str, tuple[str, str] | None, str]:
    """The address without any secret, the user and password, and the database."""
    if not isinstance(place, str):
        raise PathembError(f"A {type(place).__name__} is not a connection. Pass a neo4j.Driver or a URL.")
    if not place.partition("://")[2]:
        place = os.environ.get("NEO4J_URI") or ""
        if "://" not in place:
            raise PathembError("The URL names no server, and NEO4J_URI has no URL. Write neo4j://localhost.")
    # A password may hold any character, so it is split off before the rest is parsed.
    scheme, _, rest = place.partition("://")
    credentials, _, location = rest.rpartition("@")
    user, has_password, password = credentials.partition(":")
    url = urlsplit(f"{scheme.lower()}://{location}")
    if not re.fullmatch(r"(\[.*\]|[^:]+)(:\d{1,5})?", url.netloc) or re.search("pass|pwd", url.query, re.IGNORECASE):
        raise PathembError("Cannot read the URL. Write it as neo4j://user:password@host:7687/database.")
    user = unquote(user) or os.environ.get("NEO4J_USERNAME") or "neo4j"
    secret = unquote(password) if has_password else os.environ.get("NEO4J_PASSWORD")
    return (
        url._replace(path="", fragment="").geturl(),
        None if secret is None else (user, secret),
        unquote(url.path.strip("/")),
    )


def _explain(error: exceptions.Neo4jError) -> str:
    code, message = error.code or "", (error.message or "").partition("\n")[0].rstrip(".")
    if code.endswith("AuthenticationRateLimit"):
        return "too many wrong passwords. Wait a few seconds, and check NEO4J_PASSWORD."
    if code.endswith("Unauthorized"):
        return "the user name or password is wrong or missing. Set NEO4J_USERNAME and NEO4J_PASSWORD."
    if code.endswith("DatabaseNotFound"):
        return f"{message}. Check --database and NEO4J_DATABASE."
    if re.search("Forbidden|ReadOnly|NotALeader|AccessMode", code):
        return f"this may not write: {message}. Use an account and a database that allow it, and only reading queries."
    if _is_out_of_memory(error):
        return f"the server ran out of memory: {message}. Give it a larger heap."
    return f"{message} ({code}). Put that right, and run this again."
