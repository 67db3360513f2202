"""The nodes whose vectors are nearest to one node's."""

from collections.abc import Sequence

import numpy as np

from pathemb.arrays import Array, best_first, empty, from_cells, ones_like, reciprocal, row_norms, unit_rows
from pathemb.graph import Graph
from pathemb.graph.metapath import pattern
from pathemb.ranking.index import ExactIndex
from pathemb.tasks.exclusions import Exclusions, excluded_path
from pathemb.tasks.question import reach
from pathemb.threads import ThreadPool


def cosine_index(vectors: Array, is_trained: Array) -> ExactIndex:
    return ExactIndex(vectors, reciprocal(row_norms(vectors)), np.where(is_trained, np.float32(0), -np.inf))


def reached_from(graph: Graph, node_type: str, position: int, among: str, patterns: Sequence[str]) -> Exclusions:
    """A node itself, and the nodes of the type `among` that some paths reach from it."""
    node = from_cells([0], [position], None, (1, len(graph.nodes[node_type])))
    exclusions = Exclusions(node if among == node_type else empty(1, len(graph.nodes[among])))
    for text in patterns:
        path = excluded_path(graph, text, node_type, among)
        exclusions = exclusions.adding(reach([node, *(ones_like(hop.matrix) for hop in path)], pattern(path)))
    return exclusions


def nearest(index: ExactIndex, vector: Array, k: int, exclusions: Exclusions) -> tuple[Array, Array]:
    """The positions and cosines of the k nearest rows, the nearest first."""
    with ThreadPool() as threads:
        found = index.best(unit_rows(vector[None]), k, threads, exclusions)
    cells, _ = best_first(found, k)
    return found.indices[cells], found.data[cells]
