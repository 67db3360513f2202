"""Properties that are points in a space: numbers, dates, vectors and encoded text."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pathemb.arrays import Array

Role = Literal["number", "vector", "text"]


@dataclass(frozen=True, eq=False)
class Space:
    """How the values of one or more properties are scaled and linked. It is fitted once, and saved with the model.

    Attributes:
        anchor_type: The derived node type that has a node for each anchor.
        is_embedding: Whether the values are long vectors, which get unit length and are compared by their cosines.
        scaling: For an embedding, the mean of its unit vectors. Otherwise, evenly spaced quantiles of each column.
        anchors: Typical scaled values, one a row. A node links to those nearest to its own value.
        whitening: For plenty of text, a matrix that tones down the directions in which its vectors vary most.
        encoder: For text, the sentence encoder's name on a model hub, or its folder.
        encoder_digest: A hash of that encoder's files, which tells whether it is still the same one.
    """

    anchor_type: str
    is_embedding: bool
    scaling: Array
    anchors: Array
    whitening: Array | None = None
    encoder: str | None = None
    encoder_digest: str | None = None


@dataclass(frozen=True, eq=False)
class DenseProperty:
    """The scaled values of one property.

    Attributes:
        node_type: The type that has the property.
        name: The property's name.
        role: The option of `pathemb.load` that named it.
        space: Its scaling. Properties with the same `anchor_type` can be compared with each other.
        vectors: A float32 row for each node. It is zero where the node has no value.
    """

    node_type: str
    name: str
    role: Role
    space: Space
    vectors: Array

    @property
    def anchor_type(self) -> str:
        return self.space.anchor_type

    @property
    def is_embedding(self) -> bool:
        return self.space.is_embedding

    @property
    def spec(self) -> str:
        return f"{self.node_type}.{self.name}"

    def take(self, rows: Array) -> DenseProperty:
        return replace(self, vectors=self.vectors[rows])

    def widened(self, nodes: int) -> DenseProperty:
        """For so many nodes, of which the new ones have no value."""
        extra = nodes - len(self.vectors)
        return replace(self, vectors=np.pad(self.vectors, ((0, extra), (0, 0)))) if extra else self
