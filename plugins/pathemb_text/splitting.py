"""The kernel that splits a piece of the original's files into lines of fields, and hashes each field.

It copies eight bytes at a time, and finds the first that could end the field with a few operations on the whole word.
Only that byte is looked at by itself.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pathemb.plugin import Array, helper, kernel

WHITESPACE = 0
SLACK = 8  # Bytes are read and written eight at a time, so a copy of the text needs this many to spare.
_TAB = ord("\t")
_NEWLINE = ord("\n")
_RETURN = ord("\r")
_SPACE = ord(" ")
_QUOTE = ord('"')
_EACH_BYTE = 0x0101010101010101


class Dialect(NamedTuple):
    separator: int
    quotes: bool


class Fields(NamedTuple):
    """Room for what is found in a piece.

    `text` has the fields end to end. Field n is ``text[bounds[n] : bounds[n + 1]]``, and has two hashes. `counts` has
    the number of fields in each line.
    """

    text: Array
    bounds: Array
    first_hashes: Array
    second_hashes: Array
    counts: Array


def room_for(size: int) -> Fields:
    return Fields(
        text=np.empty(size, np.uint8),
        bounds=np.empty(size, np.int32),
        first_hashes=np.empty(size, np.int64),
        second_hashes=np.empty(size, np.int64),
        counts=np.empty(size, np.int32),
    )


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
    up_to_space = (word - ones * np.uint64(_SPACE + 1)) & ~word
    is_separator = (unlike - ones) & ~unlike
    top_bits = (up_to_space | is_separator) & (ones << np.uint64(7))
    return int(np.int64(trailing_zeros(top_bits)) >> 3)


@helper
def _hash(text: Array, begin: int, end: int, first_factor: int, second_factor: int) -> np.uint64:
    mixed = np.uint64(end - begin) * np.uint64(second_factor)
    while begin < end:
        surplus_bits = np.uint64(8 * max(begin + 8 - end, 0))
        mixed = (mixed ^ (_word(text, begin) << surplus_bits)) * np.uint64(first_factor)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(second_factor)
        mixed ^= mixed >> np.uint64(29)
        begin += 8
    return mixed


@helper
def _ends_line(data: Array, at: int) -> bool:
    return bool(data[np.uint64(at)] == _NEWLINE or data[np.uint64(at)] == _RETURN)


@helper
def _copy_quoted(data: Array, at: int, text: Array, written: int) -> tuple[int, int]:
    """Copies up to the closing quote or the end of the line. Returns the places after that in `data` and `text`."""
    while at < len(data) and not _ends_line(data, at):
        if data[at] == _QUOTE:
            at += 1
            if at == len(data) or data[at] != _QUOTE:
                break
        text[written] = data[at]
        at += 1
        written += 1
    return at, written


@helper
def _copy_plain(data: Array, at: int, separator: int, text: Array, written: int) -> tuple[int, int]:
    """Copies up to the end of the field. Returns that place in `data`, and the end in `text` without any padding."""
    end = written
    while at < len(data):
        if at + 8 < len(data):
            word = _word(data, at)
            _put_word(text, written, word)
            plain = _plain_bytes(word, separator)
            at += plain
            written += plain
            if plain:
                end = written
            if plain == 8:
                continue
        byte = data[np.uint64(at)]
        if byte > _SPACE and byte != separator:
            end = written + 1
        elif (byte == _NEWLINE) | (byte == _RETURN) | (byte == separator and separator != WHITESPACE):
            break
        elif byte != _SPACE and byte != _TAB:
            end = written + 1
        elif separator == WHITESPACE:
            break
        text[np.uint64(written)] = byte
        at += 1
        written += 1
    return at, end


@kernel
def split(data: Array, dialect: Dialect, fields: Fields) -> tuple[int, int]:
    """Fills in `fields`, and returns the number of lines and of fields."""
    text = fields.text
    bounds = fields.bounds
    padding = _SPACE if dialect.separator == _TAB else _TAB  # A tab is padding unless it is the separator.
    bounds[0] = 0
    at = 0
    end = 0
    lines = 0
    found = 0
    first_of_line = 0
    while at < len(data):
        while at < len(data) and (data[np.uint64(at)] == _SPACE or data[np.uint64(at)] == padding):
            at += 1
        begin = end
        if dialect.quotes and at < len(data) and data[np.uint64(at)] == _QUOTE:
            at, end = _copy_quoted(data, at + 1, text, end)
        at, end = _copy_plain(data, at, dialect.separator, text, end)
        if end > begin or dialect.separator != WHITESPACE:
            fields.first_hashes[np.uint64(found)] = _hash(text, begin, end, 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9)
            fields.second_hashes[np.uint64(found)] = _hash(text, begin, end, 0x94D049BB133111EB, 0xD6E8FEB86659FD93)
            found += 1
            bounds[np.uint64(found)] = end
        if at + 1 >= len(data) or _ends_line(data, at):
            while found > first_of_line and bounds[found] == bounds[found - 1]:
                found -= 1  # Spreadsheets pad short rows with empty cells.
            fields.counts[lines] = found - first_of_line
            lines += 1
            first_of_line = found
            if at + 1 < len(data) and data[np.uint64(at)] == _RETURN and data[at + 1] == _NEWLINE:
                at += 1
        at += 1
    return lines, found


@kernel
def copy_fields(fields: Fields, chosen: Array, out: Array) -> int:
    """Copies some fields to `out`, each with a line feed after it, and returns the number of bytes."""
    written = 0
    for field in chosen:
        for at in range(fields.bounds[field], fields.bounds[field + 1]):
            out[written] = fields.text[at]
            written += 1
        out[written] = _NEWLINE
        written += 1
    return written
