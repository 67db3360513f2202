"""The network task: pairs of nodes, in blocks of LANES that share their noise nodes.

Threads never touch the same row at once. A salted hash splits the rows into parts, pairs are dealt into cells by the
parts of their two ends, and a thread trains a cell while it owns those two parts.
"""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import pick, uniform
from pathemb.kernels.lanes import LANES, exceeds, load, load_tile, maximum, row_sums, store, total, zeros
from pathemb.kernels.rows import exp, fetch

# One direction of one path: where its noise table lies, the rows that noise nodes map to, and its own parameters.
CHANNEL = np.dtype(
    [
        (name, np.int64)
        for name in ("noise", "noise_count", "first", "count", "path", "source_scale", "target_scale", "block")
    ]
)
_TURNS = 4
_LOSS_EVERY = 16  # Blocks. Logarithms cost more than the update, and the loss is only for show.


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
    noise: Array


@helper
def part_of(row: int, salt: int, parts: int) -> int:
    mixed = (np.uint64(row) ^ np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((mixed >> np.uint64(32)) * np.uint64(parts) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def deal(ends: Array, firsts: Array, cells: Array, salt: int, at: int, pairs: Array, bounds: Array) -> None:
    """Sorts the pairs ``ends[0], ends[1]`` by cell into `pairs`, from `at` on, as rows. ``ends[2]`` is scratch."""
    for cell in range(len(bounds)):
        bounds[cell] = 0
    for n in range(ends.shape[1]):
        ends[0, n] += firsts[0]
        ends[1, n] += firsts[1]
        ends[2, n] = part_of(ends[0, n], salt, len(cells)) * len(cells) + part_of(ends[1, n], salt, len(cells))
    for n in range(ends.shape[1]):
        ends[2, n] = cells.flat[ends[2, n]]
        bounds[np.uint64(ends[2, n] + 1)] += 1
    for cell in range(1, len(bounds)):
        bounds[cell], at = at, at + bounds[cell]
        if cell == 1:
            bounds[0] = bounds[1]
    for n in range(ends.shape[1]):
        cell = np.uint64(ends[2, n] + 1)  # type: ignore[assignment]
        place = np.uint64(bounds[cell])
        pairs[place, 0], pairs[place, 1] = ends[0, n], ends[1, n]
        bounds[cell] += 1


@helper
def _draw_noise(noise: Array, channel: Array, owned: Array, salt: int, seed: int, n: int, out: Array) -> int:
    """Draws as many nodes as `out` holds, and keeps those that this thread owns: on average, `negatives` of them."""
    kept = 0
    for k in range(len(out)):
        node = pick(noise, channel["noise"], channel["noise_count"], uniform(seed, 2 * (n + k)))  # type: ignore[arg-type]
        anyone = int(uniform(seed, 2 * (n + k) + 1) * channel["count"])
        out[kept] = row = channel["first"] + (anyone if node < 0 else node)
        kept += owned[part_of(row, salt, len(owned))]  # type: ignore[arg-type]
    return kept


@helper
def _update(
    table: Array, block: Array, coming: Array, noise: Array, channel: Array, step: Step, own: Workspace, measure: bool
) -> None:
    """One gradient step on a block of pairs. Meanwhile the rows of the `coming` block are fetched."""
    width, size = table.shape[1], len(block)
    sources, pulls, slopes, weights = own.sources, own.pulls, own.slopes, own.weights
    scaled, bias = step.scale_rate > 0, own.biases[channel["path"]]
    source_scale, target_scale = channel["source_scale"] * width, channel["target_scale"] * width

    # A short block repeats its last pair, with weight 0.
    for i in range(LANES):
        source, target = block[min(i, size - 1), 0] * width, block[min(i, size - 1), 1] * width
        weights[i] = i < size
        sums = zeros()
        for c in range(0, width, LANES):
            x = load(table, source + c)
            if scaled:
                x *= load(own.scales, source_scale + c) * load(own.scales, target_scale + c)
            store(sources, (c + i) * LANES, x)
            sums += x * load(table, target + c)
        store(pulls, i * LANES, sums)
    positive, live = row_sums(load_tile(pulls, 0)) + bias, load(weights, 0)
    attraction = zeros() if step.hinge else live / (1.0 + exp(positive))
    repulsion, loss = zeros(), 0.0
    if measure and not step.hinge:
        store(slopes, 0, 1.0 + exp(0.0 - positive))
        for i in range(size):
            loss += math.log(slopes[i])

    # A pair's own ends are always among the rows owned, so as noise they are drawn too often, and count for less.
    fraction = np.float32(step.negatives / own.noise.shape[1])
    fetched = 0
    for k in range(len(noise)):
        for i in range(size):
            weights[i] = fraction if (noise[k] == block[i, 0]) | (noise[k] == block[i, 1]) else np.float32(1)
        negative, weight = tiles.dots(sources, 0, table, noise[k] * width, width) + bias, load(weights, 0)
        if step.hinge:
            slope = weight * exceeds(1.0 + negative, positive)
            attraction += slope
            loss += total(weight * maximum(1.0 + negative - positive, 0.0))
        else:
            slope = weight / (1.0 + exp(0.0 - negative))
            if measure:
                store(slopes, k * LANES, 1.0 + exp(negative))
                for i in range(size):
                    loss += weights[i] * math.log(slopes[k * LANES + i])
        repulsion += slope
        store(slopes, k * LANES, slope * -step.rate)
        weights[LANES + k] = total(weight)
        while fetched * len(noise) < (k + 1) * len(coming):
            fetch(table, coming[fetched, 0] * width, width)
            fetched += 1
    own.biases[channel["path"]] += step.bias_rate * total(attraction - repulsion)
    if measure:
        own.losses[channel["path"], 0] += loss
        own.losses[channel["path"], 1] += size

    tiles.mix_rows(pulls, slopes, table, noise, width)
    decay = np.float32(step.rate * step.l2)
    for k in range(len(noise)):
        keep = max(1 - decay * weights[LANES + k], 0.0)
        tiles.add_mix(table, noise[k] * width, keep, load(slopes, k * LANES), sources, width)

    store(slopes, 0, attraction * step.rate)
    for i in range(size):
        source, target, factor = block[i, 0] * width, block[i, 1] * width, slopes[i]
        if i < len(coming):
            fetch(table, coming[i, 1] * width, width)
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
    """Trains on ``pairs[starts[r]:ends[r]]`` for each run r, whose channel is ``runs[r]``. The runs take turns."""
    width, draws = table.shape[1], own.noise.shape[1]
    for turn in range(_TURNS):
        for run in range(len(runs)):
            channel, size, count = runs[run], runs[run]["block"], 0
            blocks = (ends[run] - starts[run] + size - 1) // size
            first, last = (blocks * turn + run % _TURNS) // _TURNS, (blocks * (turn + 1) + run % _TURNS) // _TURNS
            # Noise is drawn one block ahead, so that its rows arrive in time.
            for block in range(first - 1, last if last > first else -1):
                at, ahead = starts[run] + block * size, own.noise[(block + 1) & 1]
                coming = _draw_noise(noise, channel, owned, salt, seed, (at + size) * draws, ahead)
                for k in range(coming):
                    fetch(table, ahead[k] * width, width)
                if block >= first:
                    rest, measure = pairs[at : ends[run]], block % _LOSS_EVERY == 0
                    _update(
                        table,
                        rest[:size],
                        rest[size : 2 * size],
                        own.noise[block & 1, :count],
                        channel,
                        step,
                        own,
                        measure,
                    )
                count = coming
