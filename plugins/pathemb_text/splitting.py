"""The kernel that splits a piece of text into lines of fields, and hashes each field."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pathemb.plugin import Array, helper, kernel

_TAB, _NEWLINE, RETURN, _SPACE, _QUOTE = b'\t\n\r "'
WHITESPACE = 0
SLACK = 8  # Bytes are read and written eight at a time, so a copy of the text needs this many to spare.
_EACH_BYTE = 0x0101010101010101


class Dialect(NamedTuple):
    """In a table, quotes can hold line breaks, and so have to be closed."""

    separator: int
    quotes: bool
    table: bool = False


@helper
def _word(data: Array, at: int) -> np.uint64:
    """Eight bytes, the first lowest. The compiler makes one load of this."""
    word = np.uint64(0)
    for n in range(8):
        word |= np.uint64(data[np.uint64(at + n)]) << np.uint64(8 * n)
    return word


@helper
def _put_word(text: Array, at: int, word: np.uint64) -> None:
    for n in range(8):
        text[np.uint64(at + n)] = word >> np.uint64(8 * n)


@helper
def _plain_bytes(word: np.uint64, separator: int) -> int:
    """How many bytes come before the first that is the separator, a space or a control character."""
    ones = np.uint64(_EACH_BYTE)
    unlike = word ^ (ones * np.uint64(separator))
    special = ((word - ones * np.uint64(_SPACE + 1)) & ~word) | ((unlike - ones) & ~unlike)
    return int(np.int64(trailing_zeros(special & (ones << np.uint64(7)))) >> 3)


@helper
def _hash(text: Array, begin: int, end: int, first: int, second: int) -> np.uint64:
    mixed = np.uint64(end - begin) * np.uint64(second)
    while begin < end:
        mixed = (mixed ^ (_word(text, begin) << np.uint64(8 * max(begin + 8 - end, 0)))) * np.uint64(first)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(second)
        mixed, begin = mixed ^ (mixed >> np.uint64(29)), begin + 8
    return mixed


@helper
def _ends_line(data: Array, at: int) -> bool:
    return bool(data[np.uint64(at)] == _NEWLINE or data[np.uint64(at)] == RETURN)


@helper
def _unquote(data: Array, at: int, table: bool, text: Array, written: int) -> tuple[int, int, int, bool]:
    """Copies a quoted text. Returns the places after it in `data` and `text`, its line breaks, and if it closed."""
    breaks = 0
    while at < len(data) and (table or not _ends_line(data, at)):
        byte, following = data[np.uint64(at)], data[at + 1] if at + 1 < len(data) else 0
        if byte == _QUOTE and following != _QUOTE:
            return at + 1, written, breaks, True
        breaks += _ends_line(data, at)
        text[written] = _NEWLINE if byte == RETURN else byte
        at, written = at + 1 + (byte == _QUOTE or (byte == RETURN and following == _NEWLINE)), written + 1
    return at, written, breaks, False


@kernel
def split(data: Array, dialect: Dialect, text: Array, tokens: Array, counts: Array) -> tuple[int, int, int]:
    """Copies each field to `text`, and notes its two hashes and its end in `tokens`.

    Returns the lines, the fields and the bytes done. In a table, it stops before a record whose quotes are amiss.
    """
    size, at, written, line, found, first, done, breaks = len(data), 0, 0, 0, 0, 0, 0, 0
    separator = dialect.separator
    blank = _SPACE if separator == _TAB else _TAB  # A tab is padding unless it is the separator.
    while at < size:
        while at < size and (data[np.uint64(at)] == _SPACE or data[np.uint64(at)] == blank):
            at += 1
        begin, quoted_end = written, -1
        if dialect.quotes and at < size and data[np.uint64(at)] == _QUOTE:
            at, written, inner, closed = _unquote(data, at + 1, dialect.table, text, written)
            if dialect.table and not closed:
                return line, first, done
            if dialect.table and (inner or separator != _TAB):  # Between tabs, a quote often just starts a text.
                breaks, quoted_end = breaks + inner, written
        end = written
        while at < size:
            if at + 8 < size:
                word = _word(data, at)
                _put_word(text, written, word)
                plain = _plain_bytes(word, separator)
                at, written = at + plain, written + plain
                end = written if plain else end
                if plain == 8:
                    continue
            byte = data[np.uint64(at)]
            if byte > _SPACE and byte != separator:
                end = written + 1
            elif (byte == _NEWLINE) | (byte == RETURN) | (byte == separator and separator != WHITESPACE):
                break
            elif byte != _SPACE and byte != _TAB:
                end = written + 1
            elif separator == WHITESPACE:
                break
            text[np.uint64(written)] = byte
            at, written = at + 1, written + 1
        if end > quoted_end >= 0:
            return line, first, done
        written = end
        if end > begin or separator != WHITESPACE or quoted_end >= 0:
            token = tokens[np.uint64(found)]
            token[0] = _hash(text, begin, end, 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9)
            token[1], token[2] = _hash(text, begin, end, 0x94D049BB133111EB, 0xD6E8FEB86659FD93), end
            found += 1
        if at + 1 >= size or _ends_line(data, at):
            while found > first and tokens[found - 1, 2] == (tokens[found - 2, 2] if found > 1 else 0):
                found -= 1  # Spreadsheets pad short rows with empty cells.
            for later in range(line + 1, line + 1 + breaks):
                counts[later] = 0
            counts[line], first, line, breaks = found - first, found, line + 1 + breaks, 0
            at += at + 1 < size and data[np.uint64(at)] == RETURN and data[at + 1] == _NEWLINE
            done = min(at + 1, size)
        at += 1
    return line, found, done
