"""The network objective: pairs of nodes, in blocks of LANES that share their negatives.

Sharing turns most of a step into small matrix products, between the block's sources and a stack of negatives that stays
in registers. Meanwhile the rows of the next block are fetched, a few at a time, so that the arithmetic hides the wait
for memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.kernels import blocks
from pathemb.kernels.blocks import NEGATIVES, SOURCES, TARGETS, Dealt
from pathemb.kernels.compiler import helper, kernel, view_helper
from pathemb.kernels.draws import uniform
from pathemb.kernels.lanes import (
    LANES,
    TILE,
    Lanes,
    exceeds,
    load,
    load_tile,
    matches,
    maximum,
    row_sums,
    store,
    total,
    zeros,
)
from pathemb.kernels.rows import exp, fetch_to_write, softplus_lanes
from pathemb.kernels.stacks import STACKED, column, load_stack, mix, plus_products, store_stack, zeros_stack

# One direction of one path: its rows of the biases and scales, and the most pairs in one of its blocks. A mask maps a
# row to the first of its group, whose rows always have one owner.
CHANNEL = np.dtype(
    [(name, np.int64) for name in ("path", "source_scale", "target_scale", "block", "source_mask", "target_mask")]
)
USUAL_WIDTH = 128
LOSS, PAIRS = range(2)  # What is summed for each path.
_TRUE = STACKED  # The row for the true pairs, after one for each negative.
_ALWAYS_MEASURED = 4096  # So many pairs of a path count towards a chunk's loss, and after them every 32nd block.


class Step(NamedTuple):
    """The learning rates of the vectors, the path biases and the scaling vectors, and the objective."""

    rate: float
    bias_rate: float
    scale_rate: float
    l2: float
    hinge: bool
    negatives: int
    threads: int


class Copies(NamedTuple):
    """One thread's copies of what all threads learn, and its `losses`."""

    hubs: Array
    biases: Array
    scales: Array
    losses: Array


class Workspace(NamedTuple):
    """One thread's scratch memory."""

    blocks: Array  # The rows of this block and of the next.
    negatives: Array  # Their vectors, as a stack for each LANES columns. A step leaves their changes here.
    products: Array  # For each negative and then the targets, a tile whose rows add up to the pairs' scores.
    slopes: Array  # For each of those and each pair: first the score, then the slope of the loss.
    weights: Array  # How much each of those counts for each pair.
    lane_numbers: Array


class _Block(NamedTuple):
    """Some pairs of one channel. `rows` lists their nodes and negatives, and each negative has this `weight`."""

    rows: Array
    size: int
    run: int
    weight: float


def new_workspace(negatives: int, width: int) -> Workspace:
    return Workspace(
        blocks=aligned(2, NEGATIVES + negatives + STACKED).view(np.int32),
        negatives=aligned(STACKED * width),
        products=aligned(STACKED + 1, TILE),
        slopes=aligned(STACKED + 1, LANES),
        weights=aligned(STACKED + 1, LANES),
        lane_numbers=np.arange(LANES, dtype=np.float32),
    )


@view_helper
def _vector(table: Array, copies: Copies, row: int) -> Array:
    return table[np.uint64(row)] if row >= 0 else copies.hubs[np.uint64(~row)]


@helper
def _fetch_some(table: Array, coming: Array, start: int, end: int) -> None:
    """From the end of the list, because negatives and targets are the least likely to be in the cache."""
    for n in range(start, min(end, len(coming))):
        fetch_to_write(table, max(coming[np.uint64(len(coming) - 1 - n)], 0) * table.shape[1], table.shape[1])


@helper
def _gather(table: Array, copies: Copies, negatives: Array, own: Workspace) -> None:
    for k in range(STACKED):
        negative = _vector(table, copies, negatives[k])
        for c in range(0, table.shape[1], LANES):
            store(own.negatives, c * STACKED + k * LANES, load(negative, c))


