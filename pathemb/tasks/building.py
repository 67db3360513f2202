"""From the settings `predict` and `features` to a question of a graph."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pathemb.arrays import ones_like
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import Hop, Hops, forwards, hops_from, parse
from pathemb.tasks.question import Question, listed_question
from pathemb.tasks.restating import restatements
from pathemb.tasks.task import Task

_MOSTLY = 0.5
_LEAST_SORTED = 50


def ask(graph: Graph, predict: str, features: Sequence[str] | None) -> Question:
    """The question that `predict` names. Unless they are chosen, its features are the links that a new item has."""
    bare = Question(graph, target_path(graph, predict), ())
    hops = _usual_features(bare) if features is None else _chosen_features(bare, features)
    hops = [_towards_the_past(graph, hop) if hop.either_way else hop for hop in hops]
    # CITES and CITED_BY may both be stored. One is the other's mirror, and would show an item its own future.
    distinct: list[Hop] = []
    for hop in sorted(hops, key=lambda hop: hop.backwards):
        if not any(_mirrors(hop, other) for other in distinct):
            distinct.append(hop)
    return replace(bare, features=tuple(distinct))


def question_of(graph: Graph, task: Task, predict: str, features: Sequence[str]) -> Question:
    """The question behind a task, given the resolved settings that it was built by, or none if it came as lists."""
    if predict:
        hops = tuple(one_hop(graph, text) for text in features)
        question = Question(graph, target_path(graph, predict), hops, built=task)
    else:
        question = listed_question(graph, task)
    if task.weights is None:
        return question
    items = question.graph.nodes[question.item_type]
    order = np.full(len(items), np.nan)
    order[slice(None) if predict else items.find(task.items)] = task.weights
    return replace(question, item_order=order)


def one_hop(graph: Graph, text: str) -> Hop:
    hop, *more = parse(graph, text)
    if more:
        raise PathembError(f"{text!r} has several hops. Name one relation, such as Paper-Venue.")
    return hop


def target_path(graph: Graph, predict: str) -> Hops:
    """A relation within a type is predicted the way that it points, unless its direction means nothing.

    That is so if it is written in full without an arrow, as in Cypher, or if it merely points to the larger key.
    """
    path = parse(graph, predict)
    first = path[0]
    if len(path) > 1 or not first.either_way:
        return path
    is_spelled_out = predict.lstrip().startswith("(") and "[" in predict
    return path if is_spelled_out or _is_sorted_edge_list(graph) else (forwards(first.relation),)


def _is_sorted_edge_list(graph: Graph) -> bool:
    """Whether the graph is one relation with the smaller key first in each edge, as undirected ones are written."""
    relation, *others = graph.relations
    if others or len(relation) < _LEAST_SORTED or graph.provenance.reading.time:
        return False
    texts = graph.nodes[relation.source].texts()
    numbers = texts.cast(pl.Int64, strict=False)
    places = (texts if numbers.has_nulls() else numbers).rank("min").to_numpy()
    sources, targets, _ = relation.edges()
    return bool((places[sources] <= places[targets]).all())


def _usual_features(question: Question) -> list[Hop]:
    """None that leads to the targets' type, and none that says again what is to be predicted."""
    unusable = {hop.relation for hop in question.path} | {each.relation for each in restatements(question)}
    return [
        hop
        for hop in hops_from(question.graph, question.item_type)
        if hop.relation not in unusable and (hop.end != question.target_type or question.is_within_type)
    ]


def _chosen_features(question: Question, texts: Sequence[str]) -> list[Hop]:
    hops = [one_hop(question.graph, text) for text in texts]
    for hop in hops:
        if hop.start != question.item_type or hop.relation is question.path[0].relation:
            raise PathembError(
                f"{hop} cannot be a feature. Choose another relation that starts at {question.item_type}."
            )
    return hops


def _mirrors(hop: Hop, other: Hop) -> bool:
    if not hop.start == hop.end == other.end or not (smaller := min(hop.matrix.nnz, other.matrix.nnz)):
        return False
    larger = max(hop.matrix.nnz, other.matrix.nnz)
    own = ones_like(hop.matrix)
    is_copy = own.multiply(other.matrix).nnz >= _MOSTLY * larger
    return bool(is_copy or own.multiply(other.reversed().matrix).nnz >= _MOSTLY * smaller)


def _towards_the_past(graph: Graph, hop: Hop) -> Hop:
    times = graph.node_times(hop.start)
    if times is None or not hop.relation.directed:
        return forwards(hop.relation)
    sources, targets, _ = hop.relation.edges()
    return Hop(hop.relation, backwards=bool(np.nansum(np.sign(times[targets] - times[sources])) > 0))
