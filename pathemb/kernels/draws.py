"""Random numbers, and draws by weight.

The nth number of a stream is a hash of its seed and n, so streams need no state and threads share none. Nodes are
drawn from an alias table: pick a row uniformly, and then take its value if a coin falls below its threshold, or else
its alias. A table of one column lists values that are equally likely. Edges, which are far more numerous, are drawn by
bisection instead: that takes a third of the memory.
"""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import prefetch, select

WHOLE = 2**32 - 1
THRESHOLD, VALUE, ALIAS = range(3)  # The columns of an alias table.
ANY_NODE = -1  # In a table of negatives, this value stands for a uniform draw.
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
    use_alias = _fraction(place) * _CERTAIN >= table[row, THRESHOLD]
    return select(use_alias, table[row, ALIAS], table[row, VALUE])


@kernel
def fill_alias(values: Array, weights: Array, table: Array) -> None:
    """Builds an alias table in a sweep that needs no memory of its own. The weights have a mean of one."""
    for row in range(len(values)):
        table[row, THRESHOLD] = _CERTAIN
        table[row, VALUE] = values[row]
        table[row, ALIAS] = values[row]
    # Heavy entries, in turn, top up the light ones. One that has given too much is topped up by the next.
    light = 0
    last_heavy = -1
    left = 0.0
    for heavy in range(len(values)):
        if weights[heavy] > 1:
            left += weights[heavy]
            if last_heavy >= 0:
                table[last_heavy, ALIAS] = values[heavy]
            while left >= 1 and light < len(values):
                if weights[light] <= 1:
                    table[light, THRESHOLD] = int(weights[light] * _CERTAIN)
                    table[light, ALIAS] = values[heavy]
                    left -= 1 - weights[light]
                light += 1
            table[heavy, THRESHOLD] = int(min(max(left, 0.0), 1.0) * _CERTAIN)
            last_heavy = heavy
            left -= 1


@helper
def choose(shares: Array, start: int, count: int, chance: float) -> int:
    """A place in a CSR row, by bisecting its running `shares` of WHOLE. If there are none, all are equally likely."""
    if not len(shares):
        return start + int(chance * count)
    wanted = np.uint32(chance * WHOLE)
    while count > 1:
        half = count >> 1
        start = select(shares[np.uint64(start + half - 1)] <= wanted, start + half, start)
        count -= half
    return start


@kernel
def draw(table: Array, seed: int, piece: int, pieces: int, out: Array) -> None:
    """Makes one of several `pieces` of the draws for a seed.

    A table with more rows than a piece has draws is swept from a random place, one draw to a stretch, and each piece
    goes on from the last. That is as exact, and kinder to the cache.
    """
    is_swept = len(table) > len(out)
    stretch = max(1 / max(pieces * len(out), 1), 1 / len(table))
    start = uniform(seed, -1) + piece * len(out) * stretch
    first = piece << 32
    for n in range(len(out)):
        chance = uniform(seed, first + n)
        if is_swept:
            chance = _fraction(start + (n + chance) * stretch)
        if is_swept and stretch * len(table) > 2:  # A denser sweep reads on in order, which the hardware foresees.
            ahead = _fraction(start + (n + _AHEAD + uniform(seed, first + n + _AHEAD)) * stretch)
            prefetch(table, table.shape[1] * int(ahead * len(table)))
        out[n] = pick(table, chance)


@helper
def pick_negative(table: Array, nodes: int, seed: int, n: int) -> int:
    """The nth draw from a table of negatives for so many `nodes`."""
    node = pick(table, uniform(seed, 2 * n))
    return select(node == ANY_NODE, int(uniform(seed, 2 * n + 1) * nodes), node)


@kernel
def draw_negatives(table: Array, nodes: int, seed: int, out: Array) -> None:
    """Fills `out` with draws from a table of negatives."""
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
            start = np.int64(indptr[np.uint64(nodes[n])])
            end = np.int64(indptr[np.uint64(nodes[n] + 1)])
            out[n] = choose(shares, start, end - start, uniform(seed, n))
            prefetch(indices, out[n])
        if n >= _AHEAD:
            out[n - _AHEAD] = indices[np.uint64(out[n - _AHEAD])]


@kernel
def fill_uniform(table: Array, first: int, last: int, dim: int, largest: float, seed: int) -> None:
    """Rows `first` to `last` become uniform in ±largest, with zeros after `dim` columns."""
    for row in range(first, last):
        for column in range(dim):
            table[row, np.uint64(column)] = (2 * uniform(seed, row * dim + column) - 1) * largest
        for column in range(dim, table.shape[1]):
            table[row, column] = 0
