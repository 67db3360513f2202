"""The geometry of replacing stored vectors while queries compare them with each other.

Two training runs give vectors that have nothing to do with each other, and a write takes many transactions. So the new
vectors are first rotated as near as they go to the stored ones (orthogonal Procrustes), which changes none of their
cosines. Where they are still far apart, every node moves halfway before any moves the rest of the way. Any two vectors
that a query meets then hold at least half of one and the same model.
"""

from dataclasses import dataclass

import numpy as np

from pathemb.plugin import Array

_CLOSE = 0.9  # The mean cosine at which old and new vectors can stand side by side.


@dataclass(frozen=True, eq=False)
class Alignment:
    """`rotation` takes a model's vectors to the stored ones, which may be wider, and `is_close` says how well."""

    rotation: Array
    is_rotated: bool
    is_close: bool

    @classmethod
    def fit(cls, new: Array, stored: Array) -> "Alignment":
        """From the new and the stored vectors of some nodes. Vectors that are close already stay as they are."""
        unrotated = np.eye(new.shape[1], stored.shape[1], dtype=np.float32)
        if not len(new):
            return cls(unrotated, is_rotated=False, is_close=True)
        mean_products = _directions(new).T.astype(np.float64) @ _directions(stored) / len(new)
        if np.trace(mean_products) >= _CLOSE:
            return cls(unrotated, is_rotated=False, is_close=True)
        left, singular_values, right = np.linalg.svd(mean_products, full_matrices=False)
        mean_cosine = float(singular_values.sum())
        return cls((left @ right).astype(np.float32), is_rotated=True, is_close=mean_cosine >= _CLOSE)

    def apply(self, vectors: Array) -> Array:
        if not self.is_rotated and vectors.shape[1] == self.rotation.shape[1]:
            return vectors
        return np.asarray(vectors @ self.rotation)


def halfway(stored: Array, new: Array, width: int) -> Array:
    """Vectors between the stored and the new ones. The first `width` entries turn, and do not shrink on the way."""
    between = (stored + new) / 2
    lengths = (_lengths(stored[:, :width]) + _lengths(new[:, :width])) / 2
    directions = _directions(_directions(stored[:, :width]) + _directions(new[:, :width]))
    between[:, :width] = lengths * directions
    is_usable = _lengths(between[:, :width]) > 0  # Not so where nothing was stored.
    return np.where(is_usable, between, new)


def have_moved(stored: Array, new: Array, tolerance: float) -> Array:
    """Which vectors are further from the stored ones than a share of their length, or were not stored."""
    is_near = _lengths(new - stored) <= tolerance * _lengths(new)
    return ~is_near.ravel()


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1, keepdims=True))


def _directions(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(_lengths(vectors), np.finfo(np.float32).tiny))
