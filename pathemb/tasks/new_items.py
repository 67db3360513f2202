"""One new item, described by the names of its features and of the targets that it has already."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from pathemb.arrays import Array, Matrix, compact, empty, from_cells
from pathemb.errors import choose
from pathemb.features.dense import describe
from pathemb.features.derived import words
from pathemb.graph import Graph, Keys
from pathemb.graph.properties import split_property
from pathemb.graph.relation import check_weights
from pathemb.graph.times import parse_times
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task

Features: TypeAlias = Mapping[str, Hashable | Iterable[Hashable] | Mapping[Hashable, float]]


class _Meaning(NamedTuple):
    role: Literal["keys", "text", "known targets", "time", "dense"]
    node_type: str


class Given(NamedTuple):
    """Some keys of one type that came with an item, and the position of each among the nodes, or -1."""

    node_type: str
    keys: list[Hashable]
    positions: Array


def one_item(graph: Graph, question: Question, features: Features) -> tuple[Task, list[Given]]:
    """An item from what is known of it, by node type, relation or property; and all the keys that were given."""
    given: dict[str, dict[Hashable, float]] = {}
    targets: dict[Hashable, float] = {}
    anchors: dict[str, Matrix] = {}
    embeddings: dict[str, Array] = {}
    times = None
    for typed, value in features.items():
        name, (role, node_type) = _meaning(question, typed)
        for each in graph.dense:
            if (each.node_type, each.name) == (question.item_type, name):
                embeddings[name], links = describe(each, value)
                anchors[each.anchor_type] = compact(anchors.get(each.anchor_type, empty(*links.shape)) + links)
        if role == "dense":
            continue
        values: Any = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
        if role == "time":
            times = parse_times(pl.Series(list(values)[-1:]), name)
            continue
        if role == "text":
            values = words(pl.Series([" ".join(map(str, values))]))[0]
        weighted = values if isinstance(values, Mapping) else dict.fromkeys(values, 1.0)
        (targets if role == "known targets" else given.setdefault(node_type, {})).update(weighted)
    matrices = {}
    keys = []
    for node_type, weighted in given.items():
        matrices[node_type], found = _row(graph, node_type, weighted)
        keys.append(found)
    matrices |= {hop.end: anchors[hop.end] for hop in question.features if hop.end in anchors}
    labels, found = _row(graph, question.target_type, targets)
    keys.append(found)
    item = Task(
        Keys([0]), matrices, question.target_type, labels, times=times, embeddings=embeddings, nodes=graph.nodes
    )
    return item, keys


def _row(graph: Graph, node_type: str, weighted: Mapping[Hashable, float]) -> tuple[Matrix, Given]:
    keys = list(weighted)
    weights = check_weights(list(weighted.values()), lambda n: f"The feature {keys[n]!r}")
    found = graph.nodes[node_type].match(graph.spelled(node_type, keys))
    known = found >= 0
    row = from_cells(np.zeros(known.sum()), found[known], weights[known], (1, len(graph.nodes[node_type])))
    return row, Given(node_type, keys, found)


def _meaning(question: Question, name: str) -> tuple[str, _Meaning]:
    """The name of a node type, a relation or a property as the graph spells it, and what it stands for."""
    graph = question.graph
    reading = graph.provenance.reading
    texts = [split_property(spec)[1] for spec in reading.text]
    choices = {question.target_type: _Meaning("known targets", question.target_type)}
    if len(question.path) == 1:
        choices[question.path[0].relation.name] = choices[question.target_type]
    if reading.time and graph.node_times(question.item_type) is not None:
        choices[split_property(reading.time)[1]] = _Meaning("time", question.item_type)
    choices |= {
        each.name: _Meaning("dense", each.anchor_type) for each in graph.dense if each.node_type == question.item_type
    }
    named = [hop for hop in question.features if hop.end not in graph.anchor_types]
    for hop in named:
        is_text = hop.relation.name in texts and hop.end in graph.derived
        choices[hop.relation.name] = _Meaning("text" if is_text else "keys", hop.end)
    choices |= {hop.end: _Meaning("keys", hop.end) for hop in named}
    name = choose("kind of feature", name, choices)
    return name, choices[name]
