"""The network task: pairs of nodes, in blocks of LANES that share their noise nodes.

Threads never touch the same row at once. A salted hash splits the rows into parts, pairs are dealt into cells by the
parts of their two ends, and a thread trains a cell while it owns those two parts.
"""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import pick, uniform
from pathemb.kernels.lanes import LANES, exceeds, load, load_tile, matches, maximum, row_sums, store, total, zeros
from pathemb.kernels.rows import exp, fetch, softplus

# One direction of one path: where its noise table lies, the rows that noise nodes map to, and its own parameters.
# A mask maps a row to the first of its group, whose rows always have one owner.
CHANNEL = np.dtype(
    [
        (name, np.int64)
        for name in (
            "noise",
            "noise_count",
            "first",
            "count",
            "path",
            "source_scale",
            "target_scale",
            "block",
            "source_mask",
            "target_mask",
        )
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
    noise: Array


@helper
def part_of(row: int, salt: int, parts: int) -> int:
    mixed = (np.uint64(row) ^ np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((mixed >> np.uint64(32)) * np.uint64(parts) >> np.uint64(32))


@kernel
def deal(
    ends: Array, firsts: Array, masks: Array, cells: Array, salt: int, at: int, pairs: Array, bounds: Array
) -> None:
    """Sorts the pairs ``ends[0], ends[1]`` by cell into `pairs`, from `at` on, as rows. ``ends[2]`` is scratch."""
    for cell in range(len(bounds)):
        bounds[cell] = 0
    for n in range(ends.shape[1]):
        ends[0, n] += firsts[0]
        ends[1, n] += firsts[1]
        source, target = ends[0, n] & masks[0], ends[1, n] & masks[1]
        ends[2, n] = part_of(source, salt, len(cells)) * len(cells) + part_of(target, salt, len(cells))
    for n in range(ends.shape[1]):
        ends[2, n] = cells.flat[ends[2, n]]
        bounds[np.uint64(ends[2, n] + 1)] += 1
    for cell in range(1, len(bounds)):
        bounds[cell], at = at, at + bounds[cell]
        if cell == 1:
            bounds[0] = bounds[1]
    for n in range(ends.shape[1]):
        cell = np.uint64(ends[2, n] + 1)
        place = np.uint64(bounds[cell])
        pairs[place, 0], pairs[place, 1] = ends[0, n], ends[1, n]
        bounds[cell] += 1


@helper
def _draw_noise(noise: Array, channel: Array, owned: Array, salt: int, seed: int, n: int, out: Array) -> int:
    """Draws as many nodes as `out` holds, and keeps those that this thread owns: on average, `negatives` of them."""
    kept = 0
    for k in range(len(out)):
        node = pick(noise, channel["noise"], channel["noise_count"], uniform(seed, 2 * (n + k)))
        anyone = int(uniform(seed, 2 * (n + k) + 1) * channel["count"])
        out[kept] = row = channel["first"] + (anyone if node < 0 else node)
        kept += owned[part_of(row & channel["target_mask"], salt, len(owned))]
    return kept


@helper
def _fetch_some(table: Array, rows: Array, done: int, count: int) -> int:
    for n in range(done, min(done + count, len(rows))):
        fetch(table, rows[np.uint64(n)] * table.shape[1], table.shape[1])
    return done + count


@helper
def _measure(scores: Array, weights: Array, noise: int, hinge: bool) -> float:
    """A block's summed loss. Row `noise` of `scores` and `weights` is that of the true pairs."""
    loss = 0.0
    for k in range(noise + (not hinge)):
        for i in range(LANES):
            margin = 1 + scores[k, i] - scores[noise, i]
            loss += weights[k, i] * (max(margin, 0.0) if hinge else softplus(scores[k, i] * (1 - 2 * (k == noise))))
    return loss


@helper
def _update(
    table: Array, block: Array, coming: Array, noise: Array, channel: Array, step: Step, own: Workspace, measure: bool
) -> None:
    """One gradient step on a block of pairs. The `coming` rows are fetched a few at a time, to hide their latency."""
    width, size, count = table.shape[1], len(block), len(noise)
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

    # The groups of a pair's ends are always owned, so as noise they are drawn too often, and count for less.
    discount = np.float32(1 - step.negatives / max(own.noise.shape[1], 1))
    for k in range(count):
        store(slopes, k * LANES, tiles.dots(sources, 0, table, noise[k] * width, width) + bias)
        group = noise[k] & channel["target_mask"]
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

    tiles.mix_rows(pulls, slopes, table, noise, width)
    decay = np.float32(step.rate * step.l2)
    for k in range(count):
        keep = max(1 - decay * total(load(weights, k * LANES)), 0.0) if decay else 1.0
        tiles.add_mix(table, noise[k] * width, keep, load(slopes, k * LANES), sources, width)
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
def train_cell(
    table: Array,
    pairs: Array,
    rows: Array,
    runs: Array,
    starts: Array,
    ends: Array,
    noise: Array,
    owned: Array,
    salt: int,
    seed: int,
    step: Step,
    own: Workspace,
) -> None:
    """Trains on ``pairs[starts[r]:ends[r]]`` for each run r, whose channel is ``runs[r]``. The runs take turns.

    `rows` is `pairs`, flat.
    """
    draws, first, more = own.noise.shape[1], 0, True
    while more:
        more = False
        for run in range(len(runs)):
            channel, size, count = runs[run], runs[run]["block"], 0
            blocks = (ends[run] - starts[run] + size - 1) // size
            more |= blocks > first + _TURN
            # Noise is drawn one block ahead, so that its rows arrive in time.
            for block in range(first - 1, min(blocks, first + _TURN) if blocks > first else -1):
                at, ahead = starts[run] + block * size, own.noise[(block + 1) & 1]
                drawn = _draw_noise(noise, channel, owned, salt, seed, (at + size) * draws, ahead)
                _fetch_some(table, ahead, 0, drawn)
                coming = rows[2 * (at + size) : 2 * min(at + 2 * size, ends[run])]
                if block < first:
                    _fetch_some(table, coming, 0, len(coming))
                else:
                    # Logarithms cost more than the update, so the loss is taken once a turn, or at least once.
                    measure = block == first + _TURN - 1 or own.losses[channel["path"], 1] == 0
                    now = pairs[at : min(at + size, ends[run])]
                    _update(table, now, coming, own.noise[block & 1, :count], channel, step, own, measure)
                count = drawn
        first += _TURN
