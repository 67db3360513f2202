"""Splitting the original's files into lines of numbered words, at the speed of the disk cache.

The text is cut into pieces of a megabyte. Any thread splits a piece and looks up its fields. One thread then numbers
the words that are new, piece by piece in order, so that the numbers do not depend on the threads.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import LONGEST_LINE, Array, File, PathembError, Skipped, ThreadPool
from pathemb_text.splitting import SLACK, Dialect, Fields, copy_fields, room_for, split
from pathemb_text.vocabulary import Hashes, HashTable

_PIECE = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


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
    skipped: tuple[Skipped, ...] = ()

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def _width(self) -> int:
        """The number of fields if the lines all have as many and follow each other, and otherwise 0."""
        if not len(self):
            return 0
        width = int(self.counts[0])
        is_unbroken = self.starts[-1] - self.starts[0] == width * (len(self) - 1)
        return width if is_unbroken and (self.counts == width).all() else 0

    def column(self, number: int) -> Array:
        """A field of every line, or -1 where a line is shorter."""
        if number < self._width:
            return self.fields[self.starts[0] + number : self.starts[-1] + self._width : self._width]
        if self._width:
            return np.broadcast_to(np.int32(-1), len(self))
        places = np.minimum(spelled_out(self.starts) + number, len(self.fields) - 1)
        return np.where(self.counts > number, self.fields[places], -1)

    def texts(self, record: int) -> list[str]:
        start = self.starts[record]
        return self.words.gather(self.fields[start : start + self.counts[record]]).to_list()

    def take(self, chosen: Array | slice) -> "Records":
        def part(numbers: Array | range) -> Array | range:
            return numbers[chosen] if isinstance(chosen, slice) else spelled_out(numbers)[chosen]

        return replace(self, starts=part(self.starts), counts=self.counts[chosen], lines=part(self.lines))

    def leaving_out(self, what: str, keep: Array | slice) -> "Records":
        kept = self.take(keep)
        if len(kept) == len(self):
            return self
        return replace(kept, skipped=(*self.skipped, Skipped(str(self.path), what, len(self) - len(kept))))

    def place(self, record: int) -> str:
        return f"{self.path}, line {self.lines[record]}"

    def error(self, record: int, cause: str) -> PathembError:
        return PathembError(f"{self.place(record)}: {cause}")


def spelled_out(numbers: Array | range) -> Array:
    return np.arange(numbers.start, numbers.stop, numbers.step) if isinstance(numbers, range) else numbers


@dataclass(eq=False)
class Words:
    """The distinct fields so far. `text` has each on a line. Files that share this number their words alike."""

    table: HashTable = field(default_factory=HashTable)
    text: bytearray = field(default_factory=bytearray)


class _SplitPiece(NamedTuple):
    """`numbers` has the word of each field, or -1 at the positions `unknown`."""

    room: Fields
    hashes: Hashes
    numbers: Array
    unknown: Array
    counts: Array


class _Scan:
    def __init__(self, file: File, data: memoryview, dialect: Dialect, words: Words) -> None:
        self._file = file
        self._data = data
        self._dialect = dialect
        self._words = words
        self._bounds = _piece_bounds(file, data)
        self._split: dict[int, _SplitPiece] = {}
        self._spare_rooms: list[Fields] = []  # Fresh memory costs more than the splitting does.
        self._fields = np.empty(0, np.int32)
        self._field_count = 0
        self._counts: list[Array] = []
        self.pieces = range(len(self._bounds) - 1)

    def split(self, piece: int) -> None:
        data = np.frombuffer(self._data[self._bounds[piece] : self._bounds[piece + 1]], np.uint8)
        room = self._room(len(data) + SLACK)
        line_count, field_count = split(data, self._dialect, room)
        counts = room.counts[:line_count]
        counts = counts.copy() if np.ptp(counts) else np.broadcast_to(counts[0], line_count)
        hashes = Hashes(room.first_hashes[:field_count], room.second_hashes[:field_count])
        numbers = self._words.table.look_up(hashes)
        self._split[piece] = _SplitPiece(room, hashes, numbers, np.flatnonzero(numbers < 0), counts)

    def _room(self, size: int) -> Fields:
        try:
            room = self._spare_rooms.pop()
        except IndexError:  # Asking first would not do, since another thread could take the last one.
            room = room_for(0)
        return room if len(room.text) >= size else room_for(size + size // 16)

    def number(self, pieces: range) -> None:
        for piece in pieces:
            found = self._split.pop(piece)
            new = self._words.table.add(found.hashes, found.numbers, found.unknown)
            text = np.empty(len(found.room.text) + len(new), np.uint8)
            length = copy_fields(found.room, new, text)
            self._words.text += text[:length].data
            self._append(found.numbers, share_done=self._bounds[piece + 1] / len(self._data))
            self._counts.append(found.counts)
            self._spare_rooms.append(found.room)

    def _append(self, numbers: Array, share_done: float) -> None:
        """Room is made for the whole file, judging by the part that is done."""
        start = self._field_count
        self._field_count += len(numbers)
        if self._field_count > len(self._fields):
            earlier = self._fields[:start]
            self._fields = np.empty(int(1.5 * self._field_count / share_done), np.int32)
            self._fields[:start] = earlier
        self._fields[start : self._field_count] = numbers

    def records(self) -> Records:
        try:
            words = pl.Series([self._words.text.decode()]).str.split("\n").explode().head(-1)
        except UnicodeDecodeError:
            raise self._file.encoding_error() from None
        path = self._file.path
        fields = self._fields[: self._field_count]
        widths = {0 if counts.strides[0] else int(counts[0]) for counts in self._counts}
        if len(widths) == 1 and 0 not in widths:
            width = widths.pop()
            starts = range(0, len(fields), width)
            counts = np.broadcast_to(np.int32(width), len(starts))
            return Records(path, words, fields, starts, counts, lines=range(1, len(starts) + 1))
        counts = np.concatenate([np.empty(0, np.int32), *self._counts])
        filled = np.flatnonzero(counts > 0)
        counts = counts[filled]
        return Records(path, words, fields, np.cumsum(counts, dtype=np.int64) - counts, counts, lines=filled + 1)


def _piece_bounds(file: File, data: memoryview) -> list[int]:
    bounds = [0]
    while bounds[-1] < len(data):
        earliest = bounds[-1] + _PIECE
        latest = earliest + LONGEST_LINE
        line_end = _LINE_END.search(data, earliest, latest)
        if line_end is None and latest < len(data):
            raise file.long_line_error(sum(1 for _ in _LINE_END.finditer(data, 0, earliest)) + 1)
        bounds.append(line_end.end() if line_end else len(data))
    return bounds


def scan(file: File, data: memoryview, dialect: Dialect, words: Words | None = None) -> Records:
    """The records in `data`, which is the text of `file` or its start."""
    state = _Scan(file, data, dialect, words or Words())
    already_split = range(0)
    with ThreadPool() as pool:
        at_once = 4 * pool.size
        for first in state.pieces[::at_once]:
            coming = state.pieces[first : first + at_once]
            pool.do([partial(state.number, already_split), *(partial(state.split, piece) for piece in coming)])
            already_split = coming
    state.number(already_split)
    return state.records()
