"""Choosing the best nodes for a query, among those that it may be given."""

from typing import NamedTuple

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper
from pathemb.kernels.lanes import select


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
def permits(rules: Filter, query: int, node: int) -> bool:
    if len(rules.is_allowed) and not rules.is_allowed[node]:
        return False
    if len(rules.node_times) and rules.node_times[node] > rules.query_times[query]:
        return False
    if not len(rules.indices):
        return True
    low = rules.indptr[query]
    high = rules.indptr[query + 1]
    while low < high:
        middle = (low + high) // 2
        if rules.indices[middle] == node:
            return False
        if rules.indices[middle] < node:
            low = middle + 1
        else:
            high = middle
    return True


@helper
def replace_least(scores: Array, rows: Array, score: float, row: int) -> float:
    """Sifts a new entry down from the root of a min-heap, and returns the new least score."""
    at = 0
    while 2 * at + 1 < len(scores):
        left = 2 * at + 1
        right = min(left + 1, len(scores) - 1)
        child = select(scores[right] < scores[left], right, left)
        if scores[child] >= score:
            break
        scores[at] = scores[child]
        rows[at] = rows[child]
        at = child
    scores[at] = score
    rows[at] = row
    return scores[0]
