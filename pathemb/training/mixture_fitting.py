"""Fitting a mixture's weights to lists of pairs, so that each item's answers have the greatest share of its odds.

As for the blend's network, weights are fitted without each fold of the items, and the result is their mean.
"""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.blend import STEPS_PER_UNIT, Lists
from pathemb.ranking.mixture import mixed
from pathemb.threads import ThreadPool
from pathemb.training.blend_fitting import FOLDS

_ROUNDS = 50
_PRIOR = 0.5  # Each column starts as if it had explained so many items.


def fit_mixture(lists: Lists, folds: Array, threads: ThreadPool) -> tuple[Array, Array]:
    """The weights, and for each row of the lists a logit by weights that never saw the row's item."""
    rows_of = list(map(slice, lists.starts, lists.ends))
    is_used = lists.scales > 0

    def signals(rows: slice | Array) -> Array:
        return np.asarray(lists.signals[rows] * (is_used / np.float32(STEPS_PER_UNIT)))

    totals = np.array([np.square(signals(rows)).sum(axis=0) for rows in rows_of])
    answers_of = [rows.start + np.flatnonzero(lists.wanted[rows]) for rows in rows_of]
    answers = np.concatenate(answers_of)
    items = np.repeat(np.arange(len(folds)), list(map(len, answers_of)))
    parts = np.square(signals(answers))
    logits = np.zeros(len(lists.wanted), np.float32)

    def fit(fold: int) -> Array:
        is_seen = folds[items] != fold
        weights = _likeliest(parts[is_seen], totals[items[is_seen]], lists.wanted[answers[is_seen]])
        for item in np.flatnonzero(folds == fold):
            logits[rows_of[item]] = mixed(signals(rows_of[item]), weights)
        return weights

    return np.mean(threads.map(fit, range(FOLDS)), axis=0) * is_used, logits


def _likeliest(parts: Array, totals: Array, wanted: Array) -> Array:
    """Each round scales a weight by how much its column explains of the answers, against how much of their lists.

    Args:
        parts: For each answer, what each column adds to its odds.
        totals: The same, summed over the answer's list.
        wanted: How much each answer counts.
    """

    def explained(values: Array, weights: Array) -> Array:
        odds = np.einsum("ij,j->i", values, weights)
        return np.asarray(weights * np.einsum("i,ij->j", wanted / odds, values))

    weights = np.ones(parts.shape[1], np.float32)
    for _ in range(_ROUNDS):
        weights *= (explained(parts, weights) + _PRIOR) / (explained(totals, weights) + _PRIOR * weights)
    return weights
