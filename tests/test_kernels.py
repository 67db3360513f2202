"""The network and pairwise kernels against finite differences of a loss that is written out here, in float64."""

import subprocess
import sys

import numpy as np
import pytest

import pathemb
from pathemb.arrays import aligned
from pathemb.kernels import blocks, network, pairwise
from pathemb.kernels.lanes import LANES
from pathemb.kernels.stacks import STACKED
from tests.graphs import communities
from tests.test_gradients import DIM, ROWS, assert_gradient, bags_of, table_of

RATE = 1e-3


def softplus(x):
    return np.logaddexp(0, x)


def test_the_kernel_for_the_usual_width_trains_as_the_general_one(monkeypatch):
    def trained():
        return pathemb.train(communities(), dim=network.USUAL_WIDTH, samples=20_000, objective="original").table

    special = trained()
    monkeypatch.setattr(network, "shift_kernel", lambda *_, general=network.shift_kernel: general(0, None))
    np.testing.assert_allclose(special, trained(), atol=1e-5)


def train_block(table, copies, pairs, negative, scale_rows, step):
    """One thread trains `pairs` that all join its two parts, against one row as every negative."""
    dealt = blocks.Dealt(
        channels=np.zeros(1, np.int64),
        pairs=pairs,
        bounds=np.int32([[0, len(pairs), len(pairs), len(pairs)]]),
        negatives=np.int32([negative]),
        negative_bounds=np.int32([[0, 1, 1, 1]]),
    )
    channels = np.array([(0, *scale_rows, LANES, -1, -1)], network.CHANNEL)
    shift = np.array([(0, (0, 1), (0, 0), (1, 1))], blocks.SHIFT)[0]
    workspace = network.new_workspace(step.negatives, DIM)
    network.shift_kernel(DIM, step)(table, copies, step, channels, dealt, shift, 0, workspace, np.empty(3, blocks.SPAN))


@pytest.mark.parametrize("hinge", [False, True])
@pytest.mark.parametrize("scale_rows", [None, (0, 1), (0, 0)])
@pytest.mark.parametrize(("size", "l2"), [(LANES, 0.0), (3, 0.5)])
@pytest.mark.parametrize("negatives", [0, 3, 7])
def test_network(hinge, scale_rows, size, l2, negatives):
    table = table_of(ROWS)
    negative = 5
    pairs = np.random.default_rng(1).integers(ROWS, size=(size, 2)).astype(np.int32)
    copies = network.Copies(hubs=aligned(0, DIM), biases=aligned(1), scales=aligned(2, DIM), losses=aligned(1, 2))
    copies.biases[:] = 0.3
    copies.scales[:] = 1 + table_of(2, seed=2) if scale_rows else 1
    near, far = scale_rows or (0, 0)
    before = [array.copy() for array in (table, copies.biases, copies.scales)]

    def data_loss(table, bias, scales):
        sources = table[pairs[:, 0]] * scales[near] * scales[far]
        true = (sources * table[pairs[:, 1]]).sum(axis=1) + bias
        false = sources @ table[negative] + bias
        if hinge:
            return negatives * np.maximum(1 + false - true, 0).sum()
        return (softplus(-true) + negatives * softplus(false)).sum()

    def loss(table, bias, scales=before[2]):
        squares = (table[pairs] ** 2).sum() + size * negatives * (table[negative] ** 2).sum()
        return data_loss(table, bias, scales) + l2 / 2 * squares

    step = network.Step(RATE / 10, RATE, RATE / 10 if scale_rows else 0.0, l2, hinge, negatives, 1)
    train_block(table, copies, pairs, negative, (near, far), step)
    found = [(before[0] - table) / step.rate, (before[1] - copies.biases) / RATE]
    if scale_rows:
        found.append((before[2] - copies.scales) / step.rate)
    assert_gradient(loss, before[: len(found)], found)
    tolerance = 1e-3 if negatives <= STACKED else 2e-2  # A second stack is scored after the step of the first.
    assert copies.losses[0] == pytest.approx([data_loss(*before), size], rel=tolerance)


ITEM = [(0, 1.0, 0), (1, 3.0, 0), (2, 0.5, 1), (3, 1.0, 1)]
FIRST_TARGET = 8
TARGET_TYPE = 2


