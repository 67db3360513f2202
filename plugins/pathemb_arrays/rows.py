"""Lists with a row for each edge, and what their columns mean when the caller does not say."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from pathemb.plugin import Array, Keys, PathembError, examples
from pathemb_arrays.edge_table import Column, EdgeTable, Ends

_WEIGHTED = ["source", "target", "weight"]
_TRIPLE = ["source", "relation", "target"]
_LABELLED = ["source", "target", "relation"]
_TIMED = ["source", "target", "time"]
_YEARS = (1900, 2100)
_EARLIEST_TIMESTAMP = 1e8  # In seconds since 1970, this is in 1973.


def columns_of_rows(edges: Iterable[Any]) -> list[Column]:
    """Rows may be of different lengths, as where only some edges have a weight."""
    rows = list(edges)
    if not rows:
        raise PathembError("The list of edges is empty. Pass pairs such as [('a', 'b'), ('b', 'c')].")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, tuple | list | np.ndarray) or len(row) < 2:
            raise PathembError(
                f"Edge {number:,} is {row!r:.80}. Give each edge as a pair or a triple, as in ('a', 'b')."
            )
    if len(rows) == 2 and all(isinstance(row, list) and len(row) > 2 and _are_integers(row) for row in rows):
        raise PathembError(
            "Two lists of integers could be two edges or an edge_index. Pass tuples for edges, or np.array(lists) "
            "for an edge_index."
        )
    return [list(column) for column in zip_longest(*rows)]


def from_columns(columns: list[Column], names: Sequence[str] | None, spoken_for: Collection[str | None]) -> EdgeTable:
    """Without `names`, the columns that are `spoken_for` by their positions keep those, and the rest are worked out."""
    named: dict[str, Column] = {}
    if len(columns) > 2 and names is None and all(isinstance(each, Mapping | None) for each in columns[-1]):
        named = _columns_of_dicts(columns[-1])  # As from G.edges(data=True), which may have keys before them.
        columns = columns[:-1]
        names = ["source", "target", "key"][: len(columns)]
    if names is None:
        by_position = {str(position): column for position, column in enumerate(columns, 1)}
        named = {name: by_position.pop(name) for name in list(by_position)[2:] if name in spoken_for}
        columns = list(by_position.values())
        names = _likely_names(columns)
    if len(set(names)) != len(columns) or len(names) != len(columns) or not {"source", "target"} <= set(names):
        raise PathembError(
            f"The edges have {len(columns)} values each, and columns is {list(names)}. Give each a name of its own, "
            "with 'source' and 'target' among them."
        )
    named |= dict(zip(names, columns, strict=True))
    sources = _ends(named.pop("source"), "source")
    targets = _ends(named.pop("target"), "target")
    return EdgeTable(sources, targets, named)


def _columns_of_dicts(records: Column) -> dict[str, Column]:
    names = dict.fromkeys(chain.from_iterable(record or () for record in records))
    return {str(name): [(record or {}).get(name) for record in records] for name in names}


def _ends(values: Column, end: str) -> Ends:
    if isinstance(values, np.ndarray) and values.dtype.kind in "uf" and _are_integers(values):
        values = values.astype(np.int64)  # One array holds the weights too, so the ids came as floats.
    try:
        ends = Ends.from_keys(Keys(values))
    except TypeError as error:
        raise PathembError(f"A {end} cannot be a node: {error}. Use text, numbers or tuples.") from error
    if not ends.keys.series().dtype.is_integer():
        for position, key in enumerate(ends.keys):
            if key is None or (isinstance(key, float) and np.isnan(key)):
                edge = int(np.argmax(ends.positions == position)) + 1
                raise PathembError(f"Edge {edge:,} has {key} for its {end}. Remove it, or give it a node.")
    return ends


def _likely_names(columns: list[Column]) -> list[str]:
    """What two or three columns mean. Where a reading is likely to be wrong, the caller must choose."""
    if len(columns) == 2:
        return ["source", "target"]
    if len(columns) > 3:
        extra = [f"value{position}" for position in range(4, len(columns) + 1)]
        raise _unclear(f"Edges of {len(columns)} values can be read in several ways", [*_WEIGHTED, *extra])
    first, second, third = columns
    given = third if isinstance(third, np.ndarray) else [value for value in third if value is not None]
    if all(isinstance(value, date | np.datetime64) for value in given[:100]):
        return _TIMED
    numbers = _as_numbers(given)
    if numbers is None:
        return _names_with_relation(first, second, third)
    if len(set(numbers[:1000])) > 1 and _look_like_times(numbers):
        raise _unclear(f"Third values such as {numbers[0]:.0f} look like times", _TIMED, _WEIGHTED)
    if _are_integers(numbers) and _look_like_nodes(first, second, third):
        raise _unclear("The third values look like nodes, not weights", _TRIPLE, _WEIGHTED)
    return _WEIGHTED


def _names_with_relation(first: Column, second: Column, third: Column) -> list[str]:
    """The names of relations are few, and are not the names of nodes."""
    try:
        firsts, seconds, thirds = set(first), set(second), set(third)
    except TypeError as error:
        raise PathembError(f"An edge has a value that cannot be a node or a relation: {error}.") from error
    second_fits = seconds.isdisjoint(firsts | thirds)
    third_fits = thirds.isdisjoint(firsts | seconds)
    if second_fits and (len(seconds) <= len(thirds) or not third_fits):
        return _TRIPLE
    numbers = Counter(_as_numbers([value]) is not None for value in thirds)
    if numbers[True] >= numbers[False]:
        return _WEIGHTED  # With a slip among them, which the check of weights will name.
    if third_fits and len(thirds) < len(seconds):
        return _LABELLED
    raise _unclear(
        f"In edges that end in {examples(third, 2)}, it is unclear which value is the relation", _TRIPLE, _LABELLED
    )


def _as_numbers(values: Column) -> Array | None:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers.ndim == 1 else None


def _are_integers(values: Column) -> bool:
    numbers = _as_numbers(values)
    return numbers is not None and bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())


def _look_like_times(numbers: Array) -> bool:
    are_years = _YEARS[0] <= numbers.min() and numbers.max() <= _YEARS[1] and _are_integers(numbers)
    return bool(are_years or numbers.min() >= _EARLIEST_TIMESTAMP)


def _look_like_nodes(first: Column, second: Column, third: Column) -> bool:
    """In a knowledge graph's numbered triples, there are many more tails than relations, and tails are also heads."""
    heads, relations, tails = (Keys(column).unique() for column in (first, second, third))
    return len(tails) > 2 * len(relations) and bool((heads.find(tails) >= 0).mean() > 0.25)


def _unclear(cause: str, *readings: list[str]) -> PathembError:
    choices = " or ".join(f"columns={reading}" for reading in readings)
    return PathembError(f"{cause}. Say what each value is, as in {choices}.")
