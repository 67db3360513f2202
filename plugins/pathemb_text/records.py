"""Finding the records in one of the original's files as people save it: its separator, comments, title and header.

Whatever the original program would read as a record stays one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from pathemb.plugin import Array, File, PathembError, check_weights
from pathemb_text.grouping import occurring
from pathemb_text.headings import is_heading
from pathemb_text.numerals import checked_numbers, numbers
from pathemb_text.scanner import Records, Words, scan
from pathemb_text.splitting import WHITESPACE, Dialect

Result = TypeVar("Result")

_SAMPLE = 16_384
_PREAMBLE = 10


@dataclass(frozen=True)
class Shape:
    """A record has two names and, if `weighted`, perhaps a number. `form` shows one, for messages."""

    form: str
    weighted: bool
    most_fields: int


def read_records(
    file: File, shape: Shape, interpret: Callable[[Records], Result], words: Words | None = None
) -> Result:
    """Interprets the file in the dialect that fits its start best or, failing that, in one that fits as well."""
    data = file.as_utf8()
    errors = []
    for dialect in _dialects(file, data, shape):
        try:
            records = _without_comments(scan(file, data, dialect, words), shape)
            records = records.leaving_out("lines above the table", slice(_preamble(records, shape, dialect), None))
            if not len(records):
                raise PathembError(f"{file.path} is empty. Each line should be: {shape.form}")
            return interpret(records)
        except PathembError as error:
            errors.append(error)
    raise errors[0]


def require_fields(records: Records, shape: Shape, least: int, most: int | None = None) -> None:
    wrong = (records.counts < least) | (records.counts > (most or np.inf))
    if wrong.any():
        record = int(np.argmax(wrong))
        count = "1 field" if records.counts[record] == 1 else f"{records.counts[record]} fields"
        remedy = "Put # before a title" if record == 0 else "Separate the fields by tabs if names have spaces"
        raise records.error(record, f"{count}, not {least}. {remedy}. A line is: {shape.form}")
    empty = records.words.index_of("")
    if empty is None:
        return
    for column in range(least):
        missing = records.column(column) == empty
        if missing.any():
            raise records.error(int(np.argmax(missing)), f"field {column + 1} is empty. A line is: {shape.form}")


def values_of(records: Records, column: int, what: str, *, weights: bool = False) -> Array:
    """For each word, the number that it stands for in a column. Indexed by the column, this gives the values."""
    fields = records.column(column)
    used = np.flatnonzero(occurring(fields, len(records.words)))

    def locate(n: int) -> str:
        return records.place(int(np.argmax(fields == used[n])))

    found = checked_numbers(records.words.gather(used), locate, what)
    values = np.ones(len(records.words) + 1, np.float32 if weights else np.float64)
    values[used] = check_weights(found, locate) if weights else found
    return values


def is_number(records: Records, column: int) -> Array:
    fields = records.column(column)
    used = occurring(fields, len(records.words))
    used[used] = numbers(records.words.filter(used)).is_not_null().to_numpy()
    return np.asarray(np.append(used, False)[fields])


def _dialects(file: File, data: memoryview, shape: Shape) -> list[Dialect]:
    """Those that fit the start of the file about as well as any, best first."""
    sample = bytes(data[:_SAMPLE])
    if len(data) > _SAMPLE and b"\n" in sample:
        sample = sample[: sample.rfind(b"\n") + 1]
    sample = sample.decode(errors="replace").encode()
    lines = [line.strip() for line in sample.splitlines() if line.strip() and not line.startswith((b"#", b"%"))]
    # To the original, quotes and commas are parts of names. They are syntax where every line has them.
    all_quoted = all(line.startswith(b'"') for line in lines[_PREAMBLE:] or lines[-1:])
    quoted = all_quoted or bool(re.search(rb'(^|\s)"[^\s"]+ [^"\n]*"(\s|$)', sample))
    punctuated = all(re.match(rb"\S+ ?[,;|] ", line) for line in lines[_PREAMBLE:] or lines[-2:])
    spaced = [Dialect(ord("\t"), quoted), Dialect(WHITESPACE, quoted)]
    marked = [Dialect(separator, quotes=True) for separator in b";,|"]
    # Two words above node types could be a title or a record. A type that no other node has makes it a title.
    if not shape.weighted and len(lines) > 2 and lines[0].split()[-1] not in b"\n".join(lines[1:]):
        sample = b"\n".join(lines[1:])
    fits = {
        dialect: _fit(scan(file, memoryview(bytearray(sample)), dialect), shape)
        for dialect in (marked + spaced if punctuated else spaced + marked)
        if dialect.separator == WHITESPACE or dialect.separator in sample
    }
    close = [dialect for dialect, fit in fits.items() if fit >= 0.75 * max(fits.values())]
    return sorted(close, key=lambda dialect: -fits[dialect])


def _fit(records: Records, shape: Shape) -> int:
    """A line earns a point for having two names, one for not being too long, and three for having its number."""
    has_names = records.counts >= 2
    points = np.count_nonzero(has_names) + np.count_nonzero(has_names & (records.counts <= shape.most_fields))
    if shape.weighted and len(records):
        points += 3 * np.count_nonzero(is_number(records, 2))
    return int(points)


def _without_comments(records: Records, shape: Shape) -> Records:
    """A line that starts with # or % is a comment unless it is a good record, as ``#tag other 1`` is."""
    is_marked = records.words.str.contains(r"^(#|%|//)").to_numpy()
    if not is_marked.any():
        return records
    first = records.column(0)
    suspect = is_marked[first]
    usual = records.counts if suspect.all() else np.bincount(records.counts[~suspect]).argmax()
    is_only_a_mark = records.words.str.contains(r"^(#+|%+|//)$").to_numpy()
    is_a_target = occurring(records.column(1), len(records.words))
    good = (records.counts == usual) & (is_a_target | ~is_only_a_mark)[first]
    if shape.weighted:
        good &= is_number(records, 2) | is_a_target[first]
    return records.leaving_out("comment lines", ~suspect | good)


