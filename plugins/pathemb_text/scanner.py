"""Splitting text into lines of fields, and numbering the distinct fields, at the speed of the disk cache."""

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


class Dialect(NamedTuple):
    separator: int
    quotes: bool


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
def _split(data: Array, separator: int, quotes: bool, text: Array, tokens: Array, counts: Array) -> tuple[int, int]:
    """Copies each field to `text`, and notes its two hashes and its end in `tokens`. Returns the lines and fields."""
    size, at, written, line, found, first = len(data), 0, 0, 0, 0, 0
    blank = _SPACE if separator == _TAB else _TAB  # A tab is padding unless it is the separator.
    while at < size:
        while at < size and (data[at] == _SPACE or data[at] == blank):
            at += 1
        begin = end = written
        if quotes and at < size and data[at] == _QUOTE:
            at += 1
            while at < size and data[at] != _NEWLINE and data[at] != _RETURN:
                at += 1
                if data[at - 1] == _QUOTE:
                    if at == size or data[at] != _QUOTE:
                        break
                    at += 1
                text[written] = data[at - 1]
                end = written = written + 1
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
        written = end
        if end > begin or separator != WHITESPACE:
            one, two = np.uint64(end - begin), np.uint64(0x243F6A8885A308D3)
            for place in range(begin, end):
                one = (one ^ (one >> np.uint64(29)) ^ text[np.uint64(place)]) * np.uint64(
                    0x9E3779B97F4A7C15
                ) + np.uint64(1)
                two = (two ^ (two >> np.uint64(31)) ^ text[np.uint64(place)]) * np.uint64(0xBF58476D1CE4E5B9)
            tokens[found, 0], tokens[found, 1], tokens[found, 2] = one, two, end
            found += 1
        if at + 1 >= size or data[at] == _NEWLINE or data[at] == _RETURN:
            while found > first and tokens[found - 1, 2] == (tokens[found - 2, 2] if found > 1 else 0):
                found -= 1  # Spreadsheets pad short rows with empty cells.
            counts[line], first, line = found - first, found, line + 1
            at += at + 1 < size and data[at] == _RETURN and data[at + 1] == _NEWLINE
        at += 1
    return line, found


@kernel
def _number(text: Array, tokens: Array, slots: Array, known: int, fields: Array, words: Array) -> tuple[int, int]:
    """Numbers each token, and appends the new ones to `words`, a line each. Returns the count and the bytes added.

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
            words[written] = _NEWLINE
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


def _chunks(data: memoryview) -> list[Array]:
    """Pieces of about a megabyte that end with a line."""
    array, pieces, start = np.frombuffer(data, np.uint8), [], 0
    while start < len(array):
        end = start + _CHUNK
        while end < len(array) and (found := bytes(data[end : end + 4096]).find(b"\n")) < 0:
            end += 4096
        end += found + 1 if end < len(array) else 0
        pieces.append(array[start:end])
        start = end
    return pieces


def scan(data: memoryview, dialect: Dialect, path: Path) -> Records:
    vocabulary, pieces = _Vocabulary(), _chunks(data)
    fields, counts = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    split: dict[int, tuple[Array, Array, Array]] = {}

    def split_piece(n: int) -> None:
        size = len(pieces[n]) + 1
        text, tokens, each = np.empty(size, np.uint8), np.empty((size, 3), np.int64), np.empty(size, np.int32)
        lines, found = _split(pieces[n], *dialect, text, tokens, each)
        split[n] = text, tokens[:found], each[:lines].copy()

    def number_pieces(numbers: range) -> None:
        for text, tokens, each in map(split.pop, numbers):
            fields.append(vocabulary.number(text, tokens))
            counts.append(each)

    # Numbering has to go in order, so one thread numbers the last pieces while the others split the next.
    with Crew() as crew:
        ready = range(0)
        for first in range(0, len(pieces), 4 * crew.size):
            coming = range(first, min(first + 4 * crew.size, len(pieces)))
            crew.run(lambda n: split_piece(coming[n - 1]) if n else number_pieces(ready), 1 + len(coming))  # noqa: B023
            ready = coming
        number_pieces(ready)
    try:
        words = pl.Series([vocabulary.bytes.decode()]).str.split("\n").explode().head(-1)
    except UnicodeDecodeError:
        words = pl.Series([decode(data, path)])  # Raises, with the line.
    per_line = np.concatenate(counts)
    lines = np.flatnonzero(per_line)
    per_line = per_line[lines]
    return Records(
        path, words, np.concatenate(fields), np.cumsum(per_line, dtype=np.int64) - per_line, per_line, lines + 1
    )
