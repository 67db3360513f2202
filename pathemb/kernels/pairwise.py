"""The original ranking objective: an item, one true target and one false one at a time."""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import choose, pick_noise, uniform
from pathemb.kernels.items import Bags, fetch_bag
from pathemb.kernels.lanes import LANES, load, store, total, zeros
from pathemb.kernels.rows import clear, combine, dot, fetch, softplus

LOSSES = ("hinge", "bpr", "logistic")


class Step(NamedTuple):
    rate: float
    type_rate: float
    bias_rate: float
    l2: float
    dropout: float
    loss: int
    target_type: int
    first_target: int


@kernel
def draw_triples(
    pairs: Array,
    noise: Array,
    targets: int,
    indptr: Array,
    listed: Array,
    shares: Array,
    listed_share: float,
    seed: int,
    out: Array,
) -> None:
    """An item, a true target, and a false one: from the item's `listed` ones with that chance, else from `noise`."""
    for n in range(len(out)):
        pair = np.uint64(uniform(seed, 3 * n) * len(pairs))
        start, end = np.int64(indptr[pairs[pair, 0]]), np.int64(indptr[pairs[pair, 0] + 1])
        out[n, 0], out[n, 1] = pairs[pair, 0], pairs[pair, 1]
        if uniform(seed, 3 * n + 1) < listed_share and end > start:
            out[n, 2] = listed[choose(shares, start, end - start, uniform(seed, 3 * n + 2))]
        else:
            out[n, 2] = pick_noise(noise, targets, seed + 1, n)


@helper
def _loss(kind: int, true: float, false: float) -> tuple[float, float, float]:
    """The loss, and how hard it pulls on each score."""
    if kind == 0:
        pull = 1.0 if true - false < 1 else 0.0
        return max(1 + false - true, 0.0), pull, -pull
    if kind == 1:
        pull = 1 / (1 + math.exp(true - false))
        return softplus(false - true), pull, -pull
    return softplus(-true) + softplus(false), 1 / (1 + math.exp(true)), -1 / (1 + math.exp(-false))


@kernel
def train_triples(
    table: Array, bags: Bags, triples: Array, type_weights: Array, biases: Array, step: Step, seed: int, scratch: Array
) -> float:
    """Plain SGD, in order. Returns the summed loss. `scratch` holds two rows, a float a type, and the largest bag."""
    width, summed = table.shape[1], 0.0
    slope, per_type, shares = width, scratch[2 * width :], scratch[2 * width + len(type_weights) :]
    keep = np.float32(1 - step.rate * step.l2)
    for n in range(len(triples)):
        if n + 1 < len(triples):
            fetch_bag(table, bags, triples[n + 1, 0])
            fetch(table, (step.first_target + triples[n + 1, 1]) * width, width)
            fetch(table, (step.first_target + triples[n + 1, 2]) * width, width)
        start, end = bags.indptr[triples[n, 0]], bags.indptr[triples[n, 0] + 1]
        rows, weights, types = bags.rows[start:end], bags.weights[start:end], bags.types[start:end]
        for j in range(len(rows)):
            per_type[types[j]] = 0
        for j in range(len(rows)):
            shares[j] = weights[j] * (step.dropout == 0 or uniform(seed, (n << 32) + j) >= step.dropout)
            per_type[types[j]] += shares[j]
        clear(scratch, 0, width)
        for j in range(len(rows)):
            if shares[j] > 0:
                shares[j] /= per_type[types[j]]
                combine(scratch, 0, 1.0, table, rows[j] * width, shares[j] * type_weights[types[j]], width)

        true, false = (step.first_target + triples[n, 1]) * width, (step.first_target + triples[n, 2]) * width
        true_dot, false_dot = dot(scratch, 0, table, true, width), dot(scratch, 0, table, false, width)
        scale = type_weights[step.target_type]
        loss, up, down = _loss(
            step.loss, scale * true_dot + biases[triples[n, 1]], scale * false_dot + biases[triples[n, 2]]
        )
        summed += loss
        if up == 0 and down == 0 and step.l2 == 0:
            continue
        for c in range(0, width, LANES):
            store(scratch, slope + c, (up * scale) * load(table, true + c) + (down * scale) * load(table, false + c))
        combine(table, true, keep, scratch, 0, step.rate * up * scale, width)
        combine(table, false, keep, scratch, 0, step.rate * down * scale, width)
        biases[triples[n, 1]] += step.bias_rate * up
        biases[triples[n, 2]] += step.bias_rate * down

        change = zeros()
        for j in range(len(rows)):
            if shares[j] > 0:
                factor, products = step.rate * shares[j] * type_weights[types[j]], zeros()
                for c in range(0, width, LANES):
                    x, pull = load(table, rows[j] * width + c), load(scratch, slope + c)
                    products += x * pull
                    store(table, rows[j] * width + c, keep * x + factor * pull)
                change += shares[j] * products
            if j + 1 == len(rows) or types[j + 1] != types[j]:  # A bag is sorted by type.
                type_weights[types[j]] += step.type_rate * total(change)
                change = zeros()
        type_weights[step.target_type] += step.type_rate * (up * true_dot + down * false_dot)
    return summed
