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
    ones_like,
    row_counts,
    row_numbers,
    values_at,
)
from pathemb.graph import Graph
from pathemb.kernels.overlap import MEASURES, SIEVE, Features, Profiles, measure_overlap, scale_to_unit_length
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

    def preparation(self) -> list[Job]:
        """Jobs that build the indexes of `direct`, before threads come to share them."""
        names = "_items", "_profiles", "_priors", "_own"
        return [partial(getattr, self, name) for name in names if name not in vars(self)]

    def linked_targets(self, features: Mapping[str, Matrix], count: int) -> Matrix:
        """For each item and target, how many of the target's items it links to."""
        labels = self.task.labels
        if self._own is None or self.task.item_type not in features:
            return empty(count, labels.shape[1])
        links = features[str(self.task.item_type)]
        items = self._item_of_node[links.indices]
        rows = row_numbers(links)[items >= 0]
        items = items[items >= 0]
        rows = np.repeat(rows, labels.indptr[items + 1] - labels.indptr[items])
        return from_cells(rows, columns_of(labels, items), None, (count, labels.shape[1]))

    def direct(self, features: Mapping[str, Matrix], pairs: Matrix, threads: ThreadPool) -> Signals:
        """What an item's own features say, for each stored cell of `pairs`."""
        weighted = {}
        for name, own in self.task.features.items():
            matrix = features[name].sorted_indices() if name in features else empty(pairs.shape[0], own.shape[1])
            weighted[name] = _by_tfidf(matrix, self.task.idf(name))
        paths = {f"shared {name}": (queries, self._items[name]) for name, queries in weighted.items()}
        if self._own is not None:
            paths["linked items"] = weighted[str(self.task.item_type)], self._own
        links = np.log1p(values_at(self.linked_targets(features, pairs.shape[0]), pairs))
        priors = Signals(self._priors.names, self._priors.values[pairs.indices])
        overlaps = self._overlaps(paths, pairs, threads, skip_target=False)
        return priors + Signals(("links",), links[:, None]) + overlaps

    def through_likely_targets(self, likely: Matrix, pairs: Matrix, threads: ThreadPool) -> Signals:
        """How often each target shared an item with the others that are `likely`."""
        paths = {"likely targets": (_as_they_are(likely.sorted_indices()), self._teams)}
        return self._overlaps(paths, pairs, threads, skip_target=True)

    @cached
    def _items(self) -> dict[str, Features]:
        return {name: _by_tfidf(matrix, self.task.idf(name)) for name, matrix in self.task.features.items()}

    @cached
    def _own(self) -> Features | None:
        """Each item's own node."""
        own = self.task.own_nodes(self.graph.nodes)
        return None if own is None else _as_they_are(own)

    @cached
    def _teams(self) -> Features:
        return _as_they_are(ones_like(self.task.labels))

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
    def _profiles(self) -> Profiles:
        profiles = compact(self.task.labels.T)
        keep = np.ones(profiles.nnz, bool)
        for target in np.flatnonzero(row_counts(profiles) > _PROFILE):
            start, end = profiles.indptr[target : target + 2]
            keep[start + np.argsort(-self._weights[profiles.indices[start:end]], kind="stable")[_PROFILE:]] = False
        indptr = np.append(0, np.cumsum(np.minimum(row_counts(profiles), _PROFILE))).astype(profiles.indptr.dtype)
        return Profiles(indptr, profiles.indices[keep], self._weights)

    def _overlaps(
        self, paths: Mapping[str, tuple[Features, Features]], pairs: Matrix, threads: ThreadPool, *, skip_target: bool
    ) -> Signals:
        """The MEASURES and their mean for each of some named paths, given the queries' features and the items'."""
        profiles = self._profiles
        out = np.zeros((len(paths), pairs.nnz, len(MEASURES) + 1), np.float32)

        def measure(start: int, end: int) -> None:
            for (queries, items), found in zip(paths.values(), out, strict=True):
                some = queries._replace(indptr=queries.indptr[start:], row_factors=queries.row_factors[start:])
                scratch = np.zeros(SIEVE, bool), np.zeros(queries.indptr[end], np.int64)
                indptr = pairs.indptr[start : end + 1]
                measure_overlap(some, indptr, pairs.indices, profiles, items, skip_target, *scratch, found)

        threads.split(measure, pairs.shape[0], 256)
        sizes = np.maximum(profiles.indptr[pairs.indices + 1] - profiles.indptr[pairs.indices], 1).astype(np.float32)
        means = out[:, :, MEASURES.index("sum")] / sizes
        np.log1p(out, out=out)
        out[:, :, len(MEASURES)] = means
        np.sqrt(out, out=out)
        names = tuple(f"{path}: {measure}" for path in paths for measure in (*MEASURES, "mean"))
        return Signals(names, out.swapaxes(0, 1).reshape(pairs.nnz, len(names)))


def _by_tfidf(matrix: Matrix, idf: Array) -> Features:
    """Each row at the length 1."""
    features = Features(matrix.indptr, matrix.indices, matrix.data, np.empty(matrix.shape[0]), idf)
    scale_to_unit_length(features)
    return features


def _as_they_are(matrix: Matrix) -> Features:
    rows, columns = matrix.shape
    return Features(matrix.indptr, matrix.indices, matrix.data, np.ones(rows), np.ones(columns, np.float32))
