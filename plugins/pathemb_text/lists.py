"""Cells of text that hold lists."""

import polars as pl

_QUOTED_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ITEM = rf"{_QUOTED_ITEM}|-?\d+"
_BRACKETED = rf"^\[\s*(?:(?:{_ITEM})\s*,?\s*)*\]$"
BRACKETS = "[]"
_ENOUGH_CELLS = 20_000
_USUAL_SHARE = 0.2


def split(texts: pl.Series, separator: str) -> pl.Series:
    """The items of each cell, without padding or empty ones. BRACKETS stands for lists as Python or JSON write them."""
    if texts.dtype != pl.String:
        return texts
    item = pl.element()
    if separator == BRACKETS:
        unquoted = item.str.replace(r"""(?s)^["'](.*)["']$""", "$1").str.replace_all(r"""\\(["'\\/])""", "$1")
        is_json = item.str.starts_with('"') & item.str.contains("\\u", literal=True)
        decoded = pl.when(is_json).then(item).str.json_path_match("$").fill_null(unquoted)
        return texts.str.extract_all(_ITEM).list.eval(decoded).zip_with(texts.str.contains(_BRACKETED), _alone(texts))
    return texts.str.split(separator).list.eval(item.str.strip_chars()).list.filter(item != "")


def _alone(texts: pl.Series) -> pl.Series:
    return texts.reshape((-1, 1)).arr.to_list().list.drop_nulls()


def is_bracketed(values: pl.Series) -> bool:
    return values.dtype == pl.String and values.count() > 0 and values.str.contains(_BRACKETED).all()


def likely_separator(distinct: pl.Series) -> str | None:
    """The separator in a column's distinct texts, if they look like lists and not like names that have that mark.

    Names such as ``Gene::7`` or ``Wang, Wei`` always have as many parts, and no part is a name by itself.
    """
    texts = distinct.gather_every(len(distinct) // _ENOUGH_CELLS + 1)
    for separator in (";", "|", "::", ","):
        if texts.str.contains(separator, literal=True).any() and _are_lists(texts, separator):
            return separator
    return None


def _are_lists(texts: pl.Series, separator: str) -> bool:
    items = split(texts, separator)
    lengths = items.list.len()
    several = items.filter(lengths > 1)
    if not len(several):
        return False
    alone = items.filter(lengths == 1).explode()
    share_known = several.list.eval(pl.element().is_in(alone.implode())).list.all().sum() / len(several)
    if share_known >= _USUAL_SHARE:
        return True
    if len(several) < _USUAL_SHARE * len(texts):
        return False
    if separator == ",":
        return len(several) > 1 and lengths.n_unique() > 1 and (lengths > 2).sum() >= _USUAL_SHARE * len(texts)
    changes_place = several.list.first().is_in(several.list.last().implode()).any()
    return lengths.n_unique() > 1 or (separator != "::" and (changes_place or texts.str.contains("; ").any()))
