"""Exact counts of the paths query - feature - item - target."""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.items import Bags
from pathemb.kernels.lanes import prefetch

MEASURES = ("sum", "recent", "best", "coverage")
SIEVE = 2**13  # Bytes that stay in the nearest cache, and rule out nearly every feature that a query lacks.


@helper
def _fetch_ahead(pair: int, targets: Array, profile_indptr: Array, profile_items: Array, items: Bags) -> None:
    """Starts the reads of later pairs: each stage finds what it needs fetched by the one before."""
    last = len(targets) - 1
    prefetch(profile_indptr, targets[min(pair + 4, last)])
    prefetch(profile_items, min(profile_indptr[targets[min(pair + 3, last)]], len(profile_items) - 1))
    target = targets[min(pair + 2, last)]
    for item in profile_items[profile_indptr[target] : profile_indptr[target + 1]]:
        prefetch(items.indptr, item)
    target = targets[min(pair + 1, last)]
    for item in profile_items[profile_indptr[target] : profile_indptr[target + 1]]:
        first = min(items.indptr[item], len(items.rows) - 1)
        prefetch(items.rows, first)
        prefetch(items.rows, min(first + 15, len(items.rows) - 1))
        prefetch(items.weights, first)
        prefetch(items.types, first)


@kernel
def measure_overlap(
    queries: Bags,
    pair_indptr: Array,
    targets: Array,
    profile_indptr: Array,
    profile_items: Array,
    items: Bags,
    item_weights: Array,
    skip_target: bool,
    sieve: Array,
    marks: Array,
    seen: Array,
    out: Array,
) -> None:
    """For each pair of a query and a target, and each type of feature, the query's overlap with the target's items.

    The overlap with one item is a dot product. ``out[pair, type]`` gets their sum, their sum by `item_weights`, the
    largest, and the squared weight of the query's features that any of the items has. The work follows the targets'
    items, not the graph. `sieve` and `marks` are zero before and after. With `skip_target` the features are targets,
    and a target is no evidence for itself.
    """
    for query in range(len(pair_indptr) - 1):
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            marks[queries.rows[entry]] = queries.weights[entry]
            sieve[queries.rows[entry] & (SIEVE - 1)] = True
        for pair in range(pair_indptr[query], pair_indptr[query + 1]):
            skipped = targets[pair] if skip_target else -1
            profile = profile_items[profile_indptr[targets[pair]] : profile_indptr[targets[pair] + 1]]
            _fetch_ahead(pair, targets, profile_indptr, profile_items, items)
            for item in profile:
                kind, overlap = -1, 0.0
                for entry in range(np.uint64(items.indptr[item]), np.uint64(items.indptr[item + 1])):
                    feature = items.rows[entry]
                    if not sieve[np.uint64(feature & (SIEVE - 1))] or marks[feature] == 0 or feature == skipped:
                        continue
                    product = marks[feature] * items.weights[entry]
                    overlap = product + (overlap if items.types[entry] == kind else 0.0)
                    kind = items.types[entry]
                    out[pair, kind, 0] += product
                    out[pair, kind, 1] += product * item_weights[item]
                    out[pair, kind, 2] = max(out[pair, kind, 2], overlap)
                    if seen[feature] != pair + 1:
                        seen[feature] = pair + 1
                        out[pair, kind, 3] += marks[feature] ** 2
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            marks[queries.rows[entry]] = 0
            sieve[queries.rows[entry] & (SIEVE - 1)] = False
