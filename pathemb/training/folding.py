"""Vectors for the nodes that join a smoothed model, where gradient steps would undo the smoothing.

New nodes start at random and are averaged with their neighbours for a few rounds, so that a group of them comes to
agree. A mean of neighbours is blurred beside a trained vector, the more so the more neighbours there are. So a linear
map from the one to the other is fitted on the old nodes, and sharpens the result.
"""

import numpy as np

from pathemb.arrays import Array, reciprocal, unit_rows
from pathemb.graph import Graph
from pathemb.graph.layout import Layout, degrees
from pathemb.threads import ThreadPool
from pathemb.training.smoothing import neighbour_means

_ROUNDS = 8
_INERTIA = 0.5
_MOST_EXAMPLES = 20_000
_RIDGE = 1.0  # Pulls the map towards leaving the mean as it is.


def fold_in(graph: Graph, table: Array, known: Array, novelty: Array, threads: ThreadPool) -> None:
    """Gives the linked nodes that are not `known` a vector, and marks them. Known ones move by their `novelty`."""
    layout = Layout(graph)
    weights = reciprocal(np.sqrt(degrees(graph)))  # Hubs count for less, as in smoothing.
    is_new = ~known & (weights > 0)

    def means_round(node_type: str, nodes: Array) -> tuple[Array, Array]:
        rows, means = neighbour_means(graph, table, weights, node_type, nodes, threads)
        return rows, unit_rows(means)

    for _ in range(_ROUNDS):
        for node_type in graph.nodes:
            rows, means = means_round(node_type, np.flatnonzero(is_new[layout[node_type]]))
            table[rows] = unit_rows(means + _INERTIA * table[rows])

    steps = np.where(is_new, 1, novelty)
    for node_type in graph.nodes:
        old_nodes = np.random.default_rng(0).permutation(np.flatnonzero(known[layout[node_type]]))
        rows, means = means_round(node_type, old_nodes[:_MOST_EXAMPLES])
        sharpening = _fitted_map(means, table[rows])
        rows, means = means_round(node_type, np.flatnonzero(steps[layout[node_type]]))
        table[rows] = unit_rows(table[rows] + steps[rows, None] * (unit_rows(means @ sharpening) - table[rows]))
    known |= is_new


def _fitted_map(means: Array, vectors: Array) -> Array:
    ridge = _RIDGE * np.eye(means.shape[1])
    return np.linalg.solve(means.T @ means + ridge, means.T @ vectors + ridge).astype(np.float32)
