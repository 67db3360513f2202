"""Scoring labels from one view.

A scorer is shown some labels, and learns a weight for each thing at the end of its view. A node's score is the mean
weight that it sees. Each column is a problem of its own, with its own nodes shown, so one pass along the path serves
every label of every fold. A label that is not shown is not used at all, and so cannot echo back to its node.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pathemb.arrays import Array, reciprocal, row_norms
from pathemb.labels.views import View

_PENALTY = 8.0  # In units of the variance of a node's row. The views are weak alone, and are held back firmly.
_OWN_VALUES_PENALTY = 1.0
_STEPS = 5
_OWN_VALUES_STEPS = 30  # These walk no edges, and cost little.
_TOLERANCE = 0.02
_PROBES = 32
_LEAST_UNREACHED = 10
_LEAST_VARIANCE = 1e-8  # A view that differs less than this between nodes shows only rounding errors.


@dataclass(frozen=True, eq=False)
class Scores:
    """`nodes` has a row for each node of the labelled type, and `ends` one for each thing at the end of the view."""

    nodes: Array
    ends: Array


class Scorer(Protocol):
    def score(self, truth: Array, shown: Array) -> Scores:
        """Both arguments have a row for each labelled node. `shown` marks the cells of `truth` that may be used."""


def scorer_for(view: View, labelled: Array, seed: int) -> Scorer:
    return Vote(view, labelled) if view.subject == "labels" else Ridge(view, labelled, seed)


class Vote:
    """The share of each label among the labelled nodes at the end of the path, less its share among all."""

    def __init__(self, view: View, labelled: Array) -> None:
        self._chain = view.chain
        self._labelled = labelled

    def score(self, truth: Array, shown: Array) -> Scores:
        votes = np.zeros((self._chain.width, truth.shape[1]), np.float32)
        votes[self._labelled] = _centred(truth, shown)
        voters = np.zeros_like(votes)
        voters[self._labelled] = shown
        return Scores(self._chain.pool(votes) * reciprocal(self._chain.pool(voters)), votes)


class Ridge:
    """Ridge regression by conjugate gradients (CGLS), which needs only products with the view and its transpose."""

    def __init__(self, view: View, labelled: Array, seed: int) -> None:
        self._chain = view.chain
        self._labelled = labelled
        self._penalty = _PENALTY if view.hops else _OWN_VALUES_PENALTY
        self._steps = _STEPS if view.hops else _OWN_VALUES_STEPS
        self._row_scales = _row_scales(view, labelled, seed)
        # To see nothing may be telling too, but only if enough labelled nodes show what it tells.
        is_telling = np.count_nonzero(~view.reach[labelled]) >= _LEAST_UNREACHED
        self._unheard = np.flatnonzero([] if is_telling else ~view.reach)

    def score(self, truth: Array, shown: Array) -> Scores:
        weights = self._solve(truth, shown)
        scores = self._row_scales * self._chain.pool(weights)
        scores -= _mean(scores[self._labelled], shown)
        scores[self._unheard] = 0
        return Scores(scores, weights)

    def _solve(self, truth: Array, shown: Array) -> Array:
        chain = self._chain.rows(self._labelled)
        scales = self._row_scales[self._labelled]
        residuals = _centred(truth, shown)
        gradient = chain.spread(scales * residuals)
        weights = np.zeros_like(gradient)
        direction = gradient
        size = _squares(gradient)
        small_enough = _TOLERANCE**2 * size
        for _ in range(self._steps):
            change = _centred(scales * chain.pool(direction), shown)
            step = size * reciprocal(_squares(change) + self._penalty * _squares(direction))
            step[size <= small_enough] = 0  # A column stops by itself, so that no other can influence it.
            weights += step * direction
            residuals -= step * change
            gradient = chain.spread(scales * residuals) - self._penalty * weights
            new_size = _squares(gradient)
            if (new_size <= small_enough).all():
                break
            direction = gradient + new_size * reciprocal(size) * direction
            size = new_size
        return weights


def _row_scales(view: View, labelled: Array, seed: int) -> Array:
    """A column of factors that half evens out the lengths of the view's rows, and gives them a variance of one.

    A node with few neighbours has a far longer row than one with many. Random projections estimate the lengths.
    """
    signs = np.random.default_rng(seed).integers(0, 2, (view.chain.width, _PROBES), np.int8) * 2 - 1
    projected = view.chain.pool(signs.astype(np.float32))
    scales = np.ones((len(projected), 1), np.float32)
    if view.subject == "nodes":
        scales = reciprocal(np.sqrt(row_norms(projected)))[:, None]
    rows = scales[labelled] * projected[labelled]
    variance = rows.var(axis=0, dtype=np.float64).mean()
    if variance <= _LEAST_VARIANCE * np.square(rows).mean():
        return np.zeros_like(scales)
    return scales / np.float32(np.sqrt(variance))


def _mean(values: Array, shown: Array) -> Array:
    totals = (values * shown).sum(axis=0, dtype=np.float64)
    return np.asarray(totals * reciprocal(shown.sum(axis=0)), np.float32)


def _centred(values: Array, shown: Array) -> Array:
    """Each column about the mean of its shown cells, and zero elsewhere."""
    return np.asarray((values - _mean(values, shown)) * shown)


def _squares(columns: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))
