"""Random numbers and alias tables.

The nth number of a stream is a hash of its seed and n, so streams need no state and threads share none. A row of an
alias table is (threshold, value, alias): pick a row uniformly, then the value if a coin falls below the threshold.
A table of one column lists values that are equally likely. Edges, which are far more numerous, are
drawn by bisection instead: that takes a third of the memory.
"""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import prefetch

WHOLE = 2**32 - 1
_CERTAIN = 2**31 - 1
_AHEAD = 32


@helper
def uniform(seed: int, n: int) -> float:
    """In [0, 1), by Steele, Lea and Flood's SplitMix64."""
    z = np.uint64(seed) + np.uint64(n) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@helper
def _fraction(x: float) -> float:
    return x - int(x)


@helper
def pick(table: Array, chance: float) -> int:
    """A draw from an alias table. The fraction left by choosing the row is the coin."""
    place = chance * len(table)
    row = np.uint64(place)
    if table.shape[1] == 1:
        return int(table[row, 0])
    use_alias = _fraction(place) * _CERTAIN >= table[row, 0]
    return int(table[row, np.uint64(1 + use_alias)])


@kernel
def fill_alias(values: Array, weights: Array, table: Array) -> None:
    """A sweep that needs no memory of its own. The weights have a mean of one."""
    for i in range(len(values)):
        table[i, 0], table[i, 1], table[i, 2] = _CERTAIN, values[i], values[i]
    # Heavy entries, in turn, top up the light ones. One that has given too much is topped up by the next.
    light, spent, left = 0, -1, 0.0
    for heavy in range(len(values)):
        if weights[heavy] > 1:
            left += weights[heavy]
            if spent >= 0:
                table[spent, 2] = values[heavy]
            while left >= 1 and light < len(values):
                if weights[light] <= 1:
                    table[light, 0], table[light, 2] = int(weights[light] * _CERTAIN), values[heavy]
                    left -= 1 - weights[light]
                light += 1
            table[heavy, 0] = int(min(max(left, 0.0), 1.0) * _CERTAIN)
            spent, left = heavy, left - 1


@helper
def choose(shares: Array, start: int, count: int, chance: float) -> int:
    """A place in a CSR row, by bisecting its running `shares` of WHOLE. If there are none, all are equally likely."""
    if not len(shares):
        return start + int(chance * count)
    wanted = np.uint32(chance * WHOLE)
    while count > 1:
        half = count >> 1
        start += half * (shares[np.uint64(start + half - 1)] <= wanted)
        count -= half
    return start


@kernel
def draw(table: Array, seed: int, piece: int, pieces: int, out: Array) -> None:
    """Makes one of several `pieces` of the draws for a seed.

    A table with more rows than a piece has draws is swept from a random place, one draw to a stretch, and each piece
    goes on from the last. That is as exact, and kinder to the cache.
    """
    sweep, stretch = len(table) > len(out), max(1 / max(pieces * len(out), 1), 1 / len(table))
    start, first = uniform(seed, -1) + piece * len(out) * stretch, piece << 32
    for n in range(len(out)):
        chance = uniform(seed, first + n)
        if sweep:
            chance = _fraction(start + (n + chance) * stretch)
            ahead = _fraction(start + (n + _AHEAD + uniform(seed, first + n + _AHEAD)) * stretch)
            prefetch(table, table.shape[1] * int(ahead * len(table)))
        out[n] = pick(table, chance)


@helper
def pick_negative(table: Array, nodes: int, seed: int, n: int) -> int:
    """The nth draw from a table of negatives, whose value -1 stands for any of the `nodes`."""
    node = pick(table, uniform(seed, 2 * n))
    return node + (node < 0) * (1 + int(uniform(seed, 2 * n + 1) * nodes))  # A branch here would be unpredictable.


@kernel
def draw_negatives(table: Array, nodes: int, seed: int, out: Array) -> None:
    for n in range(len(out)):
        prefetch(table, table.shape[1] * int(uniform(seed, 2 * (n + _AHEAD)) * len(table)))
        out[n] = pick_negative(table, nodes, seed, n)


@kernel
def step(indptr: Array, indices: Array, shares: Array, seed: int, nodes: Array, out: Array) -> None:
    """Moves each node to a neighbour, in stages that run a little apart, so that each finds its memory fetched."""
    for n in range(len(nodes) + _AHEAD):
        if n + 2 * _AHEAD < len(nodes):
            prefetch(indptr, nodes[n + 2 * _AHEAD])
        if n + _AHEAD < len(nodes) and len(shares):
            prefetch(shares, indptr[nodes[n + _AHEAD]])
        if n < len(nodes):
            start, end = np.int64(indptr[np.uint64(nodes[n])]), np.int64(indptr[np.uint64(nodes[n] + 1)])
            out[n] = choose(shares, start, end - start, uniform(seed, n))
            prefetch(indices, out[n])
        if n >= _AHEAD:
            out[n - _AHEAD] = indices[np.uint64(out[n - _AHEAD])]


@kernel
def fill_uniform(table: Array, first: int, last: int, dim: int, largest: float, seed: int) -> None:
    """Rows `first` to `last` become uniform in ±largest, with zeros after `dim` columns."""
    for row in range(first, last):
        for c in range(table.shape[1]):
            table[row, np.uint64(c)] = (2 * uniform(seed, row * dim + c) - 1) * largest * (c < dim)
