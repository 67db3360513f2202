"""How a graph differs from the one that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, compact, ones_like, row_counts, row_numbers
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.graph.matching import renumbered
from pathemb.model import Model
from pathemb.tasks.task import Task
from pathemb.training.start import old_rows


@dataclass(frozen=True, eq=False)
class Changes:
    """An edge counts as changed by how much its weight did: a new or a lost edge counts as 1.

    Attributes:
        new_nodes: How many nodes the model does not have.
        lost_nodes: How many of the model's nodes are gone.
        edges: How many edges changed.
        among_new: How many of those join two new nodes.
        novelty: For each row of the table, the changed share of its node's edges.
    """

    new_nodes: int
    lost_nodes: int
    edges: float
    among_new: int
    novelty: Array


def changes_since(old: Graph, graph: Graph) -> Changes:
    """`graph` has been conformed to `old`."""
    layout = Layout(graph)
    is_new = old_rows(graph, old) < 0
    old_relations = {relation.signature: relation for relation in old.relations}
    changed = np.zeros(layout.size)
    linked = np.zeros(layout.size)
    edges = float(old.edge_count)
    among_new = 0
    for relation in graph.relations:
        now = relation.matrix
        change = either = ones_like(now)
        if relation.signature in old_relations:
            then = renumbered(old_relations[relation.signature], old, graph).matrix
            either = compact(now.maximum(then))
            change = compact(abs(now - then).multiply(either.power(-1)))
            edges -= then.nnz  # What is left of the old count is the edges of lost nodes.
        sources = layout[relation.source]
        targets = layout[relation.target]
        changed[sources] += change.sum(axis=1)
        changed[targets] += change.sum(axis=0)
        linked[sources] += row_counts(either)
        linked[targets] += column_counts(either)
        edges += float(change.sum(dtype=np.float64))
        among_new += int(np.sum(is_new[sources][row_numbers(now)] & is_new[targets][now.indices]))
    lost_nodes = old.node_count - int(np.sum(~is_new))
    return Changes(
        int(is_new.sum()), lost_nodes, edges, among_new, (changed / np.maximum(linked, 1)).astype(np.float32)
    )


def changed_items(old: Model, graph: Graph, task: Task) -> Array:
    """Marks the items with targets that are new, or whose links have changed in any way.

    Each node gets a random mark, and an item's links add up to a sum that any change to them alters.
    """
    assert old.task
    random = np.random.default_rng(0)
    feature_marks = random.random(old.graph.node_count + 1)  # The last is that of every new node.
    target_marks = random.random(old.graph.node_count + 1)

    def sums(task: Task, layout: Layout, rows: Array) -> Array:
        def marked(matrix: Matrix, node_type: str, marks: Array) -> Array:
            return np.asarray(matrix @ marks[rows[layout[node_type]]])

        features = sum(marked(matrix, node_type, feature_marks) for node_type, matrix in task.features.items())
        return np.asarray(features + marked(task.labels, task.target_type, target_marks))

    before = old.task.items.match(task.items)
    now = sums(task, Layout(graph), old_rows(graph, old.graph))
    then = sums(old.task, Layout(old.graph), np.arange(old.graph.node_count))[before]
    is_changed = (before < 0) | ~np.isclose(now, then, rtol=1e-12, atol=0)
    return np.asarray(is_changed & (task.item_weights > 0))
