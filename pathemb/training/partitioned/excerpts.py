"""A worker's part in training a task: the ordinary objective, on a slice of the items and the rows that they touch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, aligned, compact
from pathemb.graph import Graph, Keys
from pathemb.kernels import draws
from pathemb.settings import ResolvedSettings
from pathemb.storage.records import map_record
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool
from pathemb.training.objectives.base import Chunk
from pathemb.training.objectives.ranking import TASK_LOSS
from pathemb.training.objectives.softmax import BATCH, SoftmaxObjective
from pathemb.training.partitioned.rows import Change, RowFile
from pathemb.training.sampling.paths import alias_table

TABLE = "table"  # Its name among the parameters.
_POOL_STREAM = 2


@dataclass(frozen=True)
class WholeTask:
    """What workers map of a task: its matrices, and what the objective has counted over all of them.

    Attributes:
        sizes: The number of nodes of each type.
        labelled: The items that have targets.
        own: Each item's own node, if that is among its features.
        idfs: Those of each type of feature.
        negatives, popularity, log_draws: As in `kernels.softmax.Targets`.
        target_idf: As in `kernels.softmax.Known`.
    """

    sizes: Mapping[str, int]
    item_type: str | None
    target_type: str
    labelled: Array
    weights: Array
    labels: Matrix
    features: Mapping[str, Matrix]
    own: Matrix | None
    idfs: Mapping[str, Array]
    negatives: Array
    popularity: Array
    log_draws: Array
    target_idf: Array


@dataclass(frozen=True, eq=False)
class _Excerpt(Task):
    """Some items of a task, over only the nodes that they touch. A feature keeps its idf in the whole task."""

    idfs: Mapping[str, Array] = field(kw_only=True)
    own: Matrix | None = field(kw_only=True)

    def idf(self, node_type: str) -> Array:
        return self.idfs[node_type]

    def own_nodes(self, nodes: Mapping[str, Keys]) -> Matrix | None:
        return self.own


@dataclass(frozen=True)
class Slice:
    """One of the `count` slices into which the pass `sweep` cuts the items, and how many of them to draw."""

    sweep: int
    number: int
    count: int
    samples: int

    def of(self, items: Array, seed: int) -> Array:
        """Each run of `count` items gives one to every slice, and chance says which."""
        starts = np.arange(0, len(items), self.count)
        shifts = np.random.default_rng([seed, self.sweep]).integers(self.count, size=len(starts))
        places = starts + (self.number + shifts) % self.count
        return np.asarray(items[places[places < len(items)]])


class Lesson(NamedTuple):
    """What training on a slice has changed in each array, by its name, and the mean loss."""

    changes: dict[str, Change]
    loss: float


def train_slice(task_file: Path, arrays: Mapping[str, RowFile], settings: ResolvedSettings, part: Slice) -> Lesson:
    """Trains a copy of the rows that a slice touches. It writes nothing, so Dask may run it again.

    Args:
        task_file: Holds the `WholeTask`.
        arrays: The table and each of the objective's parameters, by name.
        settings: Those of the run.
        part: Which items to train on.
    """
    chunk = Chunk(part.sweep * part.count + part.number, count=1, seed=settings.seed, pace=1.0)
    objective, places = _objective_of(map_record(task_file, WholeTask), settings, part, chunk)
    copies = {TABLE: aligned(len(places["row"]), arrays[TABLE].shape[1])}
    rows = {TABLE: places["row"]}
    for name, parameter in objective.parameters.items():
        copies[name] = parameter.values.reshape(len(parameter.values), -1)
        rows[name] = places.get(parameter.one_for_each, np.arange(len(parameter.values)))
    before = {name: arrays[name].read(rows[name], out=copy).copy() for name, copy in copies.items()}

    with ThreadPool(settings.threads) as threads:
        threads.do(objective.prepare(chunk))
        loss = objective.train(copies[TABLE], chunk, threads, [])[TASK_LOSS]

    # A slice in which no item has two targets lacks the parameters of known targets.
    changes = {
        name: Change(np.empty(0, int), np.empty((0, file.shape[1]), np.float32)) for name, file in arrays.items()
    }
    for name, steps in copies.items():
        steps -= before.pop(name)
        has_moved = steps.any(axis=1)
        changes[name] = Change(rows[name][has_moved], steps[has_moved])
    return Lesson(changes, loss)


def _objective_of(
    whole: WholeTask, settings: ResolvedSettings, part: Slice, chunk: Chunk
) -> tuple[SoftmaxObjective, dict[str, Array]]:
    """The objective of a slice, and the place in the whole task of each of its rows and each of its targets."""
    # The slice draws its negatives from a pool, which has as many draws from all the targets as it will make.
    pool = np.empty(math.ceil(part.samples / BATCH) * settings.task_negatives, np.int32)
    seed = int(chunk.random(_POOL_STREAM).integers(2**62))
    draws.draw_negatives(whole.negatives, len(whole.popularity), seed, pool)
    task, nodes = _excerpt(whole, part.of(whole.labelled, settings.seed), pool)
    targets = nodes[whole.target_type]

    objective = SoftmaxObjective(Graph({name: Keys(own) for name, own in nodes.items()}, ()), task, settings)
    objective.samples = part.samples
    objective.known = objective.known._replace(idf=whole.target_idf[targets])
    objective.targets = objective.targets._replace(
        negatives=alias_table(np.bincount(np.searchsorted(targets, pool))),
        popularity=whole.popularity[targets],
        log_draws=whole.log_draws[targets],
    )
    first_rows = np.cumsum([0, *whole.sizes.values()])
    rows = np.concatenate([first + own for first, own in zip(first_rows, nodes.values(), strict=False)])
    return objective, {"row": rows, "target": targets}


def _excerpt(whole: WholeTask, items: Array, pool: Array) -> tuple[Task, dict[str, Array]]:
    """The task of some items, and by type the nodes that it keeps: those that the items touch, and the `pool`."""
    labels = whole.labels[items]
    features = {node_type: matrix[items] for node_type, matrix in whole.features.items()}
    own = None if whole.own is None else whole.own[items]

    touched: dict[str, list[Array]] = {node_type: [pool[:0]] for node_type in whole.sizes}
    touched[whole.target_type] += [pool, labels.indices]
    for node_type, matrix in features.items():
        touched[node_type].append(matrix.indices)
    if own is not None:
        touched[str(whole.item_type)].append(own.indices)
    nodes = {node_type: np.unique(np.concatenate(parts)) for node_type, parts in touched.items()}

    def narrowed(matrix: Matrix, node_type: str) -> Matrix:
        columns = np.searchsorted(nodes[node_type], matrix.indices)
        return compact(Matrix((matrix.data, columns, matrix.indptr), shape=(len(items), len(nodes[node_type]))))

    task = _Excerpt(
        items=Keys(items),
        features={node_type: narrowed(matrix, node_type) for node_type, matrix in features.items()},
        target_type=whole.target_type,
        labels=narrowed(labels, whole.target_type),
        item_type=whole.item_type,
        weights=whole.weights[items],
        idfs={node_type: idf[nodes[node_type]] for node_type, idf in whole.idfs.items()},
        own=None if own is None else narrowed(own, str(whole.item_type)),
    )
    return task, nodes
