"""Connecting to a database, whose failures come out as one clear message."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import neo4j
from neo4j.exceptions import DriverError, Neo4jError

from pathemb.plugin import PathembError
from pathemb_neo4j.database import Database, is_out_of_memory, is_timeout, retrying


@dataclass(frozen=True)
class Url:
    """The parts of a Neo4j URL. `address` holds no secret."""

    address: str
    auth: tuple[str, str] | None = field(repr=False)
    database: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        """What the text leaves out comes from the environment, and a bare ``neo4j://`` is NEO4J_URI."""
        if not text.partition("://")[2]:
            text = os.environ.get("NEO4J_URI", "")
            if "://" not in text:
                raise PathembError("The URL names no server, and NEO4J_URI has no URL. Write neo4j://localhost.")
        # A password may hold any character, so it is split off before the rest is parsed.
        scheme, _, rest = text.partition("://")
        credentials, _, location = rest.rpartition("@")
        parts = urlsplit(f"{scheme.lower()}://{location}")
        is_host_and_port = re.fullmatch(r"(\[.*\]|[^:]+)(:\d{1,5})?", parts.netloc)
        if not is_host_and_port or re.search("pass|pwd", parts.query, re.IGNORECASE):
            raise PathembError("Cannot read the URL. Write it as neo4j://user:password@host:7687/database.")
        address = parts._replace(path="", fragment="").geturl()
        return cls(address, _auth(credentials), unquote(parts.path.strip("/")))


def _auth(credentials: str) -> tuple[str, str] | None:
    given_user, colon, given_password = credentials.partition(":")
    user = unquote(given_user) or os.environ.get("NEO4J_USERNAME") or "neo4j"
    password = unquote(given_password) if colon else os.environ.get("NEO4J_PASSWORD")
    return None if password is None else (user, password)


@contextmanager
def connect(place: Any, database: str | None, auth: Any, doing: str) -> Iterator[Database]:
    """The database of a driver or a URL. `doing` names the work for a message, as in "while reading"."""
    if not isinstance(place, str | neo4j.Driver):
        raise PathembError(f"A {type(place).__name__} is not a connection. Pass a neo4j.Driver or a URL.")
    address = "Neo4j"
    with ExitStack() as stack:
        try:
            if isinstance(place, neo4j.Driver):
                driver = place
            else:
                url = Url.parse(place)
                address = url.address
                database = database or url.database
                driver = stack.enter_context(_open_driver(address, auth or url.auth))
            connected = _find_database(driver, database or os.environ.get("NEO4J_DATABASE") or None)
        except Neo4jError as error:
            raise PathembError(f"{address}: {_explain(error)}") from None
        except (DriverError, ValueError) as error:
            raise _unreachable(f"Cannot reach {address}", error) from None
        try:
            yield connected
        except Neo4jError as error:
            raise PathembError(f"{address} while {doing}: {_explain(error)}") from None
        except DriverError as error:
            raise _unreachable(f"Lost the connection to {address} while {doing}", error) from None


def _open_driver(address: str, auth: Any) -> neo4j.Driver:
    if not isinstance(auth, tuple | list | neo4j.Auth | None) and not hasattr(auth, "get_auth"):
        raise PathembError("The option auth takes a user and a password. Set NEO4J_USERNAME and NEO4J_PASSWORD.")
    return neo4j.GraphDatabase.driver(
        address,
        auth=tuple(auth) if isinstance(auth, list) else auth,
        connection_timeout=10,
        telemetry_disabled=True,
    )


def _find_database(driver: neo4j.Driver, name: str | None) -> Database:
    """Without a `name`, the server says which is the user's home database."""

    def ask() -> str | None:
        with driver.session(database=name, default_access_mode=neo4j.READ_ACCESS) as session:
            return session.run("RETURN 1").consume().database

    # A mistyped address is reported at once.
    return Database(driver, retrying(ask, after_lost_connection=False))


def _unreachable(what_happened: str, error: Exception) -> PathembError:
    cause = str(error).partition("\n")[0].rstrip(".:")
    if "CERTIFICATE_VERIFY_FAILED" in "".join(traceback.format_exception(error)):
        cause = "its certificate is not trusted; neo4j+ssc:// accepts a self-signed one"
    return PathembError(f"{what_happened} ({cause}). Check the server and the URL, and run this again.")


def _explain(error: Neo4jError) -> str:
    code = error.code or ""
    message = (error.message or "").partition("\n")[0].rstrip(".")
    if code.endswith("AuthenticationRateLimit"):
        return "too many wrong passwords. Wait a few seconds, and check NEO4J_PASSWORD."
    if code.endswith("Unauthorized"):
        return "the user name or password is wrong or missing. Set NEO4J_USERNAME and NEO4J_PASSWORD."
    if code.endswith("DatabaseNotFound"):
        return f"{message}. Check --database and NEO4J_DATABASE."
    if re.search("Forbidden|ReadOnly|NotALeader|AccessMode", code):
        return f"this may not write: {message}. Use an account and a database that allow it, and only reading queries."
    if is_out_of_memory(error):
        return f"the server ran out of memory: {message}. Give it a larger heap."
    if is_timeout(error):
        return "a query took longer than the server allows. Raise its setting db.transaction.timeout."
    return f"{message} ({code}). Put that right, and run this again."
