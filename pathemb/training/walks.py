"""The meta-paths that training uses where there is no task and the user names none."""

from itertools import combinations_with_replacement

import numpy as np

from pathemb.arrays import Array, column_counts, row_counts
from pathemb.graph import Graph
from pathemb.graph.metapath import Hop, Hops, hops_from, pattern
from pathemb.settings import MetaPath

_MOST_CROSSED = 4
_FEW_NODES = 50


def short_walks(graph: Graph) -> tuple[MetaPath, ...]:
    """Two steps of a random walk through each type, and one step along each relation within a type.

    Through a type with many relations, walks only go there and back, or their number would grow with the square.
    """
    walks: list[tuple[Hops, int]] = []
    for node_type in graph.nodes:
        hops = list(hops_from(graph, node_type))
        pairs = combinations_with_replacement(hops, 2) if len(hops) <= _MOST_CROSSED else zip(hops, hops, strict=True)
        walks += [((into.reversed(), out), 1 if into is out else 2) for into, out in pairs]
        walks += [((hop,), 1) for hop in hops if hop.either_way]
    walks = [(hops, ways) for hops, ways in walks if _joins_anything(hops)]
    edge_count = graph.edge_count

    def share(hops: Hops) -> float:
        """A relation of a few edges needs few samples."""
        return min(1, 10 * min(len(hop.relation) for hop in hops) * len(graph.relations) / edge_count)

    return tuple(MetaPath(pattern=pattern(hops), weight=ways * share(hops), row_power=1) for hops, ways in walks)


def _joins_anything(hops: Hops) -> bool:
    """Two relations may meet at a type and yet at none of its nodes, as where users who post never buy."""
    return (
        len(hops) == 1
        or hops[0].relation is hops[1].relation
        or bool((_has_edges(hops[0].reversed()) & _has_edges(hops[1])).any())
    )


def _has_edges(hop: Hop) -> Array:
    """Marks the nodes at the start of a hop that it leads anywhere from. No transposed matrix is needed."""
    matrix = hop.relation.matrix
    if hop.either_way:
        return np.asarray(row_counts(matrix) + column_counts(matrix) > 0)
    return np.asarray((column_counts(matrix) if hop.backwards else row_counts(matrix)) > 0)


def smoothing_rounds(graph: Graph) -> int:
    """A sparse graph needs many rounds to gather as much from around each node as a dense one does in two."""
    return max(min(round(64 * graph.node_count / graph.edge_count), 64), 2)


def weight_decay(graph: Graph) -> float:
    """The fewer edges a node has, the more its vector needs holding back."""
    decay = 0.05 * min(graph.node_count / graph.edge_count, 1) ** 0.5
    # Each node of a tiny graph gets so many samples that the full decay would wear its vector down to zero.
    return float(round(decay * min(graph.node_count / _FEW_NODES, 1), 4))
