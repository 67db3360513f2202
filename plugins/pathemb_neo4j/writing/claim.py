"""One write at a time, and a trace of any that did not finish.

A writer creates a node that claims its subject, renews it as it works, and deletes it when it is done. Two writers
that claim a subject at once see each other's nodes, withdraw, and try again after a random pause. The claim of a
writer that failed or was killed lapses, and its node stays until a later write completes the work.
"""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from neo4j.exceptions import DriverError, Neo4jError

from pathemb.plugin import PathembError
from pathemb_neo4j.cypher import CLAIM
from pathemb_neo4j.database import Database

LEASE_SECONDS = 30.0
_RENEWALS_PER_LEASE = 10

_OURS = f"MATCH (ours:{CLAIM} {{holder: $holder}})"
_OTHERS = f"MATCH (other:{CLAIM} {{subject: $subject}}) WHERE other.holder <> $holder"
_RENEW = "SET ours.expires = datetime.realtime() + duration({milliseconds: $lease})"


def was_left_unfinished(database: Database, subject: str) -> bool:
    return bool(database.value(f"MATCH (n:{CLAIM} {{subject: $subject}}) RETURN count(n)", subject=subject))


def check_may_claim(database: Database) -> None:
    database.try_out(f"CREATE (n:{CLAIM} {{subject: '', holder: '', expires: datetime()}}) DELETE n")


@contextmanager
def claimed(database: Database, subject: str) -> Iterator["ClaimedDatabase"]:
    """Waits until nobody else is writing `subject`, and keeps others from doing so."""
    ours = ClaimedDatabase(database, subject)
    try:
        ours.acquire()
        with _heartbeat(ours):
            yield ours
    except BaseException:
        ours.give_up()
        raise
    ours.finish()


@contextmanager
def _heartbeat(ours: "ClaimedDatabase") -> Iterator[None]:
    """Renews the claim while the client computes, or waits for a slow query."""
    is_over = threading.Event()

    def beat() -> None:
        while not is_over.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with suppress(PathembError, Neo4jError, DriverError):  # The writer's next query meets the same fault.
                ours.renew()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


class ClaimedDatabase(Database):
    """A database whose queries fail once another writer has taken over its claim.

    `is_resuming` says that an earlier write of the subject did not finish.
    """

    def __init__(self, database: Database, subject: str) -> None:
        super().__init__(database.driver, database.name)
        self.is_resuming = False
        self._claim: dict[str, Any] = {
            "subject": subject,
            "holder": secrets.token_hex(8),
            "lease": round(1000 * LEASE_SECONDS),
        }
        self._renewed_at = time.monotonic()
        self._has_written = False

    def run(self, query: str, *, write: bool = False, repeatable: bool = True, **parameters: Any) -> list[Any]:
        if time.monotonic() - self._renewed_at > LEASE_SECONDS / 2:
            self.renew()
        self._has_written |= write
        return super().run(query, write=write, repeatable=repeatable, **parameters)

    def acquire(self) -> None:
        while not self._try_to_acquire():
            time.sleep(random.uniform(0.2, 1))
        self._renewed_at = time.monotonic()
        # A writer that only stalled can no longer find its node, and stops.
        self.is_resuming = bool(self._run_on_claim(f"{_OTHERS} SET other.holder = '' RETURN 1"))

    def renew(self) -> None:
        if not self._run_on_claim(f"{_OURS} {_RENEW} RETURN 1"):
            raise PathembError("This write stalled, and another has taken over. Run it again if it is still wanted.")
        self._renewed_at = time.monotonic()

    def finish(self) -> None:
        self._run_on_claim(f"MATCH (n:{CLAIM} {{subject: $subject}}) WHERE n.holder IN ['', $holder] DELETE n")

    def give_up(self) -> None:
        """Lets the next writer start at once. There is one attempt, since the server may be gone."""
        ending = "SET ours.holder = '', ours.expires = datetime.realtime()" if self._has_written else "DELETE ours"
        with suppress(Neo4jError, DriverError), self.session(write=True) as session:
            session.run(f"{_OURS} {ending}", self._claim).consume()

    def _try_to_acquire(self) -> bool:
        rivals = f"{_OTHERS} AND other.expires > datetime.realtime() RETURN 1"
        if self._run_on_claim(rivals):
            return False
        self._run_on_claim(f"MERGE (ours:{CLAIM} {{subject: $subject, holder: $holder}}) {_RENEW}")
        if self._run_on_claim(rivals):
            self._run_on_claim(f"{_OURS} DELETE ours")
            return False
        return True

    def _run_on_claim(self, query: str) -> list[Any]:
        """Always as a write, since only a cluster's leader is sure to have seen a rival's claim."""
        return super().run(query, write=True, **self._claim)
