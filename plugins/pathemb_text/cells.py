"""The cells of a table's key columns, as words; and what is checked and tidied once they are all known."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import Array
from pathemb_text.grouping import occurring
from pathemb_text.numerals import NO_VALUE
from pathemb_text.vocabulary import Vocabulary

_NEVER_KEYS = ("NULL", "\\N", "<NA>", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?")
EMPTY_LISTS = ("[No author id available]", "[No author name available]", "[Anonymous]")  # Scopus and Web of Science


class Growing:
    """An array that grows in place, so that it is never in memory twice."""

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype
        self._bytes = bytearray()

    def append(self, values: Array) -> None:
        self._bytes += np.ascontiguousarray(values, self._dtype).data

    def array(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype)


class WordColumn:
    """`dtype` is what its keys were before they became text: Int64, Binary or String."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._numbers = Growing(np.int32)
        self._dtypes: set[Any] = set()

    @property
    def dtype(self) -> Any:
        return next(iter(self._dtypes)) if len(self._dtypes) == 1 else pl.String

    def append(self, values: pl.Series) -> None:
        if values.count():
            self._dtypes.add(
                pl.Int64 if values.dtype.is_numeric() else pl.Binary if values.dtype == pl.Binary else pl.String
            )
        self._numbers.append(self._vocabulary.number(as_text(values)))

    def words(self) -> Array:
        return self._numbers.array()

    def distinct(self) -> pl.Series:
        return self._vocabulary.words.filter(occurring(self.words(), len(self._vocabulary.words)))

    def rewrite(self, change: Callable[[pl.Series], pl.Series]) -> None:
        """Applies a function of the distinct texts to every cell."""
        words = self.words()
        used = np.flatnonzero(occurring(words, len(self._vocabulary.words)))
        texts = self._vocabulary.words.gather(used)
        changed = change(texts)
        if not changed.equals(texts):
            new_words = np.full(len(self._vocabulary.words) + 1, -1, np.int32)
            new_words[used] = self._vocabulary.number(changed)
            words[:] = new_words[words]

    def choose_labels(self, separator: str) -> int:
        """Leaves each node one label, by the Neo4j adapter's rule. Returns how many nodes had several.

        That is its most common label; but last comes one that only groups others, as Entity might.
        """
        words, counts = np.unique(self.words()[self.words() >= 0], return_counts=True)
        texts = self._vocabulary.words.gather(words)
        labels = {text: [label for label in text.split(separator) if label] for text in texts}
        sizes = Counter[str]()
        for own, count in zip(labels.values(), counts, strict=True):
            sizes.update(dict.fromkeys(own, count))
        most_specific = {
            label for own in labels.values() for label in own if sizes[label] == min(map(sizes.__getitem__, own))
        }

        def best(text: str) -> str | None:
            return max(labels[text], key=lambda label: (label in most_specific, sizes[label]), default=None)

        self.rewrite(lambda texts: pl.Series(list(map(best, texts)), dtype=pl.String))
        return int(sum(count for own, count in zip(labels.values(), counts, strict=True) if len(own) > 1))


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype.is_float():  # Whole numbers with gaps arrive as floats.
        whole = values.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == values).fill_null(False), values.cast(pl.String))
    if values.dtype in (pl.Object, pl.Duration):
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return values.cast(pl.String)


def without_zero_decimals(texts: pl.Series) -> pl.Series:
    """pandas writes whole numbers as 10.0 once a column has a gap."""
    if texts.str.ends_with("0").any() and texts.str.contains(r"^-?\d+(\.0+)?$").all():
        return texts.str.replace(r"\.0+$", "")
    return texts


def missing_value_marks(distinct: pl.Series) -> list[str]:
    """The texts that stand for no key. NA or null could be a name, but not among numbers."""
    is_mark = distinct.is_in([*NO_VALUE, *_NEVER_KEYS])
    marks = distinct.filter(is_mark).to_list()
    if marks and not is_mark.all() and distinct.filter(~is_mark).str.contains(r"^(0|-?[1-9]\d*)(\.0+)?$").all():
        return marks
    return [mark for mark in marks if mark in _NEVER_KEYS]
