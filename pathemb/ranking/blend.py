"""Fitting the blend of vector score and evidence on held-out items."""

import numpy as np

from pathemb.arrays import Array, Matrix, compact, from_cells, kept, row_numbers, values_at, with_data
from pathemb.machine import Crew
from pathemb.ranking.ranker import Ranker, softmax_rows
from pathemb.task import Task

_RANDOM_TARGETS = 30
_RIDGE = 30.0
_FOLDS = 3
_ROWS_AT_ONCE = 16_384


def fit_blend(ranker: Ranker, held: Task, seed: int, crew: Crew) -> tuple[tuple[Array, Array], Matrix]:
    """The weights, and the scores of each held-out item's shortlist from second weights fitted without it.

    The loss is a softmax over all targets, in which a few random ones stand for all that are off the shortlist.
    """
    count, known = len(held.items), np.flatnonzero(np.isfinite(ranker.scanner.bias))
    drawn = np.random.default_rng(seed).choice(known, count * _RANDOM_TARGETS)
    random = from_cells(np.repeat(np.arange(count), _RANDOM_TARGETS), drawn, None, held.labels.shape)
    queries = ranker.encoder.encode(held.features, count, crew)
    shortlist = ranker.shortlist(held.features, queries, compact(random + held.labels), crew)
    true = values_at(held.labels, shortlist.pairs) > 0
    offsets = np.where(shortlist.listed | true, 0, np.log(max(len(known) / _RANDOM_TARGETS, 1))).astype(np.float32)

    def fit(signals: Array, start: Array | None, chosen: Array) -> Array:
        some = signals if chosen.all() else signals[chosen]
        return _newton(some, kept(shortlist.pairs, chosen), true[chosen], offsets[chosen], start)

    folds, scores = row_numbers(shortlist.pairs) % _FOLDS, np.empty(len(true), np.float32)
    first = fit(shortlist.signals, None, folds >= 0)
    signals = ranker.with_teams(shortlist, first, crew)
    weights = first, fit(signals, first, folds >= 0)
    for fold in range(_FOLDS):
        scores[folds == fold] = (signals @ fit(signals, weights[1], folds != fold))[folds == fold]
    return weights, kept(with_data(shortlist.pairs, scores), shortlist.listed)


def _newton(signals: Array, pairs: Matrix, true: Array, offsets: Array, start: Array | None) -> Array:
    """Minimises the softmax loss plus a ridge that pulls towards the vector score alone."""
    rows, size = row_numbers(pairs), signals.shape[1]
    counts, prior = np.bincount(rows, true, pairs.shape[0]), np.eye(size)[0]
    observed = signals[true].sum(axis=0, dtype=np.float64)

    def evaluate(weights: Array) -> tuple[float, Matrix]:
        chances = softmax_rows(with_data(pairs, signals @ weights.astype(np.float32) + offsets))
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
