"""Fitting the blend on a split's held-out links."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    best_only,
    compact,
    from_cells,
    keep_cells,
    values_at,
    width_of,
    with_data,
)
from pathemb.kernels.walks import MEASURES
from pathemb.ranking.blend import FOLDS, Blend, fit_network
from pathemb.ranking.paths import Path, name_of
from pathemb.ranking.ranker import SHORTLIST, USUAL, Ranker, in_batches, stacked, with_added
from pathemb.ranking.scorers import SignalFinder
from pathemb.tasks.split import Split
from pathemb.threads import ThreadPool

_RANDOM_TARGETS = 30
_MOST_ANSWERS = 64
_LEAST_REACHED = 5  # A path that leads to fewer held-out links than this is dropped.


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some items' pairs, each with 1 if it is true, and their signals."""

    labelled: Matrix
    is_listed: Array
    signals: Array
    names: tuple[str, ...]


def fit_blend(ranker: Ranker, split: Split, threads: ThreadPool) -> tuple[Blend, Matrix]:
    """The blend, and the logits of each asked item's shortlist from a network that was fitted without that item."""
    paths = ranker.evidence.schema.paths(split.restated)
    ranker.evidence.prepare(paths, threads)
    added = _answers_and_others(ranker, split)
    batches = in_batches(
        len(split.asked.items), lambda rows, threads: _batch(ranker, split, paths, added, rows, threads), threads
    )
    labelled = stacked([batch.labelled for batch in batches])
    is_listed = np.concatenate([batch.is_listed for batch in batches])
    names = batches[0].names
    live = _live_paths(batches, len(paths))
    signals = _joined(batches, live, len(paths), threads)

    stand_in = np.log(max(np.isfinite(ranker.scoring.target_bias).sum() / _RANDOM_TARGETS, 1))
    offsets = np.where(is_listed | (labelled.data > 0), 0, stand_in).astype(np.float32)
    folds = split.task.items.find(split.asked.items)  # An item that is asked about twice lies in one fold.
    folds = np.unique(folds, return_inverse=True)[1] % FOLDS
    network, logits = fit_network(signals, labelled, offsets, folds, ranker.settings.seed, threads)
    blend = Blend(tuple(name_of(paths[number]) for number in live), names, *network)
    return blend, keep_cells(with_data(labelled, logits), is_listed)


def _answers_and_others(ranker: Ranker, split: Split) -> Matrix:
    """For each item, a bounded number of its answers, and random targets that stand for all the rest."""
    random = np.random.default_rng(ranker.settings.seed)
    is_rankable = np.isfinite(ranker.scoring.target_bias)
    count = len(split.asked.items)
    drawn = random.choice(np.flatnonzero(is_rankable), count * _RANDOM_TARGETS)
    others = from_cells(np.repeat(np.arange(count), _RANDOM_TARGETS), drawn, None, split.answers.shape)
    answers = best_only(with_data(split.answers, 1 + random.random(split.answers.nnz)), _MOST_ANSWERS)
    added = compact(others + answers)
    return keep_cells(added, is_rankable[added.indices] & USUAL.exclusions(ranker.question, split.asked).permits(added))


def _batch(ranker: Ranker, split: Split, paths: list[Path], added: Matrix, rows: Array, threads: ThreadPool) -> _Batch:
    items = split.asked.take(rows)
    finder = SignalFinder(ranker.vector_scorer(items, threads), ranker.evidence, paths, items)
    listed = finder.shortlist(USUAL.exclusions(ranker.question, items), SHORTLIST)
    pairs, is_listed = with_added(listed, compact(added[rows]))
    named = finder.named_signals(pairs, is_listed)
    labelled = with_data(pairs, values_at(compact(split.answers[rows]), pairs))
    return _Batch(labelled, is_listed, finder.signals(pairs, is_listed, named, tuple(named)), tuple(named))


def _live_paths(batches: list[_Batch], count: int) -> Array:
    overlaps = slice(MEASURES.index("overlap"), count * len(MEASURES), len(MEASURES))
    reached = sum((batch.signals[batch.labelled.data > 0, overlaps] > 0).sum(axis=0) for batch in batches)
    return np.flatnonzero(np.asarray(reached) >= _LEAST_REACHED)


def _joined(batches: list[_Batch], live: Array, path_count: int, threads: ThreadPool) -> Array:
    """The signals of all batches, without the paths that were dropped. It empties the list, to free their memory."""
    of_paths = (live[:, None] * len(MEASURES) + np.arange(len(MEASURES))).ravel()
    columns = np.concatenate([of_paths, path_count * len(MEASURES) + np.arange(len(batches[0].names))])
    ends = np.cumsum([len(batch.signals) for batch in batches])
    signals = np.zeros((ends[-1], width_of(len(columns) + 1)), np.float32)
    waiting = {number: batch.signals for number, batch in enumerate(batches)}
    batches.clear()

    def copy(number: int) -> None:
        own = waiting.pop(number)
        rows = signals[ends[number] - len(own) : ends[number]]
        rows[:, : len(columns)] = own.take(columns, axis=1)
        rows[:, -1] = 1

    threads.run(copy, len(waiting))
    return signals
