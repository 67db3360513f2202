"""What every list, array and matrix is turned into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from pathemb.plugin import Array, Keys

Column: TypeAlias = list[Any] | Array

# Numbered nodes that have no edges are kept, unless there are millions and they far outnumber the edges.
_ALWAYS_KEPT = 10_000_000
_MOST_NODES_PER_EDGE = 10


@dataclass(frozen=True)
class Ends:
    """One end of each edge, as its position among distinct keys. A key that no edge has is a node all the same."""

    keys: Keys
    positions: Array

    @classmethod
    def from_keys(cls, values: Keys) -> "Ends":
        keys = values.unique()
        return cls(keys, keys.find(values))

    @classmethod
    def from_positions(cls, positions: Array, node_count: int, first_key: int = 0) -> "Ends":
        """For nodes that are numbered, as the rows of a matrix are."""
        if node_count <= max(_ALWAYS_KEPT, _MOST_NODES_PER_EDGE * len(positions)):
            return cls(Keys(np.arange(node_count) + first_key), positions)
        used, among_used = np.unique(positions, return_inverse=True)
        return cls(Keys(used.astype(np.int64) + first_key), among_used)


@dataclass(frozen=True)
class EdgeTable:
    """The edges of one list, array or matrix.

    Attributes:
        columns: What else is known of each edge, by name, such as its ``weight`` or ``relation``.
        lists_both_ways: Whether this kind of input gives an undirected edge once in each direction, as a matrix does.
        shape: The size of a matrix.
    """

    sources: Ends
    targets: Ends
    columns: Mapping[str, Column] = field(default_factory=dict)
    lists_both_ways: bool = False
    shape: tuple[int, int] | None = None

    @property
    def is_bipartite(self) -> bool:
        """Whether the sources and the targets cannot be nodes of one type."""
        return self.shape is not None and self.shape[0] != self.shape[1]

    def __len__(self) -> int:
        return len(self.sources.positions)
