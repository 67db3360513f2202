"""Evidence from embeddings that came with the graph, such as encoded titles: cosines between an item and a target."""

from functools import cached_property

import numpy as np

from pathemb.arrays import Array, Matrix, best_only, compact, ones_like, row_counts, row_numbers, unit_rows, with_data
from pathemb.features.cosines import profile_cosines
from pathemb.graph.dense import DenseProperty
from pathemb.kernels import cosines
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

_PROFILE = 64  # A target is judged by so many of its latest items.


class Similarity:
    """The embeddings of a question's items and targets."""

    def __init__(self, question: Question) -> None:
        self._question = question
        embeddings = [each for each in question.graph.dense if each.is_embedding]
        self._of_items = [each for each in embeddings if each.node_type == question.item_type]
        self._of_targets = [each for each in embeddings if each.node_type == question.target_type]

    def prepare(self) -> None:
        if self._of_items:
            self._profiles  # noqa: B018

    def signals(self, items: Task, own_nodes: Matrix, pairs: Matrix) -> dict[str, Array]:
        """By name, the cosines of each stored cell of `pairs`."""
        signals = {}
        own = np.full(len(items.items), -1)
        own[row_numbers(own_nodes)] = own_nodes.indices
        for each in self._of_items:
            queries = _vectors_of(items, own, each)
            with ThreadPool(1) as thread:
                found = profile_cosines(queries, each.vectors, *self._profiles, pairs, thread, own)
            for name, values in zip(cosines.MEASURES, found.T, strict=True):
                signals[f"{each.spec} and the target's items: {name}"] = values
            for other in self._of_targets:
                if other.anchor_type == each.anchor_type:
                    signals[f"{each.spec} and the target's {other.name}"] = _cosines(queries, other.vectors, pairs)
        for each in self._of_targets:
            tastes = unit_rows(ones_like(items.labels) @ each.vectors)
            signals[f"{each.spec} of the known targets"] = _cosines(tastes, each.vectors, pairs)
        return signals

    @cached_property
    def _profiles(self) -> tuple[Matrix, Array]:
        """Each target's latest items, and how recent each item's links are."""
        links = self._question.links
        recency = self._question.link_recency
        weighted = ones_like(links) if recency is None else with_data(links, recency)
        weights = weighted.sum(axis=1) / np.maximum(row_counts(links), 1)
        return best_only(compact(weighted.T), _PROFILE), weights.astype(np.float32)


def _vectors_of(items: Task, own: Array, stored: DenseProperty) -> Array:
    """The vector that each item came with, or else that of its node."""
    vectors = np.where((own >= 0)[:, None], stored.vectors[own], np.float32(0))
    given = items.embeddings.get(stored.name)
    return vectors if given is None else np.where(given.any(axis=1, keepdims=True), given, vectors)


def _cosines(queries: Array, vectors: Array, pairs: Matrix) -> Array:
    found = np.empty(pairs.nnz, np.float32)
    for row, query in enumerate(queries):
        cells = slice(pairs.indptr[row], pairs.indptr[row + 1])
        found[cells] = np.einsum("ij,j->i", vectors[pairs.indices[cells]], query)
    return found
