"""An item's query vector, from its features and its known targets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, keep_cells, ones_like, reciprocal, row_means, row_norms
from pathemb.features.bags import Block
from pathemb.features.pooling import add_neighbours, pool_features
from pathemb.graph.layout import Layout
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool


@dataclass(frozen=True, eq=False)
class Scoring:
    """How a table of vectors scores a target: ``target_scale * (query . row) + target_bias``.

    Attributes:
        feature_factors: The weight of each row of the table as a feature. It is 0 for a node that training never saw.
        target_scale: For each target.
        target_bias: For each target. It is -inf for one that is never ranked.
        temperature: If set, a query is the sum of its features, scaled to the length 1 / temperature. Otherwise it is
            the sum of the mean of each type.
        ignore_feature_weights: Whether every link to a feature counts as 1.
        known_vectors: For each target, what it says of an item that has it. None if known targets say nothing.
        known_factors: The weight of each of those.
        trend_weight: How much of the biases is owed to recent links. See `with_trend`.
    """

    feature_factors: Array
    target_scale: Array
    target_bias: Array
    temperature: float | None
    ignore_feature_weights: bool
    known_vectors: Array | None = None
    known_factors: Array | None = None
    trend_weight: float = 0.0


@dataclass(frozen=True, eq=False)
class QueryEncoder:
    """Pools items' features as training did."""

    table: Array
    layout: Layout
    scoring: Scoring

    def usable(self, features: Mapping[str, Matrix]) -> dict[str, Matrix]:
        """The features that the model knows, with the weights that it gives them."""
        usable = {}
        for node_type, matrix in features.items():
            known = keep_cells(matrix, self._factors(node_type)[matrix.indices] != 0)
            usable[node_type] = ones_like(known) if self.scoring.ignore_feature_weights else known
        return usable

    def encode(self, items: Task, threads: ThreadPool) -> Array:
        """The items' query vectors: zero for an item with nothing usable."""
        temperature = self.scoring.temperature
        blocks = [
            Block(
                matrix if temperature else row_means(matrix), self.layout[node_type].start, 0, self._factors(node_type)
            )
            for node_type, matrix in self.usable(items.features).items()
        ]
        queries = pool_features(blocks, np.arange(len(items.items)), self.table, threads)
        known_vectors, known_factors = self.scoring.known_vectors, self.scoring.known_factors
        if known_vectors is not None and known_factors is not None and items.labels.nnz:
            add_neighbours(ones_like(items.labels), known_factors, known_vectors, queries, threads)
        if temperature:
            queries *= reciprocal(row_norms(queries))[:, None] / np.float32(temperature)
        return queries

    def _factors(self, node_type: str) -> Array:
        return self.scoring.feature_factors[self.layout[node_type]]
