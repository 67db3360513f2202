"""Evidence from embeddings: the cosines between an item's vector and those of a target's items."""

import numpy as np

from pathemb.arrays import Array, Matrix
from pathemb.kernels.cosines import MEASURES, POOLINGS, WEIGHTINGS, measure_cosines
from pathemb.threads import ThreadPool


def profile_cosines(
    queries: Array,
    item_vectors: Array,
    profiles: Matrix,
    item_weights: Array,
    pairs: Matrix,
    threads: ThreadPool,
    own_items: Array | None = None,
) -> Array:
    """For each stored cell of `pairs`, the `MEASURES`: the best, mean and soft maxima of the cosines.

    Args:
        queries: A unit vector for each row of `pairs`, or zeros if it has none.
        item_vectors: The same for each known item.
        profiles: For each target, the items to compare with. Their values are not used.
        item_weights: How much each known item counts as recent, from 0 to 1.
        pairs: For each query, the targets to measure.
        threads: The threads to work on.
        own_items: For each query, the known item that it is, or -1. That item is left out of every profile.
    """
    own = np.full(len(queries), -1, np.int32) if own_items is None else own_items.astype(np.int32)
    queries = np.ascontiguousarray(queries, np.float32)
    known = profiles.indptr, profiles.indices, item_vectors, item_weights.astype(np.float32, copy=False)
    out = np.zeros((pairs.nnz, len(WEIGHTINGS), len(POOLINGS)), np.float32)

    def measure(start: int, end: int) -> None:
        measure_cosines(queries[start:end], own[start:end], pairs.indptr[start : end + 1], pairs.indices, *known, out)

    threads.split(measure, len(queries), 64)
    return out.reshape(pairs.nnz, len(MEASURES))
