"""The network task: pairs of nodes, in blocks of LANES that share their negatives."""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import uniform
from pathemb.kernels.lanes import LANES, exceeds, load, load_tile, matches, maximum, row_sums, store, total, zeros
from pathemb.kernels.rows import exp, fetch_to_write, softplus

# One direction of one path, and its own parameters. A mask maps a row to the first of its group, whose rows always have
# one owner.
CHANNEL = np.dtype(
    [(name, np.int64) for name in ("path", "source_scale", "target_scale", "block", "source_mask", "target_mask")]
)
# Pairs of one channel that a thread may train, the negatives drawn for them in the two parts that it owns, and the
# share of those that each block takes.
SPAN = np.dtype(
    [
        ("channel", CHANNEL),
        ("start", np.int64),
        ("end", np.int64),
        ("negative_starts", np.int64, 2),
        ("negative_sizes", np.int64, 2),
        ("negative_share", np.float64),
    ]
)
_TURN = 128  # Blocks of one run, before the next run has its turn.


class Step(NamedTuple):
    """The learning rates of the vectors, the path biases and the scaling vectors, and the objective."""

    rate: float
    bias_rate: float
    scale_rate: float
    l2: float
    hinge: bool
    negatives: int
    threads: int


class Workspace(NamedTuple):
    """One thread's own memory. `biases` and `scales` are its copies of what all threads learn."""

    biases: Array
    scales: Array
    losses: Array
    sources: Array
    pulls: Array
    slopes: Array
    weights: Array
    ends: Array
    negatives: Array


@helper
def _take_negatives(pairs: Array, span: Array, phase: float, block: int, out: Array) -> int:
    """A block's negatives. Each of the span's stretches of negatives is read round and round, from its `phase` on."""
    taken = 0
    for part in range(2):
        start, size = span["negative_starts"][part], span["negative_sizes"][part]
        first = int(size * (phase + block * span["negative_share"]))
        for n in range(first, int(size * (phase + (block + 1) * span["negative_share"]))):
            out[taken] = pairs[np.uint64(start + n % size), 0]
            taken += 1
    return taken


@helper
def _fetch_some(table: Array, rows: Array, done: int, count: int) -> int:
    for n in range(done, min(done + count, len(rows))):
        fetch_to_write(table, rows[np.uint64(n)] * table.shape[1], table.shape[1])
    return done + count


@helper
def _measure(scores: Array, weights: Array, negatives: int, hinge: bool) -> float:
    """A block's summed loss. Row `negatives` of `scores` and `weights` is that of the true pairs."""
    loss = 0.0
    for k in range(negatives + (not hinge)):
        for i in range(LANES):
            margin = 1 + scores[k, i] - scores[negatives, i]
            loss += weights[k, i] * (max(margin, 0.0) if hinge else softplus(scores[k, i] * (1 - 2 * (k == negatives))))
    return loss


