"""The ordinary objective, on a slice of a task's items and only the rows that these touch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pathemb.arrays import Array, Matrix, as_csr, columns_of
from pathemb.graph import Graph, Keys
from pathemb.kernels import draws
from pathemb.settings import ResolvedSettings
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool
from pathemb.training.objectives.base import Chunk
from pathemb.training.objectives.ranking import TASK_LOSS
from pathemb.training.objectives.softmax import BATCH, SoftmaxObjective
from pathemb.training.partitioned.memory import reusing_memory
from pathemb.training.sampling.paths import alias_table

_POOL_STREAM = 2


@dataclass(frozen=True)
class WholeTask:
    """What workers map of a task: its matrices, and what the objective has counted over all of them.

    Attributes:
        sizes: The number of nodes of each type.
        labelled: The items that have targets.
        weights: Those by which the items are drawn.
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
class _SomeItems(Task):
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


class Excerpt:
    """A slice of a task as a small task of its own.

    Attributes:
        places: Where each ``row`` of its table, and each ``target``, lies in the whole task. They are in rising order.
    """

    def __init__(self, whole: WholeTask, settings: ResolvedSettings, part: Slice) -> None:
        self._whole = whole
        self._settings = settings
        self._samples = part.samples
        self._chunk = Chunk(part.sweep * part.count + part.number, count=1, seed=settings.seed, pace=1.0)
        # It will draw its negatives from a pool, which has as many draws from all the targets as it needs.
        self._pool = np.empty(math.ceil(part.samples / BATCH) * settings.task_negatives, np.int32)
        seed = int(self._chunk.random(_POOL_STREAM).integers(2**62))
        draws.draw_negatives(whole.negatives, len(whole.popularity), seed, self._pool)

        self._items = part.of(whole.labelled, settings.seed)
        self._nodes = self._touched_nodes()
        first_rows = np.cumsum([0, *whole.sizes.values()])
        rows = np.concatenate([first + own for first, own in zip(first_rows, self._nodes.values(), strict=False)])
        self.places = {"row": rows, "target": self._nodes[whole.target_type]}

    @cached_property
    def objective(self) -> SoftmaxObjective:
        """It weighs each target by what the whole task says of it."""
        whole = self._whole
        targets = self.places["target"]
        graph = Graph({node_type: Keys(nodes) for node_type, nodes in self._nodes.items()}, ())
        objective = SoftmaxObjective(graph, self._task(), self._settings)
        objective.samples = self._samples
        objective.known = objective.known._replace(idf=whole.target_idf[targets])
        objective.targets = objective.targets._replace(
            negatives=alias_table(np.bincount(np.searchsorted(targets, self._pool))),
            popularity=whole.popularity[targets],
            log_draws=whole.log_draws[targets],
        )
        return objective

    def train(self, table: Array) -> float:
        """Trains its rows of the table, and the parameters of its `objective`. Returns the mean loss."""
        with reusing_memory(), ThreadPool(self._settings.threads) as threads:
            threads.do(self.objective.prepare(self._chunk))
            return self.objective.train(table, self._chunk, threads, [])[TASK_LOSS]

    def _touched_nodes(self) -> dict[str, Array]:
        """By type, those that the items link to, and the pool."""
        whole = self._whole
        touched: dict[str, list[Array]] = {node_type: [] for node_type in whole.sizes}
        touched[whole.target_type] += [self._pool, columns_of(whole.labels, self._items)]
        for node_type, matrix in whole.features.items():
            touched[node_type].append(columns_of(matrix, self._items))
        if whole.own is not None:
            touched[str(whole.item_type)].append(columns_of(whole.own, self._items))
        return {node_type: union(parts, whole.sizes[node_type]) for node_type, parts in touched.items()}

    def _task(self) -> Task:
        whole = self._whole
        return _SomeItems(
            items=Keys(self._items),
            features={node_type: self._narrowed(matrix, node_type) for node_type, matrix in whole.features.items()},
            target_type=whole.target_type,
            labels=self._narrowed(whole.labels, whole.target_type),
            item_type=whole.item_type,
            weights=whole.weights[self._items],
            idfs={node_type: idf[self._nodes[node_type]] for node_type, idf in whole.idfs.items()},
            own=None if whole.own is None else self._narrowed(whole.own, str(whole.item_type)),
        )

    def _narrowed(self, matrix: Matrix, node_type: str) -> Matrix:
        """The items' rows of a matrix, with a column for each touched node."""
        rows = matrix[self._items]
        nodes = self._nodes[node_type]
        columns = np.empty(matrix.shape[1], np.int32)
        columns[nodes] = np.arange(len(nodes))
        return as_csr(rows.data, columns[rows.indices], rows.indptr, len(nodes))


def union(parts: Sequence[Array], size: int) -> Array:
    """The distinct numbers of all parts, in rising order. All are below `size`."""
    is_present = np.zeros(size, bool)
    for part in parts:
        is_present[part] = True
    return np.flatnonzero(is_present)
