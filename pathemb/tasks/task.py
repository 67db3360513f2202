"""The ranking task: items, described by features, and the targets to rank for them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    columns_of,
    compact,
    empty,
    one_cell_each,
    row_counts,
    row_numbers,
    widened,
)
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys
from pathemb.storage.records import NOT_STORED
from pathemb.threads import cached


@dataclass(frozen=True, eq=False)
class Task:
    """Every matrix has a row for each item, and a column for each node of one type.

    `labels` is positive for an item's known targets. `negatives` holds its listed false ones, by how much each
    should be drawn. Where the items are nodes of the graph, `item_type` names their type. `weights` says how much
    each item counts, and `times` when it came about. `embeddings` has, by property, vectors that came with the items
    from outside a model's graph. `predict` is the path that the task was just built from, if any.
    `nodes` has the keys that the columns stand for, once a model has the task.
    """

    items: Keys
    features: Mapping[str, Matrix]
    target_type: str
    labels: Matrix
    negatives: Matrix | None = None
    item_type: str | None = None
    weights: Array | None = None
    times: Array | None = None
    embeddings: Mapping[str, Array] = field(default_factory=dict)
    predict: str = field(default="", metadata=NOT_STORED)
    nodes: Mapping[str, Keys] | None = field(default=None, metadata=NOT_STORED)

    @property
    def labelled(self) -> Array:
        """The rows of the items that have targets."""
        return np.flatnonzero(row_counts(self.labels))

    @property
    def unlabelled(self) -> Array:
        """The rows of the items that have none."""
        return np.flatnonzero(row_counts(self.labels) == 0)

    @property
    def item_weights(self) -> Array:
        """Zero for an item without targets, which takes no part in training."""
        labelled: Array = (row_counts(self.labels) > 0).astype(np.float32)
        return labelled if self.weights is None else labelled * self.weights

    def popularity(self) -> Array:
        """Each target's items, counted by their weights."""
        return np.bincount(self.labels.indices, self.item_weights[row_numbers(self.labels)], self.labels.shape[1])

    def frequency(self, features: Matrix) -> Array:
        """How many items with targets have each feature."""
        unused = columns_of(features, self.unlabelled)
        return column_counts(features) - np.bincount(unused, minlength=features.shape[1])

    def idf(self, node_type: str) -> Array:
        """The inverse document frequency of each node of a feature type."""
        if node_type not in self._idfs:
            frequency = self.frequency(self.features[node_type])
            self._idfs[node_type] = np.asarray(np.log1p(len(self.labelled) / (1 + frequency)), np.float32)
        return self._idfs[node_type]

    @cached
    def _idfs(self) -> dict[str, Array]:
        return {}

    def rankable(self, is_trained: Array) -> Array:
        """Which targets may be in an answer: those with items or, unless they could be mere features, any vector."""
        has_items: Array = column_counts(self.labels) > 0
        return has_items if self.target_type in self.features else has_items | is_trained

    def own_nodes(self, nodes: Mapping[str, Keys]) -> Matrix | None:
        """Each item's own node, as a feature, where other items can link to it."""
        if self.item_type is None or self.item_type not in self.features:
            return None
        keys = nodes[self.item_type]
        return one_cell_each(keys.find(self.items), len(keys))

    def with_own(self, nodes: Mapping[str, Keys]) -> dict[str, Matrix]:
        """The features, with each item's own node among them. A later link to it then points at its targets."""
        features = dict(self.features)
        own = self.own_nodes(nodes)
        if own is not None and self.item_type:
            features[self.item_type] = compact(features[self.item_type] + own)
        return features

    def mapped(self, change: Callable[[Matrix, str], Matrix]) -> Task:
        """The task with `change` applied to each matrix and the type of its columns."""
        return replace(
            self,
            features={node_type: change(matrix, node_type) for node_type, matrix in self.features.items()},
            labels=change(self.labels, self.target_type),
            negatives=None if self.negatives is None else change(self.negatives, self.target_type),
        )

    def take(self, rows: Array) -> Task:
        """The task of some of the items."""
        if len(rows) == len(self.items) and (np.diff(rows) > 0).all():
            return self
        return replace(
            self.mapped(lambda matrix, _: compact(matrix[rows])),
            items=self.items.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            times=None if self.times is None else self.times[rows],
            embeddings={name: vectors[rows] for name, vectors in self.embeddings.items()},
        )

    def with_keys(self, keys: Iterable[Hashable]) -> Task:
        """The task of the items with these keys. A key that no item has is an error."""
        wanted = Keys([keys] if isinstance(keys, str) else keys).unique()
        rows = self.items.match(wanted)
        if rows.min(initial=0) < 0:
            raise self.items.missing(self.item_type or "item", wanted[int(np.argmin(rows))])
        return self.take(rows)

    def without_targets(self) -> Task:
        """The same items, as new ones."""
        return replace(self, labels=empty(*self.labels.shape))


@dataclass(frozen=True, eq=False, repr=False)
class GraphWithTask(Graph):
    """A graph whose source also lists items with their features and targets, as the original program's folders do."""

    task: Task = field(kw_only=True)

    def with_nodes(self, nodes: Mapping[str, Keys]) -> Graph:
        task = self.task.mapped(lambda matrix, node_type: widened(matrix, matrix.shape[0], len(nodes[node_type])))
        return with_task(super().with_nodes(nodes), task)

    def with_types(self, node_types: Collection[str]) -> Graph:
        if self.task.target_type not in node_types:
            raise PathembError(f"The task ranks {self.task.target_type} nodes. Add that type to the chosen ones.")
        features = {name: matrix for name, matrix in self.task.features.items() if name in node_types}
        item_type = self.task.item_type if self.task.item_type in node_types else None
        return with_task(super().with_types(node_types), replace(self.task, features=features, item_type=item_type))

    def with_type_names(self, names: Mapping[str, str]) -> Graph:
        task = replace(
            self.task,
            features={names[old]: matrix for old, matrix in self.task.features.items()},
            target_type=names[self.task.target_type],
            item_type=self.task.item_type and names[self.task.item_type],
        )
        return with_task(super().with_type_names(names), task)


def with_task(graph: Graph, task: Task | None) -> Graph:
    """The graph with this task in place of any that it has."""
    parts = {part.name: getattr(graph, part.name) for part in fields(Graph)}
    return GraphWithTask(**parts, task=task) if task else Graph(**parts)


def task_of(graph: Graph) -> Task | None:
    """The task that came with a graph, if any."""
    return graph.task if isinstance(graph, GraphWithTask) else None
