"""A 2-D map of vectors in which near neighbours stay near, after UMAP (McInnes, Healy and Melville, 2018)."""

import numpy as np

from pathemb.arrays import Array, aligned, row_numbers, unit_rows, width_of
from pathemb.ranking.index import ExactIndex
from pathemb.threads import ThreadPool

_NEIGHBOURS, _REPELLERS, _ROUNDS = 8, 12, 150


def project(vectors: Array) -> Array:
    """Places in the unit square. Points are complex numbers while they move."""
    count, dim = vectors.shape
    units = aligned(count, width_of(dim))
    units[:, :dim] = unit_rows(vectors)
    with ThreadPool() as threads:
        nearest = ExactIndex(units, np.ones(count, np.float32), np.zeros(count, np.float32)).best(
            units, _NEIGHBOURS + 1, threads
        )
    starts, ends = row_numbers(nearest), nearest.indices
    random, centred = np.random.default_rng(0), units - units.mean(axis=0)
    across, down = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]).T
    points = (across + 1j * down) * 5 / (np.hypot(across, down).std() + 1e-9) + random.normal(0, 0.01, count)
    for pace in np.linspace(1, 0.02, _ROUNDS):
        gaps = points[ends] - points[starts]
        pulls = gaps / (1 + np.abs(gaps) ** 2)
        moves = np.zeros(count, complex)
        np.add.at(moves, starts, pulls)
        np.subtract.at(moves, ends, pulls)
        gaps = points - points[random.integers(count, size=(_REPELLERS, count))]
        squares = np.abs(gaps) ** 2
        moves += 4 * (gaps / ((0.05 + squares) * (1 + squares))).sum(axis=0)
        points += pace * moves / np.maximum(np.abs(moves), 2)
    places = np.column_stack([points.real, points.imag])
    return np.asarray((places - places.min(axis=0)) / (np.ptp(places, axis=0).max() + 1e-9))
