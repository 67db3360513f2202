"""The order of a task's items in time: from a property, or else from the links between them."""

import numpy as np
import polars as pl
from scipy.sparse import diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from pathemb.arrays import Array, Matrix, column_counts, ones_like, reciprocal, row_counts, row_numbers
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.times import parse_times
from pathemb.task import Task

_FEATURE_PULL, _TARGET_PULL = 0.02, 0.1
_LEAST_ACYCLIC = 0.5  # Links that mostly lie on cycles, such as friendships, say nothing about time.
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%d %B %Y", "%B %d, %Y", "%B %Y", "%d.%m.%Y")


def given_times(graph: Graph, kind: str | None) -> Array | None:
    """A number for each node of `kind` that grows with its time property; NaN where it has none."""
    spec = graph.provenance.reading.time
    if spec is None:
        return None
    owner, values = graph.column(spec)
    if owner != kind:
        raise PathembError(f"The time {spec} is not a property of the task's items, which are {kind} nodes.")
    return parse_times(values, spec)


def ages(graph: Graph, task: Task, *, use_targets: bool) -> Array | None:
    """For each item, the share of items that are later; None where the items have no order."""
    times = given_times(graph, task.item_type)
    if times is not None and task.item_type:
        times = np.append(times, np.nan)[graph.nodes[task.item_type].find(task.items)]
    elif (times := _estimate(graph, task, use_targets)) is None:
        return None
    later: pl.Series = pl.Series(times).fill_nan(None).rank(descending=True) / np.isfinite(times).sum()
    return later.fill_null(0.5).to_numpy().astype(np.float32)


def _estimate(graph: Graph, task: Task, use_targets: bool) -> Array | None:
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
    shared = [(matrix, _FEATURE_PULL) for kind, matrix in task.features.items() if kind != task.item_type]
    springs = [_springs(matrix, pull) for matrix, pull in shared + [(task.labels, _TARGET_PULL)] * use_targets]
    out, into = row_counts(links), column_counts(links)
    stiffness = (out + into + sum(degrees for _, degrees, _ in springs) + 1e-3).astype(np.float32)

    def force(times: Array) -> Array:
        pulls = sum(matrix @ (shares * (matrix.T @ times)) for matrix, _, shares in springs)
        return np.asarray(stiffness * times - links @ times - links.T @ times - pulls)

    size = len(task.items)
    system, jacobi = LinearOperator((size, size), force, dtype="f4"), diags_array(1 / stiffness)
    return np.asarray(cg(system, (out - into).astype(np.float32), rtol=1e-3, maxiter=50, M=jacobi)[0])


def _springs(matrix: Matrix, pull: float) -> tuple[Matrix, Array, Array]:
    return ones_like(matrix), pull * row_counts(matrix), (pull * reciprocal(column_counts(matrix))).astype(np.float32)