@helper
def _score(
    table: Array, copies: Copies, rows: Array, coming: Array, channel: Array, step: Step, own: Workspace
) -> None:
    """Scores each source with the negatives and with its target. Fetches the first LANES of the `coming` rows."""
    source_scale = copies.scales[channel["source_scale"]]
    target_scale = copies.scales[channel["target_scale"]]
    for i in range(LANES):
        _fetch_some(table, coming, i, i + 1)
        source = _vector(table, copies, rows[SOURCES + i])
        target = _vector(table, copies, rows[TARGETS + i])
        true = zeros()
        false = zeros_stack()
        for c in range(0, table.shape[1], LANES):
            x = load(source, c)
            if step.scale_rate > 0:
                x *= load(source_scale, c) * load(target_scale, c)
            true += x * load(target, c)
            false = plus_products(false, load_stack(own.negatives, c * STACKED), x)
        store_stack(own.products, i * LANES, TILE, false)
        store(own.products, _TRUE * TILE + i * LANES, true)
    for k in range(STACKED + 1):
        store(own.slopes, k * LANES, row_sums(load_tile(own.products, k * TILE)) + copies.biases[channel["path"]])


@helper
def _weigh(negative: int, rows: Array, weights: Lanes, channel: Array, step: Step) -> Lanes:
    """The groups of a pair's ends are always owned, so as negatives they are drawn too often, and count for less."""
    if negative < 0:
        return weights
    group = negative & channel["target_mask"]
    is_source = matches(rows, SOURCES, channel["source_mask"], group)
    is_target = matches(rows, TARGETS, channel["target_mask"], group)
    return weights * (1.0 - np.float32(1 - 1 / step.threads) * maximum(is_source, is_target))


@helper
def _loss(step: Step, own: Workspace) -> float:
    positive = load(own.slopes, _TRUE * LANES)
    losses = zeros() if step.hinge else load(own.weights, _TRUE * LANES) * softplus_lanes(0.0 - positive)
    for k in range(STACKED):
        negative = load(own.slopes, k * LANES)
        loss = maximum(1.0 + negative - positive, 0.0) if step.hinge else softplus_lanes(negative)
        losses += load(own.weights, k * LANES) * loss
    return total(losses)


@helper
def _find_slopes(step: Step, own: Workspace) -> float:
    """Turns the scores into steps, and returns the slope of the bias."""
    positive = load(own.slopes, _TRUE * LANES)
    repulsion = zeros()
    for k in range(STACKED):
        negative = load(own.slopes, k * LANES)
        slope = exceeds(1.0 + negative, positive) if step.hinge else 1.0 / (1.0 + exp(0.0 - negative))
        slope *= load(own.weights, k * LANES)
        repulsion += slope
        store(own.slopes, k * LANES, slope * -step.rate)
    attraction = repulsion if step.hinge else load(own.weights, _TRUE * LANES) / (1.0 + exp(positive))
    store(own.slopes, _TRUE * LANES, attraction * step.rate)
    return total(attraction - repulsion)


@helper
def _step_columns(
    table: Array, copies: Copies, block: _Block, c: int, keep: float, channel: Array, step: Step, own: Workspace
) -> None:
    """Steps LANES columns of each pair, from `c` on, and leaves the negatives' changes in their place."""
    source_scale = copies.scales[channel["source_scale"]]
    target_scale = copies.scales[channel["target_scale"]]
    near = load(source_scale, c)
    far = load(target_scale, c)
    negatives = load_stack(own.negatives, c * STACKED)
    changes = zeros_stack()
    scale_change = zeros()
    for i in range(block.size):
        source = _vector(table, copies, block.rows[SOURCES + i])
        target = _vector(table, copies, block.rows[TARGETS + i])
        attraction = own.slopes[_TRUE, i]
        repulsions = column(own.slopes, i)
        x = load(source, c)
        y = load(target, c)
        push = attraction * y + mix(repulsions, negatives)
        if step.scale_rate > 0:
            scale_change += push * x
            push *= near * far
            x *= near * far
        changes = plus_products(changes, repulsions, x)
        store(target, c, keep * y + attraction * x)
        store(source, c, keep * load(source, c) + push)  # The source may be its own target.
    store_stack(own.negatives, c * STACKED, LANES, changes)
    if step.scale_rate > 0:
        scale_change *= step.scale_rate / step.rate
        store(source_scale, c, near + scale_change * far)
        store(target_scale, c, load(target_scale, c) + scale_change * near)  # The two may be one row.


