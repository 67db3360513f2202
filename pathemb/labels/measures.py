"""From chances to predicted labels, and how good those are."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, reciprocal
from pathemb.labels.known import Label

_MOST_CONFUSIONS = 10
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Quality:
    """How well one system labels some nodes.

    Attributes:
        system: Its name.
        accuracy: The share of nodes whose labels are exactly right.
        margin: The half-width of the accuracy's 95% interval.
        macro_f1: The mean of the labels' F1 scores.
        micro_f1: The F1 score of all labels together.
    """

    system: str
    accuracy: float
    margin: float
    macro_f1: float
    micro_f1: float


@dataclass(frozen=True)
class LabelQuality:
    """How well one label is found, and how many of the nodes have it."""

    label: Label
    nodes: int
    precision: float
    recall: float


@dataclass(frozen=True)
class Confusion:
    """So many nodes missed the label `true`, and wrongly got `predicted`."""

    true: Label
    predicted: Label
    nodes: int


@dataclass(frozen=True)
class Assessment:
    """Predictions against the true labels of nodes that they were not learned from.

    Attributes:
        nodes: How many nodes were scored.
        systems: The model first, and then the baselines.
        labels: The model's figures for each label, the most common first.
        confusions: Its most frequent mistakes.
        calibration_error: The mean gap between the chance that it states and how often it is right.
    """

    nodes: int
    systems: tuple[Quality, ...]
    labels: tuple[LabelQuality, ...]
    confusions: tuple[Confusion, ...]
    calibration_error: float


def best_threshold(chances: Array) -> float:
    """Where nodes have several labels, the chance from which to predict one, for the highest expected F1 score.

    The chances are calibrated, so they stand in for the true labels, and no label is spent on this choice.
    """
    falling = np.sort(chances, axis=None)[::-1].astype(np.float64)
    expected_hits = falling.cumsum()
    expected_f1 = 2 * expected_hits / (np.arange(1, len(falling) + 1) + expected_hits[-1])
    return float(expected_f1.max() / 2)  # The best threshold is half the best F1 score (Lipton et al., 2014).


def decide(chances: Array, threshold: float | None) -> Array:
    """Marks each node's likeliest label, and any other whose chance is above the threshold, if there is one."""
    predicted = np.zeros(chances.shape, bool) if threshold is None else chances > threshold
    predicted[np.arange(len(chances)), chances.argmax(axis=1)] = True
    return predicted


def quality(system: str, predicted: Array, truth: Array) -> Quality:
    accuracy = (predicted == truth).all(axis=1).mean()
    margin = 1.96 * np.sqrt(accuracy * (1 - accuracy) / len(truth))
    hits = (predicted & truth).sum(axis=0)
    sizes = predicted.sum(axis=0) + truth.sum(axis=0)
    macro_f1 = np.mean(2 * hits[sizes > 0] / sizes[sizes > 0])
    return Quality(system, float(accuracy), float(margin), float(macro_f1), float(2 * hits.sum() / sizes.sum()))


def assess(
    labels: tuple[Label, ...], chances: Array, predicted: Array, truth: Array, baselines: list[Quality]
) -> Assessment:
    """All the figures of the model. The arrays have a row for each node and a column for each label."""
    hits = (predicted & truth).sum(axis=0)
    counts = truth.sum(axis=0)
    precisions = hits * reciprocal(predicted.sum(axis=0))
    recalls = hits * reciprocal(counts)
    by_label = tuple(
        LabelQuality(labels[label], int(counts[label]), float(precisions[label]), float(recalls[label]))
        for label in np.argsort(-counts, kind="stable")
    )
    return Assessment(
        nodes=len(truth),
        systems=(quality("pathemb", predicted, truth), *baselines),
        labels=by_label,
        confusions=_confusions(labels, predicted, truth),
        calibration_error=_calibration_error(chances[predicted], truth[predicted]),
    )


def majority_baseline(shares: Array, threshold: float | None, truth: Array) -> Quality:
    """Gives every node the most common labels. `shares` says how common each is."""
    return quality("Majority class", decide(np.broadcast_to(shares, truth.shape), threshold), truth)


def _confusions(labels: tuple[Label, ...], predicted: Array, truth: Array) -> tuple[Confusion, ...]:
    missed = (truth & ~predicted).astype(np.float32)
    wrong = (predicted & ~truth).astype(np.float32)
    counts = missed.T @ wrong
    cells = np.argsort(-counts, axis=None, kind="stable")[:_MOST_CONFUSIONS]
    return tuple(
        Confusion(labels[row], labels[column], int(counts[row, column]))
        for row, column in zip(*np.unravel_index(cells, counts.shape), strict=True)
        if counts[row, column]
    )


def _calibration_error(chances: Array, right: Array) -> float:
    bins = np.minimum(chances * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int32)
    return float(np.abs(np.bincount(bins, chances - right)).sum() / len(chances))
