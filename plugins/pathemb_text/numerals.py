"""The numbers that people write in text."""

from collections.abc import Callable

import polars as pl

from pathemb.plugin import Array, PathembError

NO_VALUE = ("NULL", "null", "\\N", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None")
_COMMA_DECIMAL = r"^[+-]?(\d+|\d{1,3}([. ]\d{3})+),\d+([eE][+-]?\d+)?$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_POINT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_EITHER_COMMA = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_INTEGER = r"^(0|-?[1-9]\d{0,17})$"


def numbers(texts: pl.Series) -> pl.Series:
    """Each text as a number, or null. Decimal commas and thousands separators are understood."""
    simple = texts.cast(pl.Float64, strict=False)
    if simple.null_count() == texts.null_count():
        return simple
    text = pl.first().str.strip_chars().str.replace_all(r"[\u00a0\u202f' ](\d{3})", "$1").str.replace("\u2212", "-")
    could_be_decimal = text.str.contains(_COMMA_DECIMAL)
    could_be_thousands = text.str.contains(_COMMA_THOUSANDS)
    # Where commas mark decimals, 1,500 is one and a half, and 1.500 is fifteen hundred.
    commas_are_decimal = (could_be_decimal & ~could_be_thousands).any()
    plain = (
        pl.when(commas_are_decimal & (could_be_decimal | text.str.contains(_POINT_THOUSANDS)))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(could_be_thousands)
        .then(text.str.replace_all(",", ""))
        .otherwise(text)
    )
    return texts.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def checked_numbers(texts: pl.Series, locate: Callable[[int], str], what: str = "weight") -> Array:
    """The numbers, with 1 for an empty cell. `locate` says where the nth text came from."""
    values = texts.cast(pl.Float64, strict=False)
    if values.null_count() > texts.null_count():
        values = numbers(texts)
        either = texts.str.contains(_EITHER_COMMA)
        if either.any() and (either == texts.str.contains("[,.]")).all():
            bad = either.arg_true()[0]
            raise PathembError(
                f"{locate(bad)}: the comma in {texts[bad]!r} could mark decimals or thousands. Write it with a point, "
                "or with no separator."
            )
    unread = (values.is_null() | ~values.is_finite()) & texts.is_not_null()
    if unread.any():
        bad = unread.arg_true()[0]
        raise PathembError(f"{locate(bad)}: the {what} {texts[bad]!r} is not a finite number. Correct it.")
    return values.fill_null(1).to_numpy()


def typed(texts: pl.Series, *, decimal_commas: bool = False) -> pl.Series:
    """A column of texts, or of lists of them, as numbers if nothing is lost by that: 007 and 1e5 stay as they are."""
    if texts.dtype == pl.List(pl.String):
        inner = typed(texts.explode()).dtype
        return texts.cast(pl.List(inner), strict=False)
    if texts.dtype != pl.String:
        return texts
    present = texts.set(texts.is_in(NO_VALUE), None)
    if not present.count():
        return texts
    if present.str.contains(_INTEGER).all():
        return present.cast(pl.Int64)
    point = "[.,]" if decimal_commas else r"\."
    is_number = present.str.contains(rf"^-?(0|[1-9]\d{{0,15}})({point}\d+([eE][+-]?\d+)?|[eE][+-]\d+)?$")
    if not is_number.all():
        return texts
    return present.str.replace(",", ".", literal=True).cast(pl.Float64)
