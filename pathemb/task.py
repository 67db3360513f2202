"""The ranking task: items, described by features, and the targets to rank for them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from pathemb.arrays import Array, Matrix, compact
from pathemb.keys import Keys


@dataclass(frozen=True, eq=False)
class Task:
    """Every matrix has a row for each item, and a column for each node of one type.

    `labels` is positive for an item's true targets. `negatives` holds its listed false ones, by how much each
    should be drawn. Where the items are nodes of the graph, `item_type` names their type.
    """

    items: Keys
    features: Mapping[str, Matrix]
    target_type: str
    labels: Matrix
    negatives: Matrix | None = None
    item_type: str | None = None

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
        return replace(self.mapped(lambda matrix, _: compact(matrix[rows])), items=self.items.take(rows))
