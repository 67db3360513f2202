"""What an adapter can do, and how the one for a source or destination is found."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any

from pathemb.errors import PathembError, unknown

if TYPE_CHECKING:
    import polars as pl

    from pathemb.arrays import Array
    from pathemb.graph import Graph
    from pathemb.graph.keys import Keys
    from pathemb.model import Model

GROUP = "pathemb.adapters"


@dataclass(frozen=True)
class Selection:
    """The part of a source that is wanted; None means all. An adapter may read more, and the core trims it.

    `weight` names the edge property that holds weights; None means ``weight``, where there is one. `properties`
    holds pairs of a node type and a property name.
    """

    types: Sequence[str] | None = None
    relations: Sequence[str] | None = None
    weight: str | None = None
    properties: Sequence[tuple[str, str]] | None = None
    time: str | None = None

    def edge_time(self, relation: str) -> str | None:
        """The edge property or column that holds a relation's times, if the user named one for it."""
        if self.time is None or "." not in self.time:
            return self.time
        owner, _, name = self.time.rpartition(".") if "." in relation else self.time.partition(".")
        return name if owner.lower() == relation.lower() else None


@dataclass(frozen=True)
class Written:
    """What a write did, for the report: plain lines, and Cypher queries by title."""

    lines: Sequence[str] = ()
    queries: Mapping[str, str] = field(default_factory=dict)


class Adapter:
    """Reads and writes one kind of place. Subclasses override what that place can do.

    An adapter's options are the keyword arguments of its constructor. Each method takes the source or destination
    as the user gave it. `adds_to_destination` says that writing vectors keeps what the destination holds.
    """

    adds_to_destination = False

    @classmethod
    def recognizes(cls, place: Any) -> bool:
        """False passes a place with this adapter's ending on to the next adapter that claims it."""
        return True

    def read(self, source: Any, selection: Selection) -> Graph:
        raise self._cannot("read a graph from")

    def test_files(self, source: Any) -> tuple[Any, Any] | None:
        """The features and the candidates of test items that the source keeps apart from its graph."""
        return None

    def read_links(self, source: Any, known: Keys) -> pl.DataFrame:
        """A file of features or candidates, as the columns `id`, `node`, `value` and `line`. `known` has node names."""
        raise self._cannot("read features or candidates from")

    def read_vectors(self, source: Any) -> tuple[Keys, Array]:
        raise self._cannot("read vectors from")

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        raise self._cannot("write a graph to")

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        """Raise now, before training, whatever `write_vectors` would raise after it. `graph.task` is the task."""

    def write_vectors(self, model: Model, destination: Any) -> Written:
        raise self._cannot("write vectors to")

    def _cannot(self, action: str) -> PathembError:
        return PathembError(f"{type(self).__name__} cannot {action} this kind of place. Choose another format.")


def find_adapter(place: object) -> type[Adapter]:
    """Imports only the adapter that claims `place`, so a broken plugin spoils nothing else."""
    installed = {entry.name: entry for entry in entry_points(group=GROUP)}
    claims = list(_claims(place))
    for claim in claims:
        if claim in installed and (adapter := _imported(installed[claim])).recognizes(place):
            return adapter
    family, _, name = claims[0].partition(".")
    choices = [other.partition(".")[2] for other in installed if other.startswith(f"{family}.")]
    raise unknown("adapter for the URL scheme" if family == "url" else "adapter for objects of", name, choices)


def _imported(entry: EntryPoint) -> type[Adapter]:
    try:
        adapter: type[Adapter] = entry.load()
    except Exception as error:
        raise PathembError(f"The adapter {entry.value} failed to load: {error}. Reinstall its package.") from error
    return adapter


def _claims(place: object) -> Iterator[str]:
    """The entry-point names that could handle `place`, best first."""
    if isinstance(place, list | tuple) and place and not isinstance(place[0], list | tuple):
        yield from _claims(place[0])
    elif isinstance(place, Mapping) and place:
        yield from _claims(next(iter(place.values())))
    elif not isinstance(place, str | os.PathLike):
        yield from (f"object.{kind.__module__.partition('.')[0]}" for kind in type(place).__mro__)
    elif scheme := re.match(r"([a-z][a-z0-9]+)[+a-z]*://", text := os.fspath(place).lower()):
        yield f"url.{scheme[1]}"
    else:
        # A table's columns follow its name, as in citations.csv:citing=Paper,cited=Paper.
        yield from (f"file.{ending}" for ending in re.findall(r"\.(\w+)(?:\.gz)?(?=:|$)", text))
        yield "file"
