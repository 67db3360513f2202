"""Giving each distinct text a number, by its hashes.

The table uses open addressing. A slot holds one hash whole, and half of a second beside the text's number plus one.
With those 96 bits, the chance that a billion texts have one clash is 1e-11, so the texts are never compared.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import Array, helper, kernel, prefetch

_AHEAD = 32
_PROBE = 256
_HASH = 0  # The two columns of a slot.
_CHECK_AND_NUMBER = 1
_EMPTY = 0


class Hashes(NamedTuple):
    """Two independent 64-bit hashes of each text."""

    first: Array
    second: Array


@helper
def _slot_of(slots: Array, first: int, second: int) -> np.uint64:
    """The slot with these hashes, or else the empty one where they belong."""
    mask = np.uint64(len(slots) - 1)
    slot = np.uint64(first) & mask
    while True:
        held = slots[slot, _CHECK_AND_NUMBER]
        if held == _EMPTY or (slots[slot, _HASH] == first and held >> 32 == second >> 32):
            return slot
        slot = (slot + np.uint64(1)) & mask


@helper
def _number_in(slots: Array, slot: np.uint64) -> int:
    return int(slots[slot, _CHECK_AND_NUMBER] & 0xFFFFFFFF) - 1


@helper
def _prefetch_slot(slots: Array, first: int) -> None:
    prefetch(slots, 2 * (first & (len(slots) - 1)))


@kernel
def _look_up(slots: Array, hashes: Hashes, numbers: Array) -> None:
    last = len(numbers) - 1
    for n in range(len(numbers)):
        _prefetch_slot(slots, hashes.first[np.uint64(min(n + _AHEAD, last))])
        numbers[n] = _number_in(slots, _slot_of(slots, hashes.first[n], hashes.second[n]))


@kernel
def _add(slots: Array, size: int, hashes: Hashes, unknown: Array, numbers: Array) -> int:
    """Numbers the `unknown` texts. Those that are new overwrite the start of that list, and their count is returned."""
    added = 0
    for place in range(len(unknown)):
        _prefetch_slot(slots, hashes.first[unknown[min(place + _AHEAD, len(unknown) - 1)]])
        n = unknown[place]
        slot = _slot_of(slots, hashes.first[n], hashes.second[n])
        if slots[slot, _CHECK_AND_NUMBER] == _EMPTY:
            unknown[added] = n
            added += 1
            slots[slot, _HASH] = hashes.first[n]
            slots[slot, _CHECK_AND_NUMBER] = (hashes.second[n] >> 32 << 32) | (size + added)
        numbers[n] = _number_in(slots, slot)
    return added


@kernel
def _rehash(old: Array, slots: Array) -> None:
    for n in range(len(old)):
        if old[n, _CHECK_AND_NUMBER] != _EMPTY:
            slot = _slot_of(slots, old[n, _HASH], old[n, _CHECK_AND_NUMBER])
            slots[slot, _HASH] = old[n, _HASH]
            slots[slot, _CHECK_AND_NUMBER] = old[n, _CHECK_AND_NUMBER]


class HashTable:
    """Any thread may `look_up` while one adds. At worst it misses a text, which `add` then finds."""

    def __init__(self) -> None:
        self._slots = np.zeros((16, 2), np.int64)
        self._size = 0

    def look_up(self, hashes: Hashes) -> Array:
        """The number of each text, or -1."""
        numbers = np.empty(len(hashes.first), np.int32)
        _look_up(self._slots, hashes, numbers)
        return numbers

    def add(self, hashes: Hashes, numbers: Array, unknown: Array) -> Array:
        """Fills in the `numbers` at the positions `unknown`. Returns the position at which each new text first is."""
        needed = 3 * (self._size + len(unknown)) // 2
        if needed >= len(self._slots):
            larger = np.zeros((1 << needed.bit_length(), 2), np.int64)
            _rehash(self._slots, larger)
            self._slots = larger
        added = _add(self._slots, self._size, hashes, unknown, numbers)
        self._size += added
        return unknown[:added]


class Vocabulary:
    """The distinct texts of a source's tables. A cell then takes four bytes: the number of its word."""

    def __init__(self) -> None:
        self._table = HashTable()
        self._words = pl.Series(dtype=pl.String)

    @property
    def words(self) -> pl.Series:
        if self._words.n_chunks() > 1:
            self._words = self._words.rechunk()
        return self._words

    def number(self, texts: pl.Series) -> Array:
        """The number of each text, or -1 for a null."""
        if len(texts) < _PROBE or texts.head(_PROBE).n_unique() > _PROBE // 2:
            return self._number_each(texts)
        # Most tables keep equal cells together, and then only the first of each run is looked up.
        changes = texts.slice(1).ne_missing(texts.head(-1)).arg_true().to_numpy() + 1
        starts = np.concatenate([[0], changes])
        return np.repeat(self._number_each(texts.gather(starts)), np.diff(starts, append=len(texts)))

    def _number_each(self, texts: pl.Series) -> Array:
        hashes = Hashes(*(texts.hash(seed).to_numpy(writable=True).view(np.int64) for seed in (1, 2)))
        numbers = self._table.look_up(hashes)
        is_unknown = numbers < 0
        if texts.has_nulls():
            is_unknown &= texts.is_not_null().to_numpy()
        new = self._table.add(hashes, numbers, np.flatnonzero(is_unknown))
        if len(new):  # Adding nothing makes a copy, which does not keep the whole column alive.
            self._words = pl.concat([self._words, texts.gather(new) + ""])
        return numbers
