"""Building the ranking task from a graph, and finding a trained model's items in a later one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pathemb.arrays import Matrix, compact, empty, from_cells, row_numbers
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.matching import positions, respelled
from pathemb.graph.metapath import Hop, forwards, hops_from, parse
from pathemb.tasks.chronology import given_times
from pathemb.tasks.task import Task, task_of


def one_hop(graph: Graph, text: str) -> Hop:
    hop, *more = parse(graph, text)
    if more:
        raise PathembError(f"{text!r} has several hops. Name one relation, such as Paper-Author.")
    return hop


def target_hop(graph: Graph, predict: str) -> Hop:
    hop = one_hop(graph, predict)
    return forwards(hop.relation) if hop.either_way else hop


def feature_hops(graph: Graph, target: Hop, chosen: Sequence[str] | None) -> list[Hop]:
    """The links that a new item would have: none to the targets' type, and none from later items."""
    if chosen is not None:
        hops = [one_hop(graph, text) for text in chosen]
        for hop in hops:
            if hop.start != target.start or hop.relation is target.relation:
                raise PathembError(f"{hop} cannot be a feature. Choose another relation that starts at {target.start}.")
    else:
        hops = [
            hop
            for hop in hops_from(graph, target.start)
            if hop.relation is not target.relation and (hop.end != target.end or target.start == target.end)
        ]
    hops = [_towards_the_past(graph, hop) if hop.either_way else hop for hop in hops]
    # CITES and CITED_BY may both be stored. One is the other's mirror, and would show an item its own future.
    distinct: list[Hop] = []
    for hop in sorted(hops, key=lambda hop: hop.backwards):
        if not any(_mirrors(hop, other) for other in (target, *distinct)):
            distinct.append(hop)
    return distinct


def _mirrors(hop: Hop, other: Hop) -> bool:
    if not hop.start == hop.end == other.end or hop.matrix.nnz != other.matrix.nnz:
        return False
    return any(not (hop.matrix - matrix).count_nonzero() for matrix in (other.matrix, other.reversed().matrix))


def _towards_the_past(graph: Graph, hop: Hop) -> Hop:
    times = given_times(graph, hop.start)
    if times is None or not hop.relation.directed:
        return forwards(hop.relation)
    sources, targets, _ = hop.relation.edges()
    return Hop(hop.relation, backwards=bool(np.nansum(np.sign(times[targets] - times[sources])) > 0))


def build_task(graph: Graph, target: Hop, features: Sequence[Hop]) -> Task:
    if not features:
        raise PathembError(
            f"A new {target.start} would have no links to rank its {target.end} nodes by. "
            f"Give it some, for example the words of a property: --text {target.start}.title"
        )
    return Task(graph.nodes[target.start], _by_type(features), target.end, target.matrix, item_type=target.start)


def _by_type(hops: Sequence[Hop]) -> dict[str, Matrix]:
    matrices: dict[str, Matrix] = {}
    for hop in hops:
        matrices[hop.end] = compact(matrices[hop.end] + hop.matrix) if hop.end in matrices else hop.matrix
    return matrices


def task_in(graph: Graph, known: Graph, like: Task, predict: str, features: Sequence[str]) -> Task:
    """The items of a later graph, with the features and targets that they have among the nodes of a model.

    Args:
        graph: The later graph, conformed to `known`.
        known: The model's graph.
        like: The model's task.
        predict: Its hop from items to targets, or nothing if its source listed the items.
        features: Its hops from items to features.
    """
    task = task_of(graph)
    if predict and like.item_type in graph.nodes:
        items = graph.nodes[str(like.item_type)]
        hops = present_hops(graph, [predict, *features])
        labels = hops.pop(predict).matrix if predict in hops else empty(len(items), 0)
        task = Task(items, _by_type(list(hops.values())), like.target_type, labels, item_type=like.item_type)
    elif predict or task is None:
        items_type = like.item_type or "task"
        raise PathembError(f"The source has no {items_type} items. Read it as the training graph was read.")

    def renumbered(matrix: Matrix, node_type: str) -> Matrix:
        shape = matrix.shape[0], len(known.nodes[node_type])
        if not matrix.nnz:
            return empty(*shape)
        columns = positions(graph, known, node_type)[matrix.indices]
        is_known = columns >= 0
        return from_cells(row_numbers(matrix)[is_known], columns[is_known], matrix.data[is_known], shape)

    usable = {node_type: task.features[node_type] for node_type in like.features if node_type in task.features}
    items = respelled(task.items, like.items)
    return replace(task, items=items, features=usable).mapped(renumbered)


def present_hops(graph: Graph, patterns: Sequence[str]) -> dict[str, Hop]:
    """Those of some hops that a graph has. A batch of new items need not have every relation."""
    hops = {}
    for text in patterns:
        with suppress(PathembError):
            hops[text] = one_hop(graph, text)
    return hops
