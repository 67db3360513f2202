"""Putting numbers and vectors on a common scale.

A number becomes the normal score of its rank, so that neither its unit nor a few huge values matter. A short vector is
taken as so many numbers. A long one is an embedding, whose direction is what counts: it is centred and made unit
length. A missing value becomes zero, which is the middle of either scale.
"""

import numpy as np

from pathemb.arrays import Array, unit_rows

MOST_NUMBERS = 32  # A longer vector is an embedding.

_QUANTILES = 256
_ROWS_AT_ONCE = 65_536


def fit_quantiles(sample: Array) -> Array:
    """Evenly spaced quantiles of each column, leaving out its missing values."""
    quantiles = np.zeros((_QUANTILES, sample.shape[1]))
    for column, values in enumerate(sample.T):
        present = values[~np.isnan(values)]
        if len(present):
            quantiles[:, column] = np.quantile(present, _levels(_QUANTILES), method="inverted_cdf")
    return quantiles


def normal_scores(values: Array, quantiles: Array) -> Array:
    """Each value's place among its column's quantiles, on the scale of a normal distribution."""
    from scipy.special import ndtri  # Slow to import, and most runs have no numbers.

    scores = np.empty(values.shape, np.float32)
    for column in range(values.shape[1]):
        knots, knot_of = np.unique(quantiles[:, column], return_inverse=True)
        middle_levels = np.bincount(knot_of, _levels(len(quantiles))) / np.bincount(knot_of)
        scores[:, column] = np.interp(values[:, column], knots, ndtri(middle_levels))
    return np.nan_to_num(scores, copy=False)


def fit_centre(sample: Array) -> Array:
    """The mean direction. All vectors of an embedding tend to share one, which says nothing about any of them."""
    total = unit_rows(sample).sum(axis=0, dtype=np.float64)
    return np.asarray(total / (len(sample) + 1), np.float32)  # One more keeps a lone vector from becoming zero.


def fit_whitening(centred: Array) -> Array | None:
    """A matrix that goes halfway to giving every direction the same variance; or None if the rows are too few to tell.

    The strongest directions of encoded text are its broad themes, and they would outweigh what sets like texts apart.
    """
    if len(centred) < 2 * centred.shape[1]:
        return None
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return np.asarray(axes / (np.abs(variances) + 0.1 * variances.mean()) ** 0.25, np.float32)


def directions(values: Array, centre: Array, whitening: Array | None = None) -> Array:
    """Unit vectors about a centre."""
    vectors = np.empty(values.shape, np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        centred = np.nan_to_num(unit_rows(values[rows].astype(np.float64)) - centre)
        vectors[rows] = unit_rows(centred if whitening is None else centred @ whitening)
    return vectors


def _levels(count: int) -> Array:
    return (np.arange(count) + 0.5) / count
