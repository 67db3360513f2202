"""Scoring rows of the table against queries: ``scale * (query . row) + bias``."""

import math

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import kernel
from pathemb.kernels.lanes import LANES, exceeds, load, load_bytes, prefetch, store, total, zeros
from pathemb.kernels.rows import dot, fetch
from pathemb.kernels.selection import Filter, permits, replace_least

STEP, ERROR = range(2)  # What is noted of a row that was rounded to bytes.
_STRIP = 256  # Rows that stay in the cache while every block of queries passes over them.


@kernel
def keep_best(
    table: Array,
    scale: Array,
    bias: Array,
    first: int,
    last: int,
    queries: Array,
    rules: Filter,
    blocks: Array,
    floors: Array,
    scores: Array,
    rows: Array,
) -> None:
    """Keeps each query's best among rows `first` to `last` in a heap. `floors` starts at -inf, with LANES to spare."""
    width = table.shape[1]
    spare = len(floors) - LANES
    for query in range(len(queries)):
        tiles.put_row(blocks, query // LANES * LANES * width, query % LANES, queries, query * width, width)
    for strip in range(first, last, _STRIP):
        for block in range(0, len(queries), LANES):
            for row in range(strip, min(strip + _STRIP, last)):
                found = scale[row] * tiles.dots(blocks, block * width, table, row * width, width) + bias[row]
                if total(exceeds(found, load(floors, block))) > 0:
                    store(floors, spare, found)
                    for query in range(block, min(block + LANES, len(queries))):
                        score = floors[spare + query - block]
                        if score > floors[query] and permits(rules, query, row):
                            floors[query] = replace_least(scores[query], rows[query], score, row)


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
    scores: Array,
    rows: Array,
) -> None:
    """As `keep_best`, for one query, whose speed is that of memory.

    `coarse`, unless empty, has each row rounded to bytes, and `steps` the size of its step and of its error. Only a
    row that could be among the best in spite of that error is read in full, so the result is exact.
    """
    width = table.shape[1]
    floor = scores[0]
    length = math.sqrt(dot(query, 0, query, 0, width))
    for row in range(first, last):
        if len(coarse):
            sums = zeros()
            for c in range(0, width, 64):
                prefetch(coarse, min(row + 16, last - 1) * width + c)
            for c in range(0, width, LANES):
                sums += load(query, c) * load_bytes(coarse, row * width + c)
            rough = scale[row] * steps[row, STEP] * total(sums) + bias[row]
            if rough + abs(scale[row]) * steps[row, ERROR] * length <= floor:
                continue
        else:
            fetch(table, min(row + 4, last - 1) * width, width)
        score = scale[row] * dot(query, 0, table, row * width, width) + bias[row]
        if score > floor and permits(rules, 0, row):
            floor = replace_least(scores, rows, score, row)


@kernel
def dot_pairs(table: Array, queries: Array, indptr: Array, rows: Array, out: Array) -> None:
    """The dot product of each query with each of its `rows`, as in CSR."""
    width = table.shape[1]
    for query in range(len(queries)):
        for pair in range(indptr[query], indptr[query + 1]):
            fetch(table, rows[min(pair + 4, len(rows) - 1)] * width, width)
            out[pair] = dot(queries, query * width, table, rows[pair] * width, width)
