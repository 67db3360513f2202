"""Exact meta-path evidence for a pair of an item and a target, derived from the task's schema.

There is a path item-Feature-item-target for each type of feature, a path item-item-target where items link to each
other, and a path from the item's likely targets through their other items to the target.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    columns_of,
    compact,
    empty,
    keep_cells,
    ones_like,
    row_counts,
    row_numbers,
    scale_columns,
    unit_length,
    values_at,
)
from pathemb.bags import side_by_side
from pathemb.graph import Graph
from pathemb.kernels.items import Bags
from pathemb.kernels.overlap import MEASURES, measure_overlap
from pathemb.machine import ThreadPool
from pathemb.task import Task

_PROFILE = 128  # A target is judged by so many of its latest items, so that a hub costs no more than a busy author.


class Evidence:
    """Each index is built on first use."""

    def __init__(self, graph: Graph, task: Task) -> None:
        self.graph, self.task = graph, task
        self._rarity = {kind: task.rarity(kind) for kind in task.features}
        self._own = task.own_nodes(graph.nodes)
        self._counts = column_counts(task.labels)
        self._weights = task.item_weights

    def linked_targets(self, features: Mapping[str, Matrix], count: int) -> Matrix:
        """For each item and target, how many of the target's items it links to."""
        if self._own is None or self.task.item_type not in features:
            return empty(count, len(self._counts))
        return compact(ones_like(features[str(self.task.item_type)]) @ self._targets_of_node)

    def direct(self, features: Mapping[str, Matrix], pairs: Matrix, crew: ThreadPool) -> Array:
        """A row of numbers for each stored cell of `pairs`."""
        blocks = self._weighted(
            {kind: empty(pairs.shape[0], len(each)) for kind, each in self._rarity.items()} | dict(features)
        )
        if self._own is not None:
            blocks.append(blocks[list(self._rarity).index(str(self.task.item_type))])
        links = np.log1p(values_at(self.linked_targets(features, pairs.shape[0]), pairs))
        return np.column_stack(
            [self._priors[pairs.indices], links, self._measure(blocks, self._items, pairs, crew, skip_target=False)]
        )

    def through_teams(self, likely: Matrix, pairs: Matrix, crew: ThreadPool) -> Array:
        """How often each target shared an item with the others that are `likely`."""
        return self._measure([likely], self._teams, pairs, crew, skip_target=True)

    def facts(self, features: Mapping[str, Array], target: int) -> tuple[int, int, dict[str, Array]]:
        """For one item: how many items the target has, how many it links to, and what they share, rarest first."""
        items, linked, shared = columns_of(self._profiles, [target]), 0, {}
        for kind, nodes in features.items():
            common = nodes[np.isin(nodes, columns_of(self.task.features[kind], items))]
            if len(common):
                shared[kind] = common[np.argsort(-self._rarity[kind][common], kind="stable")]
            if kind == self.task.item_type and self._own is not None:
                linked = int((columns_of(self._targets_of_node, nodes) == target).sum())
        return int(self._counts[target]), linked, shared

    @cached_property
    def _items(self) -> Bags:
        return side_by_side([*self._weighted(self.task.features), *([] if self._own is None else [self._own])])

    @cached_property
    def _teams(self) -> Bags:
        return side_by_side([ones_like(self.task.labels)])

    @cached_property
    def _targets_of_node(self) -> Matrix:
        return compact(compact(self._own).T @ ones_like(self.task.labels))

    @cached_property
    def _priors(self) -> Array:
        labels, latest = self.task.labels, np.zeros(len(self._counts), np.float32)
        np.maximum.at(latest, labels.indices, self._weights[row_numbers(labels)])
        priors = np.log1p(self._counts), np.log1p(self.task.popularity()), latest, self._counts == 1
        return np.stack(priors, axis=1, dtype=np.float32)

    @cached_property
    def _profiles(self) -> Matrix:
        profiles = compact(self.task.labels.T)
        keep = np.ones(profiles.nnz, bool)
        for target in np.flatnonzero(self._counts > _PROFILE):
            start, end = profiles.indptr[target : target + 2]
            keep[start + np.argsort(-self._weights[profiles.indices[start:end]], kind="stable")[_PROFILE:]] = False
        return keep_cells(profiles, keep)

    def _weighted(self, features: Mapping[str, Matrix]) -> list[Matrix]:
        return [unit_length(scale_columns(features[kind], rarity)) for kind, rarity in self._rarity.items()]

    def _measure(
        self, blocks: list[Matrix], items: Bags, pairs: Matrix, crew: ThreadPool, *, skip_target: bool
    ) -> Array:
        queries, columns = side_by_side(blocks), sum(block.shape[1] for block in blocks)
        out = np.zeros((pairs.nnz, len(blocks), len(MEASURES) + 1), np.float32)
        profiles = self._profiles.indptr, self._profiles.indices, items, self._weights

        def measure(start: int, end: int) -> None:
            some, asked = queries._replace(indptr=queries.indptr[start:]), pairs.indptr[start : end + 1]
            marks, seen = np.zeros(columns, np.float32), np.zeros(columns, np.int32)
            measure_overlap(some, asked, pairs.indices, *profiles, skip_target, marks, seen, out)

        crew.split(measure, pairs.shape[0], 256)
        per_item = out[:, :, 0] / np.maximum(row_counts(self._profiles)[pairs.indices], 1).astype(np.float32)[:, None]
        np.log1p(out, out=out)[:, :, -1] = per_item
        return np.sqrt(out, out=out).reshape(pairs.nnz, out.shape[1] * out.shape[2])