@helper
def _update(
    table: Array,
    block: Array,
    coming: Array,
    negatives: Array,
    channel: Array,
    step: Step,
    own: Workspace,
    measure: bool,
) -> None:
    """One gradient step on a block of pairs. The `coming` rows are fetched a few at a time, to hide their latency."""
    width, size, count = table.shape[1], len(block), len(negatives)
    sources, pulls, slopes, weights = own.sources, own.pulls, own.slopes, own.weights
    scaled, bias = step.scale_rate > 0, own.biases[channel["path"]]
    source_scale, target_scale = channel["source_scale"] * width, channel["target_scale"] * width
    fetched, stride = 0, LANES // max(step.negatives, 1)

    for i in range(LANES):  # A short block repeats its last pair, with weight 0.
        own.ends[0, i] = block[min(i, size - 1), 0] & channel["source_mask"]
        own.ends[1, i] = block[min(i, size - 1), 1] & channel["target_mask"]
        weights[count, i] = i < size
    for i in range(LANES):
        source, target, sums = block[min(i, size - 1), 0] * width, block[min(i, size - 1), 1] * width, zeros()
        for c in range(0, width, LANES):
            x = load(table, source + c)
            if scaled:
                x *= load(own.scales, source_scale + c) * load(own.scales, target_scale + c)
            store(sources, (c + i) * LANES, x)
            sums += x * load(table, target + c)
        store(pulls, i * LANES, sums)
    positive, live = row_sums(load_tile(pulls, 0)) + bias, load(weights, count * LANES)
    store(slopes, count * LANES, positive)

    # The groups of a pair's ends are always owned, so as negatives they are drawn too often, and count for less.
    discount = np.float32(1 - 1 / step.threads)
    for k in range(count):
        store(slopes, k * LANES, tiles.dots(sources, 0, table, negatives[k] * width, width) + bias)
        group = negatives[k] & channel["target_mask"]
        own_end = maximum(matches(own.ends, 0, group), matches(own.ends, LANES, group))
        store(weights, k * LANES, live * (1.0 - discount * own_end))
        fetched = _fetch_some(table, coming, fetched, stride)
    if measure:
        own.losses[channel["path"], 0] += _measure(slopes, weights, count, step.hinge)
        own.losses[channel["path"], 1] += size
    attraction, repulsion = zeros() if step.hinge else live / (1.0 + exp(positive)), zeros()
    for k in range(count):
        negative, slope = load(slopes, k * LANES), load(weights, k * LANES)
        slope *= exceeds(1.0 + negative, positive) if step.hinge else 1.0 / (1.0 + exp(0.0 - negative))
        repulsion += slope
        store(slopes, k * LANES, slope * -step.rate)
    if step.hinge:
        attraction = repulsion
    own.biases[channel["path"]] += step.bias_rate * total(attraction - repulsion)

    tiles.mix_rows(pulls, slopes, table, negatives, width)
    decay = np.float32(step.rate * step.l2)
    for k in range(count):
        keep = max(1 - decay * total(load(weights, k * LANES)), 0.0) if decay else 1.0
        tiles.add_mix(table, negatives[k] * width, keep, load(slopes, k * LANES), sources, width)
        fetched = _fetch_some(table, coming, fetched, stride)

    store(slopes, 0, attraction * step.rate)
    for i in range(size):
        source, target, factor = block[i, 0] * width, block[i, 1] * width, slopes[0, i]
        fetched = _fetch_some(table, coming, fetched, 2)
        for c in range(0, width, LANES):
            y = load(table, target + c)
            store(table, target + c, (1 - decay) * y + factor * load(sources, (c + i) * LANES))
            x, push = load(table, source + c), load(pulls, (c + i) * LANES) + factor * y
            if scaled:
                a, b = load(own.scales, source_scale + c), load(own.scales, target_scale + c)
                shared = push * x * (step.scale_rate / step.rate)
                store(own.scales, source_scale + c, a + shared * b)
                store(own.scales, target_scale + c, load(own.scales, target_scale + c) + shared * a)
                push *= a * b
            store(table, source + c, (1 - decay) * x + push)


@kernel
def train_spans(table: Array, pairs: Array, rows: Array, spans: Array, seed: int, step: Step, own: Workspace) -> None:
    """The spans take turns. `rows` is `pairs`, flat."""
    first, more = 0, True
    while more:
        more = False
        for number in range(len(spans)):
            span, count = spans[number], 0
            channel, end = span["channel"], span["end"]
            size, phase = channel["block"], uniform(seed, number)
            blocks = (end - span["start"] + size - 1) // size
            more |= blocks > first + _TURN
            # Negatives are taken one block ahead, so that their rows arrive in time.
            for block in range(first - 1, min(blocks, first + _TURN) if blocks > first else -1):
                at, ahead = span["start"] + block * size, own.negatives[(block + 1) & 1]
                drawn = _take_negatives(pairs, span, phase, block + 1, ahead)
                _fetch_some(table, ahead, 0, drawn)
                coming = rows[2 * (at + size) : 2 * min(at + 2 * size, end)]
                if block < first:
                    _fetch_some(table, coming, 0, len(coming))
                else:
                    # Logarithms cost more than the update, so the loss is taken once a turn, or at least once.
                    measure = block == first + _TURN - 1 or own.losses[channel["path"], 1] == 0
                    now = pairs[at : min(at + size, end)]
                    _update(table, now, coming, own.negatives[block & 1, :count], channel, step, own, measure)
                count = drawn
        first += _TURN
