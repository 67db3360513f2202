"""A task from lists of links: an item, a node's name and a value on each line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pathemb.arrays import Array, Matrix, empty, from_cells, ones_like
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys
from pathemb.graph.graph import ambiguous_name
from pathemb.graph.relation import check_weights
from pathemb.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Links:
    """A file's name, and its rows in the columns `id`, `node`, `value` and `line`."""

    file: str
    rows: pl.DataFrame

    def place(self, row: int) -> str:
        return f"{self.file}, line {self.rows['line'][row]}"


@dataclass(frozen=True, eq=False)
class ListedItems:
    """Items from lists.

    Attributes:
        task: The items, with their features and their true and false targets.
        skipped_features: How many listed features are not nodes of the graph.
        candidates: The rows of the target file, with the `row` and `column` of each in the task's matrices.
        pairs: A cell for each of those rows.
    """

    task: Task
    skipped_features: int
    candidates: pl.DataFrame | None = None
    pairs: Matrix | None = None


def task_from_links(
    graph: Graph,
    items: Keys,
    features: Links,
    targets: Links | None,
    *,
    feature_types: Sequence[str],
    target_type: str,
    item_type: str | None = None,
) -> ListedItems:
    """The task of some items over the nodes of a graph. Features that are not among those nodes are counted.

    Args:
        graph: Has the nodes that the links name.
        items: The ids that count. Links of any other id are passed over.
        features: The items' features, with their weights.
        targets: Their candidates. A value above zero marks a true target. Any other marks a false one, which is drawn
            by the value's size, with 0 counting as 1.
        feature_types: The node types that features may have.
        target_type: The node type of the candidates.
        item_type: The node type of the items, if they are nodes.
    """

    def matrix(node_type: str, rows: Array, columns: Array, values: Array) -> Matrix:
        used = (rows >= 0) & (columns >= 0)
        return from_cells(rows[used], columns[used], values[used], (len(items), len(graph.nodes[node_type])))

    weights = check_weights(features.rows["value"].to_numpy(), features.place)
    rows = items.find(features.rows["id"])
    found = _feature_positions(graph, features, feature_types)
    matrices = {node_type: matrix(node_type, rows, columns, weights) for node_type, columns in found.items()}
    skipped = int(np.sum(np.max(list(found.values()), axis=0) < 0))
    if targets is None:
        labels = empty(len(items), len(graph.nodes[target_type]))
        return ListedItems(Task(items, matrices, target_type, labels, item_type=item_type), skipped)

    rows = items.find(targets.rows["id"])
    columns = graph.find_names(target_type, targets.rows["node"])
    if (columns < 0).any():
        row = int(np.argmin(columns))
        name = targets.rows["node"][row]
        raise PathembError(f"{targets.place(row)}: there is no {target_type} {name!r}. Remove the line.")
    values = targets.rows["value"].to_numpy()
    true = ones_like(matrix(target_type, rows, columns, values > 0))
    false = matrix(target_type, rows, columns, np.where(values == 0, 1, np.maximum(-values, 0)))
    return ListedItems(
        Task(items, matrices, target_type, true, false, item_type),
        skipped,
        candidates=targets.rows.with_columns(row=rows, column=columns),
        pairs=matrix(target_type, rows, columns, np.ones(len(rows))),
    )


def _feature_positions(graph: Graph, features: Links, node_types: Sequence[str]) -> dict[str, Array]:
    """For each node type, the position of each line's node, or -1."""
    names = features.rows["node"]
    found = {node_type: graph.find_names(node_type, names) for node_type in node_types}
    meanings = np.sum([columns >= 0 for columns in found.values()], axis=0)
    if (meanings > 1).any():
        row = int(np.argmax(meanings > 1))
        choices = [node_type for node_type, columns in found.items() if columns[row] >= 0]
        raise PathembError(f"{features.place(row)}: {ambiguous_name(names[row], choices)}")
    return found
