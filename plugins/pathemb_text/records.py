"""Finding the records in a file as people save it: its separator, and its comments, title and header.

Whatever the original program would read as a record stays one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from pathemb.plugin import Array, PathembError, check_weights
from pathemb_text.scanner import Records, scan
from pathemb_text.source import checked_numbers, numbers, read_bytes
from pathemb_text.splitting import WHITESPACE, Dialect
from pathemb_text.vocabulary import Vocabulary

Result = TypeVar("Result")

_SAMPLE = 16_384
_PREAMBLE = 10
_HEADINGS = re.compile(
    r"(src|dst|dest(ination)?|source|target|from|to|start|end|head|tail|node|vertex|name|id|key|item|feature|weight|"
    r"value|count|label|score|edge|relation|type|kind|class|[_ -]|\d$)+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Shape:
    """A record has two names and, if `weighted`, perhaps a number. `form` shows one, for messages."""

    form: str
    weighted: bool
    most: int


def read_records(
    path: Path, shape: Shape, interpret: Callable[[Records], Result], known: Vocabulary | None = None
) -> Result:
    """Interprets the file in the dialect that fits its start best or, failing that, in one that fits as well."""
    data, errors = read_bytes(path), []
    for dialect in _dialects(data, shape, path):
        try:
            records = _without_comments(scan(data, dialect, path, known=known), shape)
            records = _without_preamble(records, shape, dialect)
            if not len(records):
                raise PathembError(f"{path} is empty. Each line should be: {shape.form}")
            return interpret(records)
        except PathembError as error:
            errors.append(error)
    raise errors[0]


def values_of(records: Records, column: int, what: str, *, weights: bool = False) -> Array:
    """For each word, the number that it stands for in a column. Indexed by the column, this gives the values."""
    fields = records.column(column)
    used = np.flatnonzero(mark(fields, len(records.words)))

    def locate(n: int) -> str:
        return records.place(int(np.argmax(fields == used[n])))

    found = checked_numbers(records.words.gather(used), locate, what)
    values = np.ones(len(records.words) + 1, np.float32 if weights else np.float64)
    values[used] = check_weights(found, locate) if weights else found
    return values


def is_number(records: Records, column: int) -> Array:
    fields = records.column(column)
    used = mark(fields, len(records.words))
    used[used] = numbers(records.words.filter(used)).is_not_null().to_numpy()
    return np.asarray(np.append(used, False)[fields])


def mark(fields: Array, size: int) -> Array:
    """Which words occur among `fields`, where -1 is none."""
    used = np.zeros(size + 1, bool)
    used[fields] = True
    return used[:size]


def _dialects(data: memoryview, shape: Shape, path: Path) -> list[Dialect]:
    sample = bytes(data[:_SAMPLE])
    sample = sample[: sample.rfind(b"\n") + 1 or None] if len(data) > _SAMPLE else sample
    sample = sample.decode(errors="replace").encode()
    lines = [line.strip() for line in sample.splitlines() if line.strip() and not line.startswith((b"#", b"%"))]
    # To the original, quotes and commas are parts of names. They are syntax where every line has them.
    quoted = all(line.startswith(b'"') for line in lines[_PREAMBLE:] or lines[-1:])
    quoted |= bool(re.search(rb'(^|\s)"[^\s"]+ [^"\n]*"(\s|$)', sample))
    punctuated = all(re.match(rb"\S+ ?[,;|] ", line) for line in lines[_PREAMBLE:] or lines[-2:])
    spaced = [Dialect(ord("\t"), quoted), Dialect(WHITESPACE, quoted)]
    marked = [Dialect(separator, True) for separator in b";,|"]
    # Two words above node types could be a title or a record. A type that no other node has makes it a title.
    if not shape.weighted and len(lines) > 2 and lines[0].split()[-1] not in b"\n".join(lines[1:]):
        sample = b"\n".join(lines[1:])
    fits = {}
    for dialect in marked + spaced if punctuated else spaced + marked:
        if dialect.separator == WHITESPACE or dialect.separator in sample:
            records = scan(memoryview(bytearray(sample)), dialect, path)
            fitting = (records.counts >= 2) * (1 + (records.counts <= shape.most))
            fits[dialect] = int((fitting + 3 * (shape.weighted and len(records) and is_number(records, 2))).sum())
    best = max(fits.values())
    return sorted((dialect for dialect, fit in fits.items() if fit >= 0.75 * best), key=lambda dialect: -fits[dialect])


def _without_comments(records: Records, shape: Shape) -> Records:
    """A line that starts with # or % is a comment unless it is a good record, as ``#tag other 1`` is."""
    marked = records.words.str.contains(r"^(#|%|//)").to_numpy()
    if not marked.any():
        return records
    first = records.column(0)
    suspect = marked[first]
    usual = np.bincount(records.counts[~suspect], minlength=1).argmax() if not suspect.all() else records.counts
    alone = records.words.str.contains(r"^(#+|%+|//)$").to_numpy()
    named = mark(records.column(1), len(marked))
    good = (records.counts == usual) & (named | ~alone)[first]
    if shape.weighted:
        good &= is_number(records, 2) | named[first]
    return records.take(~suspect | good)


