"""The ways to score a batch of items' targets: by vectors, and by the blend of vectors and evidence."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    compact,
    highest_in_row,
    keep_cells,
    ones_like,
    row_norms,
    row_numbers,
    width_of,
)
from pathemb.kernels.walks import MEASURES
from pathemb.ranking.blend import Blend
from pathemb.ranking.evidence import Evidence, Walks
from pathemb.ranking.index import ExactIndex
from pathemb.ranking.mixture import VECTOR_CLOSENESS, Mixture
from pathemb.ranking.paths import Path
from pathemb.tasks.exclusions import Exclusions
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

_NUDGE = 0.1
_VECTOR_SPREAD = 4


class Scorer(Protocol):
    """Made for one batch of items, and used by one thread."""

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        """A cell for each target that may be among an item's `size` best. An unknown item has none."""

    def logits(self, pairs: Matrix, is_listed: Array) -> Array:
        """A score for each stored cell of `pairs`, which depends on no other cells but those that are listed."""


class VectorScorer:
    """``query . target + bias``."""

    def __init__(self, index: ExactIndex, queries: Array, threads: ThreadPool) -> None:
        self.index = index
        self._queries = queries
        self._threads = threads

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        best = self.index.best(self._queries, size, self._threads, exclusions)
        return keep_cells(best, row_norms(self._queries)[row_numbers(best)] > 0)

    def logits(self, pairs: Matrix, is_listed: Array) -> Array:
        return np.asarray(self.index.score(self._queries, pairs).data)


class SignalFinder:
    """The shortlist of the vectors and of some paths, and all the signals of its pairs."""

    def __init__(self, vectors: VectorScorer, evidence: Evidence, paths: Sequence[Path | None], items: Task) -> None:
        self.vectors = vectors
        self._paths = paths
        self._walks = Walks(evidence, items)

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        return self.with_nominees(self.vectors.shortlist(exclusions, size), exclusions, size)

    def with_nominees(self, by_vectors: Matrix, exclusions: Exclusions, size: int) -> Matrix:
        """The shortlist, given that of the vectors."""
        paths = [path for path in self._paths if path is not None]
        nominees = self._walks.nominees(paths, exclusions.within(self.vectors.index.is_findable), size)
        return compact(ones_like(by_vectors) + ones_like(nominees))

    def named_signals(self, pairs: Matrix, is_listed: Array, *, for_mixture: bool) -> dict[str, Array]:
        """By name, the signals beside the measures of the paths."""
        scores = self.vectors.logits(pairs, is_listed)
        bias = self.vectors.index.bias[pairs.indices]
        scores = np.where(np.isfinite(bias), scores, 0)
        unbiased = scores - np.nan_to_num(bias, neginf=0)
        if for_mixture:  # Its walks favour the busy targets already.
            shortfalls = np.maximum(highest_in_row(pairs, unbiased, is_listed, 0) - unbiased, 0)
            return {VECTOR_CLOSENESS: np.exp(-shortfalls / _VECTOR_SPREAD)}
        of_vectors = {
            "vector score": scores,
            "vector score without bias": unbiased,
            "best vector score": highest_in_row(pairs, scores, is_listed, 0),
        }
        return of_vectors | self._walks.other_signals(pairs, is_listed)

    def signals(self, pairs: Matrix, is_listed: Array, named: dict[str, Array], names: Sequence[str]) -> Array:
        """A row for each pair: the measures of each path, the signals of these `names`, zeros, and a one."""
        first = len(self._paths) * len(MEASURES)
        signals = np.zeros((pairs.nnz, width_of(first + len(names) + 1)), np.float32)
        self._walks.measure(self._paths, pairs, is_listed, signals)
        for column, name in enumerate(names, first):
            signals[:, column] = named.get(name, 0)
        signals[:, -1] = 1
        return signals


class BlendScorer:
    """A blend of those signals."""

    def __init__(self, finder: SignalFinder, blend: Blend | Mixture) -> None:
        self._finder = finder
        self._blend = blend

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        return self._finder.shortlist(exclusions, size)

    def logits(self, pairs: Matrix, is_listed: Array) -> Array:
        named = self._finder.named_signals(pairs, is_listed, for_mixture=isinstance(self._blend, Mixture))
        return self._blend.logits(self._finder.signals(pairs, is_listed, named, self._blend.signals))


class WithColdTargets:
    """A baseline that a model ranks by. Counts cannot tell targets without links apart, so the vectors do."""

    def __init__(self, baseline: Scorer, vectors: VectorScorer, is_cold: Array) -> None:
        self._baseline = baseline
        self._vectors = vectors
        self._is_cold = is_cold

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        counted = self._baseline.shortlist(exclusions, size)
        return compact(ones_like(counted) + ones_like(self._vectors.shortlist(exclusions.within(self._is_cold), size)))

    def logits(self, pairs: Matrix, is_listed: Array) -> Array:
        nudges = np.where(self._is_cold[pairs.indices], np.tanh(self._vectors.logits(pairs, is_listed) / 20), 0)
        return np.asarray(self._baseline.logits(pairs, is_listed) + _NUDGE * nudges)
