"""Each kernel's update against finite differences of a loss that is written out here, in float64."""

import numpy as np
import pytest

from pathemb.arrays import aligned
from pathemb.kernels import network, pairwise, softmax
from pathemb.kernels.items import Bags
from pathemb.kernels.lanes import LANES

DIM, ROWS, RATE = 32, 14, 1e-3


def table_of(rows, seed=0, spread=0.4):
    table = aligned(rows, DIM)
    table[:] = np.random.default_rng(seed).normal(0, spread, table.shape)
    return table


def softplus(x):
    return np.logaddexp(0, x)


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


@pytest.mark.parametrize("hinge", [False, True])
@pytest.mark.parametrize("scales", [None, (0, 1), (0, 0)])
@pytest.mark.parametrize(("size", "l2"), [(LANES, 0.0), (3, 0.5)])
def test_network(hinge, scales, size, l2):
    table, negatives, noise_row = table_of(ROWS), 3, 5
    pairs = np.random.default_rng(1).integers(ROWS, size=(size, 2)).astype(np.int32)
    space = network.Workspace(
        aligned(1), aligned(2, DIM), aligned(1, 2), *(aligned(n, LANES) for n in (DIM, DIM, 4, 4)),
        *(aligned(2, n).view(np.int32) for n in (LANES, negatives)),
    )  # fmt: skip
    space.biases[:], space.scales[:] = 0.3, 1 + table_of(2, seed=2) * bool(scales)
    near, far = scales or (0, 0)
    spans = np.array([((0, near, far, LANES, -1, -1), 0, size, (size, 0), (1, 0), negatives)], network.SPAN)
    before = [array.copy() for array in (table, space.biases, space.scales)]

    def data_loss(table, bias, scale):
        sources = table[pairs[:, 0]] * scale[near] * scale[far]
        true, false = (sources * table[pairs[:, 1]]).sum(axis=1) + bias, sources @ table[noise_row] + bias
        return (
            negatives * np.maximum(1 + false - true, 0) if hinge else softplus(-true) + negatives * softplus(false)
        ).sum()

    def loss(table, bias, scale):
        return data_loss(table, bias, scale) + l2 / 2 * (
            (table[pairs] ** 2).sum() + size * negatives * (table[noise_row] ** 2).sum()
        )

    step = network.Step(RATE / 10, RATE, RATE / 10 * bool(scales), l2, hinge, negatives, 1)
    dealt = np.vstack([pairs, [[noise_row, noise_row]]], dtype=np.int32)
    network.train_spans(table, dealt, dealt.ravel(), spans, 0, step, space)
    found = [(before[0] - table) / step.rate, (before[1] - space.biases) / RATE, (before[2] - space.scales) / step.rate]
    if scales:
        assert_gradient(loss, before, found)
    else:
        assert_gradient(lambda table, bias: loss(table, bias, before[2]), before[:2], found[:2])
    assert space.losses[0] == pytest.approx([data_loss(*before), size], rel=1e-4)


def bags_of(items):
    """Each item is a list of (row, weight, type)."""
    rows, weights, types = zip(*(entry for item in items for entry in item), strict=True)
    indptr = np.cumsum([0, *map(len, items)], dtype=np.int32)
    return Bags(indptr, np.int32(rows), np.float32(weights), np.uint16(types))


ITEM = [(0, 1.0, 0), (1, 3.0, 0), (2, 0.5, 1), (3, 1.0, 1)]


def train_triple(table, weights, biases, loss="hinge", l2=0.0, dropout=0.0, seed=0):
    step = pairwise.Step(RATE, RATE, RATE, l2, dropout, pairwise.LOSSES.index(loss), 2, 8)
    workspace = pairwise.Workspace(*(aligned(DIM) for _ in pairwise.Workspace._fields))
    return pairwise.train_triples(table, bags_of([ITEM]), np.int32([[0, 1, 2]]), weights, biases, step, seed, workspace)


