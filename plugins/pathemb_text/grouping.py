"""Working with columns of word numbers, in which -1 stands for an empty cell."""

from typing import TypeAlias

import numpy as np

from pathemb.plugin import Array, kernel

Rows: TypeAlias = Array | slice


def occurring(words: Array, size: int) -> Array:
    """A mask of the numbers below `size` that are among `words`."""
    occurs = np.zeros(size + 1, bool)
    occurs[words] = True
    return occurs[:size]


def first_row(rows: Rows) -> int:
    return int(rows.start if isinstance(rows, slice) else rows[0])


@kernel
def renumber(words: Array, positions: Array, distinct: Array, count: int) -> int:
    """Replaces each word by its position among the `distinct` ones, which are in order of first appearance.

    `count` of those are known, and `positions` has -1 for the others. Returns the new count.
    """
    for row in range(len(words)):
        word = words[row]
        if word < 0:
            continue
        if positions[word] < 0:
            positions[word] = count
            distinct[count] = word
            count += 1
        words[row] = positions[word]
    return count


def groups(*columns: Array) -> list[Rows]:
    """The rows of each distinct combination of values, in order of first appearance."""
    length = len(columns[0])
    if not length:
        return []
    # Most files keep equal rows together, so only the first row of each run is looked at.
    starts_run = np.zeros(length, bool)
    starts_run[0] = True
    varying = [column for column in columns if column.strides[0]]
    for column in varying:
        starts_run[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(starts_run)
    labels = np.zeros(len(starts), np.int32)
    for column in varying:
        values = _dense(column[starts].astype(np.int32) + 1)
        labels = _dense(labels.astype(np.int64) * (int(values.max()) + 1) + values)
    count = int(labels.max()) + 1
    ends = np.append(starts[1:], length)
    if count == len(starts):
        return [slice(start, end) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    row_labels = np.repeat(labels.astype(np.min_scalar_type(count)), ends - starts)
    order = np.argsort(row_labels, kind="stable")
    return list(np.split(order, np.cumsum(np.bincount(row_labels))[:-1]))


def _dense(values: Array) -> Array:
    """The values numbered from 0, in order of first appearance."""
    size = int(values.max()) + 1
    if size > max(len(values), 1 << 24):
        values = np.unique(values, return_inverse=True)[1]
        size = len(values)
    values = values.astype(np.int32)
    renumber(values, np.full(size, -1, np.int32), np.empty(size, np.int32), 0)
    return values
