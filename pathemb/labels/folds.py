"""Scoring labelled nodes as if their labels were unknown."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array
from pathemb.labels.known import KnownLabels
from pathemb.labels.scorers import Scorer, Scores

COLUMNS_AT_ONCE = 64

_MOST_FOLDS = 10
_LEAST_FOLDS = 5
_ENOUGH_SCORES = 100_000  # Held-out nodes times labels.
_ENOUGH_NODES = 5000
_NEVER_HIDDEN = -1


@dataclass(frozen=True, eq=False)
class Folds:
    """Groups of labelled nodes whose labels are hidden in turn.

    Attributes:
        count: The number of groups.
        fold_of: The group of each labelled node. With many labels, a sample is enough, and the rest are in none.
        held_out: Which of the labelled nodes, by position, are in a group.
    """

    count: int
    fold_of: Array
    held_out: Array


def deal_folds(known: KnownLabels, random: np.random.Generator) -> Folds:
    """Folds that each have about the same share of every label."""
    nodes, labels = known.truth.shape
    parts = int(np.clip(COLUMNS_AT_ONCE // labels, _LEAST_FOLDS, _MOST_FOLDS))
    enough = max(_ENOUGH_SCORES // labels, _ENOUGH_NODES)
    parts = max(min(parts, nodes), nodes // enough)
    count = min(parts, max(round(enough * parts / nodes), 1))

    shuffled = random.permutation(nodes)
    by_label = shuffled[np.argsort(known.truth[shuffled].argmax(axis=1), kind="stable")]
    fold_of = np.empty(nodes, np.int32)
    fold_of[by_label] = np.arange(nodes) % parts
    fold_of[fold_of >= count] = _NEVER_HIDDEN
    return Folds(count, fold_of, np.flatnonzero(fold_of != _NEVER_HIDDEN))


def held_out_scores(scorer: Scorer, known: KnownLabels, folds: Folds) -> Array:
    """A score for each held-out node and label, learned without the labels of that node's fold."""
    label_count = len(known.labels)
    nodes = known.nodes[folds.held_out]
    scores = np.empty((len(nodes), label_count), np.float32)
    for problems in column_blocks(folds.count * label_count):
        fold, label = np.divmod(problems, label_count)
        hidden = folds.fold_of[:, None] == fold
        found = scorer.score(known.truth[:, label], ~hidden).nodes
        rows, columns = np.nonzero(hidden[folds.held_out])
        scores[rows, label[columns]] = found[nodes[rows], columns]
    return scores


def final_scores(scorer: Scorer, known: KnownLabels) -> Scores:
    """The scores that follow from all the known labels."""
    parts = []
    for labels in column_blocks(len(known.labels)):
        truth = known.truth[:, labels]
        parts.append(scorer.score(truth, np.ones_like(truth)))
    return Scores(np.hstack([part.nodes for part in parts]), np.hstack([part.ends for part in parts]))


def column_blocks(count: int) -> list[Array]:
    """The numbers below `count`, a few at a time, which bounds the memory that a pass along a path takes."""
    return np.array_split(np.arange(count), -(-count // COLUMNS_AT_ONCE))
