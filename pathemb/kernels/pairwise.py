"""The original ranking objective: an item, one true target and one false one at a time."""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import choose, pick_negative, uniform
from pathemb.kernels.items import Bags, fetch_bag, pool_bag
from pathemb.kernels.lanes import LANES, load, store, total, zeros
from pathemb.kernels.rows import combine, dot, fetch, softplus

LOSSES = ("hinge", "bpr", "logistic")
_HINGE, _BPR, _LOGISTIC = range(len(LOSSES))
ITEM, TRUE, FALSE = range(3)  # The columns of a triple.


class Step(NamedTuple):
    rate: float
    type_rate: float
    bias_rate: float
    l2: float
    dropout: float
    loss: int
    target_type: int
    first_target: int


class Workspace(NamedTuple):
    """The item's vector and its slope, the weight of its features of each type, and each feature's share."""

    item: Array
    slope: Array
    type_totals: Array
    shares: Array


@kernel
def draw_triples(
    pairs: Array,
    negatives: Array,
    targets: int,
    indptr: Array,
    listed: Array,
    shares: Array,
    listed_share: float,
    seed: int,
    out: Array,
) -> None:
    """An item, a true target, and a false one: from the item's `listed` ones with that chance, or from `negatives`."""
    for n in range(len(out)):
        pair = np.uint64(uniform(seed, 3 * n) * len(pairs))
        start, end = np.int64(indptr[pairs[pair, ITEM]]), np.int64(indptr[pairs[pair, ITEM] + 1])
        out[n, ITEM] = pairs[pair, ITEM]
        out[n, TRUE] = pairs[pair, TRUE]
        if uniform(seed, 3 * n + 1) < listed_share and end > start:
            out[n, FALSE] = listed[choose(shares, start, end - start, uniform(seed, 3 * n + 2))]
        else:
            out[n, FALSE] = pick_negative(negatives, targets, seed + 1, n)


@helper
def _loss(kind: int, true: float, false: float) -> tuple[float, float, float]:
    """The loss, and how hard it pulls on each score."""
    if kind == _HINGE:
        pull = 1.0 if true - false < 1 else 0.0
        return max(1 + false - true, 0.0), pull, -pull
    if kind == _BPR:
        pull = 1 / (1 + math.exp(true - false))
        return softplus(false - true), pull, -pull
    return softplus(-true) + softplus(false), 1 / (1 + math.exp(true)), -1 / (1 + math.exp(-false))


@helper
def _share_out(weights: Array, types: Array, dropout: float, seed: int, first_draw: int, own: Workspace) -> None:
    """Each feature's share in the mean of its type, or 0 if dropout hides it."""
    for j in range(len(weights)):
        own.type_totals[types[j]] = 0
    for j in range(len(weights)):
        is_hidden = dropout > 0 and uniform(seed, first_draw + j) < dropout
        own.shares[j] = np.float32(0) if is_hidden else weights[j]
        own.type_totals[types[j]] += own.shares[j]
    for j in range(len(weights)):
        if own.shares[j] > 0:
            own.shares[j] /= own.type_totals[types[j]]


@helper
def _step_features(table: Array, rows: Array, types: Array, type_weights: Array, step: Step, own: Workspace) -> None:
    """Passes the item's slope back to its features, and to the weights of their types."""
    width = table.shape[1]
    keep = np.float32(1 - step.rate * step.l2)
    change = zeros()
    for j in range(len(rows)):
        if own.shares[j] > 0:
            factor = step.rate * own.shares[j] * type_weights[types[j]]
            products = zeros()
            for c in range(0, width, LANES):
                feature = load(table, rows[j] * width + c)
                pull = load(own.slope, c)
                products += feature * pull
                store(table, rows[j] * width + c, keep * feature + factor * pull)
            change += own.shares[j] * products
        if j + 1 == len(rows) or types[j + 1] != types[j]:  # A bag is sorted by type.
            type_weights[types[j]] += step.type_rate * total(change)
            change = zeros()


@kernel
def train_triples(
    table: Array, bags: Bags, triples: Array, type_weights: Array, biases: Array, step: Step, seed: int, own: Workspace
) -> float:
    """Plain SGD, in order. Returns the summed loss."""
    width = table.shape[1]
    keep = np.float32(1 - step.rate * step.l2)
    summed = 0.0
    for n in range(len(triples)):
        if n + 1 < len(triples):
            fetch_bag(table, bags, triples[n + 1, ITEM])
            fetch(table, (step.first_target + triples[n + 1, TRUE]) * width, width)
            fetch(table, (step.first_target + triples[n + 1, FALSE]) * width, width)
        bag = slice(bags.indptr[triples[n, ITEM]], bags.indptr[triples[n, ITEM] + 1])
        _share_out(bags.weights[bag], bags.types[bag], step.dropout, seed, n << 32, own)
        pool_bag(own.item, 0, table, bags.rows[bag], own.shares, bags.types[bag], type_weights)

        true = (step.first_target + triples[n, TRUE]) * width
        false = (step.first_target + triples[n, FALSE]) * width
        true_dot = dot(own.item, 0, table, true, width)
        false_dot = dot(own.item, 0, table, false, width)
        scale = type_weights[step.target_type]
        true_score = scale * true_dot + biases[triples[n, TRUE]]
        false_score = scale * false_dot + biases[triples[n, FALSE]]
        loss, up, down = _loss(step.loss, true_score, false_score)
        summed += loss
        if up == 0 and down == 0 and step.l2 == 0:
            continue
        for c in range(0, width, LANES):
            store(own.slope, c, (up * scale) * load(table, true + c) + (down * scale) * load(table, false + c))
        combine(table, true, keep, own.item, 0, step.rate * up * scale, width)
        combine(table, false, keep, own.item, 0, step.rate * down * scale, width)
        biases[triples[n, TRUE]] += step.bias_rate * up
        biases[triples[n, FALSE]] += step.bias_rate * down
        _step_features(table, bags.rows[bag], bags.types[bag], type_weights, step, own)
        type_weights[step.target_type] += step.type_rate * (up * true_dot + down * false_dot)
    return summed
