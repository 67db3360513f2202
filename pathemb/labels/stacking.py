"""Weighing the views' scores into chances, by logistic regression on held-out scores (Wolpert's stacking).

Each view has one weight for all labels. Under a much firmer penalty it also has a correction for each label, and for
each pair of labels: plenty of data can then show that neighbours with one label speak for another.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from pathemb.arrays import Array
from pathemb.threads import ThreadPool

_WEIGHT_PENALTY = 10.0
_LABEL_PENALTY = 100.0
_PAIR_PENALTY = 1500.0
_BIAS_PENALTY = 0.1
_MOST_LABELS_FOR_PAIRS = 20
_MOST_STEPS = 100
_PARTS = 5
_USUAL_SCORE = 0.2


@dataclass(frozen=True, eq=False)
class Stack:
    """A fitted stacking model.

    Attributes:
        weights: For each view and label, the factor of that view's score.
        pairs: For each view, a matrix from its scores to those of other labels. None where labels are many.
        bias: For each label, its log-odds before any view is heard.
        several: Whether a node may have several labels. If not, its chances add up to one.
    """

    weights: Array
    pairs: Array | None
    bias: Array
    several: bool

    def contribution(self, view: int, scores: Array) -> Array:
        """What one view's scores add to the log-odds."""
        added = scores * self.weights[view]
        if self.pairs is not None:
            added += scores @ self.pairs[view]
        return np.asarray(added)

    def log_odds(self, scores: Array) -> Array:
        """From an array of nodes by views by labels."""
        total = np.einsum("nvl,vl->nl", scores, self.weights) + self.bias
        if self.pairs is not None:
            total += scores.reshape(len(scores), -1) @ self.pairs.reshape(-1, len(self.bias))
        return np.asarray(total)

    def chances(self, log_odds: Array) -> Array:
        return np.asarray(special.expit(log_odds) if self.several else special.softmax(log_odds, axis=1))


def fit_stack(scores: Array, truth: Array, several: bool) -> Stack:
    """Fits to held-out `scores`, an array of nodes by views by labels, and to those nodes' true labels."""
    # One imagined node keeps a view that said next to nothing about a few others from being blown up.
    nodes, _, labels = scores.shape
    squares = np.einsum("nvl,nvl->v", scores, scores) / labels + _USUAL_SCORE**2
    scales = np.sqrt((nodes + 1) / squares)
    loss = _Loss(scores * scales[:, None], truth, several)
    best = optimize.minimize(
        loss, loss.start, jac=True, method="L-BFGS-B", bounds=loss.bounds, tol=1e-5, options={"maxiter": _MOST_STEPS}
    )
    stack = loss.stack(best.x)
    pairs = None if stack.pairs is None else stack.pairs * scales[:, None, None]
    return Stack(stack.weights * scales[:, None], pairs, stack.bias, several)


def cross_validated_chances(scores: Array, truth: Array, several: bool, threads: ThreadPool) -> Array:
    """Each node's chances by a stack that was fitted without it."""
    parts = np.empty(len(truth), np.int32)
    parts[np.argsort(truth.argmax(axis=1), kind="stable")] = np.arange(len(truth)) % _PARTS
    chances = np.empty(truth.shape, np.float32)

    def predict(part: int) -> None:
        inside = parts == part
        stack = fit_stack(scores[~inside], truth[~inside], several)
        chances[inside] = stack.chances(stack.log_odds(scores[inside]))

    threads.run(predict, min(_PARTS, len(truth)))
    return chances


class _Loss:
    """The penalised log loss and its gradient. The parameters are one flat array, in the order of `_split`."""

    def __init__(self, scores: Array, truth: Array, several: bool) -> None:
        self._scores = scores
        self._truth = truth
        self._several = several
        _, views, labels = scores.shape
        self._has_pairs = labels <= _MOST_LABELS_FOR_PAIRS
        pair_count = views * labels * labels if self._has_pairs else 0
        sizes = [views, labels, views * labels, pair_count]
        self._cuts = np.cumsum(sizes[:-1])
        self._penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY, _LABEL_PENALTY, _PAIR_PENALTY], sizes)
        # With hardly any labels to go by, every view counts alike.
        self.start = np.zeros(sum(sizes))
        self.start[:views] = 1 / max(views, 1)
        self.bounds = optimize.Bounds(np.repeat([0, -np.inf, -np.inf, -np.inf], sizes), np.inf)

    def stack(self, parameters: Array) -> Stack:
        _, views, labels = self._scores.shape
        shared, bias, by_label, pairs = np.split(parameters.astype(np.float32), self._cuts)
        weights = shared[:, None] + by_label.reshape(views, labels)
        return Stack(weights, pairs.reshape(views, labels, labels) if self._has_pairs else None, bias, self._several)

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        stack = self.stack(parameters)
        log_odds = stack.log_odds(self._scores)
        normalisers = np.logaddexp(0, log_odds) if self._several else special.logsumexp(log_odds, axis=1)
        loss = normalisers.sum(dtype=np.float64) - log_odds[self._truth].sum(dtype=np.float64)

        errors = stack.chances(log_odds) - self._truth
        by_label = np.einsum("nvl,nl->vl", self._scores, errors)
        gradients = [by_label.sum(axis=1), errors.sum(axis=0), by_label.ravel()]
        if self._has_pairs:
            gradients.append((self._scores.reshape(len(errors), -1).T @ errors).ravel())
        offsets = parameters - self.start
        pull = self._penalties * offsets
        return float(loss + pull @ offsets / 2), np.concatenate(gradients) + pull
