"""The part of a model that looks up vectors by node."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError, checked_count, examples
from pathemb.graph import Graph, Keys
from pathemb.ranking.answers import Patterns, SomeKeys, each, marked, names_of
from pathemb.ranking.index import ExactIndex
from pathemb.ranking.neighbours import cosine_index, nearest, reached_from
from pathemb.storage.scratch import taken

_ROWS_AT_ONCE = 65_536


class NodeVectors(ABC):
    """A vector for each trained node of a graph."""

    graph: Graph

    @property
    @abstractmethod
    def dim(self) -> int:
        """The length of a vector."""

    def vectors(self, node_type: str) -> tuple[Keys, Array]:
        """The keys and vectors of the trained nodes of `node_type`. A node without edges has none."""
        node_type = self.graph.node_type(node_type)
        table = self._own_vectors(node_type)[:, : self.dim]
        trained = self._trained(node_type)
        if trained.all():
            table.flags.writeable = False
            return self.graph.nodes[node_type], table
        positions = np.flatnonzero(trained)
        return self.graph.nodes[node_type].take(positions), taken(table, positions)

    def vector_count(self, node_type: str) -> int:
        """How many nodes of `node_type` have a vector."""
        return int(self._trained(node_type).sum())

    def vector_pieces(self, node_type: str, rows: int = _ROWS_AT_ONCE) -> Iterator[tuple[Array, Array]]:
        """The positions and vectors of the trained nodes of `node_type`, up to `rows` at a time."""
        positions = np.flatnonzero(self._trained(node_type))
        for start in range(0, len(positions), rows):
            some = positions[start : start + rows]
            yield some, self._vectors_at(node_type, some)[:, : self.dim]

    def vector(self, node_type: str, key: Hashable) -> Array:
        """The vector of the node with this `node_type` and `key`."""
        node_type = self.graph.node_type(node_type)
        return self._vectors_at(node_type, np.array([self._position(node_type, key)]))[0, : self.dim]

    def matrix(self, nodes: Iterable[Hashable], node_type: str | None = None, *, missing: float | None = None) -> Array:
        """The vectors of some nodes, as the rows of one array in the order given.

        Args:
            nodes: Keys, such as a NetworkX graph's nodes or ``range(n)``.
            node_type: Their type. It is needed only if nodes of several types have one of the keys.
            missing: What fills the row of a node that has no vector, such as 0 or NaN. By default that is an error.
        """
        wanted = Keys(nodes)
        own_types = [name for name in self.graph.nodes if name not in self.graph.derived]
        vectors = np.full((len(wanted), self.dim), np.nan if missing is None else missing, np.float32)
        is_node = np.zeros(len(wanted), bool)
        has_vector = np.zeros(len(wanted), bool)
        for name in own_types if node_type is None else [self.graph.node_type(node_type)]:
            found = self.graph.nodes[name].match(self.graph.spelled(name, wanted))
            if len(twice := np.flatnonzero(is_node & (found >= 0))):
                raise PathembError(f"Nodes of several types have the key {wanted[twice[0]]!r}. Pass a node_type.")
            is_node |= found >= 0
            rows = np.flatnonzero(np.append(self._trained(name), False)[found])
            vectors[rows] = self._vectors_at(name, found[rows])[:, : self.dim]
            has_vector[rows] = True
        if missing is None and not has_vector.all():
            lacking = examples(wanted.take(np.flatnonzero(~has_vector)))
            raise PathembError(
                f"The nodes {lacking} are unknown or have no edges. Pass missing=0 to get zeros for them."
            )
        return vectors

    def similar(
        self,
        node_type: str,
        key: Hashable,
        k: int = 10,
        *,
        among: str | None = None,
        exclude: Patterns = (),
        only: SomeKeys = None,
    ) -> list[tuple[Any, float]]:
        """The nodes nearest to one, as pairs of a key and a cosine.

        Args:
            node_type: The node's type.
            key: Its key.
            k: How many to list.
            among: Their type, if it is not the node's own.
            exclude: Paths, such as ``Author-Paper-Author``. All that they reach from the node is left out.
            only: The keys of the only nodes to choose among.
        """
        node_type = self.graph.node_type(node_type)
        among = self.graph.node_type(among or node_type)
        position = self._position(node_type, key)
        exclusions = reached_from(self.graph, node_type, position, among, each(exclude))
        exclusions = replace(exclusions, is_allowed=marked(self.graph, among, only))
        if among not in self._cosine_indexes:
            self._cosine_indexes[among] = cosine_index(self._own_vectors(among), self._trained(among))
        vector = self._vectors_at(node_type, np.array([position]))[0]
        positions, cosines = nearest(self._cosine_indexes[among], vector, checked_count(k), exclusions)
        return list(zip(self.graph.nodes[among].take(positions), cosines.tolist(), strict=True))

    def names(self, node_type: str, keys: Iterable[Hashable]) -> list[str | None]:
        """The name or title of each of the `keys` of `node_type`, from the `name` that the graph was loaded with."""
        wanted = Keys(keys)
        names = names_of(self.graph, self.graph.node_type(node_type), wanted)
        return [None] * len(wanted) if names is None else names.to_list()

    @abstractmethod
    def _own_vectors(self, node_type: str) -> Array:
        """A row for each node of a type, padded to whole cache lines."""

    def _vectors_at(self, node_type: str, positions: Array) -> Array:
        """A copy of some of those rows."""
        return np.asarray(self._own_vectors(node_type)[positions])

    @abstractmethod
    def _trained(self, node_type: str) -> Array:
        """Marks the nodes of a type that have a vector."""

    @cached_property
    def _cosine_indexes(self) -> dict[str, ExactIndex]:
        return {}

    def _position(self, node_type: str, key: Hashable) -> int:
        keys = self.graph.nodes[node_type]
        position = int(keys.match(self.graph.spelled(node_type, [key]))[0])
        if position < 0:
            raise keys.missing(node_type, key)
        if not self._trained(node_type)[position]:
            raise PathembError(f"The {node_type} {key!r} is untrained: it has no edges to learn a vector from.")
        return position
