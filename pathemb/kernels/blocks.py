"""Cutting the pairs that a thread owns in a round into blocks, and giving each block its negatives."""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import LINE, Array
from pathemb.kernels.compiler import helper
from pathemb.kernels.deal import SOURCE, TARGET
from pathemb.kernels.draws import uniform
from pathemb.kernels.lanes import LANES, prefetch
from pathemb.kernels.stacks import STACKED

# Neighbouring pairs of one run.
SPAN = np.dtype([("run", np.int32), ("start", np.int32), ("end", np.int32)])
# Which pairs a thread trains in a round: those of one cell, and a stretch of those within each of its two parts. A
# stretch goes from one fraction of them to another.
SHIFT = np.dtype([("cell", np.int64), ("parts", np.int64, 2), ("starts", np.float64, 2), ("ends", np.float64, 2)])
# Where a block's list of rows has its sources, its targets and its negatives.
SOURCES, TARGETS, NEGATIVES = range(0, 3 * LANES, LANES)
_PAIRS_AHEAD = 2 * LANES
LONGEST_SPAN = 2048  # Pairs of one run, before the next run has its turn.


class Dealt(NamedTuple):
    """A chunk's samples, in runs that each belong to one channel.

    Attributes:
        channels: The channel of each run, in order.
        pairs: A source and a target in each row.
        bounds: Where each run's cells lie in `pairs`. The last cells hold the pairs within each part.
        negatives: Rows of the table.
        negative_bounds: Where each run's parts, and then its hubs, lie in `negatives`.
    """

    channels: Array
    pairs: Array
    bounds: Array
    negatives: Array
    negative_bounds: Array


@helper
def part_count(dealt: Dealt) -> int:
    return dealt.negative_bounds.shape[1] - 2


@helper
def list_spans(dealt: Dealt, shift: Array, spans: Array) -> int:
    """Lists the pairs of a shift in the order of training, and returns how many `spans` that took."""
    first_inner = dealt.bounds.shape[1] - 1 - part_count(dealt)
    count = 0
    skipped = 0
    more = True
    while more:
        more = False
        for run in range(len(dealt.channels)):
            bounds = dealt.bounds[run]
            for piece in range(3):
                cell = shift["cell"] if piece == 2 else first_inner + shift["parts"][piece]
                start = np.int64(bounds[cell])
                end = np.int64(bounds[cell + 1])
                if piece < 2:
                    rounding = uniform(cell, run)  # Or the few pairs of short runs would all fall to one round.
                    size = end - start
                    end = start + int(size * shift["ends"][piece] + rounding)
                    start += int(size * shift["starts"][piece] + rounding)
                start += skipped
                if start < end:
                    spans[count]["run"] = run
                    spans[count]["start"] = start
                    spans[count]["end"] = min(end, start + LONGEST_SPAN)
                    count += 1
                    more |= end > start + LONGEST_SPAN
        skipped += LONGEST_SPAN
    return count


@helper
def _fetch_pairs(pairs: Array, spans: Array, span: int) -> None:
    """The rows that each step reads hide from the hardware that the pairs are read in order."""
    ahead = spans[span]["start"] + _PAIRS_AHEAD
    if ahead >= spans[span]["end"] and span + 1 < len(spans):
        ahead += spans[span + 1]["start"] - spans[span]["end"]
    for pair in range(ahead, ahead + LANES, LINE // 2):
        prefetch(pairs, 2 * min(pair, len(pairs) - 1))


@helper
def take_pairs(dealt: Dealt, spans: Array, span: int, most: int, block: Array) -> tuple[int, int]:
    """Moves up to `most` pairs of one channel from the `spans` to a block. Returns how many, and the next span."""
    channel = dealt.channels[spans[span]["run"]]
    _fetch_pairs(dealt.pairs, spans, span)
    size = 0
    while size < most and span < len(spans) and dealt.channels[spans[span]["run"]] == channel:
        start = spans[span]["start"]
        taken = min(most - size, spans[span]["end"] - start)
        for n in range(taken):
            block[np.uint64(SOURCES + size + n)] = dealt.pairs[np.uint64(start + n), SOURCE]
            block[np.uint64(TARGETS + size + n)] = dealt.pairs[np.uint64(start + n), TARGET]
        size += taken
        spans[span]["start"] += taken
        if spans[span]["start"] == spans[span]["end"]:
            span += 1
    for lane in range(size, LANES):  # A short block repeats its last pair, which will weigh nothing.
        block[SOURCES + lane] = block[SOURCES + size - 1]
        block[TARGETS + lane] = block[TARGETS + size - 1]
    return size, span


@helper
def negative_count(wanted: int) -> int:
    """How many negatives a block gets: whole stacks of them, and at least one."""
    return max(-(-wanted // STACKED), 1) * STACKED


@helper
def _pool(dealt: Dealt, run: int, shift: Array, piece: int) -> tuple[int, int, float]:
    """The start and the size of a run's negatives in one of a thread's two parts or in the hubs, and their worth.

    A thread makes up for the parts that it lacks by counting its own that many times more.
    """
    hubs = part_count(dealt)
    part = hubs if piece == 2 else shift["parts"][piece]
    start = dealt.negative_bounds[run, part]
    size = dealt.negative_bounds[run, part + 1] - start
    return start, size, float(size if part == hubs else size * (hubs // 2))


@helper
def take_negatives(dealt: Dealt, run: int, shift: Array, wanted: int, chance: float, place: int, block: Array) -> float:
    """Gives a block its negatives, and returns the weight at which they stand for `wanted` draws from all the nodes.

    It reads the run's negatives from `place` on.
    """
    count = negative_count(wanted)
    owned = 0.0
    for piece in range(3):
        owned += _pool(dealt, run, shift, piece)[2]
    share = count / max(owned, 1.0)
    due = chance
    taken = 0
    for piece in range(3):
        start, size, worth = _pool(dealt, run, shift, piece)
        due += worth * share
        at = np.int64(np.uint32(place) % np.uint32(max(size, 1)))
        if size:
            prefetch(dealt.negatives, start + min(int(at) + LINE, size - 1))
        while taken < min(int(due), count):
            block[np.uint64(NEGATIVES + taken)] = dealt.negatives[np.uint64(start + at)]
            taken += 1
            at = at + 1 if at + 1 < size else 0
    for lacking in range(taken, count):  # If the thread owns none, these weigh nothing.
        block[NEGATIVES + lacking] = block[TARGETS]
    drawn = dealt.negative_bounds[run, part_count(dealt) + 1] - dealt.negative_bounds[run, 0]
    return float(wanted * owned / max(count * drawn, 1))
