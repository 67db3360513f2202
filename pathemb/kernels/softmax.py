"""The default ranking objective: softmax over cosines, with noise targets shared by a batch of items.

A step has two phases, so that its result does not depend on timing. `find_gradients` only reads the table, one call
for each batch. `apply_gradients` writes it, each call to its own rows.
"""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import pick, uniform
from pathemb.kernels.items import Bags, fetch_bag
from pathemb.kernels.lanes import LANES, load, store, total, zeros
from pathemb.kernels.rows import assign, clear, combine, dot, exp, fetch, fetch_to_write

# A part of the gradient of `row`: `factor` times the row `vector` of `Batch.vectors`, plus `own` times the row itself.
TERM = np.dtype([("row", np.int32), ("vector", np.int32), ("factor", np.float32), ("own", np.float32)])


class Targets(NamedTuple):
    """Each item's true targets as CSR; the noise table; and each target's log popularity and log expected draws."""

    indptr: Array
    indices: Array
    noise: Array
    popularity: Array
    log_draws: Array
    first_row: int


class Batch(NamedTuple):
    """What a batch leaves for the second phase, and its scratch memory.

    `vectors` has a row for each item's unit vector, for its gradient, and for each noise target's gradient. `shared`
    has the gradient of each type's weight and of the popularity weight, and then the loss and the count of pairs.
    """

    terms: Array
    vectors: Array
    shared: Array
    noise: Array
    slots: Array
    units: Array
    inverse_norms: Array
    scores: Array
    block: Array
    pulls: Array
    lanes: Array


@helper
def _inverse_norm(table: Array, row: int, width: int) -> float:
    squares = dot(table, row, table, row, width)
    return 1 / math.sqrt(squares) if squares > 0 else 0.0


@helper
def _note(terms: Array, count: int, row: int, vector: int, factor: float, own: float) -> int:
    term = terms[count]
    term["row"], term["vector"], term["factor"], term["own"] = row, vector, factor, own
    return count + 1


