"""What an adapter can do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.model import Model


@dataclass(frozen=True)
class Selection:
    """The part of a source that is wanted; None means all. An adapter may read more, and the core trims it.

    Attributes:
        types: The node types.
        relations: The names of the relations.
        weight: The edge property that holds weights. None means ``weight``, where there is one.
        properties: Pairs of a node type and a property name. The pair of a time such as ``RATED.at`` is among them,
            though it names no node type.
        named: The pairs that the user named, also where all properties are wanted.
        categories: Those of them whose values become nodes, or are labels to predict.
        time: The user's name for the times. See `edge_time`.
    """

    types: Sequence[str] | None = None
    relations: Sequence[str] | None = None
    weight: str | None = None
    properties: Sequence[tuple[str, str]] | None = None
    time: str | None = None
    named: Sequence[tuple[str, str]] = ()
    categories: Sequence[tuple[str, str]] = ()

    def edge_time(self, relation: str) -> str | None:
        """The edge property or column that holds the times of `relation`, if the user named one for it."""
        if self.time is None or "." not in self.time:
            return self.time
        prefix = f"{relation}."
        return self.time[len(prefix) :] if self.time.lower().startswith(prefix.lower()) else None


@dataclass(frozen=True)
class Written:
    """What a write did, for the report: plain lines, and Cypher queries by title."""

    lines: Sequence[str] = ()
    queries: Mapping[str, str] = field(default_factory=dict)


class Adapter:
    """Reads and writes one kind of place. Subclasses override what that place can do.

    An adapter's options are the keyword arguments of its constructor. Each method takes the source or destination
    as the user gave it.

    Attributes:
        adds_to_destination: Whether writing vectors keeps all that the destination holds. If it does not, the core
            lets the adapter replace only a file that pathemb wrote.
    """

    adds_to_destination = False

    @classmethod
    def recognizes(cls, place: Any) -> bool:
        """False passes a `place` with this adapter's ending on to the next adapter that claims it."""
        return True

    def read(self, source: Any, selection: Selection) -> Graph:
        """The graph at `source`, or at least the part of it that `selection` asks for."""
        raise self._cannot("read a graph from")

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        """Write `graph` to `destination`, so that `read` gives it back."""
        raise self._cannot("write a graph to")

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        """Raise now, before training, whatever `write_vectors` would raise after it, and change nothing.

        Args:
            graph: The graph to be trained on. `task_of` gives its task.
            dim: The length of the vectors.
            destination: Where they will go.
        """
        if type(self).write_vectors is Adapter.write_vectors:
            raise self._cannot("write vectors to")

    def write_vectors(self, model: Model, destination: Any) -> Written:
        """Write the vectors of `model` to `destination`."""
        raise self._cannot("write vectors to")

    def _cannot(self, action: str) -> PathembError:
        return PathembError(f"{type(self).__name__} cannot {action} this kind of place. Choose another format.")
