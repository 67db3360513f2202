"""An item's vector, from its features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, keep_cells, ones_like, reciprocal, row_means, row_norms
from pathemb.machine import ThreadPool
from pathemb.settings import Settings
from pathemb.table import Layout, add_pooled, aligned


@dataclass(frozen=True, eq=False)
class Encoder:
    """`factors` weighs each row of the table as a feature. It is zero for a node that training never saw."""

    table: Array
    layout: Layout
    factors: Array
    settings: Settings

    def usable(self, features: Mapping[str, Matrix]) -> dict[str, Matrix]:
        """The features that the model knows, with the weights that it gives them."""
        known = {
            kind: keep_cells(matrix, self.factors[self.layout[kind]][matrix.indices] != 0)
            for kind, matrix in features.items()
        }
        return (
            {kind: ones_like(matrix) for kind, matrix in known.items()}
            if self.settings.ignore_feature_weights
            else known
        )

    def encode(self, features: Mapping[str, Matrix], count: int, crew: ThreadPool) -> Array:
        """Query vectors: zero for an item with nothing usable."""
        cosine = self.settings.task_loss == "softmax"
        queries = aligned(count, self.table.shape[1])
        for kind, matrix in self.usable(features).items():
            rows = self.layout[kind]
            add_pooled(row_means(matrix) if not cosine else matrix, self.factors[rows], self.table[rows], queries, crew)
        if cosine:
            queries *= reciprocal(row_norms(queries))[:, None] / np.float32(self.settings.temperature)
        return queries
