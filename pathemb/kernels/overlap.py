"""Exact counts of the paths query - feature - item - target."""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import prefetch
from pathemb.kernels.selection import place_of

MEASURES = ("sum", "recent", "best", "coverage")
_SUM, _RECENT, _BEST, _COVERAGE = range(len(MEASURES))
SIEVE = 2**13  # Bytes that stay in the nearest cache, and rule out nearly every feature that a query lacks.


class Features(NamedTuple):
    """A CSR matrix from items to features. A cell stands for its weight times the factors of its row and column.

    The `row_factors` are float64, so that they can undo the smallest weights.
    """

    indptr: Array
    indices: Array
    weights: Array
    row_factors: Array
    column_factors: Array


class Profiles(NamedTuple):
    """Each target's items, as CSR, and how much each item counts."""

    indptr: Array
    items: Array
    item_weights: Array


@kernel
def scale_to_unit_length(features: Features) -> None:
    """Sets the `row_factors`."""
    for row in range(len(features.row_factors)):
        squares = 0.0
        for entry in range(np.uint64(features.indptr[row]), np.uint64(features.indptr[row + 1])):
            squares += (
                np.float64(features.weights[entry] * features.column_factors[np.uint64(features.indices[entry])]) ** 2
            )
        features.row_factors[row] = 1 / math.sqrt(squares) if squares > 0 else 0.0


@helper
def _fetch_ahead(pair: int, targets: Array, profiles: Profiles, items: Features) -> None:
    """Starts the reads of later pairs: each stage finds what it needs fetched by the one before."""
    last = len(targets) - 1
    prefetch(profiles.indptr, targets[min(pair + 4, last)])
    prefetch(profiles.items, min(profiles.indptr[targets[min(pair + 3, last)]], len(profiles.items) - 1))
    target = targets[min(pair + 2, last)]
    for item in profiles.items[profiles.indptr[target] : profiles.indptr[target + 1]]:
        prefetch(items.indptr, item)
    target = targets[min(pair + 1, last)]
    for item in profiles.items[profiles.indptr[target] : profiles.indptr[target + 1]]:
        if items.indptr[item] < items.indptr[item + 1]:
            prefetch(items.indices, items.indptr[item])
            prefetch(items.indices, items.indptr[item + 1] - 1)


@kernel
def measure_overlap(
    queries: Features,
    pair_indptr: Array,
    targets: Array,
    profiles: Profiles,
    items: Features,
    skip_target: bool,
    sieve: Array,
    seen: Array,
    out: Array,
) -> None:
    """For each pair of a query and a target, the query's overlap with the target's items.

    The overlap with one item is a dot product. ``out[pair]`` gets their sum, their sum by the items' weights, the
    largest, and the squared weight of the query's features that any of the items has. The work follows the targets'
    items, not the graph. With `skip_target` the features are targets, and a target is no evidence for itself.

    The rows of `queries` are sorted. `sieve` starts as zeros, as does `seen`, with a place for each of their cells.
    """
    for query in range(len(pair_indptr) - 1):
        first = queries.indptr[query]
        wanted = queries.indices[first : queries.indptr[query + 1]]
        if not len(wanted):
            continue
        for feature in wanted:
            sieve[feature & (SIEVE - 1)] = True
        for pair in range(pair_indptr[query], pair_indptr[query + 1]):
            skipped = targets[pair] if skip_target else -1
            _fetch_ahead(pair, targets, profiles, items)
            for item in profiles.items[profiles.indptr[targets[pair]] : profiles.indptr[targets[pair] + 1]]:
                overlap = 0.0
                for entry in range(np.uint64(items.indptr[item]), np.uint64(items.indptr[item + 1])):
                    feature = items.indices[entry]
                    if not sieve[np.uint64(feature & (SIEVE - 1))]:
                        continue
                    place = place_of(feature, wanted)
                    if place < 0 or feature == skipped:
                        continue
                    own = queries.weights[first + place] * queries.column_factors[feature] * queries.row_factors[query]
                    overlap += own * (items.weights[entry] * items.column_factors[feature] * items.row_factors[item])
                    if seen[first + place] != pair + 1:
                        seen[first + place] = pair + 1
                        out[pair, _COVERAGE] += own**2
                if overlap:
                    out[pair, _SUM] += overlap
                    out[pair, _RECENT] += overlap * profiles.item_weights[item]
                    out[pair, _BEST] = max(out[pair, _BEST], overlap)
        for feature in wanted:
            sieve[feature & (SIEVE - 1)] = False
