"""Exact counts of the paths query - feature - item - target."""

from pathemb.arrays import Array
from pathemb.kernels.compiler import kernel
from pathemb.kernels.items import Bags
from pathemb.kernels.lanes import prefetch

MEASURES = ("sum", "recent", "best", "coverage")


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
    marks: Array,
    seen: Array,
    out: Array,
) -> None:
    """For each pair of a query and a target, and each type of feature, the query's overlap with the target's items.

    The overlap with one item is a dot product. ``out[pair, type]`` gets their sum, their sum by `item_weights`, the
    largest, and the squared weight of the query's features that any of the items has. The work follows the targets'
    items, not the graph. `marks` is zero before and after. With `skip_target` the features are targets, and a target
    is no evidence for itself.
    """
    for query in range(len(pair_indptr) - 1):
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            marks[queries.rows[entry]] = queries.weights[entry]
        for pair in range(pair_indptr[query], pair_indptr[query + 1]):
            skipped = targets[pair] if skip_target else -1
            profile = profile_items[profile_indptr[targets[pair]] : profile_indptr[targets[pair] + 1]]
            for item in profile:
                prefetch(items.rows, min(items.indptr[item], len(items.rows) - 1))
            for item in profile:
                kind, overlap = -1, 0.0
                for entry in range(items.indptr[item], items.indptr[item + 1]):
                    feature = items.rows[entry]
                    if marks[feature] == 0 or feature == skipped:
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
