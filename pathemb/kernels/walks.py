"""Following a meta-path from many queries, one step at a time.

A query's frontier is the nodes that its walks have reached, each with three numbers. Its `chance` is that of a random
walk which fades along old edges. Its `overlap` is a count of the walks, damped by the degrees along them, much as a
cosine is. Its `activity` counts the latest edges above all, and is damped less, so busy nodes pass more of it on. Only
the nodes with the most overlap go on to the next step, which bounds the work.
"""

import math
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel, view_helper
from pathemb.kernels.lanes import prefetch, select
from pathemb.kernels.selection import Filter, cut_off, is_open

# What `arrive` measures for a pair: the sums of those three, and the sum of the cube of each frontier node's
# overlap, in which the few nearest count for most. `compare` adds the chance on a scale that all queries share.
MEASURES = ("chance", "overlap", "activity", "nearest", "absolute chance")
_CHANCE, _OVERLAP, _ACTIVITY, _NEAREST, _ABSOLUTE = range(len(MEASURES))
_MOST_RELATIVE = 2.0


class Cells(NamedTuple):
    """Edges as CSR. Their `recency` goes from 1 for the latest towards 0, and is empty if they have no times."""

    indptr: Array
    indices: Array
    weights: Array
    recency: Array


class Edges(NamedTuple):
    """One step's edges.

    Attributes:
        every: All of them.
        of_hubs: Those that are followed from the nodes with more than `fanout`.
        shares: For each start node, one over the summed weight of its edges.
        calming: The damping of activity at each start node.
        leaving, entering: The damping of overlap at each start node, and at each end node.
    """

    every: Cells
    of_hubs: Cells
    fanout: int
    shares: Array
    calming: Array
    leaving: Array
    entering: Array


class Frontier(NamedTuple):
    """The nodes that each query has reached, as CSR with three values."""

    indptr: Array
    nodes: Array
    chances: Array
    overlaps: Array
    activities: Array


class Tally(NamedTuple):
    """Scratch memory for the nodes that one query reaches.

    Attributes:
        places: For each node, its place in `nodes`, from 1. It is zero before and after.
        nodes: The nodes reached so far.
        sums: For each place, the three numbers of its node.
        strengths: For each place, what decides whether its node goes on.
    """

    places: Array
    nodes: Array
    sums: Array
    strengths: Array


@view_helper
def _followed(edges: Edges, node: int) -> Cells:
    """The cells that have the edges to follow from a node."""
    is_hub = edges.every.indptr[node + 1] - edges.every.indptr[node] > edges.fanout
    return edges.of_hubs if is_hub else edges.every


@helper
def _recency(cells: Cells, edge: int) -> float:
    return cells.recency[edge] if len(cells.recency) else np.float32(1)


@helper
def _fetch_ahead(frontier: Frontier, edges: Edges, entry: int, end: int) -> None:
    if entry + 4 < end:
        prefetch(edges.every.indptr, frontier.nodes[entry + 4])
    if entry + 2 < end:
        first = edges.every.indptr[frontier.nodes[entry + 2]]
        if first < len(edges.every.indices):
            prefetch(edges.every.indices, first)


@helper
def _clear_sums(tally: Tally, cleared: int, needed: int) -> int:
    """Clears the places after the `cleared` ones, up to the last that may be `needed`, and returns that."""
    needed = min(needed, len(tally.sums) - 1)
    for place in range(cleared + 1, needed + 1):
        for column in (_CHANCE, _OVERLAP, _ACTIVITY):
            tally.sums[np.uint64(place), column] = 0
    return max(cleared, needed)


@helper
def _gather(frontier: Frontier, query: int, edges: Edges, tally: Tally) -> int:
    """Sums one query's walks by the node that they reach next, and returns how many nodes that is."""
    count = 0
    cleared = 0
    for entry in range(frontier.indptr[query], frontier.indptr[query + 1]):
        _fetch_ahead(frontier, edges, entry, frontier.indptr[query + 1])
        start = frontier.nodes[entry]
        cells = _followed(edges, start)
        chance = frontier.chances[entry] * edges.shares[start]
        overlap = frontier.overlaps[entry] * edges.leaving[start]
        activity = frontier.activities[entry] * edges.calming[start]
        cleared = _clear_sums(tally, cleared, count + cells.indptr[start + 1] - cells.indptr[start])
        for edge in range(np.uint64(cells.indptr[start]), np.uint64(cells.indptr[start + 1])):
            node = np.uint64(cells.indices[edge])
            is_new = tally.places[node] == 0
            count += is_new
            place = np.uint64(select(is_new, count, tally.places[node]))
            tally.places[node] = place
            tally.nodes[place] = node
            tally.sums[place, _CHANCE] += chance * cells.weights[edge] * _recency(cells, edge)
            tally.sums[place, _OVERLAP] += overlap * cells.weights[edge]
            tally.sums[place, _ACTIVITY] += activity * cells.weights[edge] * _recency(cells, edge) ** 2
    return count


