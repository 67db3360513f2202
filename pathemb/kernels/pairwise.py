"""The original ranking objective, on triples of an item, a true target and a false one.

Any item can touch any row, so a step has two phases, and its result does not depend on timing. `find_gradients` only
reads the table, one call for each batch of triples, and notes each row's gradient as terms. `apply_gradients` then
writes the table, each call to its own rows. An item's triples come together, so that its features are pooled once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.deal import sort_by_owner
from pathemb.kernels.draws import choose, pick_negative, uniform
from pathemb.kernels.items import Bags, fetch_bag, pool_bag
from pathemb.kernels.lanes import prefetch
from pathemb.kernels.rows import clear, combine, dot, fetch, fetch_to_write, softplus

LOSSES = ("hinge", "bpr", "logistic")
_HINGE, _BPR, _LOGISTIC = range(len(LOSSES))
ITEM, TRUE, FALSE = range(3)  # The columns of a triple.
# What so many `triples` add to the gradient of a row, `factor` times a row of `Gradients.vectors`, and to its `bias`.
TERM = np.dtype(
    [("row", np.int32), ("vector", np.int32), ("triples", np.int32), ("factor", np.float32), ("bias", np.float32)]
)
SLOPE, SQUARES = range(2)  # For the weight of each node type, the sum of its slopes and of their squares.
_AHEAD = 8


def visit_type(index: DTypeLike) -> DTypeLike:
    """An item, and a stretch of its true targets, in a matrix with this type of `index`."""
    return np.dtype([("item", index), ("start", index), ("end", index)])


class Sources(NamedTuple):
    """What triples are drawn from.

    Attributes:
        visits: Equally likely stretches of `true_targets`.
        negatives: The table of false targets, for so many `targets`.
        indptr: With `listed` and its running `shares`, each item's own false targets, as in CSR.
        listed_share: The chance of using those.
    """

    visits: Array
    true_targets: Array
    negatives: Array
    targets: int
    indptr: Array
    listed: Array
    shares: Array
    listed_share: float


class Step(NamedTuple):
    """The learning rates of the vectors and of the targets' biases, the objective, and where the targets are."""

    rate: float
    bias_rate: float
    l2: float
    dropout: float
    loss: int
    target_type: int
    first_target: int


class Gradients(NamedTuple):
    """What a batch found: `terms` sorted by owner, where each owner's lie, and the `vectors` that they name."""

    terms: Array
    bounds: Array
    vectors: Array
    type_slopes: Array


class Workspace(NamedTuple):
    """The weight of an item's features of each type, each feature's share, and the unsorted terms with their owners."""

    type_totals: Array
    shares: Array
    terms: Array
    owners: Array


@kernel
def draw_triples(sources: Sources, seed: int, out: Array) -> None:
    """Every true pair is equally likely, and gets a false target."""
    visits = sources.visits
    n = 0
    number = 0
    while n < len(out):
        prefetch(visits, int(uniform(seed, number + 2 * _AHEAD) * len(visits)))
        prefetch(sources.true_targets, visits[int(uniform(seed, number + _AHEAD) * len(visits))]["start"])
        visit = visits[int(uniform(seed, number) * len(visits))]
        number += 1
        for entry in range(visit["start"], min(visit["end"], visit["start"] + len(out) - n)):
            out[n, ITEM] = visit["item"]
            out[n, TRUE] = sources.true_targets[entry]
            n += 1
    for n in range(len(out)):
        out[n, FALSE] = pick_negative(sources.negatives, sources.targets, seed + 1, n)
    for n in range(len(out) if sources.listed_share else 0):
        start = np.int64(sources.indptr[out[n, ITEM]])
        count = sources.indptr[out[n, ITEM] + 1] - start
        if count and uniform(seed + 2, n) < sources.listed_share:
            out[n, FALSE] = sources.listed[choose(sources.shares, start, count, uniform(seed + 3, n))]


@helper
def _loss(loss: int, true: float, false: float) -> tuple[float, float, float]:
    """The loss, and how hard it pulls on each score."""
    if loss == _HINGE:
        pull = 1.0 if true - false < 1 else 0.0
        return max(1 + false - true, 0.0), pull, -pull
    if loss == _BPR:
        pull = 1 / (1 + math.exp(true - false))
        return softplus(false - true), pull, -pull
    return softplus(-true) + softplus(false), 1 / (1 + math.exp(true)), -1 / (1 + math.exp(-false))


@helper
def _share_out(weights: Array, types: Array, dropout: float, seed: int, first_draw: int, own: Workspace) -> None:
    """Each feature's share in the mean of its type, or 0 if dropout hides it."""
    type_total = np.float32(0)
    for j in range(len(weights)):
        is_hidden = dropout > 0 and uniform(seed, first_draw + j) < dropout
        own.shares[j] = np.float32(0) if is_hidden else weights[j]
        if j > 0 and types[j] != types[j - 1]:  # A bag is sorted by type.
            type_total = np.float32(0)
        type_total += own.shares[j]
        own.type_totals[types[j]] = type_total
    for j in range(len(weights)):
        if own.shares[j] > 0:
            own.shares[j] /= own.type_totals[types[j]]


@helper
def _note(terms: Array, count: int, row: int, vector: int, triples: int, factor: float, bias: float) -> int:
    term = terms[count]
    term["row"] = row
    term["vector"] = vector
    term["triples"] = triples
    term["factor"] = factor
    term["bias"] = bias
    return count + 1


@helper
def _note_type(found: Gradients, node_type: int, slope: float) -> None:
    found.type_slopes[SLOPE, node_type] += slope
    found.type_slopes[SQUARES, node_type] += slope**2


