"""The default ranking objective: softmax over cosines, with negatives shared by a batch of items.

A step has two phases, so that its result does not depend on timing. `find_gradients` only reads the table, one call
for each batch, and notes each row's gradient as a few terms. `apply_gradients` writes the table, each call to its own
rows. Items go through in blocks of LANES, so that their scores against one negative are a single SIMD vector.

Each time an item is drawn, some of its targets are shown: they join its features, with vectors of their own, and are
not predicted. So no link is ever predicted from itself.
"""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.deal import sort_by_owner
from pathemb.kernels.draws import pick, uniform
from pathemb.kernels.items import Bags, fetch_bag, pool_bag
from pathemb.kernels.lanes import LANES, load, prefetch_to_write, store, total, zeros
from pathemb.kernels.rows import assign, clear, combine, dot, exp, fetch, fetch_to_write

# A part of the gradient of `row`: `factor` times the row `vector` of `Gradients.vectors`, plus `own` times the row.
TERM = np.dtype([("row", np.int32), ("vector", np.int32), ("factor", np.float32), ("own", np.float32)])
# One term of a row, and the `previous` link with the same row.
LINK = np.dtype([("previous", np.int32), ("row", np.int32), ("batch", np.int32), ("term", np.int32)])
TOTALS = np.dtype(
    [("popularity_slope", np.float64), ("known_slope", np.float64), ("loss", np.float64), ("pairs", np.float64)]
)


class Targets(NamedTuple):
    """Each item's true targets as CSR; the table of negatives; each target's log popularity and log expected draws."""

    indptr: Array
    indices: Array
    negatives: Array
    popularity: Array
    log_draws: Array
    first_row: int


class Known(NamedTuple):
    """What each target says of an item that has it.

    Attributes:
        vectors: A row for each target, or none if targets are never shown. Terms number them from `first_row`.
        idf: The weight of each.
        shown: The chance that a target is shown.
        as_new: The chance that an item with features is shown no target at all.
    """

    vectors: Array
    first_row: int
    idf: Array
    shown: float
    as_new: float


class Weights(NamedTuple):
    """A score is ``sharpness * cosine + popularity * log popularity``. `types` weighs each type of feature, and
    `known` the shown targets.
    """

    types: Array
    known: np.float32
    popularity: np.float32
    sharpness: float
    dropout: float


class Gradients(NamedTuple):
    """What a batch found: `terms` sorted by owner, where each owner's lie, and the `vectors` that they name.

    Those are each item's unit vector, each item's gradient, and each negative's gradient.
    """

    terms: Array
    bounds: Array
    vectors: Array


class Workspace(NamedTuple):
    """One batch's own memory. It leaves its sums in `type_slopes` and `totals`."""

    type_slopes: Array
    totals: Array
    negatives: Array
    negative_numbers: Array
    negative_units: Array
    negative_inverse_norms: Array
    odds: Array  # Of each negative, for each item of a block.
    items: Array  # The block's unit vectors, as tiles.
    pulls: Array  # The negatives' part of their gradients, as tiles.
    item_inverse_norms: Array
    summed_odds: Array
    slope_per_odds: Array
    chances_shown: Array
    terms: Array  # Before they are sorted.
    owners: Array


class Owner(NamedTuple):
    """One of the owners of the table's rows, with its memory. `heads` is -1 everywhere before and after."""

    number: int
    heads: Array
    chain: Array
    gradient: Array


