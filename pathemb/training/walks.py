"""The meta-paths that training uses where there is no task and the user names none."""

from itertools import combinations_with_replacement

from pathemb.graph import Graph
from pathemb.graph.metapath import Hops, hops_from, pattern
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
    edge_count = graph.edge_count

    def share(hops: Hops) -> float:
        """A relation of a few edges needs few samples."""
        return min(1, 10 * min(len(hop.relation) for hop in hops) * len(graph.relations) / edge_count)

    return tuple(MetaPath(pattern=pattern(hops), weight=ways * share(hops), row_power=1) for hops, ways in walks)


def smoothing_rounds(graph: Graph) -> int:
    """A sparse graph needs many rounds to gather as much from around each node as a dense one does in two."""
    return max(min(round(64 * graph.node_count / graph.edge_count), 64), 2)


def weight_decay(graph: Graph) -> float:
    """The fewer edges a node has, the more its vector needs holding back."""
    decay = 0.05 * min(graph.node_count / graph.edge_count, 1) ** 0.5
    # Each node of a tiny graph gets so many samples that the full decay would wear its vector down to zero.
    return float(round(decay * min(graph.node_count / _FEW_NODES, 1), 4))