@helper
def _step_negatives(table: Array, copies: Copies, negatives: Array, step: Step, own: Workspace) -> None:
    decay = np.float32(step.rate * step.l2)
    for k in range(STACKED):
        negative = _vector(table, copies, negatives[k])
        keep = max(1 - decay * total(load(own.weights, k * LANES)), 0.0) if decay else 1.0
        for c in range(0, table.shape[1], LANES):
            store(negative, c, keep * load(negative, c) + load(own.negatives, c * STACKED + k * LANES))


@helper
def _train_block(
    table: Array,
    copies: Copies,
    block: _Block,
    coming: Array,
    channel: Array,
    step: Step,
    own: Workspace,
    measure: bool,
) -> None:
    """A gradient step for each stack of negatives. What the pairs owe to themselves is part of the first."""
    width = table.shape[1]
    path = channel["path"]
    live = exceeds(block.size, load(own.lane_numbers, 0))
    for first in range(NEGATIVES, len(block.rows), STACKED):
        negatives = block.rows[first : first + STACKED]
        own_share = np.float32(first == NEGATIVES)
        _gather(table, copies, negatives, own)
        _score(table, copies, block.rows, coming, channel, step, own)
        for k in range(STACKED):
            store(own.weights, k * LANES, _weigh(negatives[k], block.rows, live * block.weight, channel, step))
        store(own.weights, _TRUE * LANES, live * own_share)
        if measure:
            copies.losses[path, LOSS] += _loss(step, own)
            copies.losses[path, PAIRS] += block.size * own_share
        copies.biases[path] += step.bias_rate * _find_slopes(step, own)

        keep = np.float32(1 - step.rate * step.l2 * own_share)
        unfetched = max(len(coming) - LANES, 0)
        for c in range(0, width, LANES):
            _fetch_some(table, coming, LANES + unfetched * c // width, LANES + unfetched * (c + LANES) // width)
            _step_columns(table, copies, block, c, keep, channel, step, own)
        _step_negatives(table, copies, negatives, step, own)
        coming = coming[:0]


@helper
def _train_shift(
    table: Array,
    copies: Copies,
    step: Step,
    channels: Array,
    dealt: Dealt,
    shift: Array,
    seed: int,
    own: Workspace,
    spans: Array,
) -> None:
    """Trains the pairs of one thread in one round. `spans` is scratch."""
    spans = spans[: blocks.list_spans(dealt, shift, spans)]
    place = int(uniform(seed, -1) * 2**30)
    negatives = blocks.negative_count(step.negatives)
    nothing = _Block(own.blocks[0, :0], 0, 0, 0.0)
    block = nothing
    span = 0
    number = 0
    while block.size or span < len(spans):  # Each block is made up a step before it is trained.
        number += 1
        coming = nothing
        if span < len(spans):
            rows = own.blocks[number % 2, : NEGATIVES + negatives]
            run = np.int64(spans[span]["run"])
            size, span = blocks.take_pairs(dealt, spans, span, channels[dealt.channels[run]]["block"], rows)
            weight = blocks.take_negatives(dealt, run, shift, step.negatives, uniform(seed, number), place, rows)
            place += negatives
            coming = _Block(rows, size, run, weight)
        if block.size:
            channel = channels[dealt.channels[block.run]]
            measure = number % 32 == 0 or copies.losses[channel["path"], PAIRS] * step.threads < _ALWAYS_MEASURED
            _train_block(table, copies, block, coming.rows, channel, step, own, measure)
        block = coming


@kernel
def _train_any_shift(table: Array, *arguments: Any) -> None:
    _train_shift(table, *arguments)


@kernel
def _train_usual_shift(table: Array, copies: Copies, step: Step, *arguments: Any) -> None:
    is_usual = table.shape[1] == copies.hubs.shape[1] == USUAL_WIDTH and not step.scale_rate > 0
    if is_usual:  # Told this, the compiler unrolls the loops over rows.
        _train_shift(table, copies, step, *arguments)


def shift_kernel(width: int, step: Step) -> Callable[..., None]:
    """`_train_shift`, compiled for a table of this width."""
    return _train_usual_shift if width == USUAL_WIDTH and not step.scale_rate > 0 else _train_any_shift
