"""What ``--predict`` asks of a graph: given a node, which ends of this relation or path are missing?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    compact,
    keep_cells,
    ones_like,
    row_counts,
    row_means,
    row_numbers,
    with_data,
)
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys, Relation
from pathemb.graph.metapath import Hop, Hops, hops_from, pattern, reverse
from pathemb.tasks.task import Task, with_task

MOST_PATH_LINKS = 200_000_000
_MOST_FORWARD = 0.1  # Links look back in time if no more than this share of them leads to a later node.
_QUANTILES = 1024
_FADING = 4.0


@dataclass(frozen=True, eq=False)
class Question:
    """A path from items to targets, in a graph.

    Attributes:
        path: One hop or more. The pairs that it joins are the known links.
        features: The hops that describe an item, and that a new item would have.
        item_order: Where the graph has no times, a number for each item that is thought to grow with time.
        built: The question's task, if that is at hand, so that its matrices need not be made again.
        follows_latest: Whether a walk chooses among a node's edges by their recency, instead of fading along old ones.
    """

    graph: Graph
    path: Hops
    features: Hops
    item_order: Array | None = None
    built: Task | None = None
    follows_latest: bool = False

    @property
    def item_type(self) -> str:
        return self.path[0].start

    @property
    def target_type(self) -> str:
        return self.path[-1].end

    @property
    def is_within_type(self) -> bool:
        return self.item_type == self.target_type

    @property
    def is_symmetric(self) -> bool:
        """Whether each link is also a link the other way."""
        return self.path == reverse(self.path) and not self._is_oriented(self.path[0])

    @cached_property
    def links(self) -> Matrix:
        """The known links. At the end of a path, a link weighs less the more other ends there are."""
        if self.built:
            return self.built.labels
        if len(self.path) == 1:
            return self.matrix_of(self.path[0])
        return self._along_path(row_scale=None)

    @cached_property
    def link_recency(self) -> Array | None:
        """For each known link, from 1 for the latest towards 0 for the oldest; None if they have no order."""
        if len(self.path) == 1:
            return self.recency(self.path[0], self.links)
        recency = self.recency(self.path[0], self.path[0].matrix)
        return None if recency is None else self._along_path(recency).data / self.links.data

    @cached_property
    def looks_back(self) -> bool:
        """Whether items link to their own past, as papers do, so that nothing later is an answer."""
        times = self.graph.node_times(self.item_type)
        if times is None or not self.is_within_type or self.is_symmetric:
            return False
        is_forward = times[self.links.indices] > times[row_numbers(self.links)]
        return bool(is_forward.sum() <= _MOST_FORWARD * self.links.nnz)

    def task(self) -> Task:
        """Every node of the item type, with its features and its known targets."""
        return Task(
            items=self.graph.nodes[self.item_type],
            features=self.feature_matrices(),
            target_type=self.target_type,
            labels=self.links,
            item_type=self.item_type,
            times=self.graph.node_times(self.item_type),
            predict=pattern(self.path),
        )

    def feature_matrices(self) -> dict[str, Matrix]:
        """The items' features, by node type."""
        if self.built:
            return dict(self.built.features)
        matrices: dict[str, Matrix] = {}
        for hop in self.features:
            matrix = self.matrix_of(hop)
            matrices[hop.end] = compact(matrices[hop.end] + matrix) if hop.end in matrices else matrix
        return matrices

    def target_features(self) -> list[Hop]:
        """The hops that describe a target which has no links yet. There are none if targets may be mere features."""
        if not self.is_within_type and any(hop.end == self.target_type for hop in self.features):
            return []
        hops = hops_from(self.graph, self.target_type)
        return [hop for hop in hops if len(self.path) > 1 or hop.relation is not self.path[0].relation]

    def rankable(self) -> Array:
        """Marks the targets that have links, or features of their own."""
        is_rankable: Array = column_counts(self.links) > 0
        if self.is_within_type:
            is_rankable |= row_counts(self.links) > 0
        for hop in self.target_features():
            is_rankable |= row_counts(hop.matrix) > 0
        return is_rankable

    def describes(self, items: Task, trained_on: Task) -> Array:
        """Marks the items that have a target, an edge of the path, or a feature that is seen in training."""
        has_edges = np.append(row_counts(self.path[0].matrix) > 0, False)
        is_described: Array = has_edges[self.graph.nodes[self.item_type].find(items.items)]
        is_described |= row_counts(items.labels) > 0
        for node_type, matrix in items.features.items():
            is_described |= matrix @ (trained_on.frequency(trained_on.features[node_type]) > 0) > 0
        return is_described

    def matrix_of(self, hop: Hop) -> Matrix:
        """A hop from items. Given times, an undirected edge between two items belongs to the later one."""
        times = self.graph.node_times(hop.start)
        if times is None or not self._is_oriented(hop):
            return hop.matrix
        return keep_cells(hop.matrix, ~(times[hop.matrix.indices] > times[row_numbers(hop.matrix)]))

    def with_relations(self, changed: dict[Relation, Relation]) -> Question:
        """The same question, of a graph in which some relations have been changed."""

        def moved(hops: Hops) -> Hops:
            return tuple(replace(hop, relation=changed.get(hop.relation, hop.relation)) for hop in hops)

        relations = tuple(changed.get(relation, relation) for relation in self.graph.relations)
        return Question(replace(self.graph, relations=relations), moved(self.path), moved(self.features))

    def node_times(self, node_type: str) -> Array | None:
        """The times of a type's nodes, or else the order that its items are thought to have."""
        times = self.graph.node_times(node_type)
        return self.item_order if times is None and node_type == self.item_type else times

    def edge_times(self, hop: Hop, matrix: Matrix) -> Array | None:
        """The time of each cell of a hop's matrix: the edge's own, or else that of its later end."""
        if hop.relation.times is not None:
            return _own_times(hop)
        starts = self.node_times(hop.start)
        ends = self.node_times(hop.end)
        times = [] if starts is None else [starts[row_numbers(matrix)]]
        times += [] if ends is None else [ends[matrix.indices]]
        return reduce(np.fmax, times) if times else None

    def recency(self, hop: Hop, matrix: Matrix) -> Array | None:
        """For each cell of a hop's matrix, a weight that falls from 1 with its `age`."""
        times = self.edge_times(hop, matrix)
        return None if times is None or not len(self.timeline) else np.exp(-_FADING * self.age(times))

    def age(self, times: Array) -> Array:
        """The share of the known links that are later than each time. An unknown time is in the middle."""
        earlier = np.searchsorted(self.timeline, times, "left") + np.searchsorted(self.timeline, times, "right")
        return np.where(np.isnan(times), 0.5, 1 - earlier / (2 * len(self.timeline))).astype(np.float32)

    @cached_property
    def timeline(self) -> Array:
        """Evenly spaced quantiles of the times of the path's first hop. It is empty if that has none."""
        times = self.edge_times(self.path[0], self.path[0].matrix)
        if times is None or np.isnan(times).all():
            return np.empty(0)
        return np.quantile(times[~np.isnan(times)], np.linspace(0, 1, _QUANTILES), method="nearest")

    def _is_oriented(self, hop: Hop) -> bool:
        is_single = hop in self.features or self.path == (hop,)
        return is_single and hop.either_way and self.graph.node_times(hop.start) is not None

    def _along_path(self, row_scale: Array | None) -> Matrix:
        first, *others = self.path
        weights = ones_like(first.matrix) if row_scale is None else with_data(first.matrix, row_scale)
        links = reach([weights, *(row_means(ones_like(hop.matrix)) for hop in others)], pattern(self.path))
        return keep_cells(links, row_numbers(links) != links.indices) if self.is_within_type else links


