"""Choosing the meta-paths to draw on. The choice sees which nodes have labels, but not what the labels are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import Hop, Hops, hops_from, parse, reverse
from pathemb.labels.known import KnownLabels

_MOST_HOPS = 6
_MOST_PATHS = 48
_MOST_FIRST_HOPS = 128
_MOST_CANDIDATES = 256  # Of each length.
_ALWAYS_HOPS = 2  # Paths this short are taken whatever they cost.
_LEAST_BUDGET = 6e8  # Edges walked, times the columns carried along them.
_BUDGET_PER_EDGE = 6
_FEW_NODES = 100
_LEAST_REACH = 0.02


@dataclass(frozen=True, eq=False)
class Path:
    """A meta-path from the labelled type, and which nodes of that type it leads anywhere from."""

    hops: Hops
    reach: Array

    @property
    def edges(self) -> int:
        return sum(len(hop.relation) for hop in self.hops)


def choose_paths(graph: Graph, known: KnownLabels, columns: int) -> list[Path]:
    """The shortest paths, as many as a budget of work allows. Among equals, those that reach most nodes come first.

    Args:
        graph: The graph.
        known: The labels, at whose node type the paths start.
        columns: How many scores will be carried along each edge.
    """
    budget = max(_LEAST_BUDGET / columns, _BUDGET_PER_EDGE * graph.edge_count)
    labelled = np.zeros(len(graph.nodes[known.node_type]), bool)
    labelled[known.nodes] = True

    chosen = _best_first([(hop,) for hop in _first_hops(graph, known.node_type)], labelled)[:_MOST_FIRST_HOPS]
    budget -= sum(path.edges for path in chosen)
    most = max(_MOST_PATHS, len(chosen) + _MOST_PATHS // 2)
    latest = list(chosen)
    for length in range(2, _MOST_HOPS + 1):
        extensions = (hops for path in latest for hops in _extensions(graph, path.hops))
        candidates = _best_first(islice(extensions, _MOST_CANDIDATES), labelled) if len(chosen) < most else []
        latest = []
        for path in candidates:
            if len(chosen) < most and (length <= _ALWAYS_HOPS or path.edges <= budget):
                chosen.append(path)
                latest.append(path)
                budget -= path.edges
    return chosen


def named_paths(graph: Graph, node_type: str, patterns: Sequence[str]) -> list[Path]:
    """The paths that a user chose. Each must start or end at the labelled type."""
    paths = []
    for text in patterns:
        hops = parse(graph, text)
        if hops[0].start != node_type:
            hops = reverse(hops)
        if hops[0].start != node_type:
            raise PathembError(f"The path {text!r} says nothing about {node_type} nodes. Start it at {node_type}.")
        paths.append(Path(hops, _reach(hops)))
    return paths


def _best_first(candidates: Iterable[Hops], labelled: Array) -> list[Path]:
    paths = (Path(hops, _reach(hops)) for hops in candidates)
    useful = [path for path in paths if _is_useful(path, labelled)]
    return sorted(useful, key=lambda path: (-_rough_share(path.reach), path.edges))


def _first_hops(graph: Graph, node_type: str) -> Iterator[Hop]:
    """To cite and to be cited may say different things, so a directed relation is also walked each way alone."""
    for hop in hops_from(graph, node_type):
        yield hop
        if hop.either_way and hop.relation.directed:
            yield Hop(hop.relation)
            yield Hop(hop.relation, backwards=True)


def _extensions(graph: Graph, hops: Hops) -> list[Hops]:
    """A type with few nodes, such as a venue, ends a path: a weight for each says all that lies beyond it."""
    last = hops[-1]
    few = min(_FEW_NODES, len(graph.nodes[hops[0].start]) / 10)
    if len(graph.nodes[last.end]) < few or (last.start == last.end and not last.either_way):
        return []
    return [(*hops, hop) for hop in hops_from(graph, last.end)]


def _rough_share(marks: Array) -> float:
    """To one significant digit, so that paths with much the same reach are told apart by their cost."""
    return float(f"{marks.mean():.1g}")


def _reach(hops: Hops) -> Array:
    reached = np.ones(hops[-1].matrix.shape[1], bool)
    for hop in reversed(hops):
        reached = hop.matrix @ reached.astype(np.float32) > 0
    return reached


def _is_useful(path: Path, labelled: Array) -> bool:
    """Links that only labelled nodes have may restate the label. They would flatter validation, and predict nothing."""
    among_labelled = path.reach[labelled].mean()
    if labelled.all() or not among_labelled:
        return bool(among_labelled)
    return bool(path.reach[~labelled].mean() >= _LEAST_REACH * among_labelled)
