"""The order of a task's items in time: from a property, or else from the links between them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from pathemb.arrays import Array, Matrix, column_counts, ones_like, reciprocal, row_counts, row_numbers
from pathemb.graph import Graph
from pathemb.tasks.task import Task

_FEATURE_PULL = 0.02
_TARGET_PULL = 0.1
_LEAST_ACYCLIC = 0.5  # Links that mostly lie on cycles, such as friendships, say nothing about time.


class _Springs(NamedTuple):
    """Springs that join each item to the mean of the items with which it shares a node."""

    links: Matrix
    stiffness: Array
    shares: Array


def weigh_by_recency(graph: Graph, task: Task, recency: float) -> Task:
    """The task with the latest item weighing 1 and the oldest exp(-recency): later items show who is active now."""
    age = ages(graph, task) if recency else None
    return task if age is None else replace(task, weights=np.exp(-np.float32(recency) * age))


def ages(graph: Graph, task: Task) -> Array | None:
    """For each item, the share of items that are later; None where the items have no order."""
    times = graph.node_times(task.item_type) if task.item_type else None
    if times is not None and task.item_type:
        times = np.append(times, np.nan)[graph.nodes[task.item_type].find(task.items)]
    elif (times := estimated_order(graph, task, use_targets=True)) is None:
        return None
    later: pl.Series = pl.Series(times).fill_nan(None).rank(descending=True) / np.isfinite(times).sum()
    return later.fill_null(0.5).to_numpy().astype(np.float32)


def estimated_order(graph: Graph, task: Task, *, use_targets: bool = False) -> Array | None:
    """SpringRank (De Bacco, Larremore and Moore, 2018): an item is a step later than those it links to.

    Weak springs also join items that share a feature or a target, which places those that have no links.
    """
    own = task.own_nodes(graph.nodes)
    if own is None or task.item_type is None:
        return None
    links = ones_like((task.features[task.item_type] @ own.T).tocsr())
    component = connected_components(links, connection="strong")[1]
    if not links.nnz or np.mean(component[row_numbers(links)] != component[links.indices]) < _LEAST_ACYCLIC:
        return None
    shared = [matrix for node_type, matrix in task.features.items() if node_type != task.item_type]
    springs = [_springs(matrix, _FEATURE_PULL) for matrix in shared]
    if use_targets:
        springs.append(_springs(task.labels, _TARGET_PULL))
    outgoing = row_counts(links)
    incoming = column_counts(links)
    stiffness = (outgoing + incoming + sum(each.stiffness for each in springs) + 1e-3).astype(np.float32)

    def force(times: Array) -> Array:
        pulls = sum(each.links @ (each.shares * (each.links.T @ times)) for each in springs)
        return np.asarray(stiffness * times - links @ times - links.T @ times - pulls)

    system = LinearOperator((len(task.items), len(task.items)), force, dtype="f4")
    pushes = (outgoing - incoming).astype(np.float32)
    times, _ = cg(system, pushes, rtol=1e-3, maxiter=50, M=diags_array(1 / stiffness))
    return np.asarray(times)


def _springs(matrix: Matrix, pull: float) -> _Springs:
    shares = (pull * reciprocal(column_counts(matrix))).astype(np.float32)
    return _Springs(ones_like(matrix), pull * row_counts(matrix), shares)