def _without_preamble(records: Records, shape: Shape, dialect: Dialect) -> Records:
    """Drops a header, and titles above it or above the first record. Anything doubtful stays, to be reported."""
    top = records.take(slice(_PREAMBLE))
    if not len(top):
        return records
    weighed = is_number(top, 2) if shape.weighted else np.zeros(len(top), bool)
    usual = np.bincount(records.counts[: 10 * _PREAMBLE]).argmax()
    set_apart = np.diff(top.lines, append=0) > 1
    for record in range(len(top)):
        if not weighed[record] and _is_header(
            records, record, bool(weighed[record + 1 :].any()), first=usual not in top.counts[:record]
        ):
            return records.take(slice(record + 1, None))
        if (weighed[record] and not set_apart[record]) or (
            top.counts[record] == usual and _reads_as_data(records, record)
        ):
            break
    titles = 0
    while titles < len(top) - 1 and top.counts[titles] != usual:
        one_cell = dialect.separator != WHITESPACE and top.counts[titles] == 1
        prose = top.counts[titles] > shape.most and not numbers(pl.Series(top.texts(titles))).count()
        if weighed[titles] or not (set_apart[titles] or one_cell or prose) or _reads_as_data(records, titles):
            break
        titles += 1
    return records.take(slice(titles, None)) if titles else records


def _is_header(records: Records, record: int, numbers_follow: bool, *, first: bool) -> bool:
    """By its words or, if it is the `first` line of its length, by having no digit above names that all have one."""
    texts = records.texts(record)
    if len(texts) < 2 or record + 1 == len(records):
        return len(texts) >= 2 and all(map(_HEADINGS.fullmatch, texts))
    if len(texts) != records.counts[record + 1]:
        return False
    if numbers_follow and len(texts) > 2 and _HEADINGS.fullmatch(texts[2]):
        return True
    below = records.words.gather(records.take(slice(record + 1, record + 50)).column(0))
    numbered = len(below) > 2 and below.str.contains(r"[\d:]").all()
    stands_out = first and numbered and not re.search(r"[\d:]", "".join(texts))
    return bool(all(map(_HEADINGS.fullmatch, texts[:2])) or stands_out) and not _reads_as_data(records, record)


def _reads_as_data(records: Records, record: int) -> bool:
    """Whether a line has ``node:value`` fields, or starts with a name from further down. A title or header does not."""
    texts, rest = records.texts(record), records.take(slice(record + 1, None))
    if any(re.fullmatch(r"\S+:-?[\d.,]+", text) for text in texts[1:]):
        return True
    for text in texts[:2] if len(texts) > 1 else texts[0].split()[:2]:
        field = records.words.index_of(text)
        if field is not None and any((rest.column(column) == field).any() for column in (0, 1)):
            return True
    return False