def train_triples(table, weights, biases, triples, loss="hinge", l2=0.0, dropout=0.0, seed=0, rate=RATE):
    """One step by two owners. Returns the loss, and the slopes of the types' weights."""
    step = pairwise.Step(rate, rate, l2, dropout, pairwise.LOSSES.index(loss), TARGET_TYPE, FIRST_TARGET)
    most_terms = 6 * len(triples)
    found = pairwise.Gradients(
        np.empty((1, most_terms), pairwise.TERM), np.empty((1, 3), np.int32), aligned(1, 2, DIM), aligned(1, 2, 3)
    )
    own = pairwise.Workspace(aligned(3), aligned(4), np.empty(most_terms, pairwise.TERM), np.empty(most_terms, "i4"))
    batch = pairwise.Gradients(*(each[0] for each in found))
    summed = pairwise.find_gradients(table, bags_of([ITEM]), np.int32(triples), weights, biases, step, seed, batch, own)
    for owner in range(2):
        pairwise.apply_gradients(table, biases, found, step, owner, np.zeros(ROWS, "f4"))
    return summed, batch.type_slopes[pairwise.SLOPE]


@pytest.mark.parametrize("loss_name", pairwise.LOSSES)
@pytest.mark.parametrize("l2", [0.0, 0.5])
def test_pairwise(loss_name, l2):
    table = table_of(ROWS, spread=0.2)
    weights = np.float32([0.8, 1.3, 0.9])
    biases = np.float32([0, 0.1, 0.3, -0.2])
    before = [table.copy(), weights, biases.copy()]
    triples = np.array([[0, 1, 2], [0, 3, 2]])

    def data_loss(table, weights, biases):
        item = weights[0] * np.average(table[:2], 0, [1, 3]) + weights[1] * np.average(table[2:4], 0, [0.5, 1])
        true, false = (weights[2] * table[FIRST_TARGET + triples[:, 1:]] @ item + biases[triples[:, 1:]]).T
        losses = {
            "hinge": np.maximum(1 + false - true, 0),
            "bpr": softplus(false - true),
            "logistic": softplus(-true) + softplus(false),
        }
        return losses[loss_name].sum()

    def loss(table, weights, biases):
        squares = len(triples) * (table[:4] ** 2).sum() + (table[FIRST_TARGET + triples[:, 1:]] ** 2).sum()
        return data_loss(table, weights, biases) + l2 / 2 * squares

    summed, type_slopes = train_triples(table, weights, biases, triples, loss_name, l2)
    assert summed == pytest.approx(data_loss(*before), rel=1e-4)
    assert_gradient(loss, before, [(before[0] - table) / RATE, -type_slopes, (before[2] - biases) / RATE])


def test_a_row_in_a_thousand_triples_of_one_step_does_not_overshoot():
    table = table_of(ROWS, spread=0.1)
    before = table.copy()
    train_triples(table, np.ones(3, "f4"), np.zeros(3, "f4"), [[0, 1, 2]] * 1000, rate=0.1)
    item = np.average(before[:2], 0, [1, 3]) + np.average(before[2:4], 0, [0.5, 1])
    np.testing.assert_allclose(table[FIRST_TARGET + 1] - before[FIRST_TARGET + 1], item, atol=1e-3)


def test_dropout_hides_each_feature_by_chance_and_averages_the_rest():
    start = table_of(ROWS, spread=0.1)
    seen = []
    for seed in range(2000):
        table = table_of(ROWS, spread=0.1)
        loss, _ = train_triples(table, np.ones(3, "f4"), np.zeros(3, "f4"), [[0, 1, 2]], dropout=0.3, seed=seed)
        seen.append((table[:4] != start[:4]).any(axis=1))
        weights = np.where(seen[-1], [1, 3, 0.5, 1], 0)
        item = sum(np.average(start[part], 0, weights[part]) for part in (slice(2), slice(2, 4)) if weights[part].any())
        assert loss == pytest.approx(1 + np.sum(item * (start[10] - start[9])), abs=1e-5)
    assert np.mean(seen, axis=0) == pytest.approx([0.7] * 4, abs=0.04)


@pytest.mark.slow
def test_a_cached_kernel_loads_without_the_compilers_imports_and_others_still_compile():
    script = """
import sys, numba, numpy as np
from pathemb.kernels import units
out = np.zeros(16, "f4")
units.add_up(np.ones((3, 16), "f4"), np.ones(3, bool), out)
print(out[0], "numba.np.linalg" in sys.modules, numba.njit(lambda x: np.sort(x)[0])(out))
"""
    runs = [subprocess.run([sys.executable, "-c", script], capture_output=True, text=True) for _ in range(2)]
    assert runs[1].stdout.split() == ["3.0", "False", "3.0"]
