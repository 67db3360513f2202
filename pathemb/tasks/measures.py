"""Ranking measures, one value an item. Ties count against the ranking."""

from collections.abc import Mapping, Sequence

import numpy as np

from pathemb.arrays import Array, Matrix, best_first, row_counts, row_numbers, values_at
from pathemb.history import Comparison, Interval

DEPTH = 100  # How far down a ranking the measures without a cut-off look.


def _hits(scores: Matrix, labels: Matrix) -> tuple[Array, Array, Array]:
    """For each true target that was scored: its item, its rank from 1, and how many true ones are at or above it."""
    true = values_at(labels, scores) > 0
    cells, places = best_first(scores, scores.shape[1], ties=true)
    is_hit = true[cells]
    items = row_numbers(scores)[cells[is_hit]]
    ranks = places[is_hit] + 1
    return items, ranks, np.arange(len(items)) - np.searchsorted(items, items) + 1


def measures(scores: Matrix, labels: Matrix, ks: tuple[int, ...], unknown: Array | int = 0) -> dict[str, Array]:
    """AP@k is divided by min(k, number of true targets).

    A true target without a score counts as missed, as do the `unknown` ones that each item has beyond its `labels`.
    """
    items, ranks, so_far = _hits(scores, labels)
    trues = np.maximum(row_counts(labels) + unknown, 1)

    def summed(values: Array) -> Array:
        return np.bincount(items, values, len(trues))

    found = {}
    for k in ks:
        within = ranks <= k
        ideal = np.minimum(trues, k)
        found[f"map@{k}"] = summed(np.where(within, so_far / ranks, 0)) / ideal
        found[f"recall@{k}"] = summed(within) / trues
        best_gain = np.cumsum(1 / np.log2(np.arange(2, ideal.max(initial=0) + 2)))[ideal - 1]
        found[f"ndcg@{k}"] = summed(np.where(within, 1 / np.log2(ranks + 1), 0)) / best_gain
    return found | {"mrr": summed(np.where((so_far == 1) & (ranks <= DEPTH), 1 / ranks, 0))}


def rank_gain(scores: Matrix, labels: Matrix) -> Array:
    """The mean of log(DEPTH / rank) over an item's true targets, scaled to at most 1.

    Every place in the ranking moves it, so it shows small changes through less noise than MAP does.
    """
    items, ranks, so_far = _hits(scores, labels)
    gains = np.maximum(1 - np.log(ranks - so_far + 1) / np.log(DEPTH), 0)
    return np.asarray(np.bincount(items, gains, labels.shape[0]) / row_counts(labels))


def summary(values: dict[str, Array]) -> dict[str, Interval]:
    """Each measure's mean, and the half-width of its 95% interval over items."""
    return {name: interval(each) for name, each in values.items()}


def interval(values: Array) -> Interval:
    return Interval(float(values.mean()), float(1.96 * values.std() / np.sqrt(max(len(values) - 1, 1))))


def compared(
    values: Mapping[str, Mapping[str, Array]], used: str, rivals: Sequence[str], measure: str, rows: Array
) -> Comparison:
    """The system `used` against the best of its `rivals`, given each system's measures, on the items of some rows."""
    own = {system: {name: each[rows] for name, each in found.items()} for system, found in values.items()}
    rival = max(rivals, key=lambda system: own[system][measure].mean())
    lead = interval(own[used][measure] - own[rival][measure])
    return Comparison(len(rows), {system: summary(found) for system, found in own.items()}, used, rival, measure, lead)
