"""Holding items out, so that nothing that is built from the rest has seen them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, keep_cells, row_counts, row_numbers
from pathemb.graph import Graph, Relation
from pathemb.tasks.chronology import ages, weigh_by_recency
from pathemb.tasks.task import Task

_HELD_SHARE = 0.15
_MOST_HELD = 2000
_LEAST_HELD = 20


@dataclass(frozen=True, eq=False)
class Split:
    """`graph` and `task` keep every node's position, but no link of a `held` item. `order` says what chose those."""

    graph: Graph
    task: Task
    held: Task
    order: str


def hold_out(graph: Graph, task: Task, *, seed: int, recency: float, with_edges: bool) -> Split | None:
    """The latest items, or random ones where they have no order. None if too few can be scored.

    Args:
        seed: Chooses among items of one age.
        recency: How much more the later of the remaining items weigh.
        with_edges: Whether the remaining graph needs its edges. Without paths it does not, which saves a copy.
    """
    latest_first = np.random.default_rng(seed).permutation(task.labelled)
    age = ages(graph, task, use_targets=False)
    if age is not None:
        latest_first = latest_first[np.argsort(age[latest_first], kind="stable")]
    held_rows = np.sort(latest_first[: min(round(len(latest_first) * _HELD_SHARE), _MOST_HELD)])
    held = task.take(held_rows)
    hidden = _hidden_nodes(graph, held)

    def without_hidden(matrix: Matrix, node_type: str) -> Matrix:
        return keep_cells(matrix, ~hidden[node_type][matrix.indices])

    # An item without targets takes no part in training, so the held-out items' own features can stay where they are.
    rest = task.mapped(without_hidden)
    rest = replace(rest, labels=keep_cells(rest.labels, ~np.isin(row_numbers(rest.labels), held_rows)))
    held = _scorable(held.mapped(without_hidden), rest)
    if len(held.items) < _LEAST_HELD:
        return None

    def pruned(relation: Relation) -> Relation:
        if not with_edges:
            return relation.with_edges(np.zeros(len(relation), bool))
        from_hidden = np.repeat(hidden[relation.source], row_counts(relation.matrix))
        return relation.with_edges(~(from_hidden | hidden[relation.target][relation.matrix.indices]))

    order = "time" if graph.provenance.reading.time else "links"
    graph = Graph(graph.nodes, tuple(map(pruned, graph.relations)), graph.properties, graph.derived, graph.provenance)
    return Split(graph, weigh_by_recency(graph, rest, recency), held, "random" if age is None else order)


def _hidden_nodes(graph: Graph, held: Task) -> Mapping[str, Array]:
    """For each node type, a mask of the nodes that are held-out items."""
    hidden = {node_type: np.zeros(len(keys), bool) for node_type, keys in graph.nodes.items()}
    if held.item_type:
        nodes = graph.nodes[held.item_type].find(held.items)
        hidden[held.item_type][nodes[nodes >= 0]] = True
    return hidden


def _scorable(held: Task, rest: Task) -> Task:
    """As in a test, only targets and features that training will have seen can count."""
    is_known = column_counts(rest.labels) > 0
    held = replace(held, labels=keep_cells(held.labels, is_known[held.labels.indices]))
    known_weight = sum(
        matrix @ (rest.frequency(rest.features[node_type]) > 0) for node_type, matrix in held.features.items()
    )
    return held.take(np.flatnonzero((row_counts(held.labels) > 0) & (known_weight > 0)))
