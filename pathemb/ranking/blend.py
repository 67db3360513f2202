"""The linear blend of vector score and evidence, and fitting it on held-out items.

There are two sets of weights. The first finds an item's likely targets, which are evidence for the second.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, best_only, keep_cells, row_numbers, values_at, with_data
from pathemb.machine import ThreadPool
from pathemb.ranking.evidence import Evidence

Weights = tuple[Array, Array]

RANDOM_TARGETS = 30
_TEAM = 20
_RIDGE = 30.0
_FOLDS = 3
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Items' usable features, and the vector scores of some pairs. `listed` marks those that were not added by hand."""

    features: Mapping[str, Matrix]
    scores: Matrix
    listed: Array


def blended(evidence: Evidence, shortlist: Shortlist, weights: Weights, crew: ThreadPool) -> Matrix:
    signals = _with_teams(evidence, shortlist, _signals(evidence, shortlist, crew), weights[0], crew)
    return _weighed(shortlist, signals, weights[1])


def fit_blend(evidence: Evidence, shortlist: Shortlist, labels: Matrix, crew: ThreadPool) -> tuple[Weights, Matrix]:
    """The weights, and the scores of each item's shortlist from second weights that were fitted without it.

    The loss is a softmax over all targets. To each item's shortlist, its true targets and RANDOM_TARGETS others must
    have been added: these stand for all the rest.
    """
    pairs = shortlist.scores
    true = values_at(labels, pairs) > 0
    offsets = np.where(shortlist.listed | true, 0, np.log(max(pairs.shape[1] / RANDOM_TARGETS, 1))).astype(np.float32)

    def fit(signals: Array, start: Array | None, chosen: Array) -> Array:
        return _newton(
            signals if chosen.all() else signals[chosen],
            keep_cells(pairs, chosen),
            true[chosen],
            offsets[chosen],
            start,
        )

    folds, scores = row_numbers(pairs) % _FOLDS, np.empty(len(true), np.float32)
    signals = _signals(evidence, shortlist, crew)
    first = fit(signals, None, folds >= 0)
    signals = _with_teams(evidence, shortlist, signals, first, crew)
    second = fit(signals, first, folds >= 0)
    for fold in range(_FOLDS):
        scores[folds == fold] = _weighed(shortlist, signals, fit(signals, second, folds != fold)).data[folds == fold]
    return (first, second), keep_cells(with_data(pairs, scores), shortlist.listed)


def _signals(evidence: Evidence, shortlist: Shortlist, crew: ThreadPool) -> Array:
    vector_scores = np.nan_to_num(shortlist.scores.data, neginf=0)
    return np.column_stack([vector_scores, evidence.direct(shortlist.features, shortlist.scores, crew)])


def _with_teams(evidence: Evidence, shortlist: Shortlist, signals: Array, weights: Array, crew: ThreadPool) -> Array:
    likely = _softmax_rows(best_only(keep_cells(_weighed(shortlist, signals, weights), shortlist.listed), _TEAM))
    return np.hstack([signals, evidence.through_teams(likely, shortlist.scores, crew)])


def _weighed(shortlist: Shortlist, signals: Array, weights: Array) -> Matrix:
    pairs = shortlist.scores
    return with_data(pairs, np.where(np.isfinite(pairs.data), np.einsum("ij,j->i", signals, weights), -np.inf))


def _softmax_rows(scores: Matrix) -> Matrix:
    rows, highest = row_numbers(scores), np.full(scores.shape[0], -np.inf, np.float32)
    np.maximum.at(highest, rows, scores.data)
    odds = np.exp(scores.data - highest[rows])
    return with_data(scores, odds / np.bincount(rows, odds)[rows])


def _newton(signals: Array, pairs: Matrix, true: Array, offsets: Array, start: Array | None) -> Array:
    """Minimises the softmax loss plus a ridge that pulls towards the vector score alone."""
    rows, size = row_numbers(pairs), signals.shape[1]
    counts, prior = np.bincount(rows, true, pairs.shape[0]), np.eye(size)[0]
    observed = signals[true].sum(axis=0, dtype=np.float64)

    def evaluate(weights: Array) -> tuple[float, Matrix]:
        chances = _softmax_rows(with_data(pairs, signals @ weights.astype(np.float32) + offsets))
        surprise = -np.log(chances.data[true] + 1e-30).sum(dtype=np.float64)
        return surprise + _RIDGE / 2 * np.square(weights - prior).sum(), chances

    weights = prior if start is None else np.pad(start, (0, size - len(start)))
    loss, chances = evaluate(weights)
    for _ in range(30):
        means = Matrix((chances.data, np.arange(len(rows)), pairs.indptr), shape=(len(counts), len(rows))) @ signals
        curvature = _RIDGE * np.eye(size)
        for part in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE)):
            spread = signals[part] - means[rows[part]]
            spread *= np.sqrt(chances.data[part] * counts[rows[part]])[:, None]
            curvature += spread.T @ spread
        slope = counts @ means - observed + _RIDGE * (weights - prior)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 0.1:
            break
        while (trial := evaluate(weights - step))[0] > loss and slope @ step > 0.01:
            step /= 2
        weights, (loss, chances) = weights - step, trial
    return np.asarray(weights, np.float32)
