"""Exact meta-path evidence for a pair of an item and a target, derived from the task's schema.

There is a path item-Feature-item-target for each type of feature, a path item-item-target where items link to each
other, and a path from the item's likely targets through their other items to the target.
"""

from collections.abc import Mapping

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    columns_of,
    compact,
    from_cells,
    kept,
    ones_like,
    row_counts,
    row_numbers,
    scale_columns,
    unit_length,
    values_at,
)
from pathemb.graph import Graph
from pathemb.kernels.items import Bags
from pathemb.kernels.overlap import MEASURES, measure_overlap
from pathemb.machine import Crew
from pathemb.table import bags_of
from pathemb.task import Task

_PROFILE = 128  # A target is judged by so many of its latest items, so that a hub costs no more than a busy author.


class Evidence:
    def __init__(self, graph: Graph, task: Task) -> None:
        self._task = task = task.take(task.labelled)
        self._rarity = {kind: task.rarity(kind) for kind in task.features}
        self._own = task.own_nodes(graph.nodes)
        self._items = bags_of([*self._weighted(task.features), *([] if self._own is None else [self._own])])
        self._teams = bags_of([ones_like(task.labels)])
        self._columns = sum(matrix.shape[1] for matrix in task.features.values()) * 2 + task.labels.shape[1]
        self._counts, latest = column_counts(task.labels), np.zeros(task.labels.shape[1], np.float32)
        np.maximum.at(latest, task.labels.indices, task.item_weights[row_numbers(task.labels)])
        priors = np.log1p(self._counts), np.log1p(task.popularity()), latest, self._counts == 1
        self._priors = np.stack(priors, axis=1, dtype=np.float32)
        self._targets_of_node = None if self._own is None else compact(self._own.T @ ones_like(task.labels))

        profiles = compact(task.labels.T)
        keep = np.ones(profiles.nnz, bool)
        for target in np.flatnonzero(self._counts > _PROFILE):
            start, end = profiles.indptr[target : target + 2]
            keep[start + np.argsort(-task.item_weights[profiles.indices[start:end]], kind="stable")[_PROFILE:]] = False
        self._profiles = kept(profiles, keep)

    def linked_targets(self, features: Mapping[str, Matrix], count: int) -> Matrix:
        """The targets of the items that each item links to."""
        if self._targets_of_node is None or self._task.item_type not in features:
            return from_cells([], [], None, (count, len(self._priors)))
        return compact(ones_like(features[self._task.item_type]) @ self._targets_of_node)

    def direct(self, features: Mapping[str, Matrix], pairs: Matrix, crew: Crew) -> Array:
        """A row of numbers for each stored cell of `pairs`."""
        complete = {
            kind: from_cells([], [], None, (pairs.shape[0], len(rarity))) for kind, rarity in self._rarity.items()
        }
        blocks = self._weighted(complete | dict(features))
        if self._own is not None:
            blocks.append(blocks[list(self._rarity).index(str(self._task.item_type))])
        found = self._measure(bags_of(blocks), self._items, len(blocks), pairs, crew, skip_target=False)
        links = np.log1p(values_at(self.linked_targets(features, pairs.shape[0]), pairs))
        return np.column_stack([self._priors[pairs.indices], links, found])

    def through_teams(self, likely: Matrix, pairs: Matrix, crew: Crew) -> Array:
        """How often each target shared an item with the others that are `likely`."""
        return self._measure(bags_of([likely]), self._teams, 1, pairs, crew, skip_target=True)

    def facts(self, features: Mapping[str, Array], target: int) -> tuple[int, int, dict[str, Array]]:
        """For one item: how many items the target has, how many it links to, and what they share, rarest first."""
        items = columns_of(self._profiles, [target])
        linked, shared = 0, {}
        for kind, nodes in features.items():
            common = nodes[np.isin(nodes, columns_of(self._task.features[kind], items))]
            if len(common):
                shared[kind] = common[np.argsort(-self._rarity[kind][common], kind="stable")]
            if kind == self._task.item_type and self._targets_of_node is not None:
                linked = int((columns_of(self._targets_of_node, nodes) == target).sum())
        return int(self._counts[target]), linked, shared

    def _weighted(self, features: Mapping[str, Matrix]) -> list[Matrix]:
        return [unit_length(scale_columns(features[kind], rarity)) for kind, rarity in self._rarity.items()]

    def _measure(
        self, queries: Bags, items: Bags, types: int, pairs: Matrix, crew: Crew, *, skip_target: bool
    ) -> Array:
        out = np.zeros((pairs.nnz, types, len(MEASURES)), np.float32)
        profiles = self._profiles.indptr, self._profiles.indices, items, self._task.item_weights

        def measure(start: int, end: int) -> None:
            some = queries._replace(indptr=queries.indptr[start:]), pairs.indptr[start : end + 1], pairs.indices
            scratch = np.zeros(self._columns, np.float32), np.zeros(self._columns, np.int32)
            measure_overlap(*some, *profiles, skip_target, *scratch, out)

        crew.split(measure, pairs.shape[0], 256)
        per_item = out[:, :, :1] / np.maximum(row_counts(self._profiles)[pairs.indices], 1).astype("f4")[:, None, None]
        return np.sqrt(np.concatenate([np.log1p(out), per_item], axis=2)).reshape(
            pairs.nnz, types * (len(MEASURES) + 1)
        )
