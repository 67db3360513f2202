"""How alike a query's vector is to those of a target's items."""

import math

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel

MEASURES = ("best", "mean", "soft maximum", "best recent", "recent mean", "recent soft maximum")

_SHARPNESS = 10.0


@kernel
def measure_cosines(
    queries: Array,
    own_items: Array,
    pair_starts: Array,
    pair_targets: Array,
    profile_starts: Array,
    profile_items: Array,
    item_vectors: Array,
    item_weights: Array,
    out: Array,
) -> None:
    """Fills the row of `out` for each pair of a query and a target with the `MEASURES`. It must start as zeros."""
    for query in range(len(queries)):
        for pair in range(pair_starts[query], pair_starts[query + 1]):
            target = pair_targets[pair]
            count = 0
            total_weight = 0.0
            for entry in range(profile_starts[target], profile_starts[target + 1]):
                item = profile_items[entry]
                if item == own_items[query]:
                    continue
                cosine = _dot(queries, query, item_vectors, item)
                if cosine == 0:  # One of the two has no vector.
                    continue
                weight = item_weights[item]
                boosted = math.expm1(_SHARPNESS * max(cosine, 0.0))
                count += 1
                total_weight += weight
                out[pair, 0] = max(out[pair, 0], cosine)
                out[pair, 1] += cosine
                out[pair, 2] += boosted
                out[pair, 3] = max(out[pair, 3], weight * cosine)
                out[pair, 4] += weight * cosine
                out[pair, 5] += weight * boosted
            out[pair, 1] /= max(count, 1)
            out[pair, 2] = math.log1p(out[pair, 2]) / _SHARPNESS
            out[pair, 4] /= max(total_weight, 1e-30)
            out[pair, 5] = math.log1p(out[pair, 5]) / _SHARPNESS


@helper
def _dot(left: Array, i: int, right: Array, j: int) -> float:
    total = left[i, 0] * right[j, 0]
    for column in range(1, left.shape[1]):
        total += left[i, column] * right[j, column]
    return total
