"""Which nodes have a property from pathemb and which from someone else, and taking properties off."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pathemb.plugin import Array, PathembError
from pathemb_neo4j.cypher import escaped
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.reading.nodes import Nodes
from pathemb_neo4j.writing.report import Report

Name = TypeVar("Name")

OTHER_NAME = "Choose another name with --property, or allow it with --overwrite."
_REMOVALS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class Ownership:
    """For each of some properties, a mask of the nodes on which pathemb wrote it, and one of those where it did not."""

    nodes: Nodes
    ours: Mapping[str, Array]
    theirs: Mapping[str, Array]

    def check_none_is_theirs(self, names: Iterable[str]) -> None:
        for name in names:
            rows = np.flatnonzero(self.theirs[name])
            if len(rows):
                raise PathembError(
                    f"{len(rows):,} {self.nodes.label} nodes, such as {self.nodes.keys[rows[0]]!r}, have a property "
                    f"{name!r} that pathemb did not write. {OTHER_NAME}"
                )

    def describe_overwriting(self, masks: Mapping[str, Array], report: Report) -> None:
        for name, mask in masks.items():
            if count := np.count_nonzero(mask & self.theirs[name]):
                report.removed.append(f"{self._some(int(count), name)} that pathemb did not write")

    def describe_removal(self, masks: Mapping[str, Array], report: Report) -> None:
        for name, mask in masks.items():
            if count := np.count_nonzero(mask & self.ours[name]):
                report.removed.append(self._some(int(count), name))

    def remove(self, database: Database, masks: Mapping[str, Array]) -> None:
        """Removes each property from the nodes that its mask marks."""
        for names, rows in groups(masks):
            self._remove(database, names, rows)

    def _remove(self, database: Database, names: list[str], rows: Array) -> None:
        query = f"{self.nodes.each('n')} REMOVE {', '.join(f'n.{escaped(name)}' for name in names)}"

        def remove_batch(batch: slice) -> None:
            database.run(query, write=True, **self.nodes.parameters("n", rows[batch]))

        in_batches(remove_batch, len(rows), _REMOVALS_AT_ONCE)

    def _some(self, count: int, name: str) -> str:
        return f"{count:,} {self.nodes.label} nodes: the property {name}"


def groups(masks: Mapping[Name, Array]) -> Iterator[tuple[list[Name], Array]]:
    """Groups nodes by which of up to eight masks mark them, so that one query serves a group.

    Yields the names of those masks, and the positions of the nodes.
    """
    patterns = np.packbits(np.column_stack(list(masks.values())), axis=1).ravel()
    for pattern in np.unique(patterns[patterns > 0]):
        rows = np.flatnonzero(patterns == pattern)
        yield [name for name, mask in masks.items() if mask[rows[0]]], rows
