"""Evidence from single known targets: of the items that have this one, how many also have that one?

The walks add up what all of an item's targets say. But often one of them alone all but implies another, as the first
volume of a novel does the second, and a sum hides that.
"""

from itertools import pairwise

import numpy as np

from pathemb.arrays import Array, Matrix, as_csr, empty, one_cell_each, ones, reciprocal
from pathemb.ranking.paths import Schema
from pathemb.ranking.walks import Walker, frontier_of, plain_edges
from pathemb.tasks.exclusions import Exclusions

_ITEMS_OF_A_TARGET = 128
_RULES_OF_A_TARGET = 64
_DOUBT = 5  # As if so many more items had the one target and not the other.
_SHARPNESS = 4  # The norm of this order stands for the maximum.


class Associations:
    """Each target's strongest rules, found when an item first has that target. Threads may share it."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._implied: dict[int, Array] = {}
        self._confidences: dict[int, Array] = {}

    def strongest(self, known: Matrix, pairs: Matrix, walker: Walker) -> Array:
        """For each stored cell of `pairs`, the confidence of the best rule from one of the item's `known` targets."""
        if not known.nnz:
            return np.zeros(pairs.nnz, np.float32)
        distinct, columns = np.unique(known.indices, return_inverse=True)
        targets = distinct.tolist()
        if missing := [target for target in targets if target not in self._implied]:
            self._find(missing, walker)
        implied = [self._implied[target] for target in targets]
        powers = np.concatenate([self._confidences[target] for target in targets]) ** _SHARPNESS
        rules = as_csr(powers, np.concatenate(implied), np.cumsum([0, *map(len, implied)]), known.shape[1])
        owned = as_csr(np.ones(known.nnz), columns, known.indptr, len(targets))
        return np.asarray(walker.bring(frontier_of(owned), plain_edges(rules), pairs) ** (1 / _SHARPNESS))

    def _find(self, targets: list[int], walker: Walker) -> None:
        back = self._schema.links_back.edges
        themselves = one_cell_each(np.array(targets), len(back.shares))
        items = walker.advance(frontier_of(themselves), back, Exclusions(empty(len(targets), 0)), _ITEMS_OF_A_TARGET)
        # Unlike a walk's overlap, a confidence is not damped at either target.
        forth = self._schema.links.edges._replace(entering=ones(len(back.shares)))
        found = walker.advance(items, forth, Exclusions(themselves), _RULES_OF_A_TARGET)
        leaving = back.leaving[targets] * self._schema.links_back.weights.unit
        scales = reciprocal(leaving * (np.diff(items.indptr) + _DOUBT)).astype(np.float32)
        confidences = found.overlaps * np.repeat(scales, np.diff(found.indptr))
        cells = [slice(start, end) for start, end in pairwise(found.indptr.tolist())]
        # Other threads take a target in `_implied` to be complete, so that is filled last.
        self._confidences.update(zip(targets, (confidences[own] for own in cells), strict=True))
        self._implied.update(zip(targets, (found.nodes[own] for own in cells), strict=True))
