"""One new item, described by the names of its features."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from pathemb.arrays import Matrix, empty, from_cells
from pathemb.errors import choose
from pathemb.features.derived import words
from pathemb.graph import Graph, Keys
from pathemb.graph.properties import split_property
from pathemb.graph.relation import check_weights
from pathemb.tasks.task import Task

Features: TypeAlias = Mapping[str, Hashable | Iterable[Hashable] | Mapping[Hashable, float]]


class _FeatureKind(NamedTuple):
    node_type: str
    is_text: bool


def one_item(graph: Graph, task: Task, features: Features) -> tuple[Task, dict[str, list[Hashable]]]:
    """An item from features by type, or from the properties that they were made of; and all the keys it was given."""
    given: dict[str, dict[Hashable, float]] = {}
    for name, value in features.items():
        node_type, is_text = _feature_kind(graph, task, name)
        values: Any = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
        if is_text:
            values = words(pl.Series([" ".join(map(str, values))]))[0]
        given.setdefault(node_type, {}).update(values if isinstance(values, Mapping) else dict.fromkeys(values, 1.0))
    matrices = {node_type: _row(graph, node_type, weighted) for node_type, weighted in given.items()}
    item = Task(Keys([0]), matrices, task.target_type, empty(1, task.labels.shape[1]))
    return item, {node_type: list(weighted) for node_type, weighted in given.items()}


def _row(graph: Graph, node_type: str, weighted: Mapping[Hashable, float]) -> Matrix:
    keys = list(weighted)
    weights = check_weights(list(weighted.values()), lambda n: f"The feature {keys[n]!r}")
    found = graph.nodes[node_type].match(graph.spelled(node_type, keys))
    known = found >= 0
    return from_cells(np.zeros(known.sum()), found[known], weights[known], (1, len(graph.nodes[node_type])))


def _feature_kind(graph: Graph, task: Task, name: str) -> _FeatureKind:
    """What the name of a node type, a relation or a property stands for."""
    texts = [split_property(spec)[1] for spec in graph.provenance.reading.text]
    choices = {
        relation.name: _FeatureKind(relation.target, relation.name in texts and relation.target in graph.derived)
        for relation in graph.relations
        if relation.source == task.item_type and relation.target in task.features
    }
    choices |= {node_type: _FeatureKind(node_type, is_text=False) for node_type in task.features}
    return choices[choose("kind of feature", name, choices)]