def _preamble(records: Records, shape: Shape, dialect: Dialect) -> int:
    """How many records are titles or a header. Anything doubtful is not, and so gets reported."""
    top = records.take(slice(_PREAMBLE))
    if not len(top):
        return 0
    has_weight = is_number(top, 2) if shape.weighted else np.zeros(len(top), bool)
    usual = np.bincount(records.counts[: 10 * _PREAMBLE]).argmax()
    is_set_apart = np.diff(top.lines, append=0) > 1
    for record in range(len(top)):
        is_first_of_its_length = usual not in top.counts[:record]
        weights_follow = bool(has_weight[record + 1 :].any())
        if not has_weight[record] and _is_header(records, record, shape, weights_follow, is_first_of_its_length):
            return record + 1
        if has_weight[record] and not is_set_apart[record]:
            break
        if top.counts[record] == usual and _reads_as_data(records, record):
            break
    titles = 0
    while titles < len(top) - 1 and top.counts[titles] != usual:
        is_one_cell = dialect.separator != WHITESPACE and top.counts[titles] == 1
        is_prose = top.counts[titles] > shape.most_fields and not numbers(pl.Series(top.texts(titles))).count()
        if has_weight[titles] or not (is_set_apart[titles] or is_one_cell or is_prose):
            break
        if _reads_as_data(records, titles):
            break
        titles += 1
    return titles


def _is_header(records: Records, record: int, shape: Shape, weights_follow: bool, is_first: bool) -> bool:
    """By its words; or by having no digit above names that all have one, and text where a weight or a type belongs.

    So ``alice bob`` above numbered names is an edge.
    """
    texts = records.texts(record)
    if len(texts) < 2:
        return False
    if record + 1 == len(records):
        return all(map(is_heading, texts))
    if len(texts) != records.counts[record + 1]:
        return False
    if weights_follow and len(texts) > 2 and is_heading(texts[2]):
        return True
    below = records.take(slice(record + 1, record + 50))
    are_numbered = len(below) > 2 and records.words.gather(below.column(0)).str.contains(r"[\d:]").all()
    could_be_an_edge = shape.weighted and not weights_follow
    stands_out = is_first and are_numbered and not could_be_an_edge and not re.search(r"[\d:]", "".join(texts))
    return (all(map(is_heading, texts[:2])) or stands_out) and not _reads_as_data(records, record)


def _reads_as_data(records: Records, record: int) -> bool:
    """Whether a line has ``node:value`` fields, or starts with a name from further down. A title or header does not."""
    texts = records.texts(record)
    if any(re.fullmatch(r"\S+:-?[\d.,]+", text) for text in texts[1:]):
        return True
    below = records.take(slice(record + 1, None))
    for text in texts[:2] if len(texts) > 1 else texts[0].split()[:2]:
        word = records.words.index_of(text)
        if word is not None and any((below.column(column) == word).any() for column in (0, 1)):
            return True
    return False
