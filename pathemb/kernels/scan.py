"""Scoring rows of the table against queries: ``scale * (query . row) + bias``."""

import math

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import LANES, exceeds, greatest, load, load_bytes, maximum, prefetch, store, total, zeros
from pathemb.kernels.rows import dot, fetch
from pathemb.kernels.selection import Best, Filter, offer, permits, sift

STEP, ERROR = range(2)  # What is noted of a row that was rounded to bytes.
_SCALES, _BIASES, _SCORES = range(3)


@kernel
def keep_best(
    table: Array,
    scale: Array,
    bias: Array,
    first: int,
    last: int,
    queries: Array,
    rules: Filter,
    block: Array,
    lanes: Array,
    best: Best,
) -> None:
    """Finds each query's best among rows `first` to `last`. `block` is scratch for LANES rows, and `lanes` for 3."""
    width = table.shape[1]
    for start in range(first, last, LANES):
        for i in range(LANES):
            row = min(start + i, last - 1)
            tiles.put_row(block, 0, i, table, row * width, width)
            lanes[_SCALES, i] = scale[row]
            lanes[_BIASES, i] = bias[row] if start + i < last else -np.inf
        for query in range(len(queries)):
            if query < LANES:
                fetch(table, min(start + LANES + query, last - 1) * width, width)
            products = tiles.dots(block, 0, queries, query * width, width)
            scores = load(lanes, _SCALES * LANES) * products + load(lanes, _BIASES * LANES)
            if total(exceeds(scores, best.floors[query])) > 0:
                store(lanes, _SCORES * LANES, scores)
                for i in range(LANES):
                    offer(best, query, start + i, lanes[_SCORES, i])
                if best.counts[query] + LANES > best.scores.shape[1]:
                    sift(best, query, rules)
    for query in range(len(queries)):
        sift(best, query, rules)


@helper
def _rough_dots(query: Array, coarse: Array, row: int, last: int) -> tuple[float, float, float, float]:
    """With four rows of bytes at once, or each sum would wait for its own last step. No row after `last` is read."""
    width = coarse.shape[1]
    first = second = third = fourth = zeros()
    for c in range(0, width, LANES):
        prefetch(coarse, min((row + 16) * width + 4 * c, last * width))
        values = load(query, c)
        first += values * load_bytes(coarse, row * width + c)
        second += values * load_bytes(coarse, min(row + 1, last) * width + c)
        third += values * load_bytes(coarse, min(row + 2, last) * width + c)
        fourth += values * load_bytes(coarse, min(row + 3, last) * width + c)
    return total(first), total(second), total(third), total(fourth)


@kernel
def keep_best_of_one(
    table: Array,
    scale: Array,
    bias: Array,
    first: int,
    last: int,
    query: Array,
    rules: Filter,
    coarse: Array,
    steps: Array,
    best: Best,
) -> None:
    """As `keep_best`, for one query, whose speed is that of memory.

    `coarse`, unless empty, has each row rounded to bytes, and `steps` the size of its step and of its error. Only a
    row that could be among the best in spite of that error is read in full, so the result is exact.
    """
    width = table.shape[1]
    length = math.sqrt(dot(query, 0, query, 0, width))
    for start in range(first, last, 4):
        rough = _rough_dots(query, coarse, start, last - 1)
        for row in range(start, min(start + 4, last)):
            if len(coarse):
                guess = scale[row] * steps[row, STEP] * rough[row - start] + bias[row]
                if guess + abs(scale[row]) * steps[row, ERROR] * length <= best.floors[0]:
                    continue
            else:
                fetch(table, min(row + 4, last - 1) * width, width)
            if not permits(rules, 0, row):  # Such rows never raise the floor, so all of them would be read in full.
                continue
            offer(best, 0, row, scale[row] * dot(query, 0, table, row * width, width) + bias[row])
            if best.counts[0] == best.scores.shape[1]:
                sift(best, 0, rules)
    sift(best, 0, rules)


@kernel
def round_to_bytes(table: Array, coarse: Array, steps: Array) -> None:
    """Fills `coarse` and `steps` for `keep_best_of_one`."""
    for row in range(len(table)):
        largest = zeros()
        for c in range(0, table.shape[1], LANES):
            values = load(table[row], c)
            largest = maximum(largest, maximum(values, 0.0 - values))
        step = np.float32(greatest(largest) / 127)
        per_step = np.float32(1 / step if step > 0 else 0)
        squares = np.float32(0)
        for c in range(table.shape[1]):
            rounded = min(max(np.rint(table[row, c] * per_step), np.float32(-127)), np.float32(127))
            coarse[row, c] = np.int8(rounded)
            squares += (table[row, c] - rounded * step) ** 2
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
