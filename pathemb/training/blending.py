"""Gathering the signals of a split's held-out links, and fitting the blend on them."""

import threading
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    compact,
    from_cells,
    keep_cells,
    ranges,
    reciprocal,
    row_counts,
    row_numbers,
    values_at,
    width_of,
    with_data,
)
from pathemb.kernels.blend import pack_signals
from pathemb.kernels.walks import MEASURES
from pathemb.ranking.blend import Blend
from pathemb.ranking.mixture import Mixture
from pathemb.ranking.paths import name_of
from pathemb.ranking.ranker import SHORTLIST, USUAL, Ranker, in_batches, stacked, with_added
from pathemb.ranking.scorers import SignalFinder
from pathemb.tasks.split import Split
from pathemb.threads import ThreadPool
from pathemb.training.blend_fitting import FOLDS, fit_network, standardised
from pathemb.training.mixture_fitting import fit_mixture

_RANDOM_TARGETS = 16
_MOST_IN_BATCH = 64  # Items whose signals stay in the cache.
_DOUBT_OF_GROUPS = 16  # The ends of a path come in groups: one paper of five authors is twenty links, and one example.
_LEAST_REACHED = 5  # A path that leads to fewer held-out links than this is dropped.


class _Signals:
    """Packed signals, in one array that batches fill side by side. Rows that they do not need take no memory."""

    def __init__(self, most_pairs: int) -> None:
        self._most_pairs = most_pairs
        self._taken = 0
        self._lock = threading.Lock()
        self.packed = np.empty((0, 0), np.int16)

    def add(self, signals: Array) -> int:
        """Returns the row of the first."""
        with self._lock:
            if not self.packed.size:
                self.packed = np.empty((self._most_pairs, signals.shape[1]), np.int16)
            first = self._taken
            self._taken += len(signals)
        pack_signals(signals, self.packed[first : first + len(signals)])
        return first


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some items' pairs, each with 1 if it is true; the row of `_Signals` at which theirs begin; and their names."""

    labelled: Matrix
    is_listed: Array
    first_row: int
    names: tuple[str, ...]


def fit_blend(ranker: Ranker, split: Split, by_vectors: Matrix, threads: ThreadPool) -> tuple[Blend | Mixture, Matrix]:
    """The blend, and the logits of each asked item's shortlist from a part of it that was fitted without that item.

    `by_vectors` has the vectors' part of each shortlist.
    """
    paths = ranker.evidence.schema.paths(split.restated)
    ranker.evidence.prepare(paths, threads)
    added = _random_targets(ranker, split)
    signals = _Signals(added.nnz + 2 * SHORTLIST * added.shape[0])

    def gather(rows: Array, threads: ThreadPool) -> _Batch:
        items = split.asked.take(rows)
        finder = SignalFinder(ranker.vector_scorer(items, threads), ranker.evidence, paths, items)
        listed = finder.with_nominees(compact(by_vectors[rows]), USUAL.exclusions(ranker.question, items), SHORTLIST)
        pairs, is_listed = with_added(listed, compact(added[rows]))
        named = finder.named_signals(pairs, is_listed, for_mixture=ranker.blends_by_mixture)
        labelled = with_data(pairs, values_at(compact(split.answers[rows]), pairs))
        first_row = signals.add(finder.signals(pairs, is_listed, named, tuple(named)))
        return _Batch(labelled, is_listed, first_row, tuple(named))

    batches = in_batches(len(split.asked.items), gather, threads, _MOST_IN_BATCH)
    labelled = stacked([batch.labelled for batch in batches])
    is_listed = np.concatenate([batch.is_listed for batch in batches])
    starts = np.concatenate([batch.first_row + batch.labelled.indptr[:-1] for batch in batches])
    ends = starts + row_counts(labelled)
    rows = ranges(starts, ends)

    live = _live_paths(signals.packed[rows[labelled.data > 0]], len(paths))
    names = batches[0].names
    of_paths = (live[:, None] * len(MEASURES) + np.arange(len(MEASURES))).ravel()
    columns = np.concatenate([of_paths, len(paths) * len(MEASURES) + np.arange(len(names))])
    is_used = np.isin(np.arange(signals.packed.shape[1]), columns)

    wanted = np.empty(len(rows), np.float32)
    wanted[rows] = _shares(labelled, split.answers)
    lists = standardised(starts, ends, signals.packed, wanted, is_used)
    folds = split.task.items.find(split.asked.items)  # An item that is asked about twice lies in one fold.
    folds = np.unique(folds, return_inverse=True)[1] % FOLDS
    path_names = tuple(name_of(paths[number]) for number in live)
    blend: Blend | Mixture
    if ranker.blends_by_mixture:
        weights, logits = fit_mixture(lists, folds, threads)
        blend = Mixture(path_names, names, _only(weights, columns))
    else:
        doubt = _DOUBT_OF_GROUPS if len(ranker.question.path) > 1 else 1
        (linear, hidden, output), logits = fit_network(lists, folds, doubt, ranker.settings.seed, threads)
        blend = Blend(path_names, names, _only(linear, columns), _only(hidden, columns), output)
    return blend, keep_cells(with_data(labelled, logits[rows]), is_listed)


def _shares(labelled: Matrix, answers: Matrix) -> Array:
    """For each pair, the share of its item's probability that it should have.

    An answer that is off the shortlist keeps its share, and teaches nothing. To learn from those would favour the
    signals that tell unlikely targets apart, at the cost of those that order the first few.
    """
    shares = labelled.data * reciprocal(row_counts(answers).astype(np.float32))[row_numbers(labelled)]
    return np.asarray(shares * labelled.shape[0] / max(shares.sum(), 1))


def _random_targets(ranker: Ranker, split: Split) -> Matrix:
    """Some false targets for each item, from which the blend learns to keep those off the shortlist down."""
    random = np.random.default_rng(ranker.settings.seed)
    count = len(split.asked.items)
    drawn = random.choice(np.flatnonzero(ranker.index.is_findable), count * _RANDOM_TARGETS)
    pairs = from_cells(np.repeat(np.arange(count), _RANDOM_TARGETS), drawn, None, split.answers.shape)
    return keep_cells(pairs, USUAL.exclusions(ranker.question, split.asked).adding(split.answers).permits(pairs))


def _live_paths(of_answers: Array, count: int) -> Array:
    """The numbers of the paths that lead to some answers, given the signals of those."""
    overlaps = of_answers[:, MEASURES.index("overlap") : count * len(MEASURES) : len(MEASURES)]
    return np.flatnonzero(np.count_nonzero(overlaps, axis=0) >= _LEAST_REACHED)


def _only(weights: Array, columns: Array) -> Array:
    """The weights of some signals, then zeros, and last those of the one that is always 1."""
    kept = np.zeros((width_of(len(columns) + 1), *weights.shape[1:]), np.float32)
    kept[: len(columns)] = weights[columns]
    kept[-1] = weights[-1]
    return kept
