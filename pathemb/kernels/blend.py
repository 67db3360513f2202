"""The blend's network: a linear term plus one layer of rectified units, over each pair's signals."""

import math
from typing import NamedTuple

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import LANES, exceeds, load, maximum, store, zeros
from pathemb.kernels.rows import combine, dot


class Network(NamedTuple):
    """A pair's logit is ``signals . linear + max(signals @ hidden, 0) . output``. Both sizes are multiples of LANES."""

    linear: Array
    hidden: Array
    output: Array


class Lists(NamedTuple):
    """Queries' pairs, as CSR, to learn from.

    Attributes:
        signals: A row for each pair.
        wanted: The share of its query's probability that each pair should have.
        offsets: The log of how many targets each pair stands for.
    """

    indptr: Array
    signals: Array
    wanted: Array
    offsets: Array


@helper
def _logit(network: Network, signals: Array, pair: int, units: Array, at: int) -> float:
    """Also leaves the values of the hidden units in `units`, from `at` on."""
    width, size = network.hidden.shape
    for unit in range(0, size, LANES):
        # Four sums, so that no addition waits for the one before.
        first = second = third = fourth = zeros()
        for n in range(0, width, 4):
            first += signals[pair, n] * load(network.hidden, n * size + unit)
            second += signals[pair, n + 1] * load(network.hidden, (n + 1) * size + unit)
            third += signals[pair, n + 2] * load(network.hidden, (n + 2) * size + unit)
            fourth += signals[pair, n + 3] * load(network.hidden, (n + 3) * size + unit)
        store(units, at + unit, maximum(first + second + third + fourth, 0.0))
    return dot(signals, pair * width, network.linear, 0, width) + dot(units, at, network.output, 0, size)


@kernel
def find_logits(network: Network, signals: Array, units: Array, out: Array) -> None:
    """The logit of each row of `signals`. `units` is scratch memory."""
    for pair in range(len(out)):
        out[pair] = _logit(network, signals, pair, units, 0)


@kernel
def add_gradients(network: Network, lists: Lists, queries: Array, units: Array, odds: Array, out: Network) -> None:
    """Adds the gradient of each query's softmax loss to `out`. `units` and `odds` have room for the longest list."""
    width, size = network.hidden.shape
    for query in queries:
        first = lists.indptr[query]
        count = lists.indptr[query + 1] - first
        highest = -math.inf
        for n in range(count):
            odds[n] = _logit(network, lists.signals, first + n, units, n * size) + lists.offsets[first + n]
            highest = max(highest, odds[n])
        total = 0.0
        for n in range(count):
            odds[n] = math.exp(max(odds[n] - highest, -30.0))
            total += odds[n]
        for n in range(count):
            pair = first + n
            slope = odds[n] / total - lists.wanted[pair]
            combine(out.linear, 0, 1.0, lists.signals, pair * width, slope, width)
            combine(out.output, 0, 1.0, units, n * size, slope, size)
            for unit in range(0, size, LANES):
                slopes = slope * load(network.output, unit) * exceeds(load(units, n * size + unit), zeros())
                for signal in range(width):
                    at = signal * size + unit
                    store(out.hidden, at, load(out.hidden, at) + lists.signals[pair, signal] * slopes)
