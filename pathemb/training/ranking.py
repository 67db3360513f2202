"""What both ranking objectives need from a task."""

import math
from abc import ABC, abstractmethod

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, ones_like
from pathemb.bags import Block
from pathemb.graph import Graph
from pathemb.machine import ThreadPool
from pathemb.ranking.scan import Scanner
from pathemb.settings import Settings
from pathemb.table import Layout
from pathemb.task import Task


class RankingTask(ABC):
    """Trains a table on the labelled items of a task, a chunk at a time.

    `state` has the arrays, besides the table, that training changes. `learned` is one of them, and starts with a
    weight for each node type. `reached` marks the rows that the task trains.
    """

    single_threaded = False
    longest_turn = math.inf  # The most work in a chunk that the network task shares.
    least_chunks: int | None = None
    start_reach: float | None = None  # The largest entry of a starting vector.

    def __init__(self, graph: Graph, task: Task, settings: Settings) -> None:
        self.task, self.settings, self.layout = task, settings, Layout(graph)
        self.target_rows = self.layout[task.target_type]
        self.learned = np.ones(len(graph.nodes) + 1, np.float32)
        self.state: dict[str, Array] = {"learned": self.learned}
        self.reached = np.zeros(self.layout.size, bool)
        self.reached[self.target_rows] = column_counts(self.task.labels) > 0
        self.features = dict(self.task.features)
        # In network samples, for the size of a chunk.
        self.work_per_sample = 1 + sum(matrix.nnz for matrix in self.features.values()) / len(self.task.items) / 3
        if settings.ignore_feature_weights:
            self.features = {kind: ones_like(matrix) for kind, matrix in self.features.items()}

    def block(self, kind: str, matrix: Matrix) -> Block:
        """Makes a matrix over one type's nodes a part of the items' bags."""
        self.reached[self.layout[kind]] |= self.task.frequency(matrix) > 0
        return Block(matrix, self.layout[kind].start, self.layout.numbers[kind])

    def feature_factors(self, trained: Array) -> Array:
        """The weight of each row of the table as a feature of a new item."""
        factors = np.zeros(self.layout.size, np.float32)
        for kind in self.features:
            factors[self.layout[kind]] = self.learned[self.layout.numbers[kind]] * self.node_weights(kind)
        return np.asarray(factors * trained)

    def rankable(self, trained: Array) -> Array:
        """A target is ranked if it has items or, unless its vector may be that of a feature, any links."""
        linked = trained[self.target_rows] & (self.task.target_type not in self.features)
        return np.asarray((column_counts(self.task.labels) > 0) | linked)

    def node_weights(self, kind: str) -> Array | float:
        return 1.0

    def start_targets(self, table: Array, fresh: Array, crew: ThreadPool) -> None:  # noqa: B027
        """May give the `fresh` targets a better start than a random one."""

    @abstractmethod
    def budget(self, network_samples: int) -> tuple[int, int]:
        """The samples of the network task and of this one, given those that the network task would have alone."""

    @abstractmethod
    def train(self, table: Array, samples: int, decay: float, random: np.random.Generator, crew: ThreadPool) -> float:
        """Returns the mean loss."""

    @abstractmethod
    def scanner(self, table: Array, trained: Array) -> Scanner:
        """How the targets are scored now."""
