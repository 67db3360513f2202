"""The graph to train on when a later source joins a model: the whole graph again, or only what is new.

Nothing in a source says which of the two it is, so each relation is judged by its edges. One that restates most of the
model's relation replaces it, and edges that it no longer has are gone. Any other adds to it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse

from pathemb.arrays import Matrix, compact, empty, row_counts, row_numbers, values_at, widened
from pathemb.graph import Graph, Keys, Relation
from pathemb.graph.dense import DenseProperty
from pathemb.graph.matching import renumbered, union
from pathemb.model import Model
from pathemb.tasks.later import later_items
from pathemb.tasks.task import Task, task_of, with_task

_LEAST_RESTATED = 0.8  # Edges between the model's nodes, as a share of the number that the model has.
_LEAST_SHARED = 0.05  # Or they are a large batch of new edges between old nodes.


def merged(old: Model, source: Graph) -> Graph:
    """A source that has been conformed to the model's graph, with whatever it does not restate of that graph."""
    listed_task = None if old.settings.predict else old.task
    relations = {relation.signature: relation for relation in source.relations}
    restated = {
        relation.signature
        for relation in old.graph.relations
        if relation.signature in relations and _restates(relations[relation.signature], source, relation, old.graph)
    }
    if len(restated) == len(old.graph.relations) and _restates_items(task_of(source), listed_task):
        return source

    nodes = dict(old.graph.nodes)
    for node_type, keys in source.nodes.items():
        nodes[node_type] = (nodes.get(node_type, Keys()) + keys).unique()
    both = old.graph.with_nodes(nodes)
    joined = {relation.signature: relation for relation in both.relations}
    for signature, relation in relations.items():
        later = renumbered(relation, source, both)
        is_addition = signature in joined and signature not in restated
        if is_addition and relation.target in source.anchor_types:  # A new value replaces all of a node's old links.
            earlier = joined[signature]
            joined[signature] = earlier.with_edges(row_counts(later.matrix)[row_numbers(earlier.matrix)] == 0)
        joined[signature] = _added(later, joined[signature]) if is_addition else later
    graph = replace(
        both,
        relations=tuple(joined.values()),
        properties={node_type: _columns(node_type, both, source) for node_type in nodes},
        derived=tuple(dict.fromkeys([*both.derived, *source.derived])),
        provenance=source.provenance,
        dense=_dense(both, source),
    )
    return with_task(graph, listed_task and _joined_items(listed_task, source, graph))


def _restates(relation: Relation, source: Graph, old_relation: Relation, old_graph: Graph) -> bool:
    among_old = renumbered(relation, source, old_graph)
    shared = among_old.matrix.multiply(old_relation.matrix).nnz
    return len(among_old) >= _LEAST_RESTATED * len(old_relation) and shared >= _LEAST_SHARED * len(old_relation)


def _restates_items(task: Task | None, old_task: Task | None) -> bool:
    if old_task is None:
        return True
    return task is not None and float(np.mean(task.items.match(old_task.items) >= 0)) >= _LEAST_RESTATED


def _added(later: Relation, earlier: Relation) -> Relation:
    """An edge that both have counts once, as the later one has it."""
    return union([earlier.with_edges(values_at(later.matrix, earlier.matrix) == 0), later])


def _columns(node_type: str, both: Graph, source: Graph) -> Mapping[str, pl.Series]:
    """A type's properties over all its nodes. The source's values come first."""
    columns = dict(_with_parsed_times(both, node_type))
    if node_type not in source.nodes:
        return columns
    rows = pl.Series(source.nodes[node_type].find(both.nodes[node_type])).replace(-1, None)
    spellings = {name.lower(): name for name in columns}
    for name, values in _with_parsed_times(source, node_type).items():
        later = values.gather(rows)
        name = spellings.get(name.lower(), name)
        columns[name] = pl.select(pl.coalesce(later, columns[name])).to_series() if name in columns else later
    return columns


def _dense(both: Graph, source: Graph) -> tuple[DenseProperty, ...]:
    """The dense properties over all nodes. The source's values come first."""
    found = {each.spec: each for each in both.dense}
    for later in source.dense:
        rows = both.nodes[later.node_type].find(source.nodes[later.node_type])
        vectors = np.zeros((len(both.nodes[later.node_type]), later.vectors.shape[1]), np.float32)
        if later.spec in found:
            vectors[:] = found[later.spec].vectors
        has_value = later.vectors.any(axis=1)
        vectors[rows[has_value]] = later.vectors[has_value]
        found[later.spec] = replace(later, vectors=vectors)
    return tuple(found.values())


def _with_parsed_times(graph: Graph, node_type: str) -> Mapping[str, pl.Series]:
    """Two sources may spell their times differently."""
    columns = graph.properties.get(node_type, {})
    if (times := graph.node_times(node_type)) is None:
        return columns
    _, column = graph.column(str(graph.provenance.reading.time))
    parsed = pl.Series(times).fill_nan(None)
    return {name: parsed if name.lower() == column.name.lower() else values for name, values in columns.items()}


def _joined_items(old_task: Task, source: Graph, graph: Graph) -> Task:
    """The items that the source lists, after those of the model that it does not."""
    earlier = old_task.mapped(lambda matrix, node_type: widened(matrix, matrix.shape[0], len(graph.nodes[node_type])))
    earlier = replace(earlier, weights=None, times=None, nodes=None)
    if task_of(source) is None:
        return earlier
    later = later_items(source, graph, earlier, "", ()).task
    earlier = earlier.take(np.flatnonzero(later.items.find(earlier.items) < 0))

    def stacked(upper: Matrix, lower: Matrix | None) -> Matrix:
        return compact(sparse.vstack([upper, empty(len(later.items), upper.shape[1]) if lower is None else lower]))

    return replace(
        earlier,
        items=earlier.items + later.items,
        features={name: stacked(matrix, later.features.get(name)) for name, matrix in earlier.features.items()},
        labels=stacked(earlier.labels, later.labels),
        negatives=None if earlier.negatives is None else stacked(earlier.negatives, later.negatives),
    )
