"""Each kernel's update against finite differences of a loss that is written out here, in float64."""

import numpy as np
import pytest

from pathemb.arrays import aligned
from pathemb.kernels import softmax
from pathemb.kernels.items import Bags
from pathemb.kernels.lanes import LANES

DIM = 32
ROWS = 14


def table_of(rows, seed=0, spread=0.4):
    table = aligned(rows, DIM)
    table[:] = np.random.default_rng(seed).normal(0, spread, table.shape)
    return table


def assert_gradient(loss, values, found):
    """`values` and `found` have an array for each argument of `loss`."""
    values = [np.array(value, np.float64) for value in values]
    for value, gradient in zip(values, found, strict=True):
        expected = np.zeros_like(value)
        for place in np.ndindex(value.shape):
            for sign in (1, -1):
                value[place] += sign * 1e-6
                expected[place] += sign * loss(*values) / 2e-6
                value[place] -= sign * 1e-6
        np.testing.assert_allclose(gradient, expected, atol=0.01 * max(np.abs(expected).max(), 0.1))


def bags_of(items):
    """Each item is a list of (row, weight, type)."""
    rows, weights, types = zip(*(entry for item in items for entry in item), strict=True)
    indptr = np.cumsum([0, *map(len, items)], dtype=np.int32)
    return Bags(indptr, np.int32(rows), np.float32(weights), np.uint16(types))


class SoftmaxBatch:
    """One batch through the kernel. The table's rows from FIRST on are the targets."""

    FIRST = 8
    TARGETS = ROWS - FIRST

    def __init__(self, shown, as_new=0.0, count=LANES + 3, seed=1):
        random = np.random.default_rng(0)
        self.items = [
            [(row, random.uniform(0.5, 2), row // 4) for row in np.sort(random.choice(8, 3, False))]
            for _ in range(count)
        ]
        self.labels = [np.sort(random.choice(self.TARGETS, 1 + n % 3, False)) for n in range(count)]
        self.popularity, self.log_draws = random.normal(size=(2, self.TARGETS)).astype("f4")
        indptr = np.cumsum([0, *map(len, self.labels)], dtype=np.int32)
        indices = np.concatenate(self.labels).astype(np.int32)
        drawable = np.arange(self.TARGETS, dtype=np.int32)[:, None]
        targets = softmax.Targets(indptr, indices, drawable, self.popularity, self.log_draws, self.FIRST)
        idf = random.uniform(0.5, 2, self.TARGETS).astype("f4")
        self.known = softmax.Known(table_of(self.TARGETS, seed=3), ROWS, idf, shown, as_new)
        self.table = table_of(ROWS)
        self.learned = np.float32([1.2, 0.7, 0.9, 0.5])
        self.gradients = softmax.Gradients(
            np.empty((1, 10 * count), softmax.TERM), np.empty((1, 3), np.int32), aligned(1, 2 * count + 6, DIM)
        )
        self.workspace = softmax.new_workspace(6, 2, DIM, 10 * count)
        weights = softmax.Weights(self.learned[:2], self.learned[2], self.learned[3], sharpness=5.0, dropout=0.0)
        own = softmax.Gradients(*(each[0] for each in self.gradients))
        numbers = np.arange(count, dtype=np.int32)
        softmax.find_gradients(
            self.table, bags_of(self.items), targets, self.known, numbers, weights, seed, own, self.workspace
        )
        self.noted = own.bounds[-1]
        terms = own.terms[: self.noted]
        self.shown = [terms["row"][(terms["row"] >= ROWS) & (terms["vector"] == count + n)] - ROWS for n in numbers]

    def loss(self, table, known_vectors, learned):
        units = table[self.FIRST :] / np.linalg.norm(table[self.FIRST :], axis=1, keepdims=True)
        summed = 0
        for item, true, shown in zip(self.items, self.labels, self.shown, strict=True):
            query = sum(weight * learned[node_type] * table[row] for row, weight, node_type in item)
            query = query + learned[2] * self.known.idf[shown] @ known_vectors[shown]
            scores = 5 * units @ query / np.linalg.norm(query) + learned[3] * self.popularity
            rest = sum(np.exp(scores[n] - self.log_draws[n]) for n in self.workspace.negatives if n not in true)
            summed += np.log1p(rest / np.exp(scores[np.setdiff1d(true, shown)])).sum()
        return summed


@pytest.mark.parametrize("shown", [0.0, 0.6])
def test_softmax_predicts_the_targets_that_it_does_not_show(shown):
    batch = SoftmaxBatch(shown)
    before = [batch.table.copy(), batch.known.vectors.copy(), batch.learned]
    # With so large a sum of squares, Adagrad's step is the gradient times a known factor.
    squares = np.full(ROWS + batch.TARGETS, 1e10, "f4")
    heads = np.full(len(squares), -1, np.int32)
    for number in range(2):
        owner = softmax.Owner(number, heads, np.empty(batch.noted, softmax.LINK), aligned(DIM))
        softmax.apply_gradients(batch.table, batch.known, squares, batch.gradients, 1e3, 0.0, owner)
    totals = batch.workspace.totals
    assert totals["loss"][0] == pytest.approx(batch.loss(*before), rel=1e-3)
    learned_slopes = np.concatenate([batch.workspace.type_slopes, totals["known_slope"], totals["popularity_slope"]])
    steps = [(before[0] - batch.table) / 0.01, (before[1] - batch.known.vectors) / 0.01]
    assert_gradient(batch.loss, before, [*steps, learned_slopes])


def test_softmax_always_leaves_a_target_to_predict():
    batch = SoftmaxBatch(shown=1.0)
    assert [len(shown) for shown in batch.shown] == [len(true) - 1 for true in batch.labels]


def test_softmax_treats_a_share_of_the_items_as_new():
    batch = SoftmaxBatch(shown=1.0, as_new=0.75, count=900)
    is_new = [not len(shown) for shown, true in zip(batch.shown, batch.labels, strict=True) if len(true) > 1]
    assert np.mean(is_new) == pytest.approx(0.75, abs=0.05)
