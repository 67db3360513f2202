"""What the workers do in a round of a task.

The vectors lie in shared files, which are cut into partitions of neighbouring rows. A partition is only ever read and
written from end to end, and Dask takes its rows to the slices of items and back:

1. Each slice lists the rows that it touches.
2. Each partition hands those out.
3. Each slice is trained on its copies, and returns how they have changed.
4. Each partition merges the changes, and notes its new rows in a file.
5. Once all have done so, each partition writes its rows.

No step changes what it or an earlier step is still to read, so Dask may repeat any task, and the result is the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.settings import ResolvedSettings
from pathemb.storage.records import map_record
from pathemb.training.partitioned.excerpts import Excerpt, Slice, WholeTask
from pathemb.training.partitioned.folder import map_array, write_array
from pathemb.training.partitioned.rows import Change, RowFile, merged, union

TABLE = "table"  # Its name among the parameters.


@dataclass(frozen=True)
class Partitioned:
    """A `file` with a vector for each ``row`` or for each ``target``, and the `bounds` of its partitions."""

    file: RowFile
    one_for_each: str
    bounds: Array

    def within(self, partition: int, places: Mapping[str, Array]) -> tuple[Array, slice]:
        """Those of an excerpt's rows that lie in a partition, and which of its rows they are."""
        rows = places[self.one_for_each]
        part = slice(*np.searchsorted(rows, self.bounds[partition : partition + 2]))
        return rows[part], part


class Lesson(NamedTuple):
    """A slice's mean `loss`, and its `changes` to the parameters that the client owns, by name."""

    loss: float
    changes: dict[str, Change]


class Note(NamedTuple):
    """The files that hold some `rows` of the vectors with this `name`, and their new `vectors`."""

    name: str
    rows: Path
    vectors: Path


@dataclass(frozen=True)
class Steps:
    """The tasks of one round.

    Attributes:
        task_file: Holds the `WholeTask`.
        settings: Those of the run.
        partitioned: The table, and any other vectors that the objective learns, by name.
        small: The other parameters. Each slice reads what it needs of them.
    """

    task_file: Path
    settings: ResolvedSettings
    partitioned: Mapping[str, Partitioned]
    small: Mapping[str, RowFile]

    def list_rows(self, part: Slice) -> dict[str, Array]:
        return self._excerpt(part).places

    def hand_out(self, partition: int, listed: Sequence[Mapping[str, Array]]) -> list[dict[str, Array]]:
        """For each slice, by name, the vectors that it has listed in a partition."""
        hands: list[dict[str, Array]] = [{} for _ in listed]
        for name, vectors in self.partitioned.items():
            wanted = [vectors.within(partition, places)[0] for places in listed]
            rows = union(wanted)
            found = vectors.file.read(rows)
            for hand, own in zip(hands, wanted, strict=True):
                hand[name] = found[np.searchsorted(rows, own)]
        return hands

    def train_slice(self, part: Slice, hands: Sequence[Mapping[str, Array]]) -> list[Lesson | dict[str, Change]]:
        """Takes a hand from each partition. Returns the client's lesson, and then each partition's changes."""
        excerpt = self._excerpt(part)
        places = excerpt.places
        # Where no item of a slice has two targets, its objective lacks the parameters of known targets.
        parameters = excerpt.objective.parameters
        copies = {name: each.values.reshape(len(each.values), -1) for name, each in parameters.items()}
        copies[TABLE] = aligned(len(places["row"]), self.partitioned[TABLE].file.shape[1])
        large = [name for name in self.partitioned if name in copies]
        for name in large:
            np.concatenate([hand[name] for hand in hands], out=copies[name])
        small = {}
        for name in self.small.keys() & copies.keys():
            rows = places.get(parameters[name].one_for_each, np.arange(len(copies[name])))
            small[name] = rows, self.small[name].read(rows)
            copies[name][:] = small[name][1]

        loss = excerpt.train(copies[TABLE])

        lesson = Lesson(loss, {name: _change(rows, before, copies[name]) for name, (rows, before) in small.items()})
        shares: list[dict[str, Change]] = [{} for _ in hands]
        for name in large:
            for partition, hand in enumerate(hands):
                rows, own = self.partitioned[name].within(partition, places)
                shares[partition][name] = _change(rows, hand[name], copies[name][own])
        return [lesson, *shares]

    def note_rows(self, note: Note, shares: Sequence[Mapping[str, Change]]) -> Note | None:
        """Takes each slice's changes to a partition. There is no note if none has any."""
        changes = [share[note.name] for share in shares if note.name in share]
        if not changes:
            return None
        rows, vectors = merged(changes)
        vectors += self.partitioned[note.name].file.read(rows)
        write_array(note.rows, rows)
        write_array(note.vectors, vectors)
        return note

    def write_rows(self, note: Note) -> None:
        self.partitioned[note.name].file.write(map_array(note.rows), map_array(note.vectors))

    def _excerpt(self, part: Slice) -> Excerpt:
        return Excerpt(map_record(self.task_file, WholeTask), self.settings, part)


def _change(rows: Array, before: Array, after: Array) -> Change:
    steps = after - before
    has_moved = steps.any(axis=1)
    return Change(rows[has_moved], steps[has_moved])
