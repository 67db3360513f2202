"""Node properties: how they are named, and how Python values become a column."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from pathemb.errors import PathembError

MISSING_TEXTS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "-", "?")  # In lower case.

_SEQUENCES = (list, tuple, set, frozenset, np.ndarray)
_LARGEST_EXACT_FLOAT = 2**53


def split_property(spec: str) -> tuple[str, str]:
    """``Paper.title`` as a node type and a property name."""
    node_type, _, name = spec.partition(".")
    if not node_type or not name:
        raise PathembError(f"{spec!r} does not name a property. Write it as Type.property, such as Paper.title.")
    return node_type, name


def names_property(task: object) -> bool:
    """Whether a task is a property such as ``Author.area``. A meta-path has a point only inside backticks."""
    return isinstance(task, str) and "." in re.sub(r"`[^`]*`", "", task)


def folded(texts: pl.Series) -> pl.Series:
    """Texts in the form in which words and categories are compared."""
    return texts.str.normalize("NFKC").str.to_lowercase().str.strip_chars()


def property_column(values: Sequence[Any]) -> pl.Series:
    """Python values as a column of one type, with None for a missing one.

    Sequences become lists, whose entries follow the same rules. Values of mixed or foreign types become text.
    """
    classes = set(map(type, values)) - {type(None)}
    if any(issubclass(each, np.generic) for each in classes):
        return property_column([value.item() if isinstance(value, np.generic) else value for value in values])
    if classes and all(issubclass(each, _SEQUENCES) for each in classes):
        return _list_column(values)
    if classes == {date, datetime}:
        return pl.Series([_as_datetime(value) for value in values])
    if _fit_one_column(values, classes):
        return pl.Series(values, dtype=pl.Float64 if float in classes else None)
    return pl.Series([None if _is_missing(value) else str(value) for value in values], dtype=pl.String)


def _fit_one_column(values: Sequence[Any], classes: set[type]) -> bool:
    if classes == {datetime}:
        return len({value.tzinfo is None for value in values if value is not None}) == 1
    if int in classes and classes <= {int, float}:
        limit = _LARGEST_EXACT_FLOAT if float in classes else 2**63 - 1
        return all(abs(value) <= limit for value in values if type(value) is int)
    return len(classes) <= 1 and classes <= {str, bool, float, date}


def _list_column(values: Sequence[Any]) -> pl.Series:
    """The entries of all lists get one type together, so that [1] above [1.5] loses nothing."""
    lists = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    entries = property_column([entry for each in lists if each is not None for entry in each])
    plain = iter(entries.to_list())
    rows = [None if each is None else [next(plain) for _ in each] for each in lists]
    return pl.Series(rows, dtype=pl.List(entries.dtype))


def _as_datetime(value: date | None) -> datetime | None:
    return datetime(value.year, value.month, value.day) if type(value) is date else value  # type: ignore[return-value]


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and np.isnan(value))
