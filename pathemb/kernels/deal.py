"""Dealing pairs of rows into cells: a salted hash splits the rows into parts, and a cell joins two of them.

A hub lies in no part, since every thread has a copy of it. It is written as ``~n`` for the nth hub, which is negative.
"""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.draws import draw_negatives
from pathemb.kernels.lanes import select

SOURCE, TARGET, CELL = range(3)  # The rows of an array of drawn pairs. The first two also number a pair's ends.
HUB_SLOTS = 4096
SLOT_ROW, SLOT_CODE = range(2)  # The columns of the table of hubs.


class Partition(NamedTuple):
    """How the rows are split in one chunk.

    Attributes:
        salt: The seed of the hash.
        cells: The cell of the pairs between any two parts.
        hubs: At ``row % HUB_SLOTS``, a hub's row and how it is written. It is empty if there are no hubs.
    """

    salt: int
    cells: Array
    hubs: Array


@helper
def _part_of(group: int, partition: Partition) -> int:
    mixed = (np.uint64(group) ^ np.uint64(partition.salt)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((mixed >> np.uint64(32)) * np.uint64(len(partition.cells)) >> np.uint64(32))


@helper
def _to_rows(nodes: Array, first_row: int, hubs: Array) -> None:
    for n in range(len(nodes)):
        nodes[n] += first_row
    for n in range(len(nodes) if len(hubs) else 0):
        slot = np.uint64(nodes[n] & (HUB_SLOTS - 1))
        nodes[n] = select(hubs[slot, SLOT_ROW] == nodes[n], hubs[slot, SLOT_CODE], nodes[n])


@helper
def sort_by_bucket(buckets: Array, first: int, bounds: Array) -> None:
    """A counting sort. Each entry of `buckets` becomes its place, from `first` on, and `bounds` gets the buckets'."""
    for bucket in range(len(bounds)):
        bounds[bucket] = 0
    for n in range(len(buckets)):
        bounds[np.uint64(buckets[n] + 1)] += 1
    bounds[0] = first
    for bucket in range(1, len(bounds)):
        size = bounds[bucket]
        bounds[bucket] = first
        first += size
    for n in range(len(buckets)):
        bucket = np.uint64(buckets[n] + 1)
        buckets[n] = bounds[bucket]
        bounds[bucket] += 1


@helper
def sort_by_owner(terms: Array, places: Array, out: Array, bounds: Array) -> None:
    """Deals `terms` by their rows to as many owners as `bounds` has room for, in their order. `places` is scratch."""
    for n in range(len(terms)):
        # Runs of 16 rows keep owners off each other's cache lines in the arrays that have a number for each row.
        mixed = np.uint64(terms[n]["row"] >> 4) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
        places[n] = mixed * np.uint64(len(bounds) - 1) >> np.uint64(32)
    sort_by_bucket(places[: len(terms)], 0, bounds)
    for n in range(len(terms)):
        out[np.uint64(places[n])] = terms[n]


@kernel
def deal_pairs(
    drawn: Array, firsts: Array, masks: Array, partition: Partition, first: int, pairs: Array, bounds: Array
) -> None:
    """Sorts `drawn` pairs of nodes by cell into `pairs`, from `first` on, as rows of the table.

    `firsts` has the first row of the sources' and of the targets' type, and `masks` maps their rows to their groups.
    """
    sources = drawn[SOURCE]
    targets = drawn[TARGET]
    places = drawn[CELL]
    _to_rows(sources, firsts[SOURCE], partition.hubs)
    _to_rows(targets, firsts[TARGET], partition.hubs)
    source_mask = masks[SOURCE]
    target_mask = masks[TARGET]
    for n in range(len(places)):
        source = sources[n] & source_mask
        target = targets[n] & target_mask
        # A pair goes wherever its other end is, if one end is a hub, and anywhere if both are.
        if source < 0:
            source = n if target < 0 else target
        if target < 0:
            target = source
        places[n] = _part_of(source, partition) * len(partition.cells) + _part_of(target, partition)
    for n in range(len(places)):
        places[n] = partition.cells.flat[places[n]]
    sort_by_bucket(places, first, bounds)
    for n in range(len(places)):
        pairs[np.uint64(places[n]), SOURCE] = sources[n]
        pairs[np.uint64(places[n]), TARGET] = targets[n]


@kernel
def deal_negatives(
    table: Array,
    nodes: int,
    seed: int,
    drawn: Array,
    first_row: int,
    mask: int,
    partition: Partition,
    first: int,
    negatives: Array,
    bounds: Array,
) -> None:
    """Draws from a `table` of negatives, and sorts the rows by part into `negatives`, with the hubs last.

    `drawn` is scratch, with a column for each draw.
    """
    rows = drawn[TARGET]
    places = drawn[CELL]
    draw_negatives(table, nodes, seed, rows)
    _to_rows(rows, first_row, partition.hubs)
    for n in range(len(rows)):
        places[n] = len(partition.cells) if rows[n] < 0 else _part_of(rows[n] & mask, partition)
    sort_by_bucket(places, first, bounds)
    for n in range(len(rows)):
        negatives[np.uint64(places[n])] = rows[n]