@helper
def _weigh(query: int, count: int, edges: Edges, rules: Filter, tally: Tally) -> None:
    """A node's strength is its overlap, or zero if the query may not be given it."""
    for place in range(1, count + 1):
        node = np.uint64(tally.nodes[place])
        overlap = tally.sums[place, _OVERLAP] * edges.entering[node]
        tally.strengths[place] = overlap if is_open(rules, query, node) else 0
    if len(rules.indices):
        for node in rules.indices[rules.indptr[query] : rules.indptr[query + 1]]:
            tally.strengths[tally.places[node]] = 0


@kernel
def advance(frontier: Frontier, edges: Edges, rules: Filter, beam: int, tally: Tally, out: Frontier) -> None:
    """Takes one step. Each query keeps the `beam` strongest of the permitted nodes. `out` has room for one more."""
    kept = 0
    for query in range(len(frontier.indptr) - 1):
        count = _gather(frontier, query, edges, tally)
        _weigh(query, count, edges, rules, tally)
        floor, ties = cut_off(tally.strengths[1 : count + 1], beam, np.float32(0))
        for place in range(1, count + 1):
            strength = tally.strengths[place]
            ties -= strength == floor
            out.nodes[kept] = tally.nodes[place]
            out.chances[kept] = tally.sums[place, _CHANCE]
            out.overlaps[kept] = strength
            out.activities[kept] = tally.sums[place, _ACTIVITY]
            kept += (strength > floor) | ((strength == floor) & (ties >= 0))
            tally.places[np.uint64(tally.nodes[place])] = 0
        out.indptr[query + 1] = kept


@kernel
def arrive(
    frontier: Frontier, edges: Edges, indptr: Array, targets: Array, places: Array, out: Array, column: int
) -> None:
    """Takes the last step, to the `targets` that a CSR matrix lists for each query.

    Each pair has a row of `out`, to which the measures are added from `column` on. `places` is zero before and after.
    """
    for query in range(len(indptr) - 1):
        if frontier.indptr[query] == frontier.indptr[query + 1]:
            continue
        for pair in range(indptr[query], indptr[query + 1]):
            places[targets[pair]] = pair + 1
        for entry in range(frontier.indptr[query], frontier.indptr[query + 1]):
            _fetch_ahead(frontier, edges, entry, frontier.indptr[query + 1])
            start = frontier.nodes[entry]
            cells = _followed(edges, start)
            chance = frontier.chances[entry] * edges.shares[start]
            overlap = frontier.overlaps[entry] * edges.leaving[start]
            activity = frontier.activities[entry] * edges.calming[start]
            nearness = frontier.overlaps[entry] ** 3
            for edge in range(np.uint64(cells.indptr[start]), np.uint64(cells.indptr[start + 1])):
                node = np.uint64(cells.indices[edge])
                if places[node]:
                    pair = places[node] - 1
                    out[pair, column + _CHANCE] += chance * cells.weights[edge] * _recency(cells, edge)
                    out[pair, column + _OVERLAP] += overlap * cells.weights[edge] * edges.entering[node]
                    out[pair, column + _ACTIVITY] += activity * cells.weights[edge] * _recency(cells, edge) ** 2
                    out[pair, column + _NEAREST] += nearness * _recency(cells, edge)
        for pair in range(indptr[query], indptr[query + 1]):
            places[targets[pair]] = 0


@kernel
def mark_leading(nodes: Array, edges: Edges, ends: Array, places: Array, out: Array) -> None:
    """Marks those of the `nodes` that have an edge to one of the `ends`. `places` is zero before and after."""
    for end in ends:
        places[end] = 1
    for n, node in enumerate(nodes):
        out[n] = False
        cells = _followed(edges, node)
        for edge in range(np.uint64(cells.indptr[node]), np.uint64(cells.indptr[node + 1])):
            out[n] |= places[np.uint64(cells.indices[edge])] > 0
    for end in ends:
        places[end] = 0


@kernel
def compare(indptr: Array, is_listed: Array, paths: int, best: Array, out: Array) -> None:
    """Turns the measures of the first `paths` into the root of their share of the best among a query's listed pairs."""
    width = paths * len(MEASURES)
    for query in range(len(indptr) - 1):
        for column in range(width):
            best[column] = 1e-30
        for pair in range(indptr[query], indptr[query + 1]):
            for column in range(0, width, len(MEASURES)):
                out[pair, column + _ABSOLUTE] = math.sqrt(out[pair, column + _CHANCE])
            if is_listed[pair]:
                for column in range(width):
                    best[column] = max(best[column], out[pair, column])
        for column in range(0, width, len(MEASURES)):
            best[column + _ABSOLUTE] = 1
        for pair in range(indptr[query], indptr[query + 1]):
            for column in range(width):
                out[pair, column] = math.sqrt(min(out[pair, column] / best[column], np.float32(_MOST_RELATIVE)))
