"""Numbering the distinct fields of a file, by their hashes.

A slot of the table holds 96 bits of hash beside the number. That a billion names have one clash has a chance of 1e-11.
"""

import numpy as np
import polars as pl

from pathemb.plugin import Array, helper, kernel, prefetch
from pathemb_text.splitting import RETURN

_AHEAD = 32


@helper
def _slot_of(slots: Array, one: int, two: int) -> tuple[np.uint64, int]:
    """The slot with these hashes and its number, or else an empty one and -1."""
    slot = np.uint64(one & (len(slots) - 1))
    while True:
        held = slots[slot, 1]
        if held == 0 or (slots[slot, 0] == one and held >> 32 == two >> 32):
            return slot, (held & 0xFFFFFFFF) - 1
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)


@kernel
def _look_up(slots: Array, tokens: Array, fields: Array) -> None:
    for n in range(len(tokens)):
        prefetch(slots, 2 * (tokens[np.uint64(min(n + _AHEAD, len(tokens) - 1)), 0] & (len(slots) - 1)))
        fields[n] = _slot_of(slots, tokens[n, 0], tokens[n, 1])[1]


@kernel
def _add(
    slots: Array, known: int, text: Array, tokens: Array, new: Array, fields: Array, out: Array
) -> tuple[int, int]:
    """Numbers the `new` tokens, and copies each new word to `out`. Returns the count of all words, and of the bytes."""
    written = 0
    for place, n in enumerate(new):
        prefetch(slots, 2 * (tokens[new[min(place + _AHEAD, len(new) - 1)], 0] & (len(slots) - 1)))
        slot, fields[n] = _slot_of(slots, tokens[n, 0], tokens[n, 1])
        if fields[n] < 0:
            fields[n], known = known, known + 1
            slots[slot, 0], slots[slot, 1] = tokens[n, 0], tokens[n, 1] >> 32 << 32 | known
            for at in range(tokens[n - 1, 2] if n else 0, tokens[n, 2]):
                out[written] = text[at]
                written += 1
            out[written] = RETURN  # No field holds one.
            written += 1
    return known, written


@kernel
def _rehash(old: Array, slots: Array) -> None:
    for n in range(len(old)):
        if old[n, 1] != 0:
            slot = _slot_of(slots, old[n, 0], old[n, 1])[0]
            slots[slot, 0], slots[slot, 1] = old[n, 0], old[n, 1]


class Vocabulary:
    """Any thread may `look_up` while one adds. At worst it misses a word, which `add` then finds."""

    def __init__(self) -> None:
        self._slots, self._known, self._bytes = np.zeros((16, 2), np.int64), 0, bytearray()

    def look_up(self, tokens: Array) -> tuple[Array, Array]:
        """Each token's number, and the positions of those that have none yet."""
        _look_up(self._slots, tokens, fields := np.empty(len(tokens), np.int32))
        return fields, np.flatnonzero(fields < 0)

    def add(self, text: Array, tokens: Array, fields: Array, new: Array) -> None:
        """Completes what `look_up` began."""
        if (needed := 3 * (self._known + len(new)) // 2) >= len(self._slots):
            _rehash(self._slots, slots := np.zeros((1 << needed.bit_length(), 2), np.int64))
            self._slots = slots
        words = np.empty(len(text) + len(new), np.uint8)
        self._known, written = _add(self._slots, self._known, text, tokens, new, fields, words)
        self._bytes += words[:written].data

    def words(self) -> pl.Series:
        return pl.Series([self._bytes.decode()]).str.split("\r").explode().head(-1)
