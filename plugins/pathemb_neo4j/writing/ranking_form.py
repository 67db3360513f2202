"""The model's ranking as a cosine search.

The index has no inner product. So a target x with the bias b is stored as y = [x, (b - offset) / lever] / radius, with
one more entry that makes it a unit vector. A query q is stored as [q, lever, 0]. Their cosine then grows with
q . x + b. The lever keeps the bias small beside x, which the index's graph needs to find neighbours, and the radius
keeps every y shorter than 1.
"""

from dataclasses import dataclass

import numpy as np

from pathemb.plugin import Array

_LARGEST_BIAS = 0.25  # As a share of the longest vector.
_ROOM_TO_GROW = 1.05  # So that the targets of an update still fit.
_SLACK = 1.01


@dataclass(frozen=True)
class RankingForm:
    """The three constants above. Stored vectors can only be compared with others that have the same ones."""

    offset: float
    lever: float
    radius: float

    @classmethod
    def for_targets(cls, vectors: Array, biases: Array) -> "RankingForm":
        offset = float(biases.mean())
        largest_bias = float(np.abs(biases - offset).max())
        lever = largest_bias / (_LARGEST_BIAS * float(_lengths(vectors).max())) if largest_bias else 1.0
        longest = cls(offset, lever, radius=1.0)._longest(vectors, biases)
        return cls(offset, lever, _ROOM_TO_GROW * longest)

    @classmethod
    def as_stored(cls, vectors: Array, biases: Array, stored_targets: Array, lever: float) -> "RankingForm":
        """The constants that were used for some targets, most of which have hardly moved since."""
        radius = float(np.median(_lengths(vectors) / _lengths(stored_targets[:, :-2])))
        offset = float(np.median(biases - stored_targets[:, -2] * lever * radius))
        return cls(offset, lever, radius)

    def has_room_for(self, vectors: Array, biases: Array) -> bool:
        return self._longest(vectors, biases) <= _SLACK

    def targets(self, vectors: Array, biases: Array) -> Array:
        scaled = np.column_stack([vectors, (biases - self.offset) / self.lever]) / self.radius
        rest = np.sqrt(np.maximum(1 - np.square(scaled, dtype=np.float64).sum(axis=1), 0))
        return np.column_stack([scaled, rest]).astype(np.float32)

    def queries(self, vectors: Array) -> Array:
        ending = np.tile([self.lever, 0], (len(vectors), 1))
        return np.column_stack([vectors, ending]).astype(np.float32)

    def _longest(self, vectors: Array, biases: Array) -> float:
        return float(np.hypot(_lengths(vectors), (biases - self.offset) / self.lever).max() / self.radius)


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
