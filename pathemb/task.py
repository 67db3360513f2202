"""The ranking task: items, described by features, and the targets to rank for them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, columns_of, compact, from_cells, row_counts, row_numbers
from pathemb.graph.keys import Keys


@dataclass(frozen=True, eq=False)
class Task:
    """Every matrix has a row for each item, and a column for each node of one type.

    `labels` is positive for an item's true targets. `negatives` holds its listed false ones, by how much each
    should be drawn. Where the items are nodes of the graph, `item_type` names their type. `weights` says how much
    each item counts.
    """

    items: Keys
    features: Mapping[str, Matrix]
    target_type: str
    labels: Matrix
    negatives: Matrix | None = None
    item_type: str | None = None
    weights: Array | None = None

    @property
    def labelled(self) -> Array:
        """The rows of the items that have targets."""
        return np.flatnonzero(row_counts(self.labels))

    @property
    def unlabelled(self) -> Array:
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

    def rarity(self, kind: str) -> Array:
        """The inverse document frequency of each node of a feature type."""
        return np.asarray(np.log1p(len(self.labelled) / (1 + self.frequency(self.features[kind]))), np.float32)

    def own_nodes(self, nodes: Mapping[str, Keys]) -> Matrix | None:
        """Each item's own node, as a feature, where other items can link to it."""
        if self.item_type is None or self.item_type not in self.features:
            return None
        keys = nodes[self.item_type]
        found = np.arange(len(keys)) if keys is self.items else keys.find(self.items)
        return from_cells(np.flatnonzero(found >= 0), found[found >= 0], None, (len(self.items), len(keys)))

    def with_own(self, nodes: Mapping[str, Keys]) -> dict[str, Matrix]:
        """The features, with each item's own node among them. A later link to it then points at its targets."""
        features, own = dict(self.features), self.own_nodes(nodes)
        if own is not None and self.item_type:
            features[self.item_type] = compact(features[self.item_type] + own)
        return features

    def mapped(self, change: Callable[[Matrix, str], Matrix]) -> Task:
        """The task with `change` applied to each matrix and the type of its columns."""
        return replace(
            self,
            features={kind: change(matrix, kind) for kind, matrix in self.features.items()},
            labels=change(self.labels, self.target_type),
            negatives=None if self.negatives is None else change(self.negatives, self.target_type),
        )

    def take(self, rows: Array) -> Task:
        """The task of some of the items."""
        if len(rows) == len(self.items) and (np.diff(rows) > 0).all():
            return self
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self.mapped(lambda matrix, _: compact(matrix[rows])), items=self.items.take(rows), weights=weights
        )
