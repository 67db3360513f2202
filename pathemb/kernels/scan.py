"""Scoring rows of the table against queries: ``scale * (query . row) + bias``."""

import math

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import LANES, exceeds, load, load_bytes, prefetch, select, store, total, zeros
from pathemb.kernels.rows import dot, fetch

STEP, ERROR = range(2)  # What is noted of a row that was rounded to bytes.
_STRIP = 256  # Rows that stay in the cache while every block of queries passes over them.


@helper
def _replace_least(scores: Array, rows: Array, score: float, row: int) -> float:
    """Sifts a new entry down from the root of a min-heap, and returns the new least score."""
    at = 0
    while 2 * at + 1 < len(scores):
        left = 2 * at + 1
        right = min(left + 1, len(scores) - 1)
        child = select(scores[right] < scores[left], right, left)
        if scores[child] >= score:
            break
        scores[at] = scores[child]
        rows[at] = rows[child]
        at = child
    scores[at] = score
    rows[at] = row
    return scores[0]


@kernel
def keep_best(
    table: Array,
    scale: Array,
    bias: Array,
    first: int,
    last: int,
    queries: Array,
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
                        if score > floors[query]:
                            floors[query] = _replace_least(scores[query], rows[query], score, row)


@kernel
def keep_best_of_one(
    table: Array,
    scale: Array,
    bias: Array,
    first: int,
    last: int,
    query: Array,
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
        if score > floor:
            floor = _replace_least(scores, rows, score, row)


@kernel
def dot_pairs(table: Array, queries: Array, indptr: Array, rows: Array, out: Array) -> None:
    """The dot product of each query with each of its `rows`, as in CSR."""
    width = table.shape[1]
    for query in range(len(queries)):
        for pair in range(indptr[query], indptr[query + 1]):
            fetch(table, rows[min(pair + 4, len(rows) - 1)] * width, width)
            out[pair] = dot(queries, query * width, table, rows[pair] * width, width)
