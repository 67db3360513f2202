"""Reading a property as numbers: a row for each node, with NaN for what is missing."""

from collections.abc import Callable

import numpy as np
import polars as pl

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph.properties import MISSING_TEXTS
from pathemb.graph.times import parse_times

Locate = Callable[[int], str]  # Names the node in a row, for a message.

_LONGEST_VECTOR = 16_384
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BRACKETED_NUMBERS = rf"^\s*[\[({{]\s*{_NUMBER}(?:[\s,;]+{_NUMBER})+[\s,]*[\])}}]\s*$"


def read_numbers(column: pl.Series, spec: str, locate: Locate) -> Array:
    """One column of floats, from numbers, booleans, dates, or texts that spell those."""
    if column.dtype.is_nested() or holds_vectors(column):
        raise PathembError(f"{spec} holds lists, not numbers. If they are vectors, use --vector {spec}.")
    if _is_text(column):
        numbers = _numbers_in_text(_without_missing(column), spec, locate)
    elif column.dtype.is_temporal():
        numbers = parse_times(column, spec)
    elif column.dtype in (pl.Object, pl.Binary):
        raise PathembError(f"{spec} holds values of type {column.dtype}. Name a property with numbers or dates.")
    else:
        numbers = column.cast(pl.Float64).to_numpy()
    return _finite(numbers[:, None], spec, locate)


def read_vectors(column: pl.Series, spec: str, locate: Locate, length: int | None = None) -> Array:
    """Rows of floats, from lists of numbers or from texts such as ``[0.1, 0.2]``.

    Args:
        column: The property's values.
        spec: Its name, as in ``Paper.embedding``.
        locate: Names the node in a row.
        length: How many numbers each vector must have. By default, as many as most of them do.
    """
    lists = _as_lists(column, spec)
    lengths = lists.list.len().fill_null(0).to_numpy()
    present = np.flatnonzero(lengths)
    if length is None:
        length = int(np.bincount(lengths[present], minlength=2)[1:].argmax()) + 1
    if length > _LONGEST_VECTOR:
        raise PathembError(f"The vectors of {spec} have {length:,} numbers, and the limit is {_LONGEST_VECTOR:,}.")
    wrong = present[lengths[present] != length]
    if len(wrong):
        raise PathembError(
            f"{spec} of {locate(int(wrong[0]))} has {lengths[wrong[0]]:,} numbers, where {length:,} are expected. "
            "Give every vector the same length, or leave it empty."
        )

    entries = lists.gather(present).explode()
    if _is_text(entries):
        entries = _without_missing(entries)
    numbers = entries.cast(pl.Float32 if entries.dtype == pl.Float32 else pl.Float64, strict=False)
    unread = (numbers.is_null() & entries.is_not_null()).arg_true()
    if len(unread):
        raise PathembError(
            f"{spec} of {locate(int(present[unread[0] // length]))} has the entry {entries[unread[0]]!r}, which is "
            f"not a number. Write numbers as 0.5. For words use --text {spec}, and for names --category {spec}."
        )
    flat = numbers.to_numpy()
    vectors = np.full((len(column), length), np.nan, flat.dtype)
    vectors[present] = flat[: len(present) * length].reshape(-1, length)
    return _finite(vectors, spec, locate)


def holds_vectors(column: pl.Series) -> bool:
    """Whether the values are lists with fractions in them, or texts that spell such lists."""
    some = column.drop_nulls().head(100)
    if isinstance(some.dtype, pl.List | pl.Array):
        return holds_amounts(some.explode())
    if _is_text(some):
        texts = _without_missing(some).drop_nulls()
        return bool(texts.str.contains(_BRACKETED_NUMBERS).all() and texts.str.contains(r"\.\d").any())
    return False


def holds_amounts(column: pl.Series) -> bool:
    """Whether the values are numbers of which some have a fraction."""
    if not column.dtype.is_float() and not column.dtype.is_decimal():
        return False
    numbers = column.cast(pl.Float64).drop_nulls().drop_nans()
    return bool((numbers != numbers.round()).any())


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _without_missing(column: pl.Series) -> pl.Series:
    texts = column.cast(pl.String).str.strip_chars()
    return pl.select(pl.when(~texts.str.to_lowercase().is_in([*MISSING_TEXTS, "none"])).then(texts)).to_series()


def _numbers_in_text(texts: pl.Series, spec: str, locate: Locate) -> Array:
    numbers = texts.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    unread = (numbers.is_null() & texts.is_not_null()).arg_true()
    if not len(unread):
        return numbers.to_numpy()
    value = texts[unread[0]]
    if value.count("-") + value.count("/") + value.count(".") >= 2 or _could_be_a_date(value):
        return parse_times(texts, spec)
    raise PathembError(
        f"{spec} of {locate(unread[0])} is {value!r}, which is not a number or a date. Write numbers as 1234.5, with "
        f"no unit or separator, or use --category {spec}."
    )


def _could_be_a_date(text: str) -> bool:
    try:
        parse_times(pl.Series([text]), "")
    except PathembError:
        return False
    return True


def _as_lists(column: pl.Series, spec: str) -> pl.Series:
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if _is_text(column):
        texts = _without_missing(column)
        # Where other marks part the numbers, a comma is a decimal comma. It stays in its entry, which is then refused.
        comma = "" if texts.str.contains(r"\d,\d+\s*[\s;|]\s*[-+]?\d").any() else ","
        return texts.str.extract_all(rf"""[^\s{comma};|\[\](){{}}"']+""")
    if column.dtype == pl.Null:
        return column.cast(pl.List(pl.Float64))
    if not isinstance(column.dtype, pl.List):
        raise PathembError(f"{spec} holds single values, not vectors. For numbers or dates, use --number {spec}.")
    if column.dtype.inner.is_nested():
        raise PathembError(f"{spec} holds lists of lists or records. A vector is one flat list of numbers.")
    return column


def _finite(values: Array, spec: str, locate: Locate) -> Array:
    infinite = np.flatnonzero(np.isinf(values).any(axis=1))
    if len(infinite):
        raise PathembError(f"{spec} of {locate(int(infinite[0]))} is infinite. Give it a value, or leave it empty.")
    return values
