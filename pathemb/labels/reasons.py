"""Why a node got a label: the view that spoke most for it, and a node at the end of that view's path."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, row_counts, row_numbers
from pathemb.graph import Graph
from pathemb.graph.metapath import Hops, hops_from, pattern
from pathemb.graph.relation import quoted
from pathemb.labels.views import Subject, View

NO_SOURCE = -1
NO_WITNESS = -1


@dataclass(frozen=True)
class Source:
    """A view, as a saved model remembers it.

    Attributes:
        path: Its meta-path, or empty text if it shows a node's own properties.
        end_type: The node type at which it ends.
        subject: What it sees there.
        properties: The properties that it sees, if any.
        share: Its share of all that the views add to the log-odds.
    """

    path: str
    end_type: str
    subject: Subject
    properties: tuple[str, ...]
    share: float

    @property
    def description(self) -> str:
        if self.subject == "labels":
            return f"The labels along {self.path}"
        if self.subject == "nodes":
            return f"The {self.end_type} nodes along {self.path}"
        names = ", ".join(self.properties)
        return f"The values of {names} along {self.path}" if self.path else f"Its own {names}"


def source_of(graph: Graph, node_type: str, view: View, share: float) -> Source:
    hops = view.hops
    subject = view.subject
    properties = view.properties
    if hops and hops[-1].end in graph.anchor_types:
        # Anchors mean nothing to people, who know only the property that they were made from.
        subject = "values"
        properties = (hops[-1].relation.name,)
        hops = hops[:-1]
    if not hops:
        return Source("", node_type, subject, properties, share)
    return Source(_spelled(graph, hops), hops[-1].end, subject, properties, share)


def _spelled(graph: Graph, hops: Hops) -> str:
    """``Author-Paper-Venue`` if that says it all, and otherwise the path with its relations."""
    for hop in hops:
        choices = [other for other in hops_from(graph, hop.start) if other.end == hop.end]
        is_one_way = hop.start == hop.end and not hop.either_way
        if len(choices) > 1 or is_one_way:
            return pattern(hops)
    return "-".join(map(quoted, [hops[0].start, *(hop.end for hop in hops)]))


class StrongestViews:
    """Keeps track, for each node and label, of the view that has spoken most for it."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.views = np.full(shape, NO_SOURCE, np.int32)
        self._strengths = np.zeros(shape, np.float32)

    def offer(self, number: int, view: View, contribution: Array) -> None:
        # A short path is easier to follow, so a long one must say more to be named.
        strengths = contribution / max(len(view.hops), 1)
        stronger = (strengths > self._strengths) & view.reach[:, None]
        self.views[stronger] = number
        self._strengths[stronger] = strengths[stronger]


def find_witnesses(view: View, end_scores: Array, nodes: Array, labels: Array) -> Array:
    """For each pair of a node and a label, a node at the end of the path that speaks for the label, if there is one.

    It is found by taking, at each hop, the edge along which most of the score arrived.
    """
    steps = view.chain.factors
    arriving = [end_scores]
    for step in reversed(steps[1:]):
        arriving.insert(0, step @ arriving[0])
    witnesses = np.empty(len(nodes), np.int32)
    for label in np.unique(labels):
        asked = labels == label
        found = nodes[asked]
        for step, scores in zip(steps, arriving, strict=True):
            found = _best_neighbours(step, scores[:, label], found)  # type: ignore[arg-type]
        speaks_for_it = (found != NO_WITNESS) & (end_scores[found, label] > 0)
        witnesses[asked] = np.where(speaks_for_it, found, NO_WITNESS)
    if view.hops[0].start == view.hops[-1].end:
        witnesses[witnesses == nodes] = NO_WITNESS
    return witnesses


def _best_neighbours(step: Matrix, scores: Array, nodes: Array) -> Array:
    """For each node, the neighbour whose weighted score is highest. A hub's edges are gone through only once."""
    distinct, place_of = np.unique(nodes, return_inverse=True)
    edges = step[np.maximum(distinct, 0)]
    brought = edges.data * scores[edges.indices]
    linked = row_counts(edges) > 0
    most = np.zeros(len(distinct), np.float32)
    most[linked] = np.maximum.reduceat(brought, edges.indptr[:-1][linked])

    rows = row_numbers(edges)
    is_best = brought == most[rows]
    best = np.full(len(distinct), NO_WITNESS, np.int32)
    np.maximum.at(best, rows[is_best], edges.indices[is_best])
    best[distinct == NO_WITNESS] = NO_WITNESS
    return best[place_of]
