"""Evidence for links that go both ways, as between collaborators. Such a link mostly closes a triangle.

Whether it will depends on both ends. So beside the walks from the item, it counts how the pair looks from the target.
"""

from functools import cached_property

import numpy as np

from pathemb.arrays import Array, Matrix, highest_in_row, row_counts, row_numbers
from pathemb.ranking.paths import Step

_WEDGES = 32  # Pairs of a node's neighbours that are looked up, for its clustering coefficient.
_GOLDEN = (5**0.5 - 1) / 2
_LEAST_ACTIVITY = 0.05
_MOST_RELATIVE = 2.0


class Triangles:
    """For the step along some symmetric links. A node's clustering is found when it is first a target."""

    def __init__(self, links: Step) -> None:
        self._links = links
        self._clustering = np.full(links.matrix.shape[0], np.nan, np.float32)

    def signals(self, pairs: Matrix, is_listed: Array, activities: Array) -> dict[str, Array]:
        """By name, the signals of each stored cell of `pairs`, given the activity that two steps bring to it."""
        targets = pairs.indices
        closing = _relative(activities, pairs, is_listed)
        from_target = _relative(activities * self._links.edges.calming[targets] ** 2, pairs, is_listed)
        missing = np.unique(targets[np.isnan(self._clustering[targets])])
        self._clustering[missing] = clustering(self._links.matrix, missing)
        return {
            "closes triangles": closing,
            "closes triangles, from the target": np.sqrt(from_target),
            "closes triangles with an active target": np.sqrt(closing) * self._log_activities[targets],
            "clustering": self._clustering[targets],
        }

    @cached_property
    def _log_activities(self) -> Array:
        """Of each node's links, in which the very latest count above all."""
        links = self._links
        weights = links.matrix.data / links.unit * (1 if links.recency is None else links.recency**3)
        activities = np.bincount(row_numbers(links.matrix), weights, links.matrix.shape[0])
        return np.asarray(np.log(activities + _LEAST_ACTIVITY))


def clustering(links: Matrix, nodes: Array) -> Array:
    """For each of some nodes, the share of a fixed sample of the pairs of its neighbours that are linked."""
    found = np.zeros(len(nodes), np.float32)
    degrees = row_counts(links)[nodes]
    has_pairs = degrees > 1
    if not has_pairs.any():
        return found
    degrees = degrees[has_pairs, None]
    starts = links.indptr[nodes[has_pairs], None]
    places = (np.arange(_WEDGES) + 0.5) / _WEDGES
    gaps = (np.arange(_WEDGES) + 0.5) * _GOLDEN % 1  # With the places, an evenly spread lattice.
    firsts = (places * degrees).astype(int)
    seconds = (firsts + 1 + (gaps * (degrees - 1)).astype(int)) % degrees
    weights = links[links.indices[starts + firsts].ravel(), links.indices[starts + seconds].ravel()]
    found[has_pairs] = np.mean(weights.reshape(-1, _WEDGES) > 0, axis=1)
    return found


def _relative(values: Array, pairs: Matrix, is_listed: Array) -> Array:
    """Each value as a share of the highest among its item's listed pairs."""
    return np.asarray(np.minimum(values / highest_in_row(pairs, values, is_listed, 1e-30), _MOST_RELATIVE))