@pytest.mark.parametrize("kind", pairwise.LOSSES)
@pytest.mark.parametrize("l2", [0.0, 0.5])
def test_pairwise(kind, l2):
    values = table_of(ROWS, spread=0.2), np.float32([0.8, 1.3, 0.9]), np.float32([0, 0.1, 0.3])
    before = [value.copy() for value in values]

    def data_loss(table, weights, biases):
        item = weights[0] * np.average(table[:2], 0, [1, 3]) + weights[1] * np.average(table[2:4], 0, [0.5, 1])
        true, false = weights[2] * table[9:11] @ item + biases[1:]
        return {
            "hinge": max(1 + false - true, 0),
            "bpr": softplus(false - true),
            "logistic": softplus(-true) + softplus(false),
        }[kind]

    assert train_triple(*values, kind, l2) == pytest.approx(data_loss(*before), rel=1e-4)
    found = [(old - new) / RATE for old, new in zip(before, values, strict=True)]
    assert_gradient(
        lambda table, *rest: data_loss(table, *rest) + l2 / 2 * (table[[0, 1, 2, 3, 9, 10]] ** 2).sum(), before, found
    )


def test_dropout_hides_each_feature_by_chance_and_averages_the_rest():
    start, seen = table_of(ROWS, spread=0.1), []
    for seed in range(2000):
        table = table_of(ROWS, spread=0.1)
        loss = train_triple(table, np.ones(3, "f4"), np.zeros(3, "f4"), dropout=0.3, seed=seed)
        seen.append(kept := (table[:4] != start[:4]).any(axis=1))
        weights = np.array([1, 3, 0.5, 1]) * kept
        item = sum(np.average(start[part], 0, weights[part]) for part in (slice(2), slice(2, 4)) if weights[part].any())
        assert loss == pytest.approx(1 + np.sum(item * (start[10] - start[9])), abs=1e-5)
    assert np.mean(seen, axis=0) == pytest.approx([0.7] * 4, abs=0.04)


def test_softmax():
    random, count, negatives, first = np.random.default_rng(0), LANES + 3, 6, 8
    items = [
        [(row, random.uniform(0.5, 2), row // 4) for row in np.sort(random.choice(8, 3, False))] for _ in range(count)
    ]
    labels = [np.sort(random.choice(ROWS - first, 1 + n % 2, False)) for n in range(count)]
    popularity, log_draws = random.normal(size=(2, ROWS - first)).astype("f4")
    indptr, noise = np.cumsum([0, *map(len, labels)], dtype=np.int32), np.arange(ROWS - first, dtype=np.int32)[:, None]
    targets = softmax.Targets(indptr, np.concatenate(labels).astype(np.int32), noise, popularity, log_draws, first)
    table, learned, terms = table_of(ROWS), np.float32([1.2, 0.7, 0.5]), np.empty((1, 200), softmax.TERM)
    vectors = aligned(1, 2 * count + negatives, DIM)
    batch = softmax.new_workspace(negatives, 2, DIM)
    weights = softmax.Weights(learned[:2], learned[2], sharpness=5.0, dropout=0.0)
    gradients = softmax.Gradients(terms[0], vectors[0])
    noted = softmax.find_gradients(
        table, bags_of(items), targets, np.arange(count, dtype=np.int32), weights, 1, gradients, batch
    )

    def loss(table, learned):
        units, summed = table[first:] / np.linalg.norm(table[first:], axis=1, keepdims=True), 0
        for item, true in zip(items, labels, strict=True):
            query = sum(weight * learned[kind] * table[row] for row, weight, kind in item)
            scores = 5 * units @ query / np.linalg.norm(query) + learned[2] * popularity
            rest = sum(np.exp(scores[n] - log_draws[n]) for n in batch.negatives if n not in true)
            summed += np.log1p(rest / np.exp(scores[true])).sum()
        return summed

    # With so large a sum of squares, Adagrad's step is the gradient times a known factor.
    before, squares, heads = table.copy(), np.full(ROWS, 1e10, "f4"), np.full(ROWS, -1, np.int32)
    for number in range(2):
        owner = softmax.Owner(number, 2, heads, np.empty(noted, softmax.LINK), aligned(DIM))
        softmax.apply_gradients(table, squares, softmax.Gradients(terms, vectors), np.array([noted]), 1e3, 0.0, owner)
    assert batch.totals["loss"][0] == pytest.approx(loss(before, learned), rel=1e-3)
    learned_slopes = np.append(batch.type_slopes, batch.totals["popularity_slope"])
    assert_gradient(loss, [before, learned], [(before - table) / 0.01, learned_slopes])
