"""A typed set of weighted edges."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from pathemb.arrays import Array, Matrix, cell_positions, compact, from_cells, keep_cells, row_numbers
from pathemb.errors import PathembError
from pathemb.graph.times import earliest_of_each, parse_times
from pathemb.threads import cached

MAX_NODES = 2**31 - 1
MAX_WEIGHT = 1e30  # Leaves float32 room for adding up parallel edges.
_LEAST_WEIGHT = np.finfo(np.float32).tiny


def check_weights(weights: ArrayLike, locate: Callable[[int], str]) -> Array:
    """The weights as float32, or an error for the first that is not a number from 0 to MAX_WEIGHT.

    Args:
        weights: Numbers, texts that spell them, or None for 1.
        locate: Says where the nth weight came from: a file and line, or an edge.
    """
    is_plain = not isinstance(weights, list) or set(map(type, weights)) <= {int, float}
    given: Array = np.asarray(weights) if is_plain else np.fromiter(weights, "O")  # type: ignore[arg-type]
    values = given if given.dtype.kind in "biuf" else np.fromiter(map(_number, given), np.float64)
    if not len(values) or (values.min() >= _LEAST_WEIGHT and values.max() <= MAX_WEIGHT):
        return values.astype(np.float32, copy=False)
    is_good = (values >= 0) & (values <= MAX_WEIGHT)
    if not is_good.all():
        bad = int(np.argmin(is_good))
        remedy = f"Use a number from 0 (no edge) to {MAX_WEIGHT:g}."
        raise PathembError(f"{locate(bad)}: the weight is {given.item(bad)!r}. {remedy}")
    return np.where(values > 0, np.maximum(values.astype(np.float32), _LEAST_WEIGHT), np.float32(0))


def _number(value: object) -> float:
    try:
        return 1.0 if value is None else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan


@dataclass(frozen=True, eq=False)
class Relation:
    """The edges ``(source)-[name]->(target)``.

    Attributes:
        matrix: The weights, with a row for each node of the type `source` and a column for each of `target`.
        directed: If false, an edge is stored once, either way round.
        times: The time of each stored edge, as `parse_times` gives it, if the edges have times.
    """

    source: str
    name: str
    target: str
    matrix: Matrix
    directed: bool = True
    times: Array | None = None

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
        times: pl.Series | None = None,
        locate: Callable[[int], str] | None = None,
    ) -> Relation:
        """A relation from a list of edges. Parallel edges add up, and have the earliest of their times.

        Args:
            source: The node type at which the edges start.
            name: The relation's name.
            target: The node type at which they end.
            rows: The position of each edge's start among the keys of its type.
            columns: The position of each edge's end.
            weights: Each edge's weight. None is 1, and 0 is no edge.
            shape: The number of nodes of the two types.
            directed: Whether the direction of an edge means anything.
            times: Each edge's time, as the source has it: numbers, dates or texts.
            locate: Says where the nth edge came from, for an error about its weight.
        """
        rows = np.asarray(rows)
        columns = np.asarray(columns)
        if max(shape) > MAX_NODES:
            raise PathembError(f"The relation {name!r} is too large: the limit is {MAX_NODES:,} nodes.")
        if weights is not None:
            weights = check_weights(weights, locate or (lambda edge: f"Edge {edge + 1} of {name!r}"))
        if not directed and source == target:
            rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
        matrix = from_cells(rows, columns, weights, shape)
        if times is None:
            return cls(source, name, target, matrix, directed)
        edge_times = parse_times(times, f"of {name}")
        present = slice(None) if weights is None else np.asarray(weights) > 0
        cells = cell_positions(matrix, rows[present], columns[present])
        return cls(source, name, target, matrix, directed, earliest_of_each(cells, edge_times[present], matrix.nnz))

    def with_edges(self, keep: Array) -> Relation:
        """The relation with only the stored edges that the mask `keep` marks."""
        times = None if self.times is None else self.times[keep]
        return replace(self, matrix=keep_cells(self.matrix, keep), times=times)

    def renumbered(self, sources: Array, targets: Array, shape: tuple[int, int]) -> Relation:
        """The same edges, given each node's new position. An edge goes if the new position of an end is -1."""
        rows, columns, weights = self.edges()
        rows = sources[rows]
        columns = targets[columns]
        stays = (rows >= 0) & (columns >= 0)
        return Relation.from_edges(
            *self.signature,
            rows[stays],
            columns[stays],
            weights[stays],
            shape=shape,
            directed=self.directed,
            times=None if self.times is None else pl.Series(self.times[stays]),
        )

    def reversed(self) -> Relation:
        """The same edges, each pointing the other way."""
        rows, columns, weights = self.edges()
        return Relation.from_edges(
            self.target,
            self.name,
            self.source,
            columns,
            rows,
            weights,
            shape=self.matrix.T.shape,
            directed=self.directed,
            times=None if self.times is None else pl.Series(self.times),
        )

    @property
    def signature(self) -> tuple[str, str, str]:
        return self.source, self.name, self.target

    def edges(self) -> tuple[Array, Array, Array]:
        """The position of each edge's source and target among the keys of their types, and its weight."""
        return row_numbers(self.matrix), self.matrix.indices, self.matrix.data

    @cached
    def transposed(self) -> Matrix:
        return compact(self.matrix.T)

    @cached
    def both_ways(self) -> Matrix:
        """For a relation within one type: each edge in both directions, and a loop once."""
        both = compact(self.matrix + self.matrix.T)
        both.data[both.indices == row_numbers(both)] /= 2
        return both

    def __len__(self) -> int:
        return int(self.matrix.nnz)

    def __repr__(self) -> str:
        source, name, target = map(quoted, self.signature)
        arrow = "->" if self.directed else "-"
        return f"({source})-[{name}]{arrow}({target})"


def quoted(name: str) -> str:
    """A type or relation name as it is written in a meta-path."""
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"
