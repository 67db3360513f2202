"""How alike a query's vector is to those of a target's items."""

import math

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel

POOLINGS = ("best", "mean", "soft maximum", "softer maximum")
WEIGHTINGS = ("all", "recent", "very recent")
MEASURES = tuple(f"{pooling} of {weighting}" for weighting in WEIGHTINGS for pooling in POOLINGS)

_SHARP = 10.0
_SOFT = 4.0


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
    """Fills `out`, which is zeros by pair, weighting and pooling, for each pair of a query and a target."""
    for query in range(len(queries)):
        for pair in range(pair_starts[query], pair_starts[query + 1]):
            target = pair_targets[pair]
            count = 0.0
            recent = 0.0
            very_recent = 0.0
            for entry in range(profile_starts[target], profile_starts[target + 1]):
                item = profile_items[entry]
                cosine = _dot(queries, query, item_vectors, item)
                if item == own_items[query] or cosine == 0:  # With a cosine of 0, one of the two has no vector.
                    continue
                weight = item_weights[item]
                sharp = math.expm1(_SHARP * max(cosine, 0.0))
                soft = math.expm1(_SOFT * max(cosine, 0.0))
                count += _add(out, pair, 0, 1.0, cosine, sharp, soft)
                recent += _add(out, pair, 1, weight, cosine, sharp, soft)
                very_recent += _add(out, pair, 2, weight**3, cosine, sharp, soft)
            _finish(out, pair, 0, count)
            _finish(out, pair, 1, recent)
            _finish(out, pair, 2, very_recent)


@helper
def _add(out: Array, pair: int, weighting: int, weight: float, cosine: float, sharp: float, soft: float) -> float:
    """Takes one item into the `POOLINGS`, and returns its weight."""
    out[pair, weighting, 0] = max(out[pair, weighting, 0], weight * cosine)
    out[pair, weighting, 1] += weight * cosine
    out[pair, weighting, 2] += weight * sharp
    out[pair, weighting, 3] += weight * soft
    return weight


@helper
def _finish(out: Array, pair: int, weighting: int, total_weight: float) -> None:
    out[pair, weighting, 1] /= max(total_weight, 1e-30)
    out[pair, weighting, 2] = math.log1p(out[pair, weighting, 2]) / _SHARP
    out[pair, weighting, 3] = math.log1p(out[pair, weighting, 3]) / _SOFT


@helper
def _dot(left: Array, i: int, right: Array, j: int) -> float:
    total = left[i, 0] * right[j, 0]
    for column in range(1, left.shape[1]):
        total += left[i, column] * right[j, column]
    return total
