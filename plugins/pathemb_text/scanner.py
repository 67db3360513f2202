"""Splitting text into lines of fields, and numbering the distinct fields, at the speed of the disk cache."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import Array, PathembError, ThreadPool
from pathemb_text.source import decode
from pathemb_text.splitting import SLACK, Dialect, split
from pathemb_text.vocabulary import Vocabulary

_CHUNK = 1 << 20
LINE_END = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True, eq=False)
class Records:
    """The lines that are not blank. Line n has ``counts[n]`` fields from ``starts[n]`` on: positions in `words`.

    Where all lines are alike, `starts` and `lines` are ranges, and `counts` repeats one number: none takes memory.
    """

    path: Path
    words: pl.Series
    fields: Array
    starts: Array | range
    counts: Array
    lines: Array | range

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
        if self._width:
            return np.broadcast_to(np.int32(-1), len(self))
        places = np.minimum(spelled_out(self.starts) + number, len(self.fields) - 1)
        return np.where(self.counts > number, self.fields[places], -1)

    def texts(self, record: int) -> list[str]:
        return self.words.gather(self.fields[self.starts[record] :][: self.counts[record]]).to_list()

    def take(self, chosen: Array | slice) -> "Records":
        def part(numbers: Array | range) -> Array | range:
            return numbers[chosen] if isinstance(chosen, slice) else spelled_out(numbers)[chosen]

        return Records(self.path, self.words, self.fields, part(self.starts), self.counts[chosen], part(self.lines))

    def place(self, record: int) -> str:
        return f"{self.path}, line {self.lines[record]}"

    def error(self, record: int, cause: str) -> PathembError:
        return PathembError(f"{self.place(record)}: {cause}")


def spelled_out(numbers: Array | range) -> Array:
    return np.arange(numbers.start, numbers.stop, numbers.step) if isinstance(numbers, range) else numbers


def _chunk_ends(data: memoryview) -> list[int]:
    """Of pieces of about a megabyte that end with a line."""
    ends = [0]
    while ends[-1] < len(data):
        found = LINE_END.search(data, ends[-1] + _CHUNK)
        ends.append(found.end() if found else len(data))
    return ends


class _Piece(NamedTuple):
    """`room` is the memory that it was split into. `new` lists the `fields` that have no number yet."""

    room: tuple[Array, Array, Array]
    fields: Array
    new: Array
    counts: Array
    reached: int


class _Scan:
    """Pieces can be split on any thread, and are then numbered in order."""

    def __init__(self, data: memoryview, dialect: Dialect, path: Path, first_line: int, vocabulary: Vocabulary) -> None:
        self._data, self._dialect, self._path, self._first_line = data, dialect, path, first_line
        self.ends, self._reached = _chunk_ends(data), 0
        self._split: dict[int, _Piece] = {}
        self._spare: list[tuple[Array, Array, Array]] = []  # Fresh memory costs more than the splitting does.
        self._vocabulary, self._fields, self._filled = vocabulary, np.empty(0, np.int32), 0
        self._counts: list[Array] = []

    def split(self, n: int) -> None:
        piece = np.frombuffer(self._data[self.ends[n] : self.ends[n + 1]], np.uint8)
        try:
            room = self._spare.pop()
        except IndexError:
            room = None
        if room is None or len(room[0]) < len(piece) + SLACK:
            size = len(piece) + len(piece) // 16 + SLACK
            room = np.empty(size, np.uint8), np.empty((size, 3), np.int64), np.empty(size, np.int32)
        lines, found, done = split(piece, self._dialect, *room)
        counts = room[2][:lines]
        counts = np.broadcast_to(counts[0], lines) if lines and not np.ptp(counts) else counts.copy()
        self._split[n] = _Piece(room, *self._vocabulary.look_up(room[1][:found]), counts, self.ends[n] + done)

    def number(self, pieces: range) -> None:
        for n in pieces:
            if again := self._reached < self.ends[n]:  # The last piece ended within quotes.
                self.ends[n] = self._reached
                self.split(n)
            room, fields, new, counts, self._reached = self._split.pop(n)
            self._vocabulary.add(*room[:2], fields, new)
            self._more_fields(len(fields))[:] = fields
            self._counts += [counts] * bool(len(counts))
            self._spare.append(room)
            if (again and self._reached == self.ends[n]) or (self.ends[n + 1] == len(self._data) > self._reached):
                raise PathembError(
                    f"{self._path}, line {self._first_line + sum(map(len, self._counts))}: a quoted value does not end "
                    "with its field. Close the quotes, and double any quote inside them."
                )

    def records(self) -> Records:
        try:
            words = self._vocabulary.words()
        except UnicodeDecodeError:
            words = pl.Series([decode(self._data, self._path, self._first_line)])  # Raises, with the line.
        fields, first = self._fields[: self._filled], self._first_line
        widths = {0 if counts.strides[0] else int(counts[0]) for counts in self._counts}
        if len(widths) == 1 and (width := widths.pop()):
            starts = range(0, len(fields), width)
            counts, lines = np.broadcast_to(np.int32(width), len(starts)), range(first, first + len(starts))
            return Records(self._path, words, fields, starts, counts, lines)
        counts = np.concatenate([np.empty(0, np.int32), *self._counts])
        filled = np.flatnonzero(counts > 0)
        counts = counts[filled]
        return Records(self._path, words, fields, np.cumsum(counts, dtype=np.int64) - counts, counts, filled + first)

    def _more_fields(self, count: int) -> Array:
        """Room is made for the whole file, judging by the part that is done."""
        old, self._filled = self._fields[: self._filled], self._filled + count
        if self._filled > len(self._fields):
            self._fields = np.empty(int(1.5 * self._filled * len(self._data) / self._reached), np.int32)
            self._fields[: len(old)] = old
        return self._fields[len(old) : self._filled]


def scan(
    data: memoryview, dialect: Dialect, path: Path, first_line: int = 1, known: Vocabulary | None = None
) -> Records:
    """Files that are scanned with the same `known` vocabulary number their words alike."""
    state, ready = _Scan(data, dialect, path, first_line, known or Vocabulary()), range(0)
    pieces = range(len(state.ends) - 1)
    with ThreadPool() as crew:
        # One thread numbers the last pieces while the others split the next.
        for coming in (pieces[first : first + 4 * crew.size] for first in pieces[:: 4 * crew.size]):
            crew.do([partial(state.number, ready), *(partial(state.split, n) for n in coming)])
            ready = coming
    state.number(ready)
    return state.records()
