"""What both ranking objectives need from a task."""

from abc import abstractmethod

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, ones_like
from pathemb.features.bags import Block
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.history import Parameter
from pathemb.ranking.queries import Scoring
from pathemb.settings import ResolvedSettings
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool
from pathemb.training.objectives.base import Objective

TASK_LOSS = "task"
TASK_STREAM = 1


class RankingObjective(Objective):
    """Trains the table on the items of a task that have targets.

    Attributes:
        trains_in_passes: Whether its budget is a number of passes, at a rate that does not fall with it. Only such an
            objective can stop early, and weigh its items by recency.
    """

    rate_setting = "task_rate"
    trains_in_passes: bool

    def __init__(self, graph: Graph, task: Task, settings: ResolvedSettings) -> None:
        self.task = task
        self._settings = settings
        self._layout = Layout(graph)
        self._target_rows = self._layout[task.target_type]
        self._type_weights = np.ones(len(graph.nodes), np.float32)
        self.parameters = {"type_weights": Parameter(self._type_weights, "node type")}
        self.reached = np.zeros(self._layout.size, bool)
        self.reached[self._target_rows] = column_counts(task.labels) > 0
        self._features = dict(task.features)
        if settings.ignore_feature_weights:
            self._features = {node_type: ones_like(matrix) for node_type, matrix in task.features.items()}

    @staticmethod
    def network_samples(settings: ResolvedSettings) -> int:
        """What it leaves of the setting `samples` to the paths."""
        return settings.samples

    def type_weights(self) -> dict[str, float]:
        """The weight that each type of feature has learned."""
        numbers = self._layout.type_numbers
        return {node_type: float(self._type_weights[numbers[node_type]]) for node_type in self._features}

    @abstractmethod
    def focus(self, weights: Array) -> None:
        """From now on, draw the items by these weights."""

    def place_cold_targets(self, table: Array, trained: Array, threads: ThreadPool) -> Array:
        """May give vectors to targets that training did not reach. Returns `trained` with those marked too."""
        return trained

    @abstractmethod
    def scoring(self, table: Array, trained: Array) -> Scoring:
        """How the table scores targets now, given which of its rows are `trained`."""

    def _block(self, node_type: str, matrix: Matrix) -> Block:
        """Makes a matrix over one type's nodes a part of the items' bags."""
        rows = self._layout[node_type]
        self.reached[rows] |= self.task.frequency(matrix) > 0
        return Block(matrix, rows.start, self._layout.type_numbers[node_type])

    def _work_per_item(self) -> float:
        """In network samples, of which one costs about as much as three features."""
        return 1 + sum(matrix.nnz for matrix in self._features.values()) / len(self.task.items) / 3

    def _feature_factors(self, trained: Array, *, by_idf: bool) -> Array:
        factors = np.zeros(self._layout.size, np.float32)
        for node_type, weight in self.type_weights().items():
            factors[self._layout[node_type]] = weight * self.task.idf(node_type) if by_idf else weight
        return np.where(trained, factors, np.float32(0))

    def _target_bias(self, trained: Array, biases: Array) -> Array:
        return np.where(self.task.rankable(trained[self._target_rows]), biases, -np.inf)
