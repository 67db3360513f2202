"""Finding the rows of the table that score best for some queries, by ``scale * (query . row) + bias``.

Rows are first scored roughly, in small integers, with a bound on the error. Only a row that could be among the best in
spite of that error is scored in full, so the result is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.integers import (
    add_pair_products,
    lanes_above,
    load_nibbles,
    lowest_bit,
    store_rounded,
    store_sums,
    zero_sums,
)
from pathemb.kernels.lanes import LANES, TILE, load, prefetch, total, zeros
from pathemb.kernels.rows import dot, fetch
from pathemb.kernels.selection import Best, Filter, offer, permits, sift

WHOLE_LENGTH = 32_000  # That of a vector in int16. Its entries fit, and so does a dot product in int32.
STEP, ERROR = range(2)  # What is noted of a row that was rounded to four bits.
STRETCH = 256  # Rows that are scored roughly at a time. Meanwhile the promising ones among them are fetched.
_MIDDLE = 7.5
_STEP_PER_SPREAD = 0.335  # For 16 even levels, this leaves the least error on normal values (Max, 1960).
_SPAN = 2 * LANES  # The columns of one tile of int16.


class Searched(NamedTuple):
    """The rows from `first` to `last` of a table."""

    table: Array
    scale: Array
    bias: Array
    first: int
    last: int


class RoundedQueries(NamedTuple):
    """Queries of the length WHOLE_LENGTH, as int16.

    Attributes:
        pairs: For each LANES queries and each two columns, their pairs of entries as int32.
        units: What one step is worth, for each query.
    """

    pairs: Array
    units: Array


class Workspace(NamedTuple):
    """Scratch memory for LANES rows."""

    entries: Array  # Their int16, as a tile for each _SPAN columns.
    pairs: Array  # The same memory, as int32.
    units: Array  # What one step is worth, times the scale.
    products: Array  # A tile of their dot products with some queries.


def new_workspace(width: int) -> Workspace:
    tiles = aligned(-(-width // _SPAN), LANES, LANES)
    return Workspace(tiles.view(np.int16), tiles.view(np.int32), aligned(LANES), aligned(TILE))


@helper
def _score(searched: Searched, row: int, queries: Array, query: int, rules: Filter, best: Best) -> None:
    width = queries.shape[1]
    product = dot(queries, query * width, searched.table, row * width, width)
    offer(best, query, row, searched.scale[row] * product + searched.bias[row])
    if best.counts[query] == best.scores.shape[1]:
        sift(best, query, rules)


@helper
def _round_row(searched: Searched, row: int, i: int, own: Workspace) -> None:
    width = searched.table.shape[1]
    unit = np.float32(math.sqrt(dot(searched.table, row * width, searched.table, row * width, width)) / WHOLE_LENGTH)
    own.units[i] = unit * searched.scale[row]
    per_unit = np.float32(1 / unit if unit > 0 else 0)
    for c in range(0, width, LANES):
        store_rounded(
            own.entries, c // _SPAN * 2 * TILE + i * _SPAN + c % _SPAN, load(searched.table[row], c) * per_unit
        )


@kernel
def keep_best(
    searched: Searched, queries: Array, rounded: RoundedQueries, rules: Filter, own: Workspace, best: Best
) -> None:
    """Finds each query's best rows. The floors of `best` go on with infinity to a multiple of LANES."""
    width = queries.shape[1]
    # Rounding moves each vector by at most half a step in each column. The rest is room for the rounding of floats.
    slack = np.float32(WHOLE_LENGTH * (1.1 * math.sqrt(width) + 1))
    for start in range(searched.first, searched.last, LANES):
        count = min(LANES, searched.last - start)
        for i in range(count):
            _round_row(searched, start + i, i, own)
        groups = len(rounded.pairs)
        for group in range(groups):
            for ahead in range(LANES * group // groups, LANES * (group + 1) // groups):
                fetch(searched.table, min(start + LANES + ahead, searched.last - 1) * width, width)
            sums = zero_sums()
            for pair in range(width // 2):
                at = pair // LANES * TILE + pair % LANES
                sums = add_pair_products(sums, own.pairs, at, rounded.pairs[group], pair * LANES)
            store_sums(own.products, 0, sums)
            units = load(rounded.units, group * LANES)
            for i in range(count):
                most = load(own.products, i * LANES) * own.units[i] + slack * abs(own.units[i])
                lanes = lanes_above(most * units + searched.bias[start + i], load(best.floors, group * LANES))
                while lanes:
                    _score(searched, start + i, queries, group * LANES + lowest_bit(lanes), rules, best)
                    lanes &= lanes - 1
    for query in range(len(queries)):
        sift(best, query, rules)


@helper
def _rough_dots(query: Array, coarse: Array, row: int) -> tuple[float, float, float, float]:
    """With the levels of four rows at once, or each sum would wait for its own last step."""
    width = coarse.shape[1]
    first = second = third = fourth = zeros()
    for c in range(0, width, LANES):
        prefetch(coarse, min((row // 2 + 16) * width + 2 * c, coarse.size - 1))
        values = load(query, c)
        low, high = load_nibbles(coarse, row // 2 * width + c)
        first += values * low
        second += values * high
        low, high = load_nibbles(coarse, (row // 2 + 1) * width + c)
        third += values * low
        fourth += values * high
    return total(first), total(second), total(third), total(fourth)


@helper
def _list_promising(
    searched: Searched, start: int, query: Array, rules: Filter, coarse: Array, steps: Array, floor: float, out: Array
) -> int:
    """Lists and fetches those of the STRETCH rows from `start` on that may score above the `floor`."""
    table, scale, bias, _, last = searched
    width = table.shape[1]
    length = np.float32(math.sqrt(dot(query, 0, query, 0, width)))
    entries = zeros()
    for c in range(0, width, LANES):
        entries += load(query, c)
    offset = np.float32(_MIDDLE * total(entries))
    count = 0
    for four in range(start, min(start + STRETCH, last), 4):
        rough = _rough_dots(query, coarse, four)
        for n in range(4):
            row = np.uint64(min(four + n, last - 1))
            guess = scale[row] * steps[row, STEP] * (rough[n] - offset) + bias[row]
            may_count = guess + abs(scale[row]) * steps[row, ERROR] * length > floor
            # Rows that are ruled out never raise the floor, so all of them would be read in full.
            if may_count and four + n < last and permits(rules, 0, four + n):
                fetch(table, (four + n) * width, width)
                out[count] = row
                count += 1
    return count


@kernel
def keep_best_of_one(
    searched: Searched, query: Array, rules: Filter, coarse: Array, steps: Array, promising: Array, best: Best
) -> None:
    """As `keep_best`, for one query, whose speed is that of memory.

    `coarse` and `steps` are from `round_to_nibbles`, or else empty. The first row is a multiple of four, and
    `promising` is scratch for STRETCH rows.
    """
    width = query.shape[1]
    if len(coarse):
        for start in range(searched.first, searched.last, STRETCH):
            count = _list_promising(searched, start, query, rules, coarse, steps, best.floors[0], promising)
            for row in promising[:count]:
                _score(searched, row, query, 0, rules, best)
    else:
        for row in range(searched.first, searched.last):
            fetch(searched.table, min(row + 4, searched.last - 1) * width, width)
            if permits(rules, 0, row):
                _score(searched, row, query, 0, rules, best)
    sift(best, 0, rules)


@kernel
def round_to_nibbles(table: Array, coarse: Array, steps: Array) -> None:
    """Rounds each entry to one of 16 levels. A row of `coarse`, which starts as zeros, holds those of two rows."""
    width = table.shape[1]
    for row in range(len(table)):
        step = np.float32(_STEP_PER_SPREAD * math.sqrt(dot(table, row * width, table, row * width, width) / width))
        per_step = np.float32(1 / step if step > 0 else 0)
        middle = np.float32(_MIDDLE)
        squares = np.float32(0)
        for c in range(width):
            level = min(max(np.rint(table[row, c] * per_step + middle), np.float32(0)), np.float32(15))
            coarse[row // 2, c] |= np.int32(level) << (row % 2 * 4)
            squares += (table[row, c] - (level - middle) * step) ** 2
        steps[row, STEP] = step
        steps[row, ERROR] = math.sqrt(squares) + step / 8  # With room for the rounding of float32.


@kernel
def dot_pairs(table: Array, queries: Array, indptr: Array, rows: Array, out: Array) -> None:
    """The dot product of each query with each of its `rows`, as in CSR."""
    width = table.shape[1]
    for query in range(len(queries)):
        for pair in range(indptr[query], indptr[query + 1]):
            fetch(table, rows[min(pair + 4, len(rows) - 1)] * width, width)
            out[pair] = dot(queries, query * width, table, rows[pair] * width, width)
