"""The edges of a NetworkX graph, as a relation for each name and pair of node types."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import (
    DEFAULT_RELATION,
    IGNORED,
    Array,
    Field,
    PathembError,
    Relation,
    Selection,
    Skipped,
    check_weights,
    unknown,
)
from pathemb_networkx.formats.base import Network
from pathemb_networkx.nodes import TypedNodes, column
from pathemb_networkx.source import Options, Source


class Edges:
    """A graph's edges. Nodes are numbered through all types, so that whole arrays of edges can be grouped at once."""

    def __init__(self, source: Source, groups: list[TypedNodes], options: Options, selection: Selection) -> None:
        self._source = source
        self._groups = groups
        self._selection = selection
        self._nodes = list(chain.from_iterable(group.members for group in groups))
        self._type_starts = np.cumsum([0, *(len(group.members) for group in groups)])
        self._sources, self._targets, self._attributes = _edge_arrays(source.network, self._nodes)
        self._counts = Counter(chain.from_iterable(self._attributes))
        self._relation_attribute = source.relation_attribute(options.relation_attribute, self._counts)
        self._weight_attribute = None
        if options.weighted is not False:
            self._weight_attribute = source.weight_attribute(selection.weight, self._counts)
        self._weights = self._checked_weights()
        self.relations = tuple(map(self._relation, self._by_relation()))
        self._time_attribute = self._checked_time_attribute()

    def fields(self) -> Iterator[Field]:
        roles = {
            self._time_attribute: "time",
            self._weight_attribute: "weight",
            self._relation_attribute: "relation",
        }
        for attribute, count in self._counts.items():
            yield Field(f"edges of {self._source.name}", str(attribute), roles.get(attribute, IGNORED), count)

    def skipped(self) -> Iterator[Skipped]:
        zeros = int(np.count_nonzero(self._weights == 0))
        if zeros:
            yield Skipped(self._source.name, "edges of weight 0", zeros)

    def _checked_weights(self) -> Array:
        if self._weight_attribute is None:
            return np.ones(len(self._attributes), np.float32)

        def locate(edge: int) -> str:
            ends = f"{self._nodes[self._sources[edge]]!r} - {self._nodes[self._targets[edge]]!r}"
            return f"{self._source.name}, the edge {ends}" if self._source.file else f"The edge {ends}"

        try:
            return check_weights([each.get(self._weight_attribute, 1) for each in self._attributes], locate)
        except PathembError as error:
            raise PathembError(f"{error} To ignore all weights, set the option weighted to false.") from None

    def _name_of(self, attributes: dict[Any, Any]) -> str:
        name = attributes.get(self._relation_attribute) if self._relation_attribute else None
        return DEFAULT_RELATION if name is None else str(name)

    def _type_numbers(self, nodes: Array) -> Array:
        return np.searchsorted(self._type_starts, nodes, side="right") - 1

    def _by_relation(self) -> list[Array]:
        """The positions of the edges of each relation."""
        if not self._attributes:
            return []
        name_numbers = np.zeros(len(self._attributes), np.int64)
        if self._relation_attribute:
            seen: dict[str, int] = {}
            name_numbers[:] = [seen.setdefault(name, len(seen)) for name in map(self._name_of, self._attributes)]
        type_count = len(self._groups)
        type_pairs = self._type_numbers(self._sources) * type_count + self._type_numbers(self._targets)
        relation_numbers = name_numbers * type_count**2 + type_pairs
        order = np.argsort(relation_numbers, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(relation_numbers[order])) + 1)

    def _relation(self, edges: Array) -> Relation:
        first = edges[0]
        name = self._name_of(self._attributes[first])
        source = int(self._type_numbers(self._sources[first]))
        target = int(self._type_numbers(self._targets[first]))
        return Relation.from_edges(
            self._groups[source].node_type,
            name,
            self._groups[target].node_type,
            self._sources[edges] - self._type_starts[source],
            self._targets[edges] - self._type_starts[target],
            self._weights[edges],
            shape=(len(self._groups[source].members), len(self._groups[target].members)),
            directed=self._source.network.is_directed(),
            times=self._times(name, edges),
        )

    def _times(self, relation: str, edges: Array) -> pl.Series | None:
        attribute = self._selection.edge_time(relation)
        if attribute is None:
            return None
        times = column([self._attributes[edge].get(attribute) for edge in edges.tolist()])
        return times if times.count() else None

    def _checked_time_attribute(self) -> str | None:
        """The attribute that gave times. A time that was asked of edges, and that none of them has, is an error."""
        wanted = [(self._selection.edge_time(relation.name), relation) for relation in self.relations]
        found = next((attribute for attribute, relation in wanted if relation.times is not None), None)
        asked = next((attribute for attribute, _ in wanted if attribute), None)
        owner = (self._selection.time or "").partition(".")[0].lower()
        is_node_property = any(group.node_type.lower() == owner for group in self._groups)
        if asked and not found and not is_node_property:
            raise unknown("edge attribute", asked, self._counts)
        return found


def _edge_arrays(network: Network, nodes: list[Hashable]) -> tuple[Array, Array, list[dict[Any, Any]]]:
    """Each edge's source and target, as positions in `nodes`, and its attributes."""
    position = {node: number for number, node in enumerate(nodes)}
    # Whole adjacency dicts at a time: NetworkX's edge views cost several times as much.
    adjacency = dict(network.adjacency())
    degrees = [len(neighbours) for neighbours in adjacency.values()]
    sources = np.repeat(np.array([position[node] for node in adjacency], np.int32), degrees)
    targets = np.fromiter(map(position.__getitem__, chain.from_iterable(adjacency.values())), np.int32, len(sources))
    attributes = list(chain.from_iterable(neighbours.values() for neighbours in adjacency.values()))
    if not network.is_directed():  # Each edge is listed from both ends.
        once = sources <= targets
        sources = sources[once]
        targets = targets[once]
        attributes = list(compress(attributes, once.tolist()))
    if network.is_multigraph():
        parallel_counts = [len(parallel) for parallel in attributes]
        sources = np.repeat(sources, parallel_counts)
        targets = np.repeat(targets, parallel_counts)
        attributes = list(chain.from_iterable(parallel.values() for parallel in attributes))
    return sources, targets, attributes
