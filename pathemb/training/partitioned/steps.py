"""What the workers do in a round of a task.

The vectors lie in shared files, which are cut into partitions of neighbouring rows. A partition is only ever read and
written from end to end, and Dask takes its rows to the slices of items and back:

1. Each slice lists the rows that it touches.
2. Each partition hands those out. A few slices skip these two steps, and read their rows from the files.
3. Each slice is trained on its copies, and returns them.
4. Each partition merges the copies, and writes the result to a draft of the file.
5. Once all have done so, each partition takes its draft over.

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
from pathemb.training.partitioned.copies import Copy, between, merged
from pathemb.training.partitioned.excerpts import Excerpt, Slice, WholeTask, union
from pathemb.training.partitioned.memory import reusing_memory
from pathemb.training.partitioned.rows import RowFile

TABLE = "table"  # Its name among the parameters.


@dataclass(frozen=True)
class Partitioned:
    """A `file` with a vector for each ``row`` or for each ``target``, its `draft`, and its partitions' `bounds`."""

    file: RowFile
    draft: RowFile
    one_for_each: str
    bounds: Array

    def ends(self, partition: int) -> tuple[int, int]:
        return int(self.bounds[partition]), int(self.bounds[partition + 1])


class Lesson(NamedTuple):
    """A slice's mean `loss`, and its `copies` of the parameters that the client owns, by name."""

    loss: float
    copies: dict[str, Copy]


class Drafted(NamedTuple):
    """The `stretches` that have been written to the draft of the vectors with this `name`."""

    name: str
    stretches: list[range]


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
            every = (places[vectors.one_for_each] for places in listed)
            wanted = [rows[between(rows, *vectors.ends(partition))] for rows in every]
            rows = union(wanted, vectors.file.shape[0])
            found = vectors.file.read(rows)
            for hand, own in zip(hands, wanted, strict=True):
                hand[name] = found[np.searchsorted(rows, own)]
        return hands

    def train_slice(self, part: Slice, hands: Sequence[Mapping[str, Array]]) -> list[Lesson | dict[str, Copy]]:
        """Takes a hand from each partition, or none. Returns the client's lesson, and then each partition's copies."""
        excerpt = self._excerpt(part)
        places = excerpt.places
        # Where no item of a slice has two targets, its objective lacks the parameters of known targets.
        copies = {}
        for name, each in excerpt.objective.parameters.items():
            rows = places.get(each.one_for_each, np.arange(len(each.values)))
            copies[name] = Copy(rows, each.values.reshape(len(rows), -1))
        copies[TABLE] = Copy(places["row"], aligned(len(places["row"]), self.partitioned[TABLE].file.shape[1]))
        for name, copy in copies.items():
            if name in self.small:
                self.small[name].read(copy.rows, copy.values)
            elif hands:
                np.concatenate([hand[name] for hand in hands], out=copy.values)
            else:
                self.partitioned[name].file.read(copy.rows, copy.values)

        loss = excerpt.train(copies[TABLE].values)

        lesson = Lesson(loss, {name: copy for name, copy in copies.items() if name in self.small})
        large = {name: vectors for name, vectors in self.partitioned.items() if name in copies}
        shares = [
            {name: copies[name].within(*vectors.ends(partition)) for name, vectors in large.items()}
            for partition in range(len(self.partitioned[TABLE].bounds) - 1)
        ]
        return [lesson, *shares]

    def draft_rows(self, name: str, partition: int, shares: Sequence[Mapping[str, Copy]]) -> Drafted:
        """Takes each slice's copies of a partition."""
        vectors = self.partitioned[name]
        copies = [share[name] for share in shares if name in share]
        if not copies:
            return Drafted(name, [])
        rows = np.concatenate([copy.rows for copy in copies])
        stretches = vectors.file.stretches_with(rows, *vectors.ends(partition))
        starts = zip(stretches, vectors.file.read_stretches(stretches), strict=True)
        results = (merged(start, copies, stretch.start) for stretch, start in starts)
        with reusing_memory():
            vectors.draft.write_stretches(stretches, results)
        return Drafted(name, stretches)

    def write_rows(self, drafted: Drafted) -> None:
        vectors = self.partitioned[drafted.name]
        with reusing_memory():
            vectors.file.write_stretches(drafted.stretches, vectors.draft.read_stretches(drafted.stretches))

    def _excerpt(self, part: Slice) -> Excerpt:
        return Excerpt(map_record(self.task_file, WholeTask), self.settings, part)
