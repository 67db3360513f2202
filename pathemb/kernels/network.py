"""The network objective: pairs of nodes, in blocks of LANES that share their negatives.

Sharing turns most of a step into small matrix products, between the block's sources and its negatives. Meanwhile the
rows of the next block are fetched, a few at a time, so that the arithmetic hides the wait for memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.kernels import blocks, tiles
from pathemb.kernels.blocks import NEGATIVES, SOURCES, TARGETS, Dealt
from pathemb.kernels.compiler import helper, kernel, view_helper
from pathemb.kernels.draws import uniform
from pathemb.kernels.lanes import (
    LANES,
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
from pathemb.kernels.rows import assign, exp, fetch_to_write, softplus_lanes

# One direction of one path: its rows of the biases and scales, and the most pairs in one of its blocks. A mask maps a
# row to the first of its group, whose rows always have one owner.
CHANNEL = np.dtype(
    [(name, np.int64) for name in ("path", "source_scale", "target_scale", "block", "source_mask", "target_mask")]
)
USUAL_WIDTH = 128
LOSS, PAIRS = range(2)  # What is summed for each path.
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
    groups: Array  # Of the block's sources and targets.
    sources: Array  # Their vectors, scaled, as tiles.
    negatives: Array  # Their vectors.
    pulls: Array  # The negatives' part of the sources' gradients, as tiles.
    slopes: Array  # For each negative and pair: first the score, then the slope of the loss.
    weights: Array  # How much each negative counts for each pair.
    lane_numbers: Array


def new_workspace(most_negatives: int, width: int) -> Workspace:
    return Workspace(
        blocks=aligned(2, NEGATIVES + most_negatives).view(np.int32),
        groups=aligned(2 * LANES).view(np.int32),
        sources=aligned(LANES * width),
        negatives=aligned(most_negatives, width),
        pulls=aligned(LANES * width),
        slopes=aligned(most_negatives + 1, LANES),
        weights=aligned(most_negatives, LANES),
        lane_numbers=np.arange(LANES, dtype=np.float32),
    )


@view_helper
def _vector(table: Array, copies: Copies, row: int) -> Array:
    return table[np.uint64(row)] if row >= 0 else copies.hubs[np.uint64(~row)]


@helper
def _fetch_some(table: Array, coming: Array, done: int, count: int) -> int:
    """From the end of the list, because negatives and targets are the least likely to be in the cache."""
    for n in range(done, min(done + count, len(coming))):
        fetch_to_write(table, max(coming[np.uint64(len(coming) - 1 - n)], 0) * table.shape[1], table.shape[1])
    return done + count


@helper
def _score_pairs(table: Array, copies: Copies, block: Array, channel: Array, step: Step, own: Workspace) -> Lanes:
    """The scores of the true pairs. It leaves their sources and groups in the workspace."""
    width = table.shape[1]
    source_scale = copies.scales[channel["source_scale"]]
    target_scale = copies.scales[channel["target_scale"]]
    for i in range(LANES):
        own.groups[SOURCES + i] = block[SOURCES + i] & channel["source_mask"]
        own.groups[TARGETS + i] = block[TARGETS + i] & channel["target_mask"]
    for i in range(LANES):
        source = _vector(table, copies, block[SOURCES + i])
        target = _vector(table, copies, block[TARGETS + i])
        sums = zeros()
        for c in range(0, width, LANES):
            x = load(source, c)
            if step.scale_rate > 0:
                x *= load(source_scale, c) * load(target_scale, c)
            store(own.sources, (c + i) * LANES, x)
            sums += x * load(target, c)
        store(own.pulls, i * LANES, sums)
    return row_sums(load_tile(own.pulls, 0)) + copies.biases[channel["path"]]


@helper
def _weigh(negative: int, live: Lanes, channel: Array, step: Step, own: Workspace) -> Lanes:
    """The groups of a pair's ends are always owned, so as negatives they are drawn too often, and count for less."""
    if negative < 0:
        return live
    group = negative & channel["target_mask"]
    is_own_end = maximum(matches(own.groups, SOURCES, group), matches(own.groups, TARGETS, group))
    return live * (1.0 - np.float32(1 - 1 / step.threads) * is_own_end)


@helper
def _loss(positive: Lanes, live: Lanes, count: int, step: Step, own: Workspace) -> float:
    losses = zeros() if step.hinge else live * softplus_lanes(0.0 - positive)
    for k in range(count):
        negative = load(own.slopes, k * LANES)
        loss = maximum(1.0 + negative - positive, 0.0) if step.hinge else softplus_lanes(negative)
        losses += load(own.weights, k * LANES) * loss
    return total(losses)


@helper
def _find_slopes(positive: Lanes, live: Lanes, count: int, step: Step, own: Workspace) -> float:
    """Turns the scores into steps, with those of the true pairs in row `count`. Returns the slope of the bias."""
    repulsion = zeros()
    for k in range(count):
        negative = load(own.slopes, k * LANES)
        slope = exceeds(1.0 + negative, positive) if step.hinge else 1.0 / (1.0 + exp(0.0 - negative))
        slope *= load(own.weights, k * LANES)
        repulsion += slope
        store(own.slopes, k * LANES, slope * -step.rate)
    attraction = repulsion if step.hinge else live / (1.0 + exp(positive))
    store(own.slopes, count * LANES, attraction * step.rate)
    return total(attraction - repulsion)


