"""The linear blend of the vector score and the evidence, and fitting it on held-out items.

Each pair of an item and a shortlisted target has some named signals, and its score is their weighted sum. That is done
twice. The first sum finds the item's likely targets. How often a target has shared an item with those is one more
signal, and the second sum gives the final score. The weights minimise a softmax loss, by Newton's method.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, best_only, keep_cells, row_numbers, values_at, with_data
from pathemb.ranking.evidence import Evidence, Signals
from pathemb.threads import ThreadPool

RANDOM_TARGETS = 30
_LIKELY_TARGETS = 20
_RIDGE = 30.0
_FOLDS = 3
_NEWTON_STEPS = 30
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Blend:
    """The weight of each signal in the two sums, by its name. A signal that is not named weighs nothing."""

    first: Mapping[str, float]
    second: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Items' usable features, and the vector scores of some pairs. `listed` marks those that were not added by hand."""

    features: Mapping[str, Matrix]
    scores: Matrix
    listed: Array


def blended(evidence: Evidence, shortlist: Shortlist, blend: Blend, threads: ThreadPool) -> Matrix:
    """The final score of each pair of the shortlist."""
    signals = _first_signals(evidence, shortlist, threads)
    signals = _second_signals(evidence, shortlist, signals, blend.first, threads)
    return _weighed(shortlist, signals, blend.second)


def fit_blend(evidence: Evidence, shortlist: Shortlist, labels: Matrix, threads: ThreadPool) -> tuple[Blend, Matrix]:
    """The blend, and the scores of each item's shortlist from second weights that were fitted without that item.

    The loss is a softmax over all targets. To each item's shortlist, its true targets and RANDOM_TARGETS others must
    have been added: these stand for all the rest.
    """
    pairs = shortlist.scores
    true = values_at(labels, pairs) > 0
    stand_in = np.log(max(pairs.shape[1] / RANDOM_TARGETS, 1))
    offsets = np.where(shortlist.listed | true, 0, stand_in).astype(np.float32)

    def fit(signals: Signals, start: Mapping[str, float], chosen: Array) -> dict[str, float]:
        values = signals.values if chosen.all() else signals.values[chosen]
        weights = _newton(values, keep_cells(pairs, chosen), true[chosen], offsets[chosen], signals.weights(start))
        return dict(zip(signals.names, weights.tolist(), strict=True))

    every = np.ones(pairs.nnz, bool)
    signals = _first_signals(evidence, shortlist, threads)
    first = fit(signals, {signals.names[0]: 1.0}, every)
    signals = _second_signals(evidence, shortlist, signals, first, threads)
    second = fit(signals, first, every)

    folds = row_numbers(pairs) % _FOLDS
    scores = np.empty(pairs.nnz, np.float32)
    for fold in range(_FOLDS):
        in_fold = folds == fold
        scores[in_fold] = _weighed(shortlist, signals, fit(signals, second, ~in_fold)).data[in_fold]
    return Blend(first, second), keep_cells(with_data(pairs, scores), shortlist.listed)


def _first_signals(evidence: Evidence, shortlist: Shortlist, threads: ThreadPool) -> Signals:
    vector_scores = Signals(("vector score",), np.nan_to_num(shortlist.scores.data, neginf=0)[:, None])
    return vector_scores + evidence.direct(shortlist.features, shortlist.scores, threads)


def _second_signals(
    evidence: Evidence, shortlist: Shortlist, signals: Signals, first: Mapping[str, float], threads: ThreadPool
) -> Signals:
    scores = keep_cells(_weighed(shortlist, signals, first), shortlist.listed)
    likely = _softmax_rows(best_only(scores, _LIKELY_TARGETS))
    return signals + evidence.through_likely_targets(likely, shortlist.scores, threads)


def _weighed(shortlist: Shortlist, signals: Signals, weights: Mapping[str, float]) -> Matrix:
    pairs = shortlist.scores
    sums = np.einsum("ij,j->i", signals.values, signals.weights(weights))
    return with_data(pairs, np.where(np.isfinite(pairs.data), sums, -np.inf))


def _softmax_rows(scores: Matrix) -> Matrix:
    rows = row_numbers(scores)
    highest = np.full(scores.shape[0], -np.inf, np.float32)
    np.maximum.at(highest, rows, scores.data)
    odds = np.exp(scores.data - highest[rows])
    return with_data(scores, odds / np.bincount(rows, odds)[rows])


def _newton(signals: Array, pairs: Matrix, true: Array, offsets: Array, weights: Array) -> Array:
    """Minimises the softmax loss plus a ridge that pulls towards the first signal alone, starting from `weights`."""
    rows = row_numbers(pairs)
    size = signals.shape[1]
    true_counts = np.bincount(rows, true, pairs.shape[0])
    prior = np.eye(size)[0]
    observed = signals[true].sum(axis=0, dtype=np.float64)

    def evaluate(weights: Array) -> tuple[float, Matrix]:
        chances = _softmax_rows(with_data(pairs, signals @ weights.astype(np.float32) + offsets))
        surprise = -np.log(chances.data[true] + 1e-30).sum(dtype=np.float64)
        return surprise + _RIDGE / 2 * np.square(weights - prior).sum(), chances

    loss, chances = evaluate(weights)
    for _ in range(_NEWTON_STEPS):
        by_item = Matrix((chances.data, np.arange(len(rows)), pairs.indptr), shape=(pairs.shape[0], len(rows)))
        means = by_item @ signals
        curvature = _RIDGE * np.eye(size)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            spread = signals[part] - means[rows[part]]
            spread *= np.sqrt(chances.data[part] * true_counts[rows[part]])[:, None]
            curvature += spread.T @ spread
        slope = true_counts @ means - observed + _RIDGE * (weights - prior)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 0.1:
            break
        new_loss, chances = evaluate(weights - step)
        while new_loss > loss and slope @ step > 0.01:
            step /= 2
            new_loss, chances = evaluate(weights - step)
        weights = weights - step
        loss = new_loss
    return np.asarray(weights, np.float32)
