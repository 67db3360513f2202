"""A bucket's table, put together from two partitions and taken apart again.

Fresh memory for each turn's table would cost nearly as much as training it. So a partition that stays on its worker
stays in its table too, and the next one takes the place of the one that has left. If Dask should ever run that task
twice on the same input, the partition that stayed has merely been trained twice.
"""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from dask.sizeof import sizeof

from pathemb.arrays import Array, aligned


class _Home(NamedTuple):
    table: Array
    side: int
    other: "weakref.ref[Half]"


class Half:
    """The `vectors` of a partition. They may be part of a table, but are sent and spilled without it."""

    def __init__(self, vectors: Array) -> None:
        self.vectors = vectors
        self._home: _Home | None = None

    @classmethod
    def both_of(cls, table: Array, length: int) -> tuple["Half", "Half"]:
        """Those of a table whose partitions have so many rows."""
        first = cls(table[:length])
        second = cls(table[length : 2 * length])
        first._home = _Home(table, 0, weakref.ref(second))
        second._home = _Home(table, 1, weakref.ref(first))
        return first, second

    def take_table(self, side: int) -> Array | None:
        """Its table, if it lies on this `side` and nothing has a use for the other half. Only one caller gets it."""
        home = self._home
        self._home = None
        return home.table if home and home.side == side and not home.other() else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Half, (self.vectors,)


sizeof.register(Half, lambda half: half.vectors.nbytes)  # type: ignore[no-untyped-call]


def table_of(halves: Sequence[Half | None], length: int, shape: tuple[int, int]) -> Array:
    """A table that starts with two `halves` of so many rows. The caller fills the rest, and any half that is None."""
    given = {side: half for side, half in enumerate(halves) if half}
    for side, half in given.items():
        table = half.take_table(side)
        if table is not None:
            del given[side]
            break
    else:
        table = aligned(*shape)
    for side, half in given.items():
        table[side * length : (side + 1) * length] = half.vectors
    return table