@helper
def _step_pair(
    table: Array, copies: Copies, block: Array, i: int, factor: float, channel: Array, step: Step, own: Workspace
) -> None:
    source = _vector(table, copies, block[SOURCES + i])
    target = _vector(table, copies, block[TARGETS + i])
    keep = np.float32(1 - step.rate * step.l2)
    source_scale = copies.scales[channel["source_scale"]]
    target_scale = copies.scales[channel["target_scale"]]
    for c in range(0, table.shape[1], LANES):
        y = load(target, c)
        store(target, c, keep * y + factor * load(own.sources, (c + i) * LANES))
        x = load(source, c)
        push = load(own.pulls, (c + i) * LANES) + factor * y
        if step.scale_rate > 0:
            near = load(source_scale, c)
            far = load(target_scale, c)
            shared = push * x * (step.scale_rate / step.rate)
            store(source_scale, c, near + shared * far)
            store(target_scale, c, load(target_scale, c) + shared * near)  # The two may be one row.
            push *= near * far
        store(source, c, keep * x + push)


@helper
def _train_block(
    table: Array,
    copies: Copies,
    block: Array,
    size: int,
    coming: Array,
    channel: Array,
    step: Step,
    own: Workspace,
    measure: bool,
) -> None:
    """One gradient step on the `size` pairs of a block."""
    width = table.shape[1]
    path = channel["path"]
    negatives = block[NEGATIVES:]
    count = len(negatives)
    live = exceeds(size, load(own.lane_numbers, 0))
    stride = LANES // max(step.negatives, 1)
    fetched = _fetch_some(table, coming, 0, step.negatives)

    positive = _score_pairs(table, copies, block, channel, step, own)
    for k in range(count):
        assign(own.negatives, k * width, _vector(table, copies, negatives[k]), 0, 1.0, width)
        store(own.slopes, k * LANES, tiles.dots(own.sources, 0, own.negatives, k * width, width) + copies.biases[path])
        store(own.weights, k * LANES, _weigh(negatives[k], live, channel, step, own))
        fetched = _fetch_some(table, coming, fetched, stride)
    if measure:
        copies.losses[path, LOSS] += _loss(positive, live, count, step, own)
        copies.losses[path, PAIRS] += size
    copies.biases[path] += step.bias_rate * _find_slopes(positive, live, count, step, own)

    tiles.mix_first_rows(own.pulls, own.slopes, own.negatives, count, width)
    decay = np.float32(step.rate * step.l2)
    for k in range(count):
        keep = max(1 - decay * total(load(own.weights, k * LANES)), 0.0) if decay else 1.0
        tiles.add_mix(_vector(table, copies, negatives[k]), 0, keep, load(own.slopes, k * LANES), own.sources, width)
        fetched = _fetch_some(table, coming, fetched, stride)
    for i in range(size):
        fetched = _fetch_some(table, coming, fetched, 2)
        _step_pair(table, copies, block, i, own.slopes[count, i], channel, step, own)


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
    block = own.blocks[0, :0]
    size = 0
    run = 0
    span = 0
    number = 0
    while size or span < len(spans):  # Each block is made up a step before it is trained.
        number += 1
        coming = own.blocks[number % 2]
        coming_size = 0
        coming_run = 0
        coming_rows = 0
        if span < len(spans):
            coming_run = spans[span]["run"]
            most = channels[dealt.channels[coming_run]]["block"]
            coming_size, span = blocks.take_pairs(dealt, spans, span, most, coming)
            taken = blocks.take_negatives(
                dealt, coming_run, shift, step.negatives, uniform(seed, number), place, coming
            )
            coming_rows = NEGATIVES + taken
            place += taken
        if size:
            channel = channels[dealt.channels[run]]
            measure = number % 32 == 0 or copies.losses[channel["path"], PAIRS] * step.threads < _ALWAYS_MEASURED
            _train_block(table, copies, block, size, coming[:coming_rows], channel, step, own, measure)
        block = coming[:coming_rows]
        size = coming_size
        run = coming_run


@kernel
def _train_any_shift(table: Array, *arguments: Any) -> None:
    _train_shift(table, *arguments)


@kernel
def _train_usual_shift(table: Array, copies: Copies, step: Step, *arguments: Any) -> None:
    if (
        table.shape[1] == USUAL_WIDTH and not step.scale_rate > 0
    ):  # Told this, the compiler unrolls the loops over rows.
        _train_shift(table, copies, step, *arguments)


def shift_kernel(width: int, step: Step) -> Callable[..., None]:
    """`_train_shift`, compiled for a table of this width."""
    return _train_usual_shift if width == USUAL_WIDTH and not step.scale_rate > 0 else _train_any_shift
