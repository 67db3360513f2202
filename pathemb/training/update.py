"""Starting from earlier vectors: a file of them, or a model that new nodes and edges join."""

import math

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph.keys import Keys
from pathemb.model import Model
from pathemb.table import Layout
from pathemb.task import Task
from pathemb.training.smoothing import degrees, fill, neighbour_means
from pathemb.training.softmax import SoftmaxTask
from pathemb.training.trainer import Trainer

_GENTLER = 0.1


def copy_vectors(names: Keys, vectors: Array, trainer: Trainer) -> Array:
    _check_dim(vectors.shape[1], trainer)
    found = np.concatenate([names.find(keys.texts()) for keys in trainer.graph.nodes.values()])
    if (found < 0).all():
        raise PathembError("None of the starting vectors is for a node of this graph. Check the file's names.")
    trainer.table[np.flatnonzero(found >= 0), : vectors.shape[1]] = vectors[found[found >= 0]]
    return np.asarray(found >= 0)


def copy_model(old: Model, trainer: Trainer) -> Array:
    """Everything that the old model learned about the nodes, types and paths that are still there."""
    _check_dim(old.dim, trainer)
    before, layout, state = _old_rows(old, trainer), trainer.layout, trainer.state
    copied = (before >= 0) & old.arrays["trained"][before]
    if not copied.any():
        raise PathembError("The graph shares no node with the starting model. Read it as that model's graph was read.")
    rows, size = np.flatnonzero(copied), old.graph.node_count
    for half in range(min(len(trainer.table) // layout.size, len(old.arrays["table"]) // size)):
        for part in np.array_split(rows, 1 + len(rows) // 4096):
            trainer.table[half * layout.size + part] = old.arrays["table"][half * size + before[part]]

    places = {"squares": (rows, before[rows])}
    types = np.append(Keys(old.graph.nodes).find(trainer.graph.nodes), len(old.graph.nodes))
    places["learned"] = places["learned_squares"] = np.flatnonzero(types >= 0), types[types >= 0]
    if trainer.task and old.graph.task and trainer.task.target_type == old.graph.task.target_type:
        kind = trainer.task.target_type
        targets = np.flatnonzero(copied[layout[kind]])
        places["target_biases"] = targets, before[layout[kind]][targets] - Layout(old.graph)[kind].start
    for name, values in state.items():
        if name in places and name in old.arrays:
            values[places[name][0]] = old.arrays[name][places[name][1]]
        elif name.startswith("path") and name in old.arrays and trainer.settings.paths == old.settings.paths:
            values[:] = old.arrays[name]
    return copied


def join_model(old: Model, trainer: Trainer) -> Array:
    """As `copy_model`, and cuts the work down to what changed, so that the old vectors stay where they are."""
    known, graph, table = copy_model(old, trainer), trainer.graph, trainer.table
    now, then = degrees(graph), np.where(known, degrees(old.graph)[_old_rows(old, trainer)], 0)
    novelty = np.abs(now - then) / np.maximum(np.maximum(now, then), 1e-30)
    share = min(2 * float(np.abs(now - then).sum() / max(now.sum(), 1e-30)), 1)
    if isinstance(trainer.ranking, SoftmaxTask):
        changed = _changed_items(old, trainer)
        # As many old items as new are replayed, so that the new ones do not pull everything their way.
        trainer.ranking.focus(changed + np.float32(max(changed.mean(), 1e-9)))
        items = min(2 * int(changed.sum()) * (trainer.settings.passes or 0), trainer.task_samples)
        trainer.budget(math.ceil(share * trainer.network_samples), items, _GENTLER)
        return known
    for kind in graph.nodes:
        touched = np.flatnonzero((known & (novelty > 0))[trainer.layout[kind]])
        rows, means = neighbour_means(graph, table, known, kind, touched, trainer.crew)
        table[rows] += novelty[rows, None] * (means - table[rows])
    fill(graph, table, known, trainer.crew)
    trainer.trained |= known
    share *= not trainer.settings.smoothing  # Gradient steps would undo the smoothing.
    trainer.budget(math.ceil(share * trainer.network_samples), math.ceil(share * trainer.task_samples), _GENTLER)
    return known


def _changed_items(old: Model, trainer: Trainer) -> Array:
    assert trainer.ranking
    new, earlier = trainer.ranking.task, old.graph.task
    if earlier is None:
        return np.ones(len(new.items), bool)
    # Each node gets a random mark, and an item's links add up to a sum that any change to them alters.
    marks, before = np.random.default_rng(0).random((2, old.graph.node_count + 1)), _old_rows(old, trainer)

    def sums(task: Task, layout: Layout, marks: Array) -> Array:
        features = sum(matrix @ marks[0, layout[kind]] for kind, matrix in task.features.items())
        return np.asarray(features + task.labels @ marks[1, layout[task.target_type]])

    found = earlier.items.find(new.items)
    now, then = sums(new, trainer.layout, marks[:, before]), sums(earlier, Layout(old.graph), marks)[found]
    return np.asarray(((found < 0) | ~np.isclose(now, then, rtol=1e-12, atol=0)) & (new.item_weights > 0))


def _old_rows(old: Model, trainer: Trainer) -> Array:
    layout, rows = Layout(old.graph), np.full(trainer.layout.size, -1)
    for kind in trainer.graph.nodes.keys() & old.graph.nodes.keys():
        found = old.graph.nodes[kind].find(trainer.graph.nodes[kind])
        rows[trainer.layout[kind]] = np.where(found >= 0, layout[kind].start + found, -1)
    return rows


def _check_dim(dim: int, trainer: Trainer) -> None:
    if dim != trainer.settings.dim:
        raise PathembError(f"The starting vectors have {dim} dimensions, not {trainer.settings.dim}. Ask for {dim}.")
