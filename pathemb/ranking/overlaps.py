"""TF-IDF cosines between an item and a target's items, which are exact for every pair of a shortlist.

There is a path item-Feature-item-target for each type of feature, a path item-item-target where items link to each
other, and, for the blend of file format 1, a path from the item's likely targets through their other items.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    columns_of,
    compact,
    empty,
    from_cells,
    keep_cells,
    ones_like,
    row_counts,
    row_numbers,
    scale_columns,
    unit_length,
    values_at,
)
from pathemb.features.bags import side_by_side
from pathemb.graph import Graph
from pathemb.kernels.items import Bags, scale_types_to_unit_length
from pathemb.kernels.overlap import MEASURES, SIEVE, measure_overlap
from pathemb.tasks.task import Task
from pathemb.threads import Job, ThreadPool, cached

_PROFILE = 128  # A target is judged by so many of its latest items, so that a hub costs no more than a busy author.


@dataclass(frozen=True, eq=False)
class Signals:
    """A column of `values` for each of the `names`, with a row for each pair of an item and a target."""

    names: tuple[str, ...]
    values: Array

    def __add__(self, other: "Signals") -> "Signals":
        return Signals(self.names + other.names, np.hstack([self.values, other.values]))

    def weighed(self, weights: Mapping[str, float]) -> Array:
        """The weighted sum of each row."""
        by_column = np.array([weights.get(name, 0.0) for name in self.names], np.float32)
        return np.asarray(np.einsum("ij,j->i", self.values, by_column))


class Overlaps:
    """Each index is built on first use."""

    def __init__(self, graph: Graph, task: Task) -> None:
        self.graph = graph
        self.task = task
        self._links_items = task.item_type in task.features

    def preparation(self) -> list[Job]:
        """Jobs that build the indexes of `direct`, before threads come to share them."""
        return [partial(getattr, self, name) for name in ("_items", "_profiles", "_priors") if name not in vars(self)]

    def linked_targets(self, features: Mapping[str, Matrix], count: int) -> Matrix:
        """For each item and target, how many of the target's items it links to."""
        labels = self.task.labels
        if not self._links_items or self.task.item_type not in features:
            return empty(count, labels.shape[1])
        links = features[str(self.task.item_type)]
        items = self._item_of_node[links.indices]
        rows = row_numbers(links)[items >= 0]
        items = items[items >= 0]
        rows = np.repeat(rows, labels.indptr[items + 1] - labels.indptr[items])
        return from_cells(rows, columns_of(labels, items), None, (count, labels.shape[1]))

    def direct(self, features: Mapping[str, Matrix], pairs: Matrix, threads: ThreadPool) -> Signals:
        """What an item's own features say, for each stored cell of `pairs`."""
        absent = {
            name: empty(pairs.shape[0], own.shape[1])
            for name, own in self.task.features.items()
            if name not in features
        }
        weighted = self._weighted(absent | dict(features))
        queries = {f"shared {node_type}": matrix for node_type, matrix in weighted.items()}
        if self._links_items:
            queries["linked items"] = weighted[str(self.task.item_type)]
        links = np.log1p(values_at(self.linked_targets(features, pairs.shape[0]), pairs))
        priors = Signals(self._priors.names, self._priors.values[pairs.indices])
        overlaps = self._overlaps(queries, self._items, pairs, threads, skip_target=False)
        return priors + Signals(("links",), links[:, None]) + overlaps

    def through_likely_targets(self, likely: Matrix, pairs: Matrix, threads: ThreadPool) -> Signals:
        """How often each target shared an item with the others that are `likely`."""
        return self._overlaps({"likely targets": likely}, self._teams, pairs, threads, skip_target=True)

    @cached
    def _items(self) -> Bags:
        """Each item's features as `_weighted` has them, and its own node."""
        matrices = list(self.task.features.values())
        factors = [self.task.idf(node_type) for node_type in self.task.features]
        if (own := self.task.own_nodes(self.graph.nodes)) is not None:
            matrices.append(own)
            factors.append(np.empty(0, np.float32))
        bags = side_by_side(matrices, factors)
        scale_types_to_unit_length(bags)
        return bags

    @cached
    def _teams(self) -> Bags:
        return side_by_side([ones_like(self.task.labels)])

    @cached
    def _item_of_node(self) -> Array:
        return self.task.items.find(self.graph.nodes[str(self.task.item_type)])

    @cached
    def _weights(self) -> Array:
        return self.task.item_weights

    @cached
    def _priors(self) -> Signals:
        """A row for each target."""
        labels = self.task.labels
        counts = column_counts(labels)
        latest = np.zeros(len(counts), np.float32)
        np.maximum.at(latest, labels.indices, self._weights[row_numbers(labels)])
        priors = {
            "items": np.log1p(counts),
            "recent items": np.log1p(self.task.popularity()),
            "latest item": latest,
            "one item": counts == 1,
        }
        return Signals(tuple(priors), np.stack(list(priors.values()), axis=1, dtype=np.float32))

    @cached
    def _profiles(self) -> Matrix:
        profiles = compact(self.task.labels.T)
        keep = np.ones(profiles.nnz, bool)
        for target in np.flatnonzero(row_counts(profiles) > _PROFILE):
            start, end = profiles.indptr[target : target + 2]
            keep[start + np.argsort(-self._weights[profiles.indices[start:end]], kind="stable")[_PROFILE:]] = False
        return keep_cells(profiles, keep)

    def _weighted(self, features: Mapping[str, Matrix]) -> dict[str, Matrix]:
        return {name: unit_length(scale_columns(features[name], self.task.idf(name))) for name in self.task.features}

    def _overlaps(
        self, queries: Mapping[str, Matrix], items: Bags, pairs: Matrix, threads: ThreadPool, *, skip_target: bool
    ) -> Signals:
        """The MEASURES and their mean, for each of some named paths."""
        bags = side_by_side(list(queries.values()))
        columns = sum(matrix.shape[1] for matrix in queries.values())
        out = np.zeros((pairs.nnz, len(queries), len(MEASURES) + 1), np.float32)
        profiles = self._profiles.indptr, self._profiles.indices, items, self._weights

        def measure(start: int, end: int) -> None:
            some = bags._replace(indptr=bags.indptr[start:])
            scratch = np.zeros(SIEVE, bool), np.zeros(columns, np.float32), np.zeros(columns, np.int32)
            measure_overlap(some, pairs.indptr[start : end + 1], pairs.indices, *profiles, skip_target, *scratch, out)

        threads.split(measure, pairs.shape[0], 256)
        indptr = self._profiles.indptr
        sizes = np.maximum(indptr[pairs.indices + 1] - indptr[pairs.indices], 1).astype(np.float32)
        means = out[:, :, MEASURES.index("sum")] / sizes[:, None]
        np.log1p(out, out=out)
        out[:, :, len(MEASURES)] = means
        np.sqrt(out, out=out)
        names = tuple(f"{path}: {measure}" for path in queries for measure in (*MEASURES, "mean"))
        return Signals(names, out.reshape(pairs.nnz, len(names)))
