"""The blend of a pair's signals into one score: a linear term plus one layer of rectified units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.kernels.blend import Network, find_logits
from pathemb.kernels.lanes import LANES


@dataclass(frozen=True, eq=False)
class Blend:
    """A network over named signals.

    Attributes:
        paths: The steps of each meta-path. Their measures are the first signals.
        signals: The names of those that follow. Then come zeros, and in the last column a one.
        linear, hidden, output: The network's weights.
    """

    paths: tuple[tuple[str, ...], ...]
    signals: tuple[str, ...]
    linear: Array
    hidden: Array
    output: Array

    def logits(self, signals: Array) -> Array:
        out = np.empty(len(signals), np.float32)
        find_logits(self._network, signals, aligned(len(self.output)), out)
        return out

    @cached_property
    def _network(self) -> Network:
        return Network(np.array(self.linear), as_tiles(self.hidden), np.array(self.output))


def as_tiles(hidden: Array) -> Array:
    """Weights with a row for each signal and a column for each unit, in the order that the kernels read them."""
    width, size = hidden.shape
    tiles = aligned(size // LANES, width // LANES, LANES, LANES)
    tiles[:] = hidden.reshape(width // LANES, LANES, size // LANES, LANES).transpose(2, 0, 3, 1)
    return tiles.ravel()


def from_tiles(tiles: Array, width: int) -> Array:
    """Undoes `as_tiles`, for `width` signals."""
    return tiles.reshape(-1, width // LANES, LANES, LANES).transpose(1, 3, 0, 2).reshape(width, -1)
