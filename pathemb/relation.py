"""A typed set of weighted edges."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pathemb.arrays import Array, Matrix, compact, from_cells, row_numbers
from pathemb.errors import PathembError

MAX_SIZE = 2**31 - 1
MAX_WEIGHT = 1e30  # Leaves float32 room for adding up parallel edges.
_LEAST_WEIGHT = np.finfo(np.float32).tiny


def check_weights(weights: ArrayLike, locate: Callable[[int], str]) -> Array:
    """The weights as float32. `locate` says where the nth one came from: a file and line, or an edge."""
    plain = not isinstance(weights, list) or set(map(type, weights)) <= {int, float}
    given: Array = np.asarray(weights) if plain else np.fromiter(weights, "O")  # type: ignore[arg-type]
    values = given if given.dtype.kind in "biuf" else np.fromiter(map(_number, given), np.float64)
    if not len(values) or (values.min() >= _LEAST_WEIGHT and values.max() <= MAX_WEIGHT):
        return values.astype(np.float32, copy=False)
    if len(bad := np.flatnonzero(~((values >= 0) & (values <= MAX_WEIGHT)))[:1]):
        remedy = f"Use a number from 0 (no edge) to {MAX_WEIGHT:g}."
        raise PathembError(f"{locate(int(bad[0]))}: the weight is {given[bad].tolist()[0]!r}. {remedy}")
    return np.where(values > 0, np.maximum(values.astype(np.float32), _LEAST_WEIGHT), np.float32(0))


def _number(value: object) -> float:
    try:
        return 1.0 if value is None else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan


@dataclass(frozen=True, eq=False)
class Relation:
    """The edges ``(source)-[name]->(target)``. An undirected edge is stored once, either way round."""

    source: str
    name: str
    target: str
    matrix: Matrix
    directed: bool = True

    @classmethod
    def from_edges(
        cls,
        source: str,
        name: str,
        target: str,
        rows: ArrayLike,
        columns: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        shape: tuple[int, int],
        directed: bool = True,
        locate: Callable[[int], str] | None = None,
    ) -> Relation:
        """From node positions. Parallel edges add up, a weight of None is 1, and a weight of 0 is no edge."""
        rows, columns = np.asarray(rows), np.asarray(columns)
        if max(len(rows), *shape) > MAX_SIZE:
            raise PathembError(f"The relation {name!r} is too large: the limit is {MAX_SIZE:,} edges or nodes.")
        if weights is not None:
            weights = check_weights(weights, locate or (lambda edge: f"Edge {edge + 1} of {name!r}"))
        if not directed and source == target:
            rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
        return cls(source, name, target, from_cells(rows, columns, weights, shape), directed)

    @property
    def signature(self) -> tuple[str, str, str]:
        return self.source, self.name, self.target

    def edges(self) -> tuple[Array, Array, Array]:
        """The position of each edge's source and target among the keys of their types, and its weight."""
        return row_numbers(self.matrix), self.matrix.indices, self.matrix.data

    @cached_property
    def transposed(self) -> Matrix:
        return compact(self.matrix.T)

    @cached_property
    def both_ways(self) -> Matrix:
        """For a relation within one type: each edge in both directions, and a loop once."""
        return compact(self.matrix + self.matrix.T - sparse.diags_array(self.matrix.diagonal()))

    def __len__(self) -> int:
        return int(self.matrix.nnz)

    def __repr__(self) -> str:
        source, name, target = map(quoted, self.signature)
        return f"({source})-[{name}]-{'>' * self.directed}({target})"


def quoted(name: str) -> str:
    """A type or relation name as it is written in a meta-path."""
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"
