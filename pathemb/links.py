"""New items, described by the names of their features and candidates."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Array, Matrix, empty, from_cells, with_data
from pathemb.derive import words
from pathemb.errors import PathembError, choose
from pathemb.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.relation import check_weights
from pathemb.io import open_adapter
from pathemb.task import Task

Features = Mapping[str, Hashable | Iterable[Hashable] | Mapping[Hashable, float]]


@dataclass(frozen=True, eq=False)
class Listed:
    """Items from files. `candidates` has a row for each line of the target file, and `pairs` a cell for each."""

    task: Task
    skipped_features: int
    candidates: pl.DataFrame | None = None
    pairs: Matrix | None = None


def one_item(graph: Graph, task: Task, features: Features) -> tuple[Task, dict[str, list[Hashable]]]:
    """An item from features by type, or from the properties that they were made of; and all the keys it was given."""
    given: dict[str, dict[Hashable, float]] = {}
    for name, value in features.items():
        kind, is_text = _feature_type(graph, task, name)
        values: Any = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
        if is_text:
            values = words(pl.Series([" ".join(map(str, values))]))[0]
        given.setdefault(kind, {}).update(values if isinstance(values, Mapping) else dict.fromkeys(values, 1.0))
    matrices = {}
    for kind, weighted in given.items():
        keys, nodes = list(weighted), graph.nodes[kind]
        weights = check_weights(list(weighted.values()), lambda n, keys=keys: f"The feature {keys[n]!r}")  # type: ignore[misc]
        found = nodes.match(graph.spelled(kind, keys))
        matrices[kind] = from_cells(
            np.zeros((found >= 0).sum()), found[found >= 0], weights[found >= 0], (1, len(nodes))
        )
    item = Task(Keys([0]), matrices, task.target_type, empty(1, task.labels.shape[1]))
    return item, {kind: list(weighted) for kind, weighted in given.items()}


def _feature_type(graph: Graph, task: Task, name: str) -> tuple[str, bool]:
    """The type of feature that a type, relation or property name stands for, and whether it is text to split up."""
    texts = [spec.partition(".")[2] for spec in graph.provenance.reading.text]
    own = [old for old in graph.relations if old.source == task.item_type and old.target in task.features]
    choices = {old.name: (old.target, old.name in texts and old.target in graph.derived) for old in own}
    choices |= {kind: (kind, False) for kind in task.features}
    return choices[choose("kind of feature", name, choices)]


def read_items(graph: Graph, task: Task, feature_file: Any, target_file: Any = None) -> Listed:
    """The items of the target file or, without one, of the feature file. Unknown features are skipped."""
    features, found = _read(graph, list(task.features), feature_file)
    check_weights(features["value"].to_numpy(), lambda n: f"{feature_file}, line {features['line'][n]}")
    candidates, targets = _read(graph, [task.target_type], target_file) if target_file else (None, {})
    items = Keys((features if candidates is None else candidates)["id"]).unique()
    rows = items.find(features["id"])

    def matrix(kind: str, rows: Array, columns: Array, values: Array) -> Matrix:
        used = (rows >= 0) & (columns >= 0)
        return from_cells(rows[used], columns[used], values[used], (len(items), len(graph.nodes[kind])))

    matrices = {kind: matrix(kind, rows, columns, features["value"].to_numpy()) for kind, columns in found.items()}
    skipped = int((np.max(list(found.values()), axis=0) < 0).sum())
    if candidates is None:
        labels = empty(len(items), task.labels.shape[1])
        return Listed(Task(items, matrices, task.target_type, labels, item_type=task.item_type), skipped)
    rows, columns = items.find(candidates["id"]), targets[task.target_type]
    if (columns < 0).any():
        line, node = candidates.select("line", "node").row(int(np.argmin(columns)))
        raise PathembError(
            f"{target_file}, line {line}: the model has no {task.target_type} {node!r}. Remove the line."
        )
    labels = matrix(task.target_type, rows, columns, candidates["value"].to_numpy() > 0)
    pairs = matrix(task.target_type, rows, columns, np.ones(len(rows)))
    listed = Task(items, matrices, task.target_type, with_data(labels, np.ones(labels.nnz)), item_type=task.item_type)
    return Listed(listed, skipped, candidates.with_columns(row=rows, column=columns), pairs)


def _read(graph: Graph, kinds: list[str], file: Any) -> tuple[pl.DataFrame, dict[str, Array]]:
    """A file's lines, and for each type the position of each line's node. A name may be written ``Type:key``."""
    known = Keys(pl.concat([graph.nodes[kind].texts() for kind in kinds])).unique()
    links = open_adapter(file, {}).read_links(file, known)
    found = {kind: _positions(graph, kind, links["node"]) for kind in kinds}
    if len(twice := np.flatnonzero(sum(columns >= 0 for columns in found.values()) > 1)):
        line, name = links.select("line", "node").row(int(twice[0]))
        raise PathembError(f"{file}, line {line}: {_ambiguous(name, [k for k in kinds if found[k][twice[0]] >= 0])}")
    return links, found


def find_node(graph: Graph, name: str) -> tuple[str, Hashable]:
    """The type and key of the one node that a typed name stands for."""
    found = {kind: int(_positions(graph, kind, pl.Series([name]))[0]) for kind in graph.nodes}
    matches = [(kind, graph.nodes[kind][position]) for kind, position in found.items() if position >= 0]
    if not matches:
        raise Keys(pl.concat([keys.texts() for keys in graph.nodes.values()])).missing("node", name)
    if len(matches) > 1:
        raise PathembError(_ambiguous(name, [kind for kind, _ in matches]))
    return matches[0]


def _positions(graph: Graph, kind: str, names: pl.Series) -> Array:
    found = graph.nodes[kind].match(graph.spelled(kind, names))
    prefixed = np.flatnonzero((found < 0) & names.str.starts_with(f"{kind}:").to_numpy())
    found[prefixed] = graph.nodes[kind].match(graph.spelled(kind, names.gather(prefixed).str.slice(len(kind) + 1)))
    return found


def _ambiguous(name: str, kinds: list[str]) -> str:
    return f"Nodes of several types are called {name!r}. Write {' or '.join(f'{kind}:{name}' for kind in kinds)}."