@helper
def _fetch_ahead(table: Array, bags: Bags, triples: Array, n: int, first_target: int) -> None:
    """Starts the reads of later triples: each stage finds what it needs fetched by the one before."""
    width = table.shape[1]
    last = len(triples) - 1
    prefetch(bags.indptr, triples[min(n + 3 * _AHEAD, last), ITEM])
    entry = bags.indptr[triples[min(n + 2 * _AHEAD, last), ITEM]]
    if entry < len(bags.rows):
        prefetch(bags.rows, entry)
        prefetch(bags.weights, entry)
        prefetch(bags.types, entry)
    soon = min(n + _AHEAD // 2, last)
    fetch(table, (first_target + triples[soon, TRUE]) * width, width)
    fetch(table, (first_target + triples[soon, FALSE]) * width, width)
    if triples[soon, ITEM] != triples[max(soon - 1, 0), ITEM]:
        fetch_bag(table, bags, triples[soon, ITEM])


@kernel
def find_gradients(
    table: Array,
    bags: Bags,
    triples: Array,
    type_weights: Array,
    biases: Array,
    step: Step,
    seed: int,
    found: Gradients,
    own: Workspace,
) -> float:
    """Notes how the loss of a batch of triples falls, and returns that loss."""
    width = table.shape[1]
    vectors = found.vectors
    scale = type_weights[step.target_type]
    for node_type in range(len(type_weights)):
        found.type_slopes[SLOPE, node_type] = 0
        found.type_slopes[SQUARES, node_type] = 0
    summed = 0.0
    count = 0
    item = 0  # The row of `vectors` for the item's vector. The next is for its slope.
    n = 0
    while n < len(triples):
        first = n
        first_term = count
        bag = slice(bags.indptr[triples[n, ITEM]], bags.indptr[triples[n, ITEM] + 1])
        rows = bags.rows[bag]
        types = bags.types[bag]
        _share_out(bags.weights[bag], types, step.dropout, seed, n << 32, own)
        pool_bag(vectors, item * width, table, rows, own.shares, types, type_weights)
        slope = item + 1
        while n < len(triples) and triples[n, ITEM] == triples[first, ITEM]:
            _fetch_ahead(table, bags, triples, n, step.first_target)
            true = step.first_target + triples[n, TRUE]
            false = step.first_target + triples[n, FALSE]
            true_dot = dot(vectors, item * width, table, true * width, width)
            false_dot = dot(vectors, item * width, table, false * width, width)
            true_score = scale * true_dot + biases[triples[n, TRUE]]
            false_score = scale * false_dot + biases[triples[n, FALSE]]
            loss, up, down = _loss(step.loss, true_score, false_score)
            summed += loss
            n += 1
            if up != 0 or down != 0 or step.l2 != 0:
                if count == first_term:
                    clear(vectors, slope * width, width)
                combine(vectors, slope * width, 1.0, table, true * width, up * scale, width)
                combine(vectors, slope * width, 1.0, table, false * width, down * scale, width)
                count = _note(own.terms, count, true, item, 1, up * scale, up)
                count = _note(own.terms, count, false, item, 1, down * scale, down)
                _note_type(found, step.target_type, up * true_dot + down * false_dot)
        if count > first_term:
            type_slope = 0.0
            for j in range(len(rows)):
                if own.shares[j] > 0:
                    type_slope += own.shares[j] * dot(vectors, slope * width, table, rows[j] * width, width)
                    factor = own.shares[j] * type_weights[types[j]]
                    count = _note(own.terms, count, rows[j], slope, n - first, factor, 0.0)
                if j + 1 == len(rows) or types[j + 1] != types[j]:
                    _note_type(found, types[j], type_slope)
                    type_slope = 0.0
            item += 2
    sort_by_owner(own.terms[:count], own.owners, found.terms, found.bounds)
    return summed


@kernel
def apply_gradients(table: Array, biases: Array, found: Gradients, step: Step, owner: int, strain: Array) -> None:
    """One step on an owner's rows. The first axis of `found` is the batch. `strain` is zero before and after.

    A row's terms were all found at the same point, so together they overshoot if they are many. Such a row's step is
    shortened to about the most that would still lower the loss.
    """
    width = table.shape[1]
    for batch in range(len(found.terms)):
        for term in found.terms[batch, found.bounds[batch, owner] : found.bounds[batch, owner + 1]]:
            strain[np.uint64(term["row"])] += step.rate * (term["factor"] ** 2 + step.l2 * term["triples"])
    for batch in range(len(found.terms)):
        terms = found.terms[batch, found.bounds[batch, owner] : found.bounds[batch, owner + 1]]
        vectors = found.vectors[batch]
        for n in range(len(terms)):
            later = terms[min(n + _AHEAD, len(terms) - 1)]
            fetch_to_write(table, later["row"] * width, width)
            if later["vector"] != terms[min(n + _AHEAD, len(terms)) - 1]["vector"]:
                fetch(vectors, later["vector"] * width, width)
            term = terms[n]
            pace = 1 / max(strain[np.uint64(term["row"])], 1.0)
            rate = pace * step.rate
            keep = 1 - rate * step.l2 * term["triples"]
            combine(table, term["row"] * width, keep, vectors, term["vector"] * width, rate * term["factor"], width)
            if term["bias"] != 0:
                biases[term["row"] - step.first_target] += pace * step.bias_rate * term["bias"]
    for batch in range(len(found.terms)):
        for term in found.terms[batch, found.bounds[batch, owner] : found.bounds[batch, owner + 1]]:
            strain[np.uint64(term["row"])] = 0
