"""Evidence from single known targets: of the items that have this one, how many also have that one?

The walks add up what all of an item's targets say. But often one of them alone all but implies another, as the first
volume of a novel does the second, and a sum hides that.
"""

from functools import cached_property

import numpy as np

from pathemb.arrays import Array, Matrix, as_csr, empty, from_cells, ranges
from pathemb.ranking.paths import Schema
from pathemb.ranking.walks import Walker, frontier_of, plain_edges
from pathemb.tasks.exclusions import Exclusions

_ITEMS_OF_A_TARGET = 128
_RULES_OF_A_TARGET = 64
_DOUBT = 5  # As if so many more items had the one target and not the other.
_SHARPNESS = 4  # The norm of this order stands for the maximum.


class Associations:
    """Each target's strongest rules, found when an item first has that target.

    Two threads may find the same ones at once, and then write the same values.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        count = schema.question.links.shape[1]
        self._is_found = np.zeros(count, bool)
        self._implied = np.zeros((count, _RULES_OF_A_TARGET), np.int32)
        self._confidences = np.zeros((count, _RULES_OF_A_TARGET), np.float32)

    def strongest(self, known: Matrix, pairs: Matrix, walker: Walker) -> Array:
        """For each stored cell of `pairs`, the confidence of the best rule from one of the item's `known` targets."""
        if not known.nnz:
            return np.zeros(pairs.nnz, np.float32)
        targets, columns = np.unique(known.indices, return_inverse=True)
        self._find(targets[~self._is_found[targets]], walker)
        indptr = np.arange(len(targets) + 1) * _RULES_OF_A_TARGET
        powers = self._confidences[targets].ravel() ** _SHARPNESS
        rules = as_csr(powers, self._implied[targets].ravel(), indptr, known.shape[1])
        owned = as_csr(np.ones(known.nnz), columns, known.indptr, len(targets))
        return np.asarray(walker.bring(frontier_of(owned), plain_edges(rules, self._ones), pairs) ** (1 / _SHARPNESS))

    def _find(self, targets: Array, walker: Walker) -> None:
        if not len(targets):
            return
        back = self._schema.links_back
        forth = self._schema.links.edges
        themselves = from_cells(np.arange(len(targets)), targets, None, (len(targets), len(self._is_found)))
        nothing = Exclusions(empty(len(targets), 0))
        items = walker.advance(frontier_of(themselves), back.edges, nothing, _ITEMS_OF_A_TARGET)
        # Unlike a walk's overlap, a confidence is not damped at either target.
        undamped = forth._replace(entering=self._ones)
        found = walker.advance(items, undamped, Exclusions(themselves), _RULES_OF_A_TARGET)
        counts = np.diff(found.indptr)
        scales = 1 / (back.edges.leaving[targets] * (np.diff(items.indptr) + _DOUBT) + 1e-30)
        cells = np.repeat(targets, counts), ranges(np.zeros_like(counts), counts)
        self._implied[cells] = found.nodes
        self._confidences[cells] = found.overlaps * np.repeat(scales, counts)
        self._is_found[targets] = True

    @cached_property
    def _ones(self) -> Array:
        return np.ones(len(self._is_found), np.float32)
