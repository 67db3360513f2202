"""A model's items as a later graph has them, or as another model numbers them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import Array, Matrix, compact, empty, from_cells, keep_cells, row_counts, row_numbers
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys
from pathemb.graph.matching import respelled
from pathemb.graph.metapath import Hop, Hops
from pathemb.tasks.building import one_hop, target_path
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task, task_of


@dataclass(frozen=True, eq=False)
class LaterItems:
    """The items of a later graph, over the nodes of a model, and what could not be matched.

    Attributes:
        task: The items with the features and targets that the later graph gives them.
        unknown_targets: For each item, how many of its targets the model has no node for.
        unknown_features: How many links lead to features that the model has no node for.
        missing: The model's relations that the later graph lacks.
    """

    task: Task
    unknown_targets: Array
    unknown_features: int
    missing: tuple[str, ...] = ()


def later_items(graph: Graph, known: Graph, like: Task, predict: str, features: tuple[str, ...]) -> LaterItems:
    """The items of a later graph. A batch of new items need not have every relation.

    Args:
        graph: The later graph, conformed to `known`.
        known: The model's graph.
        like: The model's task.
        predict: Its path from items to targets, or nothing if its source listed the items.
        features: Its hops from items to features.
    """
    task = task_of(graph)
    missing: list[str] = []
    if predict and like.item_type in graph.nodes:
        task, missing = _predicted(graph, like, predict, features)
        own = (each for each in graph.dense if each.is_embedding and each.node_type == like.item_type)
        task = replace(task, embeddings={each.name: each.vectors for each in own})
    elif predict or task is None:
        items_type = like.item_type or "task"
        raise PathembError(f"The source has no {items_type} items. Read it as the training graph was read.")
    task = replace(task, items=respelled(task.items, like.items), nodes=graph.nodes)
    matched = _renumbered(task, graph.nodes, known, like)
    lost = sum(task.features[node_type].nnz - matrix.nnz for node_type, matrix in matched.features.items())
    return LaterItems(matched, row_counts(task.labels) - row_counts(matched.labels), lost, tuple(missing))


def adopted(items: Task, known: Graph, like: Task) -> Task:
    """Items from anywhere, with their columns numbered as a model's graph numbers its nodes."""
    if not isinstance(items, Task):
        raise PathembError(f"The items are a {type(items).__name__}. Get them from model.items().")
    if items.nodes is known.nodes:
        return items
    if items.target_type != like.target_type or items.item_type not in (None, like.item_type):
        raise PathembError(
            f"These items are for ranking {items.target_type} nodes of a {items.item_type or 'listed item'}, which "
            "is another question than this model's. Get them from model.items()."
        )
    if items.nodes is not None:
        # Another model's embeddings are scaled in another way.
        bare = replace(items, items=respelled(items.items, like.items), embeddings={})
        return _renumbered(bare, items.nodes, known, like)
    widths = {name: matrix.shape[1] for name, matrix in (*items.features.items(), (items.target_type, items.labels))}
    if any(name not in known.nodes or width != len(known.nodes[name]) for name, width in widths.items()):
        raise PathembError("These items were made for another graph than this model's. Get them from model.items().")
    return items


def with_what_is_known(items: Task, like: Task) -> Task:
    """The items with the targets that a model knows them to have. One without features gets the model's."""
    known = as_known(items, like)
    has_features = np.zeros(len(items.items), bool)
    for matrix in items.features.values():
        has_features |= row_counts(matrix) > 0
    return replace(preferring(known, items, ~has_features), labels=compact(items.labels.maximum(known.labels)))


def preferring(known: Task, items: Task, is_preferred: Array) -> Task:
    """The `items`, of which the marked ones have their `known` features, as does a type that `items` lacks."""
    features = dict(known.features)
    for node_type, given in items.features.items():
        stored = keep_cells(features[node_type], is_preferred[row_numbers(features[node_type])])
        features[node_type] = compact(stored + keep_cells(given, ~is_preferred[row_numbers(given)]))
    times = items.times
    if known.times is not None:
        times = known.times if times is None else np.where(np.isnan(times), known.times, times)
    return replace(items, features=features, times=times)


def as_known(items: Task, like: Task) -> Task:
    """The same items as a model's task has them. One that it lacks has no feature and no target."""
    found = like.items.find(items.items)
    is_known = found >= 0
    choice = from_cells(np.flatnonzero(is_known), found[is_known], None, (len(found), len(like.items)))

    def chosen(matrix: Matrix, _: str) -> Matrix:
        rows = compact(choice @ matrix)
        rows.sort_indices()
        return rows

    times = None if like.times is None else np.where(is_known, like.times[found], np.nan)
    return replace(replace(like, negatives=None).mapped(chosen), items=items.items, weights=None, times=times)


def _predicted(graph: Graph, like: Task, predict: str, features: tuple[str, ...]) -> tuple[Task, list[str]]:
    """The task of a later graph, and the patterns that it lacks."""
    hops: dict[str, Hop] = {}
    path: Hops = ()
    for text in features:
        with suppress(PathembError):
            hops[text] = one_hop(graph, text)
    with suppress(PathembError):
        path = target_path(graph, predict)
    question = Question(graph, path, tuple(hops.values()))
    missing = [text for text in features if text not in hops]
    if path:
        return question.task(), missing
    item_type = str(like.item_type)
    items = graph.nodes[item_type]
    labels = empty(len(items), 0)
    times = graph.node_times(item_type)
    task = Task(items, question.feature_matrices(), like.target_type, labels, item_type=item_type, times=times)
    return task, [predict, *missing]


def _renumbered(task: Task, nodes: Mapping[str, Keys], known: Graph, like: Task) -> Task:
    """A task over `nodes` as one over the nodes of `known`, without the links that reach any other node."""

    def renumbered(matrix: Matrix, node_type: str) -> Matrix:
        shape = matrix.shape[0], len(known.nodes[node_type])
        if not matrix.nnz:
            return empty(*shape)
        columns = known.nodes[node_type].match(nodes[node_type])[matrix.indices]
        is_known = columns >= 0
        return from_cells(row_numbers(matrix)[is_known], columns[is_known], matrix.data[is_known], shape)

    usable = {node_type: task.features[node_type] for node_type in like.features if node_type in task.features}
    return replace(task, features=usable, nodes=known.nodes).mapped(renumbered)
