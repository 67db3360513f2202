"""The blend's network: a linear term plus one layer of rectified units, over each pair's signals."""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels import tiles
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import LANES, exceeds, load, maximum, prefetch, store, zeros
from pathemb.kernels.rows import combine, dot, exp

STEPS_PER_UNIT = 256  # Signals to learn from are kept as int16, in such steps, which halves their memory.


class Network(NamedTuple):
    """A pair's logit is ``signals . linear + max(hidden @ signals, 0) . output``. Both sizes are multiples of LANES.

    `hidden` is flat, and holds the weights of each LANES units as one block of `tiles`.
    """

    linear: Array
    hidden: Array
    output: Array


class Lists(NamedTuple):
    """Items' pairs to learn from.

    Attributes:
        starts, ends: The rows of each item's pairs.
        signals: A row of int16 for each pair.
        means, scales: What standardises each column.
        wanted: The share of its item's probability that each pair should have.
    """

    starts: Array
    ends: Array
    signals: Array
    means: Array
    scales: Array
    wanted: Array


class Workspace(NamedTuple):
    """For each pair of one item: its standardised signals, its units, their slopes and its odds. `block` is a sum."""

    signals: Array
    units: Array
    slopes: Array
    odds: Array
    block: Array


@helper
def _logit(network: Network, signals: Array, pair: int, units: Array, at: int) -> float:
    """Also leaves the values of the hidden units in `units`, from `at` on."""
    width = len(network.linear)
    size = len(network.output)
    for unit in range(0, size, LANES):
        store(units, at + unit, maximum(tiles.dots(network.hidden, unit * width, signals, pair * width, width), 0.0))
    return dot(signals, pair * width, network.linear, 0, width) + dot(units, at, network.output, 0, size)


@kernel
def find_logits(network: Network, signals: Array, units: Array, out: Array) -> None:
    """The logit of each row of `signals`. `units` is scratch memory."""
    for pair in range(len(out)):
        out[pair] = _logit(network, signals, pair, units, 0)


@kernel
def pack_signals(signals: Array, out: Array) -> None:
    """Rounds signals to the int16 of `Lists`."""
    largest = np.float32(2**15 - 1)
    for pair in range(len(signals)):
        for column in range(signals.shape[1]):
            steps = np.rint(signals[pair, column] * np.float32(STEPS_PER_UNIT))
            out[pair, column] = np.int16(min(max(steps, -largest), largest))


@helper
def _score_list(network: Network, lists: Lists, item: int, own: Workspace) -> int:
    """Leaves the logits of an item's pairs in `own.odds`, and returns how many there are."""
    width = len(network.linear)
    first = lists.starts[item]
    count = lists.ends[item] - first
    for n in range(count):
        for column in range(0, width, 32):
            prefetch(lists.signals, (first + min(n + 4, count - 1)) * width + column)
        packed = lists.signals[first + n]
        signals = own.signals[n]
        for column in range(width):
            signals[column] = (np.float32(packed[column]) - lists.means[column]) * lists.scales[column]
        own.odds[n] = _logit(network, own.signals, n, own.units, n * len(network.output))
    return int(count)


@helper
def _softmax(odds: Array, count: int) -> None:
    """`odds` has room for LANES more."""
    highest = -math.inf
    for n in range(count):
        highest = max(highest, odds[n])
    for n in range(0, count, LANES):
        store(odds, n, exp(load(odds, n) - highest))
    total = np.float32(0)
    for n in range(count):
        total += odds[n]
    for n in range(count):
        odds[n] /= total


@kernel
def score_lists(network: Network, lists: Lists, items: Array, own: Workspace, out: Array) -> None:
    """Writes the logit of each pair of some items to its row of `out`."""
    for item in items:
        for n in range(_score_list(network, lists, item, own)):
            out[lists.starts[item] + n] = own.odds[n]


@kernel
def add_gradients(network: Network, lists: Lists, items: Array, own: Workspace, out: Network) -> None:
    """Adds the gradient of each item's softmax loss to `out`."""
    width = len(network.linear)
    size = len(network.output)
    for item in items:
        first = lists.starts[item]
        count = _score_list(network, lists, item, own)
        _softmax(own.odds, count)
        mass = 0.0
        for n in range(count):
            mass += lists.wanted[first + n]
        for n in range(count):
            own.odds[n] = mass * own.odds[n] - lists.wanted[first + n]
            combine(out.linear, 0, 1.0, own.signals, n * width, own.odds[n], width)
            combine(out.output, 0, 1.0, own.units, n * size, own.odds[n], size)
        for unit in range(0, size, LANES):
            for n in range(count):
                is_active = exceeds(load(own.units, n * size + unit), zeros())
                store(own.slopes, n * LANES, own.odds[n] * load(network.output, unit) * is_active)
            tiles.mix_first_rows(own.block, own.slopes, own.signals, count, width)
            combine(out.hidden, unit * width, 1.0, own.block, 0, 1.0, LANES * width)