@kernel
def find_gradients(
    table: Array,
    bags: Bags,
    targets: Targets,
    items: Array,
    learned: Array,
    sharpness: float,
    dropout: float,
    seed: int,
    batch: Batch,
) -> int:
    """Returns how many terms it noted.

    `bags` has a bag for each of the `items`. `learned` has each type's weight and then the popularity weight.
    """
    width, noise, vectors, scores, lanes = table.shape[1], batch.noise, batch.vectors, batch.scores, batch.lanes
    first_slope, first_noise = len(items), 2 * len(items)
    last, count = len(learned) - 1, 0
    for k in range(len(batch.shared)):
        batch.shared[k] = 0
    for k in range(len(noise)):
        noise[k] = pick(targets.noise, uniform(seed, -1 - k))
        fetch(table, (targets.first_row + noise[k]) * width, width)
    for k in range(len(noise)):
        row = (targets.first_row + noise[k]) * width
        batch.inverse_norms[k] = _inverse_norm(table, row, width)
        assign(batch.units, k * width, table, row, batch.inverse_norms[k], width)
        clear(vectors, (first_noise + k) * width, width)

    for first in range(0, len(items), LANES):
        block = items[first : first + LANES]
        for i in range(len(block)):
            if first + i + 1 < len(items):
                fetch_bag(table, bags, first + i + 1)
            at = (first + i) * width
            clear(vectors, at, width)
            for entry in range(bags.indptr[first + i], bags.indptr[first + i + 1]):
                if uniform(seed + first + i, entry) >= dropout:
                    factor = bags.weights[entry] * learned[bags.types[entry]]
                    combine(vectors, at, 1.0, table, bags.rows[entry] * width, factor, width)
            lanes[0, i] = _inverse_norm(vectors, at, width)
            assign(vectors, at, vectors, at, lanes[0, i], width)
            tiles.put_row(batch.block, 0, i, vectors, at, width)

        for k in range(len(noise)):
            offset = learned[last] * targets.popularity[noise[k]] - targets.log_draws[noise[k]]
            odds = exp(tiles.dots(batch.block, 0, batch.units, k * width, width) * sharpness) * math.exp(offset)
            store(scores, k * LANES, odds)
        for i in range(len(block)):  # An item's own targets are not noise to it.
            for entry in range(targets.indptr[block[i]], targets.indptr[block[i] + 1]):
                true, hits = targets.indices[entry], 0
                fetch(table, (targets.first_row + true) * width, width)
                for k in range(len(noise)):
                    hits += noise[k] == true
                for k in range(len(noise) if hits else 0):
                    scores[k, i] *= noise[k] != true
        sums = zeros()
        for k in range(len(noise)):
            sums += load(scores, k * LANES)
        store(lanes, LANES, sums)

        # Each true target has a softmax of its own against the noise. lanes[2] gathers the noise's share in them.
        store(lanes, 2 * LANES, zeros())
        for i in range(len(block)):
            at, slope = (first + i) * width, (first_slope + first + i) * width
            clear(vectors, slope, width)
            for entry in range(targets.indptr[block[i]], targets.indptr[block[i] + 1]):
                true = targets.indices[entry]
                row = targets.first_row + true
                inverse = _inverse_norm(table, row * width, width)
                cosine = dot(vectors, at, table, row * width, width) * inverse
                odds = math.exp(cosine * sharpness + learned[last] * targets.popularity[true])
                per_odds = 1 / (odds + lanes[1, i])
                miss = lanes[1, i] * per_odds
                lanes[2, i] += per_odds * sharpness
                pull = -miss * sharpness * inverse
                combine(vectors, slope, 1.0, table, row * width, pull, width)
                count = _note(batch.terms, count, row, first + i, pull, -pull * cosine * inverse)
                batch.shared[last] -= miss * targets.popularity[true]
                batch.shared[last + 1] -= math.log(odds * per_odds)
                batch.shared[last + 2] += 1

        for k in range(len(noise)):
            slopes = load(scores, k * LANES) * load(lanes, 2 * LANES)
            store(scores, k * LANES, slopes)
            batch.shared[last] += total(slopes) * targets.popularity[noise[k]] / sharpness
            tiles.add_mix(vectors, (first_noise + k) * width, 1.0, slopes, batch.block, width)
        tiles.mix_rows(batch.pulls, scores, batch.units, batch.slots, width)

        for i in range(len(block)):
            at, slope = (first + i) * width, (first_slope + first + i) * width
            for c in range(0, width, LANES):
                store(vectors, slope + c, load(vectors, slope + c) + load(batch.pulls, (c + i) * LANES))
            along = dot(vectors, slope, vectors, at, width)  # Scaling to unit length passes only the rest back.
            combine(vectors, slope, lanes[0, i], vectors, at, -along * lanes[0, i], width)
            for entry in range(bags.indptr[first + i], bags.indptr[first + i + 1]):
                if uniform(seed + first + i, entry) >= dropout:
                    row, weight, kind = bags.rows[entry], bags.weights[entry], bags.types[entry]
                    batch.shared[kind] += weight * dot(vectors, slope, table, row * width, width)
                    count = _note(batch.terms, count, row, first_slope + first + i, weight * learned[kind], 0.0)

    for k in range(len(noise)):
        inverse, along = batch.inverse_norms[k], dot(vectors, (first_noise + k) * width, batch.units, k * width, width)
        count = _note(batch.terms, count, targets.first_row + noise[k], first_noise + k, inverse, -along * inverse**2)
    return count


@kernel
def apply_gradients(
    table: Array,
    squares: Array,
    terms: Array,
    counts: Array,
    vectors: Array,
    rate: float,
    l2: float,
    owner: int,
    owners: int,
    heads: Array,
    chain: Array,
    gradient: Array,
) -> None:
    """Row-wise Adagrad on one owner's rows. The first axis of `terms`, `counts` and `vectors` is the batch.

    A row's terms are linked through `chain`, from `heads`, which is -1 everywhere before and after.
    """
    width, found = table.shape[1], 0
    for batch in range(len(counts)):
        for n in range(counts[batch]):
            row = terms[batch, n]["row"]
            if (row >> 4) % owners == owner:  # Runs of 16 rows keep owners off each other's cache lines in `heads`.
                chain[found, 0], chain[found, 1], chain[found, 2], chain[found, 3] = heads[row], row, batch, n
                heads[row] = found
                found += 1
    for link in range(found):
        if link + 8 < found:
            fetch_to_write(table, chain[link + 8, 1] * width, width)
        row = chain[link, 1]
        if heads[row] != link:
            continue
        heads[row], own = -1, l2
        clear(gradient, 0, width)
        while link >= 0:
            batch = chain[link, 2]
            term = terms[batch, chain[link, 3]]
            combine(
                gradient, 0, 1.0, vectors, (batch * vectors.shape[1] + term["vector"]) * width, term["factor"], width
            )
            own, link = own + term["own"], chain[link, 0]
        if own != 0:
            combine(gradient, 0, 1.0, table, row * width, own, width)
        squares[row] += dot(gradient, 0, gradient, 0, width)
        combine(table, row * width, 1.0, gradient, 0, -rate / math.sqrt(squares[row] + 1e-12), width)
