"""Choosing the best nodes for a query, among those that it may be given."""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper


class Filter(NamedTuple):
    """What each query must not be given. An empty array rules nothing out.

    Attributes:
        indptr, indices: The nodes that are ruled out for each query, as CSR with sorted rows.
        is_allowed: Marks the nodes that any query may be given.
        query_times, node_times: A node that is later than a query is ruled out for it.
    """

    indptr: Array
    indices: Array
    is_allowed: Array
    query_times: Array
    node_times: Array


@helper
def is_open(rules: Filter, query: int, node: int) -> bool:
    """Whether the mask and the times allow a node. The query's own list is not looked at."""
    is_allowed = rules.is_allowed[node] if len(rules.is_allowed) else True
    is_later = rules.node_times[node] > rules.query_times[query] if len(rules.node_times) else False
    return bool(is_allowed & (not is_later))


@helper
def place_of(node: int, nodes: Array) -> int:
    """Among sorted `nodes`, or -1."""
    low = 0
    high = len(nodes)
    while low < high:
        middle = (low + high) // 2
        if nodes[middle] < node:
            low = middle + 1
        else:
            high = middle
    return low if low < len(nodes) and nodes[low] == node else -1


@helper
def permits(rules: Filter, query: int, node: int) -> bool:
    if not is_open(rules, query, node):
        return False
    if not len(rules.indices):
        return True
    return place_of(node, rules.indices[rules.indptr[query] : rules.indptr[query + 1]]) < 0


@helper
def _count_above(values: Array, floor: np.float32) -> int:
    count = np.int32(0)
    for n in range(len(values)):
        count = np.int32(count + (values[n] > floor))
    return int(count)


@helper
def _ordinal(value: np.float32) -> int:
    """Numbers the floats in their order."""
    bits = np.int64(np.float32(value).view(np.int32))
    return int(bits if bits >= 0 else -(bits & 0x7FFFFFFF))


@helper
def _float_of(ordinal: int) -> np.float32:
    size = np.int32(abs(ordinal)).view(np.float32)
    return np.float32(size if ordinal >= 0 else -size)


@helper
def cut_off(values: Array, most: int, floor: np.float32) -> tuple[np.float32, int]:
    """To keep the `most` highest values above a `floor`: keep all above the result, and so many that equal it.

    It bisects the floats, counting each time. That is quicker than a heap, since counting needs no branch.
    """
    if _count_above(values, floor) <= most:
        return floor, 0
    low = _ordinal(floor)
    high = _ordinal(np.float32(np.inf))
    above = 0
    while high - low > 1 and above < most:
        middle = (low + high) // 2
        count = _count_above(values, _float_of(middle))
        if count > most:
            low = middle
        else:
            high = middle
            above = count
    return _float_of(high), most - above


class Best(NamedTuple):
    """Each query's candidates for its `k` best nodes. There is room for more, so that they are seldom sifted.

    Attributes:
        scores, nodes: A row for each query, of which `counts` says how much is filled.
        floors: The score that a further candidate must exceed.
    """

    scores: Array
    nodes: Array
    counts: Array
    floors: Array
    k: int


@helper
def offer(best: Best, query: int, node: int, score: float) -> None:
    """There must be room for it."""
    count = np.uint64(best.counts[query])
    best.scores[query, count] = score
    best.nodes[query, count] = node
    best.counts[query] += score > best.floors[query]


@helper
def sift(best: Best, query: int, rules: Filter) -> None:
    """Keeps the k best of the candidates that the query may be given, in their order."""
    scores = best.scores[query, : best.counts[query]]
    nodes = best.nodes[query]
    for n in range(len(scores)):
        if not permits(rules, query, nodes[n]):
            scores[n] = -np.inf
    floor, ties = cut_off(scores, best.k, np.float32(-np.inf))
    kept = 0
    for n in range(len(scores)):
        score = scores[n]
        ties -= score == floor
        scores[kept] = score
        nodes[kept] = nodes[n]
        kept += (score > floor) | ((score == floor) & (ties >= 0))
    best.counts[query] = kept
    best.floors[query] = max(best.floors[query], floor)