def new_workspace(negatives: int, node_types: int, width: int, most_terms: int) -> Workspace:
    return Workspace(
        type_slopes=aligned(2 * node_types).view(np.float64),
        totals=aligned(TOTALS.itemsize // 4).view(TOTALS),
        negatives=np.empty(negatives, np.int32),
        negative_numbers=np.arange(negatives, dtype=np.int32),
        negative_units=aligned(negatives, width),
        negative_inverse_norms=aligned(negatives),
        odds=aligned(negatives, LANES),
        items=aligned(LANES * width),
        pulls=aligned(LANES * width),
        item_inverse_norms=aligned(LANES),
        summed_odds=aligned(LANES),
        slope_per_odds=aligned(LANES),
        chances_shown=aligned(LANES),
        terms=np.empty(most_terms, TERM),
        owners=np.empty(most_terms, np.int32),
    )


@helper
def _inverse_norm(table: Array, row: int, width: int) -> float:
    squares = dot(table, row, table, row, width)
    return 1 / math.sqrt(squares) if squares > 0 else 0.0


@helper
def _note(terms: Array, count: int, row: int, vector: int, factor: float, own: float) -> int:
    term = terms[count]
    term["row"] = row
    term["vector"] = vector
    term["factor"] = factor
    term["own"] = own
    return count + 1


@helper
def _draw_negatives(table: Array, targets: Targets, seed: int, own: Workspace) -> None:
    width = table.shape[1]
    for k in range(len(own.negatives)):
        own.negatives[k] = pick(targets.negatives, uniform(seed, -1 - k))
        fetch(table, (targets.first_row + own.negatives[k]) * width, width)
    for k in range(len(own.negatives)):
        row = (targets.first_row + own.negatives[k]) * width
        own.negative_inverse_norms[k] = _inverse_norm(table, row, width)
        assign(own.negative_units, k * width, table, row, own.negative_inverse_norms[k], width)


@helper
def _is_shown(targets: Targets, item: int, entry: int, chance: float, seed: int) -> bool:
    """One of an item's targets, at least, is left to predict."""
    start = targets.indptr[item]
    spared = start + int(uniform(seed, -2) * (targets.indptr[item + 1] - start))
    return chance > 0 and entry != spared and uniform(seed, -3 - entry) < chance


@helper
def _pool_features(table: Array, bags: Bags, n: int, weights: Weights, seed: int, vectors: Array) -> None:
    """The sum of the features of a batch's nth item. Dropout sets the weights of hidden features to zero."""
    start, end = bags.indptr[n], bags.indptr[n + 1]
    for entry in range(start, end):
        is_hidden = uniform(seed, entry) < weights.dropout
        bags.weights[entry] = np.float32(0) if is_hidden else bags.weights[entry]
    at = n * table.shape[1]
    pool_bag(vectors, at, table, bags.rows[start:end], bags.weights[start:end], bags.types[start:end], weights.types)


@helper
def _add_shown(targets: Targets, known: Known, item: int, chance: float, weight: float, seed: int, out: Array) -> None:
    end = targets.indptr[item + 1]
    for entry in range(targets.indptr[item], end if chance > 0 else 0):
        fetch(known.vectors, targets.indices[min(entry + 3, end - 1)] * len(out), len(out))
        if _is_shown(targets, item, entry, chance, seed):
            target = targets.indices[entry]
            combine(out, 0, 1.0, known.vectors, target * len(out), weight * known.idf[target], len(out))


@helper
def _to_unit_length(vectors: Array, n: int, own: Workspace) -> None:
    width = vectors.shape[1]
    lane = n % LANES
    own.item_inverse_norms[lane] = _inverse_norm(vectors, n * width, width)
    assign(vectors, n * width, vectors, n * width, own.item_inverse_norms[lane], width)
    tiles.put_row(own.items, 0, lane, vectors, n * width, width)


@helper
def _score_negatives(table: Array, targets: Targets, block: Array, weights: Weights, own: Workspace) -> None:
    """The odds of each negative, corrected for its chance of being drawn, and their sum for each item."""
    width = table.shape[1]
    negatives = own.negatives
    for k in range(len(negatives)):
        offset = weights.popularity * targets.popularity[negatives[k]] - targets.log_draws[negatives[k]]
        cosines = tiles.dots(own.items, 0, own.negative_units, k * width, width)
        store(own.odds, k * LANES, exp(cosines * weights.sharpness) * math.exp(offset))
    for i in range(len(block)):  # An item's own targets are no negatives to it.
        for entry in range(targets.indptr[block[i]], targets.indptr[block[i] + 1]):
            true = targets.indices[entry]
            fetch(table, (targets.first_row + true) * width, width)
            hits = 0
            for k in range(len(negatives)):
                hits += negatives[k] == true
            for k in range(len(negatives) if hits else 0):
                if negatives[k] == true:
                    own.odds[k, i] = 0
    sums = zeros()
    for k in range(len(negatives)):
        sums += load(own.odds, k * LANES)
    store(own.summed_odds, 0, sums)


@kernel
def find_gradients(
    table: Array,
    bags: Bags,
    targets: Targets,
    known: Known,
    items: Array,
    weights: Weights,
    seed: int,
    gradients: Gradients,
    own: Workspace,
) -> None:
    """Notes the gradients of a batch. `bags` has a bag for each of the `items`."""
    width = table.shape[1]
    terms = own.terms
    vectors = gradients.vectors
    negatives = own.negatives
    totals = own.totals[0]
    first_slope = len(items)
    first_negative = 2 * len(items)
    count = 0
    totals.popularity_slope = 0
    totals.known_slope = 0
    totals.loss = 0
    totals.pairs = 0
    for number in range(len(own.type_slopes)):
        own.type_slopes[number] = 0
    _draw_negatives(table, targets, seed, own)
    clear(vectors, first_negative * width, len(negatives) * width)

    for first in range(0, len(items), LANES):
        block = items[first : first + LANES]
        for n in range(first, first + len(block)):
            if n + 1 < len(items):
                fetch_bag(table, bags, n + 1)
            _pool_features(table, bags, n, weights, seed + 1 + n, vectors)
            is_new = bags.indptr[n + 1] > bags.indptr[n] and uniform(seed + 1 + n, -1) < known.as_new
            own.chances_shown[n - first] = 0 if is_new else known.shown
            _add_shown(targets, known, items[n], own.chances_shown[n - first], weights.known, seed + 1 + n, vectors[n])
            _to_unit_length(vectors, n, own)
        _score_negatives(table, targets, block, weights, own)

        # Each true target has a softmax of its own against the negatives.
        store(own.slope_per_odds, 0, zeros())
        for i in range(len(block)):
            item = (first + i) * width
            slope = (first_slope + first + i) * width
            clear(vectors, slope, width)
            for entry in range(targets.indptr[block[i]], targets.indptr[block[i] + 1]):
                if _is_shown(targets, block[i], entry, own.chances_shown[i], seed + 1 + first + i):
                    continue
                true = targets.indices[entry]
                row = targets.first_row + true
                inverse = _inverse_norm(table, row * width, width)
                cosine = dot(vectors, item, table, row * width, width) * inverse
                odds = math.exp(cosine * weights.sharpness + weights.popularity * targets.popularity[true])
                per_odds = 1 / (odds + own.summed_odds[i])
                miss = own.summed_odds[i] * per_odds
                own.slope_per_odds[i] += per_odds * weights.sharpness
                pull = -miss * weights.sharpness * inverse
                combine(vectors, slope, 1.0, table, row * width, pull, width)
                count = _note(terms, count, row, first + i, pull, -pull * cosine * inverse)
                totals.popularity_slope -= miss * targets.popularity[true]
                totals.loss -= math.log(odds * per_odds)
                totals.pairs += 1

        # The negatives' odds become their slopes, which push both them and the items.
        for k in range(len(negatives)):
            slopes = load(own.odds, k * LANES) * load(own.slope_per_odds, 0)
            store(own.odds, k * LANES, slopes)
            totals.popularity_slope += total(slopes) * targets.popularity[negatives[k]] / weights.sharpness
            tiles.add_mix(vectors, (first_negative + k) * width, 1.0, slopes, own.items, width)
        tiles.mix_rows(own.pulls, own.odds, own.negative_units, own.negative_numbers, width)

        # Each item's gradient passes back to its features and its shown targets.
        for i in range(len(block)):
            item = (first + i) * width
            slope = (first_slope + first + i) * width
            for c in range(0, width, LANES):
                store(vectors, slope + c, load(vectors, slope + c) + load(own.pulls, (c + i) * LANES))
            along = dot(vectors, slope, vectors, item, width)  # Scaling to unit length passes only the rest back.
            combine(vectors, slope, own.item_inverse_norms[i], vectors, item, -along * own.item_inverse_norms[i], width)
            for entry in range(bags.indptr[first + i], bags.indptr[first + i + 1]):
                weight = bags.weights[entry]
                if weight > 0:
                    row = bags.rows[entry]
                    node_type = bags.types[entry]
                    own.type_slopes[node_type] += weight * dot(vectors, slope, table, row * width, width)
                    count = _note(terms, count, row, first_slope + first + i, weight * weights.types[node_type], 0.0)
            for entry in range(targets.indptr[block[i]], targets.indptr[block[i] + 1]):
                if _is_shown(targets, block[i], entry, own.chances_shown[i], seed + 1 + first + i):
                    shown = targets.indices[entry]
                    idf = known.idf[shown]
                    totals.known_slope += idf * dot(vectors, slope, known.vectors, shown * width, width)
                    count = _note(
                        terms, count, known.first_row + shown, first_slope + first + i, idf * weights.known, 0.0
                    )

    for k in range(len(negatives)):
        inverse = own.negative_inverse_norms[k]
        along = dot(vectors, (first_negative + k) * width, own.negative_units, k * width, width)
        count = _note(terms, count, targets.first_row + negatives[k], first_negative + k, inverse, -along * inverse**2)
    sort_by_owner(terms[:count], own.owners, gradients.terms, gradients.bounds)


@helper
def _link_terms(terms: Array, bounds: Array, owner: Owner) -> int:
    """Chains the terms of each of the owner's rows together, from `heads`. Returns how many there are."""
    found = 0
    for batch in range(len(terms)):
        for n in range(bounds[batch, owner.number], bounds[batch, owner.number + 1]):
            row = terms[batch, n]["row"]
            link = owner.chain[found]
            link["previous"] = owner.heads[row]
            link["row"] = row
            link["batch"] = batch
            link["term"] = n
            owner.heads[row] = found
            found += 1
    return found


@helper
def _locate(table: Array, known: Known, row: int) -> tuple[Array, int]:
    """The array that has a term's row, and where the row starts."""
    if row < known.first_row:
        return table, row * table.shape[1]
    return known.vectors, (row - known.first_row) * table.shape[1]


@kernel
def apply_gradients(
    table: Array,
    known: Known,
    squares: Array,
    gradients: Gradients,
    rate: float,
    l2: float,
    owner: Owner,
) -> None:
    """Row-wise Adagrad on one owner's rows. The first axis of `gradients` is the batch."""
    width = table.shape[1]
    terms, bounds, vectors = gradients
    chain = owner.chain
    gradient = owner.gradient
    found = _link_terms(terms, bounds, owner)
    for place in range(found):
        if place + 8 < found:
            ahead = chain[place + 8]
            rows, at = _locate(table, known, ahead["row"])
            fetch_to_write(rows, at, width)
            prefetch_to_write(squares, ahead["row"])
        row = chain[place]["row"]
        if owner.heads[row] != place:
            continue
        owner.heads[row] = -1
        own_factor = l2
        clear(gradient, 0, width)
        while place >= 0:
            link = chain[place]
            term = terms[link["batch"], link["term"]]
            vector = link["batch"] * vectors.shape[1] + term["vector"]
            combine(gradient, 0, 1.0, vectors, vector * width, term["factor"], width)
            own_factor += term["own"]
            place = link["previous"]
        rows, at = _locate(table, known, row)
        if own_factor != 0:
            combine(gradient, 0, 1.0, rows, at, own_factor, width)
        squares[row] += dot(gradient, 0, gradient, 0, width)
        combine(rows, at, 1.0, gradient, 0, -rate / math.sqrt(squares[row] + 1e-12), width)
