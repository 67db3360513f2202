"""Splitting text into lines of fields, and numbering the distinct fields, at the speed of the disk cache."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import Array, Crew, PathembError, kernel, prefetch
from pathemb_text.source import decode

_CHUNK = 1 << 20
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'
WHITESPACE = 0
LINE_END = re.compile(rb"\r\n?|\n")


class Dialect(NamedTuple):
    """In a table, quotes can hold line breaks, and so have to be closed."""

    separator: int
    quotes: bool
    table: bool = False


@dataclass(frozen=True, eq=False)
class Records:
    """The lines that are not blank. Line n has ``counts[n]`` fields from ``starts[n]`` on: positions in `words`."""

    path: Path
    words: pl.Series
    fields: Array
    starts: Array
    counts: Array
    lines: Array

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def _width(self) -> int:
        """The number of fields, if the lines all have as many and follow each other."""
        width = int(self.counts[0]) if len(self) else 0
        regular = width and self.starts[-1] - self.starts[0] == width * (len(self) - 1) and (self.counts == width).all()
        return width * bool(regular)

    def column(self, number: int) -> Array:
        """A field of every line, or -1 where a line is shorter."""
        if number < self._width:
            return self.fields[self.starts[0] + number : self.starts[-1] + self._width : self._width]
        return np.where(self.counts > number, self.fields[np.minimum(self.starts + number, len(self.fields) - 1)], -1)

    def texts(self, record: int) -> list[str]:
        return self.words.gather(self.fields[self.starts[record] :][: self.counts[record]]).to_list()

    def take(self, chosen: Array | slice) -> "Records":
        return Records(self.path, self.words, self.fields, self.starts[chosen], self.counts[chosen], self.lines[chosen])

    def place(self, record: int) -> str:
        return f"{self.path}, line {self.lines[record]}"

    def error(self, record: int, cause: str) -> PathembError:
        return PathembError(f"{self.place(record)}: {cause}")


@kernel
def _ends_line(data: Array, at: int) -> bool:
    return bool(data[at] == _NEWLINE or data[at] == _RETURN)


@kernel
def _unquote(data: Array, at: int, table: bool, text: Array, written: int) -> tuple[int, int, int, bool]:
    """Copies a quoted text. Returns the places after it in `data` and `text`, its line breaks, and if it closed."""
    breaks = 0
    while at < len(data) and (table or not _ends_line(data, at)):
        byte, following = data[at], data[at + 1] if at + 1 < len(data) else 0
        if byte == _QUOTE and following != _QUOTE:
            return at + 1, written, breaks, True
        breaks += _ends_line(data, at)
        text[written] = _NEWLINE if byte == _RETURN else byte
        at, written = at + 1 + (byte == _QUOTE or (byte == _RETURN and following == _NEWLINE)), written + 1
    return at, written, breaks, False


@kernel
def _split(data: Array, dialect: Dialect, text: Array, tokens: Array, counts: Array) -> tuple[int, int, int]:
    """Copies each field to `text`, and notes its two hashes and its end in `tokens`.

    Returns the lines, the fields and the bytes done. In a table, it stops before a record whose quotes are amiss.
    """
    size, at, written, line, found, first, done, breaks = len(data), 0, 0, 0, 0, 0, 0, 0
    separator = dialect.separator
    blank = _SPACE if separator == _TAB else _TAB  # A tab is padding unless it is the separator.
    while at < size:
        while at < size and (data[at] == _SPACE or data[at] == blank):
            at += 1
        begin, quoted_end = written, -1
        if dialect.quotes and at < size and data[at] == _QUOTE:
            at, written, inner, closed = _unquote(data, at + 1, dialect.table, text, written)
            if dialect.table and not closed:
                return line, first, done
            if dialect.table and (inner or separator != _TAB):  # Between tabs, a quote often just starts a text.
                breaks, quoted_end = breaks + inner, written
        end = written
        while at < size:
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
            at, written = at + 1, written + 1
        if end > quoted_end >= 0:
            return line, first, done
        written = end
        if end > begin or separator != WHITESPACE or quoted_end >= 0:
            one, two = np.uint64(end - begin), np.uint64(0x243F6A8885A308D3)
            for place in range(begin, end):
                one = (one ^ (one >> np.uint64(29)) ^ text[np.uint64(place)]) * np.uint64(
                    0x9E3779B97F4A7C15
                ) + np.uint64(1)
                two = (two ^ (two >> np.uint64(31)) ^ text[np.uint64(place)]) * np.uint64(0xBF58476D1CE4E5B9)
            tokens[found, 0], tokens[found, 1], tokens[found, 2] = one, two, end
            found += 1
        if at + 1 >= size or _ends_line(data, at):
            while found > first and tokens[found - 1, 2] == (tokens[found - 2, 2] if found > 1 else 0):
                found -= 1  # Spreadsheets pad short rows with empty cells.
            for later in range(line + 1, line + 1 + breaks):
                counts[later] = 0
            counts[line], first, line, breaks = found - first, found, line + 1 + breaks, 0
            at += at + 1 < size and data[at] == _RETURN and data[at + 1] == _NEWLINE
            done = min(at + 1, size)
        at += 1
    return line, found, done


@kernel
def _number(text: Array, tokens: Array, slots: Array, known: int, fields: Array, words: Array) -> tuple[int, int]:
    """Numbers each token, and appends the new ones to `words`. Returns the count and the bytes added.

    Each word ends with a carriage return, which no field holds.
    A slot holds 96 bits of hash beside the number. That a billion names have one clash has a chance of 1e-11.
    """
    mask, written = len(slots) - 1, 0
    for n in range(len(fields)):
        prefetch(slots, 2 * ((tokens[min(n + 16, len(fields) - 1), 0] >> 32) & mask))
        one, two = tokens[n, 0], tokens[n, 1] >> 32
        slot = (one >> 32) & mask
        while slots[slot, 1] != 0 and (slots[slot, 0] != one or slots[slot, 1] >> 32 != two):
            slot = (slot + 1) & mask
        if slots[slot, 1] == 0:
            known += 1
            slots[slot, 0], slots[slot, 1] = one, two << 32 | known
            for place in range(tokens[n - 1, 2] if n else 0, tokens[n, 2]):
                words[written] = text[place]
                written += 1
            words[written] = _RETURN
            written += 1
        fields[n] = (slots[slot, 1] & 0xFFFFFFFF) - 1
    return known, written


@kernel
def _rehash(old: Array, slots: Array) -> None:
    for n in range(len(old)):
        if old[n, 1] != 0:
            slot = (old[n, 0] >> 32) & (len(slots) - 1)
            while slots[slot, 1] != 0:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot, 0], slots[slot, 1] = old[n, 0], old[n, 1]


class _Vocabulary:
    def __init__(self) -> None:
        self._slots, self._known, self.bytes = np.zeros((16, 2), np.int64), 0, bytearray()

    def number(self, text: Array, tokens: Array) -> Array:
        if (needed := 3 * (self._known + len(tokens)) // 2) >= len(self._slots):
            old, self._slots = self._slots, np.zeros((1 << needed.bit_length(), 2), np.int64)
            _rehash(old, self._slots)
        fields, words = np.empty(len(tokens), np.int32), np.empty(len(text) + len(tokens), np.uint8)
        self._known, written = _number(text, tokens, self._slots, self._known, fields, words)
        self.bytes += words[:written].data
        return fields


def _chunk_ends(data: memoryview) -> list[int]:
    """Of pieces of about a megabyte that end with a line."""
    ends = [0]
    while ends[-1] < len(data):
        found = LINE_END.search(data, ends[-1] + _CHUNK)
        ends.append(found.end() if found else len(data))
    return ends


def scan(data: memoryview, dialect: Dialect, path: Path, first_line: int = 1) -> Records:
    vocabulary, ends, array = _Vocabulary(), _chunk_ends(data), np.frombuffer(data, np.uint8)
    fields, counts = bytearray(), bytearray()  # These grow in place, where joining pieces would need twice the room.
    split: dict[int, tuple[Array, Array, Array, int]] = {}
    reached = 0

    def split_piece(n: int) -> None:
        size = ends[n + 1] - ends[n] + 1
        text, tokens, each = np.empty(size, np.uint8), np.empty((size, 3), np.int64), np.empty(size, np.int32)
        lines, found, done = _split(array[ends[n] : ends[n + 1]], dialect, text, tokens, each)
        split[n] = text, tokens[:found], each[:lines], ends[n] + done

    def number_pieces(numbers: range) -> None:
        nonlocal reached
        for n in numbers:
            if again := reached < ends[n]:  # The last piece ended within quotes.
                ends[n] = reached
                split_piece(n)
            text, tokens, each, reached = split.pop(n)
            fields.extend(vocabulary.number(text, tokens).data)
            counts.extend(each.data)
            if (again and reached == ends[n]) or (ends[n + 1] == len(data) > reached):
                line = first_line + len(counts) // 4
                cause = "a quoted value does not end with its field. Close the quotes, and double any quote inside them"
                raise PathembError(f"{path}, line {line}: {cause}.")

    # Numbering has to go in order, so one thread numbers the last pieces while the others split the next.
    with Crew() as crew:
        ready = range(0)
        for first in range(0, len(ends) - 1, 4 * crew.size):
            coming = range(first, min(first + 4 * crew.size, len(ends) - 1))
            crew.run(lambda n: split_piece(coming[n - 1]) if n else number_pieces(ready), 1 + len(coming))  # noqa: B023
            ready = coming
        number_pieces(ready)
    try:
        words = pl.Series([vocabulary.bytes.decode()]).str.split("\r").explode().head(-1)
    except UnicodeDecodeError:
        words = pl.Series([decode(data, path, first_line)])  # Raises, with the line.
    per_line = np.frombuffer(counts, np.int32)
    lines = np.flatnonzero(per_line)
    per_line = per_line[lines]
    starts = np.cumsum(per_line, dtype=np.int64) - per_line
    return Records(path, words, np.frombuffer(fields, np.int32), starts, per_line, lines + first_line)
