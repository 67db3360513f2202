"""The blend that models of file format 1 rank by.

Each pair of an item and a shortlisted target has some named signals, and its score is their weighted sum. That is done
twice. The first sum finds the item's likely targets. How often a target has shared an item with those is one more
signal, and the second sum gives the final score.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, best_only, compact, keep_cells, ones_like, row_numbers, with_data
from pathemb.ranking.overlaps import Overlaps, Signals
from pathemb.ranking.scorers import VectorScorer
from pathemb.tasks.exclusions import Exclusions
from pathemb.threads import ThreadPool

_SHORTLIST = 200
_LIKELY_TARGETS = 20


@dataclass(frozen=True)
class LinearBlend:
    """The weight of each signal in the two sums, by its name. A signal that is not named weighs nothing."""

    first: Mapping[str, float]
    second: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """That blend's scores, for a batch of items with these usable `features`."""

    vectors: VectorScorer
    overlaps: Overlaps
    features: Mapping[str, Matrix]
    blend: LinearBlend
    threads: ThreadPool

    def shortlist(self, exclusions: Exclusions, size: int) -> Matrix:
        """The best targets by vectors, and those of the items that an item links to."""
        best = self.vectors.shortlist(exclusions, max(size, _SHORTLIST))
        linked = best_only(self.overlaps.linked_targets(self.features, best.shape[0]), _SHORTLIST)
        return compact(ones_like(best) + linked)

    def logits(self, pairs: Matrix, is_listed: Array) -> Array:
        vector_scores = self.vectors.logits(pairs, is_listed)
        signals = Signals(("vector score",), np.nan_to_num(vector_scores, neginf=0)[:, None])
        signals += self.overlaps.direct(self.features, pairs, self.threads)
        first = np.where(np.isfinite(vector_scores), signals.weighed(self.blend.first), -np.inf)
        likely = _softmax_rows(best_only(keep_cells(with_data(pairs, first), is_listed), _LIKELY_TARGETS))
        signals += self.overlaps.through_likely_targets(likely, pairs, self.threads)
        return signals.weighed(self.blend.second)


def _softmax_rows(scores: Matrix) -> Matrix:
    rows = row_numbers(scores)
    highest = np.full(scores.shape[0], -np.inf, np.float32)
    np.maximum.at(highest, rows, scores.data)
    odds = np.exp(scores.data - highest[rows])
    return with_data(scores, odds / np.bincount(rows, odds)[rows])
