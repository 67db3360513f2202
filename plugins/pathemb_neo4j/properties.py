"""The properties and indexes that pathemb writes, and how it knows them again."""

from collections.abc import Sequence
from dataclasses import dataclass

from pathemb_neo4j.cypher import name

_ENDINGS = ("", "_target", "_query", "_model")


@dataclass(frozen=True)
class Properties:
    """`own` is a node's vector, `target` and `query` are the two forms for ranking, and `stamp` names the model.

    The stamp ends with a digest of the vector. If someone else then sets the property, it is no longer pathemb's.
    """

    own: str
    target: str
    query: str
    stamp: str

    @classmethod
    def called(cls, base: str) -> "Properties":
        return cls(*(base + ending for ending in _ENDINGS))

    def on(self, *titles: str) -> list[str]:
        """As Cypher, on the node `n`: some of the properties, or else all."""
        return [f"n.{name(title)}" for title in titles or (self.own, self.target, self.query, self.stamp)]

    @property
    def digest(self) -> str:
        own, query = self.on(self.own, self.query)
        vector = f"coalesce({own}, {query})"
        return f"' ' + toString(toInteger(CASE WHEN {vector} IS :: LIST<FLOAT NOT NULL> THEN {vector}[0] * 1e9 END))"

    @property
    def owner(self) -> str:
        """The fingerprint of the model that wrote to `n`, '?' if someone else did, or '' if nobody has."""
        *vectors, stamp = self.on()
        return f"""CASE WHEN coalesce({", ".join(vectors)}, {stamp}) IS NULL THEN ''
            WHEN {stamp} ENDS WITH {self.digest} THEN left({stamp}, 16)
            WHEN coalesce({", ".join(vectors)}) IS NULL AND {stamp} =~ '[0-9a-f]{{16}} -?[0-9]+' THEN 'emptied'
            ELSE '?' END"""

    @staticmethod
    def index(kind: str, title: str) -> str:
        return f"pathemb {kind}.{title}"


def written_names(titles: Sequence[str]) -> set[str]:
    """Those of a label's properties that come from an earlier write."""
    bases = [title.removesuffix(_ENDINGS[-1]) for title in titles if title.endswith(_ENDINGS[-1])]
    return {base + ending for base in bases if base in titles for ending in _ENDINGS}