def reach(matrices: Sequence[Matrix], what: str) -> Matrix:
    """The product of the matrices along a path, or an error if that would be too large to hold."""
    product, *others = matrices
    for matrix in others:
        walks = ones_like(product) @ np.diff(matrix.indptr).astype(np.float64)
        size = np.minimum(walks, matrix.shape[1]).sum()
        if size > MOST_PATH_LINKS:
            raise PathembError(
                f"The path {what} joins up to {size:,.0f} pairs, and the limit is {MOST_PATH_LINKS:,}. "
                "Name a path that passes through nodes with fewer edges."
            )
        product = compact(product @ matrix)
    product.sort_indices()
    return product


def _own_times(hop: Hop) -> Array:
    """A relation's times, in the order of the cells of the hop's matrix."""
    relation = hop.relation
    assert relation.times is not None
    if not hop.backwards and not hop.either_way:
        return relation.times
    edges = relation.matrix
    numbered = Matrix((np.arange(1, edges.nnz + 1), edges.indices, edges.indptr), shape=edges.shape)
    turned = numbered.maximum(numbered.T) if hop.either_way else numbered.T
    return np.asarray(relation.times[turned.tocsr().data - 1])


def listed_question(graph: Graph, task: Task) -> Question:
    """A task that came as lists, as a question of a graph that holds its items as nodes and its lists as relations."""
    item_type = task.item_type or "item"
    while task.item_type is None and item_type in graph.nodes:
        item_type += "_"
    keys = (graph.nodes.get(item_type, Keys()) + task.items).unique()
    wider = with_task(graph, None)
    if len(keys) > len(graph.nodes.get(item_type, ())):
        wider = wider.with_nodes({**graph.nodes, item_type: keys})
    positions = keys.find(task.items)

    def hop(matrix: Matrix, node_type: str, unnamed: str) -> Hop:
        names = [each.name for each in graph.relations if {each.source, each.target} == {item_type, node_type}]
        name = names[0] if len(names) == 1 else unnamed
        rows = positions[row_numbers(matrix)]
        shape = len(keys), len(wider.nodes[node_type])
        return Hop(Relation.from_edges(item_type, name, node_type, rows, matrix.indices, matrix.data, shape=shape))

    features = tuple(hop(matrix, node_type, "feature") for node_type, matrix in task.features.items())
    target = hop(task.labels, task.target_type, "target")
    if task.target_type in task.features:
        target = Hop(replace(target.relation, name="target"))
    others = (each for each in wider.relations if item_type not in (each.source, each.target))
    relations = (*(each.relation for each in (target, *features)), *others)
    return Question(replace(wider, relations=relations), (target,), features)
