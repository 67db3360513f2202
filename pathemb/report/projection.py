"""A 2-D map of vectors in which near neighbours stay near, after UMAP (McInnes, Healy and Melville, 2018).

The points start where the vectors' two main components put them. In each round, every point is then pulled towards its
nearest neighbours and pushed away from a few random points, in ever smaller steps. Last, points that lie on top of
each other are eased apart, so that each can be seen and pointed at. Points are complex numbers while they move.
"""

import numpy as np

from pathemb.arrays import Array, Matrix, aligned, row_numbers, unit_rows, width_of
from pathemb.ranking.index import ExactIndex
from pathemb.threads import ThreadPool

_NEIGHBOURS = 8
_REPELLERS = 12
_ROUNDS = 150
_EASING_ROUNDS = 40
_SPACING = 0.4  # The least distance between points, as a share of what they would have on an even grid.


def project(vectors: Array) -> Array:
    """A place in the unit square for each vector, with the whole map in the square's middle."""
    count = len(vectors)
    random = np.random.default_rng(0)
    neighbours = nearest(vectors, np.arange(count), _NEIGHBOURS + 1)
    points = _main_components(unit_rows(vectors)) + random.normal(0, 0.01, count)
    for pace in np.linspace(1, 0.02, _ROUNDS):
        repellers = random.integers(count, size=(_REPELLERS, count))
        moves = _attraction(points, neighbours) + _repulsion(points, repellers)
        points += pace * moves / np.maximum(np.abs(moves), 2)
    places = _in_unit_square(np.column_stack([points.real, points.imag]))
    return _in_unit_square(_eased_apart(places + random.normal(0, 1e-6, places.shape)))


def nearest(vectors: Array, rows: Array, k: int) -> Matrix:
    """For each of some rows, its cosines with the k nearest of all rows, itself among them."""
    count, dim = vectors.shape
    units = aligned(count, width_of(dim))
    units[:, :dim] = unit_rows(vectors)
    queries = aligned(len(rows), width_of(dim))
    queries[:] = units[rows]
    index = ExactIndex(units, np.ones(count, np.float32), np.zeros(count, np.float32))
    with ThreadPool() as threads:
        return index.best(queries, k, threads)


def _main_components(units: Array) -> Array:
    centred = units - units.mean(axis=0)
    _, directions = np.linalg.eigh(centred.T @ centred)
    points = centred @ directions[:, -1] + 0j
    if directions.shape[1] > 1:
        points += 1j * (centred @ directions[:, -2])
    return np.asarray(5 * points / (np.abs(points).std() + 1e-9), complex)


def _attraction(points: Array, neighbours: Matrix) -> Array:
    starts = row_numbers(neighbours)
    ends = neighbours.indices
    gaps = points[ends] - points[starts]
    pulls = gaps / (1 + np.abs(gaps) ** 2)
    moves = np.zeros(len(points), complex)
    np.add.at(moves, starts, pulls)
    np.subtract.at(moves, ends, pulls)
    return moves


def _repulsion(points: Array, repellers: Array) -> Array:
    gaps = points - points[repellers]
    squares = np.abs(gaps) ** 2
    return np.asarray(4 * (gaps / ((0.05 + squares) * (1 + squares))).sum(axis=0))


def _eased_apart(places: Array) -> Array:
    from scipy.spatial import KDTree  # Only a report pays for this import.

    spacing = _SPACING / np.sqrt(len(places))
    ranks = list(range(2, min(len(places), 7) + 1))  # The nearest of all is the point itself.
    for _ in range(_EASING_ROUNDS if ranks else 0):
        distances, others = map(np.asarray, KDTree(places).query(places, ranks))
        overlaps = np.maximum(spacing - distances, 0) / (distances + 1e-12)
        places = places + 0.5 * (overlaps[:, :, None] * (places[:, None] - places[others])).sum(axis=1)
    return places


def _in_unit_square(places: Array) -> Array:
    middle = (places.min(axis=0) + places.max(axis=0)) / 2
    return np.asarray(0.5 + (places - middle) / (np.ptp(places, axis=0).max() + 1e-9))
