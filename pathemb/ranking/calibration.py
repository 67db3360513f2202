"""Turning a ranking's logits into chances, which can be compared between items.

A pair's log share of its item's shortlist goes through a logistic regression, together with how much is known about
the item. That is fitted on held-out links, so a chance is that of being a link such as those were.
"""

import numpy as np

from pathemb.arrays import Array, Matrix, row_numbers

_RIDGE = 1.0
_LEAST_SLOPE = 0.05  # Whatever the fit says, the chances keep the order of the logits.
_STEPS = 12


def fit_calibration(logits: Matrix, is_listed: Array, known: Array, is_true: Array) -> Array:
    """The weights for `chances`, by Newton's method on the listed pairs."""
    inputs = _inputs(logits, is_listed, known)
    usable = is_listed & np.isfinite(inputs[:, 0])
    inputs = inputs[usable]
    is_true = is_true[usable]
    start = np.array([1.0, 0.0, 0.0])

    def loss(weights: Array) -> float:
        odds = np.einsum("ij,j->i", inputs, weights)
        return float(_softplus(odds).sum() - odds[is_true].sum() + _RIDGE / 2 * np.square(weights - start).sum())

    weights = start
    for _ in range(_STEPS):
        found = _logistic(np.einsum("ij,j->i", inputs, weights))
        slope = np.einsum("i,ij->j", found - is_true, inputs) + _RIDGE * (weights - start)
        curvature = np.einsum("ij,ik->jk", inputs * (found * (1 - found))[:, None], inputs) + _RIDGE * np.eye(3)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 0.1:
            break
        before = loss(weights)
        while loss(weights - step) > before and slope @ step > 0.01:
            step /= 2
        weights = weights - step
    if weights[0] < _LEAST_SLOPE:
        weights[2] += (weights[0] - _LEAST_SLOPE) * inputs[:, 0].mean()
        weights[0] = _LEAST_SLOPE
    return weights


def chances(logits: Matrix, is_listed: Array, known: Array, weights: Array) -> Array:
    """The chance of each stored cell, given how many targets of each item are `known`. A logit of -inf stays."""
    odds = np.einsum("ij,j->i", _inputs(logits, is_listed, known), weights)
    return np.where(np.isfinite(odds), _logistic(odds), -np.inf)


def _inputs(logits: Matrix, is_listed: Array, known: Array) -> Array:
    rows = row_numbers(logits)
    listed = np.where(is_listed, logits.data, -np.inf).astype(np.float64)
    highest = np.full(logits.shape[0], -np.inf)
    np.maximum.at(highest, rows, listed)
    highest[np.isinf(highest)] = 0
    totals = np.bincount(rows, np.exp(listed - highest[rows]), logits.shape[0])
    log_totals = highest + np.log(np.maximum(totals, 1))
    return np.column_stack([logits.data - log_totals[rows], np.log1p(known)[rows], np.ones(logits.nnz)])


def _logistic(odds: Array) -> Array:
    """scipy.special has it too, but importing that would take a tenth of the time of `pathemb rank`."""
    return np.asarray(np.exp(-_softplus(-odds)))


def _softplus(odds: Array) -> Array:
    """log(1 + exp(odds)), several times sooner than by np.logaddexp."""
    return np.asarray(np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))))
