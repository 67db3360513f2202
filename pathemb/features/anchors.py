"""Turning points into links, so that all that learns from links can learn from numbers and vectors.

A few typical points, found by k-means, become nodes. Each point links to the anchors nearest to it, with weights that
fall off with distance, so points that are close share links. This is the anchor graph of Liu, He and Chang (2010).
"""

import numpy as np

from pathemb.arrays import Array, Matrix, from_cells

_MOST_ANCHORS = 2048
_MOST_ANCHORS_ON_A_LINE = 64
_MOST_LINKS = 8
_ROUNDS = 5
_ROWS_AT_ONCE = 4096


def fit_anchors(sample: Array) -> Array:
    """The centres of clusters of the rows of `sample`."""
    count, width = sample.shape
    if width == 1:
        wanted = min(3 * count ** (1 / 3), _MOST_ANCHORS_ON_A_LINE)
        return np.unique(np.quantile(sample, np.linspace(0, 1, round(wanted)), method="nearest"))[:, None]

    wanted = max(min(4 * count**0.5, count / 4, _MOST_ANCHORS), min(count, 2))
    anchors = np.unique(np.random.default_rng(0).choice(sample, round(wanted), replace=False), axis=0)
    for _ in range(_ROUNDS):
        nearest = _nearest(sample, anchors, 1)[0].ravel()
        members = from_cells(nearest, np.arange(count), None, (len(anchors), count))
        sizes = members.sum(axis=1)
        anchors = (members @ sample)[sizes > 0] / sizes[sizes > 0, None]
    return anchors


def link_to_anchors(points: Array, present: Array, anchors: Array) -> Matrix:
    """For each point that is `present`, weights of its nearest anchors that add up to one."""
    links = max(min(points.shape[1] + 1, len(anchors) // 3, _MOST_LINKS), 1)
    nearest, distances = _nearest(points, anchors, min(links + 1, len(anchors)))
    # A weight reaches zero just as its anchor gives way to the next, so weights change smoothly with the point.
    weights = distances[:, -1:] - distances[:, :links] + np.float32(1e-6)
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.repeat(np.flatnonzero(present), links)
    return from_cells(rows, nearest[present, :links].ravel(), weights[present].ravel(), (len(points), len(anchors)))


def _nearest(points: Array, anchors: Array, count: int) -> tuple[Array, Array]:
    """The positions of each point's nearest anchors, and their distances. The last is the farthest of them."""
    positions = np.empty((len(points), count), np.int32)
    distances = np.empty((len(points), count), np.float32)
    anchor_squares = np.square(anchors).sum(axis=1)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        partial = anchor_squares - 2 * (points[rows] @ anchors.T)
        positions[rows] = np.argpartition(partial, count - 1, axis=1)[:, :count]
        squares = np.take_along_axis(partial, positions[rows], axis=1) + np.square(points[rows]).sum(axis=1)[:, None]
        distances[rows] = np.sqrt(np.maximum(squares, 0))
    return positions, distances
